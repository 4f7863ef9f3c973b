import * as native from '../binding/mount.js';
import { foreseen, HostStateError, SystemError } from '../errors.js';
import { anyPath, boolean, callFields, type Fields, optional, readFields } from '../fields.js';
import { atPath, callsAwaitedOn, realPath } from '../fs/at-path.js';
import { type CallOptions, Deadline, pause } from '../limits.js';
import { withHolders } from './holders.js';
import type { MountEntry } from './mountinfo.js';
import { explainNotPermitted, inUserNamespace } from './privilege.js';
import { setPropagation } from './syscalls.js';
import { isRemote, type MountTable, mountTable, sharedMountTable } from './table.js';

/** How to unmount. */
export interface UnmountMode {
  /** Detach it now, and let the kernel finish once nothing uses it. Takes its submounts along. */
  lazy?: boolean | undefined;
  /** First abort what waits for the server. Data not yet written may be lost. */
  force?: boolean | undefined;
  /** Unmount what is mounted below it first. */
  recursive?: boolean | undefined;
}

export const unmountModeFields: Fields<UnmountMode> = {
  lazy: optional(boolean),
  force: optional(boolean),
  recursive: optional(boolean),
};

// A child between fork and exec, or a call that `force` just aborted, holds a mount for a moment.
const BUSY_RETRIES_MS = [2, 20, 200];
const DETACHED_POLL_MS = 200;
// A call may ask the server several things, and a try may come between two of them.
const TRIES_A_CALL = 4;

export function refuseRoot(target: string): void {
  if (target === '/')
    throw new HostStateError('ERR_UNSAFE_UNMOUNT', 'refusing to unmount /', { path: target });
}

function explain(error: SystemError, target: string): SystemError {
  const isLocked = error.code === 'EINVAL' && inUserNamespace();
  const locked = isLocked
    ? "a mount inherited from another user namespace can't be removed"
    : error.detail;
  const cause = error.code === 'EPERM' ? explainNotPermitted() : locked;
  return error.explain(`can't unmount ${target}: ${error.description}${cause && `; ${cause}`}`);
}

/**
 * The kernel takes a mount off the table, and then waits for its server to say goodbye. With the
 * server gone that takes minutes, which whoever asks for `lazy` or `force` does not mean to wait.
 */
async function untilDetached(
  entry: MountEntry,
  unmounting: (limits: CallOptions) => Promise<unknown>,
  limits: Deadline,
): Promise<void> {
  const detached = new AbortController();
  const timer = setInterval(() => {
    if (mountTable().withId(entry.id)?.target !== entry.target) detached.abort();
  }, DETACHED_POLL_MS);
  const signal = limits.signal
    ? AbortSignal.any([limits.signal, detached.signal])
    : detached.signal;
  try {
    await unmounting({ signal, timeoutMs: limits.timeoutMs });
  } catch (error) {
    if (!detached.signal.aborted) throw error;
  } finally {
    clearInterval(timer);
  }
}

async function unmountOne(entry: MountEntry, mode: UnmountMode, limits: Deadline): Promise<void> {
  const { lazy = false, force = false } = mode;
  const request = {
    call: native.unmount,
    doing: 'unmounting',
    args: () => ({ lazy, force, mountId: entry.id }),
    ...((lazy || force) && {
      queue: () => ({ reserved: true, lane: `${lazy} ${entry.id} ${entry.device}` }),
    }),
  };
  const unmounting = (within: CallOptions): Promise<unknown> =>
    atPath(entry.target, request, within);
  const mayLinger = (lazy || force) && isRemote(entry.fstype);
  // Each try aborts the call of ours that holds the mount, and the next in its lane takes its place.
  let ownCalls = force ? callsAwaitedOn(entry) * TRIES_A_CALL : 0;
  for (let attempt = 0; ; attempt++) {
    try {
      await (mayLinger ? untilDetached(entry, unmounting, limits) : unmounting(limits));
      return;
    } catch (error) {
      if (!(error instanceof SystemError)) throw error;
      if (error.code !== 'EBUSY') throw explain(error, entry.target);
      if (ownCalls-- > 0 && callsAwaitedOn(entry) > 0) {
        attempt--;
        await pause(1, limits.signal);
        continue;
      }
      const busy = await withHolders(
        error,
        entry.target,
        `can't unmount ${entry.target}: it is busy`,
        limits,
      );
      const delay = BUSY_RETRIES_MS[attempt];
      const mayPass = force || busy.holders?.length === 0;
      if (!mayPass || delay === undefined || delay >= limits.timeoutMs) throw busy;
      await pause(delay, limits.signal);
    }
  }
}

// Unmounting a child reaches the same place under every peer and slave of its parent. For an
// rbind of a shared tree, that is the source's own submount.
function wouldSpread(table: MountTable, tree: MountEntry[]): boolean {
  const inside = new Set(tree);
  const groups = new Set(
    tree.filter((one) => table.childrenOf(one).length > 0).map((one) => one.peerGroup),
  );
  groups.delete(undefined);
  return table.entries.some(
    (one) => !inside.has(one) && (groups.has(one.peerGroup) || groups.has(one.master)),
  );
}

/** The mounts of a tree in an order in which each is visible and childless at its turn. */
function topmostFirst(table: MountTable, top: MountEntry): MountEntry[] {
  const order: MountEntry[] = [];
  for (let stack = [top], next = stack.pop(); next; next = stack.pop()) {
    order.push(next);
    // Of two siblings, the one with the shorter path may hide the other.
    stack.push(...table.childrenOf(next).sort((a, b) => a.target.length - b.target.length));
  }
  return order.reverse();
}

export async function unmountEntry(
  entry: MountEntry,
  mode: UnmountMode,
  options?: CallOptions,
): Promise<void> {
  const limits = Deadline.from(options);
  refuseRoot(entry.target);
  if (!mode.recursive && !mode.lazy) return unmountOne(entry, mode, limits);
  const table = await sharedMountTable();
  const tree = topmostFirst(table, entry);
  if (tree.length > 1 && wouldSpread(table, tree)) {
    await setPropagation(entry, { type: 'slave', recursive: true }, limits);
  }
  for (const member of mode.lazy && !mode.force ? [entry] : tree) {
    // Propagation inside the tree may have taken it already.
    const isGone =
      member !== entry && member.peerGroup !== undefined && !mountTable().withId(member.id);
    if (!isGone) await unmountOne(member, mode, limits);
  }
}

/** The visible mount at `target`; EINVAL if there is none, as the kernel would say. */
export async function requireMount(
  target: string,
  syscall: string,
  limits: CallOptions,
): Promise<MountEntry> {
  const path = await realPath(target, limits);
  const entry = (await sharedMountTable()).at(path);
  if (!entry) throw foreseen('EINVAL', syscall, path, `${path} is not a mount point`);
  return entry;
}

/** Removes the visible mount at `target`. A busy one rejects with EBUSY and its holders. */
export async function unmount(
  target: string,
  options: UnmountMode & CallOptions = {},
): Promise<void> {
  const mode = readFields<UnmountMode & CallOptions>(options, {
    ...unmountModeFields,
    ...callFields,
  });
  const limits = new Deadline(mode);
  await unmountEntry(
    await requireMount(anyPath(target, 'target'), 'umount2', limits),
    mode,
    limits,
  );
}

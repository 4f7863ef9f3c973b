import {
  explained,
  type Holder,
  HostStateError,
  predictedError,
  SystemError,
} from '../base/errors.js';
import { anyPath, boolean, callFields, type Fields, optional, readFields } from '../base/fields.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { retry } from '../base/retry.js';
import * as native from '../binding/mount.js';
import { mountsOfVolume } from '../block/volumes.js';
import { atPath, callsAwaitedOn, lookUpMount } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import { remoteBehind } from '../host/lanes.js';
import { explainNotPermitted, inUserNamespace } from '../host/privilege.js';
import type { Mount, MountTable } from '../host/table.js';
import { mountsWithin } from '../host/tracker.js';
import { deviceAt } from './device-mounts.js';
import { mountHolder } from './foreign.js';
import { describeHolders, holdersWithin, withHolders } from './holders.js';
import { emptyCopies, stopSpreading, wouldSpread } from './spread.js';
import { isCrossing } from './submounts.js';
import { isRemote } from './types/traits.js';
import { removeFromUtab, utabLinesToGo } from './utab.js';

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
  const cause = error.code === 'EPERM' ? explainNotPermitted('umount2') : locked;
  return error.explain(`can't unmount ${target}: ${error.description}${cause && `; ${cause}`}`);
}

/**
 * The kernel takes a mount off the table, and then waits for its server's last answer. With the
 * server gone that takes minutes, which whoever asks for `lazy` or `force` does not mean to wait.
 */
async function untilDetached(
  entry: Mount,
  unmounting: (limits: CallOptions) => Promise<unknown>,
  limits: Deadline,
): Promise<void> {
  const detached = new AbortController();
  const timer = setInterval(async () => {
    const table = await mountsOf(limits)
      .all()
      .catch(() => undefined);
    if (table && !table.has(entry)) detached.abort();
  }, DETACHED_POLL_MS);
  const signal = limits.signal
    ? AbortSignal.any([limits.signal, detached.signal])
    : detached.signal;
  try {
    await unmounting({ ...limits, signal });
  } catch (error) {
    if (!detached.signal.aborted) throw error;
  } finally {
    clearInterval(timer);
  }
}

async function unmountOne(entry: Mount, mode: UnmountMode, limits: Deadline): Promise<void> {
  const { lazy = false, force = false } = mode;
  const mounts = mountsOf(limits);
  const parent = mounts.table.parentOf(entry);
  const mayLock = !!parent && !remoteBehind(parent, mounts.table);
  const request = {
    call: native.unmount,
    doing: 'unmounting',
    args: () => ({ lazy, force, mayLock, mountId: entry.key }),
    ...((lazy || force) && {
      queue: () => ({ pool: 'reserved' as const, lane: `${lazy} ${entry.key} ${entry.device}` }),
    }),
  };
  const unmounting = (within: CallOptions): Promise<unknown> =>
    atPath(entry.target, request, within);
  const mayHang = (lazy || force) && isRemote(entry.fstype);
  // Each try aborts the call of ours that holds the mount, and the next in its lane takes its place.
  let ownCalls = force ? callsAwaitedOn(entry, limits) * TRIES_A_CALL : 0;
  let busyTries = 0;
  const delayMs = async (error: unknown): Promise<number> => {
    if (!(error instanceof SystemError)) throw error;
    const isGone = /^(EINVAL|ENOENT)$/.test(error.code) && !(await mounts.all()).has(entry);
    if (isGone) throw error.explain(`${entry.target} was unmounted meanwhile`, { raced: true });
    if (error.code !== 'EBUSY') throw explain(error, entry.target);
    if (ownCalls-- > 0 && callsAwaitedOn(entry, limits) > 0) return 1;
    const busy = await withHolders(
      error,
      entry.target,
      `can't unmount ${entry.target}: it is busy`,
      limits,
    );
    const delay = BUSY_RETRIES_MS[busyTries++];
    const mayPass = force || busy.holders?.length === 0;
    if (!mayPass || delay === undefined || delay >= limits.timeoutMs) throw busy;
    return delay;
  };
  await retry({ delayMs, signal: limits.signal }, () =>
    mayHang ? untilDetached(entry, unmounting, limits) : unmounting(limits),
  );
}

/** The mounts of a tree in an order in which each is visible and childless at its turn. */
function topmostFirst(table: MountTable, top: Mount): Mount[] {
  const order: Mount[] = [];
  for (let stack = [top], next = stack.pop(); next; next = stack.pop()) {
    order.push(next);
    // Of two siblings, the one with the shorter path may hide the other.
    stack.push(...table.childrenOf(next).sort((a, b) => a.target.length - b.target.length));
  }
  return order.reverse();
}

/** The kernel has no call that unmounts a tree only if all of it is idle, so the holders are asked. */
export async function refuseBusyTree(top: Mount, limits: CallOptions): Promise<void> {
  const below = (await mountsOf(limits).all({ fresh: mountsWithin(top.target) })).descendantsOf(
    top,
  );
  if (below.length === 0) return;
  const holders = await holdersWithin(top.target, limits, { tree: [top, ...below] });
  if (holders.length === 0) return;
  const message = `can't unmount ${top.target}: it is busy. ${describeHolders(holders, holders.complete)}`;
  const details = { holders: [...holders], holdersComplete: holders.complete };
  throw predictedError('EBUSY', 'umount2', top.target, message, details);
}

/**
 * `beforeEach` is called for each mount that is about to go, while it is visible. With
 * `sparesCrossings`, what looks like the kernel's own submounts is left to the kernel, which refuses
 * if one is not.
 */
export async function unmountEntry(
  entry: Mount,
  mode: UnmountMode & {
    sparesCrossings?: boolean;
    /** Its tree as it was when the caller made that a slave. */
    sharedTree?: Mount[] | undefined;
    warn?: (warning: string) => void;
  },
  options?: CallOptions,
  beforeEach?: (member: Mount) => Promise<void>,
): Promise<void> {
  const limits = Deadline.from(options);
  const mounts = mountsOf(limits);
  refuseRoot(entry.target);
  const tree =
    mode.recursive || mode.lazy
      ? topmostFirst(await mounts.all({ fresh: mountsWithin(entry.target) }), entry)
      : [entry];
  const spreads = tree.length > 1 && (await wouldSpread(tree, limits));
  if (spreads) await stopSpreading(entry, limits);
  const empty = async (copy: Mount, there: Deadline): Promise<void> => {
    for (const one of topmostFirst(mountsOf(there).table, copy).slice(0, -1))
      await unmountOne(one, mode, there);
  };
  // Propagation inside the tree may have taken a submount already.
  const needsUnmount = async (submount: Mount): Promise<boolean> => {
    const table = await mounts.all({ mayLag: true });
    return table.has(submount) && !(mode.sparesCrossings && isCrossing(submount, table));
  };
  const { sharedTree = spreads ? tree : undefined, warn = process.emitWarning } = mode;
  const gone: string[] = [];
  const isAtOnce = mode.lazy && !mode.force;
  for (const member of isAtOnce ? [entry] : tree) {
    if (member !== entry && !(await needsUnmount(member))) continue;
    // Read first: a line that comes later is that of a later mount.
    const lines = (
      await Promise.all((isAtOnce ? tree : [member]).map((one) => utabLinesToGo(one, limits)))
    ).flat();
    try {
      if (sharedTree && member === entry)
        await emptyCopies({ top: entry, tree: sharedTree, empty, warn }, limits);
      await beforeEach?.(member);
      await unmountOne(member, mode, limits);
    } catch (error) {
      if (gone.length === 0 || beforeEach) throw error;
      throw explained(error, (message) => `${message}. Already unmounted: ${gone.join(', ')}`);
    }
    gone.push(member.target);
    if (lines.length > 0) await removeFromUtab(lines, member.target, limits);
  }
}

/** For a device that is mounted, and was given in place of its mount point. */
export async function whyNotForDevice(
  path: string,
  limits: CallOptions,
): Promise<{ message: string; holders: Holder[] } | undefined> {
  const device = await deviceAt(path, limits);
  const mounts = device ? await mountsOfVolume({ path, device }, limits) : [];
  if (mounts.length === 0) return undefined;
  const message = `${path} is not a mount point but a device, which is mounted at ${mounts.map(({ target }) => target).join(', ')}; name the mount point`;
  return { message, holders: mounts.map((one) => mountHolder(one, limits)) };
}

/** The visible mount at `target`; EINVAL if there is none, as the kernel would say. */
export async function requireMount(
  target: string,
  syscall: string,
  limits: CallOptions,
): Promise<Mount> {
  const { path, mount: entry } = await lookUpMount(target, limits, []);
  if (entry) return entry;
  const message = (await whyNotForDevice(path, limits))?.message ?? `${path} is not a mount point`;
  throw predictedError('EINVAL', syscall, path, message);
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
  const limits = new Deadline(mode, options);
  await unmountEntry(
    await requireMount(anyPath(target, 'target', limits), 'umount2', limits),
    mode,
    limits,
  );
}

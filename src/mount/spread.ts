// Unmounting an rbind of a shared tree. Unmounting a child reaches the same place under every peer and
// slave of its parent, and here that is the source's own submount. So the tree is first made a slave,
// and then the copies that other namespaces have of it must be emptied one by one.
import { messageOf, SystemError } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { mountsOf } from '../host/host.js';
import { openHost } from '../host/open.js';
import type { Mount, MountTable } from '../host/table.js';
import { type ForeignMount, findCopies } from './foreign.js';
import { seesEveryProcess } from './holders.js';
import { setPropagation } from './syscalls.js';

/** `tree` ends with its top. */
export async function wouldSpread(tree: Mount[], limits: CallOptions): Promise<boolean> {
  const inside = new Set(tree.map(({ key }) => key));
  const parentIds = new Set(tree.slice(0, -1).map(({ parentId }) => parentId));
  const devices = new Set(tree.filter(({ id }) => parentIds.has(id)).map(({ device }) => device));
  // Peers and slaves are mounts of one superblock.
  const related = (table: MountTable): Mount[] =>
    [...devices].flatMap((one) => table.onDevice(one));
  const mounts = related(await mountsOf(limits).all({ fresh: related }));
  const groups = new Set(mounts.filter(({ id }) => parentIds.has(id)).map((one) => one.peerGroup));
  groups.delete(undefined);
  return mounts.some(
    (one) => !inside.has(one.key) && (groups.has(one.peerGroup) || groups.has(one.master)),
  );
}

export function stopSpreading(top: Mount, limits: CallOptions): Promise<void> {
  return setPropagation(top, { type: 'slave', recursive: true }, limits);
}

interface Emptying {
  top: Mount;
  tree: Mount[];
  /** Unmounts what is below a mount, and leaves that. */
  empty(copy: Mount, limits: Deadline): Promise<void>;
  warn(warning: string): void;
}

async function emptyHere(
  id: number,
  { top, tree, empty }: Emptying,
  limits: Deadline,
): Promise<void> {
  const table = await mountsOf(limits).all();
  const copy = table.withId(id);
  if (copy?.device !== top.device || copy.root !== top.root) return;
  const describe = (one: Mount, { target }: Mount): string =>
    `${one.device} ${one.root} ${one.target.slice(target.length)}`;
  const ours = new Set(tree.map((one) => describe(one, top)));
  // One that has something of its own stays, as it does when the kernel spreads an unmount.
  if (
    table.at(copy.target) !== copy ||
    !table.descendantsOf(copy).every((one) => ours.has(describe(one, copy)))
  )
    return;
  await stopSpreading(copy, limits);
  await empty(copy, limits);
}

async function emptyThere(
  { id, target, seenBy }: ForeignMount,
  emptying: Emptying,
  limits: Deadline,
): Promise<void> {
  const host = await openHost({
    pid: seenBy.pid,
    signal: limits.signal,
    timeoutMs: limits.timeoutMs,
  }).catch((error: unknown) => {
    if (!(error instanceof SystemError)) throw error;
    if (error.code !== 'ENOENT')
      emptying.warn(
        `the copy of ${emptying.top.target} at ${target} in ${seenBy.namespace} stays: ${messageOf(error)}`,
      );
  });
  if (!host) return;
  try {
    if (host.namespace === seenBy.namespace)
      await emptyHere(id, emptying, new Deadline(limits, { host }));
  } finally {
    await host.close();
  }
}

/** Afterwards the unmount of the top takes its copies along. */
export async function emptyCopies(emptying: Emptying, limits: Deadline): Promise<void> {
  const { top, warn } = emptying;
  const copies = await findCopies(top, limits);
  for (const copy of copies ?? []) {
    await ('seenBy' in copy
      ? emptyThere(copy, emptying, limits)
      : emptyHere(copy.id, emptying, limits));
  }
  if (copies?.length === 0 && !(await seesEveryProcess())) {
    warn(
      `a copy of ${top.target} may stay in a mount namespace whose processes can't be seen from here; a container needs hostPID for that`,
    );
  }
}

// Unmounting, and editing fstab.

import { now } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import { editFstab as editFile } from '../../fstab/file.js';
import { mountsOf } from '../../host/host.js';
import type { MountEntry } from '../../host/mountinfo.js';
import type { Mount, MountTable } from '../../host/table.js';
import { isInMemory } from '../../mount/identity.js';
import { unmountEntry } from '../../mount/unmount.js';
import { refuseIfStopped } from './act.js';
import { refuseOutdatedCopies, renewCopies } from './copied.js';
import { slaveTrees } from './propagation.js';

// A keeper runs for ever, and the kernel gives the device number of a tmpfs to the next one.
const KEEPER_REMEMBERS_MS = 30_000;

const isRecent = (time: number | undefined, { isKept }: StateContext): boolean =>
  time !== undefined && (!isKept || now() - time < KEEPER_REMEMBERS_MS);

/** When each mount was unmounted by this run or keeper, the oldest first. */
const unmountedBy = (context: StateContext): Map<string, number> =>
  context.shared('guard unmounted', () => new Map());

/** What a mount has in common with its copies in other namespaces. */
const copyKey = ({ device, root, fstype, source, target }: MountEntry): string =>
  [device, root, fstype, source, target].join('\0');

const lastUnmountOf = (context: StateContext): { at: number } =>
  context.shared('guard last unmount', () => ({ at: 0 }));

export const lastUnmountAt = (context: StateContext): number => lastUnmountOf(context).at;

function remember(mounts: Mount[], context: StateContext): void {
  lastUnmountOf(context).at = now();
  const times = unmountedBy(context);
  for (const [key, time] of times) {
    if (isRecent(time, context)) break;
    times.delete(key);
  }
  for (const key of mounts.map(copyKey)) {
    times.delete(key);
    times.set(key, now());
  }
}

/**
 * Whether `theirs` is another namespace's copy of a mount of ours. It is one that this run has
 * unmounted, or one that we still have, and which is then judged as our own.
 */
export function isCopyOfOurs(
  theirs: MountEntry,
  table: MountTable,
  context: StateContext,
): boolean {
  const key = copyKey(theirs);
  if (isRecent(unmountedBy(context).get(key), context)) return true;
  return table.onDevice(theirs.device).some((ours) => copyKey(ours) === key);
}

/** Rejects as raced if a file on it must be copied again first. */
export function checkCopiesFrom(entry: Mount, context: StateContext): Promise<void> {
  return (isInMemory(entry) && entry.root === '/' ? refuseOutdatedCopies : renewCopies)(
    entry.target,
    context,
  );
}

/**
 * Unmounts `entry`. `beforeEach` is called for each mount that is about to go, and is for a caller
 * that puts them back after a failure.
 */
export async function unmount(
  entry: Mount,
  mode: Parameters<typeof unmountEntry>[1],
  context: StateContext,
  beforeEach?: (member: Mount) => Promise<void>,
): Promise<void> {
  const { limits } = context;
  const mounts = mountsOf(limits);
  const below = mounts.table.descendantsOf(entry);
  if (!beforeEach) await checkCopiesFrom(entry, context);
  refuseIfStopped(`unmounting ${entry.target}`, context);
  try {
    const sharedTree = slaveTrees(context).get(entry.key);
    await unmountEntry(entry, { warn: context.warn, sharedTree, ...mode }, limits, beforeEach);
    slaveTrees(context).delete(entry.key);
  } catch (error) {
    if (beforeEach || below.length === 0) throw error;
    const table = await mounts.all().catch(() => mounts.table);
    const gone = below.filter((one) => !table.has(one));
    remember(gone, context);
    for (const { target } of gone) {
      context.record({ field: `mounted of ${target}`, from: true, to: false });
    }
    throw error;
  }
  remember([entry, ...below], context);
}

/** Edits an fstab once nobody writes it. `edit` runs again if another writer came first. */
export async function editFstab(
  path: string,
  edit: Parameters<typeof editFile>[1],
  context: StateContext,
): Promise<void> {
  refuseIfStopped(`editing ${path}`, context);
  await editFile(path, edit, context.limits);
}

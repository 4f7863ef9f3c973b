// What replacing a mount would lose.

import { HostStateError, predictedError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { cleanPath, isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { inspect, inspectSource, isEmptyDirectory, ownFdOf } from '../../fs/entries.js';
import { realPath } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import type { Mount, MountTable } from '../../host/table.js';
import { withHolders } from '../../mount/holders.js';
import { isInMemory, placeIn } from '../../mount/identity.js';
import { ownSubmountsOf } from '../../mount/submounts.js';
import { filesystemFor } from '../../mount/types/index.js';
import { isRemote } from '../../mount/types/traits.js';
import { refuseRoot } from '../../mount/unmount.js';
import { keepsHistory, recall } from './record.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

/** The keys of the mounts that states of this run are replacing or, in a dry run, would. */
export function beingReplaced(context: StateContext): Set<number> {
  return context.shared('mounts being replaced', () => new Set<number>());
}

/** Whether unmounting `top` also unmounts `other`, because their parents are peers. */
function goesAlong(other: Mount, top: Mount, table: MountTable): boolean {
  const [ours, theirs] = [table.parentOf(top), table.parentOf(other)];
  if (ours?.peerGroup === undefined || theirs?.device !== ours.device) return false;
  const receives = theirs.peerGroup === ours.peerGroup || theirs.master !== undefined;
  return receives && placeIn(theirs, other.target) === placeIn(ours, top.target);
}

/** Whether all that `entry` shows can still be reached when `top` is gone and the run has ended. */
export function hasLastingCopy(entry: Mount, top: Mount, context: StateContext): boolean {
  const { table } = mountsOf(context.limits);
  const isVisible = (other: Mount): boolean =>
    table.containing(cleanPath(`${other.target}/${entry.root.slice(other.root.length)}`)) === other;
  const isToGo = (other: Mount): boolean => {
    for (let at: Mount | undefined = other; at && at.target !== '/'; at = table.parentOf(at)) {
      const { target, key } = at;
      const isUnmounted = context
        .statesWithin(target)
        .some(({ place }) => place.role === 'unmount' && place.path === target);
      if (isUnmounted || beingReplaced(context).has(key) || goesAlong(at, top, table)) return true;
    }
    return false;
  };
  return table
    .onDevice(entry.device)
    .some(
      (other) =>
        !isWithin(other.target, top.target) &&
        isWithin(entry.root, other.root) &&
        isVisible(other) &&
        !isToGo(other),
    );
}

async function isEmpty(path: string, limits: CallOptions): Promise<boolean> {
  return (await inspect(path, limits)).type === 'directory' && isEmptyDirectory(path, limits);
}

export function wouldDestroy({ fstype, target }: Mount): HostStateError {
  const message = `the ${fstype} at ${target} holds files, which replacing it would destroy; empty or unmount it first`;
  return new HostStateError('ERR_MOUNT_CONFLICT', message, { path: target });
}

/** The mount point that `old` was bound from, if it is a bind of `source` and that mount has gone. */
async function lostSourceMount(
  old: Mount,
  source: string,
  context: StateContext,
): Promise<string | undefined> {
  const { limits } = context;
  const path = await realPath(source, limits);
  const table = await mountsOf(limits).all();
  const point = old.root === '/' ? path : path.slice(0, -old.root.length);
  const fits = old.root === '/' || (path.endsWith(old.root) && point !== '');
  if (
    table.containing(path)?.device === old.device ||
    table.at(path) ||
    (fits && table.at(point))
  ) {
    return undefined;
  }
  const recorded = await recall('bindSource', old, context);
  if (recorded !== undefined) {
    const isRemoved = old.root.endsWith('//deleted');
    return recorded === source && !isRemoved ? (fits ? point : path) : undefined;
  }

  // Someone else made it. What it was bound from is older than it, or shows more.
  const hasOrigin = table
    .onDevice(old.device)
    .some(({ key, root }) => isWithin(old.root, root) && (root !== old.root || key < old.key));
  if (!fits || hasOrigin || (keepsHistory(old) && (await recall('history', old, context))))
    return undefined;
  if (old.root !== '/') return point;
  const hidesData = isRemote(old.fstype) || !(await isEmpty(old.target, limits));
  return hidesData && (await isEmpty(path, limits)) ? point : undefined;
}

async function refuseSourceUnderneath(
  old: Mount,
  source: string,
  context: StateContext,
): Promise<void> {
  const { target } = old;
  if ((await inspect(source, context.limits)).type === 'absent') return;
  const refuse = (why: string): never => {
    const message = `can't replace the mount at ${target} with a bind of ${source}: ${why}`;
    throw new HostStateError('ERR_MOUNT_CONFLICT', message, { path: target });
  };
  if (isWithin(await realPath(source, context.limits), target)) {
    refuse('that lies on the mount to be replaced, so what is underneath would be bound');
  }
  const lost = await lostSourceMount(old, source, context);
  if (lost === undefined) return;
  refuse(
    `it is a bind of what was mounted at ${lost}, which has gone, so the directory underneath would be bound. ` +
      `Mount ${lost} again, or unmount ${target} first`,
  );
}

/** An overlay keeps the tmpfs of a layer alive after that has been unmounted. */
async function holdsLastLayer(old: Mount, context: StateContext): Promise<boolean> {
  const layers = filesystemFor(old.fstype).pathsIn && (await recall('layers', old, context));
  if (!layers) return false;
  const table = await mountsOf(context.limits).all();
  const isGone = layers.some(
    ({ inMemoryOn }) => inMemoryOn && table.onDevice(inMemoryOn).length === 0,
  );
  return isGone && !(await isEmpty(old.target, context.limits));
}

/** Rejects if replacing `old` would lose something. Otherwise it is `beingReplaced` from now on. */
async function checkReplaceable(old: Mount, context: StateContext): Promise<void> {
  const { limits } = context;
  const { target } = old;
  refuseRoot(target);
  if (await holdsLastLayer(old, context)) throw wouldDestroy(old);
  const holdsFiles = isInMemory(old) && !(await isEmpty(target, limits));
  // Propagation is not announced when it changes.
  const table = await mountsOf(limits).all({
    fresh: (known) =>
      [old, ...known.descendantsOf(old)]
        .flatMap(({ device }, index) => (index > 0 || holdsFiles ? known.onDevice(device) : []))
        .flatMap((one) => [known.parentOf(one)]),
  });
  const losesSubmount = !ownSubmountsOf(old, table).every((one) =>
    hasLastingCopy(one, old, context),
  );
  const losesFiles = holdsFiles && !hasLastingCopy(old, old, context);
  if (losesSubmount) {
    const message = `can't replace the mount at ${target}: others are mounted below it`;
    const busy = predictedError('EBUSY', 'umount2', target, message);
    throw await withHolders(busy, target, message, limits);
  }
  if (losesFiles) throw wouldDestroy(old);
  beingReplaced(context).add(old.key);
}

// A single mount is put back exactly, but a tree may not be, so there this is worth asking first.
async function checkBindFits(old: Mount, source: string, limits: CallOptions): Promise<void> {
  if (mountsOf(limits).table.childrenOf(old).length === 0) return;
  const { type, path } = await inspectSource(source, limits);
  if (type === 'directory' || type === 'absent') return;
  const message = `can't bind ${path} on ${old.target}: a directory can be covered only by a directory`;
  throw predictedError('ENOTDIR', 'mount', old.target, message);
}

/**
 * Rejects with what stops the replacement of `old`, as far as reading can tell. `isOther` if that is
 * not the declared mount.
 */
export async function checkReplace(
  wanted: Wanted,
  old: Mount,
  isOther: boolean,
  context: StateContext,
): Promise<void> {
  await checkReplaceable(old, context);
  if (!optionsOf(wanted).bind) return;
  const source = sourceOf(wanted);
  await checkBindFits(old, source, context.limits);
  if (isOther && ownFdOf(source) === undefined) await refuseSourceUnderneath(old, source, context);
}

// An unmount takes along whatever is at the same place on each peer and slave of the parent mount.
// That is usually a copy of the mount, but another namespace may have put its own there.

import { HostStateError, predictedError } from '../../base/errors.js';
import { isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { mountsOf } from '../../host/host.js';
import type { MountEntry } from '../../host/mountinfo.js';
import type { Mount, MountTable } from '../../host/table.js';
import { copiesOf, mountHolder } from '../../mount/foreign.js';
import { describeHolders } from '../../mount/holders.js';
import { placeIn } from '../../mount/identity.js';
import { stopSpreading } from '../../mount/spread.js';
import { holdsFilesInMemory } from '../../mount/types/traits.js';
import { inBatch, survey } from './survey.js';

// What a hardened unit puts over a path to hide it is read-only.
const mayHoldFiles = ({ fstype, root, options }: MountEntry): boolean =>
  holdsFilesInMemory(fstype) && root === '/' && !options.includes('ro');

/** Rejects if the unmount of `entry` would destroy a tmpfs of another namespace. */
export async function refuseSpreadingLoss(
  entry: Mount,
  context: StateContext,
  since: number = context.since,
): Promise<void> {
  const { limits } = context;
  const { table } = mountsOf(limits);
  const parent = table.parentOf(entry);
  if (parent?.peerGroup === undefined) return;
  const place = placeIn(parent, entry.target);
  const { foreign } = await inBatch(context, () => survey(parent.device, since, context));
  const theirs = foreign.flatMap(({ mount, children }) =>
    children.filter(
      (child) =>
        child.device !== entry.device &&
        mayHoldFiles(child) &&
        placeIn(mount, child.target) === place &&
        table.onDevice(child.device).length === 0,
    ),
  );
  if (theirs.length === 0) return;
  const known = [...foreign.map(({ mount }) => mount), ...theirs];
  const taken = new Set<MountEntry>(await copiesOf(entry, parent, known, limits));
  const holders = theirs.filter((one) => taken.has(one)).map((one) => mountHolder(one, limits));
  if (holders.length === 0) return;
  const message =
    `can't unmount ${entry.target}: that would propagate to another mount namespace, and destroy ` +
    `a tmpfs of its own there. ${describeHolders(holders, true)}`;
  throw predictedError('EBUSY', 'umount2', entry.target, message, {
    holders,
    holdersComplete: false,
  });
}

/** The mounts of this namespace that an unmount of `entry` takes along, as peers of its parent. */
function peersOf(entry: Mount, table: MountTable): Mount[] {
  const parent = table.parentOf(entry);
  if (parent?.peerGroup === undefined) return [];
  const place = placeIn(parent, entry.target);
  return table.onDevice(entry.device).filter((other) => {
    const under = table.parentOf(other);
    const isPeer = under?.peerGroup === parent.peerGroup && under !== parent;
    return isPeer && under && placeIn(under, other.target) === place;
  });
}

const declares = ({ target }: Mount, mounted: boolean, context: StateContext): boolean =>
  context
    .statesOf(target)
    .flatMap(({ definition, wanted }) => Object.entries(definition.claims?.(wanted) ?? {}))
    .some(([claim, value]) => /^mounted( from |$)/.test(claim) && value === mounted);

/** The tree above `entry` that is to go too, if `entry` is only its copy of a mount outside it. */
function copiedTreeOver(entry: Mount, context: StateContext): Mount | undefined {
  const { table, hasStatmount } = mountsOf(context.limits);
  if (table.parentOf(entry)?.peerGroup === undefined) return undefined;
  let top: Mount | undefined;
  for (let at = table.parentOf(entry); at && at.target !== '/'; at = table.parentOf(at))
    if (declares(at, false, context)) top = at;
  if (!top) return undefined;
  const { target } = top;
  // Only unique ids tell which came first.
  const mayBeOriginal = (peer: Mount): boolean =>
    !isWithin(peer.target, target) && (!hasStatmount || peer.key < entry.key);
  return peersOf(entry, table).some(mayBeOriginal) ? top : undefined;
}

/** Throws if the unmount of `entry` would take along a mount that another state declares. */
export function refuseUndoingPeer(entry: Mount, context: StateContext): void {
  const kept = peersOf(entry, mountsOf(context.limits).table).find(
    (peer) => declares(peer, true, context) && !declares(peer, false, context),
  );
  if (!kept || copiedTreeOver(entry, context)) return;
  const message =
    `can't unmount ${entry.target}: that would propagate to ${kept.target}, which is declared as ` +
    'mounted. Make the mount above it a slave, or private';
  throw new HostStateError('ERR_MOUNT_CONFLICT', message, { path: entry.target });
}

/** By the key of its top, each tree that this run has made a slave, as it was then. */
export const slaveTrees = (context: StateContext): Map<number, Mount[]> =>
  context.shared('guard slave trees', () => new Map());

/** An rbind that is taken down piece by piece spares the submounts of its source, as it does at once. */
export async function spareOriginal(entry: Mount, context: StateContext): Promise<void> {
  const top = copiedTreeOver(entry, context);
  if (!top) return;
  const tree = [...mountsOf(context.limits).table.descendantsOf(top), top];
  await stopSpreading(top, context.limits);
  context.record({ field: `propagation of ${top.target}`, from: 'shared', to: 'slave' });
  if (!slaveTrees(context).has(top.key)) slaveTrees(context).set(top.key, tree);
}

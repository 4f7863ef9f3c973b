// An unmount takes along whatever is at the same place on each peer and slave of the parent mount.
// That is usually a copy of the mount, but another namespace may have put its own there.

import { predictedError } from '../../base/errors.js';
import type { StateContext } from '../../engine/state.js';
import { mountsOf } from '../../host/host.js';
import type { MountEntry } from '../../host/mountinfo.js';
import type { Mount } from '../../host/table.js';
import { copiesOf, mountHolder } from '../../mount/foreign.js';
import { describeHolders } from '../../mount/holders.js';
import { placeIn } from '../../mount/identity.js';
import { holdsFilesInMemory } from '../../mount/types/traits.js';
import { inBatch, survey } from './survey.js';

// What a hardened unit puts over a path to hide it is read-only.
const mayHoldFiles = ({ fstype, root, options }: MountEntry): boolean =>
  holdsFilesInMemory(fstype) && root === '/' && !options.includes('ro');

/** Rejects if the unmount of `entry` would destroy a tmpfs of another namespace. */
export async function refuseSpreadingLoss(entry: Mount, context: StateContext): Promise<void> {
  const { limits, since } = context;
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

// Removing an entry, which must take no mount along.

import { HostStateError, hasCode, predictedError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { type Entry, emptyDirectory } from '../../fs/entries.js';
import { mountsOf } from '../../host/host.js';
import { mountsWithin } from '../../host/tracker.js';
import { foreignMountsOn } from '../../mount/foreign.js';
import { describeHolders } from '../../mount/holders.js';
import { removeEntry } from '../entries.js';
import { expectedMountId } from '../expected-mount.js';

async function refuseForeignMounts(path: string, limits: CallOptions): Promise<void> {
  const holders = await foreignMountsOn(path, limits);
  if (holders.length === 0) return;
  const message = `can't remove ${path}: that would unmount what another mount namespace has there. ${describeHolders(holders, true)}`;
  throw predictedError('EBUSY', 'rmdir', path, message, { holders, holdersComplete: false });
}

/** Rejects if something is mounted at or below `path`, unless an earlier state would unmount it. */
async function refuseMountsWithin(path: string, context: StateContext): Promise<void> {
  const table = await mountsOf(context.limits).all({ fresh: mountsWithin(path) });
  const own = table.containing(path);
  const mount = [...(own ? [own, ...table.childrenOf(own)] : [])].find(
    ({ target }) => isWithin(target, path) && !context.forecast.covers(target),
  );
  if (!mount) return;
  const message = `can't remove ${path}: ${mount.target} is a mount point; unmount it first`;
  throw new HostStateError('ERR_MOUNT_CONFLICT', message, { path, mount: mount.target });
}

/** For `observe`: rejects as `remove` would, so that a dry run foresees it. */
export async function checkRemoval(entry: Entry, context: StateContext): Promise<void> {
  await refuseMountsWithin(entry.path, context);
  if (context.dryRun && entry.type !== 'symlink')
    await refuseForeignMounts(entry.path, context.limits);
}

/** `recursive` first removes what a directory holds. */
export async function remove(
  entry: Entry,
  context: StateContext,
  { recursive = false }: { recursive?: boolean | undefined } = {},
): Promise<void> {
  const { limits } = context;
  if (entry.type !== 'symlink') await refuseForeignMounts(entry.path, limits);
  if (recursive && entry.type === 'directory')
    await emptyDirectory(entry, { mountId: await expectedMountId(entry.path, context) }, limits);
  await removeEntry(entry, context).catch((error: unknown) => {
    if (!hasCode(error, 'ENOTEMPTY')) throw error;
    throw error.explain(`something keeps being put into ${entry.path}`, { raced: true });
  });
}

// Removing an entry, or a tree.

import { hasCode, ignoring, predictedError, SystemError } from '../../base/errors.js';
import { now } from '../../base/limits.js';
import type { Change, StateContext } from '../../engine/state.js';
import {
  type Attributes,
  type Entry,
  isEmptyDirectory,
  listNames,
  makeSymlink,
  tryRemoveEntry,
} from '../../fs/entries.js';
import { checkRemovable, emptyDirectory } from '../../fs/removal.js';
import { isBeingWritten } from '../../fs/writers.js';
import { noteChangedFile } from '../changed-units.js';
import { expectedMountId } from '../expected-mount.js';
import { changeTree, refuseIfStopped } from './act.js';
import { copyBeforeRepair, refuseOutdatedCopies } from './copied.js';
import { refuseKeptSource, refuseOtherUsers, refuseOwnMounts, whenUnwritten } from './in-use.js';
import { inBatch } from './survey.js';

/** How to remove an entry. */
export interface Removal {
  /** First remove all that a directory holds. */
  recursive?: boolean | undefined;
  /** Something takes its place, so that those who read the path still can. */
  isReplaced?: boolean | undefined;
  /** The symlink that takes its place, in one step. A directory can't be replaced so. */
  link?: (Attributes & { target: string }) | undefined;
  /** The mount that it must lie on, if not the one that the state expects. */
  mountId?: number | undefined;
}

async function refuseOwnUsers(entry: Entry, how: Removal, context: StateContext): Promise<void> {
  if (!how.isReplaced) refuseKeptSource(entry, context);
  await refuseOwnMounts(entry, context);
}

/** Gives the number of entries below it, and the time before which a wait has outdated all checks. */
async function whenRemovable(
  entry: Entry,
  mindsWriters: boolean,
  context: StateContext,
): Promise<{ count: number; since: number }> {
  let { since } = context;
  let tries = 0;
  const check = (): Promise<number> => {
    if (tries++ > 0) since = now();
    return checkRemovable(entry, mindsWriters, context.limits);
  };
  try {
    const count = await whenUnwritten('remove', entry, check, context);
    return { count, since };
  } catch (error) {
    if (!(error instanceof SystemError) || error.code !== 'EPERM' || !error.detail) throw error;
    throw error.explain(`can't remove ${error.path}: ${error.detail}; see chattr(1)`);
  }
}

/** In a dry run, what earlier states would remove does not count. */
export async function isEmptyByNow(path: string, context: StateContext): Promise<boolean> {
  const { limits, forecast } = context;
  if (!forecast.removesFrom(path)) return isEmptyDirectory(path, limits);
  return (await listNames(path, limits)).every((name) => forecast.removesFrom(path, name));
}

async function refuseContents({ path }: Entry, context: StateContext): Promise<void> {
  if ((await isEmptyByNow(path, context).catch(ignoring('ENOENT', 'ENOTDIR'))) !== false) return;
  const message = `can't remove ${path}: it is not empty; set recursive to remove all that it holds`;
  throw predictedError('ENOTEMPTY', 'rmdir', path, message);
}

/** For `observe`: rejects as `remove` would, so that a dry run foresees it. */
export async function checkRemoval(
  entry: Entry,
  context: StateContext,
  how: Removal = {},
): Promise<void> {
  await refuseOwnUsers(entry, how, context);
  if (!how.recursive && entry.type === 'directory') await refuseContents(entry, context);
  // A real run asks the rest just before it acts.
  if (!context.dryRun || entry.type === 'symlink') return;
  await inBatch(context, async () => {
    const { hasClearingLoop } = await refuseOtherUsers('remove', entry, context);
    if (how.recursive || entry.type !== 'directory')
      await whenRemovable(entry, !hasClearingLoop, context);
  });
}

const entries = (count: number): string => `${count} ${count === 1 ? 'entry' : 'entries'}`;

async function removeContents(
  entry: Entry,
  count: number,
  mountId: number | undefined,
  context: StateContext,
): Promise<void> {
  const describe = (removed: number | undefined): Change => ({
    field: 'contents',
    from: entries(count),
    to: removed === undefined ? 'removed in part' : `${removed} removed`,
  });
  await changeTree(
    (reporting, limits) => emptyDirectory(entry, { ...reporting, mountId }, limits),
    describe,
    context,
  );
  context.record(describe(count));
}

/** Removes the entry that a look found, unless it has changed or something at or below it is in use. */
export function remove(entry: Entry, context: StateContext, how: Removal = {}): Promise<void> {
  const { limits } = context;
  const isTree = how.recursive && entry.type === 'directory';
  /** Gives the mount that the act must land on. */
  const clear = async (since: number): Promise<number | undefined> => {
    await refuseOwnUsers(entry, how, context);
    if (entry.type !== 'symlink') await refuseOtherUsers('remove', entry, context, since);
    copyBeforeRepair(entry, context);
    await refuseOutdatedCopies(entry.path, context);
    const mountId = how.mountId ?? (await expectedMountId(entry.path, context));
    refuseIfStopped(`removing ${entry.path}`, context);
    return mountId;
  };
  const { link } = how;
  const change: Change = link
    ? { field: 'type', from: entry.type, to: 'symlink' }
    : { field: 'exists', from: true, to: false };
  const onPartial = (): void => context.record(change);

  return inBatch(context, async () => {
    let mountId = await clear(context.since);
    if (isTree) {
      const { count, since } = await whenRemovable(entry, true, context);
      mountId = await clear(since);
      if (count > 0) await removeContents(entry, count, mountId, context);
    }
    try {
      if (link) await makeSymlink(entry, { ...link, mountId, onPartial }, limits);
      else await tryRemoveEntry(entry, { mountId, onPartial }, limits);
      noteChangedFile(entry.path, context);
    } catch (error) {
      if (isTree && hasCode(error, 'ENOTEMPTY'))
        throw error.explain(`something keeps being put into ${entry.path}`, { raced: true });
      if (!isBeingWritten(error)) throw error;
      await whenRemovable(entry, true, context);
      throw error.explain(`${entry.path} keeps being written`, { raced: true });
    }
  });
}

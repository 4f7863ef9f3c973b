// Exchanging the mount at a target for the declared one: whole, or not at all.

import { explained, hasCode, ignoring, isRaced, racedError } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import { isAutomount, triggerOver } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { isInMemory } from '../../mount/identity.js';
import { mountFilesystem } from '../../mount/mount.js';
import { MountRollback } from '../../mount/rollback.js';
import { ownSubmountsOf } from '../../mount/submounts.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { filesystemFor, isOnDisk } from '../../mount/types/index.js';
import { isRemote } from '../../mount/types/traits.js';
import { refuseBusyTree } from '../../mount/unmount.js';
import { mergeIntoUtab, utabLineOf } from '../../mount/utab.js';
import { checkCopiesFrom, unmount } from '../guard/index.js';
import { noteLayersBehind } from '../layers.js';
import { checkSource, holdSources } from './check.js';
import { mountAsWanted } from './create.js';
import { unmountSiblings } from './disk.js';
import { runsHelper } from './identify.js';
import { beingReplaced, checkReplace, hasLastingCopy, wouldDestroy } from './loss.js';
import type { ReplaceStep } from './plan.js';
import { forget, type MountRecord, recallAll, remember } from './record.js';
import { takeOff } from './take-off.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

/** What it takes to put the old mount back as it was. */
interface Backup {
  rollback: MountRollback;
  record: MountRecord;
  /** Each mount of its tree, with the words that utab has for it. */
  utab: (readonly [target: string, words: readonly string[]])[];
}

const UNTOUCHED = 'The old mount was not touched';

const withOutcome = (error: unknown, outcome: string): unknown =>
  explained(error, (message) => `${message}. ${outcome}`);

/** For `.catch()`, where the mount that was there can't be put back. */
function leftEmpty(was: 'old' | 'stale', context: StateContext): (error: unknown) => never {
  return (error) => {
    context.record({ field: 'mounted', from: was === 'old' || was, to: false });
    throw withOutcome(error, `The ${was} mount is gone, so nothing is mounted there`);
  };
}

// A disk that is detached while busy keeps its superblock, and the new mount would get the old options.
function isLazy({ lazy }: Wanted, { entry, reason }: ReplaceStep): boolean {
  return lazy && !(reason === 'options' && isOnDisk(entry));
}

/** Sets the new filesystem up, attached nowhere, where that tells something and harms nothing. */
async function tryNewMount(
  wanted: Wanted,
  { entry: old, reason }: ReplaceStep,
  context: StateContext,
): Promise<void> {
  const { fstype, helpers } = wanted;
  const options = optionsOf(wanted);
  // A disk that is mounted is not read again, and a second overlay would clear the first's workdir.
  const isSameDisk = reason === 'options' && !isRemote(old.fstype);
  const mayShareWorkdir = fstype === old.fstype && filesystemFor(fstype).findsPathsByName;
  if (options.bind || isFuse(fstype) || isSameDisk || mayShareWorkdir) return;
  const request = {
    source: sourceOf(wanted),
    sourceMountId: await holdSources(wanted, context),
    target: old.target,
    fstype,
    options,
    helpers,
    isTrial: true,
    warn: () => {},
  };
  await mountFilesystem(request, Deadline.from(context.limits)).catch((error: unknown) => {
    throw hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED') ? error : withOutcome(error, UNTOUCHED);
  });
}

async function backUp(
  wanted: Wanted,
  { entry: old, reason }: ReplaceStep,
  context: StateContext,
): Promise<Backup> {
  const { limits } = context;
  const isPlainDisk = old.root === '/' && !old.device.startsWith('0:') && !optionsOf(wanted).bind;
  const needsCopy =
    filesystemFor(old.fstype).hidesArguments ||
    isInMemory(old) ||
    (reason === 'other' && !isPlainDisk);
  const record = await recallAll(old, context);
  const rollback = new MountRollback(old, needsCopy, limits);
  const tree = [old, ...ownSubmountsOf(old, mountsOf(limits).table)];
  const utab = await Promise.all(
    tree.map(async (one) => [one.target, (await utabLineOf(one, limits))?.words ?? []] as const),
  );
  return { rollback, record, utab };
}

/** Puts the old mount back, and gives `error` with the outcome. */
async function restore(
  error: unknown,
  target: string,
  { rollback, record, utab }: Backup,
  overOthers: boolean,
  context: StateContext,
): Promise<unknown> {
  const { limits } = context;
  const faults = await rollback.restore({ overOthers });
  const table = await mountsOf(limits).all();
  for (const [path, words] of utab) {
    const back = table.at(path);
    if (!back || isAutomount(back)) continue;
    if (path === target) await remember(back, record, context);
    await mergeIntoUtab(back, words, context.warn, limits);
  }
  const top = table.at(target);
  const isBack = top && !isAutomount(top);
  const outcome = isBack
    ? `The old mount is back in place${faults.length > 0 ? ', but ' : ''}`
    : 'Nothing is mounted there: ';
  if (!isBack) context.record({ field: 'mounted', from: true, to: false });
  // Looking again would hide what could not be put back.
  const details = faults.length > 0 ? { raced: false } : {};
  return explained(error, (message) => `${message}. ${outcome}${faults.join('; ')}`, details);
}

/** A file may have come, or the other copy gone, since the check. */
async function isLastCopy(
  old: Mount,
  { rollback }: Backup,
  context: StateContext,
): Promise<boolean> {
  // The bind of a file is no directory, and holds that file.
  const holdsFiles =
    isInMemory(old) && ((await rollback.holdsFiles().catch(ignoring('ENOTDIR'))) ?? true);
  if (!holdsFiles) return false;
  await mountsOf(context.limits).all();
  return !hasLastingCopy(old, old, context);
}

/** Once the old mount is off `parent`, this leaves the declared one on top. */
async function mountOn(
  parent: Mount | undefined,
  wanted: Wanted,
  { entry: old, uncovers }: ReplaceStep,
  context: StateContext,
): Promise<void> {
  const { target } = old;
  if (uncovers) {
    if ((await mountsOf(context.limits).one(target))?.key === uncovers.key) return;
    throw racedError(`the mounts at ${target} keep changing`, { path: target });
  }
  await forget(old, context);
  await mountAsWanted(wanted, target, parent?.key, context);
  if (parent?.target === target && !isAutomount(parent))
    context.warn(`other mounts are still stacked under the new one at ${target}, which hides them`);
}

async function exchange(
  wanted: Wanted,
  step: ReplaceStep,
  checkedBelow: ReadonlySet<number>,
  context: StateContext,
): Promise<void> {
  const { entry: old } = step;
  const { target } = old;
  const mounts = mountsOf(context.limits);
  const parent = mounts.table.parentOf(old);
  const backup = await backUp(wanted, step, context);
  let hasSaved = false;
  // The unmount takes all that is on the old mount by now, also what nobody has checked.
  const save = (member: Mount): Promise<void> => {
    if (!hasSaved && ownSubmountsOf(old, mounts.table).some(({ key }) => !checkedBelow.has(key)))
      throw racedError(`something has just been mounted on or below ${target}`, { path: target });
    hasSaved = true;
    return backup.rollback.save(member);
  };
  let isTaken = false;
  let wouldLoseFiles = false;
  try {
    const mode = { lazy: isLazy(wanted, step), recursive: true, sparesCrossings: true };
    await takeOff(old, mode, context, save);
    isTaken = true;
    wouldLoseFiles = await isLastCopy(old, backup, context);
    if (wouldLoseFiles) throw wouldDestroy(old);
    await mountOn(parent, wanted, step, context);
  } catch (error) {
    const table = await mounts.all();
    if (backup.utab.length === 1 && table.has(old))
      throw hasCode(error, 'ERR_TIMEOUT')
        ? withOutcome(error, 'The old mount is still there')
        : error;
    // What someone else has mounted there meanwhile, or has unmounted, stays so.
    const there = table.at(target);
    const isTheirs = there && !isAutomount(there) ? there.key !== old.key : !isTaken;
    if (isRaced(error) && isTheirs) throw error;
    throw await restore(error, target, backup, wouldLoseFiles, context);
  } finally {
    await backup.rollback.discard();
  }
}

// The copy for the way back kept a CIFS superblock alive, and the new mount may have joined it: the
// kernel does not compare every option. The mount is proven by now, and so is made once more.
async function leaveOldSuperblock(
  wanted: Wanted,
  old: Mount,
  context: StateContext,
): Promise<void> {
  if (!filesystemFor(old.fstype).joinsOldSuperblock) return;
  const table = await mountsOf(context.limits).all();
  const made = table.at(old.target);
  if (made?.device !== old.device || table.onDevice(old.device).length > 1) return;
  const parent = table.parentOf(made);
  try {
    await unmount(made, {}, context);
  } catch (error) {
    if (!hasCode(error, 'EBUSY')) throw error;
    return context.warn(
      `${old.target} was in use again at once, so it may have kept options of the old mount`,
    );
  }
  await mountAsWanted(wanted, old.target, parent?.key, context).catch(leftEmpty('old', context));
}

// A stale mount is not worth putting back, so its limits hold throughout.
async function exchangeStale(wanted: Wanted, old: Mount, context: StateContext): Promise<void> {
  const { lazy } = wanted;
  const parent = mountsOf(context.limits).table.parentOf(old);
  try {
    await unmountSiblings(wanted, old, context);
    await unmount(old, { lazy, recursive: true, sparesCrossings: true }, context);
  } catch (error) {
    throw lazy ? error : withOutcome(error, 'With lazy it would be detached all the same');
  }
  const isLeftToUnit = isAutomount(parent) && (await runsHelper(wanted, context.limits));
  const mounting = isLeftToUnit
    ? triggerOver(old.target, Deadline.from(context.limits))
    : mountAsWanted(wanted, old.target, parent?.key, context);
  await mounting.catch(leftEmpty('stale', context));
}

export async function replaceMount(
  wanted: Wanted,
  step: ReplaceStep,
  context: StateContext,
): Promise<void> {
  const { entry: old, reason } = step;
  let hasBegun = false;
  try {
    await checkSource(wanted, context);
    const below = (await mountsOf(context.limits).all()).descendantsOf(old);
    await checkReplace(wanted, old, reason === 'other', context);
    if (!isLazy(wanted, step)) await refuseBusyTree(old, context.limits);
    await checkCopiesFrom(old, context);
    await noteLayersBehind(old.target, context);
    hasBegun = reason === 'stale';
    if (hasBegun) return await exchangeStale(wanted, old, context);
    await tryNewMount(wanted, step, context);
    await context.uninterrupted(async () => {
      hasBegun = true;
      await exchange(wanted, step, new Set(below.map(({ key }) => key)), context);
      if (reason === 'options' && !step.uncovers) await leaveOldSuperblock(wanted, old, context);
    });
  } catch (error) {
    if (hasBegun || !hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) throw error;
    throw withOutcome(error, UNTOUCHED);
  } finally {
    beingReplaced(context).delete(old.key);
  }
}

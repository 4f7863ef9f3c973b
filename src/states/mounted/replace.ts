// Exchanging the mount at a target for the declared one: whole, or not at all.

import { explained, hasCode, isRaced, predictedError, racedError } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import { inspectSource } from '../../fs/entries.js';
import { isAutomount, triggerOver } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { isRemote, type Mount } from '../../host/table.js';
import { isInMemory } from '../../mount/identity.js';
import { mountFilesystem } from '../../mount/mount.js';
import { MountRollback } from '../../mount/rollback.js';
import { ownSubmountsOf } from '../../mount/submounts.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { refuseBusyTree, unmountEntry } from '../../mount/unmount.js';
import { mergeIntoUtab, utabLineOf } from '../../mount/utab.js';
import { checkSource, holdSources } from './check.js';
import { mountAsWanted } from './create.js';
import { readHelped, runsHelper, writeHelped } from './helped.js';
import { forgetOptions, keepsHistory, readHistory, restoreHistory } from './history.js';
import {
  beingReplaced,
  checkBindSource,
  checkReplaceable,
  hasLastingCopy,
  wouldDestroy,
} from './loss.js';
import { look } from './observe.js';
import type { Reason } from './plan.js';
import { takeOff } from './take-off.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

const UNTOUCHED = 'The old mount was not touched';

const withOutcome = (error: unknown, outcome: string): unknown =>
  explained(error, (message) => `${message}. ${outcome}`);

// A disk that is detached while busy keeps its superblock, and the new mount would get the old options.
function isLazy({ lazy }: Wanted, { device, fstype }: Mount, reason: Reason): boolean {
  return lazy && !(reason === 'options' && (fstype === 'btrfs' || !device.startsWith('0:')));
}

// A single mount is put back exactly, but a tree may not be, so there this is worth asking first.
async function checkBindFits(wanted: Wanted, old: Mount, { limits }: StateContext): Promise<void> {
  const isTree = mountsOf(limits).table.childrenOf(old).length > 0;
  if (!isTree || !optionsOf(wanted).bind) return;
  const { type, path } = await inspectSource(sourceOf(wanted), limits);
  if (type === 'directory' || type === 'absent') return;
  const message = `can't bind ${path} on ${old.target}: a directory can be covered only by a directory`;
  throw predictedError('ENOTDIR', 'mount', old.target, message);
}

/** Sets the new filesystem up, attached nowhere, where that tells something and harms nothing. */
async function tryNewMount(
  wanted: Wanted,
  old: Mount,
  reason: Reason,
  context: StateContext,
): Promise<void> {
  const { fstype, helpers } = wanted;
  const options = optionsOf(wanted);
  // A disk that is mounted is not read again, and a second overlay would clear the first's workdir.
  const isSameDisk = reason === 'options' && !isRemote(old.fstype);
  const mayShareWorkdir = fstype === 'overlay' && old.fstype === 'overlay';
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

async function isDeclared(
  wanted: Wanted,
  uncovered: Mount,
  context: StateContext,
): Promise<boolean> {
  const { found } = await look(wanted, context);
  // A look that met another mount says nothing of this one, which may be on top again in a moment.
  if ('entry' in found && found.entry.key === uncovered.key) return found.is === 'present';
  throw racedError(`the mounts at ${uncovered.target} keep changing`, { path: uncovered.target });
}

async function exchange(
  wanted: Wanted,
  old: Mount,
  checkedBelow: ReadonlySet<number>,
  reason: Reason,
  context: StateContext,
): Promise<void> {
  const { target, fstype, root, device } = old;
  const { limits } = context;
  const mounts = mountsOf(limits);
  const parent = mounts.table.parentOf(old);
  // Mountinfo shows neither a password nor a daemon's arguments, so only a copy brings those back.
  const copiesTop =
    /^(cifs$|smb3$|fuse(\.|$))/.test(fstype) ||
    isInMemory(old) ||
    (reason === 'other' && (root !== '/' || device.startsWith('0:') || !!optionsOf(wanted).bind));
  const history = keepsHistory(old) ? await readHistory(old, context) : undefined;
  const helped = await readHelped(old, context);
  const rollback = new MountRollback(old, copiesTop, limits);
  const tree = [old, ...ownSubmountsOf(old, mounts.table)];
  const inUtab = await Promise.all(
    tree.map(async (one) => [one.target, (await utabLineOf(one, limits))?.words ?? []] as const),
  );
  let hasSaved = false;
  // The unmount takes all that is on the old mount by now, also what nobody has checked.
  const save = (member: Mount): Promise<void> => {
    if (!hasSaved && ownSubmountsOf(old, mounts.table).some(({ key }) => !checkedBelow.has(key)))
      throw racedError(`something has just been mounted on or below ${target}`, { path: target });
    hasSaved = true;
    return rollback.save(member);
  };
  let isTaken = false;
  let isLastCopy = false;
  try {
    const mode = { lazy: isLazy(wanted, old, reason), recursive: true, sparesCrossings: true };
    await takeOff(old, mode, context, save);
    isTaken = true;
    // A file may have come, or the other copy gone, since the check.
    if (isInMemory(old) && (await rollback.holdsFiles())) {
      await mounts.all();
      isLastCopy = !hasLastingCopy(old, old, context);
      if (isLastCopy) throw wouldDestroy(old);
    }
    // Someone may have mounted over the declared one, which is then not made a second time.
    const isStacked = parent?.target === target && !isAutomount(parent);
    const isUncovered = isStacked && (await isDeclared(wanted, parent, context));
    if (!isUncovered) await mountAsWanted(wanted, target, parent?.key, context);
    if (!isUncovered && isStacked) {
      context.warn(
        `other mounts are still stacked under the new one at ${target}, which hides them`,
      );
    }
  } catch (error) {
    const table = await mounts.all();
    const onTop = (): Mount | undefined =>
      isAutomount(table.at(target)) ? undefined : table.at(target);
    const there = onTop();
    const isUntouched = tree.length === 1 && table.has(old);
    // What someone else has mounted there meanwhile, or has unmounted, stays so.
    if (isUntouched || (isRaced(error) && (there ? there.key !== old.key : !isTaken))) {
      await rollback.discard();
      throw isUntouched && hasCode(error, 'ERR_TIMEOUT')
        ? withOutcome(error, 'The old mount is still there')
        : error;
    }
    const faults = await rollback.restore({ overOthers: isLastCopy });
    await restoreHistory(target, history, context);
    if (helped) await writeHelped(target, helped, context);
    for (const [path, words] of inUtab) {
      const back = (await mounts.all()).at(path);
      if (back && !isAutomount(back)) await mergeIntoUtab(back, words, context.warn, limits);
    }
    const outcome = onTop()
      ? `The old mount is back in place${faults.length > 0 ? ', but ' : ''}`
      : 'Nothing is mounted there: ';
    // Looking again would hide what could not be put back.
    const details = faults.length > 0 ? { raced: false } : {};
    throw explained(error, (message) => `${message}. ${outcome}${faults.join('; ')}`, details);
  }
  await rollback.discard();
}

// The copy for the way back kept a CIFS superblock alive, and the new mount may have joined it: the
// kernel does not compare every option. The mount is proven by now, and so is made once more.
async function leaveOldSuperblock(
  wanted: Wanted,
  old: Mount,
  context: StateContext,
): Promise<void> {
  if (!/^(cifs|smb3)$/.test(old.fstype)) return;
  const table = await mountsOf(context.limits).all();
  const made = table.at(old.target);
  if (made?.device !== old.device || table.onDevice(old.device).length > 1) return;
  const parent = table.parentOf(made);
  try {
    await unmountEntry(made, {}, context.limits);
  } catch (error) {
    if (!hasCode(error, 'EBUSY')) throw error;
    return context.warn(
      `${old.target} was in use again at once, so it may have kept options of the old mount`,
    );
  }
  await mountAsWanted(wanted, old.target, parent?.key, context).catch((error: unknown) => {
    throw withOutcome(error, 'The old mount is gone, so nothing is mounted there');
  });
}

// A stale mount is not worth putting back, so its limits hold throughout.
async function exchangeStale(wanted: Wanted, old: Mount, context: StateContext): Promise<void> {
  const { lazy } = wanted;
  const parent = mountsOf(context.limits).table.parentOf(old);
  await unmountEntry(old, { lazy, recursive: true, sparesCrossings: true }, context.limits).catch(
    (error: unknown) => {
      throw lazy ? error : withOutcome(error, 'With lazy it would be detached all the same');
    },
  );
  const isLeftToUnit = isAutomount(parent) && (await runsHelper(wanted, context.limits));
  const mounting = isLeftToUnit
    ? triggerOver(old.target, Deadline.from(context.limits))
    : mountAsWanted(wanted, old.target, parent?.key, context);
  await mounting.catch((error: unknown) => {
    throw withOutcome(error, 'The stale mount is gone, so nothing is mounted there');
  });
}

/** All that can be known to stop it without changing or mounting anything. */
export async function checkReplace(
  wanted: Wanted,
  old: Mount,
  reason: Reason,
  context: StateContext,
): Promise<void> {
  await checkReplaceable(old, context);
  await checkBindFits(wanted, old, context);
  if (reason === 'other') await checkBindSource(wanted, old, context);
}

export async function replaceMount(
  wanted: Wanted,
  old: Mount,
  reason: Reason,
  context: StateContext,
): Promise<void> {
  let hasBegun = false;
  try {
    await checkSource(wanted, context);
    const below = (await mountsOf(context.limits).all()).descendantsOf(old);
    await checkReplace(wanted, old, reason, context);
    if (!isLazy(wanted, old, reason)) await refuseBusyTree(old, context.limits);
    hasBegun = reason === 'stale';
    if (hasBegun) return await exchangeStale(wanted, old, context);
    await tryNewMount(wanted, old, reason, context);
    await context.uninterrupted(async () => {
      hasBegun = true;
      await exchange(wanted, old, new Set(below.map(({ key }) => key)), reason, context);
      if (reason === 'options') await leaveOldSuperblock(wanted, old, context);
      if (optionsOf(wanted).bind || wanted.fstype === 'tmpfs') await forgetOptions(old, context);
    });
  } catch (error) {
    if (hasBegun || !hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) throw error;
    throw withOutcome(error, UNTOUCHED);
  } finally {
    beingReplaced(context).delete(old.key);
  }
}

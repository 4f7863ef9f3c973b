// Exchanging the mount at a target for the declared one, losing nothing.
import type { StateContext } from '../../engine/state.js';
import { foreseen, HostStateError, messageOf, SystemError } from '../../errors.js';
import { inspect, isEmptyDirectory } from '../../fs/entries.js';
import { withHolders } from '../../mount/holders.js';
import type { MountEntry } from '../../mount/mountinfo.js';
import { keepSpare } from '../../mount/spare.js';
import { type MountTable, mountTable } from '../../mount/table.js';
import { refuseRoot, unmountEntry } from '../../mount/unmount.js';
import { isWithin } from '../../paths.js';
import { checkSource } from './check.js';
import { mountAsWanted } from './create.js';
import { forgetMount, keepsHistory, readHistory, restoreHistory } from './history.js';
import { optionsOf, type Wanted } from './wanted.js';

/** Whether all that `entry` shows can still be reached outside `top`. */
function isShownElsewhere(entry: MountEntry, top: MountEntry, table: MountTable): boolean {
  return table
    .onDevice(entry.device)
    .some((other) => !isWithin(other.target, top.target) && isWithin(entry.root, other.root));
}

/** Rejects if removing `entry` would lose something. */
export async function checkRemovable(entry: MountEntry, { limits }: StateContext): Promise<void> {
  const { target, fstype } = entry;
  refuseRoot(target);
  const table = mountTable();
  if (!table.descendantsOf(entry).every((child) => isShownElsewhere(child, entry, table))) {
    const message = `can't replace the mount at ${target}: others are mounted below it`;
    throw await withHolders(foreseen('EBUSY', 'umount2', target, message), target, message, limits);
  }
  if (!/^(tmpfs|ramfs|hugetlbfs)$/.test(fstype) || isShownElsewhere(entry, entry, table)) return;
  const root = await inspect(target, limits);
  if (root.type === 'directory' && (await isEmptyDirectory(target, limits))) return;
  const message = `the ${fstype} at ${target} holds files, which replacing it would destroy; empty or unmount it first`;
  throw new HostStateError('ERR_MOUNT_CONFLICT', message, { path: target });
}

function withOutcome(error: unknown, outcome: string): unknown {
  if (!(error instanceof HostStateError)) return error;
  const { code, message, retryable, holders, holdersComplete, missing } = error;
  const details = {
    retryable,
    ...(holders && { holders, holdersComplete }),
    ...(missing && { missing }),
  };
  const text = `${message}. ${outcome}`;
  return error instanceof SystemError
    ? error.explain(text, details)
    : new HostStateError(code, text, details);
}

export type Reason = 'other' | 'options' | 'stale';

export async function replaceMount(
  wanted: Wanted,
  old: MountEntry,
  reason: Reason,
  context: StateContext,
): Promise<void> {
  const { limits } = context;
  await checkSource(wanted, context);
  await checkRemovable(old, context);
  // Mountinfo shows neither a password nor a daemon's arguments, so only a copy brings those back.
  const isIndescribable = /^(cifs|smb3)$/.test(old.fstype) || /^fuse(\.|$)/.test(old.fstype);
  const asCopy =
    isIndescribable ||
    (reason === 'other' &&
      (old.root !== '/' || old.device.startsWith('0:') || !!optionsOf(wanted).bind));
  const history = keepsHistory(old) ? await readHistory(old, context) : undefined;
  // A stale mount is not worth putting back.
  const spare = reason === 'stale' ? undefined : await keepSpare(old, asCopy, limits);
  try {
    await unmountEntry(old, { lazy: wanted.lazy, recursive: true }, limits);
  } catch (error) {
    await spare?.discard();
    throw reason === 'stale' && !wanted.lazy
      ? withOutcome(error, 'With lazy it would be detached all the same')
      : error;
  }

  try {
    await mountAsWanted(wanted, old.target, old.parentId, context);
  } catch (error) {
    const restoring = spare?.restore().then(
      () =>
        restoreHistory(old.target, history, context).then(() => 'The old mount is back in place'),
      (cause: unknown) =>
        `The old mount could not be put back, so nothing is mounted there: ${messageOf(cause)}`,
    );
    throw withOutcome(
      error,
      (await restoring) ?? 'The stale mount is gone, so nothing is mounted there',
    );
  }
  await spare?.discard();
  if (optionsOf(wanted).bind || wanted.fstype === 'tmpfs') await forgetMount(old, context);
}

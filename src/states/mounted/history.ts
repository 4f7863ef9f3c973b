// The run record of a mount: the options we gave it, which the kernel may not show.

import { ignoring, messageOf } from '../../base/errors.js';
import type { StateContext } from '../../engine/state.js';
import { hostOf, mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { isRemote } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf } from '../../mount/flags.js';
import { bindOrigin } from '../../mount/identity.js';
import { reconfigure, wordsToMend } from '../../mount/remount.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import type { MountHistory } from '../../mount/types/filesystem.js';
import { filesystemFor } from '../../mount/types/index.js';
import { readRecord, removeRecord, writeRecord } from '../run-records.js';

const KIND = 'mounts';
const BINDS = 'binds';

/** Those that could not be written. This process at least needn't ask the kernel again. */
const unwrittenRecords = (): Map<string, unknown> => new Map();

// A record speaks of one mount, not of whatever is at its path later.
export function fingerprint({ id, device, fstype, source, root }: Mount): string {
  return `${id} ${device} ${fstype} ${redactSource(source)} ${root}`;
}

export function keepsHistory({ fstype }: Mount): boolean {
  return !filesystemFor(fstype).showsEverything;
}

export async function readHistory(
  entry: Mount,
  context: StateContext,
): Promise<MountHistory | undefined> {
  const unwritten = hostOf(context.limits).slot(unwrittenRecords).get(entry.target);
  const record = (unwritten ?? (await readRecord(KIND, entry.target, context))) as
    | (Partial<MountHistory> & { mount?: unknown })
    | undefined
    | null;
  if (record?.mount !== fingerprint(entry)) return undefined;
  const { data, shownAs, shown, source, isPartial } = record;
  const isWhole = Array.isArray(data) && data.every((word) => typeof word === 'string') && shownAs;
  return isWhole ? { data, shownAs, shown, source, isPartial } : undefined;
}

// The mount has worked, so failing here only warns.
function write(entry: Mount, history: MountHistory, context: StateContext): Promise<void> {
  const record = { mount: fingerprint(entry), ...history };
  const unwritten = hostOf(context.limits).slot(unwrittenRecords);
  unwritten.delete(entry.target);
  return writeRecord(KIND, entry.target, record, context).catch((error: unknown) => {
    unwritten.set(entry.target, record);
    context.warn(`could not record its options in ${context.runDir}: ${messageOf(error)}`);
  });
}

/** `actedOn` are the words that the kernel is known to have acted on. */
function historyOf(
  entry: Mount,
  data: readonly string[],
  actedOn: readonly string[],
): MountHistory {
  const learned = filesystemFor(entry.fstype).learn?.(actedOn, entry);
  return { data: redactWords(data), shownAs: {}, ...(actedOn.length > 0 && learned) };
}

// A disk's superblock may have been there already, in a namespace that we can't see, and then it
// ignored the options. Where they seem to differ, a remount makes sure of those that it can.
async function confirmByRemount(
  entry: Mount,
  data: readonly string[],
  { limits }: StateContext,
): Promise<Mount | undefined> {
  const differences = filesystemFor(entry.fstype)
    .compare(data, entry, undefined)
    .filter(({ remountWith, certainty }) => remountWith && certainty !== 'unseen');
  if (!differences.some(({ to }) => to)) return entry;
  const flags = { mountFlags: mountFlagsOf(entry), superFlags: superFlagsOf(entry) };
  await reconfigure(entry, { ...flags, data: wordsToMend(entry, data, []) }, limits).catch(
    ignoring('EINVAL'),
  );
  const after = await mountsOf(limits).one(entry.target);
  return after?.target === entry.target ? after : undefined;
}

/** Records the new mount at `path`. */
export async function recordMount(
  path: string,
  data: readonly string[],
  context: StateContext,
  { source }: { source: string },
): Promise<void> {
  const made = await mountsOf(context.limits).one(path);
  const { table } = mountsOf(context.limits);
  if (made?.target !== path || !keepsHistory(made)) return;
  const { canRemount, scratchWords, rules } = filesystemFor(made.fstype);
  const isSoleMount = table.onDevice(made.device).length === 1;
  const needsConfirming = isSoleMount && !scratchWords && data.some((word) => canRemount?.(word));
  const entry = needsConfirming ? await confirmByRemount(made, data, context) : made;
  if (entry?.key !== made.key) return;
  const history = historyOf(entry, data, isSoleMount ? data : []);
  if (isRemote(entry.fstype)) history.source = redactSource(source);
  else if (rules?.hidden && !scratchWords) {
    // Its spellings are known, so another value is more likely that of such a superblock.
    for (const [word, shown] of Object.entries(history.shownAs))
      if (shown !== null && !canRemount?.(word)) delete history.shownAs[word];
  }
  await write(entry, history, context);
}

export async function recordRemount(
  entry: Mount,
  { allData, history: earlier }: { allData: readonly string[]; history: MountHistory | undefined },
  context: StateContext,
): Promise<void> {
  if (!keepsHistory(entry)) return;
  const { canRemount } = filesystemFor(entry.fstype);
  const actedOn = allData.filter((word) => canRemount?.(word));
  const history = historyOf(entry, allData, actedOn);
  // What no remount changes is as the earlier record says.
  const fixed = Object.entries(earlier?.shownAs ?? {}).filter(([word]) => !canRemount?.(word));
  history.shownAs = { ...Object.fromEntries(fixed), ...history.shownAs };
  await write(
    entry,
    { ...history, source: earlier?.source, isPartial: !earlier || earlier.isPartial },
    context,
  );
}

/** Once the mount that a bind came from has gone, nothing else says that it is the declared one. */
export async function recordBind(
  path: string,
  source: string,
  context: StateContext,
): Promise<void> {
  const table = await mountsOf(context.limits).all();
  const entry = table.at(path);
  if (!entry || entry.device === table.containing('/')?.device) return;
  // Someone may have mounted over it already.
  if (!(await bindOrigin(entry, source, context.limits))) return;
  // Without the record, `replace` judges by what it can see.
  await writeRecord(BINDS, path, { mount: fingerprint(entry), source }, context).catch(() => {});
}

/** The source that we bound `entry` from, if we did. */
export async function readBindSource(entry: Mount, context: StateContext): Promise<unknown> {
  const record = (await readRecord(BINDS, entry.target, context)) as
    | { mount?: unknown; source?: unknown }
    | undefined;
  return record?.mount === fingerprint(entry) ? record.source : undefined;
}

/** A mount that was put back has a new id, and is otherwise the one that `history` speaks of. */
export async function restoreHistory(
  path: string,
  history: MountHistory | undefined,
  context: StateContext,
): Promise<void> {
  const entry = (await mountsOf(context.limits).all()).at(path);
  if (entry && history) await write(entry, history, context);
}

/** A record that stays is harmless: it fits no other mount. */
export async function forgetOptions(entry: Mount, context: StateContext): Promise<void> {
  hostOf(context.limits).slot(unwrittenRecords).delete(entry.target);
  if (keepsHistory(entry)) await removeRecord(KIND, entry.target, context).catch(() => {});
}

export async function forgetMount(entry: Mount, context: StateContext): Promise<void> {
  await forgetOptions(entry, context);
  await removeRecord(BINDS, entry.target, context).catch(() => {});
}

// The run record of a mount: what we gave it, where the kernel may not show that.

import { statSync } from 'node:fs';
import { ignoring, messageOf } from '../../base/errors.js';
import { kernelNameOf } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { hostOf, mountsOf } from '../../host/host.js';
import { exists, readKernelFile } from '../../host/kernel-file.js';
import type { Mount } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf } from '../../mount/flags.js';
import { reconfigure, wordsToMend } from '../../mount/remount.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import type { MountHistory } from '../../mount/types/filesystem.js';
import { filesystemFor } from '../../mount/types/index.js';
import { isRemote, superblockDirectoryOf } from '../../mount/types/traits.js';
import { readRecord, removeRecord, type StaleRule, writeRecord } from '../run-records.js';

/** What `mount.TYPE` was given. */
export interface HelperArguments {
  source: string;
  fstype: string;
  data: string[];
  /** The flags that the helper set by itself. */
  added: string[];
}

/** Where a name in an overlay's options led when it was mounted, or first seen. */
export interface Layer {
  name: string;
  path: string;
  inode: string;
  /** The device of its filesystem, if that keeps its files in memory. */
  inMemoryOn?: string | undefined;
}

export interface MountRecord {
  layers?: Layer[] | undefined;
  history?: MountHistory | undefined;
  /** Once the mount that a bind came from has gone, nothing else names its source. */
  bindSource?: string | undefined;
  helper?: HelperArguments | undefined;
}

type Stored = Record<string, unknown>;

const KIND = 'mounts';
/** Where version 1 kept the parts that are not a history. */
const OLD_KINDS = { bindSource: 'binds', helper: 'helpers' };

/** Records that could not be written. This process at least needn't ask the kernel again. */
const unwrittenRecords = (): Map<string, Stored> => new Map();

function fingerprint({ id, device, fstype, source, root }: Mount): string {
  return `${id} ${device} ${fstype} ${redactSource(source)} ${root}`;
}

/** sysfs makes a directory anew for each superblock, and uses no inode number twice. */
function superblockSerial({ device, fstype }: Mount): number | undefined {
  const directory = device.startsWith('0:')
    ? `/sys/class/bdi/${device}`
    : superblockDirectoryOf(fstype, kernelNameOf(device) ?? '-');
  return directory && exists(directory)
    ? statSync(directory, { throwIfNoEntry: false })?.ino
    : undefined;
}

let bootId: string | undefined;

/** What tells a mount from a later one with the same fingerprint, as far as the kernel has it. */
function serialsOf(entry: Mount): Stored {
  bootId ??= readKernelFile('/proc/sys/kernel/random/boot_id')?.trim();
  const key = entry.key === entry.id ? undefined : entry.key;
  return { boot: bootId, key, superblock: superblockSerial(entry) };
}

async function readStored(kind: string, entry: Mount, context: StateContext): Promise<Stored> {
  const unwritten = kind === KIND ? hostOf(context.limits).slot(unwrittenRecords) : undefined;
  const stored = (unwritten?.get(entry.target) ??
    (await readRecord(kind, entry.target, context))) as Stored | undefined;
  if (stored?.mount !== fingerprint(entry)) return {};
  const serials = serialsOf(entry);
  const isAnother = Object.entries(stored.serials ?? {}).some(
    ([name, value]) => (serials[name] ?? value) !== value,
  );
  return isAnother ? {} : stored;
}

function isWords(list: unknown): list is string[] {
  return Array.isArray(list) && list.every((word) => typeof word === 'string');
}

const PARSERS: { [Part in keyof MountRecord]-?: (stored: Stored) => MountRecord[Part] } = {
  history: ({ data, shownAs, shown, source, isPartial }) =>
    isWords(data) && shownAs
      ? ({ data, shownAs, shown, source, isPartial } as MountHistory)
      : undefined,
  layers: ({ layers }) =>
    Array.isArray(layers) && layers.every((one) => isWords([one?.name, one?.path, one?.inode]))
      ? layers
      : undefined,
  bindSource: ({ bindSource }) => (typeof bindSource === 'string' ? bindSource : undefined),
  helper(stored) {
    const helper = stored.helper as HelperArguments | undefined;
    return isWords(helper?.data) && isWords(helper.added) ? helper : undefined;
  },
};

/** One part of the record of `entry`. A record of another mount at that path counts as none. */
export async function recall<Part extends keyof MountRecord>(
  part: Part,
  entry: Mount,
  context: StateContext,
): Promise<MountRecord[Part]> {
  let stored = await readStored(KIND, entry, context);
  if (part in OLD_KINDS && !stored.serials) {
    const old = await readStored(OLD_KINDS[part as keyof typeof OLD_KINDS], entry, context);
    stored = { bindSource: old.source, helper: old };
  }
  return PARSERS[part](stored) as MountRecord[Part];
}

export async function recallAll(entry: Mount, context: StateContext): Promise<MountRecord> {
  const [history, bindSource, helper, layers] = await Promise.all([
    recall('history', entry, context),
    recall('bindSource', entry, context),
    recall('helper', entry, context),
    recall('layers', entry, context),
  ]);
  return { history, bindSource, helper, layers };
}

/** The mount has worked by now, so failing here only warns. */
export async function remember(
  entry: Mount,
  { history, bindSource, helper, layers }: MountRecord,
  context: StateContext,
): Promise<void> {
  if (!(history ?? bindSource ?? helper ?? layers)) return;
  const serials = serialsOf(entry);
  const stored = { mount: fingerprint(entry), serials, ...history, bindSource, helper, layers };
  const unwritten = hostOf(context.limits).slot(unwrittenRecords);
  unwritten.delete(entry.target);
  await writeRecord(KIND, entry.target, stored, context).catch((error: unknown) => {
    unwritten.set(entry.target, stored);
    // Without the record of a bind or of layers, a later run judges by what it can see.
    if (history ?? helper)
      context.warn(`could not record its options in ${context.runDir}: ${messageOf(error)}`);
  });
}

export async function forget({ target }: Mount, context: StateContext): Promise<void> {
  hostOf(context.limits).slot(unwrittenRecords).delete(target);
  const kinds = [KIND, ...Object.values(OLD_KINDS)];
  await Promise.allSettled(kinds.map((kind) => removeRecord(kind, target, context)));
}

export const staleMounts: StaleRule = {
  kind: KIND,
  isStale(_, data, table) {
    const { mount } = data as Stored;
    const entry = table.withId(Number.parseInt(String(mount), 10));
    return !entry || fingerprint(entry) !== mount;
  },
};

export function keepsHistory({ fstype }: Mount): boolean {
  return !filesystemFor(fstype).showsEverything;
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
  return mountsOf(limits).one(entry.target);
}

/** Records the filesystem that has just been mounted from `source` with `data`. */
export async function recordMount(
  made: Mount,
  source: string,
  data: readonly string[],
  context: StateContext,
): Promise<void> {
  const { canRemount, scratchWords, rules } = filesystemFor(made.fstype);
  const isSoleMount = mountsOf(context.limits).table.onDevice(made.device).length === 1;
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
  await remember(entry, { history }, context);
}

export async function recordRemount(
  entry: Mount,
  data: readonly string[],
  context: StateContext,
): Promise<void> {
  if (!keepsHistory(entry)) return;
  const { canRemount } = filesystemFor(entry.fstype);
  const { history: earlier, ...rest } = await recallAll(entry, context);
  const actedOn = data.filter((word) => canRemount?.(word));
  const history = historyOf(entry, data, actedOn);
  // What no remount changes is as the earlier record says.
  const fixed = Object.entries(earlier?.shownAs ?? {}).filter(([word]) => !canRemount?.(word));
  history.shownAs = { ...Object.fromEntries(fixed), ...history.shownAs };
  history.source = earlier?.source;
  history.isPartial = !earlier || earlier.isPartial;
  await remember(entry, { history, ...rest }, context);
}

// Mounts that `mount.TYPE` made. The kernel may show another type, source and options for them, as
// it shows nfs4 from 127.0.0.1 for efs. So they are known by a record of what the helper was given.

import { ignoring, messageOf } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import { readFstab } from '../../fstab/file.js';
import { mountsOf } from '../../host/host.js';
import { isRemote, type Mount } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf, wordsOfFlags } from '../../mount/flags.js';
import { comesFrom } from '../../mount/identity.js';
import { parseWords } from '../../mount/options.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import type { Difference } from '../../mount/types/filesystem.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { optionalHelper } from '../../mount/types/mounters.js';
import { readRecord, removeRecord, writeRecord } from '../run-records.js';
import { lookAtMount } from './compare.js';
import type { Found } from './found.js';
import { fingerprint } from './history.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

const KIND = 'helpers';

interface Given {
  source: string;
  fstype: string;
  data: string[];
  /** The flags that the helper set by itself. */
  added: string[];
}

/** `mount.TYPE`, for a type that hoststate would otherwise hand to the kernel. */
export function helperOf(wanted: Wanted, limits: CallOptions): Promise<string | undefined> {
  return optionalHelper(wanted.fstype, optionsOf(wanted), limits);
}

/** Whether mounting it would start a program. */
export async function runsHelper(wanted: Wanted, limits: CallOptions): Promise<boolean> {
  if (isFuse(wanted.fstype)) return !optionsOf(wanted).bind;
  return wanted.helpers && (await helperOf(wanted, limits)) !== undefined;
}

/** Makes `given` the record of the mount that is now at `path`. */
export async function writeHelped(
  path: string,
  given: Given,
  context: StateContext,
): Promise<void> {
  const entry = (await mountsOf(context.limits).all()).at(path);
  if (!entry) return;
  await writeRecord(KIND, path, { ...given, mount: fingerprint(entry) }, context).catch(
    (error: unknown) =>
      context.warn(`could not record its source in ${context.runDir}: ${messageOf(error)}`),
  );
}

/** A later mount may look just the same, and be of another source. */
export async function forgetHelped(entry: Mount, context: StateContext): Promise<void> {
  if (isRemote(entry.fstype)) await removeRecord(KIND, entry.target, context).catch(() => {});
}

export async function recordHelped(
  wanted: Wanted,
  path: string,
  context: StateContext,
): Promise<void> {
  const entry = await mountsOf(context.limits).one(path);
  if (entry?.target !== path) return;
  const { data, flags } = optionsOf(wanted);
  const given: Given = {
    source: redactSource(sourceOf(wanted)),
    fstype: wanted.fstype,
    data: redactWords(data),
    added: wordsOfFlags((mountFlagsOf(entry) | superFlagsOf(entry)) & ~flags),
  };
  await writeHelped(path, given, context);
}

/** What the helper that made `entry` was given, if we ran it. */
export async function readHelped(entry: Mount, context: StateContext): Promise<Given | undefined> {
  const record = (await readRecord(KIND, entry.target, context)) as
    | (Given & { mount?: unknown })
    | undefined;
  const isWords = (list: unknown): boolean =>
    Array.isArray(list) && list.every((word) => typeof word === 'string');
  const isWhole =
    record?.mount === fingerprint(entry) && isWords(record.data) && isWords(record.added);
  return isWhole ? record : undefined;
}

/** For a mount that someone else made, as at boot. Gives what can't be seen, if it may be the one. */
async function adopt(
  wanted: Wanted,
  entry: Mount,
  context: StateContext,
): Promise<string[] | undefined> {
  const { source, fstype } = wanted;
  const { limits } = context;
  const options = optionsOf(wanted);
  // A disk with a driver of its own is of that type.
  const isOnDisk = !entry.device.startsWith('0:') || entry.fstype === 'btrfs';
  if ((isOnDisk && !isFuse(entry.fstype)) || entry.root !== '/') return undefined;
  if (source !== undefined && (await comesFrom(entry, source, options, limits)))
    return redactWords(options.data);
  // With another source, only a share or a daemon can be the helper's work.
  if (!isRemote(entry.fstype) && !entry.source.includes(':')) return undefined;
  const fstab = await readFstab(wanted.fstab ?? context.fstab, context.since, limits).catch(
    ignoring('EACCES', 'ERR_BAD_FSTAB'),
  );
  const line = fstab?.at(entry.target).at(-1);
  const isItsLine = line?.fstype === fstype && (source === undefined || line.source === source);
  return isItsLine ? [redactSource(line.source), ...redactWords(options.data)] : undefined;
}

function differences(given: readonly string[], declared: readonly string[]): Difference[] {
  const only = (words: readonly string[], others: readonly string[]): string[] =>
    words.filter((word) => !others.includes(word));
  return [
    ...only(given, declared).map((from) => ({ from, to: undefined, remountWith: undefined })),
    ...only(declared, given).map((to) => ({ from: undefined, to, remountWith: undefined })),
  ];
}

/** Undefined unless the declared type has a helper, and `entry` is what that made of this source. */
export async function lookAtHelped(
  wanted: Wanted,
  entry: Mount,
  context: StateContext,
): Promise<Found | undefined> {
  const { source, fstype } = wanted;
  const helper = await helperOf(wanted, context.limits);
  if (!helper) return undefined;
  const given = await readHelped(entry, context);
  const isSame = given?.fstype === fstype && (!source || given.source === redactSource(source));
  const unseen = given ? (isSame ? [] : undefined) : await adopt(wanted, entry, context);
  if (!unseen) return undefined;
  if (unseen.length > 0) {
    context.warn(
      `${entry.target} shows ${redactSource(entry.source)} (${entry.fstype}), and whether ${helper} made that from ${unseen.join()} can't be seen`,
    );
  }
  const options = wanted.options && { ...wanted.options, data: [] };
  const asShown = { ...wanted, source: undefined, fstype: entry.fstype, options };
  const found = await lookAtMount(asShown, entry, mountsOf(context.limits).table, context);
  if (found.is !== 'present' || !wanted.options) return found;
  return {
    ...found,
    differences: given ? differences(given.data, redactWords(wanted.options.data)) : [],
    implicit: parseWords(given?.added ?? ['nosuid', 'nodev']),
  };
}

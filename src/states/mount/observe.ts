// One look at the place where a mount is declared.
import type { StateContext } from '../../engine/state.js';
import { type HostStateError, hasCode, ignoring } from '../../errors.js';
import { realPath, STALE_CODES } from '../../fs/at-path.js';
import { type Absent, type Entry, inspect } from '../../fs/entries.js';
import { readKernelFile } from '../../fs/kernel-file.js';
import type { CallOptions } from '../../limits.js';
import type { Difference, MountHistory } from '../../mount/filesystems/filesystem.js';
import { hidesSource } from '../../mount/filesystems/fuse.js';
import { filesystemFor, isOfType } from '../../mount/filesystems/index.js';
import { mountFlagsOf, superFlagsOf } from '../../mount/flags.js';
import { type BindOrigin, bindOrigin, isMountOf } from '../../mount/identity.js';
import { kernelData } from '../../mount/kernel-data.js';
import type { MountEntry } from '../../mount/mountinfo.js';
import { type MountOptions, parseWords } from '../../mount/options.js';
import { redactSource } from '../../mount/secrets.js';
import {
  isRemote,
  type MountTable,
  mountTable,
  sharedMountTable,
  tableReadSince,
} from '../../mount/table.js';
import { clearsItself, isWriteProtected, kernelNameOf, loopImageOf } from '../../mount/volumes.js';
import { findValue, MS } from '../../mount/words.js';
import { isWithin } from '../../paths.js';
import { groundOf } from '../ground.js';
import { type Ownership, type OwnershipLook, observeOwnership } from '../ownership.js';
import { checkNewMount } from './check.js';
import { keepsHistory, readHistory } from './history.js';
import { type FstabLook, observeFstab } from './persist.js';
import { optionsOf, type Wanted } from './wanted.js';

/** The declared mount is there. */
export interface Present {
  is: 'present';
  entry: MountEntry;
  table: MountTable;
  origin: BindOrigin | undefined;
  /** The declared data as the kernel would get it, and how the live mount differs. */
  data: readonly string[];
  differences: Difference[];
  history: MountHistory | undefined;
  /** What it may have without its being declared. */
  implicit?: MountOptions | undefined;
  /** Why its superblock is read-only, if it is and that is not simply an option. */
  readOnlyBy?: 'nature' | 'loop' | 'errors' | undefined;
  /** The root of a tmpfs whose mode or owner is declared. */
  root?: { entry: Entry; ownership: OwnershipLook };
}

export type Found =
  | Present
  | { is: 'stale'; entry: MountEntry; error: HostStateError }
  | { is: 'other'; entry: MountEntry }
  | { is: 'vacant'; point: Entry | Absent; mountId: number | undefined }
  /** Not to be told yet: in a dry run, an earlier state would put another filesystem there. */
  | { is: 'unknown' };

export interface Observed {
  found: Found;
  fstab: FstabLook | undefined;
}

/** The mode and owner that a tmpfs's options declare for its root. */
export function rootOwnership(data: readonly string[]): Ownership | undefined {
  const [mode, user, group] = ['mode', 'uid', 'gid'].map((key) => findValue(data, key));
  if ((mode ?? user ?? group) === undefined) return undefined;
  const bits =
    mode !== undefined && /^[0-7]+$/.test(mode) ? Number.parseInt(mode, 8) & 0o7777 : undefined;
  return { mode: bits, user, group };
}

function whyReadOnly(entry: MountEntry, table: MountTable): Present['readOnlyBy'] {
  if (entry.superOptions.some((word) => word === 'emergency_ro' || word === 'shutdown'))
    return 'errors';
  if (!(superFlagsOf(entry) & MS.RDONLY)) return undefined;
  if (filesystemFor(entry.fstype).isReadOnly?.(entry)) return 'nature';
  const isOnDisk = !entry.device.startsWith('0:') || entry.source.startsWith('/dev/');
  if (!isOnDisk) return undefined;
  if (isWriteProtected(entry.device)) {
    const image = clearsItself(entry.device) && loopImageOf(entry.device);
    const holder = image && table.containing(image.path);
    return holder && !((mountFlagsOf(holder) | superFlagsOf(holder)) & MS.RDONLY)
      ? 'loop'
      : 'nature';
  }
  // A remount leaves its mark on the mount it went through. The kernel's own switch leaves none.
  const wasRemounted = table.onDevice(entry.device).some((one) => mountFlagsOf(one) & MS.RDONLY);
  const errors = Number(readKernelFile(`/sys/fs/ext4/${kernelNameOf(entry.device)}/errors_count`));
  return !wasRemounted || errors > 0 ? 'errors' : undefined;
}

async function staleness(
  entry: MountEntry,
  limits: CallOptions,
): Promise<HostStateError | undefined> {
  try {
    // A FUSE mount may turn away everyone but its owner, and is alive all the same.
    await inspect(entry.target, limits).catch(ignoring('EACCES'));
    return undefined;
  } catch (error) {
    if (hasCode(error, ...STALE_CODES) && error.mount === entry.target) return error;
    throw error;
  }
}

let compared = { since: -1, results: new Map<string, Difference[]>() };

// Where the kernel shows everything, all mounts that look alike in one run compare alike.
function compareShown(data: readonly string[], entry: MountEntry, since: number): Difference[] {
  if (compared.since !== since) compared = { since, results: new Map() };
  const key = `${entry.fstype}\0${data.join('\0')}\0\0${entry.superOptions.join('\0')}`;
  const differences =
    compared.results.get(key) ?? filesystemFor(entry.fstype).compare(data, entry, undefined);
  compared.results.set(key, differences);
  return differences;
}

// A server may rename a share, as it does one behind a symlink, and a daemon may not name its source.
async function isDeclaredFilesystem(
  wanted: Wanted,
  entry: MountEntry,
  context: StateContext,
): Promise<boolean> {
  const { source, fstype } = wanted;
  const isIt = await isMountOf(
    entry,
    { source, fstype, options: optionsOf(wanted) },
    context.limits,
  );
  const isOpen = isIt
    ? hidesSource(entry)
    : isRemote(entry.fstype) && isOfType(entry.fstype, fstype);
  if (!isOpen || source === undefined) return isIt;
  const given = (await readHistory(entry, context))?.source;
  return given === undefined ? isIt : given === redactSource(source);
}

/** A stale bind can't be traced to its source. It is the declared one if that lies on the same share. */
async function lookAtStaleBind(
  entry: MountEntry,
  source: string,
  { limits, recovering }: StateContext,
): Promise<Found | undefined> {
  const path = await realPath(source, limits).catch(ignoring('ENOENT', ...STALE_CODES));
  const from = mountTable().containing(path ?? source);
  if (from?.fstype !== entry.fstype || !isWithin(entry.source, from.source)) return undefined;
  const error = await staleness(entry, limits);
  if (!error) return undefined;
  // Binding again helps only once the source has recovered, which the state's own pass waits for.
  if (recovering && (await staleness(from, limits))) return { is: 'unknown' };
  return { is: 'stale', entry, error };
}

async function lookAtMount(
  wanted: Wanted,
  entry: MountEntry,
  table: MountTable,
  context: StateContext,
): Promise<Found> {
  const { source, sourcePatterns } = wanted;
  const options = optionsOf(wanted);
  const { limits } = context;
  const canGoStale = isRemote(entry.fstype);
  const staleBind =
    canGoStale && options.bind && source && (await lookAtStaleBind(entry, source, context));
  if (staleBind) return staleBind;
  const origin = options.bind && source ? await bindOrigin(entry, source, limits) : undefined;
  const isDeclared =
    sourcePatterns?.some((pattern) => pattern.test(entry.source)) ||
    (options.bind ? origin : await isDeclaredFilesystem(wanted, entry, context));
  if (!isDeclared) return { is: 'other', entry };
  const error = canGoStale && (await staleness(entry, limits));
  if (error) return { is: 'stale', entry, error };

  const present: Present = {
    is: 'present',
    entry,
    table,
    origin,
    data: [],
    differences: [],
    history: undefined,
  };
  if (!wanted.options || options.bind || context.recovering) return present;
  present.data = await kernelData(options.data, limits);
  if (keepsHistory(entry)) {
    const filesystem = filesystemFor(entry.fstype);
    const implicit = await filesystem.implicitWords?.(source ?? entry.source, entry.target, limits);
    present.implicit = implicit && parseWords(implicit);
    present.history = await readHistory(entry, context);
    present.differences = filesystem.compare(present.data, entry, present.history, implicit);
  } else {
    present.differences = compareShown(present.data, entry, context.since);
  }
  present.readOnlyBy = whyReadOnly(entry, table);
  const ownership = entry.fstype === 'tmpfs' && rootOwnership(options.data);
  if (ownership) {
    const root = await inspect(entry.target, limits);
    if (root.type !== 'absent')
      present.root = { entry: root, ownership: await observeOwnership(ownership, root, limits) };
  }
  return present;
}

const JUST_READ_MS = 20;

// The reading that told the keeper of a lost mount need not be made again. Should the mount be there
// after all, through a renamed parent, the new one is refused for lying on another mount than was seen.
function tableFor(target: string, context: StateContext): MountTable | Promise<MountTable> {
  const { since, repairing, dryRun } = context;
  const recent = repairing && !dryRun ? tableReadSince(since - JUST_READ_MS) : undefined;
  return recent && !recent.at(target) ? recent : sharedMountTable(since);
}

async function look(
  wanted: Wanted,
  context: StateContext,
): Promise<{ path: string; found: Found }> {
  const { target } = wanted;
  const { limits, forecast } = context;
  // Its own early pass may have forecast the recovery that this pass is about to plan.
  const recovers = wanted.onStale === 'remount' && mountTable().at(target);
  if (forecast.covers(target) && !recovers && !context.repairing)
    return { path: target, found: { is: 'unknown' } };

  let table = await tableFor(target, context);
  let entry = table.at(target);
  if (!entry) {
    const path = (await realPath(target, limits).catch(ignoring('ENOENT'))) ?? target;
    if (path !== target) {
      table = await sharedMountTable();
      entry = table.at(path);
    }
  }
  if (entry) return { path: entry.target, found: await lookAtMount(wanted, entry, table, context) };
  const point = await inspect(target, limits);
  const mountId = (await groundOf(point.path, context)) ?? table.containing(point.path)?.id;
  return { path: point.path, found: { is: 'vacant', point, mountId } };
}

function leadsToNewMount(wanted: Wanted, found: Found, { recovering }: StateContext): boolean {
  if (found.is === 'stale') return wanted.onStale === 'remount';
  if (recovering) return false;
  if (found.is !== 'present') return found.is !== 'other' || wanted.replace;
  return wanted.replace && found.differences.some(({ remountWith }) => remountWith === undefined);
}

export async function observeMounted(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { path, found } = await look(wanted, context);
  context.resolvedTo(path);
  if (context.done.length === 0 && leadsToNewMount(wanted, found, context))
    await checkNewMount(wanted, context);
  if (context.recovering) return { found, fstab: undefined };
  return { found, fstab: wanted.persist ? await observeFstab(wanted, path, context) : undefined };
}

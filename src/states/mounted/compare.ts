// Whether the mount at the target is the declared one, and how it differs.

import { type HostStateError, hasCode, ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import { clearsItself, isWriteProtected, kernelNameOf, loopImageOf } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { realPath, STALE_CODES } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import { readKernelFile } from '../../host/kernel-file.js';
import { findValue } from '../../host/option-words.js';
import type { Mount } from '../../host/table.js';
import { isRemote, type MountTable } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf } from '../../mount/flags.js';
import { bindOrigin, isMountOf } from '../../mount/identity.js';
import { kernelData } from '../../mount/kernel-data.js';
import type { MountOptions } from '../../mount/options.js';
import { redactSource } from '../../mount/secrets.js';
import { hidesSource } from '../../mount/types/fuse/rules.js';
import { filesystemFor, isOfType } from '../../mount/types/index.js';
import { MS, PER_SUPERBLOCK } from '../../mount/words.js';
import { type Ownership, observeOwnership } from '../ownership.js';
import type { Found } from './found.js';
import { readHistory } from './history.js';
import { compareOptions } from './meaning.js';
import type { Present } from './present.js';
import { optionsOf, type Wanted } from './wanted.js';
import { warnOfDoubts, warnOfWritableDevice } from './warnings.js';

/** The mode and owner that a tmpfs's options declare for its root. */
export function rootOwnership(data: readonly string[]): Ownership | undefined {
  const [mode, user, group] = ['mode', 'uid', 'gid'].map((key) => findValue(data, key));
  if ((mode ?? user ?? group) === undefined) return undefined;
  const bits =
    mode !== undefined && /^[0-7]+$/.test(mode) ? Number.parseInt(mode, 8) & 0o7777 : undefined;
  return { mode: bits, user, group };
}

function whyReadOnly(entry: Mount, table: MountTable, limits: CallOptions): Present['readOnlyBy'] {
  if (entry.superOptions.some((word) => word === 'emergency_ro' || word === 'shutdown'))
    return 'errors';
  if (!(superFlagsOf(entry) & MS.RDONLY)) return undefined;
  if (filesystemFor(entry.fstype).isReadOnly?.(entry)) return 'nature';
  const isOnDisk = !entry.device.startsWith('0:') || entry.source.startsWith('/dev/');
  if (!isOnDisk) return undefined;
  if (isWriteProtected(entry.device)) {
    const image = clearsItself(entry.device) && loopImageOf(entry.device, limits);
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

async function staleness(entry: Mount, limits: CallOptions): Promise<HostStateError | undefined> {
  try {
    // A FUSE mount may turn away everyone but its owner, and is alive all the same.
    await inspect(entry.target, limits).catch(ignoring('EACCES'));
    return undefined;
  } catch (error) {
    if (hasCode(error, ...STALE_CODES) && error.mount === entry.target) return error;
    throw error;
  }
}

// A server may rename a share, as it does one behind a symlink, and a daemon may not name its source.
async function isDeclaredFilesystem(
  wanted: Wanted,
  entry: Mount,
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
  entry: Mount,
  source: string,
  { limits, recovering }: StateContext,
): Promise<Found | undefined> {
  const path = await realPath(source, limits).catch(ignoring('ENOENT', ...STALE_CODES));
  const from = (await mountsOf(limits).all()).containing(path ?? source);
  if (from?.fstype !== entry.fstype || !isWithin(entry.source, from.source)) return undefined;
  const error = await staleness(entry, limits);
  if (!error) return undefined;
  // Binding again helps only once the source has recovered, which the state's own pass waits for.
  if (recovering && (await staleness(from, limits))) return { is: 'unknown' };
  return { is: 'stale', entry, error };
}

async function lookBelow(
  present: Present,
  { bind }: MountOptions,
  { limits, since }: StateContext,
): Promise<void> {
  const { entry, origin } = present;
  const originals = (table: MountTable): Mount[] =>
    // The source of a bind on itself is hidden, and a bind within its source is no copy of itself.
    bind === 'rbind' && origin && !isWithin(origin.path, entry.target)
      ? table
          .descendantsOf(origin.mount)
          .filter((one) => isWithin(one.target, origin.path) && !isWithin(one.target, entry.target))
          .filter((one) => one.propagation !== 'unbindable' && table.at(one.target) === one)
      : [];
  const table = await mountsOf(limits).all({
    fresh: (known) => [...known.descendantsOf(entry), ...originals(known)],
    since,
  });
  present.submounts = table.descendantsOf(entry);
  present.copies = originals(table).map((original) => {
    const below = original.target.slice(origin?.path === '/' ? 0 : origin?.path.length);
    const copy = table.at(`${entry.target}${below}`);
    return { original, copy: copy?.device === original.device ? copy : undefined };
  });
  // Its flags reach the submounts of a bind on itself too.
  if (bind === 'rbind' && origin?.path === entry.target) {
    const visible = present.submounts.filter((one) => table.at(one.target) === one);
    present.copies = visible.map((one) => ({ original: one, copy: one }));
  }
}

/** Whether a state of this run declares the same change for `other`, as for each subvolume of a pool. */
function agrees(
  other: Mount,
  { entry, differences }: Present,
  { flags }: MountOptions,
  context: StateContext,
): boolean {
  const needsNewMount = differences.some(({ remountWith }) => remountWith === undefined);
  if (needsNewMount || superFlagsOf(entry) & MS.RDONLY) return false;
  const { canonical } = filesystemFor(entry.fstype);
  return context.statesWithin(other.target).some(({ state, place }) => {
    if (state.kind !== 'mounted' || place.path !== other.target) return false;
    const { options, onDrift } = state.wanted as Wanted;
    if (!options || options.bind || onDrift !== 'mend') return false;
    const has = (word = ''): boolean => options.data.map(canonical).includes(canonical(word));
    const isSame = differences.every(({ from, to }) => (to ? has(to) : !has(from)));
    return isSame && !((options.flags ^ flags) & PER_SUPERBLOCK);
  });
}

export async function lookAtMount(
  wanted: Wanted,
  entry: Mount,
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
  if (!isDeclared) return { is: 'other', entry, image: loopImageOf(entry.device, limits)?.path };
  const error = canGoStale && (await staleness(entry, limits));
  if (error) return { is: 'stale', entry, error };

  const present: Present = {
    is: 'present',
    entry,
    origin,
    siblings: [],
    submounts: [],
    copies: [],
    data: [],
    differences: [],
    history: undefined,
  };
  if (!wanted.options || context.recovering) return present;
  if (options.bind === 'rbind' || options.propagation.at(-1)?.recursive) {
    await lookBelow(present, options, context);
  }
  if (!options.bind) {
    present.data = await kernelData(options.data, limits);
    await compareOptions(present, wanted, table, context);
  }
  warnOfDoubts(present, options, table, context);
  if (options.bind) return warnOfWritableDevice(present, options, context).then(() => present);
  const superFlags = superFlagsOf(entry);
  const mayChange =
    present.differences.length > 0 || superFlags !== (options.flags & (PER_SUPERBLOCK | MS.RDONLY));
  if (mayChange) {
    const siblings = (): Mount[] =>
      table.onDevice(entry.device).filter(({ key }) => key !== entry.key);
    await mountsOf(limits).all({ fresh: siblings, since: context.since });
    present.siblings = siblings().filter((other) => !agrees(other, present, options, context));
  }
  present.readOnlyBy = whyReadOnly(entry, table, limits);
  const ownership = entry.fstype === 'tmpfs' && rootOwnership(options.data);
  if (ownership) {
    const root = await inspect(entry.target, limits);
    if (root.type !== 'absent')
      present.root = { entry: root, ownership: await observeOwnership(ownership, root, limits) };
  }
  return present;
}

// Reads what it takes to compare the mount at the target with its declaration.

import { type HostStateError, hasCode, ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import { clearsItself, isWriteProtected, loopImageOf } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { realPath, STALE_CODES } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import { hasLostDevice, lostDeviceError } from '../../host/lost-device.js';
import type { Mount, MountTable } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf } from '../../mount/flags.js';
import type { MountOptions } from '../../mount/options.js';
import { filesystemFor, isOfType } from '../../mount/types/index.js';
import { isRemote } from '../../mount/types/traits.js';
import { MS, PER_SUPERBLOCK } from '../../mount/words.js';
import { type Ownership, observeOwnership } from '../ownership.js';
import type { Found, Present } from './found.js';
import { type Identity, identify } from './identify.js';
import { compareOptions, compareWithHelper, isKnownMatch } from './meaning.js';
import { isOnDevice, rootOwnership, sourceOf, type Wanted } from './wanted.js';
import { warnOfDoubts, warnOfWritableBind } from './warnings.js';

const NONE: readonly never[] = [];

function whyReadOnly(entry: Mount, limits: CallOptions): Present['readOnlyBy'] {
  if (entry.superOptions.some((word) => word === 'emergency_ro' || word === 'shutdown'))
    return 'errors';
  if (!(superFlagsOf(entry) & MS.RDONLY)) return undefined;
  if (filesystemFor(entry.fstype).isReadOnly?.(entry)) return 'nature';
  if (entry.device.startsWith('0:') && !entry.source.startsWith('/dev/')) return undefined;
  const { table } = mountsOf(limits);
  if (isWriteProtected(entry.device)) {
    const image = clearsItself(entry.device) && loopImageOf(entry.device, limits);
    const holder = image && table.containing(image.path);
    return holder && !((mountFlagsOf(holder) | superFlagsOf(holder)) & MS.RDONLY)
      ? 'loop'
      : 'nature';
  }
  // A remount leaves its mark on the mount it went through. The kernel's own switch leaves none.
  const wasRemounted = table.onDevice(entry.device).some((one) => mountFlagsOf(one) & MS.RDONLY);
  return !wasRemounted || filesystemFor(entry.fstype).errorCount?.(entry) ? 'errors' : undefined;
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

/** A stale bind can't be traced to its source. It is the declared one if that lies on the same share. */
async function lookAtStaleBind(
  entry: Mount,
  source: string,
  { limits, recovering }: StateContext,
): Promise<Found | undefined> {
  const path = await realPath(source, limits).catch(ignoring('ENOENT', ...STALE_CODES));
  const from = await mountsOf(limits).one(path ?? source);
  if (from?.fstype !== entry.fstype || !isWithin(entry.source, from.source)) return undefined;
  const error = await staleness(entry, limits);
  if (!error) return undefined;
  // Binding again helps only once the source has recovered, which the state's own pass waits for.
  if (recovering && (await staleness(from, limits))) return { is: 'unknown' };
  return { is: 'stale', entry, error };
}

async function readSubmounts(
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

async function readSiblings(
  present: Present,
  options: MountOptions,
  context: StateContext,
): Promise<void> {
  const { device, key } = present.entry;
  const siblings = (table: MountTable): Mount[] =>
    table.onDevice(device).filter((other) => other.key !== key);
  const table = await mountsOf(context.limits).all({ fresh: siblings, since: context.since });
  present.siblings = siblings(table).filter((other) => !agrees(other, present, options, context));
}

async function readRoot(present: Present, wanted: Ownership, limits: CallOptions): Promise<void> {
  const entry = await inspect(present.entry.target, limits);
  if (entry.type !== 'absent')
    present.root = { entry, ownership: await observeOwnership(wanted, entry, limits) };
}

/** Reads what only some mounts need, once their options are compared. Most need nothing. */
function readRest(
  present: Present,
  options: MountOptions,
  { helped }: Identity,
  context: StateContext,
): Present | Promise<Present> {
  const { entry } = present;
  const { limits } = context;
  const reading: Promise<void>[] = [];
  if (options.bind === 'rbind' || options.propagation.at(-1)?.recursive)
    reading.push(readSubmounts(present, options, context));
  if (options.bind)
    return Promise.all([...reading, warnOfWritableBind(present, options, context)]).then(
      () => present,
    );
  warnOfDoubts(present, context);
  present.readOnlyBy = whyReadOnly(entry, limits);
  const part = filesystemFor(entry.fstype).unnamedPart?.(entry, options.data, limits);
  if (part) reading.push(part.then((doubt) => doubt && context.warn(doubt.warning)));
  const hasSameFlags = superFlagsOf(entry) === (options.flags & (PER_SUPERBLOCK | MS.RDONLY));
  if (present.differences.length > 0 || !hasSameFlags)
    reading.push(readSiblings(present, options, context));
  const ownership = !helped && rootOwnership(entry.fstype, options);
  if (ownership) reading.push(readRoot(present, ownership, limits));
  return reading.length > 0 ? Promise.all(reading).then(() => present) : present;
}

function compare(
  wanted: Wanted,
  entry: Mount,
  identity: Identity | undefined,
  context: StateContext,
): Found | Promise<Found> {
  if (!identity)
    return { is: 'other', entry, image: loopImageOf(entry.device, context.limits)?.path };
  const { origin, helped } = identity;
  const { options } = wanted;
  if (helped?.warning) context.warn(helped.warning);
  const present: Present = {
    is: 'present',
    entry,
    origin,
    siblings: NONE,
    submounts: NONE,
    copies: NONE,
    data: options?.data ?? NONE,
    differences: NONE,
    readOnlyBy: undefined,
  };
  if (!options || context.recovering) return present;
  if (helped) compareWithHelper(present, options, helped.given);
  else if (!options.bind && !isKnownMatch(entry, options.data, context.since))
    return compareOptions(present, wanted, context).then(() =>
      readRest(present, options, identity, context),
    );
  return readRest(present, options, identity, context);
}

async function lookAtRemote(wanted: Wanted, entry: Mount, context: StateContext): Promise<Found> {
  const staleBind =
    wanted.options?.bind && (await lookAtStaleBind(entry, sourceOf(wanted), context));
  if (staleBind) return staleBind;
  const identity = await identify(wanted, entry, context);
  const error = identity && (await staleness(entry, context.limits));
  return error ? { is: 'stale', entry, error } : compare(wanted, entry, identity, context);
}

/** A dead disk can't be asked what it is. It may come back under another name, too. */
async function lookAtLost(wanted: Wanted, entry: Mount, context: StateContext): Promise<Found> {
  const error = lostDeviceError(entry);
  if (!wanted.options?.bind) {
    const mayBeIt = wanted.source === undefined || isOnDevice(wanted);
    const isIt = mayBeIt && isOfType(entry.fstype, wanted.fstype);
    return isIt ? { is: 'stale', entry, error } : compare(wanted, entry, undefined, context);
  }
  // Binding again helps only once the source has recovered, which the state's own pass waits for.
  if (context.recovering) return { is: 'unknown' };
  const { limits } = context;
  const from = await mountsOf(limits).one(await realPath(sourceOf(wanted), limits));
  if (from?.fstype !== entry.fstype || from.target === '/') throw error;
  return { is: 'stale', entry, error };
}

/** There is no promise where the mount table has told all. */
export function lookAtMount(
  wanted: Wanted,
  entry: Mount,
  context: StateContext,
): Found | Promise<Found> {
  if (hasLostDevice(entry, context.since)) return lookAtLost(wanted, entry, context);
  if (isRemote(entry.fstype)) return lookAtRemote(wanted, entry, context);
  const identity = identify(wanted, entry, context);
  if (!(identity instanceof Promise)) return compare(wanted, entry, identity, context);
  return identity.then((known) =>
    // The disk may have gone while it was asked.
    !known && hasLostDevice(entry)
      ? lookAtLost(wanted, entry, context)
      : compare(wanted, entry, known, context),
  );
}

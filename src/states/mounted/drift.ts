// How a live mount differs from its declaration, and the steps that mend it in place. Pure.

import { HostStateError } from '../../base/errors.js';
import type { Change, Step } from '../../engine/state.js';
import type { Attributes, Entry } from '../../fs/entries.js';
import type { Mount } from '../../host/table.js';
import {
  mentionedMountFlags,
  mountFlagsOf,
  overlayFlags,
  settleAtime,
  superFlagsOf,
} from '../../mount/flags.js';
import type { MountOptions } from '../../mount/options.js';
import { wordsToKeep } from '../../mount/remount.js';
import { redactWords } from '../../mount/secrets.js';
import { filesystemFor } from '../../mount/types/index.js';
import { ATIME_MODES, FLAG_WORDS, MS, PER_SUPERBLOCK } from '../../mount/words.js';
import type { Found, Idle, Present } from './found.js';
import type { Wanted } from './wanted.js';

export type MendStep = Step &
  (
    | { action: 'flags'; entry: Mount; flags: number }
    | {
        action: 'superblock';
        entry: Mount;
        mountFlags: number;
        superFlags: number;
        /** What the remount is given, and what the mount then has. */
        data: readonly string[];
        allData: readonly string[];
        /** Only the remount will tell whether anything differs. */
        isQuestion?: boolean;
      }
    | { action: 'propagation'; entry: Mount; to: MountOptions['propagation'][number] }
    | { action: 'root'; root: Entry; attributes: Attributes }
  );

/** What differs, if that can be mended only by mounting anew. */
export interface NeedsNewMount {
  change: Change;
  /** The part of it that no remount can make. */
  obstacle: Change;
}

/** Why the mount must stay as it is. */
export interface Conflict {
  conflict: string;
}

/** The words for the flags in which `flags` differs from `other`. */
function wordsAgainst(flags: number, other: number): string[] {
  return FLAG_WORDS.flatMap(([on, off, flag]) => {
    if (!((flags ^ other) & flag)) return [];
    return flags & flag ? on : flag & ATIME_MODES ? [] : (off ?? `no${on}`);
  });
}

function optionsChange(
  from: (string | undefined)[],
  to: (string | undefined)[],
  field = 'options',
): Change {
  const list = (words: (string | undefined)[]): string | null =>
    redactWords(words.filter((word) => word !== undefined)).join(',') || null;
  return { field, from: list(from), to: list(to) };
}

function flagsStep(entry: Mount, flags: number, field?: string): MendStep[] {
  const actual = mountFlagsOf(entry);
  if (flags === actual) return [];
  const changes = [optionsChange(wordsAgainst(actual, flags), wordsAgainst(flags, actual), field)];
  return [{ action: 'flags', entry, flags, changes }];
}

// Of the flags that are not declared, a bind may have those that its source has.
function bindFlags(entry: Mount, source: Mount, options: MountOptions): number {
  const actual = mountFlagsOf(entry);
  const inherited = mountFlagsOf(source);
  const atime = actual & MS.RELATIME ? MS.RELATIME : inherited & ATIME_MODES;
  return overlayFlags((actual & inherited & ~ATIME_MODES) | atime, options);
}

/** The bind and the copies of its source's submounts, each with the flags that it should have. */
function boundMounts({ entry, origin, copies }: Present, options: MountOptions): [Mount, number][] {
  return [{ original: origin?.mount ?? entry, copy: entry }, ...copies].flatMap(
    ({ original, copy }): [Mount, number][] =>
      copy ? [[copy, bindFlags(copy, original, options)]] : [],
  );
}

function mendBind(present: Present, options: MountOptions): MendStep[] {
  return boundMounts(present, options).flatMap(([mount, flags]) =>
    flagsStep(mount, flags, mount === present.entry ? undefined : `options of ${mount.target}`),
  );
}

function sharedChange(
  { entry, siblings }: Present,
  change: Change,
  onlyMakesWritable: boolean,
): Conflict | undefined {
  const reached = siblings.filter(
    (other) => !(onlyMakesWritable && mountFlagsOf(other) & MS.RDONLY),
  );
  if (reached.length === 0) return undefined;
  const separate = filesystemFor(entry.fstype).howToSeparate;
  return {
    conflict:
      `${describeChange(entry, change)}, but that belongs to the filesystem and would also change ` +
      `${reached.map(({ target }) => target).join(', ')}; unmount those first, ${separate ? `${separate}, ` : ''}or declare what it has`,
  };
}

export function describeChange({ target }: Mount, { from, to }: Change): string {
  if (to === null) return `${target} has ${from}, which is not declared`;
  return from === null ? `${target} lacks ${to}` : `${target} has ${from} where ${to} is declared`;
}

function refuseDamaged({ target, fstype, source }: Mount): never {
  throw new HostStateError(
    'ERR_FILESYSTEM_READ_ONLY',
    `the ${fstype} filesystem at ${target} is read-only although it was not mounted so, which the kernel ` +
      `does after errors; it is left as it is. Read the kernel log, then unmount it and check ${source}`,
    { path: target },
  );
}

/** `options`, with those of the implicit flags that the mount has and that it says nothing about. */
function withImplicit({ entry, implicit }: Present, options: MountOptions): MountOptions {
  if (!implicit) return options;
  const actual = mountFlagsOf(entry) | superFlagsOf(entry);
  const kept = implicit.flags & actual & ~(options.mentioned | mentionedMountFlags(options));
  return kept ? { ...options, flags: options.flags | kept } : options;
}

/** The flags that a mount which is no bind should have, and those of them that no remount changes. */
function wantedFlags(
  present: Present,
  declared: MountOptions,
): { mountFlags: number; superFlags: number; fixedFlags: number; isDamaged: boolean } {
  const { entry, readOnlyBy } = present;
  const options = withImplicit(present, declared);
  const { impliedFlags, isReadOnly } = filesystemFor(entry.fstype);
  const actualSuper = superFlagsOf(entry);
  let mountFlags = settleAtime(options.flags);
  let superFlags = (options.flags & PER_SUPERBLOCK) | (impliedFlags?.(entry) ?? 0);
  const staysReadOnly =
    options.flags & MS.RDONLY ||
    (readOnlyBy === 'nature' && !(options.mentioned & MS.RDONLY)) ||
    isReadOnly?.(entry);
  if (staysReadOnly && actualSuper & MS.RDONLY) {
    superFlags |= MS.RDONLY;
    mountFlags = (mountFlags & ~MS.RDONLY) | (mountFlagsOf(entry) & MS.RDONLY);
  }
  const fixedFlags =
    (superFlags ^ actualSuper) & (MS.DIRSYNC | (readOnlyBy === 'loop' ? MS.RDONLY : 0));
  return {
    mountFlags,
    superFlags,
    fixedFlags,
    isDamaged: !staysReadOnly && readOnlyBy === 'errors',
  };
}

function mendFilesystem(
  present: Present,
  options: MountOptions,
  isForced: boolean,
): MendStep[] | NeedsNewMount | Conflict {
  const { entry, differences, data: allData } = present;
  const { mountFlags, superFlags, fixedFlags, isDamaged } = wantedFlags(present, options);
  const actualSuper = superFlagsOf(entry);
  if (isDamaged) refuseDamaged(entry);
  if (superFlags === actualSuper && differences.length === 0 && !isForced)
    return flagsStep(entry, mountFlags);

  const describe = (from: number, to: number, data = differences): Change =>
    optionsChange(
      [...wordsAgainst(from, to), ...data.map((one) => one.from)],
      [...wordsAgainst(to, from), ...data.map((one) => one.to)],
    );
  const flipped = superFlags ^ actualSuper;
  const fixedData = differences.filter(({ remountWith }) => remountWith === undefined);
  const isSame = flipped === 0 && differences.length === 0;
  const superChange = describe(actualSuper, superFlags);
  const isShared = !isSame && !differences.some(({ separates }) => separates);
  const onlyMakesWritable = flipped === MS.RDONLY && differences.length === 0;
  const conflict = isShared && sharedChange(present, superChange, onlyMakesWritable);
  if (conflict) return conflict;
  if (fixedData.length > 0 || fixedFlags) {
    return {
      change: superChange,
      obstacle: describe(actualSuper, actualSuper ^ fixedFlags, fixedData),
    };
  }

  const from = mountFlagsOf(entry) | actualSuper;
  const to = mountFlags | superFlags;
  const changes = from === to && isSame ? [] : [describe(from, to)];
  if (isForced) changes.push({ field: 'remounted', from: false, to: true });
  const data = present.remountData ?? wordsToKeep(entry);
  const isQuestion = from === to && !isForced;
  const step = { entry, mountFlags, superFlags, data, allData, isQuestion, changes };
  return [{ action: 'superblock', ...step }];
}

/** The first mount that does not have the declared propagation. */
function oddPropagation(
  { entry, submounts }: Present,
  { propagation }: MountOptions,
): Mount | undefined {
  const to = propagation.at(-1);
  if (!to) return undefined;
  // A mount with nothing to be a slave of stays private.
  const fits = (one: Mount): boolean =>
    one.propagation === to.type || (to.type === 'slave' && one.propagation !== 'shared');
  return [entry, ...(to.recursive ? submounts : [])].find((one) => !fits(one));
}

function mendPropagation(present: Present, options: MountOptions): MendStep[] {
  const { entry } = present;
  const [to, odd] = [options.propagation.at(-1), oddPropagation(present, options)];
  if (!to || !odd) return [];
  return [
    {
      action: 'propagation',
      entry,
      to,
      changes: [{ field: 'propagation', from: odd.propagation, to: to.type }],
    },
  ];
}

/** `isForced` asks for a remount even if nothing differs. */
export function planMending(
  present: Present,
  options: MountOptions,
  isForced: boolean,
): MendStep[] | NeedsNewMount | Conflict {
  const steps = options.bind
    ? mendBind(present, options)
    : mendFilesystem(present, options, isForced);
  if (!Array.isArray(steps)) return steps;
  if (present.root?.ownership.changes.length) {
    const { attributes, changes } = present.root.ownership;
    const step: MendStep = { action: 'root', root: present.root.entry, attributes, changes };
    // chmod needs the mount writable, which it is either before the other steps or after them.
    if (options.flags & MS.RDONLY) steps.unshift(step);
    else steps.push(step);
  }
  return options.propagation.length > 0 ? [...steps, ...mendPropagation(present, options)] : steps;
}

/** A remount that changes no option, for a trigger of a state that does not manage them. */
export function remountAsItIs(entry: Mount): MendStep {
  const flags = { mountFlags: mountFlagsOf(entry), superFlags: superFlagsOf(entry) };
  const changes = [{ field: 'remounted', from: false, to: true }];
  return {
    action: 'superblock',
    entry,
    ...flags,
    data: wordsToKeep(entry),
    allData: [],
    changes,
  };
}

/** Whether the declared mount is to be made on an idle point, since that would not make it. */
export function mountsOnPlaceholder({ replace }: Wanted, idle: Idle): boolean {
  if (idle.mounts === 'other options') return !!idle.rewritesLine;
  return idle.mounts === 'nothing' || (idle.mounts === 'other' && replace);
}

/** Whether anything about the mount itself is not as declared. */
export function hasDrift(wanted: Wanted, found: Found): boolean {
  const { options } = wanted;
  if (found.is === 'idle') return mountsOnPlaceholder(wanted, found);
  if (found.is !== 'present') return true;
  if (!options) return false;
  const { entry, differences, root } = found;
  if (differences.length > 0 || root?.ownership.changes.length || oddPropagation(found, options))
    return true;
  if (options.bind)
    return boundMounts(found, options).some(([mount, flags]) => flags !== mountFlagsOf(mount));
  const { mountFlags, superFlags, isDamaged } = wantedFlags(found, options);
  return isDamaged || mountFlags !== mountFlagsOf(entry) || superFlags !== superFlagsOf(entry);
}

/** Whether only an unmount can make way for the declared mount. */
export function needsUnmount({ options, onStale }: Wanted, found: Found): boolean {
  if (found.is !== 'present')
    return found.is === 'other' || (found.is === 'stale' && onStale === 'remount');
  if (!options || options.bind) return false;
  const hasFixedData = found.differences.some(({ remountWith }) => remountWith === undefined);
  return hasFixedData || wantedFlags(found, options).fixedFlags !== 0;
}

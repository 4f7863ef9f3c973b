// What `mounted` declares.

import {
  absolutePath,
  boolean,
  type Field,
  type Fields,
  invalidField,
  listOf,
  oneOf,
  optional,
  readFields,
  text,
  withDefault,
} from '../../base/fields.js';
import { isWithin } from '../../base/paths.js';
import { namesDevice } from '../../block/attached.js';
import { canGrow } from '../../block/grow.js';
import { parseTag } from '../../block/volumes.js';
import { type CommonFields, type StateRef, stateRefs } from '../../engine/state.js';
import { findValue } from '../../host/option-words.js';
import { mkdirMode } from '../../mount/mount-point.js';
import {
  type MountOptions,
  NO_OPTIONS,
  type OptionWords,
  optionsField,
  parseWords,
} from '../../mount/options.js';
import { redactSource } from '../../mount/secrets.js';
import { filesystemFor } from '../../mount/types/index.js';
import { ignoresSource, isDiskType } from '../../mount/types/lines.js';
import { GROWABLE_TYPES } from '../../mount/types/traits.js';
import { MS } from '../../mount/words.js';
import { checkLine, type FstabColumn, type FstabLine, fstabLineFields } from '../fstab/line.js';
import { type Ownership, type OwnershipFields, ownershipFields } from '../ownership.js';

/** Who owns the files of a mount. */
export type Owner = Pick<OwnershipFields, 'user' | 'group'>;

/** The fields of `mounted`. */
export interface MountedFields extends CommonFields {
  target: string;
  /** A device, an image, `UUID=…`, `host:/path`, the path to bind, or any name for a tmpfs. */
  source?: string | undefined;
  /** `auto` by default. A bind ignores it. */
  fstype?: string | undefined;
  /** mount(8)'s words. Left out, the options of a live mount are not managed. */
  options?: OptionWords | undefined;
  /** Create the mount point, and its parents, if it is missing. */
  createTarget?: boolean | undefined;
  /** Keep a line for it in fstab. */
  persist?: boolean | undefined;
  /** Allow unmounting what is there, where nothing less will do. */
  replace?: boolean | undefined;
  /** `fail` leaves a mount that has other options as it is, with `ERR_MOUNT_CONFLICT`. `mend` by default. */
  onDrift?: 'mend' | 'fail' | undefined;
  /** Keep an ext3, ext4, xfs or btrfs as large as its device, or its image, allows. */
  grow?: boolean | undefined;
  /**
   * Its disk may be absent: it is then `waiting`, and a mount whose disk has gone is detached. It is
   * mounted `nosuid,nodev`, unless `options` say otherwise.
   */
  removable?: boolean | undefined;
  /** Who gets the files of a filesystem that stores no owners, such as vfat. Others are left as they are. */
  owner?: Owner | undefined;
  /** What to do about a stale mount. `fail` by default. */
  onStale?: 'fail' | 'remount' | undefined;
  /** Detach the old mount even if it is busy, for `replace` and `onStale`. */
  lazy?: boolean | undefined;
  /** Allow running `mount.TYPE`, for a type that has one and that hoststate does not mount itself. */
  helpers?: boolean | undefined;
  /** The file that `persist` edits, if not the run's. */
  fstab?: string | undefined;
  /** Fields 5 and 6 of the fstab line. */
  dump?: number | undefined;
  pass?: number | undefined;
  /** The columns by which its fstab line is found. `['target']` by default. */
  matchOn?: readonly FstabColumn[] | undefined;
  /** Regular expressions: a live mount whose source starts with a match counts as this one. */
  sourcePatterns?: readonly (string | RegExp)[] | undefined;
  /** Remount it when one of these changed. */
  remountOn?: readonly StateRef[] | undefined;
}

export interface Wanted extends Omit<FstabLine, 'source'> {
  source: string | undefined;
  createTarget: boolean;
  persist: boolean;
  replace: boolean;
  onDrift: 'mend' | 'fail';
  grow: boolean;
  removable: boolean;
  owner: Owner | undefined;
  onStale: 'fail' | 'remount';
  lazy: boolean;
  helpers: boolean;
  sourcePatterns: RegExp[] | undefined;
  remountOn: readonly StateRef[];
  /** As Salt's `watch`: `remountOn` counts also if the options are not managed. */
  remountsUnmanaged?: boolean;
}

const ROOT_OPTION = /^(mode|uid|gid)=/;

const pattern: Field<RegExp> = (value, name) => {
  const source = value instanceof RegExp ? value.source : text(value, name);
  try {
    return new RegExp(`^(?:${source})`, value instanceof RegExp && value.ignoreCase ? 'i' : '');
  } catch {
    throw invalidField(name, `has "${source}", which is not a regular expression`);
  }
};

const owner: Field<Owner> = (value, name) => {
  const { user, group } = ownershipFields;
  const read = readFields<Owner>(value, { user, group }, name);
  if ((read.user ?? read.group) === undefined)
    throw invalidField(name, 'must have a user, a group or both');
  return read;
};

export const wantedFields: Fields<Omit<Wanted, 'remountsUnmanaged'>> = {
  target: absolutePath,
  source: optional(text),
  fstype: withDefault(text, 'auto'),
  options: optional(optionsField),
  createTarget: withDefault(boolean, false),
  persist: withDefault(boolean, false),
  replace: withDefault(boolean, false),
  onDrift: withDefault(oneOf('mend', 'fail'), 'mend'),
  grow: withDefault(boolean, false),
  removable: withDefault(boolean, false),
  owner: optional(owner),
  onStale: withDefault(oneOf('fail', 'remount'), 'fail'),
  lazy: withDefault(boolean, false),
  helpers: withDefault(boolean, false),
  ...fstabLineFields,
  sourcePatterns: optional(listOf(pattern)),
  remountOn: stateRefs,
};

export function optionsOf({ options }: Wanted): MountOptions {
  return options ?? NO_OPTIONS;
}

/** What to mount when no source is declared: a filesystem with no device is named after its type. */
export function sourceOf({ source, fstype }: Wanted): string {
  return source ?? fstype;
}

/** Whether it is a mount of a block device, named by a tag or in /dev. */
export function isOnDevice({ source, fstype, options }: Wanted): boolean {
  return source !== undefined && namesDevice(source) && !options?.bind && !ignoresSource(fstype);
}

/** Its options, with those that keep a stranger's disk from giving privileges. */
export function withSafeFlags(wanted: Wanted): MountOptions {
  const options = optionsOf(wanted);
  if (!wanted.removable) return options;
  const safe = [
    ...(options.mentioned & MS.NOSUID ? [] : ['nosuid']),
    ...(options.mentioned & MS.NODEV ? [] : ['nodev']),
  ];
  return safe.length > 0 ? parseWords([...options.words, ...safe]) : options;
}

export function createsTarget(wanted: Wanted): boolean {
  return wanted.createTarget || mkdirMode(optionsOf(wanted)) !== undefined;
}

export function lineOf(wanted: Wanted): FstabLine {
  return wanted.source === undefined ? { ...wanted, source: wanted.fstype } : (wanted as FstabLine);
}

/** The mode and owner that the options declare for the root, in a type that has such options. */
export function rootOwnership(fstype: string, options?: MountOptions): Ownership | undefined {
  if (
    !options?.data.some((word) => ROOT_OPTION.test(word)) ||
    !filesystemFor(fstype).hasRootOptions
  )
    return undefined;
  const [mode = '', user, group] = ['mode', 'uid', 'gid'].map((key) =>
    findValue(options.data, key),
  );
  return {
    mode: /^[0-7]+$/.test(mode) ? Number.parseInt(mode, 8) & 0o7777 : undefined,
    user,
    group,
  };
}

function checkGrow({ fstype, options }: Wanted): void {
  if (options?.bind)
    throw invalidField('grow', "can't go with a bind; give it where the filesystem is mounted");
  if ((options?.flags ?? 0) & MS.RDONLY) throw invalidField('grow', "can't go with ro");
  if (fstype !== 'auto' && !fstype.split(',').some(canGrow))
    throw invalidField('grow', `is for ${GROWABLE_TYPES}, and not for ${fstype}`);
}

function checkRemovable(wanted: Wanted): void {
  if (!isOnDevice(wanted))
    throw invalidField('removable', 'needs a source in /dev or a tag such as LABEL=…, and no bind');
  const isOptional = optionsOf(wanted).userspace.some((word) => /^no(fail|auto)$/.test(word));
  if (wanted.persist && !isOptional)
    throw invalidField(
      'options',
      'must have nofail or noauto to persist a removable mount, or a boot without the disk would fail',
    );
  wanted.options &&= withSafeFlags(wanted);
}

function checkOwner({ options, owner, persist }: Wanted): void {
  // The line gets uid=, so its other options can't be left as they are.
  if (persist && !options)
    throw invalidField(
      'options',
      "is required to persist a mount that has an owner; 'defaults' will do",
    );
  if (options?.bind)
    throw invalidField('owner', "can't go with a bind; give it where the filesystem is mounted");
  for (const [key, account] of Object.entries({ uid: owner?.user, gid: owner?.group })) {
    if (account !== undefined && findValue(options?.data ?? [], key) !== undefined)
      throw invalidField('owner', `can't go with the option ${key}=; give one of them`);
  }
}

export function validateWanted(wanted: Wanted): void {
  const { source, fstype, options } = wanted;
  if (source === undefined && options?.bind) throw invalidField('source', 'is required for a bind');
  if (options) mkdirMode(options);
  const isPath = options?.bind || options?.loop.forced || isDiskType(fstype);
  if (isPath && source !== undefined && !parseTag(source)) {
    if (redactSource(source) !== source) throw invalidField('source', 'must be a path, not a URL');
    wanted.source = absolutePath(source, 'source');
  }
  if (wanted.removable) checkRemovable(wanted);
  if (wanted.owner) checkOwner(wanted);
  if (wanted.persist) checkLine(wanted);
  if (wanted.grow) checkGrow(wanted);
  const { beneath } = wanted as CommonFields;
  if (beneath !== undefined && wanted.persist)
    throw invalidField(
      'persist',
      "can't go with beneath, since mount(8) follows any symlink at boot",
    );
  if (beneath !== undefined && options?.bind && !isWithin(sourceOf(wanted), beneath))
    throw invalidField(
      'beneath',
      `is ${beneath}, but the source of the bind does not start with that`,
    );
}

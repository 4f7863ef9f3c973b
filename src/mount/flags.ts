// The flags that a mount has, and those it should have.
import type { MountEntry } from '../host/mountinfo.js';
import type { MountOptions } from './options.js';
import { ATIME_MODES, FLAG_WORDS, MS, PER_MOUNT, PER_SUPERBLOCK } from './words.js';

const FLAG_OF_WORD = new Map(FLAG_WORDS.map(([on, , flag]) => [on, flag]));

function flagsIn(words: readonly string[]): number {
  let flags = 0;
  for (const word of words) flags |= FLAG_OF_WORD.get(word) ?? 0;
  return flags;
}

/** Per-mount flags with exactly one atime mode: the one the kernel would pick. */
export function settleAtime(flags: number): number {
  const mode = flags & MS.STRICTATIME || flags & MS.NOATIME || MS.RELATIME;
  return (flags & PER_MOUNT & ~ATIME_MODES) | mode;
}

export function mountFlagsOf({ options }: MountEntry): number {
  const flags = flagsIn(options) & PER_MOUNT;
  return flags & ATIME_MODES ? flags : flags | MS.STRICTATIME;
}

/** With RDONLY if the superblock itself is read-only. */
export function superFlagsOf({ superOptions }: MountEntry): number {
  return flagsIn(superOptions) & (PER_SUPERBLOCK | MS.RDONLY);
}

/** The per-mount flags that `options` speaks of. Naming one atime mode speaks of all three. */
export function mentionedMountFlags({ flags, mentioned }: MountOptions): number {
  return (mentioned & PER_MOUNT) | (flags & ATIME_MODES ? ATIME_MODES : 0);
}

/** `base`, changed as the words say. */
export function overlayFlags(base: number, options: MountOptions): number {
  const mentioned = mentionedMountFlags(options);
  return settleAtime((base & ~mentioned) | (options.flags & mentioned));
}

export function wordsOfFlags(flags: number): string[] {
  const words = FLAG_WORDS.filter(([, , flag]) => flags & flag).map(([on]) => on);
  return flags & MS.RDONLY ? words : ['rw', ...words];
}

const ATTRIBUTES: readonly [flag: number, attribute: number][] = [
  [MS.RDONLY, 0x1],
  [MS.NOSUID, 0x2],
  [MS.NODEV, 0x4],
  [MS.NOEXEC, 0x8],
  [MS.NOATIME, 0x10],
  [MS.STRICTATIME, 0x20],
  [MS.NODIRATIME, 0x80],
  [MS.NOSYMFOLLOW, 0x200000],
];
const ATTRIBUTE_ATIME_MASK = 0x70;

/** The per-mount flags of a new mount, as fsmount(2) takes them. */
export function attributesOf(flags: number): number {
  const settled = settleAtime(flags);
  return ATTRIBUTES.reduce((all, [flag, attribute]) => all | (settled & flag ? attribute : 0), 0);
}

/** What to tell mount_setattr(2) so that a mount with the flags `base` follows `options`. */
export function toAttributes(base: number, options: MountOptions): { set: number; clear: number } {
  const wanted = overlayFlags(base, options);
  const changesAtime = (options.flags | (wanted ^ base)) & ATIME_MODES;
  const mentioned = (mentionedMountFlags(options) & ~ATIME_MODES) | (changesAtime && ATIME_MODES);
  let set = 0;
  let clear = changesAtime && ATTRIBUTE_ATIME_MASK;
  for (const [flag, attribute] of ATTRIBUTES) {
    if (mentioned & flag & wanted) set |= attribute;
    else if (mentioned & flag) clear |= attribute;
  }
  return { set, clear };
}

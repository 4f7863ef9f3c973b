// What we need to know of a type of filesystem, beyond what holds for all.

import type { CallOptions, Deadline } from '../../base/limits.js';
import type { MountEntry } from '../../host/mountinfo.js';
import type { Mount, MountTable } from '../../host/table.js';
import type { MountOptions } from '../options.js';

/** Where a new mount goes. With `mountId`, only if the path still lies on that mount. */
export interface MountPoint {
  target: string;
  mountId?: number | undefined;
  /** The same for the source of a bind, or an image. */
  sourceMountId?: number | undefined;
  /** Only find out whether the filesystem can be set up, as far as the kernel can say. */
  isTrial?: boolean | undefined;
}

/** A mount to be made. */
export interface MountRequest extends MountPoint {
  source: string;
  fstype: string;
  options: MountOptions;
  /** Whether a helper program may be run. */
  helpers: boolean;
  warn(warning: string): void;
}

/** A filesystem option that is not as declared. */
export interface Difference {
  /** The word as it is, and as it should be. Undefined where there is none. */
  from: string | undefined;
  to: string | undefined;
  /** The word that a remount needs to correct it. Undefined if only a new mount can. */
  remountWith: string | undefined;
  /**
   * Left out if the text decides. `doubtful`: the two may be spellings of one thing. `unseen`: the
   * kernel shows nothing either way; with `remountWith`, a remount might make it.
   */
  certainty?: 'doubtful' | 'unseen' | undefined;
  /** A new mount with this word gets a superblock of its own, so those that share the old one don't matter. */
  separates?: boolean;
}

/** What we know of a live mount because we made it, or changed it. */
export interface MountHistory {
  /** The source it was given, where the kernel may show another name for it. */
  source?: string | undefined;
  /** The data words it was given, with secrets redacted. */
  data: string[];
  /** For a word that the kernel has acted on: how it then showed that setting, or null for not at all. */
  shownAs: Record<string, string | null>;
  /** Someone else made the mount, so it may have come with words that we don't know of. */
  isPartial?: boolean | undefined;
  /** All the data that it then showed. */
  shown?: string | undefined;
}

export interface OptionRules {
  /** Another spelling of a word, as the kernel would show it. */
  respell?(word: string): string;
  /** The declared words, with those that stand for several, or undo each other, worked out. */
  expand?(data: readonly string[], entry: MountEntry): readonly string[];
  /**
   * The defaults of options that are shown whenever they differ from them, and that only a user
   * changes. For these, not declared means default.
   */
  defaults?: readonly string[] | (() => readonly string[]);
  /** Defaults that the kernel may change by itself: what holds if nothing is shown, and undoes ours. */
  resets?: readonly string[];
  /** Whether a remount is known to change this setting. None by default. */
  remounts?(setting: string, word: string): boolean;
  /** The words that the kernel never shows. With this, any other that is not shown is not in force. */
  hidden?: RegExp;
  /** Settings whose text decides, so that the kernel is never asked. */
  exact?: RegExp;
  /** Settings that are compared elsewhere, or never. */
  ignored?: RegExp;
  /** Every option of the live mount, where mountinfo leaves some out. */
  allOptions?(entry: MountEntry): readonly string[] | undefined;
}

export interface Filesystem {
  rules?: OptionRules;
  /** Set if each mount has a superblock of its own and needs no device: what a scratch one is given. */
  scratchWords?(entry: MountEntry): string[];
  /** Whether its source is only a name. */
  isVirtual?: boolean;
  /** Whether a remount is known to act on this word. */
  canRemount?(word: string): boolean;
  /** Whether a remount keeps the options that it is not given. */
  keepsOnRemount?: boolean;
  /** What to record of a mount that has just been given `data`. */
  learn?(data: readonly string[], entry: MountEntry): Omit<MountHistory, 'data'>;
  /** Whether the kernel shows every option, so that no history is kept. */
  showsEverything?: boolean;
  /** What parts a mount from the others of its superblock, as advice. */
  howToSeparate?: string;
  /** Whether it can never be written. */
  isReadOnly?(entry: MountEntry): boolean;
  /** Superblock flags that its own options switch on. */
  impliedFlags?(entry: MountEntry): number;
  /** Whether `entry` is a mount of this source. By default: the same volume or the same name. */
  isMountOf?(
    entry: MountEntry,
    source: string,
    options: MountOptions,
    limits: CallOptions,
  ): boolean | Promise<boolean>;
  /** Whether `entry` shows the part of the filesystem that `data` asks for. By default its root. */
  showsPart?(entry: MountEntry, data: readonly string[]): boolean;
  /** What a mount with `data` did not find, if it fails with ENOENT. */
  missingPart?(data: readonly string[]): string | undefined;
  /** If `data` names no part of the filesystem, and a new mount may not get the one that `entry` shows. */
  unnamedPart?(
    entry: Mount,
    data: readonly string[],
    limits: CallOptions,
  ): Promise<{ word: string; warning: string } | undefined>;
  /** Whether `mode=`, `uid=` and `gid=` are its root's, which can change without a remount. */
  hasRootOptions?: boolean;
  /** Whether it looks up the paths in its options by name, and a second mount would clear its workdir. */
  findsPathsByName?: boolean;
  /** Whether mountinfo leaves out what it was mounted with, so that only a copy can restore it. */
  hidesArguments?: boolean;
  /** Whether a new mount may join the superblock of one that is still going, and get its options. */
  joinsOldSuperblock?: boolean;
  /** The words or keys that the kernel or a mount program adds. They may differ at the next mount. */
  addedWords?: RegExp;
  /** Of an fstab line's `words`, those that log in. Undefined if `data` needs some and there are none. */
  loginIn?(words: readonly string[], data: readonly string[]): string[] | undefined;
  /** How many errors the kernel has met on it. */
  errorCount?(entry: MountEntry): number;
  /** The paths that its options name. */
  pathsIn?(data: readonly string[]): string[];
  /** One spelling for all words that mean the same. */
  canonical(word: string): string;
  /** Words that a mount may get without their being declared. With or without them, it is right. */
  implicitWords?(source: string, entry: MountEntry, limits: CallOptions): Promise<string[]>;
  /** How the declared data differs from the live mount's. */
  compare(
    data: readonly string[],
    entry: MountEntry,
    history: MountHistory | undefined,
    implicit?: readonly string[],
    table?: MountTable,
  ): Difference[];
}

/** Each is a module of its own, loaded on first use. */
export interface Mounter {
  /** Rejects with what can be known to be wrong without asking a server. */
  check(request: MountRequest, limits: Deadline): Promise<void>;
  /** Makes the mount and gives its real path. */
  mount(request: MountRequest, limits: Deadline): Promise<string>;
}

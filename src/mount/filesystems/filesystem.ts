// What we need to know of a type of filesystem, beyond what holds for all.
import type { CallOptions, Deadline } from '../../limits.js';
import type { MountEntry } from '../mountinfo.js';
import type { MountOptions } from '../options.js';
import type { MountPoint } from '../syscalls.js';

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
  /** The word that a remount needs to mend it. Undefined if only a new mount can. */
  remountWith: string | undefined;
  /** A new mount with this word gets a superblock of its own, so those that share the old one don't matter. */
  separates?: boolean;
}

/** What we know of a live mount because we made it, or changed it. */
export interface MountHistory {
  /** The source it was given, where the kernel may show another name for it. */
  source?: string | undefined;
  /** The data words it was given, with secrets redacted. */
  data: string[];
  /** For a word that was seen to take effect: how the kernel then showed it, or null. */
  shownAs: Record<string, string | null>;
}

export interface Filesystem {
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
  /** The paths that its options name. */
  pathsIn?(data: readonly string[]): string[];
  /** One spelling for all words that mean the same. */
  canonical(word: string): string;
  /** Words that a mount may get without their being declared. With or without them, it is right. */
  implicitWords?(source: string, target: string, limits: CallOptions): Promise<string[]>;
  /** How the declared data differs from the live mount's. */
  compare(
    data: readonly string[],
    entry: MountEntry,
    history: MountHistory | undefined,
    implicit?: readonly string[],
  ): Difference[];
  /** Loads the code that mounts it, where one call of mount(2) is not all it takes. */
  mounter?(options: MountOptions): Promise<Mounter> | undefined;
}

/** Each is a module of its own, loaded on first use. */
export interface Mounter {
  /** Rejects with what can be known to be wrong without asking a server. */
  check(request: MountRequest, limits: Deadline): Promise<void>;
  /** Makes the mount and gives its real path. */
  mount(request: MountRequest, limits: Deadline): Promise<string>;
}

// What we need to know of a type of filesystem, beyond what holds for all.
import type { CallOptions } from '../../limits.js';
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
}

/** What we know of a live mount because we made it, or changed it. */
export interface MountHistory {
  /** The data words it was given, with secrets redacted. */
  data: string[];
  /** For a word that was seen to take effect: how the kernel then showed it, or null. */
  shownAs: Record<string, string | null>;
}

export interface Filesystem {
  /** Whether the kernel shows every option, so that no history is kept. */
  showsEverything?: boolean;
  /** Whether it can never be written. */
  isReadOnly?(entry: MountEntry): boolean;
  /** Superblock flags that its own options switch on. */
  impliedFlags?(data: readonly string[]): number;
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
  /** How the declared data differs from the live mount's. */
  compare(
    data: readonly string[],
    entry: MountEntry,
    history: MountHistory | undefined,
  ): Difference[];
  /** Makes the mount and gives its real path, where one call of mount(2) is not all it takes. */
  mount?(request: MountRequest, limits: CallOptions): Promise<string>;
}

import type { CallOptions } from '../../base/limits.js';
import type { PollOptions, ScopeOptions } from '../options.js';

/** What lstat(2) said, under the names of Node's `fs.Stats`. For a followed link, its target's. */
export interface ChangeStats {
  size: number;
  mtimeMs: number;
  ctimeMs: number;
  /** 0 where the filesystem has none. */
  birthtimeMs: number;
  ino: number;
  mode: number;
  uid: number;
  gid: number;
}

interface ChangeFields {
  /** Absolute, and starting with the root as you gave it. See `pathToBytes` for odd names. */
  path: string;
  kind: 'file' | 'directory' | 'symlink' | 'other';
  /** Left out for `removed`. */
  stats?: ChangeStats;
  /** False on a file that was reported before it had settled. It comes again once it has. */
  settled?: false;
  /** With fanotify: the process that last changed it, if that is known. */
  pid?: number;
}

/** One step from the tree that you know to the tree as it is. Apply a batch's steps in order. */
export type FileChange =
  | (ChangeFields & { type: 'added' | 'changed' | 'removed'; from?: undefined })
  | (ChangeFields & {
      type: 'moved';
      /** Where it was, after the steps before this one. */
      from: string;
    });

/** With any but `loaded`, everything is reported as `added`. */
export type SnapshotState = 'loaded' | 'missing' | 'damaged' | 'other-roots' | 'other-version';

/** What `changesSince` gives. */
export interface ChangeList extends Array<FileChange> {
  readonly snapshotState: SnapshotState;
}

/** What `writeSnapshot` and `changesSince` scan. */
export interface SnapshotOptions extends ScopeOptions, CallOptions {
  /** Take a root that does not exist as empty, where the default is to reject with `ENOENT`. */
  allowMissing?: boolean | undefined;
  /** With false, a move is reported as `removed` and `added`, for all that is below it too. */
  moves?: boolean | undefined;
}

/** What to report changes of, and when. */
export interface WatchChangesOptions extends SnapshotOptions, PollOptions {
  /** A file that remembers what was committed. The first batch is what changed since. */
  snapshot?: string | undefined;
  /** Without a snapshot: first report what is already there as `added`. */
  initial?: boolean | undefined;
  /** Report a file once it has been quiet for this long and no writer has it open. */
  settleMs?: number | undefined;
  /** The longest that `settleMs` holds a file back, which is then marked `settled: false`. No limit by default. */
  maxWaitMs?: number | undefined;
  /** How long after the first sign of a change a batch is worked out. 20 by default. */
  coalesceMs?: number | undefined;
  /**
   * What tells of changes. `'auto'`, the default, is inotify, and past its limits fanotify where
   * that is allowed. `'fanotify'` needs CAP_SYS_ADMIN, and gives each change its `pid`.
   */
  backend?: 'auto' | 'inotify' | 'fanotify' | undefined;
}

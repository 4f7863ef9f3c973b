// native/binding/watch.cc
import type { NativeHost, Outcome } from './call.js';
import type { NativeFailure } from './failure.js';
import { addon } from './load.js';

declare const handle: unique symbol;
export interface WatchHandle {
  readonly [handle]: true;
}

/** `SharedSettings` in native/watch/scan/scope.h. */
export interface NativeSharedSettings {
  trustedLinkOwners: number[];
  trustsAnyLink: boolean;
  followSymlinks: boolean;
  gitignore: boolean;
  filtered: boolean;
  nameParts: string[];
  pathParts: string[];
  initial: boolean;
  allowMissing: boolean;
  pollMs: number;
  timeoutMs: number;
}

/** `Settings` in native/watch/events/settings.h. */
export interface NativeWatchSettings extends NativeSharedSettings {
  wanted: number;
  recursive: boolean;
  autoAdd: boolean;
  passive: boolean;
  poll: number;
}

/** `ChangeSettings` in native/watch/changes/settings.h. */
export interface NativeChangeSettings extends NativeSharedSettings {
  depth: number;
  settleMs: number;
  maxWaitMs: number;
  moves: boolean;
  poll: number;
  coalesceMs: number;
  backend: 'auto' | 'inotify' | 'fanotify';
  snapshotUse: number;
  snapshot: string;
}

export const POLL_MODES = { never: 0, auto: 1, always: 2 } as const;
export const SNAPSHOT_USES = { none: 0, keep: 1, compare: 2, write: 3 } as const;

export interface ChunksHandle {
  readonly [handle]: 'chunks';
}

/** `ChangeChunk` in native/watch/batch.h. */
export interface NativeChunk {
  numbers: Float64Array;
  paths: string;
}

/** `Notice` in native/watch/batch.h. */
export interface NativeNotice {
  /** A `snapshot` with an id is a reply; without, it has a failure or, as its path, the state. */
  kind: 'reply' | 'error' | 'question' | 'closed' | 'changes' | 'remoteMount' | 'snapshot';
  id: number;
  failure?: NativeFailure;
  watchesNeeded: number;
  paths: string[];
  chunks?: ChunksHandle;
  chunkCount?: number;
}

/** `Command::Kind` in native/watch/channel.h. */
export const WATCH_COMMANDS = {
  add: 0,
  remove: 1,
  sync: 2,
  cancel: 3,
  rescan: 4,
  next: 5,
  commit: 6,
  retry: 7,
} as const;

/** The notices of a batch come after its events. */
export type OnBatch = (events: Buffer | undefined, notices: NativeNotice[] | undefined) => void;

export interface WatchPart {
  watchOpen(
    settings: NativeWatchSettings,
    onBatch: OnBatch,
    host: NativeHost,
  ): Outcome<WatchHandle>;
  watchOpenChanges(
    settings: NativeChangeSettings,
    onBatch: OnBatch,
    host: NativeHost,
  ): Outcome<WatchHandle>;
  /** Each can be taken once. */
  watchTakeChunk(chunks: ChunksHandle, index: number): NativeChunk;
  watchSend(
    watcher: WatchHandle,
    command: { kind: number; id: number; paths: string[]; batch: number },
  ): void;
  /** A byte for each path of the question: 1 to leave it out. */
  watchAnswer(watcher: WatchHandle, question: number, skips: Uint8Array): void;
  watchPause(watcher: WatchHandle, paused: boolean): void;
  watchList(watcher: WatchHandle): string[];
  watchClose(watcher: WatchHandle): void;
}

export function watchPart(): WatchPart {
  return addon<WatchPart>();
}

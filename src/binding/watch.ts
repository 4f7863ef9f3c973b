// native/binding/watch.cc
import type { Outcome } from './call.js';
import type { NativeFailure } from './failure.js';
import { addon } from './load.js';

declare const handle: unique symbol;
export interface WatchHandle {
  readonly [handle]: true;
}

/** `Settings` in native/inotify/settings.h. */
export interface NativeWatchSettings {
  wanted: number;
  recursive: boolean;
  autoAdd: boolean;
  initial: boolean;
  allowMissing: boolean;
  filtered: boolean;
  trustedLinkOwners: number[];
  timeoutMs: number;
}

/** `Notice` in native/inotify/batch.h. */
export interface NativeNotice {
  kind: 'reply' | 'error' | 'question' | 'closed';
  id: number;
  failure?: NativeFailure;
  watchesNeeded: number;
  paths: string[];
}

/** `Command::Kind` in native/inotify/channel.h. */
export const WATCH_COMMANDS = { add: 0, remove: 1, sync: 2, cancel: 3 } as const;

export interface WatchPart {
  /** The notices of a batch come after its events. */
  watchOpen(
    settings: NativeWatchSettings,
    onBatch: (events: Buffer | undefined, notices: NativeNotice[] | undefined) => void,
  ): Outcome<WatchHandle>;
  watchSend(watcher: WatchHandle, command: { kind: number; id: number; paths: string[] }): void;
  /** A byte for each path of the question: 1 to skip that directory. */
  watchAnswer(watcher: WatchHandle, question: number, verdicts: Uint8Array): void;
  watchPause(watcher: WatchHandle, paused: boolean): void;
  watchList(watcher: WatchHandle): string[];
  watchClose(watcher: WatchHandle): void;
}

export function watchPart(): WatchPart {
  return addon<WatchPart>();
}

/// <reference types="node" preserve="true" />
export { pathFromBytes, pathToBytes } from '../base/bytes.js';
export { HostStateError, SystemError } from '../base/errors.js';
export type { Host } from '../base/limits.js';
export type {
  ChangeList,
  ChangeStats,
  FileChange,
  SnapshotOptions,
  SnapshotState,
  WatchChangesOptions,
} from './changes/types.js';
export type { ChangeWatcher, ChangeWatcherEvents } from './changes/watcher.js';
export type { WatchEvent, WatchEventType } from './events.js';
export { tail } from './load-tail.js';
export type {
  IgnoreFunction,
  IgnorePattern,
  PollOptions,
  ScopeOptions,
  WatchOptions,
} from './options.js';
export type { Tail, TailEvents } from './tail/tail.js';
export type { TailLine, TailOptions } from './tail/types.js';
export { changesSince, watchChanges, writeSnapshot } from './watch-changes.js';
export { type Watcher, type WatcherEvents, watch } from './watcher.js';

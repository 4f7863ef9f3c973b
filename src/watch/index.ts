export { pathFromBytes, pathToBytes } from '../bytes.js';
export { HostStateError, SystemError } from '../errors.js';
export type { WatchEvent, WatchEventType } from './events.js';
export type { IgnorePattern, WatchOptions } from './options.js';
export { type Watcher, type WatcherEvents, watch } from './watcher.js';

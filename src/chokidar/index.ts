/// <reference types="node" preserve="true" />
// The API of chokidar, on `watchChanges`.
import type { ChokidarOptions } from './options.js';
import { FSWatcher } from './watcher.js';

export type { EventName } from './delays.js';
export type {
  AWF,
  ChokidarOptions,
  FSWInstanceOptions,
  Matcher,
  MatcherObject,
  MatchFunction,
} from './options.js';
export type { FSWatcherEventMap } from './watcher.js';
export { FSWatcher };

/** Watches files, directories or globs, as chokidar's `watch` does. */
export function watch(paths: string | readonly string[], options?: ChokidarOptions): FSWatcher {
  return new FSWatcher(options).add(paths);
}

/** The default export, which has the named ones. */
const chokidar: { watch: typeof watch; FSWatcher: typeof FSWatcher } = { watch, FSWatcher };
export default chokidar;

/// <reference types="node" preserve="true" />
// The API of @parcel/watcher, on `watchChanges`.
import { stat } from 'node:fs/promises';
import { relative, resolve } from 'node:path';
import type { FileChange, SnapshotOptions } from '../watch/changes/types.js';
import type { IgnoreFunction } from '../watch/options.js';
import * as hoststate from '../watch/watch-changes.js';

/** What happened to a path. */
export type EventType = 'create' | 'update' | 'delete';

/** One change. Its path is absolute. */
export interface Event {
  type: EventType;
  path: string;
}

/** The back ends of @parcel/watcher. */
export type BackendType = 'fs-events' | 'watchman' | 'inotify' | 'windows' | 'brute-force';

/** The options of @parcel/watcher. */
export interface Options {
  /** Paths, globs and regular expressions, relative to the directory. */
  ignore?: readonly (string | RegExp)[] | undefined;
  /** Has no effect. */
  backend?: BackendType | undefined;
}

/** Gets each batch of events, or an error. */
export type SubscribeCallback = (error: Error | null, events: Event[]) => unknown;

/** What `subscribe` resolves to. */
export interface AsyncSubscription {
  unsubscribe(): Promise<void>;
}

interface Subscription extends AsyncSubscription {
  root: string;
  listener: SubscribeCallback;
}

const WILDCARD = /[*?[{]|[+@!]\(/;
const TYPES = { added: 'create', changed: 'update', moved: 'create', removed: 'delete' } as const;
const subscriptions = new Set<Subscription>();

async function scopeOf(root: string, options: Options | undefined): Promise<SnapshotOptions> {
  const ignore: (string | IgnoreFunction)[] = [];
  const ignorePaths: string[] = [];
  for (const pattern of options?.ignore ?? []) {
    if (typeof pattern !== 'string') {
      if (pattern.flags) throw new Error(`Flags are not supported in ${pattern}`);
      ignore.push((path) => pattern.test(relative(root, path)));
    } else if (!WILDCARD.test(pattern)) ignorePaths.push(resolve(root, pattern));
    else ignore.push(/^\.?\//.test(pattern) ? pattern : `./${pattern}`);
  }
  // The slash makes it fail for anything but a directory.
  await stat(`${root}/`);
  return { ignore, ignorePaths, moves: false };
}

/** Deletions first, a directory before what it held, and one event a path. */
function toEvents(changes: FileChange[]): Event[] {
  const removals = changes.filter(({ type }) => type === 'removed').reverse();
  const events = new Map<string, Event>();
  for (const { type, path } of [...removals, ...changes.filter((each) => each.type !== 'removed')])
    events.set(path, { type: events.has(path) ? 'update' : TYPES[type], path });
  return [...events.values()];
}

/** Calls `listener` with the changes below a directory. Resolves once that is watched. */
export async function subscribe(
  directory: string,
  listener: SubscribeCallback,
  options?: Options,
): Promise<AsyncSubscription> {
  const root = resolve(directory);
  const scope = await scopeOf(root, options);
  const watcher = await hoststate.watchChanges(root, { ...scope, coalesceMs: 50 });
  const end = (): Promise<void> => {
    subscriptions.delete(subscription);
    return watcher.close();
  };
  const subscription = { root, listener, unsubscribe: end };
  subscriptions.add(subscription);
  watcher.on('error', (error) => listener(error, []));
  watcher.on('changes', (changes) => {
    // A subscription ends with its directory.
    if (changes.some(({ type, path }) => type === 'removed' && path === root)) void end();
    listener(null, toEvents(changes));
  });
  return { unsubscribe: end };
}

/** Ends the subscription of `listener` to a directory. */
export async function unsubscribe(
  directory: string,
  listener: SubscribeCallback,
  _options?: Options,
): Promise<void> {
  const root = resolve(directory);
  const found = [...subscriptions].find((one) => one.root === root && one.listener === listener);
  await found?.unsubscribe();
}

/** Records what is below a directory for `getEventsSince`, and resolves to the file's path. */
export async function writeSnapshot(
  directory: string,
  file: string,
  options?: Options,
): Promise<string> {
  const root = resolve(directory);
  await hoststate.writeSnapshot(root, file, await scopeOf(root, options));
  return resolve(file);
}

/** Lists what has changed below a directory since `writeSnapshot`. */
export async function getEventsSince(
  directory: string,
  file: string,
  options?: Options,
): Promise<Event[]> {
  const root = resolve(directory);
  return toEvents(await hoststate.changesSince(root, file, await scopeOf(root, options)));
}

/** The default export, which has the named ones. */
const parcelWatcher: {
  subscribe: typeof subscribe;
  unsubscribe: typeof unsubscribe;
  writeSnapshot: typeof writeSnapshot;
  getEventsSince: typeof getEventsSince;
} = { subscribe, unsubscribe, writeSnapshot, getEventsSince };
export default parcelWatcher;

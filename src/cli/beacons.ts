// Runs Salt's inotify beacons on our watcher.
import { hostname } from 'node:os';
import { hasCode, messageOf } from '../base/errors.js';
import { nearest, parentOf } from '../base/paths.js';
import { type Beacon, type BeaconPath, readBeacons } from '../sls/beacons.js';
import { escapeRegExp } from '../sls/patterns.js';
import { Sources } from '../sls/sources.js';
import type { WatchEvent } from '../watch/events.js';
import type { WatchOptions } from '../watch/options.js';
import { type Watcher, watch } from '../watch/watcher.js';

/** An event in Salt's shape. */
export interface BeaconEvent {
  tag: string;
  path: string;
  change: string;
  id: string;
}

export interface BeaconHandlers {
  onEvent(event: BeaconEvent): void;
  onWarning(message: string): void;
  /** Where the watched paths are. */
  host?: WatchOptions['host'];
}

export interface Beacons {
  /** Beacons with `disable_during_state_run` drop what happens while this is true. */
  setStateRunActive(active: boolean): void;
  close(): Promise<void>;
}

const NAME_EVENTS = ['create', 'delete', 'moved_from', 'moved_to'] as const;
// A dead mount must not keep a beacon silent for long.
const CATCH_UP_MS = 1000;
const MOST_GATHERED = 100_000;

function optionsOf({ events, recurse, autoAdd, excludedPrefixes }: BeaconPath): WatchOptions {
  return {
    events,
    recursive: recurse,
    autoAdd,
    ignore: excludedPrefixes.map((prefix) => new RegExp(`^${escapeRegExp(prefix)}`)),
    allowMissing: true,
  };
}

/** Paths that can share a watcher, since a user gets only 128 inotify instances by default. */
function groupAlike(paths: BeaconPath[]): BeaconPath[][] {
  const groups = new Map<string, BeaconPath[]>();
  for (const entry of paths) {
    const key = JSON.stringify([
      entry.events,
      entry.recurse,
      entry.autoAdd,
      entry.excludedPrefixes,
    ]);
    const group = groups.get(key);
    if (group) group.push(entry);
    else groups.set(key, [entry]);
  }
  return [...groups.values()];
}

class RunningBeacon {
  readonly #beacon: Beacon;
  readonly #handlers: BeaconHandlers;
  readonly #id = hostname();
  readonly #watchers: Watcher[] = [];
  readonly #spent = new Set<BeaconPath>();
  readonly #gathered = new Map<string, BeaconEvent>();
  #gatherTimer: NodeJS.Timeout | undefined;
  #isMuted = false;
  #stateRuns = 0;

  constructor(beacon: Beacon, handlers: BeaconHandlers) {
    this.#beacon = beacon;
    this.#handlers = handlers;
  }

  async arm(): Promise<void> {
    for (const group of groupAlike(this.#beacon.paths)) {
      const first = group[0] as BeaconPath;
      const byPath = new Map(group.map((entry) => [entry.path, entry]));
      const report = (event: WatchEvent): void => {
        const entry = nearest(event.path, (path) => byPath.get(path));
        if (entry) this.#report(entry, event);
      };
      const roots = [...byPath.keys()];
      if (first.autoAdd && !first.recurse)
        await this.#watchOnlyNew(roots, optionsOf(first), report);
      else await this.#watch(roots, optionsOf(first), report);
    }
  }

  setStateRunActive(active: boolean): void {
    if (!this.#beacon.disableDuringStateRun) return;
    if (active) {
      this.#isMuted = true;
      this.#stateRuns++;
    } else if (this.#isMuted) {
      // The run's own events may still be on their way.
      const ended = this.#stateRuns;
      const syncs = this.#watchers.map((watcher) => watcher.sync({ timeoutMs: CATCH_UP_MS }));
      Promise.allSettled(syncs).then(() => {
        if (ended === this.#stateRuns) this.#isMuted = false;
      });
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#watchers.map((watcher) => watcher.close()));
    this.#flush();
  }

  async #watch(
    roots: string[],
    options: WatchOptions,
    report: (event: WatchEvent) => void,
  ): Promise<Watcher> {
    const watcher = await watch(roots, { ...options, host: this.#handlers.host });
    this.#watchers.push(watcher);
    watcher.on('error', (error) => this.#warn(error.message));
    return watcher.on('events', (events) => events.forEach(report));
  }

  /** `auto_add` without `recurse`: of the directories in a root, only those that come later. */
  async #watchOnlyNew(
    roots: string[],
    options: WatchOptions,
    report: (event: WatchEvent) => void,
  ): Promise<void> {
    const isRoot = new Set(roots);
    const added = await this.#watch([], { ...options, recursive: true, initial: true }, (event) => {
      if (!isRoot.has(parentOf(event.path))) report(event);
    });
    const events = [...(options.events ?? []), ...NAME_EVENTS];
    await this.#watch(roots, { ...options, events }, (event) => {
      report(event);
      const { type, path, isDirectory } = event;
      if (!isDirectory || isRoot.has(path)) return;
      if (type === 'delete' || type === 'moved_from') added.remove(path);
      if (type !== 'create' && type !== 'moved_to') return;
      added.add(path).catch((error: unknown) => {
        if (!hasCode(error, 'ERR_WATCHER_CLOSED')) this.#warn(messageOf(error));
      });
    });
  }

  #warn(message: string): void {
    this.#handlers.onWarning(`beacon ${this.#beacon.name}: ${message}`);
  }

  #report(entry: BeaconPath, { type, path, isDirectory }: WatchEvent): void {
    if (type === 'overflow') {
      this.#warn(`the kernel dropped events for ${entry.path}; what changed is found by scanning`);
      return;
    }
    if (this.#isMuted || this.#spent.has(entry) || !entry.events.includes(type)) return;
    if (entry.isExcluded(path) || (entry.onlyDirectory && path === entry.path && !isDirectory))
      return;
    if (entry.oneshot) this.#spent.add(entry);
    const { name, coalesceMs } = this.#beacon;
    const event: BeaconEvent = {
      tag: `salt/beacon/${this.#id}/${name}/${entry.path}`,
      path,
      change: `IN_${type.toUpperCase()}${isDirectory ? '|IN_ISDIR' : ''}`,
      id: this.#id,
    };
    if (coalesceMs === 0) {
      this.#handlers.onEvent(event);
      return;
    }
    // Of equal events the last is kept, so that the order tells how things ended.
    const key = `${event.tag}\0${path}\0${event.change}`;
    this.#gathered.delete(key);
    this.#gathered.set(key, event);
    this.#gatherTimer ??= setTimeout(() => this.#flush(), coalesceMs);
    if (this.#gathered.size >= MOST_GATHERED) this.#flush();
  }

  #flush(): void {
    clearTimeout(this.#gatherTimer);
    this.#gatherTimer = undefined;
    const events = [...this.#gathered.values()];
    this.#gathered.clear();
    for (const event of events) this.#handlers.onEvent(event);
  }
}

/** Resolves once every path is armed; one that is absent is picked up when it appears. */
export async function startBeacons(
  file: string,
  handlers: BeaconHandlers,
  sources = new Sources(),
): Promise<Beacons> {
  const { beacons, warnings } = await sources.whenClosed(() => readBeacons(file, sources));
  for (const warning of warnings) handlers.onWarning(warning);
  const running = beacons.map((beacon) => new RunningBeacon(beacon, handlers));
  const close = async (): Promise<void> => {
    await Promise.all(running.map((beacon) => beacon.close()));
  };
  try {
    for (const beacon of running) await beacon.arm();
  } catch (error) {
    await close();
    throw error;
  }
  return {
    setStateRunActive(active: boolean): void {
      for (const beacon of running) beacon.setStateRunActive(active);
    },
    close,
  };
}

import { EventEmitter } from 'node:events';
import fs from 'node:fs';
import { relative } from 'node:path';
import { pathFromBytes, pathToBytes } from '../base/bytes.js';
import { childOf, nameOf, parentOf } from '../base/paths.js';
import { serialize } from '../base/serialize.js';
import type { FileChange } from '../watch/changes/types.js';
import type { ChangeWatcher } from '../watch/changes/watcher.js';
import { watchChanges } from '../watch/watch-changes.js';
import { Delays, type EventName } from './delays.js';
import { type ChokidarOptions, type FSWInstanceOptions, withDefaults } from './options.js';
import { Scope, type Target } from './scope.js';
import { statOf, toStats } from './stats.js';

/** What an `FSWatcher` emits. */
export interface FSWatcherEventMap {
  add: [path: string, stats?: fs.Stats];
  addDir: [path: string, stats?: fs.Stats];
  change: [path: string, stats?: fs.Stats];
  unlink: [path: string, stats?: fs.Stats];
  unlinkDir: [path: string, stats?: fs.Stats];
  all: [event: EventName, path: string, stats?: fs.Stats];
  raw: [event: 'rename' | 'change', name: string, details: { watchedPath: string }];
  ready: [];
  error: [error: unknown];
}

function toList(paths: unknown): string[] {
  const list: unknown[] = [paths].flat(Infinity);
  if (list.every((path) => typeof path === 'string')) return list;
  throw new TypeError(`Non-string among the paths to watch: ${list}`);
}

function namesIn(directory: string): string[] {
  try {
    return fs.readdirSync(pathToBytes(directory), 'buffer').map(pathFromBytes);
  } catch {
    return [];
  }
}

/** What lasts from the first `add` until `close`. */
interface Run {
  scope: Scope;
  changes?: ChangeWatcher;
  /** The calls of `add` that have not ended. */
  adding: number;
  isReady: boolean;
  /** The roots that have had their `addDir`, which a root above them must not repeat. */
  announced: Set<string>;
}

/** chokidar's watcher. All its paths share one `watchChanges`. */
export class FSWatcher extends EventEmitter<FSWatcherEventMap> {
  readonly options: FSWInstanceOptions;
  closed = false;
  readonly #delays: Delays;
  #run: Run | undefined;
  #closing: Promise<void> | undefined;

  constructor(options: ChokidarOptions = {}) {
    super();
    this.options = Object.freeze(withDefaults(options));
    this.#delays = new Delays(this.options, (...event) => this.#emit(...event));
  }

  /** Watches more files, directories or globs. */
  add(paths: string | readonly string[]): this {
    const list = toList(paths);
    this.closed = false;
    this.#closing = undefined;
    const scope = this.#run?.scope ?? new Scope(this.options);
    const run = this.#run ?? { scope, adding: 0, isReady: false, announced: new Set<string>() };
    this.#run = run;
    const earlier = new Set(scope.targets);
    const targets = list.flatMap((given) => scope.add(given) ?? []);
    run.adding++;
    void serialize(run, async () => {
      await this.#watch(run, targets, earlier).catch((error) => this.#fail(run, error));
      if (--run.adding > 0 || run.isReady || run !== this.#run) return;
      run.isReady = true;
      this.emit('ready');
    });
    return this;
  }

  /** Stops reporting these paths, and all that is below them. */
  unwatch(paths: string | readonly string[]): this {
    const run = this.#run;
    const roots = toList(paths).flatMap((given) => run?.scope.remove(given) ?? []);
    if (!run || roots.length === 0) return this;
    for (const root of roots) run.announced.delete(root);
    void serialize(run, () => run.changes?.remove(roots).catch((error) => this.#fail(run, error)));
    return this;
  }

  /** The names in each watched directory. They are read from the disk. */
  getWatched(): Record<string, string[]> {
    if (!this.#run) return {};
    const { scope, changes } = this.#run;
    const watched = new Map<string, Set<string>>();
    const namesOf = (directory: string): Set<string> => {
      const key = this.options.cwd ? relative(this.options.cwd, directory) || '.' : directory;
      return watched.get(key) ?? (watched.set(key, new Set()).get(key) as Set<string>);
    };
    const isWatched = (path: string): boolean =>
      !scope.isPruned(path, false) && scope.shown(path) !== undefined;
    for (const { root, filter } of scope.targets)
      if (!filter && statOf(root, false)) namesOf(parentOf(root)).add(nameOf(root));
    for (const directory of changes?.watched() ?? []) {
      const names = namesIn(directory).filter((name) => isWatched(childOf(directory, name)));
      if (names.length === 0 && !isWatched(directory)) continue;
      const listed = namesOf(directory);
      for (const name of names) listed.add(name);
    }
    return Object.fromEntries([...watched].map(([key, names]) => [key, [...names].sort()]));
  }

  /** Removes all listeners, and resolves when every watch is released. */
  close(): Promise<void> {
    const run = this.#run;
    this.#run = undefined;
    this.closed = true;
    this.#delays.clear();
    this.removeAllListeners();
    // The first ends a scan that is under way, and the second has a watcher that was still opening.
    void run?.changes?.close();
    this.#closing ??= run ? serialize(run, () => run.changes?.close()) : Promise.resolve();
    return this.#closing;
  }

  async #open(run: Run): Promise<ChangeWatcher> {
    const { followSymlinks, ignoreInitial, depth, usePolling, interval, persistent } = this.options;
    const changes = await watchChanges([], {
      ignore: (path, isDirectory) => run.scope.isPruned(path, isDirectory),
      allowMissing: true,
      moves: false,
      initial: !ignoreInitial,
      poll: usePolling ? 'always' : 'auto',
      pollMs: Math.max(interval, 1),
      coalesceMs: 5,
      followSymlinks: followSymlinks && 'any',
      depth,
      timeoutMs: Infinity,
    });
    changes.on('error', (error) => this.#fail(run, error));
    changes.on('changes', (batch) => {
      for (const change of batch) this.#report(run, change);
    });
    return persistent ? changes : changes.unref();
  }

  async #watch(run: Run, targets: Target[], earlier: Set<Target>): Promise<void> {
    if (run !== this.#run) return;
    run.changes ??= await this.#open(run);
    if (run !== this.#run) return;
    const { changes } = run;
    for (const { root, filter } of this.options.ignoreInitial ? [] : targets)
      if (!filter && !run.scope.isCoveredBy(earlier, root)) this.#announce(run, root);
    const roots = [...new Set(targets.map(({ root }) => root))];
    // A path that fails must not take the others with it.
    await changes.add(roots).catch(async () => {
      for (const root of roots) await changes.add(root).catch((error) => this.#fail(run, error));
    });
    // Once the watcher has left a path out, only a scan makes it ask again.
    if ([...earlier].some(({ filter }) => filter))
      for (const root of roots) await changes.rescan(root);
    if (!this.options.ignoreInitial) await changes.sync();
  }

  /** `watchChanges` reports what is in a directory that is a root, but not the directory. */
  #announce(run: Run, root: string): void {
    const stats = statOf(root, true);
    const shown = run.scope.shown(root);
    if (!stats?.isDirectory() || shown === undefined) return;
    run.announced.add(root);
    this.#emit('addDir', shown, stats);
  }

  #report(run: Run, { type, path, kind, stats }: FileChange): void {
    const shown = run === this.#run ? run.scope.shown(path) : undefined;
    if (shown === undefined) return;
    if (type === 'removed') run.announced.delete(path);
    else if (kind === 'directory' && (type === 'changed' || run.announced.has(path))) return;
    if (kind === 'symlink' && type === 'added' && !this.#admitsLink(run, path)) return;
    const watchedPath = parentOf(path);
    this.emit('raw', type === 'changed' ? 'change' : 'rename', nameOf(path), { watchedPath });
    const suffix = kind === 'directory' ? 'Dir' : '';
    const event =
      type === 'changed' ? 'change' : (`${type === 'added' ? 'add' : 'unlink'}${suffix}` as const);
    const full = stats && toStats(path, stats);
    if (run.isReady) this.#delays.push(event, shown, full);
    else this.#emit(event, shown, full);
  }

  /** A link to nowhere is left out, and one that would lead in a circle is an error. */
  #admitsLink(run: Run, path: string): boolean {
    if (!statOf(path, true)) return false;
    if (!this.options.followSymlinks) return true;
    this.#fail(run, Object.assign(new Error(`${path} can't be followed`), { code: 'ELOOP', path }));
    return false;
  }

  #emit(event: EventName, path: string, stats?: fs.Stats): void {
    const values: [string, fs.Stats?] = stats ? [path, stats] : [path];
    this.emit(event, ...values);
    this.emit('all', event, ...values);
  }

  #fail(run: Run, error: NodeJS.ErrnoException): void {
    const isDenied = error.code === 'EACCES' || error.code === 'EPERM';
    if (run !== this.#run || (isDenied && this.options.ignorePermissionErrors)) return;
    this.emit('error', error);
  }
}

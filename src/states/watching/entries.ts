// One inotify watcher for all the directories of a keeper, and one for its files.

import { type CallOptions, within } from '../../base/limits.js';
import type { WatchContext } from '../../engine/state.js';
import { automountUnder, isAutomount, isIndirect } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { liesOnRemote } from '../../host/table.js';
import type { WatchEvent, WatchEventType } from '../../watch/events.js';
import { readSettings } from '../../watch/options.js';
import { Watcher } from '../../watch/watcher.js';
import { Batches } from './batches.js';
import { ByPath } from './by-path.js';

export type EntryType = 'directory' | 'file';

// Writes to the files in a directory are none of its business, and must not wake us.
const OF_DIRECTORIES: WatchEventType[] = ['create', 'delete', 'attrib', 'moved_from', 'moved_to'];
const OF_FILES: WatchEventType[] = [...OF_DIRECTORIES, 'modify', 'close_write'];

// The longest that a path which hangs holds up those that are added with it.
const BATCH_PATIENCE_MS = 500;

export class EntryHub {
  readonly #roots = new ByPath<() => void>();
  /** The roots that are not armed yet. */
  readonly #arming = new Map<string, Promise<void>>();
  readonly #children = new ByPath<() => void>();
  /** Each gives whether its paths were added. */
  readonly #batches = new Batches((paths) => this.#addAll(paths));
  #watcher: Promise<Watcher> | undefined;

  constructor(
    private readonly type: EntryType,
    /** For states with `beneath`, whose looks decide which links count. */
    private readonly trustsAnyLink = false,
  ) {}

  async add(path: string, context: WatchContext, hint: () => void): Promise<() => Promise<void>> {
    if (!this.#roots.has(path)) this.#arming.set(path, this.#arm(path, context));
    this.#roots.add(path, hint);
    const remove = (): Promise<void> => this.#remove(path, hint);
    try {
      await this.#arming.get(path);
    } catch (error) {
      await remove();
      throw error;
    }
    this.#arming.delete(path);
    return remove;
  }

  async #remove(path: string, hint: () => void): Promise<void> {
    if (!this.#roots.delete(path, hint)) return;
    this.#arming.delete(path);
    await this.#watcher?.then((watcher) => watcher.remove(path)).catch(() => {});
  }

  /** For a name in a directory that was added. */
  listen(path: string, hint: () => void): () => void {
    this.#children.add(path, hint);
    return () => void this.#children.delete(path, hint);
  }

  async close(): Promise<void> {
    await (await this.#watcher)?.close();
  }

  async #open({ host }: CallOptions): Promise<Watcher> {
    const events = this.type === 'file' ? OF_FILES : OF_DIRECTORIES;
    const settings = readSettings({ events, recursive: false, allowMissing: true, host });
    const watcher = await Watcher.open([], {
      ...settings,
      passive: true,
      trustsAnyLink: this.trustsAnyLink,
    });
    watcher.on('events', (batch: WatchEvent[]) => {
      for (const { path } of batch) this.#hint(path);
    });
    return watcher.unref().on('error', ({ path = '' }) => this.#hint(path));
  }

  async #arm(path: string, { limits }: WatchContext): Promise<void> {
    // Nothing may come between opening the watcher and awaiting it, or its failure goes unhandled.
    const table = await mountsOf(limits).recent();
    const mount = table.containing(path);
    const placeholder = isAutomount(mount) ? mount : automountUnder(mount, table);
    // Even a passive watcher would have such a name mounted again whenever it expires.
    if (placeholder && isIndirect(placeholder) && placeholder.target !== path) return;
    this.#watcher ??= this.#open(limits).catch((error: unknown) => {
      this.#watcher = undefined;
      throw error;
    });
    const watcher = await this.#watcher;
    const addAlone = (): Promise<void> =>
      watcher.add(path, { signal: limits.signal, timeoutMs: limits.timeoutMs });
    // A network path is probed anyway, and a dead one must not use up the time for the look.
    if (liesOnRemote(path, table) || isAutomount(mount)) return void addAlone().catch(() => {});
    // A failed batch does not say which path is at fault.
    const adding = this.#batches.join(path, mount);
    if (!(await within(adding, `arming ${path}`, limits))) await addAlone();
  }

  async #addAll(paths: string[]): Promise<boolean> {
    try {
      const watcher = await this.#watcher;
      const wanted = paths.filter((path) => this.#roots.has(path));
      await watcher?.add(wanted, { timeoutMs: BATCH_PATIENCE_MS });
      return true;
    } catch {
      return false;
    }
  }

  #hint(path: string): void {
    for (const hint of this.#roots.at(path)) hint();
    for (const hint of this.#children.at(path)) hint();
  }
}

// One inotify watcher for all the directories of a keeper, and one for its files.

import { type CallOptions, nextTurn, within } from '../../base/limits.js';
import type { WatchContext } from '../../engine/state.js';
import { automountUnder, isAutomount, isIndirect } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { liesOnRemote, type Mount } from '../../host/table.js';
import type { WatchEvent, WatchEventType } from '../../watch/events.js';
import { readSettings } from '../../watch/options.js';
import { Watcher } from '../../watch/watcher.js';

export type EntryType = 'directory' | 'file';

// Writes to the files in a directory are none of its business, and must not wake us.
const OF_DIRECTORIES: WatchEventType[] = ['create', 'delete', 'attrib', 'moved_from', 'moved_to'];
const OF_FILES: WatchEventType[] = [...OF_DIRECTORIES, 'modify', 'close_write'];

interface Root {
  hints: Set<() => void>;
  armed: Promise<void>;
}

// The longest that a path which hangs holds up those that are added with it.
const BATCH_PATIENCE_MS = 500;
const PATHS_A_BATCH = 500;

interface Batch {
  paths: Set<string>;
  isAdded: Promise<boolean>;
}

export class EntryHub {
  /** What is about to be added, by the mount that it lies on. */
  readonly #batches = new Map<Mount | undefined, Batch>();
  readonly #roots = new Map<string, Root>();
  readonly #children = new Map<string, Set<() => void>>();
  #watcher: Promise<Watcher> | undefined;

  constructor(
    private readonly type: EntryType,
    /** For states with `beneath`, whose looks decide which links count. */
    private readonly trustsAnyLink = false,
  ) {}

  async add(path: string, context: WatchContext, hint: () => void): Promise<() => Promise<void>> {
    const root = this.#roots.get(path) ?? { hints: new Set(), armed: this.#arm(path, context) };
    this.#roots.set(path, root);
    root.hints.add(hint);
    const remove = async (): Promise<void> => {
      if (!root.hints.delete(hint) || root.hints.size > 0) return;
      this.#roots.delete(path);
      await this.#watcher?.then((watcher) => watcher.remove(path)).catch(() => {});
    };
    await root.armed.catch(async (error: unknown) => {
      await remove();
      throw error;
    });
    return remove;
  }

  /** For a name in a directory that was added. */
  listen(path: string, hint: () => void): () => void {
    const hints = this.#children.get(path) ?? new Set();
    this.#children.set(path, hints.add(hint));
    return () => void (hints.delete(hint) && hints.size === 0 && this.#children.delete(path));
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
    const table = await mountsOf(limits).all({ mayLag: true });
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
    const adding = this.#addWithOthers(path, mount, watcher);
    if (!(await within(adding, `arming ${path}`, limits))) await addAlone();
  }

  /** One request for the paths of a turn. */
  #addWithOthers(path: string, mount: Mount | undefined, watcher: Watcher): Promise<boolean> {
    const open = this.#batches.get(mount);
    if (open && open.paths.size < PATHS_A_BATCH) {
      open.paths.add(path);
      return open.isAdded;
    }
    const paths = new Set([path]);
    const send = (): Promise<void> => {
      if (this.#batches.get(mount)?.paths === paths) this.#batches.delete(mount);
      const wanted = [...paths].filter((one) => this.#roots.has(one));
      return watcher.add(wanted, { timeoutMs: BATCH_PATIENCE_MS });
    };
    const isAdded = nextTurn()
      .then(send)
      .then(
        () => true,
        () => false,
      );
    this.#batches.set(mount, { paths, isAdded });
    return isAdded;
  }

  #hint(path: string): void {
    for (const hint of this.#roots.get(path)?.hints ?? []) hint();
    for (const hint of this.#children.get(path) ?? []) hint();
  }
}

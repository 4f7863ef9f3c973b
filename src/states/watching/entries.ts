// One inotify watcher for all the directories of a keeper, and one for its files.
import type { WatchContext } from '../../engine/state.js';
import { liesOnRemote } from '../../mount/table.js';
import type { WatchEvent, WatchEventType } from '../../watch/events.js';
import { type Watcher, watch } from '../../watch/watcher.js';

export type EntryType = 'directory' | 'file';

// Writes to the files in a directory are none of its business, and must not wake us.
const OF_DIRECTORIES: WatchEventType[] = ['create', 'delete', 'attrib', 'moved_from', 'moved_to'];
const OF_FILES: WatchEventType[] = [...OF_DIRECTORIES, 'modify', 'close_write'];

interface Root {
  hints: Set<() => void>;
  armed: Promise<void>;
}

export class EntryHub {
  readonly #roots = new Map<string, Root>();
  #watcher: Promise<Watcher> | undefined;

  constructor(private readonly type: EntryType) {}

  async add(path: string, context: WatchContext): Promise<() => Promise<void>> {
    const root = this.#roots.get(path) ?? { hints: new Set(), armed: this.#arm(path, context) };
    const hint = (): void => context.hint();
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

  async close(): Promise<void> {
    await (await this.#watcher)?.close();
  }

  async #open(): Promise<Watcher> {
    const events = this.type === 'file' ? OF_FILES : OF_DIRECTORIES;
    const watcher = await watch([], { events, recursive: false, allowMissing: true });
    watcher.on('events', (batch: WatchEvent[]) => {
      for (const { path } of batch) this.#hint(path);
    });
    return watcher.on('error', ({ path = '' }) => this.#hint(path));
  }

  async #arm(path: string, { limits }: WatchContext): Promise<void> {
    this.#watcher ??= this.#open().catch((error: unknown) => {
      this.#watcher = undefined;
      throw error;
    });
    const adding = (await this.#watcher).add(path, {
      signal: limits.signal,
      timeoutMs: limits.timeoutMs,
    });
    // A network path is probed anyway, and a dead one must not use up the time for the look.
    if (liesOnRemote(path)) adding.catch(() => {});
    else await adding;
  }

  #hint(path: string): void {
    for (const hint of this.#roots.get(path)?.hints ?? []) hint();
  }
}

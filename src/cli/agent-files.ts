// Tells the agent when one of the files that it was loaded from has changed.
import { statSync } from 'node:fs';
import { HostStateError, messageOf } from '../base/errors.js';
import { anyPath } from '../base/fields.js';
import { pendingWork, serialize } from '../base/serialize.js';
import type { Sources } from '../sls/sources.js';
import type { WatchEvent } from '../watch/events.js';
import { type Watcher, watch } from '../watch/watcher.js';

// Long enough for an editor or a sync tool to finish with a set of files.
const SETTLE_MS = 200;
const RETRY_WATCH_MS = 5000;

function stampOf(path: string): number {
  try {
    return statSync(path).ctimeMs;
  } catch {
    return 0;
  }
}

export class SourceFiles {
  #watcher: Watcher | undefined;
  #paths = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  /** The files that held something at the last good load. */
  #filled = new Set<string>();
  #known = new Set<string>();
  #retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly onChange: () => void,
    private readonly warn: (message: string) => void,
  ) {}

  /** A failed `generate > file` leaves an empty file, which is valid, and would drop all that it said. */
  findEmptied(sources: Sources, accept: boolean): HostStateError | undefined {
    const emptied = sources.byContents().blank.filter((file) => this.#filled.has(file));
    if (accept) for (const file of emptied) this.#filled.delete(file);
    if (accept || emptied.length === 0) return undefined;
    const lines = emptied.map((file) => `${file} has become empty; if that is meant, send SIGHUP`);
    return new HostStateError('ERR_INVALID_STATE', lines.join('\n'));
  }

  /** Whether the last good load read this file, so that `findEmptied` has the say on it. */
  knows(file: string): boolean {
    return this.#known.has(file);
  }

  /** Watches exactly these. `readAt` is the wall-clock time at which reading them began. */
  follow(sources: Sources, readAt: number): Promise<void> {
    this.#filled = new Set(sources.byContents().filled);
    this.#known = sources.paths;
    const paths = new Set(
      [...sources.paths, ...sources.searched].map((file) => anyPath(file, 'file')),
    );
    const attempt = async (isFirst: boolean): Promise<void> => {
      clearTimeout(this.#retry);
      try {
        await this.#watch(paths, readAt);
      } catch (error) {
        if (isFirst)
          this.warn(
            `until the files can be watched, only SIGHUP will reload them: ${messageOf(error)}`,
          );
        this.#retry = setTimeout(() => serialize(this, () => attempt(false)), RETRY_WATCH_MS);
      }
    };
    return serialize(this, () => attempt(true));
  }

  async close(): Promise<void> {
    await pendingWork(this);
    clearTimeout(this.#retry);
    await this.#watcher?.close();
    clearTimeout(this.#timer);
  }

  async #watch(paths: Set<string>, readAt: number): Promise<void> {
    if (!this.#watcher) {
      const events = ['close_write', 'create', 'delete', 'moved_from', 'moved_to'] as const;
      this.#watcher = await watch([], {
        events,
        recursive: false,
        allowMissing: true,
        poll: 'never',
      });
      const counts = ({ path, isDirectory }: WatchEvent): boolean =>
        this.#paths.has(path) || path.endsWith('.sls') || isDirectory;
      this.#watcher.on('events', (batch) => batch.some(counts) && this.#changed());
    }
    const added = [...paths].filter((path) => !this.#paths.has(path));
    await this.#watcher.add(added);
    await this.#watcher.remove([...this.#paths].filter((path) => !paths.has(path)));
    this.#paths = paths;
    // It may have been written between being read and being watched. Stamps lag by up to a tick.
    if (added.some((path) => stampOf(path) > readAt - 10)) this.#changed();
  }

  #changed(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.onChange, SETTLE_MS);
  }
}

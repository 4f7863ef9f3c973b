// Tells the agent when one of the files that it was loaded from has changed.
import { anyPath } from '../fields.js';
import { type Watcher, watch } from '../watch/watcher.js';

// Long enough for an editor or a sync tool to finish with a set of files.
const SETTLE_MS = 200;

function stampOf(path: string): number {
  try {
    return process.getBuiltinModule('node:fs').statSync(path).ctimeMs;
  } catch {
    return 0;
  }
}

export class SourceFiles {
  #watcher: Watcher | undefined;
  #paths = new Set<string>();
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly onChange: () => void) {}

  /** Watches exactly these. `readAt` is the wall-clock time at which reading them began. */
  async follow(files: string[], readAt: number): Promise<void> {
    const paths = new Set(files.map((file) => anyPath(file, 'file')));
    if (!this.#watcher) {
      const events = ['close_write', 'create', 'delete', 'moved_from', 'moved_to'] as const;
      this.#watcher = await watch([], { events, recursive: false, allowMissing: true });
      this.#watcher.on('events', () => this.#changed());
    }
    const added = [...paths].filter((path) => !this.#paths.has(path));
    await this.#watcher.add(added);
    await this.#watcher.remove([...this.#paths].filter((path) => !paths.has(path)));
    this.#paths = paths;
    // It may have been written between being read and being watched. Stamps lag by up to a tick.
    if (added.some((path) => stampOf(path) > readAt - 10)) this.#changed();
  }

  async close(): Promise<void> {
    await this.#watcher?.close();
    clearTimeout(this.#timer);
  }

  #changed(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.onChange, SETTLE_MS);
  }
}

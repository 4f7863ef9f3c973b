// The file for node_exporter's textfile collector.
import { messageOf } from '../base/errors.js';
import { serializeShared } from '../base/serialize.js';
import { replaceFile } from '../fs/contents.js';

const WRITE_GAP_MS = 500;

/** Replaces the file atomically, at most twice a second, and only when its text has changed. */
export class MetricsFile {
  #written = '';
  #problem = '';
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly path: string,
    private readonly render: () => string,
    private readonly warn: (message: string) => void,
  ) {}

  refreshSoon(): void {
    this.#timer ??= setTimeout(() => void this.flush(), WRITE_GAP_MS);
  }

  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return serializeShared(this, () => this.#write());
  }

  async #write(): Promise<void> {
    const contents = this.render();
    if (contents === this.#written) return;
    try {
      await replaceFile(this.path, { contents, mode: 0o644 });
      this.#written = contents;
      this.#problem = '';
    } catch (error) {
      const problem = `can't write the metrics to ${this.path}: ${messageOf(error)}`;
      if (problem !== this.#problem) this.warn(problem);
      this.#problem = problem;
    }
  }
}

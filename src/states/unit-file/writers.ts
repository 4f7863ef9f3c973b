// The `unitFile` states that may be about to write. The others wait for them, and all share one reload.
import { type CallOptions, Deadline, within } from '../../base/limits.js';
import type { RunContext } from '../../engine/state.js';

// A state that is stopped between its look and its write never leaves.
const LONGEST_WAIT_MS = 5000;

class Writers {
  readonly #paths = new Set<string>();
  readonly #waiting: (() => void)[] = [];

  enter(path: string): void {
    this.#paths.add(path);
  }

  leave(path: string): void {
    this.#paths.delete(path);
    if (this.#paths.size === 0) this.#release();
  }

  async idle(limits: CallOptions): Promise<void> {
    const timeoutMs = Math.min(LONGEST_WAIT_MS, Deadline.from(limits).timeoutMs / 4);
    const released = new Promise<void>((resolve) => this.#waiting.push(resolve));
    if (this.#paths.size === 0) this.#release();
    await within(released, 'waiting for other unit files', { timeoutMs }).catch(() => {
      this.#paths.clear();
      this.#release();
    });
  }

  // A turn later, so that the last writer is among them, and a state that starts next is waited for.
  #release(): void {
    setImmediate(() => {
      if (this.#paths.size === 0) for (const resolve of this.#waiting.splice(0)) resolve();
    });
  }
}

export function writersOf(context: RunContext): Writers {
  return context.shared('writers of unit files', () => new Writers());
}

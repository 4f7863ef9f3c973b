// Removes the run records of mounts and files that are gone. `runDir` is memory, and a program
// whose states come and go would fill it.
import { type CallOptions, Deadline, now } from '../base/limits.js';
import { serializeShared } from '../base/serialize.js';
import type { StateContext } from '../engine/state.js';
import { staleSecrets } from './file/secrets.js';
import { staleMounts } from './mounted/record.js';
import { type StaleRule, sweepRecords } from './run-records.js';

const SWEEP_LIMIT_MS = 30_000;
const LAST_SWEEP_LIMIT_MS = 5000;
const SHORTEST_REST_MS = 1000;
const REST_PER_SWEEP = 20;

/** For a state that has removed or unmounted what was at and below `path`. */
export function sweepAfterRun(rule: StaleRule, path: string, context: StateContext): void {
  const key = `sweeping the records of ${rule.kind}`;
  const paths = context.shared(key, (): string[] => []);
  paths.push(path);
  context.afterRun(key, (limits) =>
    sweepRecords(rule, { runDir: context.runDir, limits }, paths.splice(0)).catch(() => {}),
  );
}

/** For a keeper. What it no longer keeps, another program may remove at any later time. */
export class RecordSweeper {
  #timer: NodeJS.Timeout | undefined;
  #restMs = SHORTEST_REST_MS;
  #isNeeded = false;
  readonly #closing = new AbortController();

  constructor(private readonly run: CallOptions & { runDir: string; dryRun: boolean }) {}

  onDropped(): void {
    this.#isNeeded = !this.run.dryRun;
    this.sweepSoon();
  }

  sweepSoon(): void {
    const { signal } = this.#closing;
    if (!this.#isNeeded || signal.aborted) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      void serializeShared(this, () => this.#sweep({ signal, timeoutMs: SWEEP_LIMIT_MS }));
    }, this.#restMs).unref();
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    this.#closing.abort();
    if (this.#isNeeded) await this.#sweep({ timeoutMs: LAST_SWEEP_LIMIT_MS });
  }

  async #sweep(options: CallOptions): Promise<void> {
    const { runDir, host } = this.run;
    const startedAt = now();
    const context = { runDir, limits: new Deadline({ ...options, host }) };
    await Promise.allSettled(
      [staleMounts, staleSecrets].map((rule) => sweepRecords(rule, context)),
    );
    this.#restMs = Math.max(SHORTEST_REST_MS, (now() - startedAt) * REST_PER_SWEEP);
  }
}

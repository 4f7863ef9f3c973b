// The file for node_exporter's textfile collector.
import { messageOf } from '../base/errors.js';
import { serializeShared } from '../base/serialize.js';
import { formatMetrics } from '../engine/metrics.js';
import { isConverged, type KeptStatus } from '../engine/record.js';
import { replaceFile } from '../fs/contents.js';

const WRITE_GAP_MS = 500;

/** `aliveAt` is undefined once the agent has stopped. One that is killed can't say so, but its heartbeat ages. */
export function agentMetrics(
  states: KeptStatus[],
  filesAreValid: boolean,
  aliveAt: number | undefined,
): string {
  const gauge = (name: string, help: string, value: number): string =>
    `# HELP hoststate_${name} ${help}\n# TYPE hoststate_${name} gauge\nhoststate_${name} ${value}\n`;
  const isRunning = aliveAt !== undefined;
  const converged = isRunning && states.every(isConverged);
  return (
    formatMetrics({ converged, paused: false, states }, filesAreValid) +
    gauge('running', 'Whether the agent has not been stopped.', Number(isRunning)) +
    gauge(
      'heartbeat_timestamp_seconds',
      'When the agent last was alive.',
      Math.floor((aliveAt ?? Date.now()) / 1000),
    )
  );
}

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

// An agent's pauses, some of which end by themselves.

import { onLimit } from '../../base/limits.js';
import type { Keeper } from '../../engine/keeper.js';
import type { AgentLog } from '../agent-log.js';

/** An id of undefined stands for all states. */
export class Pauses {
  readonly #timed = new Map<string | undefined, { until: number; cancel(): void }>();

  constructor(
    private readonly keeper: Keeper,
    private readonly log: AgentLog,
    private readonly onChange: () => void,
  ) {}

  until(id: string | undefined): number | undefined {
    return this.#timed.get(id)?.until;
  }

  pause(id: string | undefined, forMs: number | undefined): void {
    this.keeper.pause(id);
    this.#cancel(id);
    this.#report('paused', id);
    if (forMs === undefined) return;
    const cancel = onLimit({ timeoutMs: forMs }, () => this.#expire(id));
    this.#timed.set(id, { until: Date.now() + forMs, cancel });
  }

  resume(id: string | undefined): void {
    const renamed = this.keeper.status().states.filter((state) => state.id === id);
    this.keeper.resume(id);
    if (id === undefined) this.cancelTimers();
    else
      for (const one of [id, ...renamed.map(({ pausedAs }) => pausedAs ?? id)]) this.#cancel(one);
    this.#report('resumed', id);
  }

  cancelTimers(): void {
    for (const id of this.#timed.keys()) this.#cancel(id);
  }

  #report(type: 'paused' | 'resumed', id: string | undefined): void {
    const { states } = this.keeper.status();
    const staying =
      type === 'resumed' && id === undefined ? states.filter(({ paused }) => paused) : [];
    this.log.pause(
      type,
      id,
      staying.map((state) => state.id),
    );
    this.onChange();
  }

  #cancel(id: string | undefined): void {
    this.#timed.get(id)?.cancel();
    this.#timed.delete(id);
  }

  #expire(id: string | undefined): void {
    this.#timed.delete(id);
    if (id === undefined) this.keeper.resumeUnnamed();
    else this.keeper.resume(id);
    this.#report('resumed', id);
  }
}

// A keeper does not look at what is paused, so what it last saw of that may be long untrue.
import { type ApplyOptions, apply } from '../../apply.js';
import { now } from '../../base/limits.js';
import type { KeptStatus } from '../../engine/record.js';
import type { StateResult } from '../../engine/report.js';
import { relate, type State } from '../../engine/state.js';

const LOOK_MS = 5000;
const SHORTEST_REST_MS = 1000;
const REST_PER_LOOK = 10;

/** The results of a dry run. */
type Looks = ReadonlyMap<string, StateResult>;

const keyOf = ({ id, kind, name }: KeptStatus | StateResult): string => `${id} ${kind} ${name}`;

export async function look(
  states: readonly State[],
  options: ApplyOptions,
  waitMs = LOOK_MS,
): Promise<Looks> {
  // Out of the files' order, so that one which hangs hides no other.
  const unordered = states.map((state) => relate(state, { after: [] }));
  const timeout = AbortSignal.timeout(Math.ceil(Math.min(waitMs, LOOK_MS)));
  const signal = options.signal ? AbortSignal.any([timeout, options.signal]) : timeout;
  const { results } = await apply(unordered, { ...options, dryRun: true, signal });
  return new Map(results.map((result) => [keyOf(result), result]));
}

export function withLooks(kept: KeptStatus[], looks: Looks | undefined): KeptStatus[] {
  return kept.map((state) => {
    const result = looks?.get(keyOf(state));
    const isNews =
      result && (state.paused || (result.status === 'would-change' && result.kind !== 'test'));
    return isNews ? { ...state, status: result.status, result } : state;
  });
}

/** For the metrics: looks again and again while `paused` gives states. */
export class DriftWatch {
  looks: Looks | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isRunning = false;

  constructor(
    private readonly paused: () => readonly State[] | undefined,
    private readonly options: ApplyOptions & { signal: AbortSignal },
    private readonly onChange: () => void,
  ) {
    options.signal.addEventListener('abort', () => clearTimeout(this.#timer));
  }

  /** A pause may have begun or ended. */
  update(): void {
    if (!this.paused()) this.looks = undefined;
    else if (!this.#isRunning) void this.#look();
  }

  async #look(): Promise<void> {
    const [states, startedAt] = [this.paused(), now()];
    this.#isRunning = states !== undefined;
    if (!states) return;
    const looks = await look(states, this.options).catch(() => this.looks);
    if (this.options.signal.aborted) return;
    this.looks = this.paused() && looks;
    this.onChange();
    const restMs = Math.max(SHORTEST_REST_MS, (now() - startedAt) * REST_PER_LOOK);
    this.#timer = setTimeout(() => void this.#look(), restMs);
  }
}

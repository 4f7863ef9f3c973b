// The watches of one list of states. Each is armed just before its state's first look.
import { messageOf } from '../errors.js';
import { formatDuration, repeat, within } from '../limits.js';
import { SessionContext } from './context.js';
import type { Session } from './session.js';
import type { State, StateContext, WatchContext } from './state.js';

type Disarm = () => unknown;

class ArmingContext extends SessionContext implements WatchContext {
  constructor(
    session: Session,
    state: State,
    readonly probeIntervalMs: number,
    readonly hint: () => void,
  ) {
    super(session, state, false);
  }
}

export class Watches {
  readonly #armed = new Map<State, Promise<Disarm | undefined>>();
  /** States whose watch could not be armed. They are polled until it can. */
  readonly #blind = new Set<State>();
  readonly #stopPolling: () => void;
  #closed = false;

  constructor(
    private readonly session: Session,
    private readonly probeIntervalMs: number,
    private readonly hint: (key: string) => void,
  ) {
    this.#stopPolling = repeat(probeIntervalMs, () => {
      for (const { key } of this.#blind) hint(key);
    });
  }

  arm(state: State, { warn }: StateContext): Promise<void> | undefined {
    const { definition, wanted, key } = state;
    if (!definition.watch || this.#closed || this.#armed.has(state)) return undefined;
    const context = new ArmingContext(this.session, state, this.probeIntervalMs, () =>
      this.hint(key),
    );
    this.#blind.delete(state);
    const arming = (async () => definition.watch?.(wanted, context))().catch((error: unknown) => {
      this.#armed.delete(state);
      this.#blind.add(state);
      warn(
        `it can't be watched, so it is looked at every ${formatDuration(this.probeIntervalMs)}: ${messageOf(error)}`,
      );
      return undefined;
    });
    this.#armed.set(state, arming);
    return arming.then(() => {});
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#stopPolling();
    const disarming = [...this.#armed.values()].map(async (arming) => (await arming)?.());
    this.#armed.clear();
    // One that is stuck is disarmed whenever it returns.
    await within(Promise.allSettled(disarming), 'disarming', { timeoutMs: 1000 }).catch(() => {});
  }
}

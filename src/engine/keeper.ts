import type { EventEmitter } from 'node:events';
import { HostStateError } from '../base/errors.js';
import { EventStream } from '../base/event-stream.js';
import {
  type Field,
  type Fields,
  invalidField,
  milliseconds,
  nearestWord,
  text,
  withDefault,
} from '../base/fields.js';
import { type CallOptions, nextTurn, onLimit, repeat, within } from '../base/limits.js';
import { callListener } from '../base/listener.js';
import { serialize } from '../base/serialize.js';
import type { BackoffSettings } from './backoff.js';
import { Graph } from './graph.js';
import { Pauses } from './pauses.js';
import type { Plugin } from './plugin.js';
import { Reconciler } from './reconciler.js';
import { isConverged, type KeptStatus, type StateRecord } from './record.js';
import type { Report, StateResult } from './report.js';
import { countOrInfinity, Session, type Settings } from './session.js';
import { PIECE } from './slices.js';
import { listOfStates, type RunContext, type State, type StateRef, stateRefs } from './state.js';

/** How a keeper's states are doing. */
export interface KeeperStatus {
  /** Every state was as declared at its last look, or was waiting. */
  converged: boolean;
  paused: boolean;
  states: KeptStatus[];
}

/** What a keeper emits, and with what. */
export interface KeeperEvents {
  /** A state changed or failed, or ended otherwise than before. A look that finds nothing is silent. */
  result: StateResult;
  /** A state has begun to flap; this is its last repair. */
  flapping: StateResult;
  /** True when the keeper begins to change the host, and false when it has stopped. */
  acting: boolean;
  /** `status()`, whenever it differs in more than the time until a retry. */
  status: KeeperStatus;
}

export interface KeeperSettings extends BackoffSettings {
  probeIntervalMs: number;
  fullPassMs: number;
}

const interval: Field<number> = (value, name) => {
  if (value === 0) throw invalidField(name, 'must be more than 0');
  return milliseconds(value, name);
};

export const keeperFields: Fields<KeeperSettings> = {
  probeIntervalMs: withDefault(interval, 10_000),
  fullPassMs: withDefault(interval, 300_000),
  retryMs: withDefault(interval, 250),
  maxRetryMs: withDefault(interval, 60_000),
  flapLimit: withDefault(countOrInfinity, 10),
};

/** What a keeper needs to know of the host. */
export interface KeeperHost {
  newPlugin(): Plugin;
  /** Removes what was stored for states that are no longer kept. */
  sweeper: { onDropped(): void; sweepSoon(): void; close(): Promise<void> };
  isShuttingDown(context: RunContext & { limits: CallOptions }): Promise<boolean>;
  /** Calls `close` when the host closes, unless the returned function is called first. */
  onClose(close: () => unknown): () => void;
}

// Past this, a consumer that lags gets only the last result of each state.
const MAX_QUEUED = 1000;
const FLAP_CHECK_MS = 1000;

function lastOfEachState(results: StateResult[]): StateResult[] {
  if (results.length <= MAX_QUEUED) return results;
  return [...new Map(results.map((result) => [`${result.kind} ${result.id}`, result])).values()];
}

/** Keeps states converged until it is closed. Get one from `keep`. */
export class Keeper extends EventStream<
  StateResult,
  { [Name in keyof KeeperEvents]: [KeeperEvents[Name]] } & { close: [] }
> {
  readonly #host: KeeperHost;
  readonly #session: Session;
  readonly #reconciler: Reconciler;
  readonly #abort = new AbortController();
  readonly #stopTimers: (() => void)[];
  #acts = 0;
  #onActsEnded: (() => void) | undefined;
  #updates = 0;
  #report: Report | undefined;
  readonly #pauses = new Pauses();
  /** The lists that wait for their turn. */
  readonly #coming = new Set<readonly State[]>();
  readonly #leaveHost: () => void;
  /** The status that its listeners know. */
  #told: string | undefined;
  #isStatusDue = false;
  #flapTimer: NodeJS.Timeout | undefined;

  private constructor(settings: Settings & KeeperSettings, host: KeeperHost) {
    super({ event: 'result', merge: lastOfEachState, listenerFailure: 'warning' });
    this.#host = host;
    this.#session = new Session(
      { ...settings, signal: this.#abort.signal },
      {
        beforeLook: (state, context) => this.#reconciler.arm(state, context),
        async beforeAct(context) {
          if (!(await host.isShuttingDown(context))) return;
          throw new HostStateError('ERR_SHUTTING_DOWN', 'not repaired: the host is shutting down');
        },
        onActing: (isActing) => this.#countAct(isActing),
      },
    );
    this.#reconciler = new Reconciler(new Graph(host.newPlugin()), this.#session, settings, {
      pauses: this.#pauses,
      onDropped: () => host.sweeper.onDropped(),
      onNews: (result) =>
        setImmediate(() => {
          callListener(settings.onResult, result);
          this.push(result);
        }),
      onFlapping: (result) => setImmediate(() => this.deliver('flapping', result)),
      onUpdate: () => this.#tellStatusSoon(),
    });
    (this as EventEmitter).on('newListener', (event) => {
      if (event === 'status' && this.listenerCount('status') === 0) this.#takeNewStatus();
    });
    this.#leaveHost = host.onClose(() => this.close());
    this.#stopTimers = [
      repeat(settings.fullPassMs, () => {
        host.sweeper.sweepSoon();
        for (const record of this.#reconciler.records) {
          if (!record.fullPassSkips?.some((condition) => condition()))
            this.#reconciler.hint(record);
        }
      }),
      onLimit(
        { signal: settings.signal, timeoutMs: Number.POSITIVE_INFINITY },
        () => void this.close(),
      ),
    ];
  }

  /** @internal */
  static async start(
    states: readonly State[],
    settings: Settings & KeeperSettings,
    host: KeeperHost,
  ): Promise<[Keeper, Promise<Report>]> {
    const graph = new Graph(host.newPlugin());
    await graph.fill(states);
    if (states.length > PIECE) await nextTurn();
    const keeper = new Keeper(settings, host).ref();
    const firstPass = keeper.#replace(graph);
    if (settings.signal?.aborted) void keeper.close();
    return [keeper, firstPass];
  }

  /** The first pass over the list that `keep` or the last `update` was given. */
  get report(): Report {
    return this.#report as Report;
  }

  /** What is known now. It looks at nothing. */
  status(): KeeperStatus {
    const paused = this.#pauses.isAllPaused;
    const states = this.#reconciler.records.map((record) => record.describe(paused));
    return { converged: states.every(isConverged), paused, states };
  }

  /**
   * Keeps these states in place of the old ones, and resolves to the first pass over them. An
   * invalid list rejects, and the old one stays in force. A state that is dropped is not undone,
   * but has ended by then.
   */
  async update(states: State | readonly State[]): Promise<Report> {
    const graph = new Graph(this.#host.newPlugin());
    const list = Array.isArray(states) ? [...states] : listOfStates(states);
    return this.#inTurn(list, async () => {
      await graph.fill(list);
      if (list.length > PIECE) await nextTurn();
      return () => this.#replace(graph);
    });
  }

  /**
   * Keeps these states too, and resolves to a report of them alone. If they do not go with those
   * that are kept, it rejects and changes nothing.
   */
  async add(states: State | readonly State[]): Promise<Report> {
    const list = [states].flat();
    const report = await this.#inTurn(list, async () => {
      const nodes = await this.#reconciler.prepare(list);
      return () => this.#reconciler.add(nodes);
    });
    await nextTurn();
    this.dropUnclaimed();
    return report;
  }

  /**
   * Stops keeping these states, and resolves once nothing of theirs is under way. It undoes
   * nothing. If one is not kept, or one that stays refers to it, it rejects and changes nothing.
   */
  async remove(states: StateRef | readonly StateRef[]): Promise<void> {
    const refs = [states].flat();
    await this.#inTurn([], () => () => {
      const records = stateRefs(refs, 'states').flatMap((ref) => this.#find(ref));
      return this.#reconciler.remove(new Set(records));
    });
    await nextTurn();
  }

  /**
   * Stops checking one state, and those that need it; without an id, all. Once it has returned, no
   * change begins. A pause outlives `update`, also if the state gets another id or is away for a while.
   */
  pause(id?: string): void {
    if (id === undefined) this.#pauses.isAllPaused = true;
    else {
      const isComing = [...this.#coming].some((list) => list.some((state) => state?.id === id));
      if (!isComing && !this.#pauses.has(id)) this.#withId(id);
      this.#pauses.add(id);
    }
    this.#reconciler.applyPauses();
  }

  /** Undoes `pause(id)`, or without an id every pause, and checks at once. */
  resume(id?: string): void {
    const { records } = this.#reconciler;
    const isDropped =
      id !== undefined && this.#pauses.has(id) && !records.some(({ node }) => node.state.id === id);
    const resumed = id === undefined ? records : isDropped ? [] : this.#withId(id);
    if (id === undefined) this.#pauses.isAllPaused = false;
    this.#pauses.delete(id);
    for (const record of resumed) {
      if (record.pausedAs !== undefined) this.#pauses.delete(record.pausedAs);
      record.resetBackoff();
    }
    this.#reconciler.applyPauses();
    for (const record of resumed) this.#reconciler.hint(record);
  }

  /** @internal Undoes only `pause()` without an id. */
  resumeUnnamed(): void {
    this.#pauses.isAllPaused = false;
    this.#tellStatusSoon();
    for (const record of this.#reconciler.records) this.#reconciler.hint(record);
  }

  /** @internal Lets the changes that are under way end, starts no more, and undoes nothing. */
  protected async stop(): Promise<void> {
    for (const stop of this.#stopTimers) stop();
    clearTimeout(this.#flapTimer);
    const cycles = this.#reconciler.stop();
    await new Promise<void>((resolve) => {
      this.#onActsEnded = resolve;
      if (this.#acts === 0) resolve();
    });
    // Their second looks get a moment, so that the last changes are reported as they ended.
    const looks = Promise.all([cycles, ...this.#session.abandoned.values()]);
    await within(looks, 'closing', { timeoutMs: 200 }).catch(() => {});
    this.#abort.abort();
    await cycles;
    await this.#reconciler.close();
    await this.#session.close();
    await this.#host.sweeper.close();
    this.#leaveHost();
    await nextTurn();
  }

  async #replace(graph: Graph): Promise<Report> {
    const update = ++this.#updates;
    const report = await this.#reconciler.replace(graph);
    if (update === this.#updates) this.#report = report;
    // The results of this pass go out first, so a listener added afterwards hears only later ones.
    await nextTurn();
    this.dropUnclaimed();
    return report;
  }

  #refuseIfClosed(): void {
    if (this.isClosed) throw new HostStateError('ERR_CLOSED', 'this keeper is closed');
  }

  /**
   * Changes of the list are made in the order that they were asked for. `prepare` gives the change,
   * and the next one does not wait for the pass that this begins.
   */
  async #inTurn<T>(
    coming: readonly State[],
    prepare: () => Promise<() => Promise<T>> | (() => Promise<T>),
  ): Promise<T> {
    this.#refuseIfClosed();
    if (Array.isArray(coming)) this.#coming.add(coming);
    const [ending] = await serialize(this, async (): Promise<[Promise<T>]> => {
      try {
        const change = await prepare();
        this.#refuseIfClosed();
        return [change()];
      } finally {
        this.#coming.delete(coming);
      }
    });
    return ending;
  }

  #find(ref: StateRef): StateRecord | StateRecord[] {
    if (typeof ref === 'string') return this.#reconciler.find(ref) ?? this.#withId(ref);
    return this.#reconciler.find(ref.key) ?? this.#refuseUnknown(ref.id);
  }

  #withId(id: string): StateRecord[] {
    const records = this.#reconciler.records.filter(({ node }) => node.state.id === id);
    return records.length > 0 ? records : this.#refuseUnknown(text(id, 'id'));
  }

  #refuseUnknown(id: string): never {
    const states = this.#reconciler.records.map(({ node }) => node.state);
    const ids = states.map((state) => state.id);
    const nearest = states.find(({ name }) => name === id)?.id ?? nearestWord(id, ids);
    const help = nearest ? `; did you mean "${nearest}"?` : '';
    throw invalidField('id', `"${id}" is not among the states${help}`);
  }

  #takeNewStatus(): KeeperStatus | undefined {
    const status = this.status();
    const before = this.#told;
    this.#told = JSON.stringify(status, (key, value: unknown) =>
      key === 'retryInMs' || typeof value === 'bigint' ? undefined : value,
    );
    clearTimeout(this.#flapTimer);
    // Flapping ends with time alone.
    if (status.states.some(({ flapping }) => flapping))
      this.#flapTimer = setTimeout(() => this.#tellStatusSoon(), FLAP_CHECK_MS).unref();
    return this.#told === before ? undefined : status;
  }

  #tellStatusSoon(): void {
    if (this.#isStatusDue || this.listenerCount('status') === 0) return;
    this.#isStatusDue = true;
    setImmediate(() => {
      this.#isStatusDue = false;
      const status = this.isClosed ? undefined : this.#takeNewStatus();
      if (status) this.deliver('status', status);
    });
  }

  // `acting` is of no use once the change has been made, so it is not put off.
  #countAct(begins: boolean): void {
    this.#acts += begins ? 1 : -1;
    if (this.#acts !== (begins ? 1 : 0)) return;
    this.deliver('acting', begins);
    if (!begins) this.#onActsEnded?.();
  }
}

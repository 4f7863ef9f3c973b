import { HostStateError } from '../errors.js';
import {
  callback,
  type Field,
  type Fields,
  invalidField,
  milliseconds,
  nearestWord,
  oneOf,
  readFields,
  text,
  withDefault,
} from '../fields.js';
import { onLimit, repeat, within } from '../limits.js';
import { Graph } from './graph.js';
import type { KeptStatus } from './kept.js';
import type { Node } from './node.js';
import type { PaceOptions, PaceSettings } from './pace.js';
import { Patrol } from './patrol.js';
import type { Report, StateResult } from './report.js';
import {
  type ApplyOptions,
  callListener,
  countOrInfinity,
  Session,
  type Settings,
  settingsFields,
} from './session.js';
import type { RunContext, State, StateContext } from './state.js';
import { Watches } from './watches.js';

/** The options of `keep`. Aborting `signal` closes the keeper. */
export interface KeepOptions extends ApplyOptions, PaceOptions {
  /** How often network mounts are probed, since going stale has no event. 10 seconds by default. */
  probeIntervalMs?: number | undefined;
  /** How often every state is looked at, whatever the events say. 5 minutes by default. */
  fullPassMs?: number | undefined;
}

/** How a keeper's states are doing. */
export interface KeeperStatus {
  /** Every state was as declared at its last look. */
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
}

type KeepSettings = Settings & PaceSettings & { probeIntervalMs: number; fullPassMs: number };

const interval: Field<number> = (value, name) => {
  if (value === 0) throw invalidField(name, 'must be more than 0');
  return milliseconds(value, name);
};

const keepFields: Fields<KeepSettings> = {
  ...settingsFields,
  probeIntervalMs: withDefault(interval, 10_000),
  fullPassMs: withDefault(interval, 300_000),
  retryMs: withDefault(interval, 250),
  maxRetryMs: withDefault(interval, 60_000),
  flapLimit: withDefault(countOrInfinity, 10),
};

const eventName = oneOf('result', 'flapping', 'acting');

/** Keeps states converged until it is closed. Get one from `keep`. */
export class Keeper implements AsyncDisposable {
  readonly #settings: KeepSettings;
  readonly #session: Session;
  readonly #abort = new AbortController();
  readonly #listeners = new Map<string, Set<(value: never) => unknown>>();
  readonly #acts = new Set<Promise<void>>();
  readonly #stopTimers: (() => void)[];
  #patrol: Patrol;
  #watches: Watches;
  #report: Report | undefined;
  #paused = false;
  #closing: Promise<void> | undefined;

  private constructor(
    graph: Graph,
    settings: KeepSettings,
    isShuttingDown: (context: RunContext) => Promise<boolean>,
  ) {
    this.#settings = settings;
    this.#session = new Session(
      { ...settings, signal: this.#abort.signal },
      {
        beforeLook: (state, context) => this.#watches.arm(state, context),
        around: async (act, context) => this.#act(act, context, await isShuttingDown(context)),
      },
    );
    [this.#patrol, this.#watches] = this.#begin(graph);
    this.#stopTimers = [
      repeat(settings.fullPassMs, () => this.#hint(this.#patrol.graph.states)),
      onLimit(
        { signal: settings.signal, timeoutMs: Number.POSITIVE_INFINITY },
        () => void this.close(),
      ),
    ];
    if (settings.signal?.aborted) this.#patrol.stop();
  }

  /** @internal */
  static start(
    states: readonly State[],
    options: KeepOptions,
    isShuttingDown: (context: RunContext) => Promise<boolean>,
  ): [Keeper, Promise<Report>] {
    const keeper = new Keeper(new Graph(states), readFields(options, keepFields), isShuttingDown);
    return [keeper, keeper.#finishPass(keeper.#patrol)];
  }

  /** The first pass over the present list of states. */
  get report(): Report {
    return this.#report as Report;
  }

  /** Listeners are called on a later turn and never awaited; one that fails is a process warning. */
  on<Name extends keyof KeeperEvents>(
    event: Name,
    listener: (value: KeeperEvents[Name]) => unknown,
  ): this {
    const listeners = this.#listeners.get(eventName(event, 'event')) ?? new Set();
    this.#listeners.set(event, listeners.add(callback(listener, 'listener')));
    return this;
  }

  /** Removes a listener. */
  off<Name extends keyof KeeperEvents>(
    event: Name,
    listener: (value: KeeperEvents[Name]) => unknown,
  ): this {
    this.#listeners.get(event)?.delete(listener);
    return this;
  }

  /** What is known now. It looks at nothing. */
  status(): KeeperStatus {
    const patrol = this.#patrol;
    const states = patrol.graph.states.map((node) =>
      patrol.keptOf(node).describe(node.state, this.#paused),
    );
    const converged = states.every(({ status }) => status === 'unchanged' || status === 'changed');
    return { converged, paused: this.#paused, states };
  }

  /**
   * Keeps these states in place of the old ones, and resolves to the first pass over them. An
   * invalid list rejects, and the old one stays in force. A state that is dropped is not undone.
   */
  async update(states: readonly State[]): Promise<Report> {
    if (this.#closing) throw new HostStateError('ERR_CLOSED', 'this keeper is closed');
    const graph = new Graph(states);
    const [patrol, watches] = [this.#patrol, this.#watches];
    patrol.stop();
    [this.#patrol, this.#watches] = this.#begin(graph, patrol);
    // The old watches stay until the new ones are armed, so that no shared watcher is torn down.
    return this.#finishPass(this.#patrol).finally(() => watches.close());
  }

  /** Stops looking at one state, and at those that need it; without an id, at all. */
  pause(id?: string): void {
    if (id === undefined) this.#paused = true;
    else for (const node of this.#find(id)) this.#patrol.keptOf(node).paused = true;
  }

  /** Undoes `pause(id)`, or without an id every pause, and looks at once. */
  resume(id?: string): void {
    const nodes = id === undefined ? this.#patrol.graph.states : this.#find(id);
    if (id === undefined) this.#paused = false;
    for (const kept of nodes.map((node) => this.#patrol.keptOf(node))) {
      kept.paused = false;
      kept.pace.forgive();
      kept.cancelTimer();
    }
    this.#hint(nodes);
  }

  /** Lets the changes that are under way end, starts no more, and undoes nothing. */
  close(): Promise<void> {
    this.#closing ??= this.#shutDown();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #shutDown(): Promise<void> {
    for (const stop of this.#stopTimers) stop();
    this.#patrol.stop();
    await Promise.allSettled(this.#acts);
    // Their second looks get a moment, so that the last changes are reported as they ended.
    await within(Promise.all(this.#session.inFlight.values()), 'closing', { timeoutMs: 200 }).catch(
      () => {},
    );
    this.#abort.abort();
    await this.#watches.close();
    await this.#session.close();
    await new Promise((resolve) => setImmediate(resolve));
  }

  #begin(graph: Graph, earlier?: Patrol): [Patrol, Watches] {
    const owner = {
      isPaused: () => this.#paused,
      onNews: (result: StateResult) => this.#emit('result', result),
      onFlapping: (result: StateResult) => this.#emit('flapping', result),
    };
    const hint = (key: string): void => {
      const node = this.#patrol.graph.find(key);
      if (node) this.#patrol.hint(node);
    };
    return [
      new Patrol(graph, this.#session, this.#settings, owner, earlier),
      new Watches(this.#session, this.#settings.probeIntervalMs, hint),
    ];
  }

  async #finishPass(patrol: Patrol): Promise<Report> {
    const report = await patrol.firstPass;
    if (patrol === this.#patrol) this.#report = report;
    // The results of this pass go out first, so a listener added afterwards hears only later ones.
    await new Promise((resolve) => setImmediate(resolve));
    return report;
  }

  #hint(nodes: readonly Node[]): void {
    for (const node of nodes) this.#patrol.hint(node);
  }

  #find(id: string): Node[] {
    const { states } = this.#patrol.graph;
    const nodes = states.filter(({ state }) => state.id === id);
    if (nodes.length > 0) return nodes;
    const nearest = nearestWord(
      text(id, 'id'),
      states.map(({ state }) => state.id),
    );
    throw invalidField(
      'id',
      `"${id}" is not among the states${nearest ? `; did you mean "${nearest}"?` : ''}`,
    );
  }

  async #act(
    act: () => Promise<void>,
    { limits }: StateContext,
    isShuttingDown: boolean,
  ): Promise<void> {
    if (isShuttingDown || this.#closing) {
      throw new HostStateError(
        'ERR_SHUTTING_DOWN',
        `not repaired: the ${isShuttingDown ? 'host is shutting down' : 'keeper is closing'}`,
      );
    }
    const acting = Promise.resolve().then(act);
    // One that never returns counts only until its timeout.
    const counted: Promise<void> = within(acting, 'a change', limits)
      .catch(() => {})
      .then(() => {
        this.#acts.delete(counted);
        if (this.#acts.size === 0) this.#emit('acting', false);
      });
    this.#acts.add(counted);
    if (this.#acts.size === 1) this.#emit('acting', true);
    return acting;
  }

  #emit<Name extends keyof KeeperEvents>(event: Name, value: KeeperEvents[Name]): void {
    const deliver = (): void => {
      if (event === 'result') callListener(this.#settings.onResult, value as StateResult);
      for (const listener of this.#listeners.get(event) ?? [])
        callListener(listener, value as never);
    };
    // `acting` is of no use once the change has been made.
    if (event === 'acting') deliver();
    else setImmediate(deliver);
  }
}

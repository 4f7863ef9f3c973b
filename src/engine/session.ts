// What lasts for one `apply` or `keep`: its options, and the resources its states share.

import { messageOf } from '../base/errors.js';
import {
  anyPath,
  boolean,
  callback,
  callFields,
  type Field,
  type Fields,
  integer,
  optional,
  withDefault,
} from '../base/fields.js';
import {
  type Backlog,
  type CallOptions,
  DEFAULT_TIMEOUT_MS,
  Deadline,
  now,
  within,
} from '../base/limits.js';
import { pendingWork, serialize } from '../base/serialize.js';
import type { StateResult } from './report.js';
import type { State, StateContext } from './state.js';

/** The options of a run that the engine itself reads. */
export interface Settings extends CallOptions {
  dryRun: boolean;
  concurrency: number | undefined;
  runDir: string;
  onResult: ((result: StateResult) => void) | undefined;
  onStart: ((state: Pick<State, 'id' | 'kind' | 'name'>) => void) | undefined;
}

export const countOrInfinity: Field<number> = (value, name) =>
  value === Number.POSITIVE_INFINITY ? value : integer(1)(value, name);

export const settingsFields: Fields<Settings> = {
  ...callFields,
  dryRun: withDefault(boolean, false),
  concurrency: optional(countOrInfinity),
  runDir: withDefault(anyPath, '/run/hoststate'),
  onResult: optional(callback<Settings['onResult']>),
  onStart: optional(callback<Settings['onStart']>),
};

// The least part of its timeout that a state gets: all but a millisecond of 30 seconds.
const SHARED_LIMITS = 1 - 1 / 30_000;

interface Deferred {
  work(limits: CallOptions): Promise<void>;
  warn(warning: string): void;
}

/** What `keep` adds around each cycle. */
export interface Supervisor {
  beforeLook(state: State, context: StateContext): Promise<unknown> | undefined;
  /** Rejects if nothing may be changed now. */
  beforeAct(context: StateContext): Promise<void>;
  /** Called as a cycle begins its steps, and as it ends them or is given up on. */
  onActing(isActing: boolean): void;
}

export class Session {
  /** By state key, the cycles that were given up on and have not returned. */
  readonly abandoned = new Map<string, Promise<unknown>>();
  readonly backlog: Backlog = { movedAt: Number.NEGATIVE_INFINITY };
  readonly #resources = new Map<string, unknown>();
  readonly #closers: (() => unknown)[] = [];
  readonly #deferred = new Map<string, Deferred>();
  #lastLimits: Deadline | undefined;

  constructor(
    readonly settings: Settings,
    readonly supervisor?: Supervisor,
  ) {}

  /** Starts the clock for one cycle of `state`, or for arming its watch. */
  limitsFor(state: State, time = now()): Deadline {
    const { settings, backlog } = this;
    const timeoutMs = state.timeoutMs ?? settings.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const { signal, host } = settings;
    const { beneath } = state;
    if (beneath) return new Deadline({ signal, timeoutMs }, { host, beneath }, backlog);
    const last = this.#lastLimits;
    // Limits cost about as much to make as a look, so states that start together share them.
    if (last?.totalMs === timeoutMs && last.endsAt >= time + timeoutMs * SHARED_LIMITS) return last;
    this.#lastLimits = new Deadline({ signal, timeoutMs }, settings, backlog);
    return this.#lastLimits;
  }

  shared<T>(key: string, make: () => T, close?: (resource: T) => unknown): T {
    if (this.#resources.has(key)) return this.#resources.get(key) as T;
    const resource = make();
    this.#resources.set(key, resource);
    if (close) this.#closers.push(() => close(resource));
    return resource;
  }

  defer(key: string, deferred: Deferred): void {
    this.#deferred.set(key, deferred);
  }

  /** Runs what states left for after the run. An abort does not cancel it: it is owed. */
  runDeferred(): Promise<void> | undefined {
    if (this.#deferred.size === 0) return pendingWork(this);
    return serialize(this, () => this.#runDeferred());
  }

  async #runDeferred(): Promise<void> {
    for (const [key, { work, warn }] of this.#deferred) {
      this.#deferred.delete(key);
      const limits = new Deadline({ timeoutMs: this.settings.timeoutMs }, this.settings);
      try {
        await within(Promise.resolve(work(limits)), key, limits);
      } catch (error) {
        warn(messageOf(error));
      }
    }
  }

  async close(): Promise<void> {
    await this.runDeferred();
    for (const close of this.#closers.splice(0).reverse()) {
      const closing = Promise.resolve().then(close);
      // The results stand, whether or not a connection closes cleanly.
      await within(closing, 'closing', { timeoutMs: this.settings.timeoutMs }).catch(() => {});
    }
  }
}

// What lasts for one `apply` or `keep`: its options, and the resources its states share.
import { messageOf } from '../errors.js';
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
} from '../fields.js';
import { type CallOptions, Deadline, within } from '../limits.js';
import { nearest, parentOf } from '../paths.js';
import type { StateResult } from './report.js';
import type { Forecast, Place, State, StateContext } from './state.js';

/** The options of `apply`. `timeoutMs` is the limit for each state. */
export interface ApplyOptions extends CallOptions {
  /** Look and plan, but change nothing. */
  dryRun?: boolean | undefined;
  /** The most states at work at once. By default 32, and more while those are stuck. */
  concurrency?: number | undefined;
  /** Run `canMount` before a new mount. True by default. */
  preflight?: boolean | undefined;
  /** The file that `persist` edits. `/etc/fstab` by default. */
  fstab?: string | undefined;
  /** Where to keep what must outlive the process. `/run/hoststate` by default. */
  runDir?: string | undefined;
  /** Called as each state ends, and again if a mount made it do more. */
  onResult?: ((result: StateResult) => void) | undefined;
  /** Called as each state begins. */
  onStart?: ((state: Pick<State, 'id' | 'kind' | 'name'>) => void) | undefined;
}

export type Settings = ApplyOptions & {
  dryRun: boolean;
  preflight: boolean;
  fstab: string;
  runDir: string;
};

export const countOrInfinity: Field<number> = (value, name) =>
  value === Number.POSITIVE_INFINITY ? value : integer(1)(value, name);

export const settingsFields: Fields<Settings> = {
  ...callFields,
  dryRun: withDefault(boolean, false),
  concurrency: optional(countOrInfinity),
  preflight: withDefault(boolean, true),
  fstab: withDefault(anyPath, '/etc/fstab'),
  runDir: withDefault(anyPath, '/run/hoststate'),
  onResult: optional(callback<ApplyOptions['onResult']>),
  onStart: optional(callback<ApplyOptions['onStart']>),
};

/** Calls a user's listener, whose failure must not leave a run half done. */
export function callListener<T>(listener: ((value: T) => unknown) | undefined, value: T): void {
  const warn = (error: unknown): void =>
    process.emitWarning(`a hoststate listener failed: ${messageOf(error)}`);
  try {
    const returned = listener?.(value);
    if (returned instanceof Promise) returned.catch(warn);
  } catch (error) {
    warn(error);
  }
}

export class DryRunForecast implements Forecast {
  readonly paths = new Set<string>();
  readonly #supplied = new Set<string>();
  readonly #covered = new Set<string>();

  supplies(path: string): boolean {
    return this.#supplied.has(path);
  }

  covers(path: string): boolean {
    return this.#covered.size > 0 && !!nearest(path, (at) => this.#covered.has(at) || undefined);
  }

  add({ path, role }: Place, coversPath: boolean): void {
    this.paths.add(path);
    if (coversPath) this.#covered.add(path);
    if (role === 'unmount') return;
    for (let at = path; !this.#supplied.has(at); at = parentOf(at)) this.#supplied.add(at);
  }

  /** Under `keep`, for a state that is looked at again. */
  remove({ path }: Place): void {
    for (const set of [this.paths, this.#supplied, this.#covered]) set.delete(path);
  }
}

interface Deferred {
  work(limits: CallOptions): Promise<void>;
  warn(warning: string): void;
}

/** What `keep` adds around each cycle. */
export interface Supervisor {
  beforeLook(state: State, context: StateContext): Promise<void> | undefined;
  /** Runs `act`, or rejects if nothing may be changed now. */
  around(act: () => Promise<void>, context: StateContext): Promise<void>;
}

export class Session {
  readonly forecast = new DryRunForecast();
  /** By state key, the cycles that have not returned, abandoned ones included. */
  readonly inFlight = new Map<string, Promise<unknown>>();
  readonly #resources = new Map<string, unknown>();
  readonly #closers: (() => unknown)[] = [];
  readonly #deferred = new Map<string, Deferred>();

  constructor(
    readonly settings: Settings,
    readonly supervisor?: Supervisor,
  ) {}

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
  async runDeferred(): Promise<void> {
    for (const [key, { work, warn }] of this.#deferred) {
      this.#deferred.delete(key);
      const limits = new Deadline({ timeoutMs: this.settings.timeoutMs });
      await within(work(limits), key, limits).catch((error: unknown) => warn(messageOf(error)));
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

import { type CallOptions, Deadline } from '../limits.js';
import type { Session } from './session.js';
import type { Forecast, RunContext, State, StateContext, StateRef, Step } from './state.js';

export class SessionContext implements RunContext {
  readonly dryRun: boolean;
  readonly preflight: boolean;
  readonly fstab: string;
  readonly runDir: string;
  readonly limits: Deadline;

  constructor(
    protected readonly session: Session,
    state: State,
    readonly repairing: boolean,
  ) {
    const { settings } = session;
    this.dryRun = settings.dryRun;
    this.preflight = settings.preflight;
    this.fstab = settings.fstab;
    this.runDir = settings.runDir;
    const timeoutMs = state.timeoutMs ?? settings.timeoutMs;
    this.limits = new Deadline({ signal: settings.signal, timeoutMs });
  }

  shared<T>(key: string, make: () => T, close?: (resource: T) => unknown): T {
    return this.session.shared(key, make, close);
  }
}

/** Why a cycle runs. */
export interface Occasion {
  since: number;
  repairing: boolean;
  recovering: boolean;
  mountAbove: string | undefined;
  /** The keys of the triggers that have changed. */
  fired: ReadonlySet<string> | undefined;
}

export class CycleContext extends SessionContext implements StateContext {
  readonly id: string;
  readonly since: number;
  readonly recovering: boolean;
  readonly forecast: Forecast;
  readonly mountAbove: string | undefined;
  readonly done: Step[] = [];
  readonly #fired: ReadonlySet<string> | undefined;
  realPath: string | undefined;

  constructor(
    session: Session,
    state: State,
    occasion: Occasion,
    readonly warn: (warning: string) => void,
  ) {
    super(session, state, occasion.repairing);
    this.id = state.id;
    this.since = occasion.since;
    this.recovering = occasion.recovering;
    this.forecast = session.forecast;
    this.mountAbove = occasion.mountAbove;
    this.#fired = occasion.fired;
  }

  changed(trigger: StateRef): boolean {
    return this.#fired?.has(typeof trigger === 'string' ? trigger : trigger.key) ?? false;
  }

  resolvedTo(path: string): void {
    this.realPath = path;
  }

  afterRun(key: string, work: (limits: CallOptions) => Promise<void>): void {
    this.session.defer(key, { work, warn: this.warn });
  }
}

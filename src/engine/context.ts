// The engine's part of what a state is given. The plug-in adds the rest.
import type { CallOptions, Deadline } from '../base/limits.js';
import type { Session } from './session.js';
import { keyOf, type StateContext, type StateRef, type Step } from './state.js';

export class SessionContext {
  readonly dryRun: boolean;
  readonly runDir: string;

  constructor(
    protected readonly session: Session,
    public limits: Deadline,
    readonly repairing: boolean,
  ) {
    this.dryRun = session.settings.dryRun;
    this.runDir = session.settings.runDir;
  }

  get isKept(): boolean {
    return this.session.supervisor !== undefined;
  }

  shared<T>(key: string, make: () => T, close?: (resource: T) => unknown): T {
    return this.session.shared(key, make, close);
  }
}

/** What the context of a cycle is made from. */
export interface CycleInput
  extends Pick<StateContext, 'warn' | 'uninterrupted' | 'record' | 'statesOf'> {
  session: Session;
  id: string;
  limits: Deadline;
  since: number;
  repairing: boolean;
  recovering: boolean;
  /** The keys of the triggers that have changed. */
  fired: ReadonlySet<string> | undefined;
}

export class CycleContext extends SessionContext {
  readonly id: string;
  readonly recovering: boolean;
  readonly warn: StateContext['warn'];
  readonly uninterrupted: StateContext['uninterrupted'];
  readonly record: StateContext['record'];
  readonly statesOf: StateContext['statesOf'];
  since: number;
  done: Step[] = [];
  readonly #fired: ReadonlySet<string> | undefined;

  constructor(input: CycleInput) {
    super(input.session, input.limits, input.repairing);
    this.id = input.id;
    this.since = input.since;
    this.recovering = input.recovering;
    this.warn = input.warn;
    this.uninterrupted = input.uninterrupted;
    this.record = input.record;
    this.statesOf = input.statesOf;
    this.#fired = input.fired;
  }

  changed(trigger: StateRef): boolean {
    return this.#fired?.has(keyOf(trigger)) ?? false;
  }

  afterRun(key: string, work: (limits: CallOptions) => Promise<void>): void {
    this.session.defer(key, { work, warn: this.warn });
  }
}

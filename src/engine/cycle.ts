// One state's cycle: observe, plan, act, observe again.
import { HostStateError, hasCode, isRaced, messageOf } from '../base/errors.js';
import {
  abortError,
  DEFAULT_TIMEOUT_MS,
  Deadline,
  now,
  onLimit,
  pause,
  timeoutError,
} from '../base/limits.js';
import { channels, trace } from '../base/trace.js';
import type { CycleContext, CycleInput } from './context.js';
import type { Node } from './node.js';
import type { Hindrance, Peek, Plugin } from './plugin.js';
import { describeError, resultOf, type StateResult } from './report.js';
import type { Session } from './session.js';
import type { Change, Plan, State, StateContext, Step } from './state.js';

// A state's own timeout error says more than ours, so it gets this long to arrive.
const GRACE_MS = 1000;
const LONGEST_RACE_PAUSE_MS = 100;

/** A cycle that is not over: `requisite` must be looked at, and then the state again. */
export interface Retry {
  requisite: State;
  limits: Deadline;
  races: number;
}

export interface CycleStart extends Pick<CycleInput, 'since' | 'repairing' | 'fired' | 'statesOf'> {
  startedAt: number;
  /** What it continues. */
  retry: Retry | undefined;
  /** Always called once, at the latest just after the state's timeout if `arm` was called. */
  finish(cycle: Cycle): void;
}

function describeSteps(steps: Step[]): string {
  const show = (value: unknown): string => JSON.stringify(value) ?? 'nothing';
  return steps
    .flatMap(
      ({ action, changes }) =>
        changes?.map(({ field, from, to }) => `${field} is ${show(from)}, not ${show(to)}`) ??
        action,
    )
    .join('; ');
}

function isThenable(value: unknown): boolean {
  return typeof (value as Partial<PromiseLike<unknown>> | undefined)?.then === 'function';
}

export function firesTriggers(steps: readonly Step[]): boolean {
  return steps.some((step) => step.effects?.triggers !== false);
}

export class Cycle {
  readonly context: CycleContext & StateContext;
  readonly result: StateResult;
  /** The steps that were done or, in a dry run, would be. */
  readonly steps: Step[] = [];
  /** The node's, when it began. */
  readonly subject: string | undefined;
  error: unknown;
  retry: Retry | undefined;
  hindrance: Hindrance | undefined;
  isCancelled = false;
  hasBegunSteps = false;
  wasInterrupted = false;
  endedAt = 0;
  readonly #input: CycleInput;
  /** What the step at work has done so far. */
  #partial: Change[] = [];
  #hasActed = false;
  #isWaiting = false;
  /** Under `keep`, stops its steps. */
  #interruption: AbortController | undefined;
  #isActing = false;
  #hasEnded = false;
  #disarm: (() => void) | undefined;
  #onReturn: (() => void) | undefined;
  #traceEnd: ((outcome: string) => void) | undefined;
  #onEnd: (() => void)[] | undefined;

  constructor(
    readonly node: Node,
    private readonly plugin: Plugin,
    private readonly session: Session,
    readonly start: CycleStart,
  ) {
    const { state } = node;
    this.subject = node.subject;
    this.result = resultOf(state, 'unchanged');
    this.#input = {
      session,
      id: state.id,
      limits: start.retry?.limits ?? session.limitsFor(state, start.startedAt),
      since: start.since,
      repairing: start.repairing,
      recovering: node.main !== undefined,
      fired: start.fired,
      statesOf: start.statesOf,
      record: (...changes) => void this.#partial.push(...changes),
      warn: (warning) => {
        if (!this.result.warnings.includes(warning)) this.result.warnings.push(warning);
      },
      uninterrupted: async (work) => {
        this.#stopAtLimit(`${this.#what} was stopped before it began a change`);
        this.#renewLimits();
        return work(this.context.limits);
      },
    };
    this.context = plugin.contextFor(node, this.#input);
  }

  run(): void {
    if (channels.state.hasSubscribers)
      this.#traceEnd = trace(channels.state, this.node.state.id, this.#what);
    this.#converge().then(
      () => this.#returned(),
      (error: unknown) => this.#returned({ error }),
    );
  }

  /** Starts to watch the limits. A cycle that ends before the event loop turns needs no timer. */
  arm(): void {
    if (this.#hasEnded || this.#disarm) return;
    const { signal, timeoutMs } = this.context.limits;
    this.#disarm = onLimit({ signal, timeoutMs: timeoutMs + GRACE_MS }, () => this.#abandon());
  }

  /** Ends it now if it has only looked, and else lets its steps end. Resolves at its end. */
  async cancel(): Promise<void> {
    this.isCancelled = true;
    if (!this.hasBegunSteps) this.#abandon();
    if (this.#hasEnded) return;
    await new Promise<void>((resolve) => {
      this.#onEnd = [...(this.#onEnd ?? []), resolve];
    });
  }

  /** As `cancel`, but it begins no further syscall, unless that is `uninterrupted`. */
  interrupt(): void {
    void this.cancel();
    if (!this.#isActing) return;
    this.wasInterrupted = true;
    this.#interruption?.abort();
  }

  get #what(): string {
    return `${this.node.state.kind} ${this.node.state.name}`;
  }

  // Its code can't be stopped, so the next cycle of the state waits for that to return.
  #abandon(): void {
    if (this.#hasEnded) return;
    const { key } = this.node.state;
    const { abandoned } = this.session;
    const own = new Promise<void>((resolve) => {
      this.#onReturn = resolve;
    });
    const returned: Promise<unknown> = Promise.all([abandoned.get(key), own]).then(
      () => abandoned.get(key) === returned && abandoned.delete(key),
    );
    abandoned.set(key, returned);
    this.#end({ error: this.#limitError() });
  }

  #returned(failure?: { error: unknown }): void {
    this.#onReturn?.();
    if (!this.#hasEnded) this.#end(failure);
  }

  #end(failure?: { error: unknown }): void {
    this.#hasEnded = true;
    this.#disarm?.();
    this.#setActing(false);
    const { result } = this;
    if (failure) {
      this.error = failure.error;
      this.#keepPartial();
      const { skipOn = [] } = this.node.state;
      result.status = hasCode(failure.error, 'ERR_SHUTTING_DOWN', ...skipOn) ? 'skipped' : 'failed';
      result.error = describeError(failure.error);
      if (this.wasInterrupted && result.error.code === 'ERR_ABORTED') {
        const message =
          'it was paused during a change; a syscall that had begun may have taken effect';
        Object.assign(result, {
          status: 'skipped',
          error: { code: 'ERR_PAUSED', message, retryable: true },
        });
      }
      result.comment = result.error.message;
    } else if (this.#isWaiting && !(this.context.dryRun && this.steps.length > 0)) {
      result.status = 'waiting';
    } else if (this.steps.length > 0) {
      result.status = this.context.dryRun ? 'would-change' : 'changed';
    }
    this.endedAt = now();
    result.durationMs = this.endedAt - this.start.startedAt;
    this.#traceEnd?.(result.error ? `${result.status} (${result.error.code})` : result.status);
    this.start.finish(this);
    if (this.#onEnd) for (const resolve of this.#onEnd) resolve();
  }

  #setActing(isActing: boolean): void {
    if (isActing === this.#isActing) return;
    this.#isActing = isActing;
    this.session.supervisor?.onActing(isActing);
  }

  #holdTo(limits: Deadline): void {
    this.#disarm?.();
    this.#disarm = undefined;
    this.context.limits = limits;
    this.arm();
  }

  #renewLimits(): void {
    const { limits } = this.#input;
    this.#holdTo(new Deadline({ timeoutMs: Math.max(DEFAULT_TIMEOUT_MS, limits.totalMs) }, limits));
  }

  #limitError(): HostStateError {
    const { limits } = this.context;
    const { signal } = limits;
    return signal?.aborted ? abortError(this.#what, signal) : timeoutError(this.#what, limits);
  }

  // A cycle that was given up on must neither act nor touch the result that was reported.
  #stopIfEnded(): void {
    if (this.#hasEnded || this.context.limits.signal?.aborted) throw this.#limitError();
  }

  /** For where nothing is under way, so that the outcome is known. */
  #stopAtLimit(message: string): void {
    const { signal, timeoutMs } = this.context.limits;
    if (this.#hasEnded || signal?.aborted || timeoutMs === 0)
      throw this.#limitError().explain(message);
  }

  #plan(observed: unknown): Plan {
    this.#stopIfEnded();
    const { definition, wanted, kind } = this.node.state;
    const planned = definition.plan(wanted, observed, this.context);
    this.#isWaiting = !!(planned as Plan | undefined)?.isWaiting;
    if (Array.isArray(planned)) return { steps: planned };
    if (!Array.isArray(planned?.steps)) {
      const message = `the plan of ${kind} must return a list of steps, or { steps }`;
      throw new HostStateError('ERR_INVALID_STATE', message);
    }
    for (const warning of planned.warnings ?? []) this.context.warn(warning);
    return planned;
  }

  async #converge(): Promise<void> {
    const { context } = this;
    const { state } = this.node;
    this.#stopIfEnded();
    const { abandoned } = this.session;
    const earlier = abandoned.size > 0 && abandoned.get(state.key);
    const arming = this.session.supervisor?.beforeLook(state, context);
    if (earlier || arming) {
      await Promise.all([earlier, arming]);
      this.#stopIfEnded();
    }

    const asking = this.plugin.hindranceOf(this.node, undefined, this.#peek);
    if (asking && (await this.#isHindered(asking))) return;

    for (let races = this.start.retry?.races ?? 0; ; races++) {
      try {
        return await this.#attempt();
      } catch (error) {
        this.#keepPartial();
        if (context.dryRun && this.#foresee(error)) return;
        const requisite = this.plugin.requisiteFor(this.node, error)?.state;
        if (!isRaced(error) && !requisite) throw error;
        await this.#pauseAfter(error, races);
        if (requisite) {
          this.retry = { requisite, limits: this.#input.limits, races: races + 1 };
          return;
        }
        // Kinds tell the second check by `done`, and this is a first check again.
        if (!this.#hasActed) context.done = [];
        context.since = now();
      }
    }
  }

  async #attempt(): Promise<void> {
    const { context } = this;
    const { definition, wanted, name } = this.node.state;
    while (!this.#hasActed) {
      const looking = definition.observe(wanted, context);
      const observed = isThenable(looking) ? await looking : looking;
      const { steps, comment = '', isPartial } = this.#plan(observed);
      if (comment || context.done.length === 0) this.result.comment = comment;
      const isFirst = steps.length > 0 && context.done.length === 0;
      const asking = isFirst && this.plugin.hindranceOf(this.node, steps, this.#peek);
      if (asking && (await this.#isHindered(asking))) return;
      if (context.dryRun) return void (steps.length > 0 ? this.#record(steps) : this.#foresee());
      if (steps.length === 0) return;
      await this.#act(steps);
      this.#hasActed = !isPartial;
      context.since = now();
    }
    const remaining = this.#plan(await definition.observe(wanted, context)).steps;
    if (remaining.length === 0) return;
    const message = `${name} still differs after the change: ${describeSteps(remaining)}`;
    throw new HostStateError('ERR_NOT_CONVERGED', message, { retryable: true });
  }

  async #isHindered(asking: Promise<Hindrance | undefined>): Promise<boolean> {
    const hindrance = await asking;
    this.#stopIfEnded();
    if (!hindrance) return false;
    this.hindrance = hindrance;
    this.#isWaiting = !!hindrance.waitsFor;
    this.result.comment = hindrance.comment;
    if (hindrance.warning) this.context.warn(hindrance.warning);
    return true;
  }

  readonly #peek: Peek = async (other) => {
    const { definition, wanted, id } = other.state;
    const own = { id, fired: undefined, record: () => {}, warn: () => {} };
    const context = this.plugin.contextFor(other, { ...this.#input, ...own });
    try {
      const planned = definition.plan(wanted, await definition.observe(wanted, context), context);
      const { steps, isWaiting }: Plan = Array.isArray(planned) ? { steps: planned } : planned;
      return isWaiting ? undefined : steps;
    } catch {
      // Its own check meets that again, and reports it.
      return undefined;
    }
  };

  #foresee(error?: unknown): boolean {
    const reason = this.#hasEnded ? undefined : this.plugin.foresee(this.node, error);
    if (reason === undefined) return false;
    this.result.comment = `it would be checked once ${reason}`;
    this.#record([{ action: 'foresee' }]);
    return true;
  }

  // With jitter, so that two processes which collide do not keep colliding.
  async #pauseAfter(race: unknown, races: number): Promise<void> {
    const { limits } = this.#input;
    const longestMs = Math.min(2 ** (races + 1), LONGEST_RACE_PAUSE_MS);
    // A check with no time left would only time out, and the race says more than that.
    if (
      this.#hasEnded ||
      this.wasInterrupted ||
      limits.signal?.aborted ||
      limits.timeoutMs < longestMs * 2
    )
      throw race;
    this.#holdTo(limits);
    await pause(longestMs * Math.random(), limits.signal);
    if (this.isCancelled || limits.timeoutMs === 0) throw race;
    this.#stopIfEnded();
  }

  #keepPartial(): void {
    if (this.#partial.length === 0 || this.result.error) return;
    this.#record([{ action: 'part of a step', changes: this.#partial }]);
    this.#partial = [];
  }

  #record(steps: readonly Step[]): void {
    for (const step of steps) {
      this.steps.push(step);
      for (const change of step.changes ?? []) this.result.changes.push(change);
    }
  }

  async #act(steps: Step[]): Promise<void> {
    const { context } = this;
    const { definition, wanted } = this.node.state;
    const { supervisor } = this.session;
    await supervisor?.beforeAct(context);
    this.#stopIfEnded();
    if (this.isCancelled) throw abortError(this.#what, undefined);
    // A keeper that closes lets steps end, so they need no signal of its own.
    if (supervisor) this.#interruption = new AbortController();
    const { limits: own } = this.#input;
    const limits = this.#interruption ? own.withSignal(this.#interruption.signal) : own;
    if (supervisor) this.#holdTo(limits);
    this.hasBegunSteps = true;
    this.#setActing(true);
    const retractions = firesTriggers(steps) ? await this.#tellSubscribers() : [];
    const retract = (): Promise<unknown> => Promise.allSettled(retractions.map((undo) => undo()));
    try {
      for (const step of steps) {
        if (context.limits !== limits) {
          this.#holdTo(limits);
          this.#stopAtLimit(`${this.#what} was stopped before its step "${step.action}"`);
        }
        this.#stopIfEnded();
        await definition.act(wanted, step, context);
        if (this.#hasEnded) throw this.#limitError();
        this.#partial = [];
        context.done.push(step);
        if (!step.changedNothing) this.#record([step]);
      }
      if (this.steps.length === 0) await retract();
      // What could not be interrupted gets its second look too.
      if (context.limits !== limits) this.#renewLimits();
      else if (limits !== own) this.#holdTo(own);
    } catch (error) {
      const changedNothing =
        context.done.length + this.#partial.length === 0 &&
        !hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED');
      if (changedNothing) await retract();
      throw error;
    } finally {
      this.#setActing(false);
    }
  }

  async #tellSubscribers(): Promise<(() => Promise<void>)[]> {
    const retractions: (() => Promise<void>)[] = [];
    for (const subscriber of this.node.subscribers()) {
      const { state } = subscriber;
      if (!state.definition.beforeTrigger) continue;
      const context = this.plugin.contextFor(subscriber, {
        ...this.#input,
        id: state.id,
        limits: this.session.limitsFor(state),
        recovering: false,
        fired: undefined,
      });
      try {
        const retract = await state.definition.beforeTrigger(
          state.wanted,
          this.node.state,
          context,
        );
        if (retract) retractions.push(retract);
      } catch (error) {
        context.warn(`could not record what "${state.id}" will owe: ${messageOf(error)}`);
      }
    }
    return retractions;
  }
}

// One state's cycle: observe, plan, act, observe again.
import { HostStateError, hasCode, messageOf } from '../errors.js';
import { abortError, now, onLimit, timeoutError } from '../limits.js';
import { CycleContext, type Occasion } from './context.js';
import type { Node } from './node.js';
import { describeError, resultOf, type StateResult } from './report.js';
import type { Session } from './session.js';
import type { Plan, State, Step } from './state.js';

// A state's own timeout error says more than ours, so it gets this long to arrive.
const GRACE_MS = 1000;

export interface CycleOutcome {
  result: StateResult;
  realPath: string | undefined;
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

class Cycle {
  readonly #state: State;
  readonly #context: CycleContext;
  readonly #result: StateResult;
  #ended = false;

  constructor(
    private readonly node: Node,
    private readonly session: Session,
    private readonly occasion: Occasion,
  ) {
    this.#state = node.state;
    this.#result = resultOf(node.state, 'unchanged');
    this.#context = new CycleContext(session, node.state, occasion, (warning) => {
      if (!this.#result.warnings.includes(warning)) this.#result.warnings.push(warning);
    });
  }

  run(finish: (outcome: CycleOutcome) => void): void {
    const start = now();
    const { key } = this.#state;
    const { limits } = this.#context;
    const { inFlight } = this.session;
    const end = (failure?: { error: unknown }): void => {
      if (this.#ended) return;
      this.#ended = true;
      disarm();
      const result = this.#result;
      if (failure) {
        result.status = hasCode(failure.error, 'ERR_SHUTTING_DOWN') ? 'skipped' : 'failed';
        result.error = describeError(failure.error);
        result.comment = result.error.message;
      }
      result.durationMs = now() - start;
      finish({ result, realPath: this.#context.realPath });
    };
    const returned = (failure?: { error: unknown }): void => {
      if (inFlight.get(key) === work) inFlight.delete(key);
      end(failure);
    };
    const disarm = onLimit({ signal: limits.signal, timeoutMs: limits.totalMs + GRACE_MS }, () =>
      end({ error: this.#limitError() }),
    );
    const work: Promise<void> = this.#converge(inFlight.get(key)).then(
      () => returned(),
      (error: unknown) => returned({ error }),
    );
    inFlight.set(key, work);
  }

  #limitError(): HostStateError {
    const { limits } = this.#context;
    const what = `${this.#state.kind} ${this.#state.name}`;
    return limits.signal?.aborted ? abortError(what, limits.signal) : timeoutError(what, limits);
  }

  // A cycle that was given up on must neither act nor touch the result that was reported.
  #stopIfEnded(): void {
    if (this.#ended) throw this.#limitError();
  }

  #plan(observed: unknown): Plan {
    this.#stopIfEnded();
    const planned = this.#state.definition.plan(this.#state.wanted, observed, this.#context);
    const plan = Array.isArray(planned) ? { steps: planned } : planned;
    if (!Array.isArray(plan?.steps)) {
      const message = `the plan of ${this.#state.kind} must return a list of steps, or { steps }`;
      throw new HostStateError('ERR_INVALID_STATE', message);
    }
    for (const warning of plan.warnings ?? []) this.#context.warn(warning);
    return plan;
  }

  async #converge(earlier: Promise<unknown> | undefined): Promise<void> {
    const { definition, wanted } = this.#state;
    const context = this.#context;
    const result = this.#result;
    const { supervisor } = this.session;
    const arming = supervisor?.beforeLook(this.#state, context);
    if (earlier || arming) {
      await Promise.all([earlier, arming]);
      this.#stopIfEnded();
    }

    const { steps, comment = '' } = this.#plan(await definition.observe(wanted, context));
    result.comment = comment;
    if (steps.length === 0) return;
    if (context.dryRun) {
      result.status = 'would-change';
      result.changes = steps.flatMap((step) => step.changes ?? []);
      return;
    }

    await (supervisor?.around(() => this.#act(steps), context) ?? this.#act(steps));
    const remaining = this.#plan(await definition.observe(wanted, context)).steps;
    if (remaining.length > 0) {
      const message = `${this.#state.name} still differs after the change: ${describeSteps(remaining)}`;
      throw new HostStateError('ERR_NOT_CONVERGED', message, { retryable: true });
    }
    result.status = 'changed';
  }

  async #act(steps: Step[]): Promise<void> {
    const context = this.#context;
    const retractions = await this.#tellSubscribers();
    try {
      for (const step of steps) {
        this.#stopIfEnded();
        await this.#state.definition.act(this.#state.wanted, step, context);
        this.#stopIfEnded();
        context.done.push(step);
        this.#result.changes.push(...(step.changes ?? []));
      }
    } catch (error) {
      const changedNothing =
        context.done.length === 0 && !hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED');
      if (changedNothing) await Promise.allSettled(retractions.map((retract) => retract()));
      throw error;
    }
  }

  async #tellSubscribers(): Promise<(() => Promise<void>)[]> {
    const retractions: (() => Promise<void>)[] = [];
    const { warn } = this.#context;
    for (const { state } of (this.node.main ?? this.node).subscribers) {
      const occasion = {
        ...this.occasion,
        recovering: false,
        mountAbove: undefined,
        fired: undefined,
      };
      const context = new CycleContext(this.session, state, occasion, warn);
      try {
        const retract = await state.definition.beforeTrigger?.(state.wanted, this.#state, context);
        if (retract) retractions.push(retract);
      } catch (error) {
        warn(`could not record what "${state.id}" will owe: ${messageOf(error)}`);
      }
    }
    return retractions;
  }
}

/** Runs one cycle and always calls `finish`, at the latest just after the state's timeout. */
export function runCycle(
  node: Node,
  session: Session,
  occasion: Occasion,
  finish: (outcome: CycleOutcome) => void,
): void {
  new Cycle(node, session, occasion).run(finish);
}

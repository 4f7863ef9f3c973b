// Runs the states that are marked, each once those before it are done. `apply` marks all once;
// `keep` goes on marking.

import { now } from '../base/limits.js';
import { callListener } from '../base/listener.js';
import { Cycle, firesTriggers, type Retry } from './cycle.js';
import type { Graph } from './graph.js';
import type { Node } from './node.js';
import {
  hasChanged,
  hasSucceeded,
  mergeResults,
  type Outcome,
  type StateResult,
} from './report.js';
import { checkRequisites, skipped } from './requisites.js';
import type { Session } from './session.js';
import { SLICE_MS } from './slices.js';
import { blockerBehind, markStalled } from './stalls.js';
import type { State, StateRef } from './state.js';
import { type Phase, Task } from './task.js';

// While states end quickly more run at once, so that they share wake-ups and writes of fstab.
const CONCURRENCY = { least: 32, most: 128 };
// When no state has ended for this long, those at work are taken to be stuck and no longer count.
const STALL_MS = 100;
// But not while their slow calls return: more states would only queue behind those, and time out.
const BACKLOG_MS = 1000;

export interface RunnerHooks<T extends Task> {
  newTask(node: Node): T;
  /** Whether the state, or its early pass, may run now. If not, its mark is dropped. */
  admits?(task: T, isEarly: boolean): boolean;
  /** `task.last` is still the outcome before this one. */
  onResult(task: T, result: StateResult): void;
  /** A cycle that was cancelled has changed something, or may have. */
  onLateResult?(task: Task, result: StateResult): void;
  /** It has had its turn in the present pass, revisits included. */
  onHasRun?(task: Task): void;
  /** It is to be checked again, because of what another state has done. */
  onRevisit?(task: T): void;
  onIdle(): void;
}

function phaseOf({ cycle, dirty, blocker, refreshing, revisits, isDropped }: Task): Phase {
  if (cycle) return 'running';
  if (!dirty) return revisits > 0 && !isDropped ? 'revisiting' : 'idle';
  if (blocker) return 'blocked';
  return refreshing ? 'resolving' : 'queued';
}

/** What the states that need it can tell of a result. */
function standingOf(result: StateResult): boolean | 'waiting' {
  return result.status === 'waiting' ? 'waiting' : hasSucceeded(result);
}

function hasConverged(task: Task, { result, wasNotRun }: Outcome): boolean {
  return !wasNotRun && (task.hasConverged || hasSucceeded(result));
}

export class Runner<T extends Task> {
  /** Dropped, but still at their steps. */
  readonly #leaving = new Set<Task>();
  /** By subject, the state at work that has had another go before it. */
  readonly #takingTurn = new Map<string | undefined, Task>();
  #queue: Task[] = [];
  #next = 0;
  #unarmed: Cycle[] = [];
  /** The cycles at work, but for those that are taken to be stuck. */
  #running = 0;
  #stalledAt = Number.NEGATIVE_INFINITY;
  #active = 0;
  #limit: number;
  #lastStartAt = 0;
  #sliceEndsAt = 0;
  #sliceTimer: NodeJS.Immediate | undefined;
  #stallTimer: NodeJS.Timeout | undefined;
  #isPumpDue = false;
  #stopped = false;

  constructor(
    public graph: Graph,
    private readonly session: Session,
    private readonly hooks: RunnerHooks<T>,
  ) {
    this.#limit = session.settings.concurrency ?? CONCURRENCY.least;
  }

  /** The task of the state that `node` stands for, or whose early pass it is. */
  mainTask(node: Node): T {
    return (node.main ?? node).task as T;
  }

  find(ref: StateRef, graph = this.graph): T | undefined {
    return graph.find(ref)?.task as T | undefined;
  }

  /** Gives a node its task: a new one, or the one that its state had in an earlier graph. */
  adopt(node: Node, task = this.hooks.newTask(node)): T {
    const { recovery } = node;
    node.task = task;
    task.node = node;
    task.hasRun = false;
    task.isStalled = false;
    if (recovery) {
      task.early ??= new Task(recovery);
      task.early.node = recovery;
    } else if (task.early) {
      void this.#retire(task.early);
      task.early = undefined;
    }
    return task;
  }

  /** Forgets a state. If it has begun its steps, this gives a promise of their end. */
  drop(task: T): Promise<unknown> | undefined {
    const [early, own] = [task.early && this.#retire(task.early), this.#retire(task)];
    return early && own ? Promise.all([early, own]) : (early ?? own);
  }

  /** Stops the steps of the states that were dropped. */
  interruptDropped(): void {
    for (const { cycle } of this.#leaving) cycle?.interrupt();
  }

  /** For nodes whose edges or rank have changed: what they waited for may no longer hold. */
  reorder(nodes: Iterable<Node>): void {
    for (const node of nodes) {
      const task = this.#taskOf(node);
      task.blocker = undefined;
      this.#endRevisit(task);
      this.#update(task);
    }
  }

  /** Lets the states that wait only for the file's order go ahead of those of `tasks` that hang. */
  passOverStalled(tasks: readonly Task[]): void {
    this.reorder(markStalled(tasks, this.#taskOf));
    this.pumpSoon();
  }

  /** Asks for a look at a state. Call `pump` or `pumpSoon` after the last mark. */
  mark(task: Task, since = now()): void {
    if (task.early) this.mark(task.early, since);
    task.dirty = true;
    task.since = since;
    this.#update(task);
  }

  /** Starts no more states. */
  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#stallTimer);
    clearImmediate(this.#sliceTimer);
    this.#armCycles();
  }

  /** After all microtasks, so that changes of the list which were asked for together are all made. */
  pumpSoon(): void {
    if (this.#isPumpDue) return;
    this.#isPumpDue = true;
    const pump = (): void => {
      this.#isPumpDue = false;
      this.pump();
    };
    queueMicrotask(() => process.nextTick(pump));
  }

  /** Starts whatever can start, and lets the event loop turn between slices of that. */
  pump(time = now()): void {
    const { concurrency } = this.session.settings;
    let isFirst = true;
    while (!this.#stopped && this.#running < this.#limit && this.#next < this.#queue.length) {
      this.#lastStartAt = isFirst ? time : now();
      isFirst = false;
      if (!this.#sliceTimer) {
        this.#sliceEndsAt = this.#lastStartAt + SLICE_MS;
        this.#sliceTimer = setImmediate(() => this.#nextSlice());
      } else if (this.#lastStartAt > this.#sliceEndsAt) return;
      const task = this.#queue[this.#next++] as Task;
      if (task.phase === 'queued') this.#start(task);
    }
    if (this.#stopped) return;
    if (this.#next * 2 > this.#queue.length) {
      this.#queue = this.#queue.slice(this.#next);
      this.#next = 0;
    }
    if (this.#queue.length > 0 && concurrency === undefined) {
      this.#stallTimer ??= setTimeout(() => this.#checkStall(), this.#untilStall());
    }
    if (this.#active === 0) this.hooks.onIdle();
  }

  #nextSlice(): void {
    this.#sliceTimer = undefined;
    this.#armCycles();
    this.pump();
  }

  #armCycles(): void {
    for (const cycle of this.#unarmed) cycle.arm();
    this.#unarmed = [];
  }

  #untilStall(): number {
    const at = Math.max(this.#lastStartAt + STALL_MS, this.session.backlog.movedAt + BACKLOG_MS);
    return Math.max(0, Math.ceil(at - now()));
  }

  #checkStall(): void {
    this.#stallTimer = undefined;
    if (this.#running >= this.#limit && this.#untilStall() === 0) {
      this.#stalledAt = this.#lastStartAt;
      this.#running = 0;
    }
    this.pump();
  }

  readonly #taskOf = (node: Node): Task => {
    const task = this.mainTask(node);
    return node.main ? (task.early as Task) : task;
  };

  readonly #lastOf = (node: Node): Outcome | undefined => this.mainTask(node).last;

  readonly #statesOf = (subject: string): State[] => this.graph.statesOf(subject);

  #retire(task: Task): Promise<void> | undefined {
    task.isDropped = true;
    task.dirty = false;
    const ending = task.cycle?.cancel();
    if (task.cycle) this.#leaving.add(task);
    this.#release(task);
    return ending;
  }

  // It waits for one task at a time, so a look at a state costs nothing for those after it that
  // are at rest. The last in rank is the likeliest to end last.
  #blockerOf(task: Task): Task | undefined {
    const { before, subject, state } = task.node;
    const later = this.#takingTurn.size > 0 ? this.#takingTurn.get(subject) : undefined;
    if (later?.cycle) return later;
    if (before.size === 0 && this.#leaving.size === 0) return undefined;
    let blocker: Task | undefined;
    for (const { from, kind } of before) {
      if (blocker && from.rank < blocker.node.rank) continue;
      const other = this.#taskOf(from);
      if (other.phase === 'idle' || (kind === 'follows' && other.hasRun)) continue;
      const isPassedOver = kind === 'follows' && other.isStalled;
      blocker = isPassedOver ? (blockerBehind(task, other, this.#taskOf) ?? blocker) : other;
    }
    for (const other of this.#leaving) {
      const isSameSubject = subject !== undefined && other.node.subject === subject;
      if (isSameSubject || other.node.state.key === state.key) blocker = other;
    }
    return blocker;
  }

  /** Starts a task that was taken from the queue, or has it wait. */
  #start(task: Task): void {
    const { node } = task;
    const { graph, hooks } = this;
    const blocker = this.#blockerOf(task);
    if (blocker) {
      task.blocker = blocker;
      blocker.blocked ??= [];
      blocker.blocked.push(task);
      this.#update(task);
      return;
    }
    const isAdmitted = hooks.admits?.(this.mainTask(node), node.main !== undefined) ?? true;
    const refreshing = isAdmitted && graph.plugin.refresh(node, this.#onMoved);
    if (refreshing) {
      task.refreshing = refreshing;
      this.#update(task);
      void refreshing.then(() => {
        task.refreshing = undefined;
        this.#update(task);
        this.pumpSoon();
      });
      return;
    }
    const { retry } = task;
    task.dirty = false;
    task.retry = undefined;
    // It is out of the queue, so a mark from now on must put it back.
    task.phase = 'running';
    const outcome = isAdmitted ? this.#outcomeWithoutRun(task) : undefined;
    if (outcome) {
      this.#spread(task, undefined);
      this.#settle(task, outcome);
    } else if (isAdmitted) this.#run(task, retry);
    else this.#release(task);
  }

  readonly #onMoved = (nodes: Set<Node>): void => {
    // The graph may have been replaced meanwhile.
    const current = [...nodes].filter((node) => this.graph.find(node.state) === node);
    this.reorder(this.graph.move(new Set(current)).reordered);
    this.pumpSoon();
  };

  #outcomeWithoutRun({ node, carried, fired }: Task): Outcome | undefined {
    if (carried?.result.status === 'failed') return carried;
    if (this.session.settings.signal?.aborted)
      return skipped(node, 'ERR_ABORTED', 'the run was aborted');
    return node.main ? undefined : checkRequisites(node, this.graph, this.#lastOf, fired);
  }

  #run(task: Task, retry: Retry | undefined): void {
    const { node, fired } = task;
    const { graph, session } = this;
    const { onStart } = session.settings;
    graph.plugin.started(node);
    task.fired = undefined;
    // Each change that it waits for declares it anew.
    if (node.state.onChanges?.length) task.hasConverged = false;
    const cycle = new Cycle(node, graph.plugin, session, {
      startedAt: this.#lastStartAt,
      since: task.since,
      repairing: session.supervisor !== undefined && task.hasConverged,
      fired,
      statesOf: this.#statesOf,
      retry,
      finish: (ended) => this.#finish(task, ended, fired),
    });
    task.cycle = cycle;
    if (node.previous) this.#takingTurn.set(node.subject, task);
    this.#update(task);
    this.#running++;
    // Those that have ended are let go, so that they are collected while young.
    if (this.#unarmed.length > 2 * this.#running + CONCURRENCY.least)
      this.#unarmed = this.#unarmed.filter(({ endedAt }) => endedAt === 0);
    this.#unarmed.push(cycle);
    if (onStart && !node.main && !retry) {
      const { id, kind, name } = node.state;
      callListener(onStart, { id, kind, name });
    }
    cycle.run();
  }

  #finish(task: Task, cycle: Cycle, fired: Set<string> | undefined): void {
    const { result, error, retry } = cycle;
    task.cycle = undefined;
    if (this.#takingTurn.size > 0 && this.#takingTurn.get(cycle.subject) === task) {
      this.#takingTurn.delete(cycle.subject);
      // It may come to wait for them in turn.
      this.#unblock(task);
    }
    if (cycle.start.startedAt > this.#stalledAt) this.#running--;
    if (this.session.settings.concurrency === undefined) {
      const limit = this.#limit + (result.durationMs < STALL_MS ? 1 : -1);
      this.#limit = Math.min(Math.max(limit, CONCURRENCY.least), CONCURRENCY.most);
    }
    // A reaction that failed is still owed.
    if (fired && (retry || !hasSucceeded(result)))
      task.fired = new Set([...fired, ...(task.fired ?? [])]);
    if (hasChanged(result) && firesTriggers(cycle.steps)) this.#fire(cycle.node.state);
    if (cycle.isCancelled) {
      this.#leaving.delete(task);
      if (cycle.hasBegunSteps && (hasChanged(result) || cycle.wasInterrupted))
        this.hooks.onLateResult?.(task, result);
      this.#release(task);
      this.pumpSoon();
      return;
    }
    this.#spread(task, cycle);
    if (retry) {
      task.retry = retry;
      task.carried = { result: mergeResults(task.carried?.result, result) };
      const requisite = this.find(retry.requisite);
      if (requisite) this.mark(requisite);
      this.mark(task);
    } else this.#settle(task, { result, error, hinderedBy: cycle.hindrance?.waitsFor });
    this.pump(cycle.endedAt);
  }

  #settle(task: Task, outcome: Outcome): void {
    const { node, carried, last } = task;
    const changed = outcome !== carried && hasChanged(outcome.result);
    if (node.main) {
      // In a dry run the state's own pass plans the same again.
      if (outcome.result.status === 'failed' || (changed && !this.session.settings.dryRun))
        this.mainTask(node).carried = outcome;
    } else {
      if (outcome !== carried) outcome.result = mergeResults(carried?.result, outcome.result);
      const succeeded = hasSucceeded(outcome.result);
      const turned = last && standingOf(last.result) !== standingOf(outcome.result);
      if (this.session.supervisor ? turned || changed : turned && succeeded) {
        this.#markDependents(node, last);
      }
      this.hooks.onResult(task as T, outcome.result);
      task.carried = undefined;
      task.last = outcome;
      task.hasConverged = hasConverged(task, outcome);
    }
    this.#release(task);
  }

  #markDependents({ after }: Node, last: Outcome | undefined): void {
    for (const { to, kind } of after) {
      if (kind === 'follows' || to === last?.hinderedBy) continue;
      // Their wait may have ended within a pass.
      if (last?.result.status === 'waiting') this.hooks.onRevisit?.(this.mainTask(to));
      this.mark(this.#taskOf(to));
    }
  }

  /** Tells those that react to `trigger` now, whichever graph its cycle began in. */
  #fire(trigger: State): void {
    for (const subscriber of this.graph.find(trigger)?.subscribers() ?? []) {
      const task = this.mainTask(subscriber);
      task.fired = (task.fired ?? new Set<string>()).add(trigger.key);
      if (!task.dirty) this.mark(task);
    }
  }

  /** Marks the states that, as the plug-in says, must be looked at again after this one. */
  #spread(source: Task, cycle: Cycle | undefined): void {
    const concerned = this.graph.plugin.ended(source.node, {
      steps: cycle?.steps ?? [],
      context: cycle?.context,
      hasSucceeded: !!cycle && !cycle.retry && hasSucceeded(cycle.result),
      wasHindered: !!cycle?.hindrance,
    });
    if (concerned.length === 0) return;
    for (const node of concerned) {
      const task = this.mainTask(node);
      this.hooks.onRevisit?.(task);
      // What was read before this change won't do, even for a look that has yet to begin.
      task.since = now();
      if (task.dirty) continue;
      this.mark(task);
      // What comes after the source waits for them, unless they may come after it themselves.
      if (task.node.rank >= source.node.rank) continue;
      source.revisits++;
      task.revisitFor = [...(task.revisitFor ?? []), source];
    }
  }

  #endRevisit(task: Task): void {
    const sources = task.revisitFor;
    if (!sources) return;
    task.revisitFor = undefined;
    for (const source of sources) {
      source.revisits--;
      this.#update(source);
    }
  }

  #release(task: Task): void {
    if (!task.dirty) this.#endRevisit(task);
    this.#update(task);
  }

  #update(task: Task): void {
    const earlier = task.phase;
    task.phase = phaseOf(task);
    if (task.phase === earlier) return;
    if (task.phase === 'queued') this.#queue.push(task);
    if (earlier === 'idle') this.#active++;
    if (task.phase !== 'idle') return;
    this.#active--;
    const { hasRun } = task;
    task.hasRun = true;
    this.#unblock(task);
    if (!hasRun) this.hooks.onHasRun?.(task);
  }

  #unblock(task: Task): void {
    const { blocked } = task;
    task.blocked = undefined;
    for (const other of blocked ?? []) {
      if (other.blocker !== task) continue;
      other.blocker = undefined;
      this.#update(other);
    }
  }
}

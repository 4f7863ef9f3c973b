import type { Cycle, Retry } from './cycle.js';
import type { Node } from './node.js';
import type { Outcome, StateResult } from './report.js';

/**
 * - `queued`: in the runner's queue.
 * - `blocked`: taken from the queue, and waiting for its `blocker`.
 * - `resolving`: taken from the queue, and waiting for the plug-in's `refresh`.
 * - `running`: its `cycle` is at work.
 * - `revisiting`: it has ended, but the states that it had checked again have not.
 */
export type Phase = 'idle' | 'queued' | 'blocked' | 'resolving' | 'running' | 'revisiting';

/**
 * Where one state, or its early pass, stands in the runner.
 *
 * The invariant: a task is `queued`, `blocked` or `resolving` exactly when it is `dirty` and has no
 * cycle, and is `running` exactly when it has one. So a mark is never lost, and a state never runs
 * twice at once. What comes after a task waits until that is `idle`. Only `Runner.#update` and
 * `Runner.#start` change the phase.
 */
export class Task {
  phase: Phase = 'idle';
  /** It is to be checked, and when that was asked for. */
  dirty = false;
  since = 0;
  cycle: Cycle | undefined;
  refreshing: Promise<unknown> | undefined;
  isDropped = false;
  /** It has had its turn in the present pass. */
  hasRun = false;
  /** It has held since it was last declared anew. */
  hasConverged = false;
  /** The present pass is the first over its declaration. */
  isNew = true;
  /** It hangs, or depends on a state that does, so the file's order no longer waits for it. */
  isStalled = false;
  /** The task that it waits for, and those that wait for it. */
  blocker: Task | undefined;
  blocked: Task[] | undefined;
  /** How many states it had checked again and waits for, and the tasks that so wait for it. */
  revisits = 0;
  revisitFor: Task[] | undefined;
  /** The keys of the triggers that have changed since its last check. */
  fired: Set<string> | undefined;
  early: Task | undefined;
  retry: Retry | undefined;
  /** What its early pass did, or a cycle that lost a race, until that is reported. */
  carried: Outcome | undefined;
  last: Outcome | undefined;
  /** All its results in the present pass, as one. */
  reported: StateResult | undefined;

  constructor(public node: Node) {}
}

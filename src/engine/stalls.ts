// After a keeper's list is replaced, its states take turns in the file's order again. One that was
// kept before and now hangs must not hold up those that merely stand after it.
import { now } from '../base/limits.js';
import type { Node } from './node.js';
import type { Task } from './task.js';

const STALLED_AFTER_MS = 1000;

type TaskOf = (node: Node) => Task;

// A reaction to a change, such as a restart, is waited for as in any run.
function hangs(task: Task): boolean {
  const { last, isNew, cycle = task.early?.cycle } = task;
  if (!cycle || isNew || cycle.start.fired) return false;
  const hungBefore = last?.result.status === 'failed' && last.result.durationMs > STALLED_AFTER_MS;
  return hungBefore || now() - cycle.start.startedAt > STALLED_AFTER_MS;
}

/** Marks the tasks that hang and those that depend on them. Gives the nodes whose wait may be over. */
export function markStalled(tasks: readonly Task[], taskOf: TaskOf): Node[] {
  const waiting = tasks.filter(({ hasRun, isStalled }) => !hasRun && !isStalled);
  const found = new Set(waiting.filter(hangs));
  for (const task of found) {
    task.isStalled = true;
    for (const { to, kind } of task.node.after) {
      if (kind !== 'follows') found.add(taskOf(to));
    }
  }
  const blocked = [...found].flatMap(
    (task) => task.blocked?.filter((one) => one.blocker === task) ?? [],
  );
  return blocked.map(({ node }) => node);
}

/** What `task` waits for because it follows `other`, which is stalled: the states before that one. */
export function blockerBehind(task: Task, other: Task, taskOf: TaskOf): Task | undefined {
  if (task.isStalled) return other.isNew ? other : undefined;
  const stalled = new Set([other]);
  for (const { node } of stalled) {
    for (const { from } of node.before) {
      const earlier = taskOf(from);
      if (earlier.phase === 'idle' || earlier.hasRun || from.main) continue;
      if (!earlier.isStalled) return earlier;
      stalled.add(earlier);
    }
  }
  return undefined;
}

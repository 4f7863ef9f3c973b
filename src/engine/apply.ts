import { now } from '../base/limits.js';
import { callListener } from '../base/listener.js';
import type { Graph } from './graph.js';
import type { Node } from './node.js';
import { mergeResults, type Report, reportOf, type StateResult } from './report.js';
import { Runner } from './runner.js';
import { Session, type Settings } from './session.js';
import { each, inSlices } from './slices.js';
import { Task } from './task.js';

export interface Applied {
  report: Report;
  /** What the first state in the list that failed threw. */
  error: unknown;
}

/** Runs each state of the graph once. `start` is when the run was asked for. */
export async function applyGraph(
  graph: Graph,
  settings: Settings,
  start: number,
): Promise<Applied> {
  const session = new Session(settings);
  const tasks: Task[] = [];

  let onIdle: (() => void) | undefined;
  const runner = new Runner(graph, session, {
    newTask: (node) => new Task(node),
    onResult(task, result) {
      const earlier = task.reported;
      task.reported = mergeResults(earlier, result);
      const isNews = !earlier || result.status !== 'unchanged' || earlier.error;
      if (isNews && settings.onResult) callListener(settings.onResult, task.reported);
    },
    onIdle: () => onIdle?.(),
  });
  const begin = (node: Node): void => {
    const task = runner.adopt(node);
    runner.mark(task, start);
    tasks.push(task);
  };
  await inSlices(each([...graph.nodes], begin));
  await new Promise<void>((resolve) => {
    onIdle = resolve;
    runner.pump();
  });
  runner.stop();
  await session.close();

  const results = tasks.map(({ reported }) => reported as StateResult);
  const failed = tasks.find(({ reported }) => reported?.status === 'failed');
  return { report: reportOf(results, now() - start), error: failed?.last?.error };
}

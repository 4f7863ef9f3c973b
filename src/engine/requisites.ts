// Decides from its requisites whether a state runs at all.
import type { Graph } from './graph.js';
import type { Node } from './node.js';
import { describeError, hasSucceeded, type Outcome, resultOf, type StateResult } from './report.js';
import { keyOf, type StateRef } from './state.js';

export type LastOf = (node: Node) => Outcome | undefined;

export function skipped(node: Node, code: string, message: string): Outcome {
  const error = { code, message, retryable: code !== 'ERR_UNSUPPORTED_STATE' };
  return { result: { ...resultOf(node.state, 'skipped', message), error } };
}

function blockedBy(node: Node, { result, cause = result }: Outcome): Outcome {
  if (cause.status === 'waiting') {
    const comment = `it needs "${cause.id}", which is waiting: ${cause.comment}`;
    return { result: resultOf(node.state, 'waiting', comment), cause };
  }
  const ending = cause.status === 'failed' ? 'failed' : 'was skipped';
  const chain =
    cause === result ? `which ${ending}` : `which was skipped as "${cause.id}" ${ending}`;
  const message = `it needs "${result.id}", ${chain}: ${cause.comment.split('\n', 1)[0]}`;
  return { ...skipped(node, 'ERR_REQUISITE_FAILED', message), cause };
}

/** A requisite that does not hold. One that only waits must not hide one that failed. */
function obstacleOf(node: Node, lastOf: LastOf): Outcome | undefined {
  let waiting: Outcome | undefined;
  for (const { from, kind } of node.before) {
    const last = kind === 'needs' ? lastOf(from) : undefined;
    if (last?.hinderedBy?.state === node.state) continue;
    if (last?.result.status === 'waiting') waiting ??= last;
    else if (last && !hasSucceeded(last.result)) return last;
  }
  return waiting;
}

/** The outcome of a state that is not to run. */
export function checkRequisites(
  node: Node,
  graph: Graph,
  lastOf: LastOf,
  fired: ReadonlySet<string> | undefined,
): Outcome | undefined {
  const { state } = node;
  if (state.skip !== undefined) return skipped(node, 'ERR_UNSUPPORTED_STATE', state.skip);
  const obstacle = obstacleOf(node, lastOf);
  if (obstacle) return blockedBy(node, obstacle);
  try {
    graph.refuseLateContradiction(node);
  } catch (error) {
    const described = describeError(error);
    return {
      result: { ...resultOf(state, 'failed', described.message), error: described } as StateResult,
      error,
    };
  }

  const { requiresAny, onFail, onFailAll, onChanges } = state;
  if (!(requiresAny || onFail || onFailAll || onChanges)) return undefined;
  const failureOf = (ref: StateRef): Outcome | undefined => {
    const last = lastOf(graph.find(ref) as Node);
    return last && !hasSucceeded(last.result) ? last : undefined;
  };
  const notRun = (why: string): Outcome => ({
    result: resultOf(state, 'unchanged', `not run: ${why}`),
    wasNotRun: true,
  });
  if (requiresAny?.[0] && requiresAny.every(failureOf)) {
    return blockedBy(node, failureOf(requiresAny[0]) as Outcome);
  }
  const hasFailed = (ref: StateRef): boolean =>
    (failureOf(ref)?.result.status ?? 'waiting') !== 'waiting';
  if (onFail?.length && !onFail.some(hasFailed)) return notRun('nothing it waits for failed');
  if (onFailAll?.length && !onFailAll.every(hasFailed))
    return notRun('not all it waits for failed');
  const hasFired = (ref: StateRef): boolean => !!fired?.has(keyOf(ref));
  if (onChanges?.length && !onChanges.some(hasFired)) return notRun('nothing it waits for changed');
  return undefined;
}

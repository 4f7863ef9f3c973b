// Decides from its requisites whether a state runs at all.
import { isWithin } from '../paths.js';
import type { Graph } from './graph.js';
import type { Node } from './node.js';
import { hasSucceeded, resultOf, type StateResult } from './report.js';
import type { StateRef } from './state.js';

/** The result of a state that is not run. `cause` is the failure at the start of the chain. */
export interface Verdict {
  result: StateResult;
  cause?: StateResult | undefined;
  /** Where it looked, if it ran. */
  realPath?: string | undefined;
}

export type LastOf = (node: Node) => Verdict | undefined;

export function skipped(node: Node, code: string, message: string): Verdict {
  const result = resultOf(node.state, 'skipped', message);
  result.error = { code, message, retryable: code !== 'ERR_UNSUPPORTED_STATE' };
  return { result };
}

function blockedBy(node: Node, { result, cause = result }: Verdict): Verdict {
  const ending = cause.status === 'failed' ? 'failed' : 'was skipped';
  const chain =
    cause === result ? `which ${ending}` : `which was skipped as "${cause.id}" ${ending}`;
  const message = `it needs "${result.id}", ${chain}: ${cause.comment.split('\n', 1)[0]}`;
  return { ...skipped(node, 'ERR_REQUISITE_FAILED', message), cause };
}

/** Of the mounts that `node` needs, the nearest one above it. */
export function mountAbove({ before, place }: Node, lastOf: LastOf): string | undefined {
  let nearest: string | undefined;
  for (const { from, bond } of before) {
    if (bond !== 'needs' || from.place?.role !== 'mount' || !place) continue;
    const path = isWithin(place.path, from.place.path) ? lastOf(from)?.realPath : undefined;
    if (path !== undefined && path.length > (nearest?.length ?? 0)) nearest = path;
  }
  return nearest;
}

export function gate(
  node: Node,
  graph: Graph,
  lastOf: LastOf,
  fired: ReadonlySet<string> | undefined,
): Verdict | undefined {
  const { state } = node;
  if (state.skip !== undefined) return skipped(node, 'ERR_UNSUPPORTED_STATE', state.skip);
  for (const { from, bond } of node.before) {
    const last = bond === 'needs' ? lastOf(from) : undefined;
    if (last && !hasSucceeded(last.result)) return blockedBy(node, last);
  }

  const { requiresAny, onFail, onFailAll, onChanges } = state;
  if (!(requiresAny || onFail || onFailAll || onChanges)) return undefined;
  const failureOf = (ref: StateRef): Verdict | undefined => {
    const last = lastOf(graph.find(ref) as Node);
    return last && !hasSucceeded(last.result) ? last : undefined;
  };
  const notRun = (why: string): Verdict => ({
    result: resultOf(state, 'unchanged', `not run: ${why}`),
  });
  if (requiresAny?.[0] && requiresAny.every(failureOf)) {
    return blockedBy(node, failureOf(requiresAny[0]) as Verdict);
  }
  if (onFail?.length && !onFail.some(failureOf)) return notRun('nothing it waits for failed');
  if (onFailAll?.length && !onFailAll.every(failureOf))
    return notRun('not all it waits for failed');
  const hasFired = (ref: StateRef): boolean =>
    !!fired?.has(typeof ref === 'string' ? ref : ref.key);
  if (onChanges?.length && !onChanges.some(hasFired)) return notRun('nothing it waits for changed');
  return undefined;
}

// States that say different things of one subject.

import { addTo, invalidStates, type Node } from './node.js';
import type { Plugin } from './plugin.js';
import { isConditional } from './state.js';

/** All that it is declared to need, also through others. */
export function requisitesOf(node: Node): Set<Node> {
  const found = new Set([node]);
  for (const { before } of found) {
    for (const { from, kind, implied } of before) if (kind === 'needs' && !implied) found.add(from);
  }
  found.delete(node);
  return found;
}

/** Notes that `later` undoes `earlier`, if requisites chain them so. */
function undoesInTurn(later: Node, earlier: Node): boolean {
  const requisites = later.undoing?.requisites ?? requisitesOf(later);
  if (!requisites.has(earlier)) return false;
  later.undoing ??= { requisites, states: new Set() };
  later.undoing.states.add(earlier);
  return true;
}

interface Claim {
  node: Node;
  value: unknown;
}

function refuseUnlessInTurn(
  subject: string,
  key: string,
  [a, b]: [Claim, Claim],
  runsOnce: boolean,
): void {
  const areChained = undoesInTurn(b.node, a.node) || undoesInTurn(a.node, b.node);
  if (areChained && runsOnce) return;
  throw invalidStates(
    `${a.node.label} and ${b.node.label} contradict each other about ${subject}: ` +
      `${key} is ${a.value} in one and ${b.value} in the other` +
      (areChained ? '. They can be applied in turn, but not kept' : ''),
  );
}

export function refuseContradictions(
  subject: string,
  group: Node[],
  runsOnce: boolean,
  run: Plugin['settings'],
): void {
  const claimed = new Map<string, Map<unknown, Claim[]>>();
  for (const node of group.filter(({ state }) => !isConditional(state))) {
    const { definition, wanted } = node.state;
    for (const [key, value] of Object.entries(definition.claims?.(wanted, run) ?? {})) {
      if (value === undefined) continue;
      const byValue = claimed.get(key) ?? new Map<unknown, Claim[]>();
      claimed.set(key, byValue);
      const claim = { node, value };
      addTo(byValue, value, claim);
      const differing = [...byValue].flatMap(([theirs, others]) =>
        theirs === value ? [] : others,
      );
      for (const other of differing) refuseUnlessInTurn(subject, key, [other, claim], runsOnce);
    }
  }
}

// Orders the graph, drops implied edges that contradict declared ones, and refuses cycles.
import { type Edge, invalidStates, type Node } from './node.js';

/** Ranks what can be ranked, and returns the nodes that are in or behind a cycle. */
function rankBy(nodes: Node[], counts: (edge: Edge) => boolean): Node[] {
  const blockers = new Map<Node, number>();
  const order: Node[] = [];
  for (const node of nodes) {
    const count = node.before.reduce((sum, edge) => sum + (counts(edge) ? 1 : 0), 0);
    if (count === 0) order.push(node);
    else blockers.set(node, count);
  }
  for (let rank = 0; rank < order.length; rank++) {
    const node = order[rank] as Node;
    node.rank = rank;
    for (const edge of node.after) {
      if (!counts(edge)) continue;
      const left = (blockers.get(edge.to) ?? 0) - 1;
      if (left > 0) blockers.set(edge.to, left);
      else if (blockers.delete(edge.to)) order.push(edge.to);
    }
  }
  return [...blockers.keys()];
}

function describeCycle(stuck: Node[]): string {
  const candidates = new Set(stuck);
  const trail = new Set<Node>();
  let node = stuck[0] as Node;
  while (!trail.has(node)) {
    trail.add(node);
    node = node.before.find((edge) => !edge.implied && candidates.has(edge.from))?.from ?? node;
  }
  const cycle = [...trail].slice([...trail].indexOf(node));
  return [...cycle, node].map(({ label }) => label).join(', which waits for ');
}

/** Maps each node to one member of its strongly connected component (Kosaraju, without recursion). */
function components(nodes: Node[]): Map<Node, Node> {
  const finished: Node[] = [];
  const nextEdge = new Map<Node, number>();
  for (const start of nodes) {
    const stack = nextEdge.has(start) ? [] : [start];
    for (let node = stack.at(-1); node; node = stack.at(-1)) {
      const index = nextEdge.get(node) ?? 0;
      nextEdge.set(node, index + 1);
      const next = node.after[index]?.to;
      if (!next) finished.push(stack.pop() as Node);
      else if (!nextEdge.has(next)) stack.push(next);
    }
  }
  const component = new Map<Node, Node>();
  const members = new Set(nodes);
  for (const root of finished.reverse()) {
    const stack = [root];
    for (let node = stack.pop(); node; node = stack.pop()) {
      if (component.has(node) || !members.has(node)) continue;
      component.set(node, root);
      for (const { from } of node.before) stack.push(from);
    }
  }
  return component;
}

export function rankNodes(nodes: Node[]): void {
  const tangled = rankBy(nodes, () => true);
  if (tangled.length === 0) return;

  const stuck = rankBy(nodes, (edge) => !edge.implied);
  if (stuck.length > 0) throw invalidStates(`the states form a cycle: ${describeCycle(stuck)}`);

  const component = components(tangled);
  const stays = ({ from, to, implied }: Edge): boolean =>
    !implied || component.get(from) !== component.get(to) || from.rank < to.rank;
  for (const node of tangled) {
    node.before = node.before.filter(stays);
    node.after = node.after.filter(stays);
  }
  rankBy(nodes, () => true);
}

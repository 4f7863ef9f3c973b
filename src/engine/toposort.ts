// Orders nodes, has the weakest edges of each cycle give way, and refuses cycles of declared edges.
import { addTo, type Edge, invalidStates, link, type Node, overrule } from './node.js';

// A file's order yields to what paths imply, and that yields to a requisite.
const STRENGTH = { weak: 0, precaution: 1, file: 2, order: 3, need: 4, firm: 5, declared: 6 };

function strengthOf({ implied, kind, isFirm, isWeak }: Edge): number {
  if (isWeak) return STRENGTH.weak;
  if (kind === 'follows') return implied ? STRENGTH.precaution : STRENGTH.file;
  if (!implied) return STRENGTH.declared;
  if (isFirm) return STRENGTH.firm;
  return kind === 'needs' ? STRENGTH.need : STRENGTH.order;
}

interface Sorted {
  order: Node[];
  /** In a cycle, or behind one. */
  stuck: Node[];
}

/** Kahn's algorithm, on the edges among `nodes` that count. */
function sort(nodes: readonly Node[], counts: (edge: Edge) => boolean = () => true): Sorted {
  const blockers = new Map<Node, number>();
  const order: Node[] = [];
  const members = nodes.some(({ before }) => before.size > 0) ? new Set(nodes) : undefined;
  if (!members) return { order: [...nodes], stuck: [] };
  for (const node of nodes) {
    let count = 0;
    for (const edge of node.before) if (counts(edge) && members.has(edge.from)) count++;
    if (count === 0) order.push(node);
    else blockers.set(node, count);
  }
  for (const { after } of order) {
    for (const edge of after) {
      if (!counts(edge)) continue;
      const left = (blockers.get(edge.to) ?? 0) - 1;
      if (left > 0) blockers.set(edge.to, left);
      else if (blockers.delete(edge.to)) order.push(edge.to);
    }
  }
  return { order, stuck: [...blockers.keys()] };
}

/** Throws if the declared edges among `nodes` form a cycle. */
export function refuseCycles(nodes: readonly Node[]): void {
  const { stuck } = sort(nodes, ({ implied }) => !implied);
  let node = stuck[0];
  if (!node) return;
  const candidates = new Set(stuck);
  const trail = new Set<Node>();
  const leadsOn = ({ from, implied }: Edge): boolean => !implied && candidates.has(from);
  while (!trail.has(node)) {
    trail.add(node);
    node = ([...node.before].find(leadsOn) as Edge).from;
  }
  const cycle = [...[...trail].slice([...trail].indexOf(node)), node].map(({ label }) => label);
  throw invalidStates(`the states form a cycle: ${cycle.join(', which waits for ')}`);
}

/** Each node after those that `next` gives for it, and otherwise in the order given. */
function depthFirst(nodes: readonly Node[], next: (node: Node) => Node[]): Node[] {
  const order: Node[] = [];
  const unvisited = new Set(nodes);
  for (const start of nodes) {
    const stack = unvisited.delete(start) ? [{ node: start, left: next(start).values() }] : [];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const node = top.left.next().value;
      if (!node) {
        order.push(top.node);
        stack.pop();
      } else if (unvisited.delete(node)) stack.push({ node, left: next(node).values() });
    }
  }
  return order;
}

const byIndex = (a: Node, b: Node): number => a.index - b.index || +!a.main - +!b.main;

function neighbours(node: Node, side: 'before' | 'after', least: number): Node[] {
  const edges = [...node[side]].filter((edge) => strengthOf(edge) >= least);
  return edges.map(({ from, to }) => (side === 'before' ? from : to)).sort(byIndex);
}

/** The strongly connected components (Kosaraju) of more than one node, by edges of this strength. */
function cycles(nodes: readonly Node[], least: number): Node[][] {
  const byRoot = new Map<Node, Node[]>();
  const unassigned = new Set(nodes);
  for (const root of depthFirst(nodes, (node) => neighbours(node, 'after', least)).reverse()) {
    const stack = [root];
    for (let node = stack.pop(); node; node = stack.pop()) {
      if (!unassigned.delete(node)) continue;
      addTo(byRoot, root, node);
      for (const earlier of neighbours(node, 'before', least)) stack.push(earlier);
    }
  }
  return [...byRoot.values()].filter(({ length }) => length > 1).map((one) => one.sort(byIndex));
}

/** Keeps each edge of this strength that closes no cycle. Which those are does not depend on the list's order. */
function dropClosingEdges(component: Node[], strength: number): void {
  const members = new Set(component);
  const bySubject = ({ subject: a = '' }: Node, { subject: b = '' }: Node): number =>
    +(a > b) - +(a < b);
  const edges = component
    .flatMap(({ before }) => [...before])
    .filter((edge) => members.has(edge.from) && strengthOf(edge) === strength)
    .sort(
      (a, b) =>
        bySubject(a.to, b.to) ||
        bySubject(a.from, b.from) ||
        byIndex(a.to, b.to) ||
        byIndex(a.from, b.from),
    );
  for (const edge of edges) overrule(edge);
  for (const edge of edges) {
    const reached = new Set([edge.to]);
    for (const { after } of reached) {
      for (const next of after) {
        if (members.has(next.to) && strengthOf(next) >= strength) reached.add(next.to);
      }
    }
    if (!reached.has(edge.from)) link(edge);
  }
}

function bridge(from: Node, to: Node): void {
  const isThere = [...to.before].some((edge) => edge.from === from && !edge.implied);
  if (!isThere) link({ from, to, kind: 'follows', implied: false, isBridge: true });
}

/** As in Salt, what a state waits for moves up to just before it, and the rest keep their order. */
function moveUp(component: Node[]): void {
  const order = depthFirst(component, (node) => neighbours(node, 'before', STRENGTH.order));
  const position = new Map(order.map((node, at) => [node, at]));
  const ofFile = (edges: Set<Edge>): Edge[] =>
    [...edges].filter((edge) => strengthOf(edge) === STRENGTH.file);
  const listed = order.filter(({ before, after }) => ofFile(before).length + ofFile(after).length);
  const [first, last] = [listed[0] as Node, listed.at(-1) as Node];
  for (const node of listed) {
    for (const edge of ofFile(node.before)) {
      const at = position.get(edge.from);
      if (at === undefined) bridge(edge.from, first);
      else if (at > (position.get(node) as number)) overrule(edge);
    }
    for (const { to } of ofFile(node.after)) if (!position.has(to)) bridge(last, to);
  }
  for (const [at, node] of listed.entries()) if (at > 0) bridge(listed[at - 1] as Node, node);
}

function breakCycles(nodes: readonly Node[], strength: number): void {
  if (strength === STRENGTH.declared) return;
  breakCycles(nodes, strength + 1);
  for (const component of cycles(nodes, strength)) {
    if (strength === STRENGTH.file) moveUp(component);
    else dropClosingEdges(component, strength);
  }
}

/**
 * An order that the edges among `nodes` respect. All that comes after one of them must be among
 * them. What gives way in a cycle depends on that cycle alone, and not on how the graph was built.
 */
export function toposort(nodes: readonly Node[]): Node[] {
  const { order, stuck } = sort(nodes);
  if (stuck.length === 0) return order;
  breakCycles(stuck, STRENGTH.weak);
  return sort(nodes).order;
}

import { HostStateError } from '../base/errors.js';
import type { State } from './state.js';

/**
 * - `needs`: waits for it, and is skipped if it fails.
 * - `waits`: waits for it, however it ends.
 * - `follows`: as `waits`, but only for its first run. Repairs do not queue up in file order.
 */
export type EdgeKind = 'needs' | 'waits' | 'follows';

export interface Edge {
  from: Node;
  to: Node;
  kind: EdgeKind;
  /** Not declared but inferred. It gives way where it contradicts what was declared. */
  implied: boolean;
  /** `to` reacts to the changes of `from`. */
  triggers?: boolean;
  /** An implied edge that prevents a loss, and so is the last of them to give way. */
  isFirm?: boolean;
  /** An implied edge that is not worth any other order, and so is the first to give way. */
  isWeak?: boolean;
  /** It keeps the order of a file around a state that had to leave its position there. */
  isBridge?: boolean;
}

// Most nodes have no edges, and share this until they get one.
const NO_EDGES = new Set<Edge>();

/** A state in a graph. */
export class Node {
  /** What it manages. States of one subject take turns. */
  subject: string | undefined;
  /** Its subject has changed since the list was accepted. */
  hasMoved = false;
  /** Its early pass, for a state that recovers. */
  readonly recovery: Node | undefined;
  before: Set<Edge> = NO_EDGES;
  after: Set<Edge> = NO_EDGES;
  /** The implied edges from it that gave way. They are in neither `before` nor `after`. */
  overruled: Set<Edge> = NO_EDGES;
  /** The implied edges that were inferred for it, in either direction. */
  inferred: readonly Edge[] | undefined;
  /** The state of its subject whose turn is just before its own. */
  previous: Node | undefined;
  /** Its position in an order that every edge respects. */
  rank = 0;
  /** The states that it undoes on purpose, and all that it is declared to need. */
  undoing: { states: Set<Node>; requisites: Set<Node> } | undefined;
  /** A later state has undone it, so it is never looked at again. */
  isUndone = false;
  /** The runner's record of it. */
  task: unknown;
  /** The plug-in's record of it. */
  placed: unknown;

  /** `index` is its position in the list. `main` makes this node the early pass of that one. */
  constructor(
    readonly state: State,
    readonly index: number,
    readonly main?: Node,
  ) {
    const { definition, wanted } = state;
    const recovers = !main && state.skip === undefined && definition.recovers?.(wanted);
    this.recovery = recovers ? new Node(state, index, this) : undefined;
  }

  get label(): string {
    const { id, name, origin } = this.state;
    return `"${id}"${id.includes(name) ? '' : ` (${name})`}${origin ? ` at ${origin}` : ''}`;
  }

  /** The states that react to its changes. */
  subscribers(): Set<Node> {
    const subscribers = new Set<Node>();
    for (const { to, triggers } of (this.main ?? this).after) if (triggers) subscribers.add(to);
    return subscribers;
  }
}

function withEdge(edges: Set<Edge>, edge: Edge): Set<Edge> {
  return (edges === NO_EDGES ? new Set<Edge>() : edges).add(edge);
}

export function link(edge: Edge): void {
  const { from, to } = edge;
  from.overruled.delete(edge);
  from.after = withEdge(from.after, edge);
  to.before = withEdge(to.before, edge);
}

export function unlink(edge: Edge): void {
  edge.from.overruled.delete(edge);
  edge.from.after.delete(edge);
  edge.to.before.delete(edge);
}

export function overrule(edge: Edge): void {
  unlink(edge);
  edge.from.overruled = withEdge(edge.from.overruled, edge);
}

export function invalidStates(message: string): HostStateError {
  return new HostStateError('ERR_INVALID_STATE', message);
}

export function addTo<K, V>(groups: Map<K, V[]>, key: K, value: V): void {
  const group = groups.get(key);
  if (group) group.push(value);
  else groups.set(key, [value]);
}

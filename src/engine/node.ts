import { HostStateError } from '../errors.js';
import type { Place, State } from './state.js';

/**
 * - `needs`: waits for it, and is skipped if it fails.
 * - `waits`: waits for it, however it ends.
 * - `follows`: as `waits`, but only for its first run. Repairs do not queue up in file order.
 */
export type Bond = 'needs' | 'waits' | 'follows';

export interface Edge {
  from: Node;
  to: Node;
  bond: Bond;
  /** Inferred from paths. It gives way where it contradicts what was declared. */
  implied: boolean;
}

/** A state in the graph of one run. */
export class Node {
  readonly place: Place | undefined;
  before: Edge[] = [];
  after: Edge[] = [];
  /** Its position in an order that every edge respects. */
  rank = 0;
  /** The states that react to its changes. */
  readonly subscribers: Node[] = [];
  /** Its early pass, for a state that recovers. */
  recovery: Node | undefined;

  /** `main` makes this node the early pass of that one. */
  constructor(
    readonly state: State,
    readonly main?: Node,
  ) {
    this.place = state.definition.place?.(state.wanted);
  }

  get label(): string {
    const { id, name, origin } = this.state;
    return `"${id}"${id.includes(name) ? '' : ` (${name})`}${origin ? ` at ${origin}` : ''}`;
  }
}

export function link(from: Node, to: Node, bond: Bond, implied = false): void {
  const edge = { from, to, bond, implied };
  from.after.push(edge);
  to.before.push(edge);
}

export function invalidStates(message: string): HostStateError {
  return new HostStateError('ERR_INVALID_STATE', message);
}

export function addTo<K, V>(groups: Map<K, V[]>, key: K, value: V): void {
  const group = groups.get(key);
  if (group) group.push(value);
  else groups.set(key, [value]);
}

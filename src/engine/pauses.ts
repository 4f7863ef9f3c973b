// A keeper's pauses. They outlive the list, so that a reload can't end one.
import type { Node } from './node.js';

/** What a state manages, which stays the same when its id changes. */
function identityOf({ state, subject }: Node): string {
  return `${state.kind} ${subject ?? state.name}`;
}

export class Pauses {
  isAllPaused = false;
  /** By the id that was paused: what the states with that id have managed. */
  readonly #identities = new Map<string, Set<string>>();

  /** Whether no state is paused by its id. */
  get isEmpty(): boolean {
    return this.#identities.size === 0;
  }

  has(id: string): boolean {
    return this.#identities.has(id);
  }

  add(id: string): void {
    if (!this.has(id)) this.#identities.set(id, new Set());
  }

  /** Without an id, it ends every pause. */
  delete(id: string | undefined): void {
    if (id !== undefined) this.#identities.delete(id);
    else this.#identities.clear();
  }

  /** Gives, for each of these nodes that is paused, the id that was paused: its own, or a former one. */
  assign(nodes: readonly Node[]): Map<Node, string> {
    const paused = new Map<Node, string>();
    if (this.isEmpty) return paused;
    const orphans = new Map<string, string>();
    for (const node of nodes) {
      const { id } = node.state;
      if (this.#identities.get(id)?.add(identityOf(node))) paused.set(node, id);
    }
    // A state that merely shares its subject with a paused one that is still there goes on.
    const held = new Set(Array.from(paused.keys(), identityOf));
    for (const [id, identities] of this.#identities) {
      for (const identity of identities) if (!held.has(identity)) orphans.set(identity, id);
    }
    for (const node of nodes) {
      const formerId = paused.has(node) ? undefined : orphans.get(identityOf(node));
      if (formerId !== undefined) paused.set(node, formerId);
    }
    return paused;
  }
}

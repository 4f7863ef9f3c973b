// Turns a list of states into a graph, refusing what can't be run.
import { nearestWord } from '../fields.js';
import { parentOf } from '../paths.js';
import { addTo, type Bond, invalidStates, link, Node } from './node.js';
import { inTurn, linkByPath } from './path-order.js';
import { rankNodes } from './rank.js';
import { isState, type State, type StateRef } from './state.js';

export class Graph {
  /** One for each state, in the order given. */
  readonly states: Node[] = [];
  /** Those, and the early passes. */
  readonly nodes: Node[];
  readonly #byKey = new Map<string, Node>();
  #byAncestor: Map<string, Node[]> | undefined;

  constructor(states: readonly State[]) {
    if (!Array.isArray(states)) throw invalidStates('states must be a list');
    for (const state of states) this.#add(state);
    for (const node of this.states) this.#linkDeclared(node);
    this.#linkSubjects();
    linkByPath(this.states);
    this.nodes = [...this.states.flatMap((node) => this.#addRecovery(node)), ...this.states];
    rankNodes(this.nodes);
  }

  find(ref: StateRef): Node | undefined {
    return this.#byKey.get(typeof ref === 'string' ? ref : ref.key);
  }

  /** The states whose path is `path` or lies below it. */
  within(path: string): readonly Node[] {
    if (!this.#byAncestor) {
      this.#byAncestor = new Map();
      for (const node of this.states) {
        for (let at = node.place?.path; at; at = at === '/' ? undefined : parentOf(at)) {
          addTo(this.#byAncestor, at, node);
        }
      }
    }
    return this.#byAncestor.get(path) ?? [];
  }

  #add(state: unknown): void {
    if (!isState(state)) {
      const help = 'make one with mounted(), directory() or the like';
      throw invalidStates(`item ${this.states.length} of the list is not a state; ${help}`);
    }
    const node = new Node(state);
    const twin = this.#byKey.get(state.key);
    if (twin) {
      const where = state.origin ? ` (${twin.state.origin} and ${state.origin})` : '';
      throw invalidStates(`two states have the id "${state.id}"${where}; give each its own`);
    }
    this.#byKey.set(state.key, node);
    this.states.push(node);
  }

  #linkAll(refs: readonly StateRef[] | undefined, node: Node, bond: Bond, subscribe = false): void {
    for (const ref of refs ?? []) {
      const from = this.find(ref);
      if (!from) {
        const id = typeof ref === 'string' ? ref : ref.id;
        const nearest = nearestWord(id, this.#byKey.keys());
        const help = nearest ? `did you mean "${nearest}"?` : 'add it to the list';
        throw invalidStates(
          `${node.label} refers to "${id}", which is not among the states; ${help}`,
        );
      }
      link(from, node, bond);
      if (subscribe && from.subscribers.at(-1) !== node) from.subscribers.push(node);
    }
  }

  #linkDeclared(node: Node): void {
    const { state } = node;
    this.#linkAll(state.requires, node, 'needs');
    this.#linkAll(state.definition.triggers?.(state.wanted), node, 'needs', true);
    this.#linkAll(state.onChanges, node, 'needs', true);
    this.#linkAll(state.requiresAny, node, 'waits');
    this.#linkAll(state.onFail, node, 'waits');
    this.#linkAll(state.onFailAll, node, 'waits');
    this.#linkAll(state.after, node, 'follows');
  }

  #linkSubjects(): void {
    const bySubject = new Map<string, Node[]>();
    for (const node of this.states) {
      const subject = node.state.definition.subject?.(node.state.wanted) ?? node.place?.path;
      if (subject !== undefined) addTo(bySubject, subject, node);
    }
    for (const [subject, group] of bySubject) {
      if (group.length === 1) continue;
      refuseContradictions(subject, group);
      inTurn(group).reduce((previous, node) => {
        link(previous, node, 'waits', true);
        return node;
      });
    }
  }

  // The early pass comes before all that the state needs, and all that lies on its mount.
  #addRecovery(node: Node): Node[] {
    const { state } = node;
    if (state.skip !== undefined || !state.definition.recovers?.(state.wanted)) return [];
    const recovery = new Node(state, node);
    node.recovery = recovery;
    const waiting = new Set([node]);
    for (const member of waiting) {
      for (const edge of member.before) {
        if (edge.bond === 'needs' && !edge.implied) waiting.add(edge.from);
      }
    }
    for (const member of node.place ? this.within(node.place.path) : []) waiting.add(member);
    for (const member of waiting) link(recovery, member, 'waits');
    return [recovery];
  }
}

// A state that runs only on a condition may undo another on purpose.
function isConditional({ onChanges, onFail, onFailAll, skip }: State): boolean {
  return Boolean(onChanges?.length || onFail?.length || onFailAll?.length) || skip !== undefined;
}

function refuseContradictions(subject: string, group: Node[]): void {
  const claimed = new Map<string, { node: Node; value: unknown }>();
  for (const node of group) {
    const { definition, wanted } = node.state;
    if (isConditional(node.state)) continue;
    for (const [key, value] of Object.entries(definition.claims?.(wanted) ?? {})) {
      if (value === undefined) continue;
      const earlier = claimed.get(key) ?? { node, value };
      claimed.set(key, earlier);
      if (earlier.value === value) continue;
      throw invalidStates(
        `${earlier.node.label} and ${node.label} contradict each other about ${subject}: ` +
          `${key} is ${earlier.value} in one and ${value} in the other`,
      );
    }
  }
}

// The states and the order among them. It grows and shrinks at a cost that follows the change, and
// refuses what can't be run.
import { nearestWord } from '../base/fields.js';
import { refuseContradictions } from './contradictions.js';
import { type Edge, type EdgeKind, invalidStates, link, Node, unlink } from './node.js';
import type { Plugin } from './plugin.js';
import { atOnce, each, inSlices, type Pieces } from './slices.js';
import { isConditional, isState, keyOf, type State, type StateRef } from './state.js';
import { refuseCycles, toposort } from './toposort.js';

/** What `add` or `remove` did to the other nodes. */
export class GraphChange {
  /** They have a new rank, and may wait for other nodes than before. */
  readonly reordered = new Set<Node>();
  /** They may need other nodes than before. */
  readonly withOtherNeeds = new Set<Node>();

  note({ to, kind }: Edge): void {
    this.reordered.add(to);
    if (kind === 'needs') this.withOtherNeeds.add(to);
  }
}

export class Graph {
  readonly #byKey = new Map<string, Node>();
  readonly #bySubject = new Map<string, Node | Node[]>();
  #nextIndex = 0;
  #nextRank = 0;

  /** In a graph that `runsOnce`, a state may undo one that it requires. */
  constructor(
    readonly plugin: Plugin,
    private readonly runsOnce = false,
  ) {}

  /** One for each state, in the order given. */
  get nodes(): Iterable<Node> {
    return this.#byKey.values();
  }

  find(ref: StateRef): Node | undefined {
    return this.#byKey.get(keyOf(ref));
  }

  statesOf(subject: string): State[] {
    return this.#groupOf(subject).flatMap(({ state }) => (isConditional(state) ? [] : state));
  }

  /** The first half of adding states, which may wait for the host and changes nothing. */
  *prepare(states: readonly State[]): Pieces<Node[]> {
    if (!Array.isArray(states)) throw invalidStates('states must be a list');
    const nodes: Node[] = [];
    yield* each([...states], (state) => {
      if (!isState(state)) {
        const help = 'make one with a function such as directory()';
        throw invalidStates(`item ${nodes.length} of the list is not a state; ${help}`);
      }
      nodes.push(new Node(state, this.#nextIndex++));
    });
    yield* this.plugin.prepare(nodes);
    return nodes;
  }

  /** The second half. If it throws, the graph is as before. */
  insert(nodes: readonly Node[], change = new GraphChange()): void {
    atOnce(this.#insert(nodes, change));
  }

  /** Both halves, with a plug-in that asks the host nothing. */
  add(states: readonly State[]): void {
    this.insert(atOnce(this.prepare(states)));
  }

  /** Both halves, for a graph that nobody uses yet: the event loop may turn meanwhile. */
  async fill(states: readonly State[]): Promise<void> {
    const nodes = await inSlices(this.prepare(states));
    await inSlices(this.#insert(nodes, new GraphChange()));
  }

  *#insert(nodes: readonly Node[], change: GraphChange): Pieces {
    const wasEmpty = this.#byKey.size === 0;
    const sharedSubjects = new Set<string>();
    yield* this.#admit(nodes, sharedSubjects);
    const added: Node[] = [];
    yield* each(nodes, (node) => {
      if (node.recovery) added.push(linkRecovery(node, node.recovery));
      added.push(node);
    });
    const affected = this.#takeTurns(sharedSubjects);
    if (wasEmpty) {
      yield* each(nodes, (node) => this.#infer(node));
      this.#rank(added);
      return;
    }
    for (const node of added) change.reordered.add(node);
    for (const node of nodes) {
      affected.add(node);
      for (const other of this.plugin.affectedBy(node)) affected.add(other);
    }
    this.#relink(affected, change);
  }

  /** Takes all the nodes in, with their declared edges, or else none. */
  *#admit(nodes: readonly Node[], sharedSubjects: Set<string>): Pieces {
    const registered: Node[] = [];
    try {
      yield* each(nodes, (node) => {
        this.#register(node, sharedSubjects);
        registered.push(node);
      });
      yield* each(nodes, (node) => this.#linkDeclared(node));
      for (const subject of sharedSubjects)
        refuseContradictions(subject, this.#groupOf(subject), this.runsOnce, this.plugin.settings);
      yield* each(nodes, (node) => this.plugin.check(node));
      // No state that was there can refer to these, so a declared cycle lies among them alone.
      refuseCycles(nodes);
    } catch (error) {
      this.#unregister(registered);
      for (const node of registered) this.plugin.delete(node);
      throw error;
    }
  }

  /** For nodes of which the plug-in has learnt more. */
  move(nodes: Set<Node>): GraphChange {
    const subjects = new Set<string>();
    for (const node of nodes) {
      const subject = this.#subjectOf(node);
      if (subject === node.subject) continue;
      if (node.subject !== undefined) {
        this.#setGroup(
          node.subject,
          this.#groupOf(node.subject).filter((one) => one !== node),
        );
        subjects.add(node.subject);
      }
      node.hasMoved = true;
      this.#join(node, subject, subjects);
      if (subject !== undefined) subjects.add(subject);
    }
    const change = new GraphChange();
    this.#relink(new Set([...nodes, ...this.#takeTurns(subjects)]), change);
    return change;
  }

  /** Throws if a state has come to contradict another since the list was accepted. */
  refuseLateContradiction(node: Node): void {
    const { hasMoved, subject } = node;
    this.plugin.check(node);
    if (hasMoved && subject !== undefined)
      refuseContradictions(subject, this.#groupOf(subject), this.runsOnce, this.plugin.settings);
  }

  /** Throws, and removes none, if a state that stays refers to one of them for more than order. */
  remove(nodes: ReadonlySet<Node>, change = new GraphChange()): void {
    for (const node of nodes) {
      for (const { to, kind, implied } of node.after) {
        if (implied || kind === 'follows' || nodes.has(to)) continue;
        throw invalidStates(`${to.label} refers to ${node.label}; remove both, or neither`);
      }
    }
    const subjects = this.#unregister(nodes, change);
    const affected = this.#takeTurns(subjects);
    for (const node of nodes) for (const other of this.plugin.affectedBy(node)) affected.add(other);
    for (const node of nodes) {
      this.plugin.delete(node);
      affected.delete(node);
    }
    this.#relink(affected, change);
  }

  #groupOf(subject: string): Node[] {
    const group = this.#bySubject.get(subject) ?? [];
    return Array.isArray(group) ? group : [group];
  }

  #setGroup(subject: string, group: Node[]): void {
    if (group.length > 0) this.#bySubject.set(subject, group);
    else this.#bySubject.delete(subject);
  }

  #subjectOf(node: Node): string | undefined {
    return node.state.definition.subject?.(node.state.wanted) ?? this.plugin.subjectOf(node);
  }

  #register(node: Node, sharedSubjects: Set<string>): void {
    const { state } = node;
    const twin = this.#byKey.get(state.key);
    if (twin) {
      const where = state.origin ? ` (${twin.state.origin} and ${state.origin})` : '';
      throw invalidStates(`two states have the id "${state.id}"${where}; give each its own`);
    }
    this.#join(node, this.#subjectOf(node), sharedSubjects);
    this.#byKey.set(state.key, node);
    this.plugin.add(node);
  }

  #join(node: Node, subject: string | undefined, sharedSubjects: Set<string>): void {
    node.subject = subject;
    if (node.recovery) node.recovery.subject = subject;
    if (subject === undefined) return;
    const others = this.#bySubject.get(subject);
    if (others) sharedSubjects.add(subject);
    if (Array.isArray(others)) others.push(node);
    else this.#bySubject.set(subject, others ? [others, node] : node);
  }

  /** Takes the nodes out with all their edges, and returns the subjects that they shared. */
  #unregister(nodes: Iterable<Node>, change?: GraphChange): Set<string> {
    const subjects = new Set<string>();
    const drop = (edge: Edge): void => {
      unlink(edge);
      change?.note(edge);
    };
    for (const node of nodes) {
      this.#byKey.delete(node.state.key);
      const { subject } = node;
      if (subject !== undefined && this.#bySubject.get(subject) === node) {
        this.#bySubject.delete(subject);
      } else if (subject !== undefined) subjects.add(subject);
      const { before, after, overruled, inferred, recovery } = node;
      for (const edges of [before, after, overruled, recovery?.after]) edges?.forEach(drop);
      inferred?.forEach(drop);
    }
    for (const subject of subjects) {
      const rest = this.#groupOf(subject).filter(({ state }) => this.#byKey.has(state.key));
      this.#setGroup(subject, rest);
    }
    return subjects;
  }

  #linkAll(
    refs: readonly StateRef[] | undefined,
    to: Node,
    kind: EdgeKind,
    triggers = false,
  ): void {
    if (!refs?.length) return;
    for (const ref of refs) {
      const from = this.find(ref);
      if (!from) {
        const id = typeof ref === 'string' ? ref : ref.id;
        const nearest = nearestWord(id, this.#byKey.keys());
        const help = nearest ? `did you mean "${nearest}"?` : 'add it to the list';
        throw invalidStates(
          `${to.label} refers to "${id}", which is not among the states; ${help}`,
        );
      }
      link({ from, to, kind, implied: false, triggers });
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

  /** Orders the states of each subject, and returns those that now follow another. */
  #takeTurns(subjects: Iterable<string>): Set<Node> {
    const moved = new Set<Node>();
    for (const subject of subjects) {
      let previous: Node | undefined;
      for (const node of this.plugin.inTurns(this.#groupOf(subject))) {
        if (node.previous !== previous) moved.add(node);
        node.previous = previous;
        previous = node;
      }
    }
    return moved;
  }

  #infer(node: Node, change?: GraphChange): void {
    const edges = this.plugin.edgesOf(node);
    if (node.previous) edges.push({ from: node.previous, to: node, kind: 'waits', implied: true });
    if (edges.length === 0 && !node.inferred) return;
    const { inferred = [] } = node;
    if (edges.length === inferred.length && edges.every((edge, at) => isSame(edge, inferred[at])))
      return;
    node.inferred = edges;
    for (const edge of inferred) unlink(edge);
    for (const edge of edges) link(edge);
    if (change) for (const edge of [...inferred, ...edges]) change.note(edge);
  }

  // Only what comes after a changed edge can be in a cycle with it, or need a new rank.
  #relink(affected: Iterable<Node>, change: GraphChange): void {
    for (const node of affected) this.#infer(node, change);
    const { reordered, withOtherNeeds } = change;
    for (const node of reordered) {
      if (!this.#has(node)) {
        reordered.delete(node);
        withOtherNeeds.delete(node);
      }
      for (const edge of node.overruled) {
        if (this.#has(edge.to)) link(edge);
        else unlink(edge);
        change.note(edge);
      }
      for (const edge of node.after) {
        reordered.add(edge.to);
        if (edge.isBridge) unlink(edge);
      }
    }
    this.#rank([...reordered]);
    for (const node of reordered) for (const edge of node.overruled) change.note(edge);
  }

  #has(node: Node): boolean {
    return this.find(node.state) === (node.main ?? node);
  }

  #rank(nodes: readonly Node[]): void {
    for (const node of toposort(nodes)) node.rank = this.#nextRank++;
  }
}

function isSame({ from, to, kind }: Edge, other: Edge | undefined): boolean {
  return from === other?.from && to === other.to && kind === other.kind;
}

// The early pass comes before all that the state is declared to need.
function linkRecovery(node: Node, recovery: Node): Node {
  const waiting = new Set([node]);
  for (const to of waiting) {
    for (const { from, kind, implied } of to.before) {
      if (kind === 'needs' && !implied) waiting.add(from);
    }
  }
  for (const to of waiting) link({ from: recovery, to, kind: 'waits', implied: true });
  return recovery;
}

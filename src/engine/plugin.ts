// What the engine leaves to others: the order that nobody declared, and what follows from it.
import type { CycleContext, CycleInput, SessionContext } from './context.js';
import type { Edge, Node } from './node.js';
import type { Pieces } from './slices.js';
import type { RunContext, StateContext, Step, WatchContext } from './state.js';

/** How a state ended. One that was not run has no context. */
export interface Ending {
  /** What it did, or would do. */
  steps: readonly Step[];
  context: CycleContext | undefined;
  hasSucceeded: boolean;
  wasHindered: boolean;
}

/** Why a state takes no step now. It is `waiting` if it `waitsFor` a later one, and else `unchanged`. */
export interface Hindrance {
  comment: string;
  warning?: string;
  waitsFor?: Node;
}

/** The steps that another state would take now, or undefined if it would fail or wait. */
export type Peek = (other: Node) => Promise<readonly Step[] | undefined>;

/** Each graph has one of its own. Early passes are not added, but reached through `recovery`. */
export interface Plugin {
  /** Its own options, which every context shows. */
  readonly settings: Omit<RunContext, keyof SessionContext>;

  /** Finds out what `add` must know of these nodes, and changes nothing else. */
  prepare(nodes: readonly Node[]): Pieces;
  /** The subject of a state whose kind names none. */
  subjectOf(node: Node): string | undefined;
  add(node: Node): void;
  delete(node: Node): void;
  /** Throws if a node can't hold beside the others. It is asked as the node is added, and before each run. */
  check(node: Node): void;
  /**
   * Called before a state starts. If it gives a promise, the state waits for that. `onMoved` gets
   * the nodes whose subject or edges may have changed.
   */
  refresh(node: Node, onMoved: (nodes: Set<Node>) => void): Promise<unknown> | undefined;
  /** The states of one subject, in the order in which they run. */
  inTurns(group: readonly Node[]): Node[];
  /** The implied edges that `node` brings, given the nodes that are there now. */
  edgesOf(node: Node): Edge[];
  /** The nodes for which `edgesOf` may differ when `node` comes or goes. */
  affectedBy(node: Node): Iterable<Node>;

  /** The context for a cycle of `node`. */
  contextFor(node: Node, input: CycleInput): CycleContext & StateContext;
  /** The requisite that must be looked at again before `node` is, after this error. */
  requisiteFor(node: Node, error: unknown): Node | undefined;
  /** Asked before a state's first check, and again with the steps that that has planned. */
  hindranceOf(
    node: Node,
    steps: readonly Step[] | undefined,
    peek: Peek,
  ): Promise<Hindrance | undefined> | undefined;
  /** In a dry run: why a check that found nothing to do, or failed so, says nothing of the real run. */
  foresee(node: Node, error?: unknown): string | undefined;
  /** What to watch for `node`, beside its own `watch`. It is armed again when `key` changes. */
  watchOf(
    node: Node,
  ): { key: string; arm(context: WatchContext): Promise<() => unknown> } | undefined;
  /** Called as a cycle starts. */
  started(node: Node): void;
  /** Called as a state ends. Returns the states that must be looked at again. */
  ended(node: Node, ending: Ending): readonly Node[];
}

// What the engine leaves to others: the order that nobody declared, and what follows from it.
import type { HostStateError } from '../base/errors.js';
import type { CycleContext, CycleInput, SessionContext } from './context.js';
import type { Edge, Node } from './node.js';
import type { RunContext, StateContext, Step } from './state.js';

/** Each graph has one of its own. Early passes are not added, but reached through `recovery`. */
export interface Plugin {
  /** Its own options, which every context shows. */
  readonly settings: Omit<RunContext, keyof SessionContext>;

  add(node: Node): void;
  delete(node: Node): void;
  /** Among the states of one subject, a lower turn runs first. */
  turnOf(node: Node): number;
  /** The implied edges that `node` brings, given the nodes that are there now. */
  edgesOf(node: Node): Edge[];
  /** The nodes for which `edgesOf` may differ when `node` comes or goes. */
  affectedBy(node: Node): Iterable<Node>;

  /** The context for a cycle of `node`. */
  contextFor(node: Node, input: CycleInput): CycleContext & StateContext;
  /** The requisite that must be looked at again before `node` is, after this race. */
  requisiteFor(node: Node, race: HostStateError): Node | undefined;
  /** Called as a cycle starts. */
  started(node: Node): void;
  /**
   * Called as a state ends, with the steps that it did or would do. A state that was not run has
   * no context. Returns the states that must be looked at again.
   */
  ended(node: Node, steps: readonly Step[], context: CycleContext | undefined): readonly Node[];
}

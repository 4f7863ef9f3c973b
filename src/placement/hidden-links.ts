// A mount or an unmount may bring symlinks to light. Another mount that is declared below it may
// then lead anywhere, so the other states wait until that can be seen.
import { isWithin } from '../base/paths.js';
import type { Edge, Node } from '../engine/node.js';
import type { Disk } from './disk.js';
import { NONE, type Placed, type Touch } from './footprint.js';
import type { PathTree } from './path-tree.js';

// So many are each linked to every other state. The rest go before one of those.
const MAX_AWAITED = 16;
// After this a server is taken to be dead, and holds up only removals.
const PATIENCE_MS = 1000;

const precedes = ({ node: from }: Placed, to: Node): Edge => ({
  from,
  to,
  kind: 'follows',
  implied: true,
  isWeak: true,
});

export class HiddenLinks {
  readonly #awaited = new Set<Placed>();
  /** Those that depend on a server, and whether it is still expected to answer. */
  readonly #remote = new Map<Placed, boolean>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly tree: PathTree,
    private readonly disk: Disk | undefined,
  ) {}

  edgesFrom(placed: Placed): readonly Edge[] {
    const awaited = this.#awaited;
    if (!awaited.has(placed) && !this.#mayShow(placed)) return NONE;
    const top = placed.main?.path as string;
    if (!this.#remote.has(placed) && this.#needsServer(top)) this.#remote.set(placed, true);
    const isGivenUp = this.#remote.get(placed) === false;
    if (awaited.size < MAX_AWAITED) awaited.add(placed);
    if (!awaited.has(placed)) {
      const last = [...awaited].findLast(({ main }) => !isWithin(top, main?.path as string));
      return last && !isGivenUp ? [precedes(placed, last.node)] : NONE;
    }
    return (isGivenUp ? [...this.tree.removals] : this.tree.actsWithin('/'))
      .filter(({ path, owner }) => !isWithin(path, top) && !this.#mayShow(owner))
      .filter(({ owner }) => owner !== placed)
      .map(({ owner }) => precedes(placed, owner.node));
  }

  /** Called as states start. `onMoved` gets the mounts whose servers have not answered in time. */
  limitWait(onMoved: (nodes: Set<Node>) => void): void {
    if (this.#timer || this.#remote.size === 0 || ![...this.#remote.values()].includes(true))
      return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      for (const placed of this.#remote.keys()) this.#remote.set(placed, false);
      onMoved(new Set(Array.from(this.#remote.keys(), ({ node }) => node)));
    }, PATIENCE_MS).unref();
  }

  /** Returns whether others have waited for it. */
  delete(placed: Placed): boolean {
    if (this.#remote.delete(placed) && this.#remote.size === 0) {
      clearTimeout(this.#timer);
      this.#timer = undefined;
    }
    return this.#awaited.delete(placed);
  }

  /** Where the files come from that it mounts, or unmounts. */
  #filesOf({ use, path, owner }: Touch): ReturnType<Disk['filesOf']> {
    if (use === 'unmount') return this.disk?.mountAt(path);
    const { definition, wanted } = owner.node.state;
    const { fstype = 'auto', source = '' } = definition.claims?.(wanted) ?? {};
    return this.disk?.filesOf(String(fstype), String(source));
  }

  #needsServer(path: string): boolean {
    return this.tree
      .actsOver(path)
      .some(
        (act) => (act.use === 'mount' || act.use === 'unmount') && this.#filesOf(act) === 'remote',
      );
  }

  #mayShow({ main, isPending, hasEnded }: Placed): boolean {
    const isUnmount = main?.use === 'unmount';
    if (!main || hasEnded || !(isPending || isUnmount)) return false;
    if (!this.tree.find(main.path)?.children?.length || !this.#filesOf(main)) return false;
    // An unmount below an unmount comes first.
    const comesAfter = ({ use, path }: Touch): boolean =>
      path !== main.path && (use === 'mount' || (use === 'unmount' && !isUnmount));
    return this.tree.actsWithin(main.path).some(comesAfter);
  }
}

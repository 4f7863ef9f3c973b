// A mount or an unmount may bring symlinks to light. Another mount that is declared below it may
// then lead anywhere, so the other states wait until that can be seen.
import { isWithin } from '../base/paths.js';
import type { Edge } from '../engine/node.js';
import type { Disk } from './disk.js';
import { NONE, type Placed, type Touch } from './footprint.js';
import type { PathTree } from './path-tree.js';

// Each is linked to every other state.
const MAX_AWAITED = 16;

export class HiddenLinks {
  readonly #awaited = new Set<Placed>();

  constructor(
    private readonly tree: PathTree,
    private readonly disk: Disk | undefined,
  ) {}

  edgesFrom(placed: Placed): readonly Edge[] {
    const awaited = this.#awaited;
    if (awaited.size < MAX_AWAITED && this.#mayShow(placed)) awaited.add(placed);
    if (!awaited.has(placed)) return NONE;
    const top = placed.main?.path as string;
    return this.tree
      .actsWithin('/')
      .filter(({ path, owner }) => !isWithin(path, top) && !this.#mayShow(owner))
      .map(({ owner }) => owner.node)
      .filter((to) => to !== placed.node)
      .map((to) => ({ from: placed.node, to, kind: 'follows', implied: true, isWeak: true }));
  }

  /** Returns whether others have waited for it. */
  delete(placed: Placed): boolean {
    return this.#awaited.delete(placed);
  }

  #mayShow({ main, isPending, hasEnded, node }: Placed): boolean {
    const { tree, disk } = this;
    const isUnmount = main?.use === 'unmount';
    if (!main || !disk || hasEnded || !(isPending || isUnmount)) return false;
    if (!tree.find(main.path)?.children?.length) return false;
    const { definition, wanted } = node.state;
    // A dead server must hold up nothing else.
    const isLocal = isUnmount
      ? disk.mountAt(main.path) === 'local'
      : disk.mayHaveLocalFiles(String(definition.claims?.(wanted).fstype));
    // An unmount below an unmount comes first.
    const comesAfter = ({ use, path }: Touch): boolean =>
      path !== main.path && (use === 'mount' || (use === 'unmount' && !isUnmount));
    return isLocal && tree.actsWithin(main.path).some(comesAfter);
  }
}

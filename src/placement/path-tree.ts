// The paths that states name, as a tree, so that what lies above or below one is found without a search.

import { parentOf } from '../base/paths.js';
import type { Node } from '../engine/node.js';

/** One path, and the states that have to do with it. */
export class Branch {
  children: Branch[] | undefined;
  /** Where it is among its parent's children. */
  position = 0;
  /** Their place is here. */
  placed: readonly Node[] = NONE;
  /** It is among their `uses`. */
  users: Set<Node> | undefined;
  /** Their place is elsewhere, and symlinks led here. */
  resolved: Set<Node> | undefined;

  constructor(
    readonly path: string,
    public parent: Branch | undefined,
  ) {}

  get isEmpty(): boolean {
    return !(
      this.placed.length ||
      this.children?.length ||
      this.users?.size ||
      this.resolved?.size
    );
  }
}

const NONE: readonly Node[] = [];

export class PathTree {
  readonly #branches = new Map<string, Branch>([['/', new Branch('/', undefined)]]);

  /** Makes it, and those above it, if they are not there. */
  at(path: string): Branch {
    const known = this.#branches.get(path);
    if (known) return known;
    const made = new Branch(path, undefined);
    for (let child: Branch | undefined = made; child; ) {
      this.#branches.set(child.path, child);
      const above: string = parentOf(child.path);
      const found = this.#branches.get(above);
      const parent: Branch = found ?? new Branch(above, undefined);
      parent.children ??= [];
      child.position = parent.children.push(child) - 1;
      child.parent = parent;
      child = found ? undefined : parent;
    }
    return made;
  }

  /** The branches at and below `path`. */
  within(path: string): Branch[] {
    const top = this.#branches.get(path);
    const branches = top ? [top] : [];
    for (const { children } of branches) for (const child of children ?? []) branches.push(child);
    return branches;
  }

  /** Forgets `branch`, and those above it, as far as nothing is left there. */
  prune(branch: Branch): void {
    for (let at = branch; at.parent && at.isEmpty; at = at.parent) {
      const siblings = at.parent.children as Branch[];
      const last = siblings.pop() as Branch;
      last.position = at.position;
      if (last !== at) siblings[at.position] = last;
      this.#branches.delete(at.path);
    }
  }
}

import type { Edge, EdgeKind, Node } from '../../engine/node.js';
import type { Place } from '../../engine/state.js';
import type { Disk } from '../disk.js';
import { NONE, type Placed, roleOf, type Touch } from '../footprint.js';
import type { Branch, PathTree } from '../path-tree.js';

// A state waits for so many that create its parent, in case some fail. Past that, for the first.
export const MAX_CREATORS = 8;

export const isRead = ({ use }: Touch): boolean => use === 'read';

/** The implied edges of one state. Each comes from what lies at or above one of its paths. */
export class Edges {
  readonly list: Edge[] = [];
  readonly node: Node;
  readonly edits: boolean;

  constructor(
    readonly placed: Placed,
    readonly tree: PathTree,
    readonly disk: Disk | undefined,
  ) {
    this.node = placed.node;
    this.edits = placed.touches.some(({ use }) => use === 'edit');
  }

  link(from: Node, to: Node, kind: EdgeKind, isFirm = false): void {
    if (from !== to) this.list.push({ from, to, kind, implied: true, isFirm });
  }

  /** It counts only if nothing else has the two in the other order. */
  needIfEarlier(from: Node, to = this.node): void {
    if (from !== to) this.list.push({ from, to, kind: 'needs', implied: true, isWeak: true });
  }

  /** For a switch after which the old place is removed: the new one must be complete. */
  needFilesIn(place: string): void {
    const mounts = this.nearest(this.tree.closest(place), 'mount');
    for (const { use, owner } of [...this.tree.actsWithin(place), ...mounts])
      if (use === 'write' || use === 'mount' || use === 'directory') this.needIfEarlier(owner.node);
  }

  /** The acts of other states with this role at `start`, or else at the nearest path above it that has any. */
  nearest(start: Branch | undefined, role: Place['role']): readonly Touch[] {
    for (let at = start; at; at = at.parent) {
      if (at.acts.length === 0) continue;
      const found = at.acts.filter(
        (touch) => roleOf(touch) === role && touch.owner !== this.placed,
      );
      if (found.length > 0) return found;
    }
    return NONE;
  }

  // What is written below a mount that failed would land on the wrong filesystem.
  needMounts(branch: Branch | undefined, isAlias = false): void {
    const mounts = this.nearest(branch, 'mount');
    for (const { owner } of mounts) {
      // A mount over another name of a path may not propagate, so that order gives way first.
      this.link(owner.node, this.node, isAlias ? 'waits' : 'needs');
      if (isAlias) this.needIfEarlier(owner.node);
    }
    // A mount may need what it will hide. That edge then gives way, and those above must still hold.
    const cyclic = mounts.find(({ owner, hops }) => hops.length > 0 || owner.touches.some(isRead));
    if (cyclic) this.needMounts(this.tree.at(cyclic.path).parent, isAlias);
  }

  // Past a link that could not be made, a path leads elsewhere.
  follow({ owner, use }: Touch): void {
    this.link(owner.node, this.node, use === 'link' ? 'needs' : 'waits');
  }

  precedeRemovals(start: Branch | undefined, kind: EdgeKind = 'waits'): void {
    for (let at = start; at; at = at.parent) {
      const removals = at.acts.filter(({ use }) => use === 'remove');
      for (const { owner } of removals) this.link(this.node, owner.node, kind);
      if (removals.length > 0) return;
    }
  }

  actsAtAliases(path: string): readonly Touch[] {
    return this.disk?.aliasesOf(path).flatMap((name) => this.tree.find(name)?.acts ?? NONE) ?? NONE;
  }
}

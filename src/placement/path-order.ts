// The order that real paths imply: a mount before what lies below it, a reader before a removal.
import { isWithin, nearest, parentOf } from '../base/paths.js';
import { isAct } from '../engine/footprint.js';
import type { Edge, EdgeKind, Node } from '../engine/node.js';
import type { Place } from '../engine/state.js';
import type { Disk } from './disk.js';
import {
  clears,
  isCopied,
  isLinkTarget,
  isSureLink,
  linksOf,
  mayPropagate,
  NONE,
  type Placed,
  roleOf,
  type Touch,
} from './footprint.js';
import { sourceOf, touchesInSource } from './new-binds.js';
import type { Branch, PathTree } from './path-tree.js';
import { givesContents, inTurns, writesOnce } from './turns.js';

// A state waits for so many that create its parent, in case some fail. Past that, for the first.
const MAX_CREATORS = 8;
const MAX_BINDS_IN_SOURCE = 64;

const isRead = ({ use }: Touch): boolean => use === 'read';

function isAlone({ acts, parent }: Branch): boolean {
  for (let at = parent; at; at = at.parent) if (at.acts.length > 0) return false;
  return acts.length === 1;
}

/** The implied edges of one state. Each comes from what lies at or above one of its paths. */
class Edges {
  readonly list: Edge[] = [];
  readonly #node: Node;
  readonly #edits: boolean;

  constructor(
    private readonly placed: Placed,
    private readonly tree: PathTree,
    private readonly disk: Disk | undefined,
  ) {
    this.#node = placed.node;
    this.#edits = placed.touches.some(({ use }) => use === 'edit');
  }

  add(touch: Touch): void {
    if (isLinkTarget(touch)) {
      this.#followWay(touch);
      return;
    }
    const { use, path } = touch;
    const own = this.tree.at(path);
    for (const link of linksOf(touch)) this.#addLink(touch, this.tree.at(link));
    if (this.#edits && use !== 'edit') this.#followLines(use === 'name' ? own.parent : own);
    if (use === 'name') {
      // A mount above may hide a link on its way, or show one.
      for (const other of this.tree.actsOver(parentOf(path)))
        if (roleOf(other) !== 'entry') this.#link(other.owner.node, this.#node, 'waits');
      return;
    }
    if (use === 'read' && this.placed.main?.use === 'mount') this.#followSource(own);
    if (!isAct(use)) {
      for (const name of [path, ...(use === 'read' ? this.#aliasesOfSource(path) : NONE)])
        this.#addUse(this.tree.closest(name), use !== 'edit', isCopied(touch));
      return;
    }
    this.#addAct(touch, own);
  }

  // What is declared below a mount's own target is not about the files that are there now.
  #aliasesOfSource(path: string): readonly string[] {
    const { main } = this.placed;
    const aliases = this.disk?.aliasesOf(path) ?? NONE;
    if (main?.use !== 'mount') return aliases;
    return aliases.filter((alias) => !isWithin(parentOf(alias), main.path));
  }

  // Only once its target leads where it will can a link tell that it would replace that very file.
  #followWay(touch: Touch): void {
    for (const path of [...linksOf(touch), touch.path]) {
      for (const name of [path, ...(this.disk?.aliasesOf(path) ?? NONE)]) {
        for (const other of this.tree.actsOver(name))
          if (other.use === 'link' || roleOf(other) !== 'entry')
            this.#link(other.owner.node, this.#node, 'waits');
      }
    }
  }

  /** For a symlink on the way to `touch`. */
  #addLink(touch: Touch, link: Branch): void {
    const { use } = touch;
    for (const other of this.#actsAtAliases(link.path))
      if (other.use === 'link') this.#follow(other);
    if (!clears(touch)) {
      this.#addUse(link, use === 'read' || use === 'need');
      return;
    }
    this.#needMounts(link);
    for (const entry of this.#nearest(link, 'entry')) if (!clears(entry)) this.#follow(entry);
    this.#precedeRemovals(link, use === 'remove' ? 'follows' : 'waits');
  }

  #addAct(touch: Touch, own: Branch): void {
    const { use, path } = touch;
    if (use === 'unmount') this.#addUnmount(own);
    else this.#addEntry(touch, own);
    if (use === 'tree' || mayPropagate(touch)) this.#addAliases(touch);
    else if (use === 'mount') this.#precedeMountsAtAliases(touch);
    if (use === 'write' || use === 'entry') this.#takeTurns(path);
    if (use === 'write' || use === 'mount') this.#needFirstContents(own);
    if (!clears(touch)) this.#followAliasedParents(touch);
    if (use !== 'unmount' && touch === this.placed.main) this.#followUnmounts(own);
    this.#followRecoveries(own);
  }

  // The turns of one path say the same, but only through a chain that a cycle may break.
  #followUnmounts({ acts }: Branch): void {
    for (const { use, owner } of acts)
      if (use === 'unmount') this.#link(owner.node, this.#node, 'waits');
  }

  #actsAtAliases(path: string): readonly Touch[] {
    return this.disk?.aliasesOf(path).flatMap((name) => this.tree.find(name)?.acts ?? NONE) ?? NONE;
  }

  // The states of one file take turns, whichever of its names they use.
  #takeTurns(path: string): void {
    for (const { use, owner } of this.#actsAtAliases(path)) {
      if (use !== 'write' && use !== 'entry') continue;
      const [first, second] = inTurns([owner.node, this.#node]) as [Node, Node];
      this.#link(first, second, 'waits');
    }
  }

  // After their failure it would make an empty file, which they would then never fill.
  #needFirstContents({ path, acts }: Branch): void {
    for (const { use, owner } of [...acts, ...this.#actsAtAliases(path)]) {
      if (use !== 'write' || owner === this.placed || !writesOnce(owner.node)) continue;
      if (!givesContents(this.#node)) this.#needIfEarlier(owner.node);
    }
  }

  // A parent that is missing may be made under another of its names.
  #followAliasedParents({ path, missing }: Touch): void {
    if (missing === undefined || !this.disk?.aliasesOf(missing).length) return;
    for (let at = parentOf(path); isWithin(at, missing) && at !== '/'; at = parentOf(at)) {
      for (const other of this.#actsAtAliases(at))
        if (roleOf(other) === 'entry' && other.use !== 'remove') this.#follow(other);
      for (const alias of this.placed.createsParents ? NONE : this.disk.aliasesOf(at)) {
        const creator = this.tree.find(alias)?.firstCreator;
        if (creator) this.#link(creator.owner.node, this.#node, 'waits');
      }
    }
  }

  /** Once a bind is there, the states that meet through it can be ordered. Those in its source wait for that. */
  precedeSource(): void {
    const { main } = this.placed;
    for (const { owner, path, hops } of touchesInSource(this.placed, this.tree, this.disk)) {
      const isAbove = isWithin((main as Touch).path, path);
      // A mount in the source comes before the bind, but one through a link there may be led elsewhere.
      const waits = !owner.main || roleOf(owner.main) === 'entry' || this.#leavesSource(hops, path);
      if (!isAbove && waits) this.#link(this.#node, owner.node, 'waits');
    }
  }

  #leavesSource(hops: Touch['hops'], path: string): boolean {
    const source = hops.length > 0 ? sourceOf(this.placed) : undefined;
    return source !== undefined && !isWithin(path, source);
  }

  // An early pass comes before all that lies on its mount.
  #followRecoveries(own: Branch): void {
    for (let at: Branch | undefined = own; at; at = at.parent) {
      for (const { owner } of at.acts) {
        if (owner.node.recovery && owner !== this.placed)
          this.#link(owner.node.recovery, this.#node, 'waits');
      }
    }
  }

  /** Links that a mount or an unmount will show may lead a reader below it anywhere, so nothing is removed until then. */
  addPrecautions({ path }: Touch): void {
    const isReader = ({ use, owner }: Touch): boolean => use === 'read' && owner !== this.placed;
    if (this.placed.main?.use === 'unmount' && !this.disk?.mountAt(path)) return;
    if (!this.tree.touchesWithin(path).some(isReader)) return;
    for (const { owner, path: removed } of this.tree.removals) {
      // Its own path was resolved as if that were done.
      if (!isWithin(path, removed)) this.#link(this.#node, owner.node, 'follows');
    }
  }

  #link(from: Node, to: Node, kind: EdgeKind, isFirm = false): void {
    if (from !== to) this.list.push({ from, to, kind, implied: true, isFirm });
  }

  /** The acts of other states with this role at `start`, or else at the nearest path above it that has any. */
  #nearest(start: Branch | undefined, role: Place['role']): readonly Touch[] {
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
  #needMounts(branch: Branch | undefined): void {
    const mounts = this.#nearest(branch, 'mount');
    for (const { owner } of mounts) this.#link(owner.node, this.#node, 'needs');
    // A mount may need what it will hide. That edge then gives way, and those above must still hold.
    const cyclic = mounts.find(({ owner, hops }) => hops.length > 0 || owner.touches.some(isRead));
    if (cyclic) this.#needMounts(this.tree.at(cyclic.path).parent);
  }

  // Past a link that could not be made, a path leads elsewhere.
  #follow({ owner, use }: Touch): void {
    this.#link(owner.node, this.#node, use === 'link' ? 'needs' : 'waits');
  }

  // What is there after a failure, such as an empty file, must not spread.
  #followWriter(writer: Touch): void {
    this.#follow(writer);
    if (givesContents(writer.owner.node)) this.#needIfEarlier(writer.owner.node);
  }

  #needIfEarlier(from: Node): void {
    if (from !== this.#node)
      this.list.push({ from, to: this.#node, kind: 'needs', implied: true, isWeak: true });
  }

  // What a line of fstab says depends on the lines for the mount points above its paths.
  #followLines(start: Branch | undefined): void {
    for (let at = start; at; at = at.parent) {
      for (const { owner } of at.names ?? NONE) this.#link(owner.node, this.#node, 'waits');
    }
  }

  // A bind's source may be made as another state's parent, and what it shows depends on the mounts below it.
  #followSource({ path: source, acts, creators, firstCreator }: Branch): void {
    const earlier = creators && creators.size > MAX_CREATORS ? [firstCreator as Touch] : creators;
    for (const { owner } of earlier ?? NONE) this.#link(owner.node, this.#node, 'waits');
    const target = (this.placed.main as Touch).path;
    // A file that has failed could not be replaced once it is a mount point.
    if (source === target) {
      for (const { use, owner } of acts)
        if (use === 'write' || use === 'entry') this.#link(owner.node, this.#node, 'needs');
    }
    const targets = [target, ...(this.disk?.aliasesOf(target) ?? NONE)];
    const mounts = [source, ...(this.disk?.aliasesWithin(source).map(({ alias }) => alias) ?? NONE)]
      .flatMap((name) => this.tree.actsWithin(name))
      .filter(({ use, path }) => use === 'mount' && !targets.some((one) => isWithin(path, one)));
    // Binds into their own source would each wait for all the others.
    if (isWithin(target, source) && mounts.length > MAX_BINDS_IN_SOURCE) return;
    for (const { owner } of mounts) this.#link(owner.node, this.#node, 'waits');
  }

  // A mount or an unmount may propagate to the other names of its path, and a tree takes in what is made there.
  #addAliases({ use, path }: Touch): void {
    for (const alias of this.disk?.aliasesOf(path) ?? NONE) {
      for (const other of this.tree.actsWithin(alias)) {
        const { node } = other.owner;
        if (isWithin(other.path, path)) continue;
        if (use === 'tree') this.#link(node, this.#node, 'follows');
        else if (use === 'mount' && other.use === 'directory' && other.path === alias)
          this.#link(node, this.#node, 'waits');
        else if (other.use !== 'unmount' && other.owner.main?.use !== 'unmount')
          this.#link(this.#node, node, this.#mayChange(use, alias, other) ? 'waits' : 'follows');
      }
    }
  }

  // A bind that is there may have to be replaced, which a mount that propagates into it would prevent.
  #precedeMountsAtAliases({ path }: Touch): void {
    const reads = this.placed.touches.filter(isRead);
    for (const alias of this.disk?.aliasesOf(path) ?? NONE) {
      if (reads.some((read) => isWithin(alias, read.path))) continue;
      // Its old source is in use until then.
      this.#precedeRemovals(this.tree.closest(alias));
      for (const other of this.tree.actsWithin(alias))
        if (other.use === 'mount' && other.path !== alias && other.owner.isPending)
          this.#link(this.#node, other.owner.node, 'waits');
    }
  }

  // An unmount of a bind leaves its source as it is, but for the mounts there, and those to come.
  #mayChange(use: Touch['use'], alias: string, { path, use: theirs }: Touch): boolean {
    if (use !== 'unmount' || theirs === 'mount') return true;
    const mount = nearest(path, (at) => (this.disk?.mountAt(at) ? at : undefined));
    return mount !== undefined && isWithin(mount, alias);
  }

  /** For a path that must be ready, and that `mustOutlast` any removal. */
  #addUse(branch: Branch, mustOutlast: boolean, isCopy = false): void {
    this.#needMounts(branch);
    if (isCopy) this.#precedeLinks(branch);
    for (const entry of this.#nearest(branch, 'entry')) {
      const comesLater = entry.use === 'remove' ? mustOutlast : isCopy && isSureLink(entry);
      // The states of its own file take turns.
      const isOwn = isCopy && entry.use === 'write' && entry.path === this.placed.main?.path;
      if (comesLater || isOwn) continue;
      // A copy that is made only once may be meant to save what is there. Only a file's order can say.
      if (isCopy && entry.use === 'write' && writesOnce(this.#node))
        this.#link(entry.owner.node, this.#node, 'follows');
      else if (isCopy && entry.use === 'write') this.#followWriter(entry);
      else this.#follow(entry);
    }
    if (mustOutlast) this.#precedeLoss(branch);
  }

  // A declared link that is not on the way to a real path is yet to replace what is there.
  #precedeLinks(branch: Branch): void {
    for (let at: Branch | undefined = branch; at; at = at.parent) {
      // No link replaces a directory that holds the source, so there the order may give way.
      const isFirm = at === branch;
      for (const { owner } of at.acts.filter(isSureLink))
        this.#link(this.#node, owner.node, isFirm ? 'needs' : 'waits', isFirm);
    }
  }

  #precedeLoss(branch: Branch): void {
    const { main, touches } = this.placed;
    // A declared link is made after the unmounts above it.
    const links = touches.flatMap(linksOf).filter((at) => this.tree.at(at).acts.some(isSureLink));
    const own = main ? [main.path, ...(this.disk?.aliasesOf(main.path) ?? NONE)] : NONE;
    const names = [...own, ...links];
    let isRemounted = false;
    for (let at: Branch | undefined = branch; at; at = at.parent) {
      // A removal or an unmount then only clears the way for the mount that is read.
      isRemounted ||= at.acts.some(
        ({ use, owner }) => use === 'mount' && !owner.isConditional && owner !== this.placed,
      );
      for (const { use, owner, path } of at.acts) {
        if (use !== 'remove' && use !== 'unmount') continue;
        // A state that itself lies below an unmount is about what is underneath.
        const isUnderneath =
          owner.main?.use === 'unmount' && names.some((name) => isWithin(name, path));
        if (owner.node.undoing || !(isRemounted || isUnderneath))
          this.#link(this.#node, owner.node, 'needs', true);
        else if (!isRemounted) this.#link(owner.node, this.#node, 'needs');
      }
    }
  }

  #addUnmount({ parent, path }: Branch): void {
    for (const { owner } of this.#nearest(parent, 'unmount'))
      this.#link(this.#node, owner.node, 'waits');
    for (const { owner } of this.#nearest(parent, 'mount'))
      this.#link(owner.node, this.#node, 'waits');
    this.#precedeRemovals(parent);
    // The source of a bind is in use until then.
    for (const source of this.disk?.aliasesOf(path) ?? NONE)
      this.#precedeRemovals(this.tree.closest(source));
  }

  #precedeRemovals(start: Branch | undefined, kind: EdgeKind = 'waits'): void {
    for (let at = start; at; at = at.parent) {
      const removals = at.acts.filter(({ use }) => use === 'remove');
      for (const { owner } of removals) this.#link(this.#node, owner.node, kind);
      if (removals.length > 0) return;
    }
  }

  #addEntry(touch: Touch, own: Branch): void {
    const isRemoval = touch.use === 'remove';
    // The states of one main path take turns.
    const start = touch === this.placed.main ? own.parent : own;
    this.#needMounts(start);
    // Only a file's order can say whether a removal clears the way for a state, or cleans up after it.
    if (isRemoval) this.#precedeRemovals(own.parent, 'follows');
    this.#followEntries(start, isRemoval);
    this.#needUnmounts(start, isRemoval && this.placed.main?.use === 'unmount');
    if (!isRemoval) this.#followCreator(touch);
  }

  #followEntries(start: Branch | undefined, isRemoval: boolean): void {
    const entries = this.#nearest(start, 'entry');
    for (const entry of entries) {
      if (entry.use !== 'remove') this.#follow(entry);
      // What undoes an earlier state comes after all that was meant for that.
      else if (entry.owner.node.undoing) this.#link(this.#node, entry.owner.node, 'waits');
      else if (!isRemoval) this.#link(entry.owner.node, this.#node, 'follows');
    }
    // Removals run from the inside out, so the nearest is not the last.
    const removal = !isRemoval && entries.find(({ use }) => use === 'remove');
    if (removal) this.#followEntries(this.tree.at(removal.path).parent, false);
  }

  // Unmounts run from the inside out, so the nearest is not the last that changes what is here.
  #needUnmounts(start: Branch | undefined, isUnmounting: boolean): void {
    for (let at = start; at && !isUnmounting; at = at.parent) {
      for (const { use, owner } of at.acts) {
        if (use !== 'unmount') continue;
        if (owner.node.undoing) this.#link(this.#node, owner.node, 'waits');
        else this.#link(owner.node, this.#node, 'needs');
      }
    }
  }

  // Otherwise it would depend on timing whether its parent is there, and who has made it.
  #followCreator(touch: Touch): void {
    for (const { creators, firstCreator } of this.tree.missingAbove(touch)) {
      if (!creators || !firstCreator) continue;
      const earlier = [...(creators.size > MAX_CREATORS ? [firstCreator] : creators)].filter(
        ({ path }) => !isWithin(path, touch.path) && (!creators.has(touch) || path < touch.path),
      );
      // Among those that would each create it, a file's order may decide.
      const kind = creators.has(touch) ? 'follows' : 'waits';
      for (const { owner } of earlier) this.#link(owner.node, this.#node, kind);
      if (earlier.length > 0) return;
    }
  }
}

export function edgesByPath(placed: Placed, tree: PathTree, disk: Disk | undefined): Edge[] {
  const { touches, main, isPending } = placed;
  const hasPrecautions = (isPending || main?.use === 'unmount') && tree.removals.size > 0;
  const isPlain =
    touches.length === 1 &&
    main?.hops.length === 0 &&
    main.missing === undefined &&
    !isPending &&
    main.use !== 'tree' &&
    main.use !== 'unmount';
  if (
    isPlain &&
    !hasPrecautions &&
    isAlone(tree.at(main.path)) &&
    !disk?.aliasesOf(main.path).length
  )
    return [];
  const edges = new Edges(placed, tree, disk);
  for (const touch of touches) edges.add(touch);
  if (main && hasPrecautions) edges.addPrecautions(main);
  if (isPending) edges.precedeSource();
  return edges.list;
}

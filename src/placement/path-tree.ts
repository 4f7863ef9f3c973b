// The paths that states name, as a tree, so that what lies above or below one is found without a search.

import { childOf, isWithin, nameOf, parentOf } from '../base/paths.js';
import { isAct } from '../engine/footprint.js';
import type { Disk } from './disk.js';
import { isLinkTarget, linksOf, NONE, type Touch } from './footprint.js';

/** One real path, and the states that have to do with it. */
export class Branch {
  children: Branch[] | undefined;
  /** Where it is among its parent's children. */
  position = 0;
  /** They change what is here. */
  acts: readonly Touch[] = NONE;
  /** They read, edit or need it, or it is a symlink on their way. */
  users: Set<Touch> | undefined;
  /** Those of the users that have it as the mount point of a line in fstab. */
  names: Set<Touch> | undefined;
  /** It is missing, and they would create it on the way to their own paths. */
  creators: Set<Touch> | undefined;
  #firstCreator: Touch | undefined;

  constructor(
    readonly path: string,
    public parent: Branch | undefined,
  ) {}

  get isEmpty(): boolean {
    return !(this.acts.length || this.children?.length || this.users?.size);
  }

  /** The same one, whatever the order of the list. */
  get firstCreator(): Touch | undefined {
    if (this.#firstCreator) return this.#firstCreator;
    for (const touch of this.creators ?? NONE) {
      if (!this.#firstCreator || touch.path < (this.#firstCreator as Touch).path)
        this.#firstCreator = touch;
    }
    return this.#firstCreator;
  }

  addCreator(touch: Touch): void {
    this.creators = (this.creators ?? new Set<Touch>()).add(touch);
    if (this.#firstCreator && touch.path < this.#firstCreator.path) this.#firstCreator = touch;
  }

  deleteCreator(touch: Touch): void {
    this.creators?.delete(touch);
    if (this.#firstCreator === touch) this.#firstCreator = undefined;
  }
}

export function isCreator({ owner, use, missing }: Touch): boolean {
  const creates = isAct(use) && use !== 'remove' && use !== 'unmount';
  return missing !== undefined && owner.createsParents && creates;
}

/** For a mount, the unmounts at the other names of its mount point, and the other way round. */
export function oppositesOf(
  { use, path }: Touch,
  tree: PathTree,
  disk: Disk | undefined,
): readonly Touch[] {
  if (!disk || tree.removals.size === 0 || (use !== 'mount' && use !== 'unmount')) return NONE;
  return disk
    .aliasesOf(parentOf(path))
    .flatMap((parent) => tree.find(childOf(parent, nameOf(path)))?.acts ?? NONE)
    .filter((other) => other.use === (use === 'mount' ? 'unmount' : 'mount'));
}

export class PathTree {
  readonly #branches = new Map<string, Branch>([['/', new Branch('/', undefined)]]);
  /** The acts that remove or unmount. */
  readonly removals = new Set<Touch>();
  /** The reads that go through a symlink. */
  readonly linkedReaders = new Set<Touch>();
  #trees = 0;

  get hasTrees(): boolean {
    return this.#trees > 0;
  }

  get isEmpty(): boolean {
    return this.at('/').isEmpty;
  }

  add(touch: Touch): void {
    const branch = this.at(touch.path);
    if (isAct(touch.use))
      branch.acts = branch.acts.length === 0 ? [touch] : [...branch.acts, touch];
    else branch.users = (branch.users ?? new Set<Touch>()).add(touch);
    if (touch.use === 'tree') this.#trees++;
    if (touch.use === 'name' && !isLinkTarget(touch))
      branch.names = (branch.names ?? new Set<Touch>()).add(touch);
    for (const path of linksOf(touch)) {
      const link = this.at(path);
      link.users = (link.users ?? new Set<Touch>()).add(touch);
    }
    if (touch.use === 'read' && touch.hops.length > 0) this.linkedReaders.add(touch);
    if (touch.use === 'remove' || touch.use === 'unmount') this.removals.add(touch);
    if (isCreator(touch)) for (const above of this.missingAbove(touch)) above.addCreator(touch);
  }

  delete(touch: Touch): void {
    if (isCreator(touch)) for (const above of this.missingAbove(touch)) above.deleteCreator(touch);
    if (touch.use === 'tree') this.#trees--;
    this.removals.delete(touch);
    this.linkedReaders.delete(touch);
    for (const path of [touch.path, ...linksOf(touch)]) {
      const branch = this.at(path);
      branch.acts = branch.acts.filter((other) => other !== touch);
      branch.users?.delete(touch);
      branch.names?.delete(touch);
      this.#prune(branch);
    }
  }

  /** The nearest first. */
  missingAbove({ path, missing }: Touch): readonly Branch[] {
    if (missing === undefined) return NONE;
    const branches: Branch[] = [];
    for (let at = this.at(path).parent; at && isWithin(at.path, missing); at = at.parent)
      branches.push(at);
    return branches;
  }

  find(path: string): Branch | undefined {
    return this.#branches.get(path);
  }

  /** The branch of `path`, or else the nearest above it. */
  closest(path: string): Branch {
    return this.find(path) ?? this.closest(parentOf(path));
  }

  /** All that act at or above `path`. */
  actsOver(path: string): Touch[] {
    const acts: Touch[] = [];
    for (let at: Branch | undefined = this.closest(path); at; at = at.parent) acts.push(...at.acts);
    return acts;
  }

  /** All that act at or below `path`. */
  actsWithin(path: string): Touch[] {
    return this.within(path).flatMap(({ acts }) => acts);
  }

  /** All that end at or below `path`, or go through a symlink there. */
  touchesWithin(path: string): Touch[] {
    return this.within(path).flatMap(({ acts, users }) => (users ? [...acts, ...users] : acts));
  }

  /** All that manage a tree above `path`. */
  treesOver(path: string): Touch[] {
    const trees: Touch[] = [];
    for (let at: Branch | undefined = this.closest(parentOf(path)); at; at = at.parent) {
      for (const touch of at.acts) if (touch.use === 'tree' && at.path !== path) trees.push(touch);
    }
    return trees;
  }

  /** All that read a directory above `path`. */
  readersOver(path: string): Touch[] {
    const readers: Touch[] = [];
    for (let at: Branch | undefined = this.closest(parentOf(path)); at; at = at.parent) {
      for (const touch of at.users ?? NONE) if (touch.use === 'read') readers.push(touch);
    }
    return readers;
  }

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
  #prune(branch: Branch): void {
    for (let at = branch; at.parent && at.isEmpty; at = at.parent) {
      const siblings = at.parent.children as Branch[];
      const last = siblings.pop() as Branch;
      last.position = at.position;
      if (last !== at) siblings[at.position] = last;
      this.#branches.delete(at.path);
    }
  }
}

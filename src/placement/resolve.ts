// Resolves footprints to real paths: through the links that exist, and those that the states declare.
import { posix } from 'node:path';
import { isWithin, nameOf, nearest, parentOf, type WalkEnd } from '../base/paths.js';
import { isAct, type Use } from '../engine/footprint.js';
import { addTo } from '../engine/node.js';
import { each, type Pieces } from '../engine/slices.js';
import type { Disk } from './disk.js';
import {
  clears,
  type Hop,
  isCopied,
  isSureLink,
  linksOf,
  NONE,
  OF_A_TYPE,
  type Placed,
  roleOf,
  type Touch,
  take,
} from './footprint.js';
import type { PathTree } from './path-tree.js';

const MAX_HOPS = 40;
// Each round follows one more link. Declared links that move each other may never settle.
const MAX_ROUNDS = 2 * MAX_HOPS;
const END = {};
const DOT_DOT = /\/\.\.(?=\/|$)/;
/** These act on a name, so a symlink at the end is not followed. */
const ON_NAME: ReadonlySet<Use> = new Set(['link', 'remove', 'entry']);

// A mount point that is removed is the one that was unmounted, wherever a link at its end leads.
function actsOnName({ use, declared, owner: { main } }: Touch): boolean {
  return ON_NAME.has(use) && !(main?.use === 'unmount' && main.declared === declared);
}

export function isSameRoute(a: Touch, b: Touch): boolean {
  const isSameHop = ({ from, to }: Hop, at: number): boolean =>
    from === b.hops[at]?.from && to === b.hops[at].to;
  return a.path === b.path && a.hops.length === b.hops.length && a.hops.every(isSameHop);
}

export function hopOf(link: string, target: string): Hop {
  return { from: link, to: target[0] === '/' ? target : `${parentOf(link)}/${target}` };
}

/** One resolution of some states, beside those that are in `tree` already. */
export class Resolution {
  /** For each of the states, in their order. */
  readonly touches: (readonly Touch[])[];
  /** Those with a path of which the disk has said nothing. */
  readonly unresolved = new Set<Placed>();
  readonly #ends = new Map<string, WalkEnd | null>();
  readonly #unanswered = new Set<string>();
  /** Those of which any answer may change the route of a source. */
  readonly #awaited = new Set<string>();
  #asked = new Set<string>();
  /** Those that are the directory above a state's path, so that it matters if they are missing. */
  readonly #parents = new Set<string>();
  /** What these states declare that changes where paths lead. */
  #declared = new Map<string, Touch[]>();
  readonly #mountPaths = new Set<string>();
  #hasRemovals = false;
  #members: Set<Placed> | undefined;
  #hasMoved = false;
  /** A path was left on its old route until the disk answers. */
  #hasOldRoute = false;
  readonly #isFirst: boolean;

  constructor(
    private readonly states: readonly Placed[],
    private readonly tree: PathTree,
    private readonly disk: Disk | undefined,
  ) {
    this.#isFirst = tree.isEmpty;
    this.#hasRemovals = tree.removals.size > 0;
    this.touches = states.map(({ touches }) => touches);
  }

  *run(): Pieces {
    const { disk, touches } = this;
    if (disk) yield disk.readMounts();
    // The kernel's own paths hold no symlinks, and a mount that is there changes no route.
    const isInPlace = ({ use, path }: Touch): boolean =>
      use === 'mount' && disk?.mountAt(path) === 'local';
    if (this.#isFirst && touches.every((own) => own.every(isInPlace))) return;
    const positions = [...touches.keys()];
    for (let round = 0; round < MAX_ROUNDS; round++) {
      this.#declared = new Map();
      this.#asked = new Set();
      this.#hasMoved = false;
      this.#hasOldRoute = false;
      this.unresolved.clear();
      yield* each(touches, (own) => this.#declare(own));
      yield* each(positions, (at) => {
        touches[at] = this.#routeAll(touches[at] as Touch[]);
      });
      if (disk && this.#asked.size > 0) {
        let hasNews = false;
        yield this.#walk(disk, [...this.#asked]).then((found) => {
          hasNews = found;
        });
        if (hasNews || this.#hasOldRoute) continue;
      }
      if (!this.#hasMoved) return;
    }
  }

  /** A mount that is yet to be made, or a remote one that has not been seen to work. */
  isPending({ use, path, owner }: Touch): boolean {
    if (use !== 'mount' || owner.isConditional || !this.disk) return false;
    const mount = this.disk.mountAt(path);
    return mount === undefined || (mount === 'remote' && !owner.hasSucceeded);
  }

  async #walk(disk: Disk, paths: string[]): Promise<boolean> {
    const ends = await disk.walk(paths);
    let hasNews = false;
    for (const path of paths) {
      const end = ends.get(path);
      if (end === undefined) this.#unanswered.add(path);
      else this.#ends.set(path, end);
      hasNews ||= this.#awaited.has(path);
      const isOnlyMissing = end?.target === undefined && end?.path === path;
      hasNews ||= end !== null && (!isOnlyMissing || this.#parents.has(path));
    }
    return hasNews;
  }

  #counts(touch: Touch): boolean {
    const { use, owner } = touch;
    if (owner.isConditional) return false;
    if (use === 'link') return isSureLink(touch);
    // Where nothing is mounted, an unmount leaves the links below it as they are.
    if (use === 'unmount') return !this.disk || !!this.disk.mountAt(touch.path);
    // A mount point is removed only if nothing is in it.
    return use === 'remove' ? owner.main?.use !== 'unmount' : this.isPending(touch);
  }

  #declare(touches: readonly Touch[]): void {
    for (const touch of touches) {
      if (this.#counts(touch)) addTo(this.#declared, touch.path, touch);
      if (roleOf(touch) !== 'entry') this.#mountPaths.add(touch.path);
      this.#hasRemovals ||= touch.use === 'remove';
    }
  }

  /** What other states declare at or above `path`, the highest first. */
  #declaredOver(path: string, self: Placed): readonly Touch[] {
    if (this.#declared.size === 0 && this.#isFirst) return NONE;
    const found: Touch[] = [];
    nearest(path, (at) => {
      for (const touch of this.#declared.get(at) ?? NONE) found.push(touch);
      for (const touch of this.tree.find(at)?.acts ?? NONE) {
        this.#members ??= new Set(this.states);
        if (!this.#members.has(touch.owner) && this.#counts(touch)) found.push(touch);
      }
    });
    return found.filter(({ owner }) => owner !== self).reverse();
  }

  #routeAll(touches: readonly Touch[]): readonly Touch[] {
    let all = touches;
    for (let at = 0; at < touches.length; at++) {
      const touch = touches[at] as Touch;
      let routed =
        at > 0 && isCopied(touch) ? this.#routeSource(touch, all[0] as Touch) : this.#route(touch);
      if (touch.use === 'link' && this.#hasRemovals) routed = this.#withOldTarget(routed);
      if (routed !== touches[at]) all = all.with(at, routed);
    }
    return all;
  }

  #isThere(path: string, owner: Placed): boolean {
    this.#awaited.add(path);
    return this.#ask(path, owner) === null;
  }

  /** A switch of a link or a bind may take a source out of reach, so its old place counts too. */
  #routeSource(touch: Touch, copy: Touch): Touch {
    const { owner } = touch;
    const hadMoved = this.#hasMoved;
    let routed = this.#route(
      touch.precedesLinks ? { ...touch, precedesLinks: false, keepsBoth: false } : touch,
    );
    const isDeclared = (path: string, act: Use): boolean =>
      this.#declaredOver(path, owner).some(({ use }) => use === act);
    if (!this.disk || !isAct(copy.use)) return routed;
    if (linksOf(routed).some((link) => isDeclared(link, 'link'))) {
      const old = this.#route({ ...touch, precedesLinks: true });
      const isRemoved = isDeclared(old.path, 'remove');
      const isLost = old.path !== routed.path && (isRemoved || routed.path === copy.path);
      const keepsBoth = isLost && !isRemoved && this.#isThere(copy.path, owner);
      if (isLost && this.#isThere(old.path, owner)) routed = { ...old, keepsBoth };
      this.#hasMoved = hadMoved || !isSameRoute(touch, routed);
    }
    const found = this.#whichAreThere(routed, copy);
    return found === routed.found ? routed : { ...routed, found };
  }

  #whichAreThere({ path, owner }: Touch, copy: Touch): Touch['found'] {
    if (path !== copy.path && !this.#isOnMount(path)) return undefined;
    if (this.#isThere(path, owner)) return this.#isThere(copy.path, owner) ? 'both' : 'source';
    return this.#hasRemovals && !this.#isThere(copy.path, owner) ? 'neither' : undefined;
  }

  #isOnMount(path: string): boolean {
    const isMount = (touch: Touch): boolean => roleOf(touch) !== 'entry';
    if (this.#isFirst && this.#mountPaths.size === 0) return false;
    const isDeclared = (at: string): true | undefined =>
      this.#mountPaths.has(at) || this.tree.find(at)?.acts.some(isMount) || undefined;
    return !!nearest(path, isDeclared);
  }

  #withOldTarget(link: Touch): Touch {
    const end = this.disk && this.#ask(link.path, link.owner);
    const text = end?.path === link.path ? end.target : undefined;
    const leadsTo = text === undefined ? text : posix.resolve(link.path, '..', text);
    return leadsTo === link.leadsTo ? link : { ...link, leadsTo };
  }

  #route(touch: Touch): Touch {
    let hops: readonly Hop[] = NONE;
    let path = touch.declared;
    let next = this.#nextOn(path, touch);
    while (next?.hop && hops.length < MAX_HOPS) {
      hops = [...hops, next.hop];
      path = take(path, next.hop);
      next = this.#nextOn(path, touch);
    }
    // Until the disk has answered, what was known before stands.
    if (!next && touch.hops.length > hops.length) {
      this.#hasOldRoute = true;
      return touch;
    }
    const missing = next?.missing;
    if (hops.length === 0 && touch.hops.length === 0 && missing === touch.missing) return touch;
    const routed = { ...touch, path, hops, missing };
    const isSame = isSameRoute(touch, routed);
    this.#hasMoved ||= !isSame;
    return isSame && missing === touch.missing ? touch : routed;
  }

  /** The next hop down `path`, or else what is missing above its end. Undefined if not known. */
  #nextOn(path: string, touch: Touch): { hop?: Hop; missing?: string } | undefined {
    const { use, declared } = touch;
    const up = path.includes('/..') ? DOT_DOT.exec(path) : null;
    const head = up ? path.slice(0, up.index) || '/' : path;
    const walked = up || !actsOnName(touch) ? head : parentOf(head);
    if (walked !== path) this.#parents.add(walked);
    const end = this.#endOf(walked, touch);
    if (end?.target !== undefined) {
      // A file or directory that is declared by the very name of a declared link contradicts it.
      const isOwnName = end.path === path && nameOf(path) === nameOf(declared);
      const contradicts = isOwnName && end.isTrusted === undefined && OF_A_TYPE.has(use);
      // The link is to take the place of the mount.
      const makesRoom = isOwnName && touch.owner.main?.use === 'unmount' && this.#isLink(path);
      return contradicts || (makesRoom && isAct(use)) ? END : { hop: hopOf(end.path, end.target) };
    }
    if (up) return { hop: { from: path.slice(0, up.index + 3), to: parentOf(head) } };
    if (end === undefined) return end;
    return end && end.path !== path ? { missing: end.path } : END;
  }

  /** Whether a state declares a link there, if only on a condition. */
  #isLink(path: string): boolean {
    const isLink = (touch: Touch): boolean => touch.use === 'link' && touch.path === path;
    return (
      !!this.tree.find(path)?.acts.some(isLink) || this.touches.some((own) => own.some(isLink))
    );
  }

  #ask(path: string, owner: Placed): WalkEnd | null | undefined {
    const end = this.#ends.get(path);
    if (this.#unanswered.has(path)) this.unresolved.add(owner);
    else if (end === undefined) this.#asked.add(path);
    return end;
  }

  /** A reader goes before a removal, an unmount, and a link that replaces a file or directory. */
  #precedes({ use, path }: Touch, touch: Touch): boolean {
    if (use === 'remove' && clears(touch)) return false;
    if (use !== 'link') return use === 'mount' || isAct(touch.use);
    if (!isCopied(touch) || !this.disk) return true;
    this.#awaited.add(path);
    const end = this.#ask(path, touch.owner);
    return end !== null && !(touch.precedesLinks && end?.target !== undefined);
  }

  /** Where a walk down `path` will end by the time that `touch` is used. Undefined if not known. */
  #endOf(path: string, touch: Touch): WalkEnd | null | undefined {
    const { owner } = touch;
    if (path === '/') return null;
    const declared = this.#declaredOver(path, owner);
    const over =
      declared === NONE ? declared : declared.filter((one) => this.#precedes(one, touch));
    const first = over[0];
    if (first) {
      const link = over.find((one) => one.use === 'link');
      if (link) return { path: link.path, target: link.target };
      if (first.use === 'remove') return { path: first.path };
      if (first.path !== path) return { path: childOn(first.path, path) };
      // A mount to come changes nothing above its own path.
      this.#parents.add(parentOf(path));
      return first.use === 'mount' ? this.#endOf(parentOf(path), touch) : null;
    }
    if (!this.disk || this.disk.mountAt(path)) return null;
    const end = this.#ask(path, owner);
    if (end?.target === undefined || end.isTrusted) return end;
    // The state will refuse that link, so whoever owns it has no say in the order.
    const { beneath } = owner.node.state;
    return beneath !== undefined && isWithin(touch.declared, beneath) ? end : null;
  }
}

/** The name in `directory` that `path` goes through. */
function childOn(directory: string, path: string): string {
  const end = path.indexOf('/', directory.length + 1);
  return end < 0 ? path : path.slice(0, end);
}

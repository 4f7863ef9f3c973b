// In a dry run, what the states so far would have done, by real paths.
import { childOf, isWithin, nearest, parentOf } from '../base/paths.js';
import { isAct } from '../engine/footprint.js';
import type { Forecast, Step } from '../engine/state.js';
import type { Disk } from './disk.js';
import {
  changesField,
  creates,
  isBlind,
  isCopied,
  isLinkTarget,
  linksOf,
  NONE,
  OF_A_TYPE,
  type Placed,
  placedOf,
  roleOf,
  type Touch,
} from './footprint.js';
import { nameInSource, sourceOf } from './new-binds.js';
import { oppositesOf, type PathTree } from './path-tree.js';

function over(path: string, paths: ReadonlySet<string>): string | undefined {
  return paths.size === 0 ? undefined : nearest(path, (at) => (paths.has(at) ? at : undefined));
}

export class DryRunForecast {
  /** Both as declared and as resolved. */
  readonly paths = new Set<string>();
  /** The states that would change, each with the paths that it was the first to put in one of these sets. */
  readonly #changing = new Map<Placed, [Set<string>, string][]>();
  /** Those of them that have seen a difference. The others only guess, from these or from each other. */
  readonly #certain = new WeakSet<Placed>();
  /** Those that could not see their paths. */
  readonly #guessing = new WeakSet<Placed>();
  readonly #supplied = new Set<string>();
  readonly #covered = new Set<string>();
  readonly #removed = new Set<string>();
  /** By directory, what would or might be removed from it. */
  readonly #removals = new Map<string, Set<string>>();
  readonly #created = new Set<string>();
  readonly #written = new Set<string>();
  /** Mounts that would get other flags, which their binds inherit. */
  readonly #remounted = new Set<string>();

  constructor(
    private readonly tree: PathTree,
    private readonly disk: Disk | undefined,
  ) {}

  has(placed: Placed): boolean {
    return this.#changing.has(placed);
  }

  add(placed: Placed, steps: readonly Step[], changesMount: boolean): void {
    if (!this.has(placed)) this.#changing.set(placed, []);
    const isGuess = isBlind(steps);
    this.#guessing[isGuess ? 'add' : 'delete'](placed);
    // A removal is skipped if a copy fails, which could not be checked.
    const isUnseen =
      isGuess ||
      (placed.main?.use === 'remove' &&
        [...placed.node.before].some(
          ({ from, isFirm }) => isFirm && this.#guessing.has(placedOf(from)),
        ));
    const mayCreate = this.mayCreate(placed, steps);
    for (const touch of this.#touchesOf(placed)) {
      const { use, path, declared } = touch;
      if (!isAct(use)) continue;
      this.#put(placed, this.paths, path);
      this.#put(placed, this.paths, declared);
      this.#addNames(touch, mayCreate);
      if (use === 'link' || (changesMount && use !== 'remove'))
        this.#put(placed, this.#covered, path);
      if (use === 'mount' && changesField(steps, 'options'))
        this.#put(placed, this.#remounted, path);
      // Until then its loop device has the image open for writing.
      for (const file of (use === 'unmount' && changesMount && this.disk?.filesUnder(path)) || NONE)
        this.#put(placed, this.paths, file);
      if (use === 'remove') this.#remove(touch, isUnseen);
      else if (use !== 'unmount') this.#supply(touch);
    }
  }

  mayCreate({ main }: Placed, steps: readonly Step[]): boolean {
    if (isBlind(steps) || creates(steps)) return true;
    // A user's kind may have planned by what a link leads to now.
    if (main?.use !== 'entry' || steps.length === 0) return false;
    return linksOf(main).some((link) => over(link, this.#covered));
  }

  // A requisite or a file's order may run a state before a link on its way is made, or removed.
  #touchesOf({ touches, main, foundAt }: Placed): readonly Touch[] {
    if (!main || foundAt === undefined || foundAt === main.path) return touches;
    const isToCome = (path: string, act: Touch['use']): boolean =>
      this.tree.actsOver(path).some(({ use, owner }) => use === act && !owner.hasBegun);
    if (linksOf(main).some((link) => isToCome(link, 'link')))
      return touches.with(0, { ...main, path: foundAt });
    return isToCome(main.path, 'remove') ? [...touches, { ...main, path: foundAt }] : touches;
  }

  #put(placed: Placed, set: Set<string>, path: string): void {
    if (!set.has(path)) this.#changing.get(placed)?.push([set.add(path), path]);
  }

  #addNames(touch: Touch, mayCreate: boolean): void {
    const { owner, use, path } = touch;
    for (const name of roleOf(touch) === 'entry' ? this.namesOf(path) : [path]) {
      if (mayCreate) this.#put(owner, this.#created, name);
      if (use === 'write') this.#put(owner, this.#written, name);
    }
  }

  #supply({ owner, path }: Touch): void {
    this.#put(owner, this.#supplied, path);
    for (let at = parentOf(path); !this.#supplied.has(at); at = parentOf(at))
      this.#supplied.add(at);
  }

  #remove({ owner, path }: Touch, mayFail: boolean): void {
    const removals = this.#removals.get(parentOf(path)) ?? new Set<string>();
    this.#removals.set(parentOf(path), removals);
    this.#put(owner, removals, path);
    this.#put(owner, mayFail ? this.#covered : this.#removed, path);
    if (!this.#supplied.has(path)) return;
    for (const other of this.#supplied) if (isWithin(other, path)) this.#supplied.delete(other);
  }

  /** For a state that is checked again. What an earlier state says of the same path stays. */
  delete(placed: Placed): void {
    for (const [set, path] of this.#changing.get(placed) ?? NONE) set.delete(path);
    this.#changing.delete(placed);
    this.#guessing.delete(placed);
  }

  /** Once a difference has gone, the guesses that followed from it must not keep each other alive. */
  dropGuesses(placed: Placed, steps: readonly Step[]): Placed[] | undefined {
    const isCertain = steps.some(({ action }) => action !== 'foresee');
    if (isCertain) this.#certain.add(placed);
    if (isCertain || !this.#certain.delete(placed)) return undefined;
    const guesses = [...this.#changing.keys()].filter((one) => !this.#certain.has(one));
    for (const one of guesses) {
      this.delete(one);
      one.below = undefined;
    }
    return guesses;
  }

  /** As one state sees it, which may spell its paths through links. */
  viewOf(placed: Placed): Forecast {
    const namesOf = (path: string): string[] => this.namesOf(placed.realPathOf(path));
    return {
      paths: this.paths,
      supplies: (path) => this.#supplied.has(placed.realPathOf(path)),
      covers: (path) =>
        this.#covered.size > 0 &&
        [...placed.stagesOf(path), ...namesOf(path)].some((one) => over(one, this.#covered)),
      removalOver: (path) => over(placed.realPathOf(path), this.#removed),
      removesFrom: (path, name) => this.#removalFrom(placed.realPathOf(path), name) !== undefined,
      mountUsing: (path) => this.#mountUsing(placed.realPathOf(path)),
    };
  }

  #removalFrom(directory: string, only?: string): string | undefined {
    for (const name of this.#removals.size > 0 ? this.namesOf(directory) : NONE) {
      const removals = this.#removals.get(name);
      const path = only ? childOf(name, only) : removals?.values().next().value;
      if (path !== undefined && removals?.has(path)) return path;
    }
    return undefined;
  }

  #mountUsing(top: string): string | undefined {
    for (const name of this.namesOf(top)) {
      // A symlink on its way is not needed once it is mounted.
      const touches = this.tree.touchesWithin(name).filter(({ path }) => isWithin(path, name));
      const held = touches.find((touch) => this.#isHeldByMount(touch));
      if (held) return held.owner.main?.path;
    }
    return undefined;
  }

  #isHeldByMount({ use, owner }: Touch): boolean {
    if (owner.main?.use !== 'mount' || !this.has(owner) || owner.node.isUndone) return false;
    if (use !== 'read') return use === 'mount';
    const { definition, wanted } = owner.node.state;
    const { mounted, fstype = '' } = definition.claims?.(wanted) ?? {};
    return mounted === true && !!this.disk?.holdsSources(String(fstype));
  }

  /** A real path and its other names, also through a bind that would be made. */
  namesOf(path: string): string[] {
    const inSource =
      this.#covered.size > 0 && nameInSource(path, this.tree, (mount) => this.has(mount));
    return (inSource ? [path, inSource] : [path]).flatMap((name) => [
      name,
      ...(this.disk?.aliasesOf(name) ?? NONE),
    ]);
  }

  /** What would happen before this state's turn that its check could not see. */
  whyUnknown(placed: Placed): string | undefined {
    if (this.#changing.size === 0) return undefined;
    if (placed.below?.hasChanged) return 'the states below it have run';
    for (const earlier of placed.node.undoing?.states ?? NONE) {
      if (this.has(placedOf(earlier))) return `"${earlier.state.id}" has run`;
    }
    for (const touch of placed.touches) {
      const opposite = oppositesOf(touch, this.tree, this.disk).find(({ owner }) =>
        this.has(owner),
      );
      const path = opposite?.path ?? this.#changeUnder(touch) ?? this.#remountOver(touch);
      if (path !== undefined) return `${path} has changed`;
    }
    return undefined;
  }

  /** Whether a path that it did not find would be missing in the real run too. */
  staysMissing({ touches }: Placed): boolean {
    return touches.some(
      (touch) =>
        !isLinkTarget(touch) &&
        touch.use !== 'test' &&
        over(touch.path, this.#removed) &&
        !this.#supplied.has(touch.path),
    );
  }

  /** A mount over another name of its parent, which may propagate and hide the mount at `path`. */
  #mayHide(path: string): string | undefined {
    if (!this.disk?.mountAt(path)) return undefined;
    return this.namesOf(parentOf(path))
      .map((name) => over(name, this.#covered))
      .find(Boolean);
  }

  #remountOver({ use, path, owner }: Touch): string | undefined {
    const remounted = use === 'read' ? over(path, this.#remounted) : undefined;
    return remounted !== undefined && sourceOf(owner) === path ? remounted : undefined;
  }

  #changeUnder(touch: Touch): string | undefined {
    if (isLinkTarget(touch)) return undefined;
    const { use, path } = touch;
    for (const at of use === 'name' ? linksOf(touch) : [...linksOf(touch), path]) {
      const covered = over(at, this.#covered);
      if (covered !== undefined) return covered;
    }
    if (use === 'unmount') return this.#mayHide(path);
    if (use === 'need' || use === 'name' || use === 'test') return undefined;
    if (use === 'remove') {
      if (this.#supplied.has(path)) return path;
      // A mount point that is not empty is left alone.
      return touch.owner.main?.use === 'unmount' ? this.#removalFrom(path) : undefined;
    }
    if (OF_A_TYPE.has(use) && this.#created.has(path)) return path;
    for (const name of this.namesOf(path)) {
      const isWritten = (!isAct(use) || name !== path) && this.#written.has(name);
      const changed = isWritten ? name : over(name, this.#removed);
      if (changed !== undefined) return changed;
    }
    return isCopied(touch) && this.#supplied.has(path) && this.paths.has(path) ? path : undefined;
  }
}

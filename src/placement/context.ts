// Placement's part of what a state is given.
import { cleanPath, isWithin } from '../base/paths.js';
import { CycleContext, type CycleInput } from '../engine/context.js';
import type { Node } from '../engine/node.js';
import type { Forecast, Place, State, StateContext } from '../engine/state.js';
import type { Disk } from './disk.js';
import { NONE, type Placed, placedOf, roleOf } from './footprint.js';
import type { DryRunForecast } from './forecast.js';
import type { PathTree } from './path-tree.js';

export interface PlacementSettings {
  preflight: boolean;
  fstab: string;
}

/** What the contexts of one graph share. */
export interface Layout {
  readonly settings: PlacementSettings;
  readonly tree: PathTree;
  readonly forecast: DryRunForecast;
  readonly disk?: Disk | undefined;
  confirm(placed: Placed, path: string): void;
  isBackupOrRestore(placed: Placed): boolean;
}

/** The declared mounts that a state needs, and that were found in place. */
export function mountsNeededBy({ before }: Node): readonly Placed[] {
  if (before.size === 0) return NONE;
  const mounts: Placed[] = [];
  for (const { from, kind } of before) {
    const placed = placedOf(from);
    const isMount = kind === 'needs' && placed.main?.use === 'mount';
    if (isMount && !from.isUndone && placed.foundAt !== undefined) mounts.push(placed);
  }
  return mounts;
}

const NO_FORECAST: Forecast = {
  paths: new Set(),
  supplies: () => false,
  covers: () => false,
  removalOver: () => undefined,
  removesFrom: () => false,
  mountUsing: () => undefined,
};

export class PlacedContext extends CycleContext implements StateContext {
  readonly preflight: boolean;
  readonly fstab: string;
  readonly forecast: Forecast;
  realPath: string | undefined;
  readonly #layout: Layout;
  readonly #placed: Placed;
  /** The mount points that its calls are held to. */
  readonly #mounts: readonly string[];

  constructor(input: CycleInput, layout: Layout, node: Node) {
    super(input);
    const placed = placedOf(node);
    this.preflight = layout.settings.preflight;
    this.fstab = layout.settings.fstab;
    this.forecast = this.dryRun ? layout.forecast.viewOf(placed) : NO_FORECAST;
    this.#layout = layout;
    this.#placed = placed;
    const mounts = this.dryRun ? NONE : mountsNeededBy(node);
    this.#mounts = mounts.length === 0 ? NONE : mounts.map(({ foundAt }) => foundAt as string);
    // An early pass comes before the states that make those mounts.
    if (this.dryRun || this.recovering || !node.state.needsMount) return;
    const needed = placed.touches.filter(({ use }) => use === 'need');
    this.#mounts = [...this.#mounts, ...needed.map(({ path }) => path)];
  }

  get mountAbove(): string | undefined {
    const { main } = this.#placed;
    return main && this.mountOver(main.path);
  }

  get keepsContents(): boolean {
    return this.#placed.backup === 'deferred';
  }

  get isBackupOrRestore(): boolean {
    return this.#layout.isBackupOrRestore(this.#placed);
  }

  mountOver(path: string): string | undefined {
    if (this.#mounts.length === 0) return undefined;
    const real = this.#placed.realPathOf(path);
    let nearest: string | undefined;
    for (const target of this.#mounts) {
      if (isWithin(real, target) && target.length > (nearest?.length ?? 0)) nearest = target;
    }
    return nearest;
  }

  statesWithin(path: string): { state: State; place: Place }[] {
    const own = this.#placed;
    const { tree, disk } = this.#layout;
    const top = own.realPathOf(path);
    const found = tree.actsWithin(top).map((touch) => ({ touch, at: touch.path }));
    for (const { alias, path: inside } of disk?.aliasesWithin(top) ?? NONE) {
      for (const touch of tree.actsWithin(alias)) {
        const at = cleanPath(`${inside}/${touch.path.slice(alias.length)}`);
        // Not what lies on another mount there.
        if (roleOf(touch) !== 'entry' || !disk?.aliasesOf(touch.path).includes(at)) continue;
        found.push({ touch, at });
        if (own.main?.use !== 'tree') continue;
        touch.owner.aliasedIn ??= new Set();
        touch.owner.aliasedIn.add(own);
      }
    }
    return found.flatMap(({ touch, at }) => {
      const { owner } = touch;
      // One that unmounts and removes a path is listed once.
      if (owner === own || (touch !== owner.main && touch.path === owner.main?.path)) return [];
      const uses = owner.touches.flatMap((one) => (one.use === 'read' ? one.path : []));
      return { state: owner.node.state, place: { path: at, role: roleOf(touch), uses } };
    });
  }

  readersWithin(path: string): { state: State; path: string }[] {
    const { tree, disk } = this.#layout;
    const real = this.#placed.realPathOf(path);
    return [real, ...(disk?.aliasesOf(real) ?? NONE)]
      .flatMap((name) => tree.within(name))
      .flatMap(({ users = NONE, path: at }) =>
        [...users].flatMap(({ use, owner }) =>
          use === 'read' && owner !== this.#placed ? { state: owner.node.state, path: at } : [],
        ),
      );
  }

  resolvedTo(path: string): void {
    const isFirstCheck = !this.dryRun && !this.recovering && this.done.length === 0;
    if (isFirstCheck) this.#layout.confirm(this.#placed, path);
    this.realPath = path;
  }
}

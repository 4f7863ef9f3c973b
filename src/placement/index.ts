// The engine's plug-in for states that have a footprint: all that a run knows of paths and mounts.
import { hasCode, isRaced, racedError } from '../base/errors.js';
import { anyPath, boolean, type Fields, withDefault } from '../base/fields.js';
import { isWithin, parentOf } from '../base/paths.js';
import type { CycleInput } from '../engine/context.js';
import { isAct } from '../engine/footprint.js';
import { type Edge, invalidStates, type Node } from '../engine/node.js';
import type { Ending, Peek, Plugin } from '../engine/plugin.js';
import { each, inSlices, type Pieces } from '../engine/slices.js';
import type { DeclaredPath, Step } from '../engine/state.js';
import { dueBackupOf, noteSwitch, restoredBy, savesFrom } from './backups.js';
import { type Layout, mountsNeededBy, PlacedContext, type PlacementSettings } from './context.js';
import { refuseByPaths, refuseRemainingLink } from './contradictions.js';
import { copiesThrough, readerOutdatedBy } from './copies.js';
import type { Disk } from './disk.js';
import {
  changesField,
  creates,
  isBlind,
  isLinkTarget,
  linksOf,
  mayPropagate,
  NONE,
  Placed,
  placedOf,
  roleOf,
  type Touch,
} from './footprint.js';
import { DryRunForecast } from './forecast.js';
import { HiddenLinks } from './hidden-links.js';
import { hindranceToCheck, hindranceToSteps } from './hindrances.js';
import { touchesInSource } from './new-binds.js';
import { edgesByPath } from './order/index.js';
import { isCreator, PathTree } from './path-tree.js';
import { isSameRoute, Resolution } from './resolve.js';
import { mayRevisitAgain, revisitsAfter } from './revisits.js';
import { inTurns } from './turns.js';

export type { PlacementSettings } from './context.js';

export const placementFields: Fields<PlacementSettings> = {
  preflight: withDefault(boolean, true),
  fstab: withDefault(anyPath, '/etc/fstab'),
};

// Two states that keep undoing each other's mounts would revisit each other for ever.
const MAX_MOUNT_CHANGES = 32;

function hasMoved(before: Touch, after: Touch): boolean {
  if (!isSameRoute(before, after)) return true;
  if (!before.keepsBoth !== !after.keepsBoth) return true;
  if (before.found !== after.found || before.leadsTo !== after.leadsTo) return true;
  // A parent that has appeared changes no order.
  return (
    after.missing !== undefined && !(before.missing && isWithin(after.missing, before.missing))
  );
}

export class Placement implements Plugin, Layout {
  readonly settings: PlacementSettings;
  readonly tree = new PathTree();
  readonly forecast: DryRunForecast;
  readonly inTurns: Plugin['inTurns'] = inTurns;
  /** A mount, a link or a removal has changed on the way to one of their paths. */
  readonly #stale = new Set<Placed>();
  readonly #resolvingStale = new Set<Promise<void>>();
  readonly #hiddenLinks: HiddenLinks;
  /** Links may have come to light that lead one of the stale states anywhere. */
  #mayHaveNewLinks = false;
  #isAlone = false;
  #batch: { states: Placed[]; done: Promise<void> } | undefined;

  /** Without a `disk`, only the links that the states declare are known. */
  constructor(
    { preflight, fstab }: PlacementSettings,
    readonly disk?: Disk,
    private readonly isKept = false,
  ) {
    this.settings = { preflight, fstab };
    this.forecast = new DryRunForecast(this.tree, disk);
    this.#hiddenLinks = new HiddenLinks(this.tree, disk);
  }

  *prepare(nodes: readonly Node[]): Pieces {
    const states: Placed[] = [];
    yield* each(nodes, (node) => {
      const placed = new Placed(node, this.settings);
      node.placed = placed;
      placed.isFresh = true;
      if (placed.touches.length > 0) states.push(placed);
    });
    // One state that runs once has nothing to be ordered by.
    this.#isAlone = !this.isKept && nodes.length === 1 && !nodes[0]?.state.needsMount;
    if (states.length === 0 || this.#isAlone) return;
    const resolution = new Resolution(states, this.tree, this.disk);
    yield* resolution.run();
    for (const [at, placed] of states.entries()) {
      placed.touches = resolution.touches[at] as Touch[];
      placed.isPending = !!placed.main && resolution.isPending(placed.main);
    }
    for (const placed of resolution.unresolved) placed.isFresh = false;
  }

  subjectOf(node: Node): string | undefined {
    const { main, touches } = placedOf(node);
    const path = (main ?? touches.find(({ use }) => use === 'name'))?.path;
    // One that reads what it names, as swap does, manages the file's use and not the file.
    const isUse = !main && touches.some((touch) => touch.use === 'read' && touch.path === path);
    return isUse ? `the use of ${path}` : path;
  }

  add(node: Node): void {
    const placed = placedOf(node);
    placed.isMember = true;
    if (!placed.isFresh) this.#stale.add(placed);
    this.#index(placed);
  }

  #index({ touches }: Placed): void {
    for (const touch of touches) {
      this.tree.add(touch);
      this.#note(touch);
    }
  }

  #note(touch: Touch): void {
    const { use, path } = touch;
    if (use === 'mount' || use === 'unmount') this.disk?.note(parentOf(path));
    else if (use !== 'edit' && use !== 'name') this.disk?.note(path);
  }

  delete(node: Node): void {
    const placed = placedOf(node);
    placed.isMember = false;
    this.#stale.delete(placed);
    this.forecast.delete(placed);
    this.#hiddenLinks.delete(placed);
    placed.hasEnded = true;
    for (const touch of placed.touches) this.tree.delete(touch);
  }

  check(node: Node): void {
    const placed = placedOf(node);
    if (!this.isKept && placed.mountChanges >= MAX_MOUNT_CHANGES)
      throw invalidStates(`another state keeps undoing ${node.label}`);
    refuseByPaths(placed, this, !this.isKept);
  }

  refresh(node: Node, onMoved: (nodes: Set<Node>) => void): Promise<unknown> | undefined {
    const placed = placedOf(node);
    if (node.main || !this.disk || placed.touches.length === 0) return undefined;
    this.#hiddenLinks.limitWait(onMoved);
    // Under `keep`, a link may have been turned to what is about to be removed.
    if (!placed.isFresh && placed.main?.use === 'remove' && !placed.resolving)
      for (const { owner } of this.tree.linkedReaders) this.#stale.add(owner);
    // And a file may have taken the place of a link that is read through.
    const readers = !placed.isFresh && !placed.resolving ? copiesThrough(placed, this.tree) : NONE;
    for (const reader of readers) this.#stale.add(reader);
    const mayBeBehind = this.#stale.size > 0 || this.#resolvingStale.size > 0;
    this.#mayHaveNewLinks &&= mayBeBehind;
    // Before anything is removed, all who read it must be known.
    const needsAll =
      this.#mayHaveNewLinks ||
      readers.length > 0 ||
      (mayBeBehind && placed.touches.some((touch) => this.tree.removals.has(touch)));
    if (this.#stale.has(placed) || (needsAll && this.#stale.size > 0)) {
      const done = this.#resolveSoon([...this.#stale], onMoved);
      this.#stale.clear();
      if (!this.#resolvingStale.has(done)) void done.then(() => this.#resolvingStale.delete(done));
      this.#resolvingStale.add(done);
    }
    if (!placed.isFresh && !placed.resolving) this.#resolveSoon([placed], onMoved);
    return needsAll ? Promise.all([placed.resolving, ...this.#resolvingStale]) : placed.resolving;
  }

  /** The states that ask in one tick are resolved together. */
  #resolveSoon(states: Placed[], onMoved: (nodes: Set<Node>) => void): Promise<void> {
    if (!this.#batch) {
      const own: Placed[] = [];
      const done: Promise<void> = Promise.resolve().then(async () => {
        this.#batch = undefined;
        const resolution = new Resolution(own, this.tree, this.disk);
        await inSlices(resolution.run());
        const moved = new Set<Node>();
        for (const [at, placed] of own.entries()) {
          // A later resolution knows better.
          if (placed.resolving !== done) continue;
          placed.resolving = undefined;
          placed.isFresh = true;
          if (placed.isMember) this.#adopt(placed, resolution.touches[at] as Touch[], moved);
          placed.isPending = !!placed.main && resolution.isPending(placed.main);
        }
        // Only now are all the mounts noted that they lie on.
        for (const placed of own) this.#noteOtherAliases(placed, moved);
        if (moved.size > 0) onMoved(moved);
      });
      this.#batch = { states: own, done };
    }
    const { states: batched, done } = this.#batch;
    for (const placed of states) {
      if (placed.resolving !== done) batched.push(placed);
      placed.resolving = done;
    }
    return done;
  }

  /** A mount may have given one of its paths another name, by which it must be ordered too. */
  #noteOtherAliases(placed: Placed, moved: Set<Node>): void {
    if (!placed.isBelowNewMount || !placed.isMember || placed.resolving) return;
    placed.isBelowNewMount = false;
    if (!placed.touches.some(({ path }) => this.disk?.aliasesOf(path).length)) return;
    const { node, main } = placed;
    moved.add(node);
    // Others may go through a link by its other name.
    if (main?.use === 'link') for (const other of this.affectedBy(node)) moved.add(other);
  }

  #adopt(placed: Placed, touches: readonly Touch[], moved: Set<Node>): void {
    if (!placed.touches.some((touch, at) => hasMoved(touch, touches[at] as Touch))) {
      // It may lie on another mount now.
      for (const touch of touches) this.#note(touch);
      return;
    }
    for (const other of this.affectedBy(placed.node)) moved.add(other);
    for (const touch of placed.touches) this.tree.delete(touch);
    placed.touches = touches;
    this.#index(placed);
    for (const other of this.affectedBy(placed.node)) moved.add(other);
    moved.add(placed.node);
  }

  edgesOf(node: Node): Edge[] {
    const placed = placedOf(node);
    const edges = edgesByPath(placed, this.tree, this.disk);
    const waiting = this.#hiddenLinks.edgesFrom(placed);
    return waiting.length > 0 ? edges.concat(waiting) : edges;
  }

  affectedBy(node: Node): Node[] {
    const { tree, disk } = this;
    const tops = placedOf(node).touches.flatMap((touch) => {
      if (!isAct(touch.use)) return touch.use === 'name' ? [touch.path] : [];
      const created = isCreator(touch) ? tree.missingAbove(touch) : NONE;
      const top = created.findLast(({ firstCreator }) => firstCreator === touch)?.path;
      return [top ?? touch.path, ...(disk?.aliasesOf(touch.path) ?? NONE)];
    });
    const touches = tops.flatMap((top) => tree.touchesWithin(top));
    const { main } = placedOf(node);
    const readers =
      main?.use === 'mount' || (main && isCreator(main)) ? tree.readersOver(main.path) : NONE;
    return [...touches, ...readers].map(({ owner }) => owner.node);
  }

  contextFor(node: Node, input: CycleInput): PlacedContext {
    return new PlacedContext(input, this, node);
  }

  /** Throws if a check has found the state's path elsewhere, so that it is ordered anew before it acts. */
  confirm(placed: Placed, path: string): void {
    const { main, strayedTo } = placed;
    if (!main || main.use === 'entry' || path === main.path || this.#isAlone || !this.disk) return;
    if (path === strayedTo) {
      refuseRemainingLink(main, path, this);
      return;
    }
    placed.strayedTo = path;
    this.#stale.add(placed);
    throw racedError(`${main.declared} has come to lead to ${path}`, { path });
  }

  isBackupOrRestore(placed: Placed): boolean {
    return savesFrom(placed, this.tree).length > 0 || !!restoredBy(placed, this.tree);
  }

  requisiteFor(node: Node, error: unknown): Node | undefined {
    if (!isRaced(error) && !hasCode(error, 'ERR_NOT_MOUNTED')) return undefined;
    if (isRaced(error) && this.#stale.has(placedOf(node))) return node;
    const backup = isRaced(error) && dueBackupOf(node);
    if (backup) return backup;
    const { mount, path } = error;
    if (mount === undefined)
      return path === undefined ? path : readerOutdatedBy(node, path, this.tree);
    const real = placedOf(node).realPathOf(mount);
    return mountsNeededBy(node).find(({ foundAt }) => foundAt === mount || foundAt === real)?.node;
  }

  hindranceOf(
    node: Node,
    steps: readonly Step[] | undefined,
    peek: Peek,
  ): ReturnType<Plugin['hindranceOf']> {
    if (node.main) return undefined;
    const placed = placedOf(node);
    return steps ? hindranceToSteps(placed, steps, this, peek) : hindranceToCheck(placed, this);
  }

  foresee(node: Node, error?: unknown): string | undefined {
    const placed = placedOf(node);
    const isMissing = (error as { code?: unknown } | undefined)?.code === 'ENOENT';
    if (node.main || (error !== undefined && (!isMissing || this.forecast.staysMissing(placed))))
      return undefined;
    return this.forecast.whyUnknown(placed);
  }

  watchOf(node: Node): ReturnType<Plugin['watchOf']> {
    const { disk } = this;
    const { touches, main } = placedOf(node);
    if (!disk || touches.length === 0) return undefined;
    const watched = touches.filter((touch) => !isLinkTarget(touch));
    const paths = watched.flatMap((touch): DeclaredPath[] => [
      // A mount shows whatever has its source's name, so writes to that are no drift.
      { use: touch.use === 'read' && main?.use === 'mount' ? 'link' : touch.use, path: touch.path },
      ...linksOf(touch).map((path) => ({ use: 'link' as const, path })),
    ]);
    const key = paths.map(({ path }) => path).join('\0');
    return { key, arm: (context) => disk.watch(paths, context) };
  }

  started(node: Node): void {
    const placed = placedOf(node);
    const { main } = placed;
    if (!node.main) this.forecast.delete(placed);
    placed.hasBegun ||= !node.main;
    if (placed.backup === 'deferred') placed.backup = undefined;
    // Afterwards the table no longer says where it has propagated to.
    if (main && mayPropagate(main)) placed.aliases = this.disk?.aliasesOf(main.path) ?? NONE;
  }

  ended(node: Node, ending: Ending): readonly Node[] {
    const placed = placedOf(node);
    const { steps, hasSucceeded, context } = ending;
    if (context) for (const earlier of node.undoing?.states ?? NONE) earlier.isUndone = true;
    const { main } = placed;
    if (!node.main) this.#noteEnding(placed, ending);
    if (!main) return NONE;
    const byDefault = roleOf(main) !== 'entry';
    const changesMount = steps.some(({ effects }) => effects?.mountChanged ?? byDefault);
    const isDry = !!context?.dryRun;
    if (isDry && steps.length > 0) this.forecast.add(placed, steps, changesMount);
    if (!isDry && steps.length > 0) this.#markStale(placed, changesMount);
    else if (placed.isPending && hasSucceeded && steps.length === 0) this.#markStale(placed, true);
    if (hasSucceeded && !isDry && !node.main) placed.isPending = false;
    placed.mountChanges = changesMount && !isDry ? placed.mountChanges + 1 : 0;
    // A keeper's watches take over, and its back-off slows them.
    if (placed.mountChanges > MAX_MOUNT_CHANGES) return NONE;
    const backups = node.main ? NONE : noteSwitch(placed, steps, this.tree);
    const others = revisitsAfter(placed, this, { steps, changesMount, isDry });
    const revisits = backups.length > 0 ? [...others, ...backups] : others;
    return isDry && !node.main ? this.#revisitsInDryRun(placed, steps, revisits) : revisits;
  }

  #noteEnding(placed: Placed, { steps, context, hasSucceeded, wasHindered }: Ending): void {
    placed.foundAt = (context as PlacedContext | undefined)?.realPath;
    placed.hasEnded = true;
    placed.wasLeftOut = !context;
    placed.hasWritten ||= creates(steps) || isBlind(steps) || changesField(steps, 'contents');
    placed.hasSucceeded = hasSucceeded;
    placed.wasHindered = wasHindered;
    if (placed.backup === 'due') placed.backup = undefined;
    placed.isFresh = !this.isKept;
    if (this.#hiddenLinks.delete(placed)) this.#mayHaveNewLinks = true;
  }

  #revisitsInDryRun(placed: Placed, steps: readonly Step[], due: readonly Node[]): readonly Node[] {
    const guesses = (this.isKept && this.forecast.dropGuesses(placed, steps)) || NONE;
    if (due.length + guesses.length === 0 || !mayRevisitAgain(placed, this.isKept)) return NONE;
    return [...new Set([...due, ...guesses.map(({ node }) => node)])];
  }

  #markStale(placed: Placed, changesMount: boolean): void {
    const { disk, tree } = this;
    if (!disk) return;
    // A bind may have hidden its source, and with that the names by which these were found.
    for (const { from, to } of (placed.isPending && placed.node.inferred) || NONE)
      if (from === placed.node) this.#stale.add(placedOf(to));
    for (const { use, path } of placed.touches) {
      if (use !== 'remove' && use !== 'link' && !(changesMount && isAct(use))) continue;
      const isMount = use === 'mount' || use === 'unmount';
      const names = [path, ...(isMount ? placed.aliases : disk.aliasesOf(path))];
      const touches = names.flatMap((name) => tree.touchesWithin(name));
      for (const { owner } of use === 'mount'
        ? touches.concat(touchesInSource(placed, tree, disk))
        : touches) {
        if (owner === placed) continue;
        this.#stale.add(owner);
        owner.isBelowNewMount ||= use === 'mount';
      }
    }
  }
}

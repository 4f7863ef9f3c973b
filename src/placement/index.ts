// The engine's plug-in for states that have a place: all that a run knows of paths and mounts.

import type { HostStateError } from '../base/errors.js';
import { anyPath, boolean, type Fields, withDefault } from '../base/fields.js';
import { isWithin } from '../base/paths.js';
import { CycleContext, type CycleInput } from '../engine/context.js';
import type { Edge, Node } from '../engine/node.js';
import type { Plugin } from '../engine/plugin.js';
import type { Forecast, Place, State, StateContext, Step } from '../engine/state.js';
import { DryRunForecast } from './forecast.js';
import { edgesByPath, turnOf } from './path-order.js';
import { PathTree } from './path-tree.js';

export interface PlacementSettings {
  preflight: boolean;
  fstab: string;
}

export const placementFields: Fields<PlacementSettings> = {
  preflight: withDefault(boolean, true),
  fstab: withDefault(anyPath, '/etc/fstab'),
};

/** A declared mount that a state needs, and where it was found. */
interface NeededMount {
  node: Node;
  declared: string;
  target: string;
}

const NONE: readonly never[] = [];

class PlacedContext extends CycleContext implements StateContext {
  readonly preflight: boolean;
  readonly fstab: string;
  readonly forecast: Forecast;
  readonly mountAbove: string | undefined;
  realPath: string | undefined;
  readonly #placement: Placement;
  readonly #node: Node;
  readonly #mounts: readonly NeededMount[];

  constructor(input: CycleInput, placement: Placement, node: Node) {
    super(input);
    this.preflight = placement.settings.preflight;
    this.fstab = placement.settings.fstab;
    this.forecast = placement.forecast;
    this.#placement = placement;
    this.#node = node;
    this.#mounts = this.dryRun ? NONE : placement.mountsNeededBy(node);
    this.mountAbove = node.place && this.mountOver(node.place.path);
  }

  mountOver(path: string): string | undefined {
    let nearest: string | undefined;
    for (const { declared, target } of this.#mounts) {
      const isOver = isWithin(path, declared) || isWithin(path, target);
      if (isOver && target.length > (nearest?.length ?? 0)) nearest = target;
    }
    return nearest;
  }

  statesWithin(path: string): { state: State; place: Place }[] {
    return this.#placement
      .within(path)
      .flatMap(({ state, place }) => (place && state !== this.#node.state ? { state, place } : []));
  }

  readersWithin(path: string): { state: State; path: string }[] {
    return this.#placement.readersWithin(path).filter(({ state }) => state !== this.#node.state);
  }

  resolvedTo(path: string): void {
    this.realPath = path;
  }
}

export class Placement implements Plugin {
  readonly settings: PlacementSettings;
  readonly forecast = new DryRunForecast();
  readonly turnOf: (node: Node) => number = turnOf;
  readonly #tree = new PathTree();
  /** The states whose changes are in the forecast. */
  readonly #forecasting = new Set<Node>();

  constructor({ preflight, fstab }: PlacementSettings) {
    this.settings = { preflight, fstab };
  }

  add(node: Node): void {
    if (!node.place) return;
    const branch = this.#tree.at(node.place.path);
    branch.placed = branch.placed.length === 0 ? [node] : [...branch.placed, node];
    for (const path of node.place.uses ?? NONE) {
      const used = this.#tree.at(path);
      used.users = (used.users ?? new Set<Node>()).add(node);
    }
  }

  delete(node: Node): void {
    this.#setRealPath(node, undefined);
    if (!node.place) return;
    if (this.#forecasting.delete(node)) this.forecast.remove(node.place);
    for (const path of [node.place.path, ...(node.place.uses ?? NONE)]) {
      const branch = this.#tree.at(path);
      branch.placed = branch.placed.filter((other) => other !== node);
      branch.users?.delete(node);
      this.#tree.prune(branch);
    }
  }

  edgesOf(node: Node): Edge[] {
    return edgesByPath(node, this.#tree);
  }

  affectedBy({ place }: Node): Node[] {
    const branches = place ? this.#tree.within(place.path) : NONE;
    return branches.flatMap(({ placed, users }) => (users ? [...placed, ...users] : placed));
  }

  /** The states whose place is at or below `path`. */
  within(path: string): Node[] {
    return this.#tree.within(path).flatMap(({ placed }) => placed);
  }

  readersWithin(top: string): { state: State; path: string }[] {
    return this.#tree
      .within(top)
      .flatMap(({ users = NONE, path }) => [...users].map(({ state }) => ({ state, path })));
  }

  mountsNeededBy({ before }: Node): readonly NeededMount[] {
    if (before.size === 0) return NONE;
    const mounts: NeededMount[] = [];
    for (const { from, kind } of before) {
      if (kind !== 'needs' || from.place?.role !== 'mount' || from.isUndone) continue;
      const target = from.realPath;
      if (target !== undefined) mounts.push({ node: from, declared: from.place.path, target });
    }
    return mounts;
  }

  contextFor(node: Node, input: CycleInput): PlacedContext {
    return new PlacedContext(input, this, node);
  }

  requisiteFor(node: Node, { mount }: HostStateError): Node | undefined {
    const isIt = ({ declared, target }: NeededMount): boolean =>
      mount === target || mount === declared;
    return this.mountsNeededBy(node).find(isIt)?.node;
  }

  started(node: Node): void {
    if (node.place && this.#forecasting.has(node)) this.forecast.remove(node.place);
  }

  ended(node: Node, steps: readonly Step[], context: CycleContext | undefined): readonly Node[] {
    const realPath = (context as PlacedContext | undefined)?.realPath;
    if (!node.main) this.#setRealPath(node, realPath);
    if (context) for (const earlier of node.undoing?.states ?? NONE) earlier.isUndone = true;
    const { place } = node;
    if (!place) return NONE;
    if (steps.length === 0) {
      // They were judged by a forecast that no longer holds.
      if (!this.#forecasting.delete(node)) return NONE;
      return this.within(place.path).filter((other) => other !== node);
    }
    const byDefault = place.role !== 'entry';
    const mountChanged = steps.some(({ effects }) => effects?.mountChanged ?? byDefault);
    if (!context?.dryRun) return mountChanged ? this.#hiddenBy(node, place.path, realPath) : NONE;
    if (steps.some(({ removesPath }) => removesPath)) this.forecast.addRemoval(place);
    else this.forecast.add(place, mountChanged);
    if (!node.main) this.#forecasting.add(node);
    return NONE;
  }

  // A mount hides what earlier states did at and below its path, so they are looked at again.
  #hiddenBy(mount: Node, declared: string, path = declared): Node[] {
    const hidden = new Set(path === declared ? NONE : this.within(declared));
    for (const { placed, resolved } of this.#tree.within(path)) {
      for (const node of [...placed, ...(resolved ?? NONE)]) hidden.add(node);
    }
    hidden.delete(mount);
    return [...hidden].filter((node) => {
      // What was done on the way to an undoing was meant for the filesystem that was there then.
      if (node.isUndone || mount.undoing?.requisites.has(node)) return false;
      const at = node.realPath ?? node.place?.path;
      return node.place?.role === 'entry' || (at !== path && at !== declared);
    });
  }

  #setRealPath(node: Node, path: string | undefined): void {
    const earlier = node.realPath;
    if (earlier === path) return;
    if (earlier !== undefined && earlier !== node.place?.path) {
      const branch = this.#tree.at(earlier);
      branch.resolved?.delete(node);
      this.#tree.prune(branch);
    }
    node.realPath = path;
    if (path === undefined || path === node.place?.path) return;
    const branch = this.#tree.at(path);
    branch.resolved = (branch.resolved ?? new Set<Node>()).add(node);
  }
}

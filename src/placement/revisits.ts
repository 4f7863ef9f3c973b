// Which states must be checked again after another has ended, so that one run is enough.
import { now } from '../base/limits.js';
import { childOf, nameOf, parentOf } from '../base/paths.js';
import type { Node } from '../engine/node.js';
import type { Step } from '../engine/state.js';
import { savesFrom } from './backups.js';
import type { Layout } from './context.js';
import {
  clears,
  creates,
  isCopied,
  NONE,
  OF_A_TYPE,
  type Placed,
  placedOf,
  roleOf,
  type Touch,
} from './footprint.js';
import { unmountsAfter } from './mount-points.js';
import { isCreator, oppositesOf } from './path-tree.js';

const MAX_DRY_REVISITS = 100;
const QUIET_MS = 200;

interface Effect {
  steps: readonly Step[];
  changesMount: boolean;
  isDry: boolean;
}

// A mount hides what earlier states did at and below its path, and wherever it propagates to.
function hiddenBy(mount: Placed, layout: Layout): Placed[] {
  const { path, use } = mount.main as Touch;
  const own = new Set([path, mount.foundAt ?? path]);
  const others = use === 'mount' ? [...mount.aliases, ...namesOfPoint(path, layout)] : NONE;
  const tops = new Set([...own, ...others]);
  const { undoing } = mount.node;
  const undoesMount = [...(undoing?.states ?? NONE)].some((one) => {
    const { main } = placedOf(one);
    return !main || roleOf(main) !== 'entry';
  });
  return [...tops]
    .flatMap((top) => layout.tree.actsWithin(top))
    .filter((touch) => {
      const { node } = touch.owner;
      // What was done on the way to an undoing was meant for the filesystem that was there then.
      const isBetween =
        undoesMount && (undoing?.requisites.has(node) || node.rank < mount.node.rank);
      if (node.isUndone || isBetween) return false;
      if (use === 'unmount' && unmountsAfter(touch.owner, layout).includes(mount.main as Touch))
        return false;
      return roleOf(touch) === 'entry' || !own.has(touch.path);
    })
    .map(({ owner }) => owner);
}

/** A mount or an unmount may have propagated to them. */
function undoneBy({ main }: Placed, { tree, disk }: Layout): readonly Placed[] {
  return oppositesOf(main as Touch, tree, disk).flatMap(({ owner }) =>
    owner.hasBegun && !owner.isConditional && !owner.node.isUndone ? owner : [],
  );
}

/** They left entries to the states on a bind that has now gone. */
function treesOfSource({ main }: Placed, { tree }: Layout): readonly Placed[] {
  if (!tree.hasTrees) return NONE;
  return tree.actsWithin((main as Touch).path).flatMap(({ owner }) => {
    const trees = [...(owner.aliasedIn ?? NONE)].filter(
      (one) => one.isMember && !one.node.isUndone,
    );
    owner.aliasedIn = undefined;
    return trees;
  });
}

/** They may have found nothing there. */
function sharingPath(names: readonly string[], { tree }: Layout): readonly Placed[] {
  const acts = names.flatMap((name) => tree.find(name)?.acts ?? NONE);
  if (acts.length === 1) return NONE;
  return acts.flatMap(({ use, owner }) => {
    const isDue = owner.hasBegun && !owner.isConditional && !owner.node.isUndone;
    return isDue && OF_A_TYPE.has(use) ? owner : [];
  });
}

/** They have failed before it made their parents on the way to its own path. */
function suppliedBy(touch: Touch, { tree }: Layout): readonly Placed[] {
  if (!isCreator(touch)) return NONE;
  return tree
    .missingAbove(touch)
    .flatMap(({ acts }) => acts)
    .filter(({ use }) => use === 'directory' || use === 'tree')
    .flatMap(({ owner }) => (owner.hasEnded && !owner.hasSucceeded ? owner : []));
}

/** They have read what has now been replaced. Under `keep`, one may be resolved through it already. */
function copiedBefore(names: readonly string[], { tree }: Layout): readonly Placed[] {
  return names.flatMap((name) =>
    tree
      .touchesWithin(name)
      .filter((touch) => isCopied(touch) && touch.owner.hasBegun)
      .map(({ owner }) => owner),
  );
}

/** They went first only so that nothing is lost, or were held back for that, and are declared to read the new mount. */
function copiedBeforeSwitch({ main, node }: Placed, { tree }: Layout): readonly Placed[] {
  if (main?.use !== 'mount' || node.undoing) return NONE;
  const heldBack = tree
    .touchesWithin(main.path)
    .flatMap((touch) => (isCopied(touch) && touch.owner.wasHindered ? touch.owner : []));
  return [...node.before]
    .flatMap(({ from, isFirm }) => (isFirm ? placedOf(from) : []))
    .concat(heldBack);
}

/** A bind goes on showing a file that was replaced, and the kernel does not announce that. */
function bindsOf(names: readonly string[], { tree }: Layout): readonly Placed[] {
  return names.flatMap((name) =>
    Array.from(tree.find(name)?.users ?? NONE)
      .filter((touch) => touch.use === 'read' && !isCopied(touch))
      .map(({ owner }) => owner),
  );
}

/** Of a file that has changed. The copies of its own path, the first name, have waited for it. */
function readersOf(use: Touch['use'], names: readonly string[], layout: Layout): readonly Placed[] {
  if (use === 'entry') return bindsOf(names, layout);
  if (use !== 'write') return NONE;
  return [...copiedBefore(names.slice(1), layout), ...bindsOf(names, layout)];
}

const namesOfPoint = (path: string, { forecast }: Layout): string[] =>
  forecast.namesOf(parentOf(path)).map((parent) => childOf(parent, nameOf(path)));

/** A tree takes in what the states below it have made, once, after the last of them. */
function treesAbove(names: readonly string[], { tree }: Layout, hasMade: boolean): Placed[] {
  const due: Placed[] = [];
  for (const { path, owner } of names.flatMap((name) => tree.treesOver(name))) {
    if (!owner.below && !hasMade) continue;
    owner.below ??= { hasChanged: true, waiting: tree.actsWithin(path).map((one) => one.owner) };
    const { waiting } = owner.below;
    while (waiting.at(-1)?.hasEnded) waiting.pop();
    if (waiting.length === 0) due.push(owner);
  }
  return due;
}

/** An unmount runs before the removals below it, which may leave its mount point empty. */
function emptiedBy({ path }: Touch, { tree, disk }: Layout): Placed[] {
  return [path, ...(disk?.aliasesOf(path) ?? NONE)]
    .flatMap((name) => tree.find(parentOf(name))?.acts ?? NONE)
    .filter(({ use, owner }) => use === 'remove' && owner.main?.use === 'unmount' && owner.hasEnded)
    .filter((point) => tree.actsWithin(point.path).every(clears))
    .map(({ owner }) => owner);
}

/** A mount below may have kept them from replacing another. */
function freedBy({ path }: Touch, { tree }: Layout): readonly Placed[] {
  return tree
    .actsOver(parentOf(path))
    .filter(({ use, owner }) => use === 'mount' && owner.hasEnded && !owner.hasSucceeded)
    .map(({ owner }) => owner);
}

function unblockedBy(placed: Placed, layout: Layout): readonly Placed[] {
  const main = placed.main as Touch;
  const removal = placed.touches.find(({ use }) => use === 'remove');
  const own = removal ? emptiedBy(removal, layout) : suppliedBy(main, layout);
  return main.use === 'unmount' ? [...own, ...freedBy(main, layout)] : own;
}

/** They could not tell that it was in place. */
function waitingFor({ main, hasSucceeded }: Placed, { tree }: Layout): readonly Placed[] {
  const acts = main?.use === 'mount' && hasSucceeded ? tree.find(main.path)?.acts : NONE;
  return !acts || acts.length < 2
    ? NONE
    : acts.flatMap(({ owner }) => (owner.wasHindered ? owner : []));
}

export function revisitsAfter(placed: Placed, layout: Layout, effect: Effect): readonly Node[] {
  const { steps, changesMount, isDry } = effect;
  const hasChanged = steps.length > 0;
  const { forecast, tree } = layout;
  // In a dry run nothing has been made, so what it could not see stays so.
  if (!isDry && placed.below?.waiting.length === 0) placed.below = undefined;
  const wasForecast = placed.wasForecast;
  placed.wasForecast = isDry && hasChanged;
  const { path, use } = placed.main as Touch;
  const isEntry = use !== 'mount' && use !== 'unmount';
  const names = isEntry && (hasChanged || tree.hasTrees) ? forecast.namesOf(path) : [path];
  const trees = tree.hasTrees
    ? treesAbove(
        isEntry ? names : namesOfPoint(path, layout),
        layout,
        hasChanged && use !== 'remove',
      )
    : NONE;
  let others: readonly Placed[] = changesMount
    ? hiddenBy(placed, layout).concat(
        undoneBy(placed, layout),
        copiedBeforeSwitch(placed, layout),
        treesOfSource(placed, layout),
      )
    : waitingFor(placed, layout);
  if (!changesMount && (creates(steps) || (isDry && forecast.mayCreate(placed, steps))))
    others = sharingPath(names, layout);
  if (hasChanged && use === 'link') others = copiedBefore(names, layout);
  if (hasChanged)
    others = [...others, ...readersOf(use, names, layout), ...unblockedBy(placed, layout)];
  if (trees.length + others.length === 0 && !wasForecast) return NONE;
  // In a dry run, one that would change has said so already.
  others = [...others, ...trees].filter((other) => !forecast.has(other));
  const hasSaved = (other: Placed): boolean =>
    !other.wasHindered && savesFrom(other, tree).includes(placed.main as Touch);
  others = others.filter((other) => !hasSaved(other));
  // They were judged by a forecast that no longer holds.
  if (wasForecast && !hasChanged) others = tree.touchesWithin(path).map(({ owner }) => owner);
  return [...new Set(others)].flatMap((other) => (other === placed ? [] : other.node));
}

/** In a dry run nothing changes, so only a count can end forecasts that keep overturning each other. */
export function mayRevisitAgain(placed: Placed, isKept: boolean): boolean {
  const { count = 0, at = 0 } = placed.dryRevisits ?? {};
  const isAnew = isKept && now() - at > QUIET_MS;
  placed.dryRevisits = { count: isAnew ? 1 : count + 1, at: now() };
  return placed.dryRevisits.count <= MAX_DRY_REVISITS;
}

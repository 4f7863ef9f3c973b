// Which states must be checked again after another has ended, so that one run is enough.
import { isWithin, parentOf } from '../base/paths.js';
import type { Node } from '../engine/node.js';
import type { Step } from '../engine/state.js';
import type { Layout } from './context.js';
import {
  creates,
  isCopied,
  NONE,
  OF_A_TYPE,
  type Placed,
  roleOf,
  type Touch,
} from './footprint.js';

interface Effect {
  steps: readonly Step[];
  changesMount: boolean;
  isDry: boolean;
}

// A mount hides what earlier states did at and below its path.
function hiddenBy(mount: Placed, { tree }: Layout): Placed[] {
  const { path } = mount.main as Touch;
  const tops = new Set([path, mount.foundAt ?? path]);
  return [...tops]
    .flatMap((top) => tree.actsWithin(top))
    .filter((touch) => {
      const { node } = touch.owner;
      // What was done on the way to an undoing was meant for the filesystem that was there then.
      if (node.isUndone || mount.node.undoing?.requisites.has(node)) return false;
      const isBetween = !!mount.node.undoing && node.rank < mount.node.rank;
      return !isBetween && (roleOf(touch) === 'entry' || !tops.has(touch.path));
    })
    .map(({ owner }) => owner);
}

/** They may have found nothing there. */
function sharingPath(creator: Placed, { tree }: Layout): readonly Placed[] {
  const { acts } = tree.at((creator.main as Touch).path);
  if (acts.length === 1) return NONE;
  return acts.flatMap(({ use, owner }) => {
    const isDue = owner.hasEnded && !owner.isConditional && !owner.node.isUndone;
    return isDue && OF_A_TYPE.has(use) ? owner : [];
  });
}

/** They have read what the link has now replaced. */
function copiedBefore({ path }: Touch, { tree }: Layout): readonly Placed[] {
  const isDue = (touch: Touch): boolean =>
    isCopied(touch) && isWithin(touch.path, path) && touch.owner.hasEnded;
  return tree
    .touchesWithin(path)
    .filter(isDue)
    .map(({ owner }) => owner);
}

/** A tree takes in what the states below it have made, once, after the last of them. */
function treesAbove(placed: Placed, { tree }: Layout, hasChanged: boolean): readonly Placed[] {
  const { path, use } = placed.main as Touch;
  let due: readonly Placed[] = NONE;
  for (let at = tree.find(path)?.parent; at; at = at.parent) {
    for (const { use: above, owner } of at.acts) {
      if (above !== 'tree' || !(owner.below || (hasChanged && use !== 'remove'))) continue;
      owner.below ??= {
        hasChanged: true,
        waiting: tree.actsWithin(at.path).map((one) => one.owner),
      };
      const { waiting } = owner.below;
      while (waiting.at(-1)?.hasEnded) waiting.pop();
      if (waiting.length === 0) due = [...due, owner];
    }
  }
  return due;
}

/** An unmount runs before the removals below it, which may leave its mount point empty. */
function emptiedBy({ path }: Touch, { tree, disk }: Layout): Placed[] {
  const onlyClears = ({ use }: Touch): boolean => use === 'remove' || use === 'unmount';
  return [path, ...(disk?.aliasesOf(path) ?? NONE)]
    .flatMap((name) => tree.find(parentOf(name))?.acts ?? NONE)
    .filter(({ use, owner }) => use === 'remove' && owner.main?.use === 'unmount' && owner.hasEnded)
    .filter((point) => tree.actsWithin(point.path).every(onlyClears))
    .map(({ owner }) => owner);
}

export function revisitsAfter(placed: Placed, layout: Layout, effect: Effect): readonly Node[] {
  const { steps, changesMount, isDry } = effect;
  const hasChanged = steps.length > 0;
  const { forecast, tree } = layout;
  if (placed.below?.waiting.length === 0) placed.below = undefined;
  const wasForecast = placed.wasForecast;
  placed.wasForecast = isDry && hasChanged;
  const trees = treesAbove(placed, layout, hasChanged);
  let others: readonly Placed[] = changesMount ? hiddenBy(placed, layout) : NONE;
  if (!changesMount && creates(steps)) others = sharingPath(placed, layout);
  if (hasChanged && placed.main?.use === 'link') others = copiedBefore(placed.main, layout);
  const removal = hasChanged && placed.touches.find(({ use }) => use === 'remove');
  if (removal) others = [...others, ...emptiedBy(removal, layout)];
  if (trees.length + others.length === 0 && !wasForecast) return NONE;
  others = [...others, ...trees];
  // One that would change has said so already.
  if (isDry) others = others.filter((other) => !forecast.has(other));
  // They were judged by a forecast that no longer holds.
  if (wasForecast && !hasChanged)
    others = tree.touchesWithin((placed.main as Touch).path).map(({ owner }) => owner);
  return [...new Set(others)].flatMap((other) => (other === placed ? [] : other.node));
}

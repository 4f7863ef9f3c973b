// Why a state is held back: before its check, or once it has planned its steps.
import type { Hindrance, Peek } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import {
  askForBackup,
  deferBackup,
  whyBackupStays,
  whyNothingToSave,
  whyNotRestored,
} from './backups.js';
import type { Layout } from './context.js';
import { refuseLastCopy, refuseUncopied, whyNotMovedAgain } from './copies.js';
import type { Placed } from './footprint.js';
import {
  refuseBelowMissingMount,
  successorsOf,
  whyNotOnTop,
  whyTooEarly,
  whyTooLate,
  whyVolumeGone,
} from './mount-points.js';

/** There is no promise where nothing can stand in the way. */
type Asking = Promise<Hindrance | undefined> | undefined;

function firstOf(asking: Asking[]): Asking {
  return asking.some(Boolean) ? Promise.all(asking).then((all) => all.find(Boolean)) : undefined;
}

export function hindranceToCheck(placed: Placed, layout: Layout): Asking {
  const successors = successorsOf(placed, layout);
  if (successors.length > 0) return whyTooLate(placed, successors, layout);
  const withoutVolume = whyVolumeGone(placed, layout)?.then((hindrance) => {
    if (hindrance) deferBackup(placed, hindrance, layout.tree);
    return hindrance;
  });
  return firstOf([
    withoutVolume ?? refuseBelowMissingMount(placed, layout),
    whyNothingToSave(placed, layout),
  ]);
}

export function hindranceToSteps(
  placed: Placed,
  steps: readonly Step[],
  layout: Layout,
  peek: Peek,
): Asking {
  const hindrance =
    whyNotOnTop(placed, steps, layout) ??
    whyNotMovedAgain(placed, steps, layout) ??
    whyNotRestored(placed, steps, layout);
  if (hindrance) return Promise.resolve(hindrance);
  // A backup that stays as it is must not have an older one renewed.
  const own = whyBackupStays(placed, steps, layout, peek);
  const askOthers = (): Asking => {
    askForBackup(placed, steps, layout.tree);
    return firstOf([
      refuseUncopied(placed, layout),
      refuseLastCopy(placed, layout),
      whyTooEarly(placed, steps, layout, peek),
    ]);
  };
  return own ? own.then((stays) => stays ?? askOthers()) : askOthers();
}

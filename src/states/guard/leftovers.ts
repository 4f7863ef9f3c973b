// The draft and the lock that a process leaves beside an entry if it is killed while changing that.

import type { CallOptions } from '../../base/limits.js';
import { childOf } from '../../base/paths.js';
import type { StateContext, Step } from '../../engine/state.js';
import { type Absent, type Entry, listNames } from '../../fs/entries.js';
import { hasLeftover, removeLeftover } from '../../fs/removal.js';
import { hostOf } from '../../host/host.js';
import { refuseIfStopped } from './act.js';

export type LeftoverStep = Step & { action: 'remove draft'; path: string };

/** For a state that has nothing else to do at `seen`, which was inspected with `askLeftover`. */
export async function leftoverSteps(
  seen: Entry | Absent,
  context: StateContext,
): Promise<LeftoverStep[]> {
  const { path } = seen;
  if (context.forecast.removalOver(path)) return [];
  const isLeft =
    seen.type === 'absent'
      ? seen.missing === path && (await hasLeftover(path, context.limits))
      : seen.hasLeftover;
  if (!isLeft) return [];
  // After the state's own change it is a lock that could not be unlinked, and no drift.
  if (context.done.length > 0) {
    removeDraftAfterRun(path, context);
    return [];
  }
  const changes = [{ field: 'draft', from: true, to: false }];
  return [{ action: 'remove draft', path, changes, effects: { triggers: false } }];
}

export async function removeDraft(step: LeftoverStep, context: StateContext): Promise<void> {
  refuseIfStopped(`removing the draft of ${step.path}`, context);
  step.changedNothing = !(await removeLeftover(step.path, context.limits));
}

/** For a file that many states edit, such as fstab, and whose draft is no state's own. */
export function removeDraftAfterRun(path: string, context: StateContext): void {
  if (context.dryRun || context.repairing) return;
  context.afterRun(`draft of ${path}`, async (limits) => void (await removeLeftover(path, limits)));
}

const sweptFolders = (): Set<string> => new Set();

/** For a folder of our own files. A killed process is followed by a new one, so each does it once. */
export async function removeDraftsIn(
  folder: string,
  { dryRun, limits }: { dryRun?: boolean; limits: CallOptions },
): Promise<void> {
  const swept = hostOf(limits).slot(sweptFolders);
  if (dryRun !== false || swept.has(folder)) return;
  swept.add(folder);
  try {
    for (const name of await listNames(folder, limits)) {
      const owner = /^\.(.+)\.hoststate-(?:new|lock)$/s.exec(name)?.[1];
      if (owner) await removeLeftover(childOf(folder, owner), limits);
    }
  } catch {
    swept.delete(folder);
  }
}

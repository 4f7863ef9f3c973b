// The draft and the lock that a process leaves beside an entry if it is killed while changing that.

import { type CallOptions, Deadline, now } from '../../base/limits.js';
import { childOf, cleanPath } from '../../base/paths.js';
import type { StateContext, Step } from '../../engine/state.js';
import { type Absent, type Entry, listNames } from '../../fs/entries.js';
import { removeLeftover } from '../../fs/removal.js';
import { hostOf } from '../../host/host.js';
import { refuseIfStopped } from './act.js';

export type LeftoverStep = Step & { action: 'remove draft'; path: string };

/** For a state that has nothing else to do at `seen`, which was inspected with `askLeftover`. */
export function leftoverSteps(seen: Entry | Absent, context: StateContext): LeftoverStep[] {
  const { path } = seen;
  if (!seen.hasLeftover || context.forecast.removalOver(path)) return [];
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

/** For a folder of our own files. */
async function removeDraftsIn(
  folder: string,
  { dryRun, limits }: Pick<StateContext, 'dryRun' | 'limits'>,
): Promise<void> {
  if (dryRun) return;
  for (const name of await listNames(folder, limits)) {
    const file = /^\.(.+)\.hoststate-(?:new|lock)$/s.exec(name)?.[1];
    if (file) await removeLeftover(childOf(folder, file), limits);
  }
}

const SWEEP_LIMIT_MS = 1000;
// Runs that follow each other closely share a sweep, so that it takes little of their time.
const REST_PER_SWEEP = 100;
const LONGEST_REST_MS = 250;

const lastSweep = (): { runDir: string; restsUntil: number } => ({ runDir: '', restsUntil: 0 });

/** For the run records, which the run after a killed one may have no reason to touch. It never rejects. */
export async function removeDraftsOfRecords(
  run: CallOptions & { runDir: string; dryRun: boolean },
): Promise<void> {
  const { runDir, dryRun, signal, host } = run;
  const limits = new Deadline({ signal, host, timeoutMs: SWEEP_LIMIT_MS });
  const last = hostOf(limits).slot(lastSweep);
  const startedAt = now();
  if (dryRun || (last.runDir === runDir && startedAt < last.restsUntil)) return;
  Object.assign(last, { runDir, restsUntil: startedAt + SWEEP_LIMIT_MS });

  const top = cleanPath(`${runDir}/${hostOf(limits).recordFolder}`);
  const sweep = (kind: string): Promise<void> =>
    removeDraftsIn(childOf(top, kind), { dryRun, limits });
  await Promise.allSettled((await listNames(top, limits).catch(() => [])).map(sweep));
  last.restsUntil = now() + Math.min((now() - startedAt) * REST_PER_SWEEP, LONGEST_REST_MS);
}

import { predictedError } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import type { StateContext } from '../engine/state.js';
import type { Absent } from '../fs/entries.js';
import { foreignMountsOn } from '../mount/foreign.js';
import { describeHolders } from '../mount/holders.js';

export async function refuseForeignMounts(path: string, limits: CallOptions): Promise<void> {
  const holders = await foreignMountsOn(path, limits);
  if (holders.length === 0) return;
  const message = `can't remove ${path}: that would unmount what another mount namespace has there. ${describeHolders(holders, true)}`;
  throw predictedError('EBUSY', 'rmdir', path, message, { holders, holdersComplete: false });
}

/** In a dry run, what would be found at `path` if an earlier state would remove it. */
export function predictRemoved(path: string, { forecast }: StateContext): Absent | undefined {
  const missing = forecast.removalOver(path);
  return missing === undefined ? undefined : { type: 'absent', path, missing };
}

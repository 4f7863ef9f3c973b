import type { StateContext } from '../engine/state.js';
import type { Absent } from '../fs/entries.js';

/** In a dry run, what would be found at `path` if an earlier state would remove it. */
export function predictRemoved(path: string, { forecast }: StateContext): Absent | undefined {
  const missing = forecast.removalOver(path);
  return missing === undefined ? undefined : { type: 'absent', path, missing };
}

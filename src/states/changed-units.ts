import type { StateContext } from '../engine/state.js';
import { unitPatternOf, writtenUnitFiles } from './service/unit-paths.js';

/** Any kind of state may change a unit's file, and systemd must then read it by the end of the run. */
export function noteChangedFile(path: string, context: StateContext): void {
  if (!path.includes('/systemd/')) return;
  for (const scope of ['system', 'user'] as const) {
    if (!unitPatternOf(path, scope)) continue;
    const { all, unread } = writtenUnitFiles(scope, context);
    all.add(path);
    unread.add(path);
    context.afterRun(`daemon-reload after changing ${scope} unit files`, async (limits) =>
      (await import('./service/cycle.js')).reloadIfUnread(scope, context, limits),
    );
  }
}

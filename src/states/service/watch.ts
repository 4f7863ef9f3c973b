import { Deadline } from '../../base/limits.js';
import type { WatchContext } from '../../engine/state.js';
import { RECONNECTED, RELOADING, UNIT_FILES_CHANGED } from '../../systemd/bus.js';
import { LiveUnit } from '../../systemd/live-unit.js';
import { awaitsRestart } from '../../systemd/phases.js';
import { connectionTo } from './connection.js';
import type { Goal } from './goal.js';

/** Hints at whatever systemd signals that could mean drift. Nothing is polled. */
export async function watch(goal: Goal, context: WatchContext): Promise<() => void> {
  const { bus } = await connectionTo(goal.scope, context);
  const hint = (): void => context.hint();
  const stops: (() => void)[] = [];

  if (goal.running !== undefined) {
    const live = await LiveUnit.open(bus, goal.unit, Deadline.from(context.limits));
    const phase = (): string => {
      const { status } = live;
      return `${status.name} ${status.loadState} ${status.activeState} ${awaitsRestart(status)}`;
    };
    let last = phase();
    live.onError = hint;
    live.listeners.add(() => {
      if (phase() === last) return;
      last = phase();
      hint();
    });
    stops.push(() => live.close());
  }
  if (goal.enabled !== undefined || goal.mask || goal.unmask) {
    // These name no unit.
    stops.push(
      bus.on(UNIT_FILES_CHANGED, hint),
      bus.on(RELOADING, ([begins]) => begins || hint()),
      bus.on(RECONNECTED, hint),
    );
  }
  const disarm = (): void => {
    for (const stop of stops) stop();
  };
  return disarm;
}

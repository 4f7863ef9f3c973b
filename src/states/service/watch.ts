import { ignoring } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import { childOf } from '../../base/paths.js';
import type { WatchContext } from '../../engine/state.js';
import { type Bus, RECONNECTED, RELOADING, UNIT_FILES_CHANGED } from '../../systemd/bus.js';
import { LiveUnit } from '../../systemd/live-unit.js';
import { awaitsRestart } from '../../systemd/phases.js';
import { type Disarm, watchAll, watchName } from '../watching/index.js';
import { connectionTo } from './connection.js';
import type { Goal } from './goal.js';
import { readMembers } from './links.js';
import { UNREADABLE, UnitDirectories } from './unit-directories.js';

/** Where `enable` and `mask` put the links that the goal is about. */
async function linkPaths(bus: Bus, goal: Goal, deadline: Deadline): Promise<string[]> {
  const directories = await UnitDirectories.open(bus, deadline);
  const { persistent, runtime } = directories;
  if (!persistent) return [];
  const masks = goal.mask || goal.unmask ? [persistent, runtime] : [];
  const members =
    goal.enabled === undefined
      ? []
      : await readMembers(directories, goal.unit, () => false, deadline);
  const names = members.flatMap(({ dependencies, aliases }) => [...dependencies, ...aliases]);
  return [
    ...masks.map((one) => childOf(one, goal.unit)),
    ...names.map((name) => childOf(persistent, name)),
  ];
}

/** systemd signals nothing for a link that is made or removed by hand. */
async function watchLinks(bus: Bus, goal: Goal, context: WatchContext): Promise<Disarm> {
  const deadline = Deadline.from(context.limits);
  const paths = await linkPaths(bus, goal, deadline).catch(ignoring(...UNREADABLE));
  return watchAll(...(paths ?? []).map((path) => watchName(path, context)));
}

/** Hints at whatever could mean drift. Nothing is polled. */
export async function watch(goal: Goal, context: WatchContext): Promise<Disarm> {
  const { bus } = await connectionTo(goal.scope, context);
  return watchAll(
    watchSignals(bus, goal, context),
    concernsLinks(goal) && watchLinks(bus, goal, context),
  );
}

function concernsLinks({ enabled, mask, unmask }: Goal): boolean {
  return enabled !== undefined || !!mask || !!unmask;
}

async function watchSignals(bus: Bus, goal: Goal, context: WatchContext): Promise<Disarm> {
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
  if (concernsLinks(goal)) {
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

// The units that match patterns, as they come into use and leave systemd's memory.
import { Deadline } from '../base/limits.js';
import { type Bus, PROPERTIES_CHANGED, RECONNECTED, UNIT_REMOVED } from './bus.js';
import { UNIT } from './calls.js';
import { listUnits } from './list.js';
import type { Properties } from './status.js';
import { patternToRegExp, unitAt } from './unit-name.js';

export interface MatchHandlers {
  has(unit: string): boolean;
  /**
   * Starts to follow a unit. For one that has just come into use, `history` is what systemd has
   * signalled of it, one change each, and it grows until the promise settles.
   */
  add(unit: string, deadline: Deadline, history?: Properties[]): Promise<void>;
  remove(unit: string): void;
  fail(error: unknown): void;
}

/** `stops` gets the functions that end it. It resolves once the units that are there now are added. */
export async function followMatching(
  bus: Bus,
  patterns: string[],
  handlers: MatchHandlers,
  stops: (() => void)[],
  deadline: Deadline,
): Promise<void> {
  const expressions = patterns.map(patternToRegExp);
  const ended = new AbortController();
  const forever = new Deadline({ signal: ended.signal, timeoutMs: Number.POSITIVE_INFINITY });
  const adding = new Map<string, Properties[]>();
  const add = async (unit: string, limits: Deadline, history?: Properties[]): Promise<void> => {
    if (adding.has(unit) || handlers.has(unit)) return;
    adding.set(unit, history ?? []);
    await handlers.add(unit, limits, history).finally(() => adding.delete(unit));
  };
  const addAll = async (limits: Deadline, areNew: boolean): Promise<void> => {
    const units = await listUnits(bus, { patterns, states: [] }, limits);
    await Promise.all(units.map(({ name }) => add(name, limits, areNew ? [] : undefined)));
  };
  const fail = (error: unknown): void => void (ended.signal.aborted || handlers.fail(error));

  // A change comes as two signals: first what is particular to the type of unit.
  let ofType: { path: string; changed: Properties } | undefined;
  const onChange = ([iface, changed]: unknown[], path = ''): void => {
    if (iface !== UNIT) {
      ofType = { path, changed: changed as Properties };
      return;
    }
    const unit = unitAt(path);
    if (handlers.has(unit) || !expressions.some((one) => one.test(unit))) return;
    const change = { ...(ofType?.path === path && ofType.changed), ...(changed as Properties) };
    // Reading an idle unit loads it, and has systemd signal it once more.
    if (!adding.get(unit)?.push(change) && change.ActiveState !== 'inactive')
      add(unit, forever, [change]).catch(fail);
  };
  stops.push(
    () => ended.abort(),
    bus.on(PROPERTIES_CHANGED, onChange),
    bus.on(UNIT_REMOVED, ([unit]) => handlers.remove(unit as string)),
    bus.on(RECONNECTED, () => addAll(forever, true).catch(fail)),
  );
  await addAll(deadline, false);
}

// The stream of changes that `manager.watch` gives.
import { EventStream } from '../base/event-stream.js';
import type { Deadline } from '../base/limits.js';
import { type Bus, CLOSED } from './bus.js';
import { LiveUnit } from './live-unit.js';
import { followMatching, type MatchHandlers } from './matching-units.js';
import { isRunning, isStopped } from './phases.js';
import { type Properties, toStatus, type UnitStatus } from './status.js';
import { isPattern } from './unit-name.js';

/** A unit's new status. */
export interface UnitChange extends UnitStatus {
  /** The full name that it was asked for by, which may be an alias. */
  unit: string;
  /** Its status as it was last reported. */
  previous: UnitStatus;
}

/** What a watcher of units emits. */
export interface UnitWatcherEvents {
  change: [change: UnitChange];
  /** It ends the watch, and a loop throws it. With neither listener nor loop it is a process warning. */
  error: [error: unknown];
  close: [];
}

const STATES = ['name', 'loadState', 'activeState', 'subState', 'unitFileState'] as const;

// On its way to a new state, systemd also signals half of the move, such as a unit that is still
// inactive but has a pid. That waits to be reported with the rest.
function isReportable(status: UnitStatus, previous: UnitStatus): boolean {
  if (STATES.some((key) => status[key] !== previous[key])) return true;
  if (isStopped(status)) return false;
  const isHandedOver =
    status.mainPid !== previous.mainPid && status.mainPid !== 0 && isRunning(status);
  return isHandedOver || status.statusText !== previous.statusText;
}

const IDLE = {
  ActiveState: 'inactive',
  SubState: 'dead',
  MainPID: 0,
  ExecMainCode: 0,
  StatusText: '',
};

// Past this, a reader that lags gets one change a unit in place of each.
const MAX_QUEUED = 10_000;

function mergeByUnit(changes: UnitChange[]): UnitChange[] {
  if (changes.length <= MAX_QUEUED) return changes;
  const merged = new Map<string, UnitChange>();
  for (const change of changes) {
    const { previous } = merged.get(change.unit) ?? change;
    merged.set(change.unit, { ...change, previous });
  }
  return [...merged.values()];
}

/** Reports status changes of systemd units. It keeps the process alive until it is closed. */
export class UnitWatcher extends EventStream<UnitChange, UnitWatcherEvents> {
  readonly #units = new Map<string, LiveUnit>();
  readonly #stops: (() => void)[] = [];

  private constructor() {
    super({ event: 'change', merge: mergeByUnit });
  }

  /** @internal */
  static async open(bus: Bus, units: string[], deadline: Deadline): Promise<UnitWatcher> {
    const watcher = new UnitWatcher();
    const close = (): void => void watcher.close();
    watcher.#stops.push(bus.on(CLOSED, close));
    try {
      const names = new Set(units.filter((unit) => !isPattern(unit)));
      await Promise.all([...names].map((unit) => watcher.#add(bus, unit, deadline)));
      const patterns = units.filter(isPattern);
      if (patterns.length > 0)
        await followMatching(
          bus,
          patterns,
          watcher.#forPatterns(bus, names),
          watcher.#stops,
          deadline,
        );
    } catch (error) {
      close();
      throw error;
    }
    if (watcher.isClosed) return watcher;
    const signal = deadline.signal;
    signal?.addEventListener('abort', close);
    watcher.#stops.push(() => signal?.removeEventListener('abort', close));
    return watcher.ref();
  }

  /** The status of each unit as it is now. */
  current(): UnitStatus[] {
    return Array.from(this.#units.values(), (live) => live.status);
  }

  /** @internal */
  protected stop(): void {
    for (const stop of this.#stops.splice(0)) stop();
    for (const live of this.#units.values()) live.close();
  }

  #forPatterns(bus: Bus, named: Set<string>): MatchHandlers {
    return {
      has: (unit) => this.#units.has(unit),
      add: (unit, deadline, history) => this.#add(bus, unit, deadline, history),
      remove: (unit) => {
        const live = this.#units.get(unit);
        // A daemon-reload removes every unit for a moment.
        if (live?.status.activeState !== 'inactive' || named.has(unit)) return;
        live.close();
        this.#units.delete(unit);
      },
      fail: (error) => this.fail(error),
    };
  }

  /** With `history`, the unit was idle before those changes, which are reported first. */
  async #add(bus: Bus, unit: string, deadline: Deadline, history?: Properties[]): Promise<void> {
    const live = await LiveUnit.open(bus, unit, deadline);
    if (this.isClosed) return live.close();
    this.#units.set(unit, live);
    const past = { ...live.properties, ...(history && IDLE) };
    let previous = toStatus(past);
    const consider = (status: UnitStatus): void => {
      if (!isReportable(status, previous)) return;
      this.#report({ ...status, unit, previous });
      previous = status;
    };
    for (const change of history ?? []) consider(toStatus(Object.assign(past, change)));
    consider(live.status);
    live.onError = (error) => this.fail(error);
    live.listeners.add(() => consider(live.status));
  }

  #report(change: UnitChange): void {
    // Later, so that no listener runs while the bus is halfway through a batch of signals.
    queueMicrotask(() => this.push(change));
  }
}

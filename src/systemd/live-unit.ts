// A unit's properties, kept current by its signals.
import { hasCode } from '../base/errors.js';
import { abortError, type CallOptions, Deadline, onLimit } from '../base/limits.js';
import { holdEventLoop } from '../binding/call.js';
import { type Bus, CLOSED, RECONNECTED, RELOADING } from './bus.js';
import { UNIT } from './calls.js';
import { closedError } from './errors.js';
import { readProperty, readStatusProperties } from './properties.js';
import { type Properties, toStatus, type UnitStatus } from './status.js';
import { objectPath } from './unit-name.js';

const BESIDE_STATUS = ['Job', 'InactiveExitTimestamp'];

export class LiveUnit {
  readonly bus: Bus;
  /** What was read, and whatever else systemd has sent along since. */
  readonly properties: Properties = {};
  /** Called when the properties may have changed, and when the bus closes. */
  readonly listeners = new Set<() => void>();
  /** Told of a failure to read it again after a gap in its signals. */
  onError: ((error: unknown) => void) | undefined;
  readonly #askedAs: string;
  readonly #stops: (() => void)[];
  // For each read under way, what signals have said since it was sent.
  readonly #signalledDuringReads = new Set<Properties>();
  #lifetime: AbortController | undefined;
  #followed: { name: string; stop: () => void };
  #reloading = false;
  #closed = false;

  private constructor(bus: Bus, unit: string) {
    this.bus = bus;
    this.#askedAs = unit;
    this.#followed = this.#follow(unit);
    this.#stops = [
      bus.on(RECONNECTED, () => this.#catchUp()),
      bus.on(RELOADING, ([begins]) => {
        if (begins) this.#reloading = true;
        else this.#catchUp();
      }),
      bus.on(CLOSED, () => {
        this.notifyListeners();
        this.close();
      }),
    ];
  }

  static async open(bus: Bus, unit: string, deadline: Deadline): Promise<LiveUnit> {
    const live = new LiveUnit(bus, unit);
    try {
      await live.read(deadline);
      return live;
    } catch (error) {
      live.close();
      throw error;
    }
  }

  /** For a unit that is about to be made, so that there is nothing to read. */
  static ofTransient(bus: Bus, unit: string, description: unknown): LiveUnit {
    const live = new LiveUnit(bus, unit);
    Object.assign(live.properties, {
      Id: unit,
      Description: description,
      LoadState: 'loaded',
      UnitFileState: 'transient',
      Job: [0, '/'],
    });
    return live;
  }

  /** Follows the unit while `work` runs. */
  static async during<T>(
    bus: Bus,
    unit: string,
    deadline: Deadline,
    work: (live: LiveUnit) => Promise<T>,
  ): Promise<T> {
    const live = await LiveUnit.open(bus, unit, deadline);
    try {
      return await work(live);
    } finally {
      live.close();
    }
  }

  get name(): string {
    return this.#followed.name;
  }

  get status(): UnitStatus {
    return toStatus(this.properties);
  }

  /** The id of the job that is queued or running for it, or 0. */
  get jobId(): number {
    return (this.properties.Job as [number, string])[0];
  }

  /** Reads it anew. Signals come only under the primary name, so an alias is resolved each time. */
  async read(deadline: Deadline): Promise<void> {
    const newer: Properties = {};
    this.#signalledDuringReads.add(newer);
    const read = await readStatusProperties(
      this.bus,
      this.#askedAs,
      deadline,
      BESIDE_STATUS,
    ).finally(() => this.#signalledDuringReads.delete(newer));
    if (this.#closed) return;
    if (read.Id !== this.name) {
      this.#followed.stop();
      this.#followed = this.#follow(read.Id as string);
      return this.read(deadline);
    }
    Object.assign(this.properties, read, newer);
    this.notifyListeners();
  }

  /** Asks systemd whether the unit is in the state that its signals said, and reads it if not. */
  async confirm(deadline: Deadline): Promise<void> {
    const state = await readProperty(this.bus, this.name, [UNIT, 'ActiveState'], deadline);
    const missedSignals = this.#reloading || this.#signalledDuringReads.size > 0;
    if (missedSignals || state !== this.properties.ActiveState) await this.read(deadline);
  }

  /** Resolves to true as soon as `holds` does, or to false at the timeout. */
  async until(holds: () => boolean, what: string, limits: CallOptions): Promise<boolean> {
    const release = holdEventLoop();
    let check = (): void => {};
    let disarm: (() => void) | undefined;
    const outcome = await new Promise<string>((resolve) => {
      disarm = onLimit(limits, resolve);
      check = () => {
        if (this.bus.closed) resolve('closed');
        else if (holds()) resolve('holds');
      };
      this.listeners.add(check);
      check();
    });
    release();
    this.listeners.delete(check);
    disarm?.();
    if (outcome === 'closed') throw closedError(what);
    if (outcome === 'abort') throw abortError(what, limits.signal);
    return outcome === 'holds';
  }

  close(): void {
    this.#closed = true;
    this.#lifetime?.abort();
    this.#followed.stop();
    for (const stop of this.#stops) stop();
  }

  #follow(name: string): { name: string; stop: () => void } {
    const stop = this.bus.on(`PropertiesChanged ${objectPath(name)}`, ([iface, changed]) => {
      // While it reloads, systemd builds each unit anew, and passes through states that are not real.
      if (this.#reloading) return;
      const { LoadState, ActiveState } = this.properties;
      Object.assign(this.properties, changed);
      for (const newer of this.#signalledDuringReads) Object.assign(newer, changed);
      // A change comes as two signals, and this is the second.
      if (iface === UNIT) this.notifyListeners();
      // No signal says that a missing unit has been installed, but one that moves may have been.
      const hasMoved = ActiveState !== undefined && ActiveState !== this.properties.ActiveState;
      if (hasMoved && LoadState !== 'loaded') this.#catchUp();
    });
    return { name, stop };
  }

  notifyListeners(): void {
    for (const listener of this.listeners) listener();
  }

  #catchUp(): void {
    this.#reloading = false;
    this.#lifetime ??= new AbortController();
    const { signal } = this.#lifetime;
    this.read(new Deadline({ signal, timeoutMs: Number.POSITIVE_INFINITY })).catch((error) => {
      if (!hasCode(error, 'ERR_CLOSED', 'ERR_ABORTED')) this.onError?.(error);
    });
  }
}

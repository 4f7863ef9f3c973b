// Snapshots of units. All that are asked for in one turn of the event loop share one round trip.
import type { Deadline } from '../base/limits.js';
import type { Bus } from './bus.js';
import { getCalls, managerCall, UNIT } from './calls.js';
import { valuesOf } from './errors.js';
import { type Row, toSummary, type UnitSummary } from './list.js';
import { objectPath } from './unit-name.js';

export interface UnitSnapshot extends UnitSummary {
  /** Whether its files have changed since systemd read them. False unless that was asked. */
  outdated: boolean;
}

interface Request {
  unit: string;
  checksFiles: boolean;
  deadline: Deadline;
  resolve(snapshot: UnitSnapshot): void;
  reject(error: unknown): void;
}

// NeedDaemonReload goes by a cached listing of the unit directories, and so misses a new drop-in
// directory. Loading any unit renews the listing, and one that does not exist is loaded each time.
export const NO_UNIT = 'hoststate-renew-listing.target';

export class SnapshotReader {
  readonly #bus: Bus;
  #requests: Request[] = [];

  constructor(bus: Bus) {
    this.#bus = bus;
  }

  /** The requests of one round trip share the latest of their deadlines. */
  look(unit: string, checksFiles: boolean, deadline: Deadline): Promise<UnitSnapshot> {
    return new Promise((resolve, reject) => {
      if (this.#requests.push({ unit, checksFiles, deadline, resolve, reject }) > 1) return;
      process.nextTick(() => {
        const requests = this.#requests;
        this.#requests = [];
        this.#ask(requests).catch((error: unknown) => {
          for (const request of requests) request.reject(error);
        });
      });
    });
  }

  async #ask(requests: Request[]): Promise<void> {
    const units = requests.map(({ unit }) => unit);
    const checked = requests.filter(({ checksFiles }) => checksFiles);
    let calls = managerCall('ListUnitsByNames', checked.length > 0 ? [...units, NO_UNIT] : units);
    for (const { unit } of checked) calls += getCalls(objectPath(unit), UNIT, ['NeedDaemonReload']);

    const { deadline } = requests.reduce((a, b) =>
      b.deadline.timeoutMs > a.deadline.timeoutMs ? b : a,
    );
    const attempt = { what: 'asking systemd about its units', scope: this.#bus.scope };
    const replies = await this.#bus.send(calls, attempt.what, deadline);
    const [rows] = valuesOf<[Row[]]>(replies[0], attempt);
    let next = 1;
    for (const [index, { checksFiles, resolve }] of requests.entries()) {
      const outdated = checksFiles && valuesOf<[boolean]>(replies[next++], attempt)[0];
      resolve({ ...toSummary(rows[index] as Row), outdated });
    }
  }
}

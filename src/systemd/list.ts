// Many units in one call.
import type { Deadline } from '../base/limits.js';
import type { Bus } from './bus.js';
import { managerCall } from './calls.js';

/** One row of `systemctl list-units`. */
export interface UnitSummary {
  name: string;
  description: string;
  loadState: string;
  activeState: string;
  subState: string;
  /** The type of the job that is queued or running for it, such as `start`; empty without one. */
  job: string;
}

export type Row = [string, string, string, string, string, string, string, number, string, string];

export function toSummary(row: Row): UnitSummary {
  const [name, description, loadState, activeState, subState, , , , job] = row;
  return { name, description, loadState, activeState, subState, job };
}

export async function listUnits(
  bus: Bus,
  { states, patterns }: { states: string[]; patterns: string[] },
  deadline: Deadline,
): Promise<UnitSummary[]> {
  const call = managerCall('ListUnitsByPatterns', states, patterns);
  const [rows] = await bus.call<[Row[]]>(call, { what: 'listing units' }, deadline);
  return rows.map(toSummary).sort((a, b) => (a.name < b.name ? -1 : 1));
}

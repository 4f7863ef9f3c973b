import type { Deadline } from '../base/limits.js';
import { call, nativeHostOf } from '../binding/call.js';
import { readJournalCall } from '../binding/systemd.js';
import type { Bus } from './bus.js';
import type { Scope } from './unit-name.js';

const MAX_LINES = 10;
const LONGEST_READ_MS = 5000;
const LONGEST_WAIT_MS = 2000;

export interface JournalRange {
  /** Microseconds since the epoch. */
  sinceUsec: number;
  /** Starts of fields, one of which systemd's closing line will have. That line is waited for. */
  awaited: string[];
}

/** What a unit wrote, and what systemd said of it; see `JournalSource` in native/systemd/journal.h. */
export function unitMatches(scope: Scope, unit: string): string[] {
  const uid = `_UID=${process.geteuid?.()}`;
  return scope === 'system'
    ? [`_SYSTEMD_UNIT=${unit}`, '', `UNIT=${unit}`, '_PID=1']
    : [`_SYSTEMD_USER_UNIT=${unit}`, uid, '', `USER_UNIT=${unit}`, uid];
}

/** The unit's last lines. They only add detail to an error, so this never fails. */
export async function lastJournalLines(
  { scope, host }: Pick<Bus, 'scope' | 'host'>,
  unit: string,
  range: JournalRange,
  deadline: Deadline,
): Promise<string[]> {
  const timeoutMs = Math.min(LONGEST_READ_MS, deadline.timeoutMs * 0.8);
  const waitMs = Math.floor(Math.min(LONGEST_WAIT_MS, timeoutMs / 2));
  const query = { ...range, matches: unitMatches(scope, unit), maxLines: MAX_LINES, waitMs };
  const placement = { what: `reading the journal of ${unit}` };
  const limits = { signal: deadline.signal, timeoutMs, host };
  return call(readJournalCall, { ...query, host: nativeHostOf(limits) }, placement, limits).catch(
    () => [],
  );
}

import type { Deadline } from '../base/limits.js';
import { call, nativeHostOf } from '../binding/call.js';
import { type JournalQuery, readJournalCall } from '../binding/systemd.js';
import type { Bus } from './bus.js';
import { unitMatches } from './journal-filters.js';

const MAX_LINES = 10;
const LONGEST_READ_MS = 5000;
const LONGEST_WAIT_MS = 2000;

export interface JournalRange {
  /** Microseconds since the epoch. */
  sinceUsec: number;
  /** Starts of fields, one of which systemd's closing line will have. That line is waited for. */
  awaited: string[];
}

type Source = Pick<Bus, 'scope' | 'host'>;

/** The messages of the last entries that match. They only add detail, so a failure gives none. */
export async function lastMessages(
  { host }: Source,
  query: Partial<JournalQuery> & { matches: string[] },
  deadline: Deadline,
): Promise<string[]> {
  const timeoutMs = Math.min(LONGEST_READ_MS, deadline.timeoutMs * 0.8);
  const waitMs = Math.floor(Math.min(LONGEST_WAIT_MS, timeoutMs / 2));
  const limits = { signal: deadline.signal, timeoutMs, host };
  const all = {
    sinceUsec: 0,
    awaited: [],
    maxLines: MAX_LINES,
    waitMs,
    ...query,
    host: nativeHostOf(limits),
  };
  return call(readJournalCall, all, { what: 'reading the journal' }, limits).catch(() => []);
}

/** What the unit last wrote, and what systemd said of it. */
export function lastJournalLines(
  source: Source,
  unit: string,
  range: JournalRange,
  deadline: Deadline,
): Promise<string[]> {
  return lastMessages(source, { ...range, matches: unitMatches(source.scope, [unit]) }, deadline);
}

/** The match for what this systemd itself has logged. */
export function fromSystemd({ scope }: Source): string {
  return scope === 'system' ? '_PID=1' : `_UID=${process.geteuid?.()}`;
}

/**
 * Logs `message`, and resolves to whether it was then read back. journald takes its mail in order,
 * so by then all that systemd logged earlier can be read too.
 */
export async function syncJournal(
  source: Source,
  message: string,
  deadline: Deadline,
): Promise<boolean> {
  const mark = `HOSTSTATE_MARK=${process.getBuiltinModule('node:crypto').randomUUID()}`;
  const entry = `MESSAGE=${message}\nPRIORITY=6\nSYSLOG_IDENTIFIER=hoststate\n${mark}\n`;
  return (
    (await lastMessages(source, { matches: [mark], awaited: [mark], entry }, deadline)).length > 0
  );
}

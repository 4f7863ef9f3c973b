// Reading and following the journal.

import { type HostStateError, SystemError } from '../base/errors.js';
import {
  boolean,
  callFields,
  expected,
  type Field,
  type Fields,
  integer,
  invalidField,
  optional,
  readFields,
  text,
  withDefault,
} from '../base/fields.js';
import { abortError, type CallOptions, Deadline, onLimit, timeoutError } from '../base/limits.js';
import { holdEventLoop, nativeHostOf, onHostClose } from '../binding/call.js';
import type { NativeFailure } from '../binding/failure.js';
import { type JournalStart, systemdAddon } from '../binding/systemd.js';
import { closedError, SystemdError } from './errors.js';
import {
  bootField,
  bootId,
  matchField,
  oneOrMore,
  ownMachineMatches,
  unitFields,
  unitMatches,
} from './journal-filters.js';
import { isLoadFailure, noJournalLibrary } from './library.js';
import { isPattern, type Scope, scopeField, unitNameOrPattern } from './unit-name.js';

const PRIORITIES = ['emerg', 'alert', 'crit', 'err', 'warning', 'notice', 'info', 'debug'] as const;

/** Which entries `journal` gives. */
export interface JournalOptions extends CallOptions {
  /** Only those of and about these units. Each is a name, or a pattern such as `docker-*.scope`. */
  units?: string | readonly string[] | undefined;
  /** Whose units those are. `system` by default. */
  scope?: Scope | undefined;
  /** None from before this time, which may be in milliseconds since the epoch. */
  since?: Date | number | undefined;
  /** None from after this time. It also ends `follow`. */
  until?: Date | number | undefined;
  /** Only those with one of these syslog tags, as `journalctl -t`. */
  identifier?: string | readonly string[] | undefined;
  /** Only those with these fields, and of several values for one field any. In a list, `+` means "or". */
  match?:
    | string
    | readonly string[]
    | Readonly<Record<string, string | number | readonly (string | number)[]>>
    | undefined;
  /** Only those of one boot: `true` or 0 for the last, -1 for the one before, 1 for the first, or its id. */
  boot?: boolean | number | string | undefined;
  /** Start after the entry that had this `cursor`. */
  cursor?: string | undefined;
  /** Only those of this priority or a graver one: from 0, `emerg`, to 7, `debug`. */
  priority?: number | (typeof PRIORITIES)[number] | undefined;
  /** Start this many entries before the end. */
  lines?: number | undefined;
  /** At the end, wait for more. `signal`, or leaving the loop, ends that. */
  follow?: boolean | undefined;
}

/** One entry of the journal. */
export interface JournalEntry {
  /** Give it as `cursor` to go on after this entry, also in another process. */
  cursor: string;
  /** When journald got it, in milliseconds since the epoch. */
  time: number;
  message: string;
  priority?: number;
  /** The unit that wrote it or, for a line of systemd's own, that it is about. */
  unit?: string;
  /** As syslog's tag: usually the name of the program. */
  identifier?: string;
  pid?: number;
  /** All of them, such as `_BOOT_ID`. Of one that is repeated, the last. */
  fields: Record<string, string>;
}

interface Settings extends CallOptions {
  units: string[];
  scope: Scope;
  since: number | undefined;
  until: number | undefined;
  identifier: string[];
  match: string[];
  boot: number | string | undefined;
  cursor: string | undefined;
  priority: number | undefined;
  lines: number | undefined;
  follow: boolean;
}

type Row = [cursor: string, microseconds: number, fields: Record<string, string>];

const unitsField: Field<string[]> = (value, name) => {
  const units = (Array.isArray(value) ? value : [value]).map(unitNameOrPattern);
  if (units.length === 0) throw invalidField(name, 'must name at least one unit');
  return units;
};

const timeField: Field<number> = (value, name) => {
  const ms = value instanceof Date ? value.getTime() : value;
  if (typeof ms === 'number' && ms >= 0 && ms < 2 ** 43) return ms;
  throw expected(name, 'a Date, or milliseconds since the epoch', value);
};

const priorityField: Field<number> = (value, name) => {
  const level = PRIORITIES.findIndex((word, index) => value === word || value === index);
  if (level < 0)
    throw expected(name, `a number from 0 to 7, or one of ${PRIORITIES.join(', ')}`, value);
  return level;
};

const FIELDS: Fields<Settings> = {
  units: withDefault(unitsField, []),
  scope: scopeField,
  since: optional(timeField),
  until: optional(timeField),
  identifier: withDefault(
    (value, name) => oneOrMore(value, name).map((one) => text(one, name)),
    [],
  ),
  match: withDefault(matchField, []),
  boot: optional(bootField),
  cursor: optional(text),
  priority: optional(priorityField),
  lines: optional(integer(0)),
  follow: withDefault(boolean, false),
  ...callFields,
};

function toEntry([cursor, microseconds, fields]: Row, scope: Scope): JournalEntry {
  const { MESSAGE = '', PRIORITY, _PID, SYSLOG_IDENTIFIER = fields._COMM } = fields;
  const entry: JournalEntry = { cursor, time: microseconds / 1000, message: MESSAGE, fields };
  const unit =
    scope === 'user'
      ? (fields.USER_UNIT ?? fields._SYSTEMD_USER_UNIT)
      : (_PID === '1' && fields.UNIT) || fields._SYSTEMD_UNIT;
  if (PRIORITY !== undefined && /^[0-7]$/.test(PRIORITY)) entry.priority = Number(PRIORITY);
  if (unit) entry.unit = unit;
  if (SYSLOG_IDENTIFIER) entry.identifier = SYSLOG_IDENTIFIER;
  if (_PID) entry.pid = Number(_PID);
  return entry;
}

function journalError(failure: NativeFailure): HostStateError {
  const cause = new SystemError(failure);
  if (failure.syscall === 'sd_journal_seek_cursor')
    return invalidField('cursor', 'is not that of a journal entry');
  if (isLoadFailure(cause)) return noJournalLibrary(cause);
  if (failure.code !== 'ENODATA')
    return cause.explain(`can't read the journal: ${failure.description}`);
  const advice =
    'It takes root or the group systemd-journal, and from a container the node as host';
  return new SystemdError(
    'ERR_NO_SYSTEMD',
    `there is no journal file that this process can read. ${advice}`,
    { cause },
  );
}

const toUsec = (ms: number | undefined): number | undefined => ms && Math.round(ms * 1000);

async function startOf(
  settings: Settings,
  newSinceUsec: number | undefined,
): Promise<JournalStart> {
  const { units, scope, priority, identifier, boot, cursor = '', lines, follow } = settings;
  const patterns = units.some(isPattern) ? units : [];
  const ofUser = scope === 'user' && units.length === 0 ? [`_UID=${process.geteuid?.()}`] : [];
  const ofMachine = await ownMachineMatches(settings);
  const conditions = [
    ofUser,
    patterns.length > 0 ? [] : unitMatches(scope, units),
    PRIORITIES.slice(0, (priority ?? -1) + 1).map((_, level) => `PRIORITY=${level}`),
    identifier.map((one) => `SYSLOG_IDENTIFIER=${one}`),
    boot === undefined ? [] : [`_BOOT_ID=${await bootId(boot, ofMachine, settings)}`],
    settings.match,
    ofMachine,
  ];
  return {
    host: nativeHostOf(settings),
    matches: conditions.flatMap((words) => (words.length > 0 ? [...words, '&'] : [])),
    patterns,
    unitFields: unitFields(scope).map((words) => words.join(' ')),
    follows: follow,
    cursor,
    lines,
    sinceUsec: toUsec(settings.since) ?? 0,
    untilUsec: toUsec(settings.until),
    newSinceUsec,
  };
}

/** The entries of a batch, or undefined where following ends. Throws for any other outcome. */
function rowsOf(outcome: string | NativeFailure, settings: Settings): Row[] | undefined {
  const what = 'reading the journal';
  if (typeof outcome === 'object') throw journalError(outcome);
  if (outcome === 'timeout') throw timeoutError(what, new Deadline(settings));
  if (outcome !== 'abort' && outcome !== 'closed') return JSON.parse(outcome) as Row[];
  if (settings.follow) return undefined;
  throw outcome === 'abort' ? abortError(what, settings.signal) : closedError(what);
}

async function* read(
  settings: Settings,
  newSinceUsec?: number,
): AsyncGenerator<JournalEntry, void> {
  const { signal, follow, scope } = settings;
  let settle: (outcome: string | NativeFailure) => void = () => {};
  // A failure may come while the consumer is busy.
  let failure: NativeFailure | 'closed' | undefined;
  const reader = systemdAddon().openJournal(await startOf(settings, newSinceUsec), (message) => {
    if (typeof message === 'object') failure = message;
    settle(message);
  });
  if ('errno' in reader) throw journalError(reader);
  const leaveHost = onHostClose(settings, () => {
    failure = 'closed';
    reader.close();
    settle(failure);
  });

  // Only the wait for new entries has no limit.
  const ask = async (waits: boolean): Promise<string | NativeFailure> => {
    const release = holdEventLoop();
    let disarm: (() => void) | undefined;
    const outcome = await new Promise<string | NativeFailure>((resolve) => {
      settle = resolve;
      disarm = onLimit(waits ? { signal, timeoutMs: Number.POSITIVE_INFINITY } : settings, resolve);
      reader.request(waits);
    });
    disarm?.();
    release();
    return outcome;
  };
  try {
    for (let waits = false; ; ) {
      const outcome = signal?.aborted ? 'abort' : (failure ?? (await ask(waits)));
      const rows = rowsOf(outcome, settings);
      if (!rows) return;
      // A wait for entries gives none only when `until` has come.
      if (rows.length === 0 && (waits || !follow)) return;
      waits = rows.length === 0;
      for (const row of rows) if (!signal?.aborted) yield toEntry(row, scope);
    }
  } finally {
    leaveHost();
    reader.close();
  }
}

/**
 * Iterates over journal entries, oldest first, across rotated files. Nothing is read before the
 * loop starts, nor far ahead of it. `timeoutMs` is the limit for each batch.
 */
export function journal(options: JournalOptions = {}): AsyncGenerator<JournalEntry, void> {
  const settings = readFields(options, FIELDS);
  if (settings.cursor !== undefined && settings.lines !== undefined)
    throw invalidField('lines', "can't go with cursor");
  // What comes between this call and the start of the loop is new too.
  const isOnlyNew = settings.lines === 0 && settings.follow;
  return read(settings, isOnlyNew ? Number(process.hrtime.bigint() / 1000n) : undefined);
}

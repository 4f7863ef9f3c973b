// Writes the file as `file` does, has systemd reload, and asks what it made of the file.
import { ignoring } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import type { Plan, State, StateContext, Step } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { SystemdError } from '../../systemd/errors.js';
import { lastJournalLines } from '../../systemd/journal-tail.js';
import { isTemplate, type Scope, withInstance } from '../../systemd/unit-name.js';
import { awaitComplaints, complaintsAbout, isIgnoredSetting } from '../service/complaints.js';
import { type Connection, connectionTo } from '../service/connection.js';
import { changedAt, hasOwnFilesChanged } from '../service/outdated.js';
import { reloadUnits } from '../service/reload.js';
import { writtenUnitFiles } from '../service/unit-paths.js';
import { isBootedWithSystemd } from '../shutdown.js';
import { writersOf } from './writers.js';

export interface Wanted {
  unit: string;
  scope: Scope;
  path: string;
  file: State;
}

export interface Observed {
  /** What `file` would do. */
  file: Plan;
  hasSystemd: boolean;
  /** systemd has not read the file as it is. */
  outdated?: boolean;
  isBroken?: boolean;
  complaints?: string[];
}

const isWrite = ({ action }: Step): boolean => /^(create|write|foresee)$/.test(action);

/** A template can't be loaded, but any instance of it can. */
const loadableName = (unit: string): string =>
  isTemplate(unit) ? withInstance(unit, 'check') : unit;

async function findSystemd(scope: Scope, context: StateContext): Promise<Connection | undefined> {
  if (scope === 'user') return connectionTo(scope, context).catch(ignoring('ERR_NO_SYSTEMD'));
  return isBootedWithSystemd(context.limits) ? connectionTo(scope, context) : undefined;
}

// `file` would write through it, into a package's file or another unit's.
async function refuseLink({ unit, path }: Wanted, context: StateContext): Promise<void> {
  if (context.forecast.paths.has(path) || context.forecast.removalOver(path)) return;
  const found = await inspect(path, context.limits, { noFollow: true });
  if (found.type !== 'symlink') return;
  const [code, what] =
    found.linkTarget === '/dev/null'
      ? ['ERR_UNIT_MASKED', 'is a mask; unmask the unit first']
      : ['ERR_SYSTEMD_REFUSED', `is a link to ${found.linkTarget}; remove it, or use dropIn`];
  throw new SystemdError(code, `can't write ${path}: it ${what}`, { unit, path });
}

async function observeFile(wanted: Wanted, context: StateContext): Promise<Plan> {
  const { definition, wanted: fields } = wanted.file;
  await refuseLink(wanted, context);
  const planned = definition.plan(fields, await definition.observe(fields, context), context);
  return Array.isArray(planned) ? { steps: planned } : planned;
}

async function observeUnit(
  connection: Connection,
  { unit, path }: Wanted,
  context: StateContext,
): Promise<Omit<Observed, 'file' | 'hasSystemd'>> {
  const deadline = Deadline.from(context.limits);
  const hasReloaded = context.done.some(({ action }) => action === 'daemon-reload');
  // This also loads the unit, which is when systemd reads its files.
  const { name, loadState, outdated } = await connection.snapshots.look(
    loadableName(unit),
    !hasReloaded,
    deadline,
  );
  if (outdated && (await hasOwnFilesChanged(connection, name, deadline))) return { outdated };
  if (hasReloaded) await awaitComplaints(connection.bus, context);
  const complaints = await complaintsAbout(connection.bus, path, deadline);
  const isBroken = loadState === 'bad-setting' || loadState === 'error';
  if (!isBroken) return { complaints };
  const entry = await inspect(path, deadline);
  const range = {
    sinceUsec: entry.type === 'absent' ? 0 : Math.floor(changedAt(entry)),
    awaited: [],
  };
  const lines = await lastJournalLines(connection.bus, name, range, deadline);
  return { isBroken, complaints: [...new Set([...complaints, ...lines])] };
}

export async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const writers = writersOf(context);
  const mayWrite = !context.dryRun && context.done.length === 0;
  if (mayWrite) writers.enter(wanted.path);
  let willWrite = false;
  try {
    const [file, connection] = await Promise.all([
      observeFile(wanted, context),
      findSystemd(wanted.scope, context),
    ]);
    willWrite = file.steps.some(isWrite);
    if (willWrite || !connection) return { file, hasSystemd: !!connection };
    writers.leave(wanted.path);
    return { file, hasSystemd: true, ...(await observeUnit(connection, wanted, context)) };
  } finally {
    if (!willWrite) writers.leave(wanted.path);
  }
}

export function plan({ unit, path }: Wanted, observed: Observed, context: StateContext): Plan {
  const { file, hasSystemd, outdated, isBroken, complaints = [] } = observed;
  if (!hasSystemd) return { ...file, comment: 'no systemd is running to check it' };
  const reload: Step = { action: 'daemon-reload', effects: { triggers: false } };
  if (file.steps.some(isWrite)) return { ...file, steps: [...file.steps, reload] };
  // Another state of this run may be about to mend the unit, with another of its files.
  if (outdated || (isBroken && !context.dryRun && context.done.length === 0)) {
    const changes = [{ field: 'daemonReloaded', from: false, to: true }];
    return { steps: [...file.steps, { ...reload, changes }] };
  }
  const faults = isBroken ? complaints : complaints.filter(isIgnoredSetting);
  if (!isBroken && faults.length === 0) return { ...file, warnings: complaints };
  const problem = isBroken ? `systemd can't load ${unit}` : `systemd ignores a setting of ${unit}`;
  const details = faults.map((line) => `\n  ${line}`).join('');
  throw new SystemdError('ERR_UNIT_BROKEN', `${problem}${details && ':'}${details}`, {
    unit,
    path,
    journal: faults,
  });
}

export async function act(wanted: Wanted, step: Step, context: StateContext): Promise<void> {
  const writers = writersOf(context);
  if (step.action !== 'daemon-reload') {
    try {
      return await wanted.file.definition.act(wanted.file.wanted, step, context);
    } finally {
      writers.leave(wanted.path);
    }
  }
  const connection = await connectionTo(wanted.scope, context);
  // This state reports systemd's complaints, so no service state has to.
  writtenUnitFiles(wanted.scope, context).all.delete(wanted.path);
  await writers.idle(context.limits);
  await reloadUnits(connection, context, { unit: wanted.unit, step });
}

// Sockets, timers and path units. After a daemon-reload one can be active and yet do nothing.
import type { Deadline } from '../../base/limits.js';
import { inspect } from '../../fs/entries.js';
import type { Bus } from '../../systemd/bus.js';
import { type Job, runJob } from '../../systemd/jobs.js';
import { fromSystemd, lastMessages } from '../../systemd/journal-tail.js';
import type { UnitSummary } from '../../systemd/list.js';
import { isRunning } from '../../systemd/phases.js';
import { readKnownProperties } from '../../systemd/properties.js';
import { typeOf } from '../../systemd/unit-name.js';
import type { Connection } from './connection.js';
import { changedAt } from './outdated.js';

// A reload closes what a socket no longer names, and opens nothing. Only the journal is told.
async function isSocketClosed(bus: Bus, unit: string, deadline: Deadline): Promise<boolean> {
  const { InvocationID = [] } = await readKnownProperties(bus, unit, ['InvocationID'], deadline);
  const id = Buffer.from(InvocationID as number[]).toString('hex');
  const field = bus.scope === 'user' ? 'USER_INVOCATION_ID' : 'INVOCATION_ID';
  const matches = [`${field}=${id}`, 'PRIORITY=4', fromSystemd(bus)];
  const lines = await lastMessages(bus, { matches }, deadline);
  return lines.some((line) => line.includes('functional until restarted'));
}

// A timer that has elapsed stays so through a reload, whatever its file now says.
async function isTimerStuck(bus: Bus, unit: string, deadline: Deadline): Promise<boolean> {
  const names = [
    'FragmentPath',
    'DropInPaths',
    'ActiveEnterTimestamp',
    'LastTriggerUSec',
    'TimersCalendar',
    'TimersMonotonic',
  ];
  const timer = await readKnownProperties(bus, unit, names, deadline);
  const repeats =
    (timer.TimersCalendar as unknown[]).length > 0 ||
    (timer.TimersMonotonic as [string][]).some(([base]) => base.startsWith('OnUnit'));
  // A restart would have one that fires only once fire again.
  if (!repeats && timer.LastTriggerUSec) return false;
  const paths = [timer.FragmentPath, timer.DropInPaths].flat().filter(Boolean) as string[];
  const entries = await Promise.all(
    paths.map((path) => inspect(path, deadline).catch(() => undefined)),
  );
  return entries.some(
    (entry) => entry?.type === 'file' && changedAt(entry) > Number(timer.ActiveEnterTimestamp),
  );
}

/** Whether it is an active socket or timer that will do nothing until it is restarted. */
export function isDead(
  bus: Bus,
  unit: Omit<UnitSummary, 'description'>,
  deadline: Deadline,
): Promise<boolean> | false {
  if (!isRunning(unit) || unit.loadState !== 'loaded') return false;
  if (typeOf(unit.name) === 'socket') return isSocketClosed(bus, unit.name, deadline);
  return unit.subState === 'elapsed' && isTimerStuck(bus, unit.name, deadline);
}

/** The running service that holds a socket's addresses, if there is one. */
export async function serviceOf(
  { bus, snapshots }: Connection,
  unit: string,
  deadline: Deadline,
): Promise<string | undefined> {
  if (typeOf(unit) !== 'socket') return undefined;
  const { Triggers = [], Accept } = await readKnownProperties(
    bus,
    unit,
    ['Triggers', 'Accept'],
    deadline,
  );
  const [service] = Triggers as string[];
  if (Accept || !service) return undefined;
  return isRunning(await snapshots.look(service, false, deadline)) ? service : undefined;
}

/** systemd does not start a socket while its service runs, so that is stopped for the time. */
export async function restartUnit(
  connection: Connection,
  job: Job,
  deadline: Deadline,
): Promise<void> {
  const { bus } = connection;
  const service = await serviceOf(connection, job.unit, deadline);
  if (!service) return void (await runJob(bus, job, deadline));
  // In this mode, what requires the service is not stopped with it.
  await runJob(bus, { type: 'stop', unit: service, mode: 'ignore-requirements' }, deadline);
  try {
    await runJob(bus, job, deadline);
  } finally {
    await runJob(bus, { type: 'start', unit: service }, deadline);
  }
}

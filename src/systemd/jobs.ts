// Runs a job: waits for its JobRemoved signal, and then checks what became of the unit.
import { type Deadline, formatDuration } from '../limits.js';
import { type Bus, JOB_REMOVED, RECONNECTED } from './bus.js';
import { managerCall, typeInterface } from './calls.js';
import { explain, stillBusyError, wasSkipped } from './diagnosis.js';
import { loadError, SystemdError } from './errors.js';
import { LiveUnit } from './live-unit.js';
import { isInTransit, isRunning, isStopped, type Phase } from './phases.js';
import {
  type Properties,
  readKnownProperties,
  readProperty,
  toStatus,
  type UnitStatus,
} from './status.js';
import { typeOf } from './unit-name.js';

const JOBS = {
  start: ['StartUnit', 'starting'],
  stop: ['StopUnit', 'stopping'],
  restart: ['RestartUnit', 'restarting'],
  reload: ['ReloadUnit', 'reloading'],
  'reload-or-restart': ['ReloadOrRestartUnit', 'reloading or restarting'],
} as const;

export type JobType = keyof typeof JOBS;

export interface Job {
  type: JobType;
  unit: string;
  /** How long the unit must then stay as the job left it. */
  settleMs?: number | undefined;
}

async function waitFor(
  live: LiveUnit,
  holds: () => boolean,
  what: string,
  deadline: Deadline,
): Promise<void> {
  if (!(await live.until(holds, what, deadline)))
    throw stillBusyError(live.status, deadline.totalMs);
}

/** Waits while `isBusy` holds, which is also told whether the unit's present job is still there. */
export function waitOut(
  bus: Bus,
  unit: string,
  isBusy: (phase: Phase, hasJob: boolean) => boolean,
  deadline: Deadline,
): Promise<void> {
  return LiveUnit.during(bus, unit, deadline, (live) => {
    const { jobId } = live;
    const isAtRest = (): boolean => !isBusy(live.status, jobId !== 0 && live.jobId === jobId);
    return waitFor(live, isAtRest, `the job of ${unit}`, deadline);
  });
}

/** The error for a unit that is found down just after a job had brought it up. */
export function explainRest(bus: Bus, unit: string, deadline: Deadline): Promise<SystemdError> {
  return LiveUnit.during(bus, unit, deadline, (live) => {
    const properties = { ...live.properties };
    const sinceUsec = Number(properties.InactiveExitTimestamp);
    return explain(live, { headline: `${unit} did not stay up`, properties, sinceUsec }, deadline);
  });
}

interface JobEnd {
  /** Undefined if the job ended while the connection was down. */
  jobResult: string | undefined;
  /** As they were then. A moment later, systemd may have started the unit again. */
  properties: Properties;
}

async function queueAndWait(
  live: LiveUnit,
  method: string,
  what: string,
  deadline: Deadline,
): Promise<JobEnd> {
  const { bus, name: unit } = live;
  const ends = new Map<unknown, JobEnd>();
  let hadGap = false;
  // Before the call, since a quick job has ended by the time that its caller wakes.
  const stops = [
    bus.on(JOB_REMOVED, ([id, , name, result]) => {
      if (name !== unit) return;
      ends.set(id, { jobResult: result as string, properties: { ...live.properties } });
      live.tell();
    }),
    bus.on(RECONNECTED, () => {
      hadGap = true;
    }),
  ];
  try {
    const call = managerCall(method, unit, 'replace');
    const [path] = await bus.call<[string]>(call, { what, unit }, deadline);
    const id = Number(path.slice(path.lastIndexOf('/') + 1));
    const isGone = (): boolean => hadGap && live.jobId !== id;
    while (!ends.has(id)) {
      await waitFor(live, () => ends.has(id) || isGone(), what, deadline);
      if (ends.has(id)) break;
      // What `live` knows may be from before the job was queued.
      await live.read(deadline);
      if (isGone()) break;
    }
    return ends.get(id) ?? { jobResult: undefined, properties: { ...live.properties } };
  } finally {
    for (const stop of stops) stop();
  }
}

/** Whether the unit does its work and ends, without ever being active. */
export async function runsToEnd(bus: Bus, unit: string, deadline: Deadline): Promise<boolean> {
  if (typeOf(unit) !== 'service') return false;
  const read = (name: string): Promise<unknown> =>
    readProperty(bus, unit, [typeInterface(unit), name], deadline);
  return (await read('Type')) === 'oneshot' && !(await read('RemainAfterExit'));
}

async function reloadFailed(live: LiveUnit, deadline: Deadline): Promise<boolean> {
  const read = await readKnownProperties(live.bus, live.name, ['ReloadResult'], deadline);
  return (read.ReloadResult ?? 'success') !== 'success';
}

/** Watches for `settleMs`. Gives the unit's properties as it left its state, if it did. */
async function departure(
  live: LiveUnit,
  hasArrived: (status: UnitStatus) => boolean,
  settleMs: number,
  deadline: Deadline,
): Promise<Properties | undefined> {
  const what = `${live.name} to settle`;
  const hasTime = settleMs < deadline.timeoutMs;
  const limits = hasTime ? { signal: deadline.signal, timeoutMs: settleMs } : deadline;
  let left: Properties | undefined;
  const hasLeft = (): boolean => {
    // A dying service passes through `deactivating`, and only then is its result known.
    if (!hasArrived(live.status) && !isInTransit(live.status)) left ??= { ...live.properties };
    return left !== undefined;
  };
  await live.until(hasLeft, what, limits);
  await waitFor(live, () => hasLeft() || !isInTransit(live.status), what, deadline);
  if (left || hasTime) return left;
  const { status } = live;
  const message = `${live.name} is ${status.activeState}, but the limit of ${formatDuration(deadline.totalMs)} left no time to watch it for ${formatDuration(settleMs)}; allow more time`;
  throw new SystemdError('ERR_TIMEOUT', message, { unit: live.name, status });
}

async function supervise(live: LiveUnit, job: Job, deadline: Deadline): Promise<UnitStatus> {
  const { type, settleMs } = job;
  const [method, verb] = JOBS[type];
  const what = `${verb} ${live.name}`;
  const before = live.status;
  if (type !== 'stop' && !isRunning(before)) {
    const error = loadError(before.loadState, { what, scope: live.bus.scope, unit: live.name });
    if (error) throw error;
  }
  const joinsStart = before.activeState === 'activating';
  const sinceUsec = joinsStart ? Number(live.properties.InactiveExitTimestamp) : Date.now() * 1000;
  const hasArrived = type === 'stop' ? isStopped : isRunning;
  const isReload = type.startsWith('reload');

  const { jobResult, properties } = await queueAndWait(live, method, what, deadline);
  const failure = (seen: Properties, headline = `${what} failed`): Promise<SystemdError> =>
    explain(live, { headline, jobResult, isReload, properties: seen, sinceUsec }, deadline);
  const hasFailed = jobResult
    ? jobResult !== 'done'
    : isReload && (await reloadFailed(live, deadline));
  if (hasFailed) throw await failure(properties);

  await live.confirm(deadline);
  await waitFor(live, () => !isInTransit(live.status), what, deadline);
  if (!hasArrived(live.status)) {
    const seen = { ...live.properties };
    const endedWell = seen.ActiveState === 'inactive' && seen.Result === 'success';
    if (endedWell && !wasSkipped(seen) && (await runsToEnd(live.bus, live.name, deadline))) {
      return toStatus(seen);
    }
    throw await failure(seen);
  }
  const left = settleMs && (await departure(live, hasArrived, settleMs, deadline));
  if (!left) return live.status;
  const state = type === 'stop' ? 'stopped' : 'up';
  throw await failure(left, `${live.name} did not stay ${state} for ${formatDuration(settleMs)}`);
}

/** Resolves to the unit's status once it is where the job should bring it. */
export function runJob(bus: Bus, job: Job, deadline: Deadline): Promise<UnitStatus> {
  return LiveUnit.during(bus, job.unit, deadline, (live) => supervise(live, job, deadline));
}

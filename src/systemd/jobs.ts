// Runs a job: waits for its JobRemoved signal, and then checks what became of the unit.
import { racedError } from '../base/errors.js';
import { type Deadline, formatDuration } from '../base/limits.js';
import { type Bus, JOB_REMOVED, RECONNECTED } from './bus.js';
import { type Calls, managerCall, typeInterface } from './calls.js';
import { jobError, stillBusyError, wasSkipped } from './diagnosis.js';
import { loadError, SystemdError } from './errors.js';
import { LiveUnit } from './live-unit.js';
import { awaitsRestart, isInTransit, isRunning, isStopped, type Phase } from './phases.js';
import { readKnownProperties, readProperty } from './properties.js';
import { type Properties, toStatus, type UnitStatus } from './status.js';
import { typeOf } from './unit-name.js';

const JOBS = {
  start: ['StartUnit', 'starting'],
  stop: ['StopUnit', 'stopping'],
  restart: ['RestartUnit', 'restarting'],
  reload: ['ReloadUnit', 'reloading'],
  'reload-or-restart': ['ReloadOrRestartUnit', 'reloading or restarting'],
} as const;

export type JobType = keyof typeof JOBS;

/** What a job does about others that are queued; see `--job-mode` in systemctl(1). */
export type JobMode =
  | 'replace'
  | 'fail'
  | 'isolate'
  | 'flush'
  | 'ignore-dependencies'
  | 'ignore-requirements'
  | 'replace-irreversibly';

export interface Job {
  type: JobType;
  unit: string;
  mode?: JobMode | undefined;
  /** How long the unit must then stay as the job left it. */
  settleMs?: number | undefined;
  /** What an earlier check found. If the unit is no longer so, no job is queued, and it is a race. */
  assumes?: ((phase: Phase, hasJob: boolean) => boolean) | undefined;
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
export function waitWhileBusy(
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
export function notUpError(bus: Bus, unit: string, deadline: Deadline): Promise<SystemdError> {
  return LiveUnit.during(bus, unit, deadline, (live) => {
    const properties = { ...live.properties };
    const sinceUsec = Number(properties.InactiveExitTimestamp);
    return jobError(live, { headline: `${unit} did not stay up`, properties, sinceUsec }, deadline);
  });
}

interface JobEnd {
  id: number;
  /** Undefined if the job ended while the connection was down. */
  jobResult?: string;
  /** The job is still there, but the service that it started has ended. */
  hasCrashed?: true;
  /** As they were then. A moment later, systemd may have started the unit again. */
  properties: Properties;
}

/** With `RestartMode=direct` a start job lasts through every round of a crash loop. */
async function restartsDirectly({ bus, name }: LiveUnit, deadline: Deadline): Promise<boolean> {
  return (await readKnownProperties(bus, name, ['RestartMode'], deadline)).RestartMode === 'direct';
}

interface JobRequest {
  /** It returns the path of the job. */
  call: Calls;
  what: string;
  isStop?: boolean;
  once?: boolean;
}

export async function queueAndWait(
  live: LiveUnit,
  { call, what, isStop, once }: JobRequest,
  deadline: Deadline,
): Promise<JobEnd> {
  const { bus, name: unit } = live;
  const ends = new Map<unknown, JobEnd>();
  let hadGap = false;
  let wasDown = awaitsRestart(live.status);
  let crash: Properties | undefined;
  const noteCrash = (): void => {
    const isDown = awaitsRestart(live.status);
    if (isDown && !wasDown && !isStop) crash ??= { ...live.properties };
    wasDown = isDown;
  };
  live.listeners.add(noteCrash);
  // Before the call, since a quick job has ended by the time that its caller resumes.
  const stops = [
    () => live.listeners.delete(noteCrash),
    bus.on(JOB_REMOVED, ([id, , name, result]) => {
      if (name !== unit) return;
      ends.set(id, {
        id: id as number,
        jobResult: result as string,
        properties: { ...live.properties },
      });
      live.notifyListeners();
    }),
    bus.on(RECONNECTED, () => {
      hadGap = true;
    }),
  ];
  try {
    const [path] = await bus.call<[string]>(call, { what, unit, once }, deadline);
    const id = Number(path.slice(path.lastIndexOf('/') + 1));
    const isGone = (): boolean => hadGap && live.jobId !== id;
    while (!ends.has(id)) {
      await waitFor(live, () => ends.has(id) || isGone() || !!crash, what, deadline);
      if (ends.has(id)) break;
      if (crash) {
        if (await restartsDirectly(live, deadline))
          return { id, properties: crash, hasCrashed: true };
        crash = undefined;
      }
      // What `live` knows may be from before the job was queued.
      await live.read(deadline);
      if (isGone()) break;
    }
    return ends.get(id) ?? { id, properties: { ...live.properties } };
  } finally {
    for (const stop of stops) stop();
  }
}

/** Whether it is a oneshot without `RemainAfterExit=`, which ends without ever being active. */
export async function isOneshot(bus: Bus, unit: string, deadline: Deadline): Promise<boolean> {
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
async function watchSettling(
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

async function runAndVerify(live: LiveUnit, job: Job, deadline: Deadline): Promise<UnitStatus> {
  const { type, settleMs } = job;
  const [method, verb] = JOBS[type];
  const what = `${verb} ${live.name}`;
  const before = live.status;
  if (job.assumes?.(before, live.jobId !== 0) === false) {
    const state = `${before.activeState} (${before.subState})`;
    throw racedError(`${live.name} became ${state}, or got a job, just before ${what}`);
  }
  if (type !== 'stop' && !isRunning(before)) {
    const error = loadError(before.loadState, { what, scope: live.bus.scope, unit: live.name });
    if (error) throw error;
  }
  const joinsStart = before.activeState === 'activating';
  const sinceUsec = joinsStart ? Number(live.properties.InactiveExitTimestamp) : Date.now() * 1000;
  const hasArrived = type === 'stop' ? isStopped : isRunning;
  const isReload = type.startsWith('reload');

  const { id, jobResult, hasCrashed, properties } = await queueAndWait(
    live,
    { call: managerCall(method, live.name, job.mode ?? 'replace'), what, isStop: type === 'stop' },
    deadline,
  );
  const failure = (seen: Properties, headline = `${what} failed`): Promise<SystemdError> =>
    jobError(live, { headline, jobResult, isReload, properties: seen, sinceUsec }, deadline);
  const hasFailed = jobResult
    ? jobResult !== 'done'
    : isReload && (await reloadFailed(live, deadline));
  if (hasCrashed || hasFailed) throw await failure(properties);

  await live.confirm(deadline);
  // Someone's restart passes through `inactive`, with its job still there.
  const isRestarting = (): boolean =>
    type !== 'stop' && isStopped(live.status) && live.jobId !== 0 && live.jobId !== id;
  await waitFor(live, () => !isInTransit(live.status) && !isRestarting(), what, deadline);
  if (!hasArrived(live.status)) {
    const seen = { ...live.properties };
    const endedWell = seen.ActiveState === 'inactive' && seen.Result === 'success';
    if (endedWell && !wasSkipped(seen) && (await isOneshot(live.bus, live.name, deadline))) {
      return toStatus(seen);
    }
    throw await failure(seen);
  }
  const left = settleMs && (await watchSettling(live, hasArrived, settleMs, deadline));
  if (!left) return live.status;
  const state = type === 'stop' ? 'stopped' : 'up';
  throw await failure(left, `${live.name} did not stay ${state} for ${formatDuration(settleMs)}`);
}

/** Resolves to the unit's status once it is where the job should bring it. */
export function runJob(bus: Bus, job: Job, deadline: Deadline): Promise<UnitStatus> {
  return LiveUnit.during(bus, job.unit, deadline, (live) => runAndVerify(live, job, deadline));
}

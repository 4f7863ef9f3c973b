// Units that have no file, and the properties of a unit at run time.
import { type Deadline, formatDuration } from '../base/limits.js';
import {
  type Assignment,
  commandAssignment,
  type PropertyTypes,
  toAssignments,
} from './assignments.js';
import type { Bus } from './bus.js';
import { MANAGER_OBJECT, managerCall, SYSTEMD } from './calls.js';
import { packCall } from './dbus/encode.js';
import { jobError, wasSkipped } from './diagnosis.js';
import { SystemdError } from './errors.js';
import { queueAndWait } from './jobs.js';
import { LiveUnit } from './live-unit.js';
import { isStopped } from './phases.js';
import { type Properties, toStatus, type UnitStatus } from './status.js';
import { objectPath, typeOf } from './unit-name.js';

export type Settings = [name: string, value: unknown][];

// From here on an exit status is systemd's own, for a program that it could not start.
const FIRST_SETUP_STATUS = 200;
const typesByBus = new WeakMap<Bus, Map<string, PropertyTypes>>();

async function propertyTypes(bus: Bus, unit: string, deadline: Deadline): Promise<PropertyTypes> {
  const type = typeOf(unit);
  const known = typesByBus.get(bus) ?? new Map<string, PropertyTypes>();
  typesByBus.set(bus, known);
  let types = known.get(type);
  if (types) return types;
  const object = [
    SYSTEMD,
    objectPath(`hoststate.${type}`),
    'org.freedesktop.DBus.Introspectable',
  ] as const;
  const what = `asking systemd for the properties of a ${type}`;
  const [xml] = await bus.call<[string]>(
    packCall(object, 'Introspect', '', []),
    { what },
    deadline,
  );
  const found = xml.matchAll(/<property name="(\w+)" type="([^"]+)"/g);
  types = new Map(
    Array.from(found, ([, name, signature]) => [name as string, signature as string]),
  );
  known.set(type, types);
  return types;
}

export async function setProperties(
  bus: Bus,
  unit: string,
  { settings, runtime }: { settings: Settings; runtime: boolean },
  deadline: Deadline,
): Promise<void> {
  const assignments = toAssignments(settings, await propertyTypes(bus, unit, deadline));
  const call = packCall(MANAGER_OBJECT, 'SetUnitProperties', 'sba(sv)', [
    unit,
    runtime,
    assignments,
  ]);
  await bus.call(call, { what: `setting the properties of ${unit}`, unit }, deadline);
}

export function newUnitName(type: string): string {
  return `run-${process.getBuiltinModule('node:crypto').randomBytes(8).toString('hex')}.${type}`;
}

function hasEnded({ status, jobId }: LiveUnit): boolean {
  if (status.subState.endsWith('auto-restart') || jobId !== 0) return false;
  return isStopped(status) || status.subState === 'exited';
}

function hasRun(properties: Properties): boolean {
  const { exitStatus, exitSignal } = toStatus(properties);
  return exitSignal !== null || (exitStatus !== null && exitStatus < FIRST_SETUP_STATUS);
}

async function startAndWait(
  live: LiveUnit,
  assignments: Assignment[],
  waits: boolean,
  deadline: Deadline,
): Promise<UnitStatus> {
  const { bus, name: unit } = live;
  const what = `starting ${unit}`;
  const sinceUsec = Date.now() * 1000;
  const args = [unit, 'fail', assignments, []];
  const call = packCall(MANAGER_OBJECT, 'StartTransientUnit', 'ssa(sv)a(sa(sv))', args);
  const { jobResult, hasCrashed, properties } = await queueAndWait(
    live,
    { call, what, once: true },
    deadline,
  );
  // A failed unit stays in memory, and keeps its name taken.
  const forget = async (): Promise<void> => {
    if (live.status.activeState !== 'failed') return;
    await bus.send(managerCall('ResetFailedUnit', unit), what, deadline).catch(() => {});
  };
  const hasFailed =
    hasCrashed || (jobResult ? jobResult !== 'done' : properties.ActiveState === 'failed');
  if (wasSkipped(properties) || (hasFailed && !(waits && hasRun(properties)))) {
    const failure = { headline: `${what} failed`, jobResult, properties, sinceUsec };
    const error = await jobError(live, failure, deadline);
    await forget();
    throw error;
  }
  // A busy systemd only announces a new unit, and leaves out its first changes.
  if (!live.properties.ActiveState) await live.read(deadline);
  if (!waits) return live.status;
  // It is taken at that moment, since systemd forgets a unit as soon as it has ended well.
  let last: UnitStatus | undefined;
  const noteEnd = (): boolean => {
    if (hasEnded(live)) last ??= live.status;
    return last !== undefined;
  };
  if (!(await live.until(noteEnd, `the end of ${unit}`, deadline))) {
    const message = `${unit} has not ended after ${formatDuration(deadline.totalMs)}, and goes on running`;
    throw new SystemdError('ERR_TIMEOUT', message, { unit, status: live.status });
  }
  await forget();
  return last as UnitStatus;
}

export interface Transient {
  unit: string;
  settings: Settings;
  /** A service has `argv`, and a scope `pids`. */
  argv?: string[];
  pids?: number[];
  wait?: boolean;
}

export async function startTransient(
  bus: Bus,
  { unit, settings, argv, pids, wait = false }: Transient,
  deadline: Deadline,
): Promise<UnitStatus> {
  const types = await propertyTypes(bus, unit, deadline);
  // Of a simple service, systemd says that it has started even if its program is missing.
  const defaults = argv ? { Type: 'exec', Description: argv[0] } : {};
  const all = [
    ...Object.entries(defaults).filter(([name]) => !settings.some(([given]) => given === name)),
    ...settings,
  ];
  const assignments = toAssignments(all, types);
  if (argv) assignments.push(...commandAssignment('ExecStart', argv, types));
  else assignments.push(['PIDs', { signature: 'au', value: pids }]);
  const description = assignments.findLast(([name]) => name === 'Description')?.[1].value;
  const live = LiveUnit.ofTransient(bus, unit, description ?? unit);
  try {
    return await startAndWait(live, assignments, wait, deadline);
  } finally {
    live.close();
  }
}

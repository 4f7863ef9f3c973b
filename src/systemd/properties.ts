// Reading a unit's properties.
import { nearestWord } from '../base/fields.js';
import type { Deadline } from '../base/limits.js';
import type { Bus } from './bus.js';
import {
  getAllCall,
  getCalls,
  isFault,
  kindOf,
  managerCall,
  type Reply,
  typeInterface,
  UNIT,
} from './calls.js';
import { type Attempt, SystemdError, valuesOf } from './errors.js';
import type { Properties } from './status.js';
import { objectPath, typeOf } from './unit-name.js';

// systemd answers one call at a time, and a unit may change in between. Reading this first and
// last shows whether it did.
const STAMP = 'StateChangeTimestamp';
const OF_UNIT = [
  STAMP,
  'Id',
  'Description',
  'LoadState',
  'ActiveState',
  'SubState',
  'UnitFileState',
];
const OF_SERVICE = ['Result', 'MainPID', 'StatusText', 'ExecMainCode', 'ExecMainStatus'];
const WITHOUT_RESULT = /^(target|device|slice)$/;
const MAX_READS = 4;

function reading(bus: Bus, unit: string): Attempt {
  return { what: `reading ${unit}`, scope: bus.scope, unit };
}

const MAX_REMEMBERED = 10_000;
// By bus, the units that were not inactive when last read.
const busyUnits = new WeakMap<Bus, Set<string>>();

// systemd keeps no idle unit in memory, and loads it anew for each call. One call for all its
// properties is then several times cheaper than one for each that is wanted.
export async function isInMemory(bus: Bus, unit: string, deadline: Deadline): Promise<boolean> {
  if (busyUnits.get(bus)?.has(unit)) return true;
  const [reply] = await bus.send(managerCall('GetUnit', unit), reading(bus, unit).what, deadline);
  return !isFault(reply);
}

function remember(bus: Bus, unit: string, { ActiveState }: Properties): void {
  const units = busyUnits.get(bus) ?? new Set();
  busyUnits.set(bus, units);
  if (units.size >= MAX_REMEMBERED) units.clear();
  if (ActiveState === 'inactive') units.delete(unit);
  else units.add(unit);
}

/** One property, where it is known which interface has it. */
export async function readProperty(
  bus: Bus,
  unit: string,
  [iface, name]: [iface: string, name: string],
  deadline: Deadline,
): Promise<unknown> {
  return (
    await bus.call(getCalls(objectPath(unit), iface, [name]), reading(bus, unit), deadline)
  )[0];
}

/** What `toStatus` needs, and `extra` properties of the Unit interface, all of one moment. */
export async function readStatusProperties(
  bus: Bus,
  unit: string,
  deadline: Deadline,
  extra: readonly string[] = [],
): Promise<Properties> {
  if (!(await isInMemory(bus, unit, deadline))) return readAllProperties(bus, unit, deadline);
  const type = typeOf(unit);
  const ofUnit = [...OF_UNIT, ...extra];
  const ofType = type === 'service' ? OF_SERVICE : WITHOUT_RESULT.test(type) ? [] : ['Result'];
  const path = objectPath(unit);
  const calls =
    getCalls(path, UNIT, ofUnit) +
    getCalls(path, typeInterface(unit), ofType) +
    getCalls(path, UNIT, [STAMP]);
  const attempt = reading(bus, unit);
  for (let reads = 1; ; reads++) {
    const replies = await bus.send(calls, attempt.what, deadline);
    const values = replies.map((reply) => valuesOf(reply, attempt)[0]);
    if (values[0] !== values.at(-1) && reads < MAX_READS) continue;
    const properties: Properties = {};
    for (const [index, name] of [...ofUnit, ...ofType].entries()) properties[name] = values[index];
    remember(bus, unit, properties);
    return properties;
  }
}

const isUnknown = (reply: Reply | undefined): boolean =>
  isFault(reply) && /^Unknown(Property|Interface)$/.test(kindOf(reply));

// For these, the number that otherwise means "unlimited" means "not counted".
const COUNTER =
  /^(Memory\w*(Current|Peak)|TasksCurrent|CPUUsageNSec|IO(Read|Write)(Bytes|Operations)|IP(In|E)gress(Bytes|Packets))$/;

function withoutUncounted(properties: Properties): Properties {
  for (const name in properties) {
    if (properties[name] === Number.POSITIVE_INFINITY && COUNTER.test(name))
      properties[name] = undefined;
  }
  return properties;
}

export async function readAllProperties(
  bus: Bus,
  unit: string,
  deadline: Deadline,
): Promise<Properties> {
  const [all] = await bus.call<[Properties]>(getAllCall(unit), reading(bus, unit), deadline);
  return withoutUncounted(all);
}

/** Those of `names` that the unit has, on whichever of its two interfaces. */
export async function readKnownProperties(
  bus: Bus,
  unit: string,
  names: readonly string[],
  deadline: Deadline,
): Promise<Properties> {
  if (names.length === 0) return {};
  if (!(await isInMemory(bus, unit, deadline))) {
    const all = await readAllProperties(bus, unit, deadline);
    return Object.fromEntries(
      names.filter((name) => Object.hasOwn(all, name)).map((name) => [name, all[name]]),
    );
  }
  const path = objectPath(unit);
  const calls = getCalls(path, UNIT, names) + getCalls(path, typeInterface(unit), names);
  const attempt = reading(bus, unit);
  const replies = await bus.send(calls, attempt.what, deadline);
  const found = names.flatMap((name, index) => {
    const reply = isUnknown(replies[index]) ? replies[names.length + index] : replies[index];
    return isUnknown(reply) ? [] : [[name, valuesOf(reply, attempt)[0]]];
  });
  return withoutUncounted(Object.fromEntries(found));
}

/** The same, but a name that the unit does not have is an error. */
export async function readProperties(
  bus: Bus,
  unit: string,
  names: readonly string[],
  deadline: Deadline,
): Promise<Properties> {
  const properties = await readKnownProperties(bus, unit, names, deadline);
  const unknown = names.find((name) => !Object.hasOwn(properties, name));
  if (unknown === undefined) return properties;
  const nearest = nearestWord(unknown, Object.keys(await readAllProperties(bus, unit, deadline)));
  const help = nearest ? `did you mean ${nearest}?` : 'leave out the names to get all of them';
  throw new SystemdError('ERR_UNKNOWN_PROPERTY', `${unit} has no property ${unknown}; ${help}`, {
    unit,
  });
}

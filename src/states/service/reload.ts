// A daemon-reload that leaves sockets, timers and path units working.
import { ignoring, messageOf } from '../../base/errors.js';
import { type CallOptions, DEFAULT_TIMEOUT_MS, Deadline, within } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import { serializeShared } from '../../base/serialize.js';
import type { StateContext, Step } from '../../engine/state.js';
import type { Bus } from '../../systemd/bus.js';
import { getCalls, isFault, typeInterface } from '../../systemd/calls.js';
import { listUnits, type UnitSummary } from '../../systemd/list.js';
import { isRunning } from '../../systemd/phases.js';
import { daemonReload } from '../../systemd/unit-files.js';
import { objectPath, patternToRegExp, type Scope, typeOf } from '../../systemd/unit-name.js';
import { isDead, restartUnit, serviceOf } from './activators.js';
import { type Connection, connectionTo } from './connection.js';
import { isOverridden } from './outdated.js';
import { UnitDirectories } from './unit-directories.js';
import { unitPatternOf, writtenUnitFiles } from './unit-paths.js';

type Context = Pick<StateContext, 'shared' | 'warn' | 'limits'>;

/** A state that waits for a reload. */
export interface Waiter {
  unit: string;
  /** It gets the change, if the unit is restarted. */
  step: Step;
  /** The state gives the unit a job next, so it needs no restart. */
  hasJob?: boolean;
}

interface Activator extends UnitSummary {
  /** What a socket says that it listens on. */
  addresses: string[];
}

async function listActivators(bus: Bus, deadline: Deadline): Promise<Activator[]> {
  const wanted = { states: ['active', 'failed'], patterns: ['*.socket', '*.timer', '*.path'] };
  const units = (await listUnits(bus, wanted, deadline)).map(
    (unit): Activator => ({ ...unit, addresses: [] }),
  );
  const sockets = units.filter(({ name }) => typeOf(name) === 'socket');
  const calls = sockets.map(({ name }) =>
    getCalls(objectPath(name), typeInterface(name), ['Listen']),
  );
  const replies =
    calls.length > 0 ? await bus.send(calls.join(''), 'reading the sockets', deadline) : [];
  for (const [at, reply] of replies.entries()) {
    if (!isFault(reply))
      (sockets[at] as Activator).addresses = (reply[0] as string[][]).map(String);
  }
  return units;
}

async function reloadAndRevive(
  connection: Connection,
  waiters: Waiter[],
  context: Context,
  deadline: Deadline,
): Promise<void> {
  const { bus } = connection;
  const { unread } = writtenUnitFiles(bus.scope, context);
  const before = new Map((await listActivators(bus, deadline)).map((unit) => [unit.name, unit]));
  const paths = [...unread];
  unread.clear();
  await daemonReload(bus, deadline).catch((error: unknown) => {
    for (const path of paths) unread.add(path);
    throw error;
  });
  const patterns = paths
    .flatMap((path) => unitPatternOf(path, bus.scope) ?? [])
    .map(patternToRegExp);

  const revive = async (unit: Activator): Promise<void> => {
    const { name } = unit;
    const old = before.get(name);
    const own = waiters.filter((waiter) => waiter.unit === name);
    if (!old || !isRunning(old) || unit.loadState !== 'loaded' || own.some(({ hasJob }) => hasJob))
      return;
    const isOurs = own.length > 0 || patterns.some((pattern) => pattern.test(name));
    const hasMoved = unit.addresses.some((address) => !old.addresses.includes(address));
    if (isRunning(unit) && !hasMoved && !(isOurs && (await isDead(bus, unit, deadline)))) return;
    const service = !isOurs && (await serviceOf(connection, name, deadline));
    if (service)
      return context.warn(
        `${name} was edited, and is closed until it and ${service} are restarted`,
      );
    await restartUnit(connection, { type: 'restart', unit: name }, deadline);
    const step = own[0]?.step;
    if (step)
      step.changes = [...(step.changes ?? []), { field: 'restarted', from: false, to: true }];
    else context.warn(`${name} was restarted, since the daemon-reload had left it dead`);
  };
  const warn = (error: unknown): void =>
    context.warn(`after the daemon-reload, ${messageOf(error)}`);
  await Promise.all((await listActivators(bus, deadline)).map((unit) => revive(unit).catch(warn)));
}

/** A reload is slow, so all who ask before it has begun share it. */
export function reloadUnits(
  connection: Connection,
  context: Context,
  waiter?: Waiter,
): Promise<void> {
  const limits = Deadline.from(context.limits);
  const waiters = context.shared<Waiter[]>(`${connection.bus.scope} reload`, () => []);
  if (waiter) waiters.push(waiter);
  // Not the limits of one state: others share the reload, and no socket may be left closed.
  const timeoutMs = Math.max(limits.totalMs, DEFAULT_TIMEOUT_MS);
  const reload = serializeShared(waiters, () =>
    reloadAndRevive(
      connection,
      waiters.splice(0),
      context,
      new Deadline({ timeoutMs }, { host: limits.host }),
    ),
  );
  return within(reload, "reloading systemd's unit files", limits);
}

/** A unit that was loaded after its file was written has read that already. */
async function isAnyUnread(
  { bus, snapshots }: Connection,
  paths: string[],
  deadline: Deadline,
): Promise<boolean> {
  const patterns = paths.flatMap((path) => unitPatternOf(path, bus.scope) ?? []);
  if (patterns.length === 0) return false;
  const loaded = await listUnits(bus, { states: [], patterns }, deadline);
  // NeedDaemonReload does not cover these links.
  if (paths.some((path) => /\.(wants|requires|upholds)\//.test(path))) return loaded.length > 0;
  const answers = loaded.map(
    async ({ name }) =>
      (await snapshots.look(name, true, deadline)).outdated || isOverridden(bus, name, deadline),
  );
  return (await Promise.all(answers)).includes(true);
}

/** After the last state: reloads if the run has changed the files of a loaded unit since its last reload. */
export async function reloadIfUnread(
  scope: Scope,
  run: Context,
  limits: CallOptions,
): Promise<void> {
  const context: Context = { shared: run.shared.bind(run), warn: run.warn, limits };
  const { unread } = writtenUnitFiles(scope, context);
  if (unread.size === 0) return;
  const connection = await connectionTo(scope, context).catch(
    ignoring('ERR_NO_SYSTEMD', 'ERR_ACCESS_DENIED'),
  );
  if (!connection) return unread.clear();
  const deadline = Deadline.from(limits);
  const asked = [...unread];
  const { searchPath } = await UnitDirectories.open(connection.bus, deadline);
  const paths = asked.filter((path) => searchPath.some((directory) => isWithin(path, directory)));
  if (await isAnyUnread(connection, paths, deadline)) await reloadUnits(connection, context);
  else for (const path of asked) unread.delete(path);
}

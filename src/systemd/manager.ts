// The public API of a connection. It only checks arguments; the other files do the work.
import {
  boolean,
  callFields,
  expected,
  type Field,
  type Fields,
  integer,
  invalidField,
  listOf,
  milliseconds,
  oneOf,
  optional,
  readDeadline,
  readFields,
  text,
  withDefault,
} from '../base/fields.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import type { Transport } from './addresses.js';
import { settingsField, type UnitProperties } from './assignments.js';
import { Bus } from './bus.js';
import {
  getCalls,
  isFault,
  kindOf,
  MANAGER,
  MANAGER_OBJECT,
  MANAGER_PATH,
  managerCall,
} from './calls.js';
import { busString, packCall } from './dbus/encode.js';
import { loadError, valuesOf } from './errors.js';
import { type JobMode, type JobType, runJob } from './jobs.js';
import { listUnits, type UnitSummary } from './list.js';
import { readAllProperties, readProperties, readStatusProperties } from './properties.js';
import { toStatus, type UnitStatus } from './status.js';
import { newUnitName, type Settings, setProperties, startTransient } from './transient.js';
import {
  changeUnitFile,
  daemonReload,
  readUnitFileState,
  type UnitFileAction,
  type UnitFileChange,
} from './unit-files.js';
import { type Scope, scopeField, typeOf, unitName, unitNameOrPattern } from './unit-name.js';
import { parseSignal } from './unit-settings.js';
import { readUsage, type UnitUsage } from './usage.js';
import { UnitWatcher } from './watcher.js';

/** The options of `connect`. Its limits are for connecting alone. */
export interface ConnectOptions extends CallOptions {
  /** `system` by default. */
  scope?: Scope | undefined;
  /** `auto` by default: systemd's own socket where that is allowed, and else the message bus. */
  transport?: Transport | undefined;
}

/** The options of a start, stop, restart or reload. */
export interface JobOptions extends CallOptions {
  /** Watch the unit this long after the job, and fail if it does not stay as the job left it. */
  settleMs?: number | undefined;
  /** `replace` by default. `fail` refuses where another job is in the way. */
  mode?: JobMode | undefined;
}

/** The options of `enable`, `disable`, `mask` and `unmask`. */
export interface UnitFileOptions extends CallOptions {
  /** Work under /run, so that it lasts until the next boot. */
  runtime?: boolean | undefined;
  /** Have systemd reload its unit files if anything changed, as systemctl does. True by default. */
  reload?: boolean | undefined;
}

/** Which units `list` gives. A unit must match one entry of each list that is given. */
export interface ListOptions extends CallOptions {
  /** Shell patterns over full names, such as `*.service`. */
  patterns?: readonly string[] | undefined;
  /** Load, active or sub states, such as `failed`. */
  states?: readonly string[] | undefined;
}

/** The options of `run`. */
export interface RunOptions extends CallOptions {
  /** The name of the service. A new one by default. */
  unit?: string | undefined;
  /** As for `systemd-run -p`, such as `{ MemoryMax: '64M' }`. */
  properties?: UnitProperties | undefined;
  /** Resolve when the command has ended, however it did. `timeoutMs` is then the limit for that. */
  wait?: boolean | undefined;
}

/** The options of `scope`. */
export interface ScopeOptions extends Omit<RunOptions, 'wait'> {
  /** The processes to move into it, as systemd numbers them. */
  pids: readonly number[];
}

/** The options of `kill`. */
export interface KillOptions extends CallOptions {
  /** Which of the unit's processes. `all` by default. */
  whom?: 'all' | 'main' | 'control' | undefined;
}

/** The options of `setProperties`. */
export interface SetPropertiesOptions extends CallOptions {
  /** Only until the next boot. */
  runtime?: boolean | undefined;
}

type TransientOptions = CallOptions & { unit: string | undefined; properties: Settings };

function transientFields(type: string): Fields<TransientOptions> {
  const unit: Field<string> = (value, name) => {
    const given = text(value, name);
    const full = unitName(unitName(given) === given ? given : `${given}.${type}`);
    if (typeOf(full) !== type) throw expected(name, `the name of a ${type}`, value);
    return full;
  };
  return { ...callFields, unit: optional(unit), properties: withDefault(settingsField, []) };
}

const texts = withDefault(listOf(text), []);
const connectFields = {
  ...callFields,
  scope: scopeField,
  transport: withDefault(oneOf('auto', 'direct', 'bus'), 'auto'),
};
const jobFields = {
  ...callFields,
  settleMs: optional(milliseconds),
  mode: optional(
    oneOf(
      'replace',
      'fail',
      'isolate',
      'flush',
      'ignore-dependencies',
      'ignore-requirements',
      'replace-irreversibly',
    ),
  ),
};
const listFields = { ...callFields, patterns: texts, states: texts };
const unitFileFields = {
  ...callFields,
  runtime: withDefault(boolean, false),
  reload: withDefault(boolean, true),
};

const propertyName: Field<string> = (value, name) => {
  if (typeof value === 'string' && /^[A-Za-z]\w{0,254}$/.test(value)) return value;
  throw expected(name, 'a list of property names such as MainPID', value);
};

function read<T>(options: unknown, fields: Fields<T>): T {
  return readFields(options === undefined ? {} : options, fields);
}

/**
 * A connection to one systemd. Calls may overlap, and each takes `{ signal, timeoutMs }`. A name
 * without a suffix means a service. An idle manager does not keep the process alive.
 */
export class Manager implements AsyncDisposable {
  readonly #bus: Bus;

  /** @internal */
  constructor(bus: Bus) {
    this.#bus = bus;
  }

  /** The unit's status. One that does not exist has the `loadState` `not-found`. */
  async status(unit: string, options?: CallOptions): Promise<UnitStatus> {
    return toStatus(await readStatusProperties(this.#bus, unitName(unit), readDeadline(options)));
  }

  /** Properties by their D-Bus names, such as `MemoryCurrent`; without `names`, all of them. */
  async properties(
    unit: string,
    names?: readonly string[],
    options?: CallOptions,
  ): Promise<Record<string, unknown>> {
    const [name, deadline] = [unitName(unit), readDeadline(options)];
    if (names === undefined) return readAllProperties(this.#bus, name, deadline);
    return readProperties(this.#bus, name, listOf(propertyName)(names, 'names'), deadline);
  }

  /** The units that systemd has in memory, by name. */
  async list(options?: ListOptions): Promise<UnitSummary[]> {
    const { patterns, states, ...limits } = read<
      CallOptions & Record<'patterns' | 'states', string[]>
    >(options, listFields);
    return listUnits(this.#bus, { patterns, states }, new Deadline(limits));
  }

  /** `initializing`, `starting`, `running`, `degraded`, `maintenance` or `stopping`. */
  async systemState(options?: CallOptions): Promise<string> {
    const call = getCalls(MANAGER_PATH, MANAGER, ['SystemState']);
    const attempt = { what: "reading systemd's state" };
    return (await this.#bus.call<[string]>(call, attempt, readDeadline(options)))[0];
  }

  /** Resolves once the unit is active, or a oneshot has run. Joins a start that is under way. */
  start(unit: string, options?: JobOptions): Promise<UnitStatus> {
    return this.#job('start', unit, options);
  }

  /** Resolves once the unit is inactive or failed. */
  stop(unit: string, options?: JobOptions): Promise<UnitStatus> {
    return this.#job('stop', unit, options);
  }

  /** Stops the unit if it runs, and starts it. */
  restart(unit: string, options?: JobOptions): Promise<UnitStatus> {
    return this.#job('restart', unit, options);
  }

  /** Has a running unit read its configuration again. */
  reload(unit: string, options?: JobOptions): Promise<UnitStatus> {
    return this.#job('reload', unit, options);
  }

  /** Reloads the unit if it runs and can be reloaded, and else restarts it. */
  reloadOrRestart(unit: string, options?: JobOptions): Promise<UnitStatus> {
    return this.#job('reload-or-restart', unit, options);
  }

  /** Runs a command as a transient service. Resolves once it runs or, with `wait`, has ended. */
  async run(argv: readonly string[], options?: RunOptions): Promise<UnitStatus> {
    const words = listOf(busString)(argv, 'argv');
    if (!words[0]) throw invalidField('argv', 'must start with a program');
    const {
      unit = newUnitName('service'),
      properties,
      wait,
      ...limits
    } = read<TransientOptions & { wait: boolean }>(options, {
      ...transientFields('service'),
      wait: withDefault(boolean, false),
    });
    return startTransient(
      this.#bus,
      { unit, settings: properties, argv: words, wait },
      new Deadline(limits),
    );
  }

  /** Moves running processes into a new scope unit, which lasts until the last of them has ended. */
  async scope(options: ScopeOptions): Promise<UnitStatus> {
    const {
      unit = newUnitName('scope'),
      properties,
      pids,
      ...limits
    } = read<TransientOptions & { pids: number[] }>(options, {
      ...transientFields('scope'),
      pids: listOf(integer(1, 2 ** 31 - 1)),
    });
    if (pids.length === 0) throw invalidField('pids', 'must have at least one process');
    return startTransient(this.#bus, { unit, settings: properties, pids }, new Deadline(limits));
  }

  /** Sends a signal, `SIGTERM` by default, to the unit's processes. It does not wait for them. */
  async kill(
    unit: string,
    signal: string | number = 'SIGTERM',
    options?: KillOptions,
  ): Promise<void> {
    const name = unitName(unit);
    const { whom, ...limits } = read<CallOptions & { whom: string }>(options, {
      ...callFields,
      whom: withDefault(oneOf('all', 'main', 'control'), 'all'),
    });
    const call = packCall(MANAGER_OBJECT, 'KillUnit', 'ssi', [
      name,
      whom,
      parseSignal(signal, 'signal'),
    ]);
    await this.#bus.call(
      call,
      { what: `signalling ${name}`, unit: name, once: true },
      new Deadline(limits),
    );
  }

  /** As `systemctl set-property`: it takes effect at once, and lasts unless `runtime` is set. */
  async setProperties(
    unit: string,
    properties: UnitProperties,
    options?: SetPropertiesOptions,
  ): Promise<void> {
    const settings = settingsField(properties, 'properties');
    const { runtime, ...limits } = read<CallOptions & { runtime: boolean }>(options, {
      ...callFields,
      runtime: withDefault(boolean, false),
    });
    return setProperties(this.#bus, unitName(unit), { settings, runtime }, new Deadline(limits));
  }

  /** The memory, CPU time, tasks and I/O of the unit's processes. */
  async usage(unit: string, options?: CallOptions): Promise<UnitUsage> {
    return readUsage(this.#bus, unitName(unit), readDeadline(options));
  }

  /** Makes a failed unit inactive, and lets one that was started too often start again. */
  async resetFailed(unit: string, options?: CallOptions): Promise<void> {
    const [name, deadline] = [unitName(unit), readDeadline(options)];
    const attempt = { what: `resetting ${name}`, scope: this.#bus.scope, unit: name };
    const [reply] = await this.#bus.send(
      managerCall('ResetFailedUnit', name),
      attempt.what,
      deadline,
    );
    // systemd says this of any unit that is not in memory, and a failed one always is.
    const isIdle = isFault(reply) && kindOf(reply) === 'NoSuchUnit';
    if (isIdle) await this.#mustExist(name, attempt.what, deadline);
    else valuesOf(reply, attempt);
  }

  /** What `systemctl is-enabled` says, read from the disk. Empty if there is no unit file. */
  async unitFileState(unit: string, options?: CallOptions): Promise<string> {
    return readUnitFileState(this.#bus, unitName(unit, { templates: true }), readDeadline(options));
  }

  /** Makes the unit start at boot; it is not started now. Gives the links that were made. */
  enable(unit: string, options?: UnitFileOptions): Promise<UnitFileChange[]> {
    return this.#changeFile('enable', unit, options);
  }

  /** Undoes `enable`; the unit is not stopped. Gives the links that were removed. */
  disable(unit: string, options?: UnitFileOptions): Promise<UnitFileChange[]> {
    return this.#changeFile('disable', unit, options);
  }

  /** Makes it impossible to start the unit; it is not stopped. */
  mask(unit: string, options?: UnitFileOptions): Promise<UnitFileChange[]> {
    return this.#changeFile('mask', unit, options);
  }

  /** Undoes `mask`. */
  unmask(unit: string, options?: UnitFileOptions): Promise<UnitFileChange[]> {
    return this.#changeFile('unmask', unit, options);
  }

  /** Has systemd read its unit files again, and resolves when it has. */
  async daemonReload(options?: CallOptions): Promise<void> {
    return daemonReload(this.#bus, readDeadline(options));
  }

  /** Has the system shut down in order and boot again. It resolves once that can't be called off. */
  reboot(options?: CallOptions): Promise<void> {
    return this.#shutDown('reboot.target', 'rebooting', options);
  }

  /** As `reboot`, but the machine stays off. */
  powerOff(options?: CallOptions): Promise<void> {
    return this.#shutDown('poweroff.target', 'powering off', options);
  }

  /** Resolves once every later change of these units, or patterns, will be reported. `signal` also closes it. */
  async watch(units: string | readonly string[], options?: CallOptions): Promise<UnitWatcher> {
    const names = (Array.isArray(units) ? units : [units]).map(unitNameOrPattern);
    if (names.length === 0) throw expected('units', 'at least one unit', undefined);
    return UnitWatcher.open(this.#bus, names, readDeadline(options));
  }

  /** Ends its watchers, and rejects pending calls with `ERR_CLOSED`. Jobs go on; nothing stops. */
  async close(): Promise<void> {
    this.#bus.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #job(type: JobType, unit: string, options?: JobOptions): Promise<UnitStatus> {
    const { settleMs, mode, ...limits } = read<JobOptions>(options, jobFields);
    return runJob(this.#bus, { type, unit: unitName(unit), settleMs, mode }, new Deadline(limits));
  }

  async #shutDown(unit: string, what: string, options?: CallOptions): Promise<void> {
    if (this.#bus.scope !== 'system') throw invalidField('scope', `must be system for ${what}`);
    await this.#bus.call(
      managerCall('StartUnit', unit, 'replace-irreversibly'),
      { what, unit },
      readDeadline(options),
    );
  }

  async #mustExist(unit: string, what: string, deadline: Deadline): Promise<void> {
    const { LoadState } = await readProperties(this.#bus, unit, ['LoadState'], deadline);
    if (LoadState === 'not-found')
      throw loadError(LoadState, { what, scope: this.#bus.scope, unit });
  }

  async #changeFile(
    action: UnitFileAction,
    unit: string,
    options?: UnitFileOptions,
  ): Promise<UnitFileChange[]> {
    const name = unitName(unit, { templates: true });
    const { runtime, reload, ...limits } = read<
      CallOptions & Record<'runtime' | 'reload', boolean>
    >(options, unitFileFields);
    const deadline = new Deadline(limits);
    const changes = await changeUnitFile(this.#bus, action, name, runtime, deadline);
    if (reload && changes.length > 0) await daemonReload(this.#bus, deadline);
    return changes;
  }
}

/** Connects to systemd. Rejects with `ERR_NO_SYSTEMD` on a host that has none. */
export async function connect(options?: ConnectOptions): Promise<Manager> {
  const { scope, transport, ...limits } = read<
    CallOptions & { scope: Scope; transport: Transport }
  >(options, connectFields);
  return new Manager(await Bus.open(scope, transport, new Deadline(limits)));
}

// Whether this host can mount a type of filesystem, and all that it lacks if not.

import type { Missing } from '../base/errors.js';
import {
  callFields,
  expected,
  type Fields,
  readFields,
  text,
  withDefault,
} from '../base/fields.js';
import { type CallOptions, Deadline, within } from '../base/limits.js';
import {
  forbiddenSyscalls,
  hasSysAdmin,
  inUserNamespace,
  missingPrivilege,
} from '../host/privilege.js';
import type { Intent } from './missing.js';
import { type MountOptions, NO_OPTIONS, type OptionWords, optionsField } from './options.js';
import { loadedDrivers } from './source.js';
import { driverOf } from './types/fuse/rules.js';
import { mounterOf } from './types/mounters.js';
import { mountsInUserNamespace } from './types/traits.js';

/** The options of `canMount`. */
export interface CanMountOptions extends CallOptions {
  /** The mount's option words. Some need more of the host: `vers=3`, `sec=krb5`, `loop`. */
  options?: OptionWords | undefined;
}

/** What `canMount` found. */
export interface Mountability {
  ok: boolean;
  missing: Missing[];
}

// A driver that was loaded once is still there, or can be loaded again.
const seenDrivers = new Set<string>();

function isLoaded(driver: string): boolean {
  if (!seenDrivers.has(driver) && loadedDrivers().has(driver)) seenDrivers.add(driver);
  return seenDrivers.has(driver);
}

function lackOfPrivilege(driver: string | undefined): Missing[] {
  const forbidden = hasSysAdmin() ? forbiddenSyscalls('mount') : [];
  if (forbidden.length > 0) return forbidden;
  const needsRealRoot = driver !== undefined && !mountsInUserNamespace(driver) && inUserNamespace();
  const hint =
    missingPrivilege() ??
    (needsRealRoot &&
      `only root outside any user namespace can mount ${driver}; mount it on the host and bind it in`);
  return hint ? [{ kind: 'capability', name: 'CAP_SYS_ADMIN', hint }] : [];
}

async function lacksOfType(intent: Intent, limits: CallOptions): Promise<Missing[]> {
  const { fstype, options } = intent;
  if (options.bind || fstype === 'auto' || fstype === 'none') return lackOfPrivilege(undefined);
  const driver = driverOf(fstype);
  const hasDriver = isLoaded(driver);
  if (hasDriver && !mounterOf(fstype, options) && !options.loop.forced)
    return lackOfPrivilege(driver);
  const loading = import('./needs/find.js');
  const { findNeeds } = await within(loading, `checking for ${fstype}`, limits);
  return [...(await findNeeds(intent, driver, hasDriver, limits)), ...lackOfPrivilege(driver)];
}

/** Of a list of types, one that can be mounted is enough. */
export async function findMissing(intent: Intent, limits: CallOptions): Promise<Missing[]> {
  const all = new Map<string, Missing>();
  for (const fstype of intent.fstype.split(',')) {
    const missing = await lacksOfType({ ...intent, fstype }, limits);
    if (missing.length === 0) return [];
    for (const one of missing) all.set(one.name, one);
  }
  return [...all.values()];
}

const fields: Fields<{ options: MountOptions } & CallOptions> = {
  options: withDefault(optionsField, NO_OPTIONS),
  ...callFields,
};

/**
 * Checks that this host has the driver, helper, service and privilege needed to mount `fstype`. It
 * mounts nothing and asks no server.
 */
export async function canMount(
  fstype: string,
  options: CanMountOptions = {},
): Promise<Mountability> {
  if (!/^[\w.+-]+(,[\w.+-]+)*$/.test(text(fstype, 'fstype'))) {
    throw expected('fstype', 'a type of filesystem, such as nfs', fstype);
  }
  const checked = readFields(options, fields);
  const missing = await findMissing(
    { fstype, options: checked.options },
    new Deadline(checked, options),
  );
  return { ok: missing.length === 0, missing };
}

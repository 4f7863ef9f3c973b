import { HostStateError } from '../base/errors.js';
import { absolutePath, expected, type Field, optional, text, withDefault } from '../base/fields.js';
import { now, within } from '../base/limits.js';
import { cleanPath } from '../base/paths.js';
import type {
  CommonFields,
  Plan,
  State,
  StateContext,
  StateDefinition,
  Step,
} from '../engine/state.js';
import {
  DATABASE_FILES,
  type Package,
  type PackageDatabase,
  packagesNamed,
  readPackageDatabase,
} from '../fs/package-db.js';
import { meetsRule, parseVersionRules } from '../fs/package-versions.js';
import { defineState } from './define.js';
import { watchAll, watchEntry } from './watching/index.js';

/** The fields of `packageInstalled`. */
export interface PackageInstalledFields extends CommonFields {
  /** A package, or one that others provide. dpkg also takes `name:architecture`, and rpm `name.architecture`. */
  name: string;
  /** `2.6.2-4`, `2.6.*`, or comparisons such as `>=2.6, <3`. Any version by default. */
  version?: string | undefined;
  /** Where the system is whose database is read. `/` by default. */
  root?: string | undefined;
}

interface Wanted {
  name: string;
  version: string | undefined;
  root: string;
}

// The name ends up in a command that someone may paste into a shell.
const packageName: Field<string> = (value, name) => {
  if (/^\w[\w.+:@/-]*$/.test(text(value, name))) return value as string;
  throw expected(name, 'the name of a package', value);
};

const versionRules: Field<string> = (value, name) => {
  if (parseVersionRules(text(value, name))) return value as string;
  throw expected(name, 'a version such as 2.6.2-4, 2.6.* or >=2.6', value);
};

interface Reading {
  startedAt: number;
  database: Promise<PackageDatabase | undefined>;
}

// States that look at the same moment share one reading.
function observe({ root }: Wanted, context: StateContext): Reading['database'] {
  const readings = context.shared('package databases', () => new Map<string, Reading>());
  let reading = readings.get(root);
  if (!reading || reading.startedAt < context.since) {
    reading = { startedAt: now(), database: readPackageDatabase(root, context.limits) };
    readings.set(root, reading);
    const forget = (): unknown => readings.get(root) === reading && readings.delete(root);
    reading.database.then(forget, forget);
  }
  return within(reading.database, 'reading the package database', context.limits);
}

function commandsOf({
  manager,
  packages,
}: PackageDatabase): Record<'install' | 'remove' | 'purge', string> {
  if (manager === 'apk') return { install: 'apk add', remove: 'apk del', purge: 'apk del' };
  if (manager === 'dpkg')
    return { install: 'apt-get install', remove: 'apt-get remove', purge: 'apt-get purge' };
  const tool =
    ['zypper', 'dnf', 'microdnf', 'tdnf', 'yum'].find((one) =>
      packages.some(({ name }) => name === one),
    ) ?? 'dnf';
  return { install: `${tool} install`, remove: `${tool} remove`, purge: `${tool} remove` };
}

/** One version of a package, as rpm's tools take it: the architecture comes last. */
function rpmSpec(database: PackageDatabase, name: string, version: string): string {
  const [known] = packagesNamed(database, name);
  return `${known?.name ?? name}-${version}${known ? name.slice(known.name.length) : ''}`;
}

function installCommand(database: PackageDatabase, { name, version = '' }: Wanted): string {
  const isExact = /^\d[\w.+~^:]*-[\w.+~^-]+$/.test(version);
  const command = commandsOf(database).install;
  if (!isExact) return `${command} ${name}`;
  if (database.manager !== 'rpm') return `${command} ${name}=${version}`;
  return `${command} ${rpmSpec(database, name, version)}`;
}

function whyNot(wanted: Wanted, database: PackageDatabase, candidates: Package[]): HostStateError {
  const { name, version } = wanted;
  const install = `Run \`${installCommand(database, wanted)}\``;
  const installed = candidates.find(({ status }) => status === 'installed');
  if (installed) {
    const message = `${name} ${installed.version} is installed where ${version} is declared. ${install}`;
    return new HostStateError('ERR_PACKAGE_VERSION', message);
  }
  const partial = candidates.find(({ status }) => !/^(not-installed|config-files)$/.test(status));
  if (!partial) {
    return new HostStateError('ERR_PACKAGE_MISSING', `${name} is not installed. ${install}`);
  }
  const repair = {
    broken: `apk fix ${name}`,
    'half-installed': `apt-get install --reinstall ${name}`,
  };
  const command = repair[partial.status as keyof typeof repair] ?? 'dpkg --configure -a';
  const message = `${name} is not fully installed: it is ${partial.status}. Run \`${command}\``;
  // The package manager may be at work on it right now.
  return new HostStateError('ERR_PACKAGE_MISSING', message, { retryable: true });
}

function requireDatabase(
  { name, root }: Wanted,
  database: PackageDatabase | undefined,
  what: string,
): PackageDatabase {
  if (database) return database;
  const where = root === '/' ? 'this host' : root;
  const message = `can't verify that ${name} is ${what}: ${where} has no database of dpkg, apk or rpm`;
  throw new HostStateError('ERR_CANNOT_VERIFY', message);
}

function plan(wanted: Wanted, observed: PackageDatabase | undefined): Plan {
  const { name, version } = wanted;
  const database = requireDatabase(wanted, observed, 'installed');
  const { manager, packages } = database;
  const candidates = packagesNamed(database, name);
  const rules = (version && parseVersionRules(version)) || [];
  const found = candidates.find(
    (one) =>
      one.status === 'installed' && rules.every((rule) => meetsRule(manager, one.version, rule)),
  );
  if (found) return { steps: [], comment: `${found.version} is installed` };
  const provider = packages.find(
    (one) => one.status === 'installed' && one.provides.includes(name),
  );
  if (!provider) throw whyNot(wanted, database, candidates);
  const comment = `${provider.name} ${provider.version} provides it`;
  if (version === undefined) return { steps: [], comment };
  if (candidates.length > 0) throw whyNot(wanted, database, candidates);
  const message = `${name} is not installed under that name: ${comment}, and a virtual package's version is not compared. Declare ${provider.name}, or no version`;
  throw new HostStateError('ERR_PACKAGE_MISSING', message);
}

function planRemoval(wanted: Wanted, observed: PackageDatabase | undefined, purged: boolean): Plan {
  const { name, version } = wanted;
  const database = requireDatabase(wanted, observed, 'removed');
  const rules = (version && parseVersionRules(version)) || [];
  const left = packagesNamed(database, name).find(
    (one) =>
      one.status !== 'not-installed' &&
      (purged || one.status !== 'config-files') &&
      rules.every((rule) => meetsRule(database.manager, one.version, rule)),
  );
  if (!left) return { steps: [] };
  const command = commandsOf(database)[purged ? 'purge' : 'remove'];
  const found = left.status === 'config-files' ? 'has left its configuration' : 'is installed';
  // rpm keeps several kernels, and the bare name would remove them all.
  const namesVersion =
    database.manager === 'rpm' && version !== undefined && /^[\w.+~^:-]+$/.test(left.version);
  const target = namesVersion ? rpmSpec(database, name, left.version) : name;
  throw new HostStateError(
    'ERR_PACKAGE_PRESENT',
    `${name} ${left.version} ${found}. Run \`${command} ${target}\``,
  );
}

const verifying: Omit<StateDefinition<Wanted, PackageDatabase | undefined>, 'kind' | 'plan'> = {
  fields: {
    name: packageName,
    version: optional(versionRules),
    root: withDefault(absolutePath, '/'),
  },
  observe,
  act() {},
  watch: ({ root }, context) =>
    watchAll(...DATABASE_FILES.map((path) => watchEntry(cleanPath(`${root}/${path}`), context))),
};

type Declare = (fields: PackageInstalledFields) => State;

function verifier(kind: string, judge: typeof plan): Declare {
  return defineState<Wanted, PackageDatabase | undefined, Step, PackageInstalledFields>({
    ...verifying,
    kind,
    plan: judge,
  });
}

/** Verifies, from the database of dpkg, apk or rpm, that a package is installed. It installs nothing. */
export const packageInstalled: (fields: PackageInstalledFields) => State = verifier(
  'packageInstalled',
  plan,
);
export const packageRemoved: Declare = verifier('packageRemoved', (wanted, found) =>
  planRemoval(wanted, found, false),
);
export const packagePurged: Declare = verifier('packagePurged', (wanted, found) =>
  planRemoval(wanted, found, true),
);

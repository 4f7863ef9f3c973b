// What the databases of dpkg, apk and rpm say is installed.
import type { CallOptions } from '../base/limits.js';
import { cleanPath } from '../base/paths.js';
import { compareVersions, type PackageManager } from './package-versions.js';
import { RPM_FILES, readRpm } from './rpm-db.js';
import { readMatching, readTextFile } from './text-files.js';

export interface Package {
  name: string;
  version: string;
  architecture: string;
  /** `installed`, or the manager's word for what it is instead, such as `half-configured`. */
  status: string;
  /** The virtual packages that it stands in for. */
  provides: string[];
}

export interface PackageDatabase {
  manager: PackageManager;
  packages: Package[];
}

/** The packages of this name, which may have an architecture: `bash:amd64`, or for rpm `bash.x86_64`. */
export function packagesNamed({ manager, packages }: PackageDatabase, wanted: string): Package[] {
  const separator = manager === 'rpm' ? '.' : ':';
  return packages.filter(
    ({ name, architecture }) => name === wanted || name + separator + architecture === wanted,
  );
}

/** As Salt's `pkg.version`: empty if there is none, and for rpm's kernels all, oldest first. */
export function installedVersion(database: PackageDatabase, name: string): string {
  const versions = packagesNamed(database, name)
    .filter(({ status }) => status === 'installed')
    .map(({ version }) => version);
  if (database.manager !== 'rpm') return versions[0] ?? '';
  return [...new Set(versions)].sort((a, b) => compareVersions('rpm', a, b)).join();
}

const DPKG_DIRECTORY = 'var/lib/dpkg';
const APK_FILES = ['lib/apk/db/installed', 'usr/lib/apk/db/installed'];
/** The files that change when a package comes or goes, from the root of a system. */
export const DATABASE_FILES: readonly string[] = [
  `${DPKG_DIRECTORY}/status`,
  ...APK_FILES,
  ...RPM_FILES,
];

/** The blocks of a text, which blank lines separate, with the fields that `pattern` finds in each. */
function* blocksOf(text: string, pattern: RegExp): Generator<Map<string, string>> {
  for (const block of text.split(/\n[ \t\r]*\n/)) {
    const fields = new Map<string, string>();
    for (const [, key = '', value = ''] of block.matchAll(pattern)) fields.set(key, value.trim());
    yield fields;
  }
}

const DPKG_FIELD =
  /(?:^|\n)(Package|Status|Version|Architecture|Provides):([^\n]*(?:\n[ \t][^\n]*)*)/g;

function dpkgStatus(field = 'install ok installed'): string {
  const [, flag, status = 'not-installed'] = field.split(/\s+/);
  if (flag === 'reinstreq') return 'half-installed';
  // dpkg lets such a package satisfy a dependency: it is configured, and only owes a trigger.
  return status === 'triggers-pending' ? 'installed' : status;
}

/** The format of /var/lib/dpkg/status. Images without dpkg itself leave `Status` out. */
export function parseDpkgStatus(text: string): Package[] {
  return [...blocksOf(text, DPKG_FIELD)].flatMap((fields) => {
    const name = fields.get('Package');
    if (!name) return [];
    return {
      name,
      version: fields.get('Version') ?? '',
      architecture: fields.get('Architecture') ?? '',
      status: dpkgStatus(fields.get('Status')),
      provides: (fields.get('Provides') ?? '')
        .split(',')
        .flatMap((one) => /[^\s(]+/.exec(one) ?? []),
    };
  });
}

const APK_FIELD = /(?:^|\n)([PVApf]):([^\n]*)/g;

/** The format of /lib/apk/db/installed. */
export function parseApkInstalled(text: string): Package[] {
  return [...blocksOf(text, APK_FIELD)].flatMap((fields) => {
    const name = fields.get('P');
    if (!name) return [];
    return {
      name,
      version: fields.get('V') ?? '',
      architecture: fields.get('A') ?? '',
      // `f` lists what went wrong: f for its files, s for a script.
      status: /[fs]/.test(fields.get('f') ?? '') ? 'broken' : 'installed',
      provides: (fields.get('p') ?? '').split(/\s+/).flatMap((one) => /^[^=<>~]+/.exec(one) ?? []),
    };
  });
}

function parseRpmLine(line: string): Package {
  const [name = '', version = '', architecture = '', ...provides] = line.split('\t');
  return { name, version: version.replace(/^0:/, ''), architecture, status: 'installed', provides };
}

async function readDpkg(directory: string, limits: CallOptions): Promise<Package[]> {
  // dpkg folds its journal into `status` before it deletes it, so this order misses nothing.
  const journal = await readMatching(`${directory}/updates`, /^\d+$/, limits);
  const separate = await readMatching(`${directory}/status.d`, /(?<!\.md5sums)$/, limits);
  const status = (await readTextFile(`${directory}/status`, limits)) ?? '';
  const latest = new Map<string, Package>();
  for (const one of [...separate, status, ...journal].flatMap(parseDpkgStatus)) {
    latest.set(`${one.name}:${one.architecture}`, one);
  }
  return [...latest.values()];
}

/** The database of the system at `root`. An empty one, left by a foreign tool, does not count. */
export async function readPackageDatabase(
  root: string,
  limits: CallOptions,
): Promise<PackageDatabase | undefined> {
  const packages = await readDpkg(cleanPath(`${root}/${DPKG_DIRECTORY}`), limits);
  if (packages.length > 0) return { manager: 'dpkg', packages };
  for (const path of APK_FILES) {
    const installed = parseApkInstalled(
      (await readTextFile(cleanPath(`${root}/${path}`), limits)) ?? '',
    );
    if (installed.length > 0) return { manager: 'apk', packages: installed };
  }
  const rpms = (await readRpm(root, limits)).map(parseRpmLine);
  return rpms.length > 0 ? { manager: 'rpm', packages: rpms } : undefined;
}

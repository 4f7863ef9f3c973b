// The package states against databases that rpm made.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { apply, keep, openHost, packageInstalled } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { afterAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { compareVersions } from '../../src/fs/package-versions.js';
import { needsPrograms, projectRoot, scratch, sh } from '../beds/kernel.js';
import { withLibraries } from '../beds/libraries.js';
import { runs, seed } from '../beds/seeds.js';

const PACKAGES = [
  ['nfs-utils', 'Epoch: 1\nVersion: 2.5.4\nRelease: 20.el9\nProvides: nfs-server = 2'],
  ['kernel', 'Version: 5.14.0\nRelease: 70.el9'],
  ['kernel', 'Version: 5.14.0\nRelease: 362.el9'],
  ['python3.11', 'Epoch: 0\nVersion: 3.11~rc1^git2\nRelease: 1'],
  ['late', 'Version: 1\nRelease: 1'],
];

const built = mkdtempSync(`${tmpdir()}/rpms-`);
afterAll(() => rmSync(built, { recursive: true }));

beforeEach((context) => {
  needsPrograms(context, 'rpm', 'rpmbuild');
  if (readdirSync(built).length > 0) return;
  for (const [index, [name, fields]] of PACKAGES.entries()) {
    const rest = 'Summary: s\nLicense: MIT\nBuildArch: noarch\n%description\n%files\n';
    writeFileSync(`${built}/${index}.spec`, `Name: ${name}\n${fields}\n${rest}`);
  }
  sh('HOME=$1 rpmbuild -bb --nodeps -D "_topdir $1" -D "_tmppath $1" "$1"/*.spec', built);
});

/** Runs rpm on one database. A word of `command` may be a glob of the packages' files. */
const rpm = (directory, command) =>
  sh(
    `cd "$1/RPMS/noarch"; HOME=$1 rpm --dbpath "$2" --nodeps --justdb ${command}`,
    built,
    directory,
  );

function system({ directory = 'var/lib/rpm', root = scratch() } = {}) {
  const database = `${root}/${directory}`;
  rpm(database, '-i nfs* kernel* python*');
  return { root, database };
}

async function verify(fields, options) {
  const [{ error, comment }] = (await apply([packageInstalled(fields)], options)).results;
  return error ? `${error.code}: ${error.message}` : comment;
}

describe('packageInstalled', () => {
  test('finds packages by name, architecture, version and what they provide', async () => {
    const { root } = system();
    const rows = [
      ['nfs-utils', undefined, '1:2.5.4-20.el9 is installed'],
      ['nfs-utils.noarch', '2.5.4', '1:2.5.4-20.el9 is installed'],
      ['nfs-utils', '>=1:2.5.4-3.el9, <1:2.5.10', '1:2.5.4-20.el9 is installed'],
      ['nfs-server', undefined, 'nfs-utils 1:2.5.4-20.el9 provides it'],
      ['nfs-server', '2', /^ERR_PACKAGE_MISSING: .*provides it.*Declare nfs-utils, or no version/],
      ['kernel', '5.14.0-70.el9', '5.14.0-70.el9 is installed'],
      ['kernel', '>5.14.0-70.el9', '5.14.0-362.el9 is installed'],
      ['python3.11', '>3.11~rc1^git1, <3.11', '3.11~rc1^git2-1 is installed'],
      ['nfs-utils.x86_64', undefined, /^ERR_PACKAGE_MISSING/],
      ['late', undefined, /^ERR_PACKAGE_MISSING: late is not installed. Run `dnf install late`/],
      ['kernel.noarch', '6-1', /^ERR_PACKAGE_VERSION: .*`dnf install kernel-6-1.noarch`/],
    ];
    for (const [name, version, said] of rows)
      expect(await verify({ name, version, root })).toMatch(said);
  });

  test.for(['usr/lib/sysimage/rpm', 'var/lib/rpm'])(
    'reads %s, and leaves it as it is',
    async (directory) => {
      const { root, database } = system({ directory });
      // SQLite's readers note themselves in that one file.
      const contents = () => sh('cd "$1"; ls -A; md5sum $(ls | grep -v shm$)', database);
      const before = contents();
      expect(await verify({ name: 'kernel', root })).toMatch(/^5\.14\.0-\d+\.el9 is installed/);
      expect(contents()).toBe(before);
    },
  );

  test('reads a read-only root, and the system of a host', async () => {
    const { root } = system();
    const host = await openHost({ root });
    onTestFinished(() => host.close());
    expect(await verify({ name: 'nfs-utils' }, { host })).toBe('1:2.5.4-20.el9 is installed');
    sh('mount -o remount,ro "$1"', root);
    expect(await verify({ name: 'nfs-utils', root })).toBe('1:2.5.4-20.el9 is installed');
  });

  test('keeps apart the roots that it reads at once', async () => {
    const systems = [system(), system(), system(), system()];
    for (const index of [1, 3]) rpm(systems[index].database, '-i late*');
    const said = await Promise.all(systems.map(({ root }) => verify({ name: 'late', root })));
    expect(said.map((one) => one === '1-1 is installed')).toEqual([false, true, false, true]);
  });

  test.for([
    ['overwritten', 'yes | head -c 8192 >rpmdb.sqlite'],
    ['cut short', 'truncate -s 20480 rpmdb.sqlite'],
  ])('does not call a package missing when the database is %s', async ([, damage]) => {
    const { root, database } = system();
    sh(`cd "$1"; ${damage}`, database);
    expect(await verify({ name: 'late', root })).toMatch(
      /^ERR_CANNOT_VERIFY: can't read .*rpmdb\.sqlite: \S/,
    );
  });

  // Debian's librpm is built without the first, and only reads the second.
  test.for(['Packages.db', 'Packages'])(
    'makes no database beside a %s that it cannot read',
    async (name) => {
      const root = scratch();
      sh('mkdir -p "$1/var/lib/rpm"; yes | head -c 8192 >"$1/var/lib/rpm/$2"', root, name);
      expect(await verify({ name: 'late', root })).toMatch(/^ERR_CANNOT_VERIFY: can't read /);
      expect(readdirSync(`${root}/var/lib/rpm`)).toEqual([name]);
    },
  );

  test('does not let librpm write through a symlink in another root', async () => {
    const { root, database } = system();
    sh('ln -s "$1/precious" "$2/__db.002"', scratch(), database);
    expect(await verify({ name: 'kernel', root })).toMatch(
      /^ERR_CANNOT_VERIFY: .*002 is a symlink/,
    );
  });

  test('takes an odd root as it is, and refuses one that rpm would expand', async () => {
    const top = scratch();
    const { root } = system({ root: `${top}/a b\\é$(x){y}:?#` });
    expect(await verify({ name: 'nfs-utils', root })).toBe('1:2.5.4-20.el9 is installed');
    sh('mv "$1" "$2"', root, `${top}/%{nil}`);
    expect(await verify({ name: 'nfs-utils', root: `${top}/%{nil}` })).toMatch(
      /^ERR_CANNOT_VERIFY: .*for a macro/,
    );
  });

  test('names the package where there is no librpm', () => {
    const { root } = system();
    const hidden = Object.fromEntries([8, 9, 10].map((n) => [`librpm.so.${n}`, null]));
    const script = `import { apply, packageInstalled } from 'hoststate';
      const { results } = await apply([packageInstalled({ name: 'kernel', root: '${root}' })]);
      console.log(results[0].error.code, results[0].error.message);`;
    const options = { cwd: projectRoot, env: withLibraries(scratch(), hidden), encoding: 'utf8' };
    expect(execFileSync(process.execPath, ['--input-type=module', '-e', script], options)).toMatch(
      /^ERR_CANNOT_VERIFY .*librpm.*Install the package rpm/,
    );
  });

  test('under keep, sees a package come and go', async () => {
    const { root, database } = system();
    const statuses = [];
    const keeper = await keep([packageInstalled({ name: 'late', root })], {
      onResult: ({ status }) => statuses.push(status),
    });
    onTestFinished(() => keeper.close());
    expect(statuses.at(-1)).toBe('failed');
    for (const [command, status] of [
      ['-i late*', 'unchanged'],
      ['-e late', 'failed'],
    ]) {
      rpm(database, command);
      await expect.poll(() => statuses.at(-1), { timeout: 60_000 }).toBe(status);
    }
  });
});

test("Salt's package states and functions read it", async () => {
  const { root } = system();
  mkdirSync(`${root}/etc`);
  writeFileSync(`${root}/etc/os-release`, 'ID=rocky\nVERSION_ID=9.3\n');
  const file = `${scratch()}/a.sls`;
  writeFileSync(
    file,
    `nfs-utils: pkg.installed
late: pkg.removed
kernel: pkg.purged
"{{ salt['pkg.version']('kernel') }} {{ salt['pkg.version_cmp']('1.a', '1.1') }}": test.nop
`,
  );
  const host = await openHost({ root });
  onTestFinished(() => host.close());
  const { results } = await apply(await loadStates(file, { host }), { host });
  expect(results.map(({ status, error }) => error?.message ?? status)).toEqual([
    'unchanged',
    'unchanged',
    expect.stringMatching(/is installed. Run `dnf remove kernel`/),
    'unchanged',
  ]);
  expect(results[3].id).toContain('5.14.0-70.el9,5.14.0-362.el9 -1');
});

test('the command for removing one version leaves the others', async () => {
  const { root, database } = system();
  const file = `${scratch()}/a.sls`;
  writeFileSync(file, 'kernel.noarch:\n  pkg.removed:\n    - version: "<5.14.0-100"\n');
  const host = await openHost({ root });
  onTestFinished(() => host.close());
  const { results } = await apply(await loadStates(file), { host });
  const [, target] = /`dnf remove (.*)`/.exec(results[0].error.message);
  rpm(database, `-e --allmatches ${target}`);
  expect(sh('rpm --dbpath "$1" -q kernel', database)).toBe('kernel-5.14.0-362.el9.noarch\n');
});

test('versions are in the order that rpm gives them', () => {
  const version = fc.stringMatching(/^([012]:)?[01a][0019aZ._+~^]{0,5}(-[019a._~^]{1,3})?$/);
  const near = fc.tuple(version, fc.stringMatching(/^[01a._~^]{1,2}$/)).map(([a, b]) => [a, a + b]);
  const pairs = fc.sample(fc.oneof(fc.tuple(version, version), near), {
    seed,
    numRuns: runs(3000),
  });
  const file = `${scratch()}/pairs`;
  writeFileSync(file, pairs.map((pair) => `${pair.join(' ')}\n`).join(''));
  const lua = `for line in io.lines('${file}') do print(rpm.vercmp(line:match('(.*) (.*)')) .. ' ') end`;
  const orders = sh('rpm --eval "$1"', `%{lua: ${lua}}`).trim().split(/\s+/);
  expect(pairs.map(([a, b]) => `${a} ${b} ${compareVersions('rpm', a, b)}`)).toEqual(
    pairs.map(([a, b], index) => `${a} ${b} ${orders[index]}`),
  );
});

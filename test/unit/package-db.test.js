import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import fc from 'fast-check';
import { apply, keep, packageInstalled } from 'hoststate';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parseApkInstalled, parseDpkgStatus } from '../../src/fs/package-db.js';
import { compareVersions, meetsRule, parseVersionRules } from '../../src/fs/package-versions.js';
import { needsPrograms } from '../beds/kernel.js';
import { runs, seed } from '../beds/seeds.js';

const sampling = { seed, numRuns: runs(200) };

function system(files) {
  const root = mkdtempSync(`${tmpdir()}/packages-`);
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(`${root}/${path}`), { recursive: true });
    writeFileSync(`${root}/${path}`, text);
  }
  return root;
}

const stanza = (name, version, status = 'install ok installed', more = '') =>
  `Package: ${name}\nStatus: ${status}\nArchitecture: amd64\nVersion: ${version}\n${more}\n`;

const verify = async (fields) => (await apply([packageInstalled(fields)])).results[0];

describe('packageInstalled with dpkg', () => {
  const status = [
    stanza(
      'nfs-common',
      '1:2.6.2-4+deb12u1',
      'hold ok installed',
      'Provides: nfs-client (= 1), x\n',
    ),
    stanza('removed', '1-1', 'deinstall ok config-files'),
    stanza('unpacked', '1-1', 'install ok unpacked', 'Provides: not-yet\n'),
    stanza('torn', '1-1', 'install reinstreq installed'),
    stanza('triggered', '1-1', 'install ok triggers-pending'),
    stanza('liar', '1-1', 'install ok installed', 'Description: x\n .\n Package: ghost\n'),
  ].join('');

  it.for([
    [{ name: 'nfs-common' }, '1:2.6.2-4+deb12u1 is installed'],
    [{ name: 'nfs-common:amd64', version: '>=2.6, <3' }, '1:2.6.2-4+deb12u1 is installed'],
    [{ name: 'nfs-client' }, 'nfs-common 1:2.6.2-4+deb12u1 provides it'],
    [{ name: 'triggered' }, '1-1 is installed'],
  ])('accepts %j', async ([fields, comment]) => {
    const root = system({ 'var/lib/dpkg/status': status });
    expect(await verify({ ...fields, root })).toMatchObject({ status: 'unchanged', comment });
  });

  it.for([
    [{ name: 'nfs' }, 'MISSING', 'nfs is not installed. Run `apt-get install nfs`'],
    [{ name: 'ghost' }, 'MISSING', 'is not installed'],
    [{ name: 'removed' }, 'MISSING', 'Run `apt-get install removed`'],
    [{ name: 'not-yet' }, 'MISSING', 'is not installed'],
    [{ name: 'nfs-client', version: '1' }, 'MISSING', 'is not installed'],
    [{ name: 'nfs-common:i386' }, 'MISSING', '`apt-get install nfs-common:i386`'],
    [{ name: 'unpacked' }, 'MISSING', 'it is unpacked. Run `dpkg --configure -a`'],
    [{ name: 'torn' }, 'MISSING', '`apt-get install --reinstall torn`'],
    [{ name: 'nfs-common', version: '1:2.8-1' }, 'VERSION', '`apt-get install nfs-common=1:2.8-1`'],
    [{ name: 'nfs-common', version: '>=2, <2.6' }, 'VERSION', '`apt-get install nfs-common`'],
  ])('fails %j', async ([fields, code, message]) => {
    const { error } = await verify({ ...fields, root: system({ 'var/lib/dpkg/status': status }) });
    expect(error.code).toBe(`ERR_PACKAGE_${code}`);
    expect(error.message).toContain(message);
  });

  it("lets dpkg's journal win over its status file", async () => {
    const root = system({
      'var/lib/dpkg/status': stanza('a', '1') + stanza('b', '1'),
      'var/lib/dpkg/updates/0000': stanza('a', '2', 'install ok unpacked'),
      'var/lib/dpkg/updates/0001': stanza('a', '2'),
      'var/lib/dpkg/updates/tmp.i': stanza('b', '1', 'purge ok not-installed'),
    });
    expect((await verify({ name: 'a', root })).comment).toBe('2 is installed');
    expect((await verify({ name: 'b', root })).comment).toBe('1 is installed');
  });

  it('reads an image that keeps one file a package', async () => {
    const root = system({ 'var/lib/dpkg/status.d/a': 'Package: a\nVersion: 3\n' });
    expect((await verify({ name: 'a', root })).comment).toBe('3 is installed');
  });

  it('agrees with dpkg-query on this host', async (context) => {
    needsPrograms(context, 'dpkg-query');
    // A copy, since a package may be being installed right now.
    const root = system({ 'var/lib/dpkg/status': readFileSync('/var/lib/dpkg/status') });
    const format = ['Package', 'Architecture', 'Version', 'db:Status-Status']
      .map((field) => `\${${field}}`)
      .join(' ');
    const listed = spawnSync(
      'dpkg-query',
      [`--admindir=${root}/var/lib/dpkg`, '-Wf', `${format}\n`],
      { encoding: 'utf8' },
    )
      .stdout.split('\n')
      .map((line) => line.split(' '))
      .filter((fields) => fields[3] === 'installed');
    const states = listed.map(([name, architecture, version]) =>
      packageInstalled({ name: `${name}:${architecture}`, version, root }),
    );
    const { results } = await apply(states);
    expect(results.length).toBeGreaterThan(10);
    expect(results.filter(({ status }) => status !== 'unchanged')).toEqual([]);
  });
});

describe('packageInstalled elsewhere', () => {
  const installed =
    'C:Q1x=\nP:nfs-utils\nV:2.6.4-r1\nA:x86_64\np:cmd:mount.nfs=2.6.4-r1\nF:sbin\n\nP:bad\nV:1-r0\nf:s\n\n';

  it.for(['lib/apk/db/installed', 'usr/lib/apk/db/installed'])('reads %s', async (path) => {
    const root = system({ [path]: installed, 'var/lib/dpkg/status': '' });
    const comment = async (fields) => (await verify({ ...fields, root })).comment;
    expect(await comment({ name: 'nfs-utils', version: '2.6.4' })).toBe('2.6.4-r1 is installed');
    expect(await comment({ name: 'cmd:mount.nfs' })).toBe('nfs-utils 2.6.4-r1 provides it');
    expect(await comment({ name: 'cifs-utils' })).toContain('Run `apk add cifs-utils`');
    expect(await comment({ name: 'bad' })).toContain('Run `apk fix bad`');
  });

  it("says that it can't verify without a database", async () => {
    const { error } = await verify({ name: 'nfs-utils', root: system({ 'var/lib/rpm/x': '' }) });
    expect(error.code).toBe('ERR_CANNOT_VERIFY');
    expect(error.message).toMatch(/can't verify that nfs-utils is installed: .* no database of/);
  });

  it.for([
    { name: 'a; b' },
    { name: '-a' },
    { name: 'a', version: 'latest' },
    { name: 'a', version: '>1*' },
  ])('refuses %j', (fields) => expect(() => packageInstalled(fields)).toThrow(/must be/));
});

it('under keep, notices a package come and go', async () => {
  const root = system({ 'var/lib/dpkg/status': stanza('other', '1') });
  const statuses = [];
  const keeper = await keep([packageInstalled({ name: 'a', root })], {
    onResult: ({ status }) => statuses.push(status),
  });
  onTestFinished(() => keeper.close());
  expect(statuses.at(-1)).toBe('failed');
  for (const [name, status] of [
    ['a', 'unchanged'],
    ['other', 'failed'],
  ]) {
    writeFileSync(`${root}/var/lib/dpkg/status`, stanza(name, '1'));
    await expect.poll(() => statuses.at(-1), { timeout: 60_000 }).toBe(status);
  }
});

describe('versions', () => {
  const OLDEST_FIRST = {
    dpkg: '1~~ 1~ 1 1-1~b 1-1 1-1+b1 1-2 1-10 1a 1+ 1.0 1.2 1.10 2-a-1 1:0 2:0',
    apk: '1_alpha 1_beta2 1_rc1 1_rc2 1 1-r1 1-r10 1_git1 1_p1 1a 1b 1.05 1.1 1.2 1.10 2',
  };

  it.for(Object.entries(OLDEST_FIRST))('orders as %s does', ([manager, list]) => {
    const versions = list.split(' ');
    for (const [i, a] of versions.entries()) {
      for (const [j, b] of versions.entries()) {
        expect(compareVersions(manager, a, b), `${a} and ${b}`).toBe(Math.sign(i - j));
      }
    }
  });

  it('agrees with dpkg --compare-versions', (context) => {
    needsPrograms(context, 'dpkg');
    const version = fc.stringMatching(/^([01]:)?[01][019a.+~]{0,4}(-[019a.+~]{1,3})?$/);
    fc.assert(
      fc.property(version, version, (a, b) => {
        const operator = ['lt', 'eq', 'gt'][compareVersions('dpkg', a, b) + 1];
        expect(spawnSync('dpkg', ['--compare-versions', a, operator, b]).status).toBe(0);
      }),
      { seed, numRuns: runs(100) },
    );
  });

  it.for([
    ['1:2.6.2-4', true],
    ['2.6.2-4', true],
    ['2.6.2', true],
    ['==2.6.2', true],
    ['2.6.*', true],
    ['*', true],
    ['<=2.6.2', true],
    ['>=2.6.2', true],
    ['>2.6.2-3', true],
    ['!=2.5', true],
    ['!=2.7', true],
    ['!=2.6.*', false],
    ['>2.6.2', false],
    ['<2.6.2', false],
    ['2.6', false],
    ['2.6.2-3', false],
    ['2:2.6.2-4', false],
    ['2.7*', false],
  ])('1:2.6.2-4 against %s is %s', ([declared, met]) => {
    expect(meetsRule('dpkg', '1:2.6.2-4', parseVersionRules(declared)[0])).toBe(met);
  });
});

describe('the parsers', () => {
  const word = fc.stringMatching(/^[a-z0-9][a-z0-9.+-]{0,8}$/);
  const prose = fc.oneof(
    fc.stringMatching(/^[!-~][ -~]{0,20}$/),
    fc.constantFrom('Package: x', 'P:x'),
  );
  const packages = fc.array(
    fc.tuple(
      fc.record({
        name: word,
        version: word,
        architecture: word,
        status: fc.constant('installed'),
        provides: fc.array(word, { maxLength: 3 }),
      }),
      prose,
      fc.nat(4),
    ),
  );
  const FORMATS = {
    dpkg: [
      parseDpkgStatus,
      (one, note) => [
        `Package: ${one.name}`,
        `Description: ${note}\n ${note}\n .`,
        `Version: ${one.version}\nConfig-Version: 0`,
        `Architecture:\t${one.architecture} `,
        `Provides: ${one.provides.map((name) => `${name} (= 1)`).join(',\n ')}`,
      ],
    ],
    apk: [
      parseApkInstalled,
      (one, note) => [
        `P:${one.name}`,
        `T:${note}`,
        `V:${one.version}`,
        `A:${one.architecture}`,
        `p:${one.provides.map((name) => `${name}=1`).join(' ')}`,
      ],
    ],
  };

  it.for(Object.entries(FORMATS))('read what %s writes, in any order', ([, [parse, write]]) => {
    fc.assert(
      fc.property(packages, (list) => {
        const blocks = list.map(([one, note, turn]) => {
          const lines = write(one, note);
          return [...lines.slice(turn), ...lines.slice(0, turn)].join('\n');
        });
        expect(parse(blocks.join('\n\n'))).toEqual(list.map(([one]) => one));
      }),
      sampling,
    );
  });

  it('give only named packages for any text', () => {
    const piece = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.constantFrom('\n', 'Package:', 'P:', 'Status:', ' '),
    );
    fc.assert(
      fc.property(fc.array(piece), (pieces) => {
        const found = [parseDpkgStatus, parseApkInstalled].flatMap((parse) =>
          parse(pieces.join('')),
        );
        expect(found.filter(({ name }) => name.trim() === '')).toEqual([]);
      }),
      sampling,
    );
  });
});

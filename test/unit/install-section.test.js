// test/systemd/enablement.test.js has systemctl judge the usual cases; these are the odd ones.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readInstall } from '../../src/systemd/install-section.js';
import { mountUnitOf } from '../../src/systemd/unit-name.js';

const read = (unit, lines, version = 257) => readInstall(unit, [`[Install]\n${lines}`], version);

test('only [Install] counts, with any line ending, and a section ends with its file', () => {
  const texts = [
    '[Unit]\r\nWantedBy=no.target\r\n[Install]\r\nWantedBy=a.target \\',
    'WantedBy=b.target',
  ];
  expect(readInstall('u.service', texts, 252).dependencies).toEqual(['a.target.wants/u.service']);
});

test('an empty value resets a list, but not Also=', () => {
  const { aliases, also } = read('u.service', 'Alias=a.service\nAlias=\nAlso=b.socket\nAlso=');
  expect([aliases, also]).toEqual([[], ['b.socket']]);
});

test.each([
  ['u.service', 'u.service a.socket a@.service a.service', ['a.service']],
  ['u@x.service', 'a.service a@y.service b@x.service c@.service', ['b@x.service', 'c@x.service']],
  ['u@.service', 'a.service a@.service', ['a@.service']],
  ['u.mount', 'a.mount', []],
])('%s has only the aliases that systemd allows of %s', (unit, words, expected) => {
  expect(read(unit, `Alias=${words}`).aliases).toEqual(expected);
});

test('specifiers are expanded, and one that is not known is reported', () => {
  const install = read('a-b@x.y.service', 'WantedBy=%p.target %j-%i.target %N.timer %m.target');
  expect(install.dependencies.map((link) => link.replace(/\.wants.*/, ''))).toEqual([
    'a-b.target',
    'b-x.y.target',
    'a-b@x.y.timer',
  ]);
  expect(install.unresolved).toEqual(['WantedBy=%m.target']);
});

test('a template without an instance can be linked only to another', () => {
  expect(read('u@.service', 'WantedBy=a@.target')).toMatchObject({
    dependencies: ['a@.target.wants/u@.service'],
    needsInstance: false,
  });
  const needsInstance = (version) =>
    read('u@.service', 'WantedBy=a@.target', version).needsInstance;
  expect([248, 249].map(needsInstance)).toEqual([true, false]);
  expect(read('u@.service', 'WantedBy=a.target').needsInstance).toBe(true);
});

test('no text gives a link outside the directory that links are made in', () => {
  const word = fc.string({
    unit: fc.constantFrom('a', '..', '/', '.wants', '.service', '%n', '@', '"', '\\', ' '),
  });
  const key = fc.constantFrom('WantedBy', 'Alias', 'Also', 'DefaultInstance');
  const lines = fc
    .array(fc.tuple(key, word))
    .map((all) => all.map((one) => one.join('=')).join('\n'));
  const holds = fc.property(fc.constantFrom('u.service', 'u@.service'), lines, (unit, text) => {
    const { dependencies, aliases } = read(unit, text);
    for (const link of dependencies) expect(link).toMatch(/^[^/]+\.wants\/(?!\.\.$)[^/]+$/);
    for (const alias of aliases) expect(alias).toMatch(/^[^/]+\.service$/);
  });
  fc.assert(holds, { seed: Number(process.env.SEED ?? 1), numRuns: 1000 });
});

test.each([
  ['/', '-.mount'],
  ['/srv/my-data/.a', 'srv-my\\x2ddata-.a.mount'],
  ['/.a b/é', '\\x2ea\\x20b-\\xc3\\xa9.mount'],
])('the mount at %s is %s', (path, name) => {
  expect(mountUnitOf(path)).toBe(name);
});

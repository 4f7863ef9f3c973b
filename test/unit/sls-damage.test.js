// Whatever is done to a file, loading it gives states or an error of ours with a line.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { loadStates } from 'hoststate/sls';
import { expect, test } from 'vitest';
import { FILTERS } from '../../src/sls/jinja/builtins.js';
import { DICT_METHODS, LIST_METHODS } from '../../src/sls/jinja/collection-methods.js';
import { saltFunctions } from '../../src/sls/jinja/salt-functions.js';
import { STRING_METHODS } from '../../src/sls/jinja/string-methods.js';
import { TESTS } from '../../src/sls/jinja/tests.js';
import { COMMON_ARGUMENTS, FUNCTIONS } from '../../src/sls/modules/table.js';
import { runs, seed } from '../beds/seeds.js';
import { fixtures, tree } from './sls-helpers.js';

const RUNS = runs(400);

/** Loads each text as `name`, and gives those that end in anything but states or a clear error. */
async function crashes(
  texts,
  root = tree({}),
  name = 'main.sls',
  load = () => loadStates('main', { root }),
) {
  const found = [];
  for (const text of texts) {
    writeFileSync(`${root}/${name}`, text);
    const error = await load().then(
      () => undefined,
      (thrown) => thrown,
    );
    const isClear =
      /^ERR_(INVALID|UNSUPPORTED)_STATE$/.test(error?.code) && /^\S+:\d+: /.test(error.message);
    if (error && !isClear)
      found.push(`${JSON.stringify(text.slice(0, 200))}: ${error.stack.slice(0, 300)}`);
  }
  return found;
}

test.each(['storage/init.sls', 'storage/map.jinja', 'pillar.sls'])(
  '%s with slips of the hand',
  async (name) => {
    const root = tree({});
    cpSync(`${fixtures}/formula`, root, { recursive: true });
    const original = readFileSync(`${root}/${name}`, 'utf8');
    const slip = fc.tuple(
      fc.nat(original.length),
      fc.nat(3),
      fc.constantFrom('', ...' \n\t:-,.#[]{}()%|~*&!\'"0é'),
    );
    const texts = fc
      .sample(fc.array(slip, { minLength: 1, maxLength: 2 }), {
        seed,
        numRuns: Math.ceil(RUNS / 4),
      })
      .map((slips) =>
        slips.reduce(
          (text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut),
          original,
        ),
      );
    const load = () => loadStates('storage', { root, pillar: `${root}/pillar.sls` });
    expect(await crashes(texts, root, name, load)).toEqual([]);
  },
);

test('every argument of every function, with every sort of value', async () => {
  const values = [
    '~',
    'None',
    'True',
    '0',
    '-1',
    '1.5',
    '1.0',
    '.inf',
    '9'.repeat(30),
    "''",
    'x',
    '/x',
    '"\\0"',
    '[]',
    '[~]',
    '[x, 1]',
    '[[]]',
    '{}',
    '{x: ~}',
    '[x: [y: 1]]',
  ];
  const call = fc.constantFrom(...FUNCTIONS).chain(([name, fun]) => {
    const names = [
      ...Object.keys({ ...fun.arguments, ...COMMON_ARGUMENTS }),
      'require',
      'watch_in',
      'use',
    ];
    const argument = fc
      .tuple(fc.constantFrom(...names), fc.constantFrom(...values))
      .map((pair) => pair.join(': '));
    const needed = ['device: t', 'fstype: tmpfs', 'fs_file: /x', 'fs_vfstype: xfs'];
    return fc
      .array(argument, { minLength: 1, maxLength: 2 })
      .map(
        (args) =>
          `${/^(pkg|service)/.test(name) ? 'x' : '/x'}:\n  ${name}: [${[...needed, ...args].join(', ')}]`,
      );
  });
  expect(await crashes(fc.sample(call, { seed, numRuns: RUNS * 2 }))).toEqual([]);
});

test('every filter, test, method and function, with every sort of value', async () => {
  const value = fc.constantFrom(
    ...`none true 0 -1 2 1.5 1e308*10 10**20 '' 'a' '%s{}' '\\ud800' [] [1,'a'] [[1,2]] () {} {'a':{}} nothing range`.split(
      ' ',
    ),
  );
  const args = fc.array(value, { maxLength: 3 }).map((list) => `(${list})`);
  const calls = (form, names) =>
    fc.tuple(value, fc.constantFrom(...names.keys()), args).map((parts) => form(...parts));
  const functions = new Set(
    [...saltFunctions({}).keys()].filter((name) => !name.endsWith('_exists')),
  );
  const expression = fc.oneof(
    calls((subject, name, list) => `(${subject}) | ${name}${list}`, FILTERS),
    calls((subject, name, list) => `(${subject}) is ${name}${list}`, TESTS),
    calls((_, name, list) => `'a b'.${name}${list}`, STRING_METHODS),
    calls((_, name, list) => `[2, 1].${name}${list}`, LIST_METHODS),
    calls((_, name, list) => `{'a': 1}.${name}${list}`, DICT_METHODS),
    calls((_, name, list) => `salt['${name}']${list}`, functions),
    fc
      .tuple(value, fc.constantFrom(...'+ - * / // % ** < in'.split(' ')), value)
      .map((parts) => parts.join(' ')),
  );
  const texts = fc
    .sample(expression, { seed, numRuns: RUNS * 2 })
    .map((text) => `{% set x %}{{ ${text} }}{% endset %}`);
  expect(await crashes(texts)).toEqual([]);
});

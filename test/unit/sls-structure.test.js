// How states are written, combined and ordered.
import { join } from 'node:path';
import { validate } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { describe, expect, test } from 'vitest';
import { failure, load, tree } from './sls-helpers.js';

const dir = (id, ...args) =>
  `${id}:\n  file.directory: [name: /${id}${args.map((arg) => `, ${arg}`).join('')}]\n`;
const ids = (states) => states.map(({ id }) => id).join(' ');
const byId = (states) => Object.fromEntries(states.map((state) => [state.id, state]));

test('every way of writing a state', async () => {
  const states = await load(`
/short: file.directory
/below:
  file.directory
/empty:
  file.directory: []
/colon:
  file.directory:
/split:
  file:
    - directory
    - mode: 750
/two:
  file.directory:
  - user: root
    group: root
  mount.unmounted:
  - False
7:
  file.directory: [name: /number]
/fallback:
  file.directory: [name: 5]
__anchors: [&unused 1]
`);
  expect(states.map(({ id, kind, name }) => `${id} ${kind} ${name}`)).toEqual([
    '/short directory /short',
    '/below directory /below',
    '/empty directory /empty',
    '/colon directory /colon',
    '/split directory /split',
    '/two directory /two',
    '/two unmounted /two',
    '7 directory /number',
    '/fallback directory /fallback',
  ]);
  expect(states[4].wanted.mode).toBe(0o750);
  expect(states[5].wanted).toMatchObject({ user: 'root', group: 'root' });
  expect(states[6].warnings).toEqual([
    expect.stringMatching(/main.sls:18: this item .* is ignored/),
  ]);
  expect(states.slice(1).map(({ after }) => after)).toEqual(
    states.slice(0, -1).map(({ key }) => [key]),
  );
  validate(states);
});

test('an empty file has no states, and JSON is read too', async () => {
  expect(await load('# nothing\n')).toEqual([]);
  const root = tree({ 'a.json': '{\n\t"/a": {"file.managed": [{"contents": "{{ x }}"}]}\n}' });
  const [state] = await loadStates(join(root, 'a.json'));
  expect(state.wanted.contents.toString()).toBe('{{ x }}\n');
});

test('names gives a state each, in order, with overrides and without repeats', async () => {
  const states = await load(`
all:
  file.directory:
    - mode: 755
    - names: [/b, {/a: [mode: 700]}, /b]
${dir('next', 'require: [all]')}${dir('one', 'require: [file: /a]')}`);
  expect(states.slice(0, 2).map(({ id, name, wanted }) => [id, name, wanted.mode])).toEqual([
    ['all', '/b', 0o755],
    ['all', '/a', 0o700],
  ]);
  expect(states[2].requires).toEqual([states[0].key, states[1].key]);
  expect(states[3].requires).toEqual([states[1].key]);
});

describe('order', () => {
  test('numbers, first, last and negative ones', async () => {
    const text = [
      dir('last', 'order: last'),
      dir('minus', 'order: -1'),
      dir('plain'),
      dir('b', 'order: 2'),
      dir('a', 'order: 2'),
      dir('first', 'order: first'),
    ];
    expect(ids(await load(text.join('')))).toBe('first a b plain minus last');
  });

  test('a requisite is pulled in front of the state that needs it, and wins over order', async () => {
    const text = [
      dir('a', 'require: [d, c]'),
      dir('b'),
      dir('c', 'order: last'),
      dir('d', 'onchanges: [e]'),
      dir('e'),
    ];
    expect(ids(await load(text.join('')))).toBe('e d c a b');
  });

  test('files run in the order given, whatever their sort', async () => {
    const state = "{ id: 'js', key: 'js', requires: [], definition: { observe() {} } }";
    const root = tree({
      'a.sls': dir('a'),
      'b.sls': dir('b', 'require: [a]'),
      'c.mjs': `export default [${state}]`,
      'd.sls': dir('d'),
    });
    const states = await loadStates(
      ['a.sls', 'b.sls', 'c.mjs', 'd.sls'].map((name) => join(root, name)),
    );
    expect(states.map(({ key, after }) => `${after}>${key}`)).toEqual([
      '>a',
      'a>b',
      'b>js',
      'js>d',
    ]);
  });
});

describe('requisites', () => {
  test('by ID, name, glob and sls, as a list or a bare map', async () => {
    const states = byId(
      await load({
        'lib/init.sls': 'include: [.part]\n',
        'lib/part.sls': dir('x1') + dir('x2'),
        'main.sls': `include: [lib]\n${[
          dir('bare', 'require: [x1]'),
          dir('named', 'require: [file: /x2]'),
          dir('glob', "require: [file: '/x*']"),
          dir('whole', 'require: [sls: lib]'),
          dir('map', 'require: {file: x1}'),
        ].join('')}`,
      }),
    );
    expect(
      ['bare', 'named', 'glob', 'whole', 'map'].map((id) => states[id].requires.join()),
    ).toEqual(['x1', 'x2', 'x1,x2', 'x1,x2', 'x1']);
  });

  test.each([
    ['require', 'requires'],
    ['watch', 'requires'],
    ['onchanges', 'onChanges'],
    ['onfail', 'onFail'],
  ])('%s and its _in form', async (word, relation) => {
    for (const text of [
      dir('a', `${word}: [b]`) + dir('b'),
      dir('a') + dir('b', `${word}_in: {file: a}`),
    ]) {
      const states = await load(text);
      expect(ids(states)).toBe('b a');
      expect(states[1][relation]).toEqual(['b']);
    }
  });

  test('the _any and _all forms, use and failhard', async () => {
    const text = [
      dir('a', 'mode: 700'),
      dir('b', 'require_any: [a]', 'onfail_all: [a]', 'use: [a]', 'failhard: True'),
      dir('c'),
    ];
    const { b, c } = byId(await load(text.join('')));
    expect(b).toMatchObject({
      requiresAny: ['a'],
      onFailAll: ['a'],
      wanted: { path: '/b', mode: 0o700 },
    });
    expect(c.requires).toEqual(['b']);
  });

  test('watch sets off a remount; listen does so at the end, and reorders nothing', async () => {
    const mount = (word) =>
      `/m:\n  mount.mounted: [device: t, fstype: tmpfs, ${word}: [conf]]\n${dir('conf')}${dir('z')}`;
    const watching = await load(mount('watch'));
    expect(ids(watching)).toBe('conf /m z');
    expect(watching[1].wanted.remountOn).toEqual(['conf']);
    const listening = await load(mount('listen'));
    expect(ids(listening)).toBe('/m conf z listener_/m');
    expect(listening[0].wanted.remountOn).toEqual([]);
    expect(listening[3]).toMatchObject({ onChanges: ['conf'], wanted: { remountOn: ['conf'] } });
    validate(listening);
  });

  test('an _in form prefers an ID to a name', async () => {
    const text = `make:\n  file.directory: [name: /d]\n/d: file.directory\n${dir('x', 'require: [make]', 'require_in: [file: /d]')}`;
    expect(ids(await load(text))).toBe('make x /d');
  });

  test('id selects a state with all that it needs, and ignores what else is unsupported', async () => {
    const text = `${dir('a', 'require: [b]')}${dir('b')}${dir('c', 'watch_in: [b]')}${dir('d')}e: cmd.run\n`;
    expect(ids(await load(text, { id: 'a' }))).toBe('c b a');
    await expect(load(text, { id: 'x' })).rejects.toThrow(/has the ID "x"/);
  });
});

describe('include, extend and exclude', () => {
  test('included files come first, once, even in a circle', async () => {
    const states = await load({
      'main.sls': `${dir('main')}include: [a.b, 'g.*', a]\n`,
      'a/init.sls': `include: [.b, main]\n${dir('a')}`,
      'a/b.sls': `include: [..c]\n${dir('b')}`,
      'c.sls': dir('c'),
      'g/1.sls': dir('g1'),
      'g/2.sls': dir('g2'),
    });
    expect(ids(states)).toBe('c b g1 g2 a main');
  });

  test('extend appends requisites and replaces the rest, by ID or by name', async () => {
    const { a, b } = byId(
      await load({
        'base.sls': dir('a', 'mode: 700', 'user: root', 'require: [b]') + dir('b') + dir('c'),
        'main.sls':
          'include: [base]\nextend:\n  a:\n    file: [mode: 750, require: [c]]\n  /b:\n    file.managed: []\n',
      }),
    );
    expect(a).toMatchObject({ requires: ['b', 'c'], wanted: { mode: 0o750, user: 'root' } });
    expect(b.kind).toBe('file');
  });

  test('exclude drops by id or by sls', async () => {
    const files = {
      'x.sls': dir('x'),
      'y.sls': dir('y1') + dir('y2'),
      'main.sls': 'include: [x, y]\nexclude: [sls: x, id: y1]\n',
    };
    expect(ids(await load(files))).toBe('y2');
  });
});

describe('trees', () => {
  test('dotted names, in the first root that has them', async () => {
    const [first, second] = [
      tree({ 'a/b.sls': `include: [c]\n${dir('b')}` }),
      tree({ 'a/b.sls': dir('no'), 'c/init.sls': dir('c') }),
    ];
    expect(ids(await loadStates('a.b', { root: [first, second] }))).toBe('c b');
    await expect(loadStates('a.x', { root: first })).rejects.toThrow(
      'no "a/x.sls" or "a/x/init.sls"',
    );
  });

  test('top.sls picks by minion ID, grain, pillar and compound match', async () => {
    const names = [...'abcdefgh'];
    const root = tree({
      ...Object.fromEntries(names.map((name) => [`${name}.sls`, dir(name)])),
      'top.sls': `base:
  '*': [a]
  'db*': [b]
  'roles:w*': [match: grain, c]
  'web1,web2': [match: list, d]
  'G@os:plan9 and not ( db* or I@site:x )': [e]
  'G@os:Debian and web*': [f]
  'web\\d$': [match: pcre, g]
  'site:y': [match: pillar, h]
`,
    });
    const options = {
      grains: { id: 'web1', os: 'Plan9', roles: ['db', 'www'] },
      pillar: { site: 'y' },
    };
    expect(ids(await loadStates('top', { root, ...options }))).toBe('a c d e g h');
    expect(ids(await loadStates(root, options))).toBe('a c d e g h');
  });
});

test.each([
  ['a list for a file', '- a\n', /^main.sls:1: a state file must be a map/],
  [
    'an ID with nothing below',
    '/a:\nfile.directory: []\n',
    /^main.sls:1: "\/a" must be followed by a state function/,
  ],
  [
    'arguments without dashes',
    '/a:\n  file.directory:\n    mode: 755\n',
    /^main.sls:2: the arguments must be a list/,
  ],
  [
    'no colon in an argument',
    '/a:\n  file.directory:\n    - mode 755\n',
    /^main.sls:3: a colon and a space are missing after .*mode/,
  ],
  [
    'no space in an argument',
    '/a:\n  file.directory:\n    - mode:755\n',
    /^main.sls:3: a colon and a space are missing/,
  ],
  ['no function', '/a:\n  file:\n    - mode: 755\n', /^main.sls:2: file lacks its function/],
  [
    'one module twice',
    '/a:\n  file.directory: []\n  file.managed: []\n',
    /^main.sls:3: .* has two file states/,
  ],
  [
    'a missing target',
    dir('store') + dir('b', 'require: [file: stor]'),
    /^main.sls:4: require: there is no file state "stor"; did you mean "store"/,
  ],
  [
    'the wrong module',
    dir('a') + dir('b', 'watch: [mount: a]'),
    /^main.sls:4: .*there is a file state of that name/,
  ],
  [
    'the wrong module for a name',
    dir('a') + dir('b', 'watch_in: [mount: /a]'),
    /^main.sls:4: watch_in: there is no mount state "\/a"/,
  ],
  [
    'a target with decomposed accents',
    dir('caf\u00e9') + dir('b', 'require: [file: cafe\u0301]'),
    /^main.sls:4: .*one looks the same, but its accents are other Unicode characters$/,
  ],
  [
    'a cycle',
    dir('a', 'require: [b]') + dir('b', 'watch: [a]'),
    /^main.sls:1: .*cycle: a \(main.sls:1\), which needs b \(main.sls:3\), which needs a$/,
  ],
  ['a bad order', dir('a', 'order: soon'), /^main.sls:2: order must be/],
  ['a missing include', '\ninclude:\n  - gone\n', /^main.sls:3: there is no "gone.sls"/],
  ['an include above the root', 'include: [..up]\n', /^main.sls:1: .*outside the root/],
  ['an unknown ID in extend', 'extend:\n  a:\n    file: []\n', /^main.sls:2: can't extend "a"/],
  [
    'one ID in two files',
    { 'main.sls': `include: [x]\n${dir('a')}`, 'x.sls': dir('a') },
    /^main.sls:2: duplicate ID "a"; the first is at x.sls:1/,
  ],
  [
    'one ID from a loop',
    '{% for n in [1, 2] %}\n\n/a: file.directory\n{% endfor %}',
    /^main.sls:3: duplicate ID or key "\/a"/,
  ],
])('%s is refused with its line', async (_, files, message) => {
  const error = await failure(load(files));
  expect(error.message).toMatch(message);
  expect(error.code).toBe('ERR_INVALID_STATE');
});

test.each([
  [
    'require_in: [user: a]',
    'require_in is ignored: there is no user state "a"; there is a file state of that name',
  ],
  ['watch_in: [sls: x]', 'watch_in is ignored: there is no SLS file "x"; is it included?'],
  ['require: ', 'require is empty; if its targets follow, indent them below it'],
])('"%s" links nothing, and warns', async (requisite, warning) => {
  const states = await load(dir('a') + dir('b', requisite));
  expect(states.map(({ id, requires, warnings }) => [id, requires, warnings])).toEqual([
    ['a', [], []],
    ['b', [], [expect.stringContaining(`main.sls:4: ${warning}`)]],
  ]);
});

test('all faults are told at once', async () => {
  const { message } = await failure(load(dir('a', 'mode: 999') + dir('b', 'makedirs: maybe')));
  expect(message.split('\n')).toEqual([
    'main.sls:2: file.directory: mode must be an octal mode such as 755, but is 999',
    'main.sls:4: file.directory: makedirs must be True or False, but is "maybe"',
  ]);
});

test('10,000 states, each of which needs the next, load', async () => {
  const text =
    '{% for n in range(10000) %}\n/d{{ n }}:\n  file.directory: [require: [{{ "/d%d" % (n + 1) if not loop.last }}]]\n{% endfor %}';
  const states = await load(text);
  expect([states.length, states[0].id, states.at(-1).id]).toEqual([10_000, '/d9999', '/d0']);
});

// What Salt adds to Jinja, where errors point, and what a template can't do.
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { globMatcher } from '../../src/sls/patterns.js';
import { osGrains } from '../../src/sls/salt/grains.js';
import { failure, load, renderIn, tree } from './sls-helpers.js';

const DATA = {
  pillar: { app: { port: 80, tags: ['a'], none: null, users: [{ ann: 1 }] }, os: 'from pillar' },
  grains: { os: 'Ubuntu', os_family: 'Debian', osrelease: '22.04', roles: ['db', 'web'] },
};
const FILES = {
  'f/defaults.yaml': 'port: {{ 8000 + 80 }}\nmode: 0755\nos: {{ grains.os }}\nhere: {{ tpldir }}\n',
  'f/map.jinja': "{% import_yaml './defaults.yaml' as defaults %}{% set own = tpldir %}",
  'f/data.json': '{"a": [1]}',
};

test.each([
  ["salt['pillar.get']('app:port')", '80'],
  [
    "salt.pillar.get('app:gone') ~ salt.pillar.get('app:gone', default=1) ~ salt.pillar.get('app:none', 1)",
    '1None',
  ],
  ["salt.pillar.get('app/users/ann', delimiter='/') ~ salt.pillar.get('app:tags:0')", '1a'],
  ["salt.pillar.get('app', {'port': 1, 'x': 2}, merge=True) | traverse('x')", '2'],
  ["salt.pillar.get('app:tags', ['z'], merge=True)", "['z', 'a']"],
  ["pillar.get('app:port', 'no path here')", 'no path here'],
  ["salt['grains.get']('roles:1') ~ grains.get('gone', '!')", 'web!'],
  [
    "salt['config.get']('os') ~ salt['config.get']('app:port') ~ salt['config.get']('gone', '?')",
    'Ubuntu80?',
  ],
  ["salt['grains.filter_by']({'RedHat': 1, 'Debian': 2})", '2'],
  ["salt['grains.filter_by']({'RedHat': 1})", 'None'],
  ["salt['grains.filter_by']({'x': 1, 'other': 2}, default='other')", '2'],
  ["salt['grains.filter_by']({22.04: 'float', 'Ub*': 'glob'}, 'osrelease')", 'float'],
  ["salt['grains.filter_by']({'w*': 'glob'}, grain='roles')", 'glob'],
  [
    "salt['grains.filter_by']({'b': {'x': {'y': 1, 'z': 1}}, 'Debian': {'x': {'y': 2}}}, base='b', merge={'x': {'w': 3}})",
    "{'x': {'y': 2, 'z': 1, 'w': 3}}",
  ],
  ["salt['grains.filter_by']({}, merge={'a': 1})", "{'a': 1}"],
  ["salt['slsutil.merge']({'a': [1]}, {'a': [1, 2]}, merge_lists=True)", "{'a': [1, 2]}"],
  ["salt['defaults.merge']({'a': {'b': 1}}, {'a': {'c': 2}})", "{'a': {'b': 1, 'c': 2}}"],
  [
    "salt['file.dirname']('/a/b') ~ salt['file.basename']('/a/b') ~ salt['file.join']('/a', '/b', 'c')",
    '/ab/b/c',
  ],
  ["{'b': none, 'a': ['é', 1.0]} | json", '{"a": ["é", 1.0], "b": null}'],
  ["{'b': 'yes', 'a': ['x y', 1]} | yaml", "{a: [x y, 1], b: 'yes'}"],
  ["{'a': {'b': [1, {'c': 2, 'd': 3}]}} | yaml(False)", 'a:\n  b:\n  - 1\n  - c: 2\n    d: 3'],
  [
    '(\'a"\\n\' | yaml_dquote) ~ ("it\'s" | yaml_squote) ~ (none | yaml_encode)',
    "\"a\\\"\\n\"'it''s'null",
  ],
  ["('a: 0755' | load_yaml).a", '755'],
  ["'/a/' | path_join('/b', 'c/')", '/a/b/c'],
  ["'ab12' | regex_replace('(?P<w>[a-z]+)(\\\\d)', '\\\\2\\\\g<w>')", '1ab2'],
  [
    "('ab' | regex_search('(b)')) ~ ('ab' | regex_match('b')) ~ ('Ab' is match('a', ignorecase=True))",
    "('b',)NoneTrue",
  ],
  [
    "('Yes' | to_bool) ~ ('on' | to_bool) ~ (\"a b\" | quote) ~ ('a' | base64_encode)",
    "TrueFalse'a b'YQ==",
  ],
  ["['a', 'A', 'a'] | unique | union([1]) | difference(['A'])", "['a', 1]"],
  ["{'a': 1}.iteritems() | list", "[('a', 1)]"],
])('{{ %s }}', async (expression, text) => {
  expect(await renderIn(tree({}), `{{ ${expression} }}`, DATA)).toBe(text);
});

test.each([
  [
    "{% from 'f/map.jinja' import defaults, own %}{{ defaults }} {{ own }}",
    "{'port': 8080, 'mode': 755, 'os': 'Ubuntu', 'here': 'f'} f",
  ],
  ["{% from 'f/map.jinja' import own with context %}{{ own }}", '.'],
  [
    "{% import_json 'f/data.json' as d %}{% import_text 'f/data.json' as t %}{{ d.a }}{{ t }}",
    '[1]{"a": [1]}',
  ],
  [
    '{% load_yaml as d %}\n{% for n in [1, 2] %}\nk{{ n }}: yes\n{% endfor %}{% endload %}{{ d }}',
    "{'k1': True, 'k2': True}",
  ],
  ["{% set get = salt['pillar.get'] %}{{ get('app:port') }}", '80'],
])('%s', async (template, text) => {
  expect(await renderIn(tree(FILES), template, DATA)).toBe(text);
});

describe('an error names the line as it was written', () => {
  const padding = '{% for n in range(5) %}\n\n{% endfor %}\n';
  test.each([
    [
      'an undefined name',
      `${padding}a: {{ pilar.x }}`,
      /^main.sls:4: pilar is undefined; did you mean pillar\?$/,
    ],
    [
      'an undefined key',
      `{% set m = {'size': 1} %}\n{{ [\n1,\nm.sise] }}`,
      /^main.sls:4: m.sise is undefined.*did you mean "size"/,
    ],
    [
      'a method for a key',
      `{% set m = {'values': 1} %}\n{{ m.values }}`,
      /^main.sls:2: values is a function/,
    ],
    [
      'a wrong type',
      `${padding}{{ 'a' + 1 }}`,
      /^main.sls:4: \+ does not work on a string and a number/,
    ],
    [
      'an open block',
      'a\n{% for x in y %}\n{% if x %}\n{% endfor %}',
      /^main.sls:4: .*the \{% if %\} of line 3 is still open/,
    ],
    ['an open tag', '\n{{ a\n', /^main.sls:2: this \{\{ is never closed/],
    ['YAML after a loop', `${padding}a:\n\tb: 1\n`, /^main.sls:5: a tab/],
    [
      'an argument after a comment and a value of several lines',
      `{#\n#}{{ '\\n\\n' }}\n/a:\n  file.directory:\n    {%- if 1 %}\n    - mode: {{ 9 }}\n{% endif %}`,
      /^main.sls:6: file.directory: mode/,
    ],
    [
      'an imported file',
      { 'main.sls': "\n{% import 'm' as m %}", m: '\n\n{{ 1 / 0 }}' },
      /^m:3: division by zero\nreached from main.sls:2$/,
    ],
    [
      'an included file',
      { 'main.sls': "\n{% include 'm' %}", m: '/a:\n  file.directory: [mode: x]' },
      /^m:2: file.directory: mode/,
    ],
    [
      'imported YAML',
      { 'main.sls': "{% import_yaml 'm' as m %}", m: `${padding}a: 1\na: 2` },
      /^m:5: duplicate/,
    ],
    [
      "a file's template",
      { 'main.sls': '/a:\n  file.managed: [source: salt://t, template: jinja]', t: '\n{{ x }}' },
      /^t:2: x is undefined/,
    ],
  ])('%s', async (_, files, message) => {
    expect(await failure(load(files))).toMatchObject({
      code: 'ERR_INVALID_STATE',
      message: expect.stringMatching(message),
    });
  });
});

describe('the sandbox', () => {
  test('no name leads into JavaScript', async () => {
    const subjects = [
      "''",
      '[]',
      '{}',
      '1',
      '(1,)',
      'range',
      "''.upper",
      'pillar',
      'namespace()',
      'cycler(1)',
      'm',
      'loop',
      'lib',
      "salt['pillar.get']",
    ];
    const names = [
      'constructor',
      '__proto__',
      'prototype',
      '__class__',
      'toString',
      'call',
      'name',
      'size',
      'lookUp',
      'self',
    ];
    const looks = subjects.flatMap((subject) =>
      names.flatMap((name) => [
        `(${subject}).${name}`,
        `(${subject})['${name}']`,
        `(${subject}) | attr('${name}')`,
      ]),
    );
    const tests = [...looks, 'process', 'globalThis', 'require', 'constructor', '__proto__'].map(
      (look) => `{{ ${JSON.stringify(look)} if (${look}) is defined }}`,
    );
    const head = "{% import 'lib' as lib %}{% macro m() %}{% endmacro %}{% for _ in [1] %}";
    expect(await renderIn(tree({ lib: '' }), `${head}${tests.join('')}{% endfor %}`)).toBe('');
  });

  test.each([
    '{{ 1 | constructor }}',
    '{{ 1 is toString }}',
    '{% constructor %}',
    "{{ '{0.constructor}'.format('') }}",
    '{{ salt.constructor.constructor("return process")() }}',
  ])('%s is refused', async (text) => {
    expect((await failure(load(text))).code).toMatch(/^ERR_(INVALID|UNSUPPORTED)_STATE$/);
  });

  test('nothing outside the root is read, by .., by an absolute path or by a symlink', async () => {
    const outer = tree({ private: 'hidden', 'root/inside': 'fine' });
    const root = join(outer, 'root');
    symlinkSync('../private', join(root, 'out'));
    symlinkSync('..', join(root, 'up'));
    symlinkSync('inside', join(root, 'in'));
    for (const name of [
      '../private',
      'x/../../private',
      join(outer, 'private'),
      'out',
      'up/private',
      'inside\\0',
    ]) {
      await expect(renderIn(root, `{% include '${name}' %}`), name).rejects.toThrow(
        /^main:1: .*root/,
      );
    }
    expect(await renderIn(root, "{% include 'in' %}")).toBe('fine');
  });
});

describe('a runaway template is stopped at a stated limit', () => {
  const doubling = (start, step) =>
    `{% set n = namespace(v=${start}) %}{% for _ in range(99) %}{% set n.v = ${step} %}{% endfor %}{{ n.v }}`;
  const chain = Object.fromEntries(
    Array.from({ length: 150 }, (_, n) => [`f${n}.sls`, `include: [f${n + 1}]`]),
  );
  test.each([
    [
      'a macro that calls itself',
      '{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}',
      /limit of 100/,
    ],
    [
      'a macro that forks',
      '{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}',
      /limit of (10000000 steps|10 seconds)/,
    ],
    ['a template that includes itself', "{% include 'main.sls' %}", /limit of 100/],
    ['a template that imports itself', "{% import 'main.sls' as m %}", /limit of 100/],
    ['a template that extends itself', "{% extends 'main.sls' %}", /limit of 100/],
    ['includes without end', { 'main.sls': 'include: [f0]', ...chain }, /limit of 100/],
    ['a huge range', '{% for _ in range(10 ** 9) %}{% endfor %}', /limit of 100000/],
    [
      'loops in loops',
      '{% set r = range(9999) %}{% for _ in r %}{% for _ in r %}{% endfor %}{% endfor %}',
      /limit of (10000000 steps|10 seconds)/,
    ],
    [
      'a list that grows as it is walked',
      '{% set l = [1] %}{% for x in l %}{% do l.append(x) %}{% endfor %}',
      /limit of (10000000 steps|10 seconds)/,
    ],
    ['much output', "{% for _ in range(99999) %}{{ 'x' * 999 }}{% endfor %}", /limit of 16 MiB/],
    ['a long string', "{{ 'x' * 10 ** 10 }}", /limit of 16 MiB/],
    ['a wide field', "{{ '%9999999999s' % 1 }}", /limit of 16 MiB/],
    ['a string that doubles', doubling("'x'", 'n.v ~ n.v'), /limit of 16 MiB/],
    ['a list that doubles', doubling('[1]', 'n.v + n.v'), /limit of 1000000 items/],
    ['a tree that doubles', doubling('1', '[n.v, n.v]'), /limit of/],
    ['a huge number', '{{ 9 ** 999999999 }}', /too large/],
    [
      'a list within itself',
      '{% set l = [] %}{% do l.append(l) %}{{ l | json }}',
      /contains itself/,
    ],
    ['brackets without end', `{{ ${'('.repeat(9999)}1${')'.repeat(9999)} }}`, /limit of 100/],
    [
      'a regular expression that backtracks',
      "{{ ('a' * 60 ~ '!') | regex_match('(a+)+$') }}",
      /limit of 10 seconds/,
    ],
    [
      'too many states',
      'a: {file.directory: [names: {{ range(99999) | list * 2 }}]}',
      /limit of 100000 states/,
    ],
    ['a file over 16 MiB', '#'.repeat(16 * 2 ** 20 + 1), /limit of 16 MiB/],
  ])('%s', async (_, files, message) => {
    const error = await failure(load(files));
    expect(error.message).toMatch(/^\w+\.sls:1: /);
    expect(error.message).toMatch(message);
    expect(error.code).toBe('ERR_INVALID_STATE');
  });
});

describe('pillar and grains', () => {
  const show =
    '/a:\n  file.managed:\n    - contents: {{ [pillar, grains.os, grains.kernel] | json | json }}\n';
  const seen = async (options) => JSON.parse((await load(show, options))[0].wanted.contents);

  test('files, inline JSON and objects merge in order, and grains go over those of the host', async () => {
    const root = tree({
      'a.sls': 'app: {os: {{ grains.os }}, list: [1], n: 1}\nx: &x {k: 1}\ny: *x\n',
      grains: 'os: Plan9',
    });
    const pillar = [
      join(root, 'a.sls'),
      '{"app": {"list": [2]}, "x": {"k": 2}}',
      { app: { n: 3 } },
    ];
    expect(await seen({ pillar, grains: join(root, 'grains') })).toEqual([
      { app: { os: 'Plan9', list: [2], n: 3 }, x: { k: 2 }, y: { k: 1 } },
      'Plan9',
      'Linux',
    ]);
  });

  test('a directory is read by its top.sls, with includes', async () => {
    const pillar = tree({
      'top.sls': "base:\n  '*': [a]\n  other: [c]\n",
      'a/init.sls': 'include:\n  - .b\n  - c: {key: in:side, defaults: {n: 5}}\nown: 1\n',
      'a/b.sls': 'own: 0\nb: 2\n',
      'c.sls': 'c: {{ n }}\n',
    });
    expect((await seen({ pillar, grains: { id: 'me' } }))[0]).toEqual({
      own: 1,
      b: 2,
      in: { side: { c: 5 } },
    });
  });

  test.each([
    ['{"a": ', /^--pillar:1: /],
    ['[1]', /^--pillar:1: the pillar must be a map/],
    ['/no/such/pillar', /can't read \/no\/such/],
    [{ when: new Date() }, /pillar must hold only data/],
  ])('the pillar %j is refused', async (pillar, message) => {
    await expect(load('', { pillar })).rejects.toThrow(message);
  });

  test.each([
    [
      'NAME="Debian GNU/Linux"\nID=debian\nVERSION_ID="12"\nVERSION_CODENAME=bookworm',
      'Debian Debian Debian-12 12 amd64',
    ],
    [
      'NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="22.04"',
      'Ubuntu Debian Ubuntu-22.04 22 amd64',
    ],
    ['NAME="Rocky Linux"\nID="rocky"\nVERSION_ID="9.3"', 'Rocky RedHat Rocky Linux-9 9 x86_64'],
    [
      'NAME=\'New OS\'\nID=new\nID_LIKE="other fedora"\nVERSION_ID=1',
      'New OS RedHat New OS-1 1 x86_64',
    ],
  ])('os-release %j', (text, expected) => {
    const { os, os_family, osfinger, osmajorrelease, osarch } = osGrains(text, 'x86_64');
    expect([os, os_family, osfinger, osmajorrelease, osarch].join(' ')).toBe(expected);
  });
});

test.each([
  ['/a/*', '/a/b/c', true],
  ['a?[0-9][!x]', 'ab1y', true],
  ['a.*', 'ab', false],
  ['*a*1', 'xa1', true],
  ['*a*b', 'ab_', false],
  ['[*', '[x', true],
  ['[z-a]', 'm', false],
  [`${'*a'.repeat(30)}b`, 'a'.repeat(200), false],
])('the glob %s against %s', (pattern, text, matches) => {
  expect(globMatcher(pattern)(text)).toBe(matches);
});

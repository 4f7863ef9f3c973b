// What becomes of each argument of Salt's state functions.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { COMMON_ARGUMENTS, FUNCTIONS } from '../../src/sls/modules/table.js';
import { projectRoot } from '../beds/kernel.js';
import { failure, load, tree } from './sls-helpers.js';

const text = (fun, args) => `/x:\n  ${fun}:\n${args.map((arg) => `    - ${arg}\n`).join('')}`;
const one = async (fun, ...args) => (await load(text(fun, args)))[0];
const TMPFS = ['device: t', 'fstype: tmpfs'];

describe('mounts', () => {
  test("the defaults are Salt's", async () => {
    const { wanted } = await one('mount.mounted', ...TMPFS);
    expect(wanted).toMatchObject({
      persist: true,
      createTarget: false,
      replace: false,
      dump: 0,
      pass: 0,
      options: undefined,
    });
    expect((await one('mount.unmounted')).wanted.persist).toBe(false);
  });

  test('each argument reaches its field, and the option-hiding lists pass without a word', async () => {
    const { wanted, warnings } = await one(
      'mount.mounted',
      ...TMPFS,
      'opts: [ro, "size=1m,noexec"]',
      "mkmnt: 'True'",
      "dump: '1'",
      'pass_num: 2',
      'config: /f',
      'persist: no',
      'user: root',
      'match_on: [device, name]',
      'device_name_regex: ["(?P<x>t)\\\\d"]',
      'replace: True',
      'on_stale: remount',
      'timeout_ms: 500',
      'hidden_opts: [a]',
      'extra_mount_invisible_keys: [a]',
      'extra_mount_ignore_fs_keys: {ramfs: [size]}',
    );
    expect(wanted).toMatchObject({
      options: { words: ['ro', 'size=1m', 'noexec'] },
      createTarget: true,
      dump: 1,
      pass: 2,
      fstab: '/f',
      persist: false,
      matchOn: ['source', 'target'],
      replace: true,
      onStale: 'remount',
      timeoutMs: 500,
    });
    expect(wanted.sourcePatterns[0].test('t1')).toBe(true);
    expect(warnings).toEqual([]);
  });

  test('mount: False never mounts', async () => {
    const kind = async (...args) =>
      (await one('mount.mounted', ...TMPFS, 'mount: False', ...args)).kind;
    expect([await kind(), await kind('persist: False', 'mkmnt: True')]).toEqual([
      'fstabPresent',
      'directory',
    ]);
  });

  test('a printed None means not set', async () => {
    expect(
      (await one('mount.unmounted', 'device: None', 'user: None')).wanted.source,
    ).toBeUndefined();
  });
});

describe('files', () => {
  test.each(['755', '0755', "'0755'", "'755'", '0o755', '00755'])(
    'the mode %s is 0755',
    async (mode) => {
      expect((await one('file.directory', `mode: ${mode}`)).wanted.mode).toBe(0o755);
    },
  );

  test('dir_mode wins over mode, and recurse becomes flags', async () => {
    const { wanted } = await one(
      'file.directory',
      'mode: 700',
      'dir_mode: 2750',
      'file_mode: 640',
      'user: 7',
      'recurse: [user, mode, ignore_dirs]',
      'max_depth: 0',
      'children_only: True',
    );
    expect(wanted).toMatchObject({
      mode: 0o2750,
      user: 7,
      childrenOnly: true,
      recurse: {
        user: true,
        group: false,
        mode: true,
        fileMode: 0o640,
        files: true,
        directories: false,
        maxDepth: 0,
      },
    });
  });

  const contents = async (args, files = {}, options = {}) =>
    (
      await load({ 'main.sls': text('file.managed', args), ...files }, options)
    )[0].wanted.contents?.toString('latin1');

  test.each([
    [['contents: a'], 'a\n'],
    [['contents: [a, 1, "b\\n"]'], 'a\n1\nb\n'],
    [['contents: "a\\n"', 'contents_newline: False'], 'a'],
    [["contents: ''"], ''],
    [['contents: None'], 'None\n'],
    [['contents: !!binary AP8='], '\0\xff'],
    [['contents_pillar: a:b'], 'from pillar\n'],
    [['contents_pillar: [a/b, c]', 'contents_delimiter: /'], 'from pillar\n3\n'],
    [['contents_grains: os'], 'Plan9\n'],
    [
      ['contents: "{% raw %}{{ n }} {{ name }}{% endraw %}"', 'template: jinja', 'context: {n: 1}'],
      '1 /x\n',
    ],
    [['source: salt://raw'], '{{ a }}\r\n\xff'],
    [
      [
        'source: [salt://gone, salt://t/conf]',
        'template: jinja',
        'defaults: {a: {x: 1, y: 2}}',
        'context: {a: {y: 3}}',
      ],
      "{'y': 3} t 3\n",
    ],
    [['mode: 600'], undefined],
  ])('%j', async (args, expected) => {
    const files = {
      raw: Buffer.from('{{ a }}\r\n\xff', 'latin1'),
      't/conf': '{{ a }} {{ tpldir }} {{ pillar.c }}\n',
    };
    expect(
      await contents(args, files, {
        pillar: { a: { b: 'from pillar' }, c: 3 },
        grains: { os: 'Plan9' },
      }),
    ).toBe(expected);
  });

  test('of a list of sources, a template sees the one that was found', async () => {
    const [{ wanted }] = await load({
      'main.sls': text('file.managed', ['source: [salt://gone, salt://t]', 'template: jinja']),
      t: '# {{ name }} from {{ source }}\n',
    });
    expect(String(wanted.contents)).toBe('# /x from salt://t\n');
  });

  test('a local source is left to be read when the state runs', async () => {
    expect((await one('file.managed', 'source: file:///not/yet')).wanted.source).toBe('/not/yet');
  });

  test('makedirs makes parents that the file can be reached through', async () => {
    expect((await one('file.managed', 'mode: 640', 'makedirs: True')).wanted.parentsMode).toBe(
      0o750,
    );
  });
});

test('pkg.installed gives a state for each package', async () => {
  const states = await load(
    text('pkg.installed', [
      'pkgs: [a, b: 1.2-3]',
      'allow_updates: True',
      'refresh: True',
      'runas: someone',
    ]),
  );
  expect(
    states.map(({ id, name, wanted, warnings }) => [id, name, wanted.version, warnings]),
  ).toEqual([
    ['/x', 'a', undefined, []],
    ['/x', 'b', '>=1.2-3', []],
  ]);
});

test('an argument that Salt would swallow is a warning', async () => {
  const { warnings } = await one('file.directory', 'makedir: False', 'constructor: 1');
  expect(warnings).toEqual([
    expect.stringMatching(
      /main.sls:3: file.directory has no argument makedir, so it is ignored; did you mean makedirs\?$/,
    ),
    expect.stringMatching(/main.sls:4: file.directory has no argument constructor/),
  ]);
});

test.each([
  ['mount.mounted', ['fstype: tmpfs'], /^main.sls:2: mount.mounted: device is required/],
  [
    'mount.mounted',
    [...TMPFS, 'name: relative'],
    /^main.sls:5: mount.mounted: name must be an absolute path/,
  ],
  [
    'mount.mounted',
    [...TMPFS, 'name: "/a\\0"'],
    /^main.sls:5: mount.mounted: name must not contain a NUL/,
  ],
  ['mount.mounted', [...TMPFS, 'opts: {a: 1}'], /^main.sls:5: mount.mounted: opts must be/],
  [
    'mount.mounted',
    [...TMPFS, `opts: x=${'y'.repeat(5000)}`],
    /^main.sls:5: mount.mounted: opts .*long/,
  ],
  [
    'mount.mounted',
    [...TMPFS, 'pass_num: -1'],
    /^main.sls:5: mount.mounted: pass_num must be a whole number/,
  ],
  [
    'mount.mounted',
    [...TMPFS, 'on_stale: pray'],
    /^main.sls:5: mount.mounted: on_stale must be one of/,
  ],
  ['mount.mounted', [...TMPFS, 'match_on: colour'], /^main.sls:5: mount.mounted: match_on must be/],
  [
    'mount.fstab_present',
    ['fs_vfstype: ext4'],
    /^main.sls:2: mount.fstab_present: fs_file is required/,
  ],
  ['file.directory', ['user: [a]'], /^main.sls:3: file.directory: user must be/],
  [
    'file.directory',
    ['recurse: [user]'],
    /^main.sls:3: file.directory: recurse names user, but no user/,
  ],
  ['file.directory', ['recurse: [ignore_files, ignore_dirs]'], /^main.sls:3: .*both/],
  [
    'file.managed',
    ['contents: a', 'source: /b'],
    /^main.sls:3: .*contents can't be given together with source/,
  ],
  ['file.managed', ['contents: {a: 1}'], /^main.sls:3: .*contents must be text/],
  ['file.managed', ['contents_pillar: gone'], /^main.sls:3: .*names "gone", which is not set/],
  ['file.managed', ['source: salt://gone'], /^main.sls:3: .*there is no "gone"/],
  ['file.managed', ['source: salt://../up'], /^main.sls:3: .*outside the root/],
  ['file.managed', ['source: relative'], /^main.sls:3: .*source must be an absolute path/],
])('%s %j is invalid', async (fun, args, message) => {
  expect(await failure(load(text(fun, args)))).toMatchObject({
    code: 'ERR_INVALID_STATE',
    message: expect.stringMatching(message),
  });
});

describe('what is unsupported', () => {
  test.each([
    ['file.directory', 'clean: True'],
    ['file.directory', 'force: True'],
    ['file.directory', 'backupname: /old'],
    ['file.directory', 'allow_symlink: False'],
    ['file.directory', 'follow_symlinks: True', 'recurse: [mode]'],
    ['file.directory', 'onlyif: "true"'],
    ['file.directory', 'unless: false'],
    ['file.directory', 'prereq: [/x]'],
    ['file.managed', 'source: https://example.com/a'],
    ['file.managed', 'template: mako'],
    ['file.managed', 'mode: keep'],
    ['mount.mounted', 'user: alice', ...TMPFS],
    ['mount.mounted', 'match_on: dump', ...TMPFS],
    ['pkg.installed', 'pkg_verify: True', 'name: a'],
  ])('%s refuses %s by name', async (fun, ...args) => {
    const error = await failure(load(text(fun, args)));
    expect(error.code).toBe('ERR_UNSUPPORTED_STATE');
    expect(error.unsupported).toMatchObject([
      { line: 3, kind: 'argument', id: '/x', name: args[0].split(':')[0] },
    ]);
  });

  test('the same arguments pass when they are off', async () => {
    expect(
      (await one('file.directory', 'clean: False', 'force: no', 'allow_symlink: True')).skip,
    ).toBeUndefined();
  });

  test("only the states that print an unsupported function's result are skipped", async () => {
    const files = {
      'main.sls': `{% set out = salt['cmd.run']('x').strip() %}
/a:
  file.directory: [mode: {{ out | int }}]
/b: file.directory
/c:
  file.managed: [source: salt://t, template: jinja]
{% if false %}{{ salt.mine.get('*') }}{% endif %}`,
      t: '\n{{ salt.network.ip_addrs()[0] }}',
    };
    expect((await failure(load(files))).unsupported).toMatchObject([
      { name: 'cmd.run', kind: 'function', line: 1 },
      { name: 'network.ip_addrs', kind: 'function', line: 2 },
    ]);
    const states = await load(files, { skipUnsupported: true });
    expect(states.map(({ skip }) => skip?.match(/salt\['(.*)'\]/)[1])).toEqual([
      'cmd.run',
      undefined,
      'network.ip_addrs',
    ]);
  });

  test.each([
    "{% if salt['cmd.run']('x') == 'y' %}{% endif %}",
    "{% for x in salt['cmd.run']('x') %}{% endfor %}",
    "{% set l = [] %}{% do l.append(salt['cmd.run']('x')) %}",
    "{% set text %}{{ salt['cmd.run']('x') }}{% endset %}",
  ])('after %s, no state of the file is trusted', async (head) => {
    const [state] = await load(`${head}\n/a: file.directory\n`, { skipUnsupported: true });
    expect(state.skip).toMatch(/main.sls:1: salt\['cmd.run'\] is not supported/);
  });

  test("it can't be skipped in a pillar, nor can a renderer", async () => {
    const pillar = `${tree({ p: "a: {{ salt['vault.read']('x') }}" })}/p`;
    for (const attempt of [
      () => load('', { pillar, skipUnsupported: true }),
      () => load('#!py\n', { skipUnsupported: true }),
    ]) {
      expect((await failure(attempt())).code).toBe('ERR_UNSUPPORTED_STATE');
    }
  });
});

test('the manual names every function and argument', () => {
  const manual = ['states', 'salt', 'internals/salt']
    .map((page) => readFileSync(`${projectRoot}docs/${page}.md`, 'utf8'))
    .join('');
  const tables = [COMMON_ARGUMENTS, ...[...FUNCTIONS.values()].map((fun) => fun.arguments)];
  const names = [...FUNCTIONS.keys(), ...tables.flatMap(Object.keys)];
  expect(names.filter((name) => !new RegExp(`\`${name}[\`:]`).test(manual))).toEqual([]);
});

// hoststate check, and how the command line loads files. These run the built lib/.
import { execFileSync, spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { loadFiles } from '../../src/sls/load.js';
import { Sources } from '../../src/sls/sources.js';
import { cliPath, hoststate, projectRoot } from '../beds/kernel.js';
import { tree } from './sls-helpers.js';

const check = (files, ...args) => hoststate(['check', ...args], { cwd: tree(files) });

const GOOD = `{% set size = 8 %}
/mnt/a:
  mount.mounted: [device: tmpfs, fstype: tmpfs, opts: [size={{ size }}m], watch: [conf]]
conf:
  file.managed: [name: "/etc/a\\e[0m", contents: "x\\ny", mod: null]
`;
const MIXED = `a:
  cmd.run:
    - name: echo password
    - unless: x
/b:
  file.directory:
    - onlyif: y
    - user: {{ salt['user.current']() }}
/c: file.directory
`;

test('it prints the rendered states in their order', () => {
  const { status, stdout } = check({ 'a.sls': GOOD }, 'a.sls');
  expect(stdout.split('\n')).toEqual([
    'conf  a.sls:4',
    '  file.managed /etc/a\\x1b[0m',
    '    contents: "x\\ny"',
    '    warning: a.sls:5: file.managed has no argument mod, so it is ignored; did you mean mode?',
    '/mnt/a  a.sls:2',
    '  mount.mounted /mnt/a',
    '    device: tmpfs',
    '    fstype: tmpfs',
    '    opts: size=8m',
    '    watch: conf',
    '2 states',
    '',
  ]);
  expect(status).toBe(0);
});

test('it lists all that is unsupported, with file and line, and exits 2', () => {
  const { status, stdout } = check({ 'a.sls': MIXED }, 'a.sls');
  expect(stdout.split('\n').map((line) => line.split(' is not')[0])).toEqual([
    'a.sls:2: cmd.run',
    'a.sls:4: unless',
    'a.sls:7: onlyif',
    "a.sls:8: salt['user.current']",
    '',
  ]);
  expect(status).toBe(2);
  expect(check({ 'a.sls': MIXED }, 'a.sls', '--skip-unsupported')).toMatchObject({
    status: 0,
    stdout: expect.not.stringContaining('password'),
  });
});

test('--json gives ok, states and unsupported', () => {
  const { ok, states, unsupported } = JSON.parse(
    check({ 'a.sls': MIXED }, 'a.sls', '--json').stdout,
  );
  expect(ok).toBe(false);
  expect(states.at(-1)).toEqual({ id: '/c', kind: 'directory', name: '/c' });
  expect(unsupported[0]).toMatchObject({
    file: 'a.sls',
    line: 2,
    name: 'cmd.run',
    kind: 'state',
    id: 'a',
  });
  expect(JSON.parse(check({ 'a.sls': '#!py\n' }, 'a.sls', '--json').stdout)).toMatchObject({
    ok: false,
    unsupported: [{ name: 'py' }],
  });
});

test.each([
  [{}, [], /name a state file/],
  [{}, ['gone.sls'], /can't read gone.sls: no such file/],
  [{}, ['a', '--root', 'gone'], /can't read gone: no such file/],
  [{}, ['/dev/zero'], /limit of 16 MiB/],
  [{ 'a.sls': 'a:\n\tb\n' }, ['a.sls'], /a.sls:2: a tab/],
  [
    { 'a.sls': '/a: mount.unmounted\nb:\n  mount.mounted: [name: /a, device: t, fstype: tmpfs]' },
    ['a.sls'],
    /a.sls:1.*a.sls:2.*contradict/,
  ],
])('bad input exits 2: %j %j', (files, args, message) => {
  expect(check(files, ...args)).toMatchObject({
    status: 2,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

test('--root alone means its top.sls, and a pipe is read too', () => {
  const files = { 't/top.sls': "base: {'*': [a]}", 't/a.sls': '/a: file.directory' };
  expect(check(files, '--root', 't').stdout).toContain('/a  t/a.sls:1');
  const script = 'echo "/a: file.directory" | "$0" "$1" check /dev/stdin';
  expect(
    execFileSync('sh', ['-c', script, process.execPath, cliPath], { encoding: 'utf8' }),
  ).toContain('1 state');
});

test('every file that was read is known, for the agent to watch', async () => {
  const files = {
    'main.sls':
      "{% import 'map' as map %}\ninclude: [other]\n/a:\n  file.managed: [source: salt://conf]\n",
    'other.sls': '',
    map: '',
    conf: '',
    pillar: '{}',
    'm.mjs': "import './part.mjs'; export default [];",
    'part.mjs': '',
  };
  const root = realpathSync(tree({ ...files, unused: '' }));
  const settings = { pillar: [`${root}/pillar`], grains: [], root: [] };
  const sources = new Sources();
  await loadFiles([`${root}/main.sls`, `${root}/m.mjs`], settings, sources);
  expect([...sources.paths].sort()).toEqual(
    Object.keys(files)
      .map((name) => `${root}/${name}`)
      .sort(),
  );
});

describe('a JS module', () => {
  const HEAD = "import { directory } from 'hoststate';\n";

  test('may import hoststate where it is not installed, and --id selects from it', () => {
    const text = `${HEAD}const a = directory({ path: '/a' });
      export default [a, directory({ id: 'b', path: '/b', requires: [a] }), directory({ path: '/c' })];`;
    const { states } = JSON.parse(check({ 'a.mjs': text }, 'a.mjs', '--id', 'b', '--json').stdout);
    expect(states.map(({ name }) => name)).toEqual(['/a', '/b']);
  });

  test.each([
    [
      `${HEAD}\nexport default [directory({ pth: '/a' })];`,
      /a.mjs:3: directory: pth is not a known key; did you mean path/,
    ],
    [`${HEAD}\nexport default [1 2];`, /a.mjs: Unexpected number; `node --check` on it/],
    ["\nthrow new Error('no');", /a.mjs:2: no/],
    ["import './gone.js';", /a.mjs: Cannot find module/],
    ['export const states = [];', /a.mjs: the default export must be a list of states/],
    ['export default [{}];', /a.mjs: .*at index 0/],
  ])('%j is refused', (text, message) => {
    expect(check({ 'a.mjs': text }, 'a.mjs')).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(message),
    });
  });

  test('is run afresh by each load, with the files that it imports', () => {
    const cwd = tree({
      'a.mjs': `${HEAD}import a from './b.mjs'; import c from './c.cjs'; export default [directory({ path: a + c })];`,
    });
    const script = `
      import { writeFileSync } from 'node:fs';
      import { loadStates } from '${projectRoot}lib/sls.js';
      for (const n of [1, 2, 3]) {
        writeFileSync('b.mjs', 'export default "/' + n + '"');
        writeFileSync('c.cjs', 'module.exports = ' + n);
        console.log((await loadStates('a.mjs'))[0].name);
      }`;
    expect(
      spawnSync(process.execPath, ['--input-type=module', '-e', script], { cwd, encoding: 'utf8' }),
    ).toMatchObject({ stdout: '/11\n/22\n/33\n', stderr: '' });
  });
});

test.for([
  ['simple forms', '750', false],
  ['an anchor', '&mode 750', true],
])('whether a file with %s loads the yaml package', ([, mode, loads]) => {
  const folder = tree({ 'a.sls': `/a:\n  file.directory:\n    - mode: ${mode}\n` });
  const code = `require('hoststate/sls').loadStates(process.argv[1]).then(({ length }) =>
    console.log(length, require.resolve('#yaml') in require.cache))`;
  const args = ['-e', code, `${folder}/a.sls`];
  const output = execFileSync(process.execPath, args, { cwd: projectRoot, encoding: 'utf8' });
  expect(output).toBe(`1 ${loads}\n`);
});

// The recipes of docs/installing.md give programs that run where there is no node_modules.
import { cpSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import {
  fixture,
  installedProject,
  namespace,
  needsNamespace,
  PREBUILT,
  recipe,
  toolsPath,
} from './consumer.js';
import { attempt, emptyFolder, write } from './support.js';

const cleanUps = [];
let project;
let env;

beforeAll(() => {
  project = installedProject((cleanUp) => cleanUps.push(cleanUp));
  cpSync(fixture('agent.mjs'), join(project, 'agent.mjs'));
});
afterAll(() => cleanUps.map((cleanUp) => cleanUp()));
beforeEach((context) => {
  needsNamespace(context);
  env = { PATH: toolsPath(context), TMPDIR: emptyFolder(onTestFinished) };
});

/** Runs commands that make dist/, with no warning, and gives that folder in a new place. */
function ship(commands) {
  rmSync(join(project, 'dist'), { recursive: true, force: true });
  // The newest Node has a shared libnode, and so makes no executable.
  const own = commands.replace(/\bnode (?=--experimental-sea|-p)/g, `${process.execPath} `);
  const { status, stdout, stderr } = attempt(['sh', '-ec', own], { cwd: project, env });
  expect(status, stdout + stderr).toBe(0);
  expect(stdout + stderr).not.toMatch(/warning(?!: Can't find string offset)/i);
  const shipped = join(emptyFolder(onTestFinished), 'app/dist');
  cpSync(join(project, 'dist'), shipped, { recursive: true });
  return shipped;
}

/** The project that it was built in is hidden meanwhile. */
function start(command) {
  const hide = ['sh', '-ec', 'mount -n -t tmpfs none "$0"; exec "$@"', project];
  return attempt([namespace, ...hide, ...command], { cwd: '/', env, timeout: 200_000 });
}

const succeeded = (addon) => ({ status: 0, stdout: `${addon}\n`, stderr: '' });

const asModule = (commands) => commands.replace('agent.cjs', 'agent.mjs --format=esm');
const fromCommonJs = (commands) =>
  `echo "require('./agent.mjs')" > entry.cjs\n${commands.replace('agent.mjs', 'entry.cjs')}`;
const webpackModule = (commands) =>
  `echo 'export default { experiments: { outputModule: true }, output: { module: true } }' > module.mjs
  ${commands.replace('--mode', '--config module.mjs --mode')}`;

test.for([
  ['esbuild', 'agent.cjs', String],
  ['esbuild', 'agent.mjs', asModule],
  ['ncc', 'index.mjs', String],
  ['ncc', 'index.cjs', fromCommonJs],
  ['bun build', 'agent.mjs', String],
  [
    'bun build',
    'agent.cjs',
    (commands) => commands.replace('dist/agent.mjs', 'dist/agent.cjs --format=cjs'),
  ],
  ['webpack', 'main.js', String],
  ['webpack', 'main.mjs', webpackModule],
])('%s makes %s, which takes the addon from beside it alone', ([bundler, name, vary]) => {
  const dist = ship(vary(recipe(bundler)));
  const main = join(dist, name);
  for (const node of ['node', process.execPath])
    expect(start([node, main])).toMatchObject(succeeded(join(dist, PREBUILT)));

  renameSync(join(dist, PREBUILT), join(dist, 'hoststate.node'));
  expect(start(['node', main])).toMatchObject(succeeded(join(dist, 'hoststate.node')));

  for (const above of [dirname(dist), dirname(dirname(dist))])
    for (const place of [PREBUILT, 'hoststate.node', `node_modules/hoststate/${PREBUILT}`])
      cpSync(join(dist, 'hoststate.node'), join(above, place));
  rmSync(join(dist, 'hoststate.node'));
  expect(start(['node', main])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('A bundle needs the addon beside it'),
  });
});

test('a bundle loads a JS state module that is not part of it', () => {
  const program = `import { loadStates } from 'hoststate/sls';
    loadStates(process.argv[2]).then((states) => console.log(states));`;
  write(join(project, 'loader.mjs'), program);
  const dist = ship(recipe('webpack').replace('agent.mjs', 'loader.mjs'));
  const states = write(join(dist, '../states.mjs'), 'export default [];');
  expect(start(['node', join(dist, 'main.js'), states])).toMatchObject(succeeded('[]'));
});

test.for(['Node single executable', 'Bun single executable'])(
  'a %s has the addon in it',
  (name) => {
    const dist = ship(recipe(name));
    expect(readdirSync(dist)).toEqual(['agent']);
    expect(start([join(dist, 'agent')])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining(env.TMPDIR),
      stderr: '',
    });
    expect(readdirSync(env.TMPDIR, { recursive: true }).join()).not.toContain('hoststate.node');
  },
);

test.for([
  ['Node', () => recipe('Node single executable').replace(/"assets".*/, '"assets": {}')],
  ['Bun', () => 'bun build --compile agent.mjs --outfile dist/agent'],
])('a %s executable with no addon in it takes the one beside it', ([, commands]) => {
  const dist = ship(`${commands()}\ncp -r node_modules/hoststate/prebuilds dist/`);
  expect(start([join(dist, 'agent')])).toMatchObject(succeeded(join(dist, PREBUILT)));
});

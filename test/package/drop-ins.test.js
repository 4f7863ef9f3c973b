// The recipe of docs/watching.md, under real tools.
import { spawn } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { projectRoot } from '../beds/kernel.js';
import { emptyProject, NPM_INSTALL, quickTarball } from './consumer.js';
import { blocksOf } from './examples.js';
import { run, userEnv, write } from './support.js';

const TOOLS = ['nodemon@3', 'sass@2', '@tailwindcss/cli@4', 'tailwindcss@4'];
const cleanUps = [];
let cwd;

beforeAll(() => {
  const whenDone = (cleanUp) => cleanUps.push(cleanUp);
  cwd = emptyProject(whenDone);
  run([...NPM_INSTALL, '--ignore-scripts', quickTarball(whenDone), ...TOOLS], { cwd });
  const page = readFileSync(join(projectRoot, 'docs/watching.md'), 'utf8');
  const [recipe] = blocksOf('', page.slice(page.indexOf('# Under another tool\n')));
  const env = { npm_config_prefer_offline: 'true', npm_config_audit: 'false' };
  run(['sh', '-ec', recipe.text], { cwd, env });
});
afterAll(() => cleanUps.map((cleanUp) => cleanUp()));

const until = (look) => expect.poll(look, { timeout: 120_000, interval: 50 });
const textOf = (name) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), 'utf8') : '');

/** Starts a tool, and waits until it watches with our addon. */
async function start(tool, ...args) {
  const child = spawn(process.execPath, [`node_modules/.bin/${tool}`, ...args], {
    cwd,
    env: userEnv,
    stdio: ['pipe', 'ignore', 'inherit'],
  });
  onTestFinished(() => child.kill('SIGKILL'));
  const maps = () => readFileSync(`/proc/${child.pid}/maps`, 'utf8');
  await until(() => maps().includes('/hoststate/prebuilds/')).toBe(true);
  expect(maps()).not.toContain('@parcel/watcher');
}

/** A tool gives no sign of when it is ready, so the edit is repeated. */
async function edit(source, text, output, wanted) {
  let [tries, editedAt] = [0, 0];
  await until(() => {
    if (Date.now() - editedAt > 3000) {
      write(join(cwd, source), text + '\n'.repeat(++tries));
      editedAt = Date.now();
    }
    return textOf(output);
  }).toContain(wanted);
}

test.for([
  ['chokidar', 'watch'],
  ['@parcel/watcher', 'subscribe'],
])('%s is ours by name, by default and by require', ([name, member]) => {
  const script = `import { createRequire } from 'node:module';
    import whole, { ${member} } from '${name}';
    import * as ours from 'hoststate/${name.replace('@', '').replace('/', '-')}';
    const required = createRequire(import.meta.url)('${name}');
    const all = [whole.${member}, required.${member}, ours.${member}];
    console.log(typeof ${member}, all.every((each) => each === ${member}));`;
  expect(run(['node', write(join(cwd, 'names.mjs'), script)], { cwd })).toBe('function true\n');
});

test('nodemon restarts on an edit', async () => {
  const app = (word) => `require('fs').writeFileSync('ran.txt', '${word}');`;
  write(join(cwd, 'app/main.js'), app('first'));
  await start('nodemon', 'app/main.js');
  await until(() => textOf('ran.txt')).toBe('first');
  await edit('app/main.js', app('second'), 'ran.txt', 'second');
});

test.for([[[]], [['--poll']]])('sass %j rebuilds on an edit', async ([flags]) => {
  const folder = `styles${flags.length}`;
  write(join(cwd, folder, '_part.scss'), 'a { color: red }');
  write(join(cwd, folder, 'main.scss'), '@use "part";');
  await start('sass', '--watch', ...flags, `${folder}/main.scss`, `${folder}.css`);
  await until(() => textOf(`${folder}.css`)).toContain('red');
  await edit(`${folder}/_part.scss`, 'a { color: blue }', `${folder}.css`, 'blue');
});

test("Tailwind's command rebuilds on an edit", async () => {
  write(join(cwd, 'site/in.css'), '@import "tailwindcss" source(".");');
  write(join(cwd, 'site/page.html'), '<p class="underline">');
  await start('tailwindcss', '--input', 'site/in.css', '--output', 'site.css', '--watch');
  await until(() => textOf('site.css')).toContain('.underline');
  await edit('site/page.html', '<p class="uppercase">', 'site.css', '.uppercase');
});

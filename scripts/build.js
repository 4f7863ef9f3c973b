// Builds the addon and lib/. `build.js native` or `build.js lib` builds only that.
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { bundle } from './bundle.js';
import { headerEnv } from './headers.cjs';
import { writeManPage } from './man.js';
import { root, run } from './run.js';
import { writeSchema } from './schema.js';
import sources from './sources.cjs';

const LIB_INPUTS = ['src', 'scripts', 'package.json', 'package-lock.json', 'tsconfig.json'];
const LIB_STAMP = '.cache/lib.sha256';

function isConfigured() {
  const makefile = 'build/hoststate.target.mk';
  const isNewer = (path) => statSync(path).mtimeMs > statSync(makefile).mtimeMs;
  if (!existsSync(makefile) || ['binding.gyp', 'native/flags.cjs'].some(isNewer)) return false;
  const objects = new Set(readFileSync(makefile, 'utf8').match(/native\/\S+\.o\b/g));
  return objects.size === sources.length && sources.every((s) => objects.has(`${s.slice(0, -2)}o`));
}

function buildNative() {
  if (process.platform !== 'linux') return;
  if (!isConfigured()) {
    run('node-gyp', ['configure', '--loglevel=error'], { ...headerEnv, GYP_DEFINES: 'werror=1' });
  }
  run('node-gyp', ['build', '--jobs=max', '--loglevel=error'], { MAKEFLAGS: '--silent' });
}

/** Of the names and contents of all files at or below these paths. */
function digest(paths) {
  const hash = createHash('sha256');
  const add = (path) => {
    if (statSync(path).isFile()) hash.update(`${path}\0`).update(readFileSync(path));
    else for (const name of readdirSync(path).sort()) add(`${path}/${name}`);
  };
  for (const path of paths.filter(existsSync)) add(path);
  return hash.digest('hex');
}

// A lib/ that is current is left alone: `npm pack` builds too, while other tests may be using it.
async function buildLib() {
  const inputs = digest(LIB_INPUTS);
  const stamp = () => `${inputs} ${digest(['lib'])}\n`;
  if (existsSync(LIB_STAMP) && readFileSync(LIB_STAMP, 'utf8') === stamp()) return;
  rmSync('lib', { recursive: true, force: true });
  await bundle();
  await writeManPage();
  await writeSchema();
  run('tsc', ['--emitDeclarationOnly']);
  mkdirSync('.cache', { recursive: true });
  writeFileSync(LIB_STAMP, stamp());
}

process.chdir(root);
const only = process.argv[2];
if (only !== 'lib') buildNative();
if (only !== 'native') await buildLib();

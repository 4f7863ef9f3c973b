// Builds the addon and lib/. `build.js native` or `build.js lib` builds only that.
import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { bundle } from './bundle.js';
import { headerEnv } from './headers.cjs';
import { root, run } from './run.js';
import sources from './sources.cjs';

function isConfigured() {
  const makefile = 'build/hoststate.target.mk';
  if (!existsSync(makefile) || statSync(makefile).mtimeMs < statSync('binding.gyp').mtimeMs) {
    return false;
  }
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

async function buildLib() {
  rmSync('lib', { recursive: true, force: true });
  await bundle();
  run('tsc', ['--emitDeclarationOnly']);
}

process.chdir(root);
const only = process.argv[2];
if (only !== 'lib') buildNative();
if (only !== 'native') await buildLib();

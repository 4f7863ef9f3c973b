// Builds the addon and lib/. `build.js native` or `build.js lib` builds only that.
import { chmodSync, existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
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

// Node's own headers, where they are installed beside it, spare a download.
function headerFlags() {
  const prefix = join(process.execPath, '../..');
  return existsSync(join(prefix, 'include/node/node_api.h')) ? [`--nodedir=${prefix}`] : [];
}

function buildNative() {
  if (process.platform !== 'linux') return;
  if (!isConfigured()) run('node-gyp', ['configure', '--loglevel=error', ...headerFlags()]);
  run('node-gyp', ['build', '--jobs=max', '--loglevel=error'], { MAKEFLAGS: '--silent' });
}

// Bundled, because Node spends more time finding a small module than running it.
async function buildLib() {
  rmSync('lib', { recursive: true, force: true });
  await build({
    entryPoints: {
      index: 'src/index.ts',
      mount: 'src/mount/index.ts',
      watch: 'src/watch/index.ts',
      systemd: 'src/systemd/index.ts',
      sls: 'src/sls/index.ts',
      cli: 'src/cli/main.ts',
    },
    outdir: 'lib',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    packages: 'external',
    logLevel: 'warning',
  });
  chmodSync('lib/cli.js', 0o755);
  run('tsc', ['--emitDeclarationOnly']);
}

process.chdir(root);
const only = process.argv[2];
if (only !== 'lib') buildNative();
if (only !== 'native') await buildLib();

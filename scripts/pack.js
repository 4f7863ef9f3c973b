// What a package manager runs in a checkout: on an install, around a pack, and for a git URL.
//   pack.js prepack|postprepare|postpack
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './run.js';
import { targets, ZIG_SERIES } from './targets.js';

const has = (path) => existsSync(join(root, path));
const node = (...args) => run(process.execPath, args);

/** The package has no install script, so whatever is packed must bring a binary for this machine. */
function buildOwnBinary() {
  if (process.platform !== 'linux' || has(OWN_BINARY)) return;
  // Its stdout would spoil that of `npm pack --json`.
  run('sh', ['-c', '"$0" lib/cli.js build --out "$1" >&2', process.execPath, OWN_BINARY]);
}

const steps = {
  prepack() {
    node('scripts/prebuild.js', '--optional');
    node('scripts/build.js', 'lib');
    buildOwnBinary();
  },
  // Not `prepare`, which npm 12 takes for an install script of the tarball and warns of.
  postprepare() {
    node('scripts/build.js', 'lib');
    // npm sets this in the clone of a git URL, which it then packs with no prepack.
    if (process.env._PACOTE_NO_PREPARE_) buildOwnBinary();
  },
  postpack() {
    if (targets.every(({ file }) => has(file))) return;
    const holds = has(OWN_BINARY) ? 'only a binary for machines like this one' : 'no binary';
    console.error(
      `warning: the tarball has ${holds}. For all platforms, put zig ${ZIG_SERIES} on PATH and pack again.`,
    );
  },
};

if (!has('node_modules/rolldown')) {
  console.error('hoststate is built with its devDependencies. Run `npm ci` first.');
  process.exit(1);
}
// Only now, since it needs rolldown.
const { importSource } = await import('./import-source.js');
const OWN_BINARY = (await importSource('binding/locate.ts')).prebuiltFile();
steps[process.argv[2]]();

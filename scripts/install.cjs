// The install script: builds the addon from source, unless a prebuilt binary loads or none is of use.
const { spawnSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const { join } = require('node:path');
const { headerEnv } = require('./headers.cjs');

const root = join(__dirname, '..');

// In a process of its own, since a binary for another C library may crash rather than fail.
function prebuiltLoads() {
  const load = "require('node-gyp-build')('.')";
  return spawnSync(process.execPath, ['-e', load], { cwd: root }).status === 0;
}

function needsBuild() {
  // Elsewhere the package imports, and its native calls fail with ERR_UNSUPPORTED_PLATFORM.
  if (process.platform !== 'linux') return false;
  // A checkout has `npm run build`. An install from a git URL packs one, and comes here again.
  if (existsSync(join(root, 'src/index.ts'))) return false;
  return process.env.npm_config_build_from_source === 'true' || !prebuiltLoads();
}

if (needsBuild()) {
  const { status, error } = spawnSync('node-gyp', ['rebuild', '--jobs=max'], {
    cwd: root,
    stdio: 'inherit',
    env: { ...process.env, ...headerEnv },
  });
  if (status !== 0) {
    console.error(
      `hoststate: building the addon from source for linux-${process.arch} failed${error ? `: ${error.message}` : ''}.\n` +
        'It needs a C++17 compiler, make, python3 and node-gyp (Debian: apt-get install g++ make python3;\n' +
        'Alpine: apk add g++ make python3 linux-headers).',
    );
    process.exitCode = 1;
  }
}

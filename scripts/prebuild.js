// Cross-compiles the addon into prebuilds/ with zig, which links the C++ runtime in.
//   prebuild.js [--optional] [TARGET...]   --optional: without zig, leave no binaries
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import prebuildify from 'prebuildify';
import flags from '../native/flags.cjs';
import { headerEnv } from './headers.cjs';
import { showingProgress } from './progress.js';
import { isInstalled, root, run } from './run.js';
import { targets, ZIG_SERIES } from './targets.js';

// Whatever else is exported could be bound to, or stand in for, Node's own C++ runtime.
const EXPORTS =
  '{ global: napi_register_module_v1; node_api_module_get_api_version_v1; local: *; };';

// Parsing these anew for each source file would be a third of the build.
const PRECOMPILED = `algorithm atomic chrono condition_variable deque functional map memory mutex
  optional set string thread unordered_map unordered_set variant vector`.split(/\s+/);

/** ccache doesn't see the flags in this script, and need not: they follow from the target. */
function writeCompiler(folder, { arch, triple }) {
  const zig = ['c++', '-target', triple, ...(arch === 'arm' ? flags.for32Bits : [])];
  const header = join(folder, 'standard.h');
  writeFileSync(header, PRECOMPILED.map((name) => `#include <${name}>\n`).join(''));
  // zig caches the result, which must not go stale when the header is written again.
  const timeless = ['-Xclang', '-fno-pch-timestamp'];
  const precompile = [
    '-g0',
    '-fpch-instantiate-templates',
    ...timeless,
    '-x',
    'c++-header',
    header,
  ];
  run('zig', [...zig, ...flags.compile, ...flags.implied, ...precompile, '-o', `${header}.pch`]);
  const script = `#!/bin/sh
case "$*" in *.cc | *.cc\\ *) set -- -include-pch ../standard.h.pch "$@" ;; esac
exec zig ${zig.join(' ')} "$@"
`;
  writeFileSync(join(folder, 'zig-c++'), script, { mode: 0o755 });
}

/** A copy of the sources, because node-gyp would wipe the checkout's own build/. */
function stage(target) {
  const folder = join(root, '.cache/prebuild', target.name);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  for (const path of ['binding.gyp', 'native', 'scripts/sources.cjs']) {
    cpSync(join(root, path), join(folder, path), { recursive: true });
  }
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
  writeFileSync(join(folder, 'exports.map'), EXPORTS);
  writeCompiler(folder, target);
  return folder;
}

async function build(target, zigVersion) {
  console.error(`building ${target.file}`);
  const cwd = stage(target);
  const compiler = join(cwd, 'zig-c++');
  // prebuildify hands this process's environment to node-gyp; make runs in build/.
  Object.assign(process.env, headerEnv, {
    CXX: `${isInstalled('ccache') ? 'ccache ' : ''}${compiler}`,
    CXXFLAGS: '-g0 -ffunction-sections -fdata-sections',
    LINK: compiler,
    LDFLAGS: '-O2 -s -Wl,--gc-sections -Wl,--version-script=../exports.map',
    GYP_DEFINES: 'werror=1',
    JOBS: 'max',
    MAKEFLAGS: '--silent',
    npm_config_loglevel: 'error',
    CCACHE_COMPILERTYPE: 'clang',
    CCACHE_COMPILERCHECK: `string:zig ${zigVersion} ${target.triple}`,
    CCACHE_BASEDIR: root,
    CCACHE_DEPEND: 'true',
  });
  const building = promisify(prebuildify)({
    name: 'hoststate',
    napi: true,
    targets: [process.versions.node],
    platform: 'linux',
    arch: target.arch,
    libc: target.libc,
    tagLibc: true,
    cwd,
    out: root,
    cache: join(root, '.cache/headers'),
  });
  await showingProgress(target.name, cwd, building);
  rmSync(cwd, { recursive: true });
}

const { values, positionals } = parseArgs({
  options: { optional: { type: 'boolean' } },
  allowPositionals: true,
});
const names = targets.map(({ name }) => name);
const unknown = positionals.find((name) => !names.includes(name));
if (unknown) {
  console.error(`unknown target ${unknown}; there are ${names.join(', ')}`);
  process.exit(2);
}

// A binary of older sources must never be packed.
const chosen = targets.filter(({ name }) => positionals.length === 0 || positionals.includes(name));
for (const { file } of chosen) rmSync(join(root, file), { force: true });

const zigVersion = spawnSync('zig', ['version'], { encoding: 'utf8' }).stdout?.trim();
if (zigVersion?.startsWith(`${ZIG_SERIES}.`)) {
  for (const target of chosen) await build(target, zigVersion);
} else if (!values.optional) {
  const found = zigVersion ? `found ${zigVersion}` : 'found none';
  console.error(`no prebuilt binaries: they need zig ${ZIG_SERIES} on PATH (${found})`);
  process.exitCode = 1;
}

// Runs tests against an addon built with sanitizers. Any report on it, from any process, is a failure.
//   sanitize.js [--build] asan|tsan [FILE...]   asan includes UBSan; --build runs no test
import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { isInstalled, root, run } from './run.js';
import {
  BELOW_GUEST,
  count,
  finish,
  notRun,
  out,
  runGuest,
  runVitest,
  testFiles,
} from './suites.js';
import { withoutNoise } from './tsan-reports.js';

const SANITIZERS = {
  asan: {
    flag: 'address,undefined',
    runtimes: ['libasan.so', 'libubsan.so'],
    faults: ['heap-buffer-overflow', 'signed integer overflow'],
    // The guest is emulated, so it runs only the files that reach native code the others don't.
    // ASan itself fails without /proc, which one file takes away. The sweep and the mirror only repeat.
    files:
      /^test\/(kernel\/(?!without-proc|option-sweep|watch-mirror)|lifecycle\/)|\/(hung|nfs-failures|manager|transports)\.test/,
    // V8 keeps pointers where the leak checker does not look, and the checker fails under strace.
    options: { ASAN_OPTIONS: 'detect_leaks=0', UBSAN_OPTIONS: 'print_stacktrace=1' },
  },
  tsan: {
    flag: 'thread',
    runtimes: ['libtsan.so'],
    faults: ['data race'],
    files:
      /^test\/(lifecycle\/|kernel\/(watch-(?!mirror)|keep|mount-primitives))|\/(hung|manager)\.test/,
    startUp: 'scripts/open-sanitizer-log.cc',
    options: { TSAN_OPTIONS: 'exitcode=0:report_signal_unsafe=0:atexit_sleep_ms=50' },
    sift: withoutNoise,
  },
};

const { values, positionals } = parseArgs({
  options: { build: { type: 'boolean' } },
  allowPositionals: true,
});
const [name, ...given] = positionals;
const sanitizer = Object.hasOwn(SANITIZERS, name) && SANITIZERS[name];
if (!sanitizer) {
  console.error('usage: sanitize.js [--build] asan|tsan [FILE...]');
  process.exit(2);
}
const folder = join(root, '.cache', name);
const node = join(folder, 'bin/node');
const reports = join(out, 'reports');

/** A copy of Node that needs the runtime: LD_PRELOAD would reach mount, bash and strace as well. */
function makeNode() {
  const text = (command, ...args) => execFileSync(command, args, { encoding: 'utf8' }).trim();
  mkdirSync(join(folder, 'bin'), { recursive: true });
  rmSync(node, { force: true });
  copyFileSync(process.execPath, node);
  if (sanitizer.startUp) {
    const library = join(folder, 'bin/libstartup.so');
    run('c++', ['-shared', '-fPIC', sanitizer.startUp, '-o', library]);
    run('patchelf', ['--add-needed', 'libstartup.so', node]);
  }
  const needed = sanitizer.runtimes.flatMap((runtime) => {
    const path = text('c++', `-print-file-name=${runtime}`);
    const soname = text('patchelf', '--print-soname', path);
    copyFileSync(path, join(folder, 'bin', soname));
    return ['--add-needed', soname];
  });
  run('patchelf', [...needed, node]);
  run('patchelf', ['--set-rpath', `$ORIGIN:${join(process.execPath, '../../lib')}`, node]);
}

/** The variables for a machine that has the checkout and the reports at these paths. */
function environment(project, reportFolder) {
  const options = Object.entries(sanitizer.options).map(([variable, value]) => [
    variable,
    `${value}:log_path=${reportFolder}/report`,
  ]);
  return { ...Object.fromEntries(options), HOSTSTATE_PREBUILD: join(project, '.cache', name) };
}

function takeReports() {
  return readdirSync(reports).flatMap((file) => {
    const log = readFileSync(join(reports, file), 'utf8');
    rmSync(join(reports, file));
    return (sanitizer.sift?.(log) ?? log) || [];
  });
}

function check(what, holds, detail) {
  console.log(`${holds ? 'ok' : 'FAILED'}: ${what}${holds ? '' : `\n${detail}`}`);
  count(0, holds ? { passed: 1 } : { failed: 1 });
}

function proveItWorks() {
  const env = { ...process.env, ...environment(root, reports) };
  const evaluate = (code, more) =>
    spawnSync(node, ['-e', code], { cwd: root, env: { ...env, ...more }, encoding: 'utf8' });
  const faulty = join(folder, 'faulty.node');
  const flags = [`-fsanitize=${sanitizer.flag}`, '-fno-sanitize-recover=all', '-shared', '-fPIC'];
  run('c++', [...flags, 'test/package/fixtures/faulty.cc', '-o', faulty]);
  for (const FAULT of sanitizer.faults) {
    const { status, stderr } = evaluate(`require(${JSON.stringify(faulty)})`, { FAULT });
    const said = takeReports().join('') + stderr;
    // Where reports are sifted, a report must not fail its process.
    const hasEndedRight = sanitizer.sift ? status === 0 : status !== 0;
    check(`a planted ${FAULT} is reported`, hasEndedRight && said.includes(FAULT), said);
  }
  const { stdout, stderr } = evaluate(
    "require('hoststate/mount').probe('/').then(() => console.log(fs.readFileSync('/proc/self/maps', 'utf8')))",
  );
  check('the sanitized addon is the one that loads', stdout.includes(`${folder}/build/`), stderr);
}

function runSuites() {
  const chosen = (...folders) =>
    testFiles(...folders).filter((file) =>
      given.length > 0 ? given.includes(file) : sanitizer.files.test(file),
    );
  const env = { ...environment(root, reports), HOSTSTATE_SANITIZED_NODE: node };
  env.ROUNDS = process.env.ROUNDS ?? '20';
  runVitest(chosen('unit', 'kernel', 'lifecycle', 'interference'), env);
  const files = chosen('guest', 'systemd');
  const inGuest = Object.entries(environment('/project', '/out/reports')).map((pair) =>
    pair.join('='),
  );
  if (files.length > 0) {
    runGuest({ files, node: ['env', ...inGuest, `/project/.cache/${name}/bin/node`] });
  }
  const found = takeReports();
  check('no process made a report', found.length === 0, found.join('\n'));
}

const missing = ['cmake', 'patchelf'].filter((program) => !isInstalled(program));
if (missing.length > 0) {
  notRun(1, name, `it needs ${missing.join(' and ')}`);
} else {
  const build = ['build', '--out', join(folder, 'build'), '--log-level=warn'];
  run('nice', [...BELOW_GUEST, 'cmake-js', ...build, `--CDHOSTSTATE_SANITIZE=${sanitizer.flag}`]);
  if (values.build) process.exit(0);
  makeNode();
  // Some tests run as other users.
  mkdirSync(reports);
  chmodSync(out, 0o755);
  chmodSync(reports, 0o1777);
  proveItWorks();
  runSuites();
}
finish();

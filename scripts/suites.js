// Runs the suites, each in its bed, and keeps their totals.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { hasElogind } from '../test/beds/libraries.js';
import { attempt, root } from './run.js';

const totals = { passed: 0, failed: 0, skipped: 0 };
const failures = [];

/** Arguments of nice(1). CI runs steps side by side, and the emulated guest has least time to spare. */
export const BELOW_GUEST = ['-n', '3'];

/** A folder for reports, which the guest has as /out. It is gone when this process ends. */
export const out = mkdtempSync(join(tmpdir(), 'hoststate-test-'));
process.on('exit', () => rmSync(out, { recursive: true }));

export function count(status, { passed = 0, failed = 0, skipped = 0 }) {
  totals.passed += passed;
  totals.skipped += skipped;
  // A runner that crashed, or ran nothing, has failed even if no test did.
  totals.failed += failed || (status !== 0 || passed + skipped === 0 ? 1 : 0);
}

/** In CI, what can't run has failed. */
export function notRun(number, what, reason) {
  console.log(`Not run: ${what}, because ${reason}`);
  totals[process.env.CI ? 'failed' : 'skipped'] += number;
}

/** Prints the closing line, and sets the exit status. Failures come again, as a log may be cut. */
export function finish() {
  for (const failure of failures) console.log(`FAILED: ${failure}`);
  console.log(`${totals.passed} passed, ${totals.failed} failed, ${totals.skipped} skipped`);
  process.exitCode = totals.failed > 0 ? 1 : 0;
}

function takeReport(name) {
  const path = join(out, name);
  const text = existsSync(path) ? readFileSync(path, 'utf8') : '';
  rmSync(path, { force: true });
  return text;
}

function canRun(check, files, what) {
  const [command, ...args] = check;
  const { status, stdout, stderr } = spawnSync(command, args, { cwd: root, encoding: 'utf8' });
  if (status !== 0) notRun(files.length, what, `${stdout ?? ''}${stderr ?? ''}`.trim());
  return status === 0;
}

/** The test files in these folders of test/. */
export function testFiles(...folders) {
  return folders.flatMap((folder) => {
    const path = join(root, 'test', folder);
    return (existsSync(path) ? readdirSync(path, { recursive: true }) : [])
      .filter((name) => name.endsWith('.test.js'))
      .sort()
      .map((name) => `test/${folder}/${name}`);
  });
}

const NEEDS_NAMESPACE = /^test\/(kernel|lifecycle|interference|laws|profiles)\//;

/** Runs these files in one vitest, so that no suite waits for the last file of another. */
export function runVitest(chosen, env) {
  const inBed = chosen.filter((file) => NEEDS_NAMESPACE.test(file));
  const hasBed =
    inBed.length === 0 || canRun(['test/beds/namespace', 'true'], inBed, 'the tests that mount');
  const files = hasBed ? chosen : chosen.filter((file) => !inBed.includes(file));
  if (files.length === 0) return;
  const reporters = ['--reporter=default', '--reporter=json', `--outputFile=${out}/vitest`];
  const status = attempt('nice', [...BELOW_GUEST, 'vitest', 'run', ...files, ...reporters], env);
  const report = JSON.parse(takeReport('vitest') || '{}');
  for (const { name, message, assertionResults } of report.testResults ?? []) {
    const failed = assertionResults.filter((test) => test.status === 'failed');
    if (message && failed.length === 0) failures.push(`${name}: ${message}`);
    for (const { fullName, failureMessages } of failed)
      failures.push(`${name}: ${fullName}\n${failureMessages[0]?.split('\n', 4).join('\n')}`);
  }
  count(status, {
    passed: report.numPassedTests,
    failed: report.numFailedTests,
    skipped: report.numPendingTests,
  });
}

// Each file runs on one release, since CI has no time for more. The rest run on Debian 12.
const ON_DEBIAN_13 = [
  'guest/nfs-busy',
  'guest/nfs-files',
  'guest/nfs-options',
  'guest/reboot',
  'guest/stale',
  'systemd/enablement',
  'systemd/new-systemd',
  'systemd/service-keep',
  'systemd/service-phases',
  'systemd/service-races',
  'systemd/transient',
  'systemd/transports',
].map((name) => `test/${name}.test.js`);
const REBOOTS = ['test/guest/reboot.test.js', 'test/guest/watch-reboot.test.js'];

// The guest uses Node's own runner: under software emulation it starts in a fraction of vitest's time.
function runInOneGuest(files, node, env) {
  const what = `the tests in Debian ${env.GUEST_RELEASE}`;
  const check = ['env', `GUEST_RELEASE=${env.GUEST_RELEASE}`, 'test/beds/guest', 'check'];
  if (files.length === 0 || !canRun(check, files, what)) return;
  console.log(`Running ${what}`);
  const runner = [...node, '--test', '--test-concurrency=1'];
  runner.push('--test-reporter=spec', '--test-reporter-destination=stdout');
  runner.push('--test-reporter=tap', '--test-reporter-destination=/run/tap');
  // There is a report for each boot.
  const keepReport = ['sh', '-c', '"$@"; status=$?; cat /run/tap >>/out/guest; exit $status', 'sh'];
  const command = ['run', ...keepReport, ...runner, ...files];
  const status = attempt('test/beds/guest', command, { ...env, GUEST_OUT: out });
  const tap = takeReport('guest');
  for (const [, name, details] of tap.matchAll(/^ *not ok \d+ - (.*)\n((?:.*\n){0,10})/gm))
    failures.push(`${what}: ${name}\n${details}`);
  const figure = (name) =>
    [...tap.matchAll(new RegExp(`^# ${name} (\\d+)$`, 'gm'))].reduce((sum, [, n]) => sum + +n, 0);
  count(status, {
    passed: figure('pass'),
    failed: figure('fail') + figure('cancelled'),
    skipped: figure('skipped'),
  });
}

/** GUEST_RELEASE has all files run on that release. A choice of `files` is not worth two boots. */
export function runGuest({ files, node = ['node'] } = {}) {
  const only = process.env.GUEST_RELEASE || (files && '12');
  const releaseOf = (file) => only || (ON_DEBIAN_13.includes(file) ? '13' : '12');
  const chosen = files ?? testFiles('guest', 'systemd');
  // The guest has no compiler.
  if (chosen.includes('test/guest/laws.test.js')) attempt('node', ['test/laws/programs.js']);
  // It copies the library to where the guest sees it.
  hasElogind();
  for (const GUEST_RELEASE of new Set(chosen.map(releaseOf))) {
    const own = chosen.filter(
      (file) => !REBOOTS.includes(file) && releaseOf(file) === GUEST_RELEASE,
    );
    runInOneGuest(own, node, { GUEST_RELEASE });
  }
  const reboots = REBOOTS.filter((file) => chosen.includes(file));
  runInOneGuest(reboots, node, { GUEST_RELEASE: releaseOf(REBOOTS[0]), GUEST_REBOOT: '1' });
}

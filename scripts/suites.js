// Runs the suites, each in its bed, and keeps their totals.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { attempt, root } from './run.js';

const totals = { passed: 0, failed: 0, skipped: 0 };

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

/** Prints the closing line, and sets the exit status. */
export function finish() {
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

export function runVitest(project, { files = testFiles(project), env } = {}) {
  const bed = ['kernel', 'lifecycle'].includes(project) ? ['test/beds/namespace'] : [];
  if (bed.length > 0 && !canRun([...bed, 'true'], files, `the ${project} tests`)) return;
  const [command, ...args] = [...bed, 'vitest', 'run', `--project=${project}`, ...files];
  const reporters = ['--reporter=default', '--reporter=json', `--outputFile=${out}/${project}`];
  const status = attempt(command, [...args, ...reporters], env);
  const report = JSON.parse(takeReport(project) || '{}');
  count(status, {
    passed: report.numPassedTests,
    failed: report.numFailedTests,
    skipped: report.numPendingTests,
  });
}

// The guest uses Node's own runner: under software emulation it starts in a fraction of vitest's time.
export function runGuest({ files = testFiles('guest', 'systemd'), node = ['node'] } = {}) {
  if (!canRun(['test/beds/guest', 'check'], files, 'the tests in the guest')) return;
  const runner = [...node, '--test', '--test-concurrency=1'];
  runner.push('--test-reporter=spec', '--test-reporter-destination=stdout');
  runner.push('--test-reporter=tap', '--test-reporter-destination=/out/guest');
  const status = attempt('test/beds/guest', ['run', ...runner, ...files], { GUEST_OUT: out });
  const tap = takeReport('guest');
  const figure = (name) => Number(tap.match(new RegExp(`^# ${name} (\\d+)$`, 'm'))?.[1] ?? 0);
  count(status, {
    passed: figure('pass'),
    failed: figure('fail') + figure('cancelled'),
    skipped: figure('skipped'),
  });
}

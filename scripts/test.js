// Runs the suites, each in its bed, and ends with one line of totals.
//   test.js [SUITE...]   unit, kernel, lifecycle, package, guest (test/guest and test/systemd)
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { attempt, root } from './run.js';

const out = mkdtempSync(join(tmpdir(), 'hoststate-test-'));
const totals = { passed: 0, failed: 0, skipped: 0 };

function count(status, { passed = 0, failed = 0, skipped = 0 }) {
  totals.passed += passed;
  totals.skipped += skipped;
  // A runner that crashed, or ran nothing, has failed even if no test did.
  totals.failed += failed || (status !== 0 || passed + skipped === 0 ? 1 : 0);
}

const readReport = (name) =>
  existsSync(join(out, name)) ? readFileSync(join(out, name), 'utf8') : '';

function runVitest(project, bed = []) {
  const [command, ...args] = [...bed, 'vitest', 'run', `--project=${project}`];
  const reporters = ['--reporter=default', '--reporter=json', `--outputFile=${out}/${project}`];
  const status = attempt(command, [...args, ...reporters]);
  const report = JSON.parse(readReport(project) || '{}');
  count(status, {
    passed: report.numPassedTests,
    failed: report.numFailedTests,
    skipped: report.numPendingTests,
  });
}

// The guest uses Node's own runner: under software emulation it starts in a fraction of vitest's time.
function runGuest() {
  const files = ['test/guest', 'test/systemd'].flatMap((folder) =>
    (existsSync(join(root, folder)) ? readdirSync(join(root, folder)) : [])
      .filter((name) => name.endsWith('.test.js'))
      .map((name) => `${folder}/${name}`),
  );
  const check = spawnSync('test/beds/guest', ['check'], { cwd: root, encoding: 'utf8' });
  if (check.status !== 0) {
    console.log(`Not run: ${files.length} test files, because ${check.stdout.trim()}`);
    totals[process.env.CI ? 'failed' : 'skipped'] += files.length;
    return;
  }
  const runner = ['node', '--test', '--test-concurrency=1'];
  runner.push('--test-reporter=spec', '--test-reporter-destination=stdout');
  runner.push('--test-reporter=tap', '--test-reporter-destination=/out/guest');
  const status = attempt('test/beds/guest', ['run', ...runner, ...files], { GUEST_OUT: out });
  const tap = readReport('guest');
  const figure = (name) => Number(tap.match(new RegExp(`^# ${name} (\\d+)$`, 'm'))?.[1] ?? 0);
  count(status, {
    passed: figure('pass'),
    failed: figure('fail') + figure('cancelled'),
    skipped: figure('skipped'),
  });
}

const suites = {
  unit: () => runVitest('unit'),
  kernel: () => runVitest('kernel', ['test/beds/namespace']),
  lifecycle: () => runVitest('lifecycle', ['test/beds/namespace']),
  package: () => runVitest('package'),
  guest: runGuest,
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(suites);
const unknown = chosen.find((name) => !Object.hasOwn(suites, name));
if (unknown) {
  console.error(`unknown suite ${unknown}; there are ${Object.keys(suites).join(', ')}`);
  process.exitCode = 2;
} else {
  for (const name of chosen) suites[name]();
  console.log(`${totals.passed} passed, ${totals.failed} failed, ${totals.skipped} skipped`);
  process.exitCode = totals.failed > 0 ? 1 : 0;
}
rmSync(out, { recursive: true });

// `hoststate apply` of an fstab beside `mount -a`, as whole processes.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import {
  figure,
  formatMs,
  median,
  plainEnvironment,
  publish,
  requireNamespace,
  scaled,
} from './report.js';

requireNamespace();
const CLI = fileURLToPath(new URL('../lib/cli.js', import.meta.url));
const ROOT = '/mnt/fstab-bench';
const DATA = '/mnt/fstab-data';
const TOOLS = {
  ours: [process.execPath, CLI, 'apply', '/etc/fstab'],
  theirs: ['mount', '-a'],
};

function timed([program, ...args]) {
  const start = performance.now();
  const output = execFileSync(program, args, { env: plainEnvironment, encoding: 'utf8' });
  return { ms: performance.now() - start, output };
}

function lineAt(index) {
  const target = `${ROOT}/${index}`;
  if (index % 4 === 3)
    return `${DATA}/${index} ${target} none ${index % 8 === 3 ? 'bind' : 'bind,ro'} 0 0\n`;
  return `tmpfs ${target} tmpfs size=${1 + (index % 8)}m,nosuid,nodev 0 0\n`;
}

const shown = () =>
  timed(['findmnt', '-rn', '-o', 'TARGET,FSROOT,OPTIONS'])
    .output.split('\n')
    .filter((line) => line.startsWith(`${ROOT}/`))
    .sort();

/** Runs a tool on bare mount points and then again, and gives both times and what it mounted. */
function twice(command, count) {
  timed(['mount', '-n', '--mkdir', '-t', 'tmpfs', 'bench', ROOT]);
  for (let index = 0; index < count; index++) mkdirSync(`${ROOT}/${index}`);
  const first = timed(command).ms;
  const mounts = shown();
  const { ms: second, output } = timed(command);
  assert.doesNotMatch(output, /^changed/m);
  assert.deepEqual([mounts.length, shown()], [count, mounts]);
  timed(['umount', '-n', '-l', ROOT]);
  for (const records of ['/run/hoststate', '/run/mount'])
    rmSync(records, { recursive: true, force: true });
  return { first, second, mounts };
}

const rows = [];
const headlines = [];
const starts = [];
for (const [count, turns] of [
  [200, 15],
  [2000, 3],
].map((sizes) => sizes.map(scaled))) {
  for (let index = 3; index < count; index += 4) mkdirSync(`${DATA}/${index}`, { recursive: true });
  writeFileSync('/etc/fstab', Array.from({ length: count }, (_, index) => lineAt(index)).join(''));
  const pairs = Array.from({ length: turns }, () => {
    const pair = [twice(TOOLS.ours, count), twice(TOOLS.theirs, count)];
    assert.deepEqual(pair[0].mounts, pair[1].mounts);
    starts.push(timed([process.execPath, '--input-type=module', '--eval', '']).ms);
    return pair;
  });
  for (const run of ['first', 'second']) {
    const [ours, theirs] = [0, 1].map((side) => median(pairs.map((pair) => pair[side][run])));
    rows.push([figure(count), run, formatMs(ours), formatMs(theirs), `${figure(theirs / ours)}x`]);
    if (count === scaled(200))
      headlines.push({ label: `fstab of 200 lines, ${run} run`, peer: '`mount -a`', ours, theirs });
  }
}

publish('fstab', {
  title: 'An fstab',
  method:
    'Three lines in four are a tmpfs, and the fourth is a bind, every other one read-only. Medians of whole processes, taken in turns; ' +
    'both must leave the same mounts. In the second run `mount -a` only looks whether each is mounted, and hoststate also compares its options. ' +
    `Node takes ${formatMs(median(starts))} of hoststate's time to start.`,
  tables: [[['lines', 'run', '`hoststate apply`', '`mount -a`', 'ratio'], ...rows]],
  headlines,
});

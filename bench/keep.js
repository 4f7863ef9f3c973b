// How soon `keep` repairs, and what it costs while nothing happens.
import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { keep, mounted } from 'hoststate';
import { unmount } from 'hoststate/mount';
import { figure, formatMs, median, medianMs, publish, requireNamespace } from './report.js';

requireNamespace();
const root = '/mnt/keep-bench';
const DEFAULT_FULL_PASS_MS = 300_000;
const IDLE_MS = 60_000;
// V8 compacts its heap once, up to 40 s after the work has ended.
const SETTLE_MS = 45_000;
const DRIFTS_A_TURN = 20;

mkdirSync(`${root}/spare`, { recursive: true });
const source = fileURLToPath(new URL('keep/saboteur.c', import.meta.url));
execFileSync('cc', ['-O2', '-o', `${root}/saboteur`, source]);

const targetsFor = (count) => Array.from({ length: count }, (_, index) => `${root}/${index}`);

async function keeping(targets, options) {
  const fields = { fstype: 'tmpfs', options: 'size=1m', createTarget: true };
  const keeper = await keep(
    targets.map((target) => mounted({ target, ...fields })),
    options,
  );
  assert.ok(keeper.report.ok);
  return keeper;
}

async function spawnedMount() {
  const args = ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', `${root}/spare`];
  const ms = await medianMs(() => execFileSync('mount', args), { rounds: 1 });
  await unmount(`${root}/spare`);
  return ms;
}

async function repairs(count) {
  const targets = targetsFor(count);
  const lookedAt = new Set();
  const keeper = await keeping(targets, { onStart: ({ name }) => lookedAt.add(name) });
  const [ours, theirs, others] = [[], [], new Set()];
  for (let turn = 0; turn < 5; turn++) {
    const victims = targets.slice(0, DRIFTS_A_TURN);
    lookedAt.clear();
    const { stdout } = await promisify(execFile)(`${root}/saboteur`, [root, ...victims]);
    ours.push(...stdout.trim().split('\n').map(Number));
    assert.ok(victims.every((target) => lookedAt.delete(target)));
    for (const target of lookedAt) others.add(target);
    for (const _ of victims) theirs.push(await spawnedMount());
  }
  await keeper.close();
  return { count, ours: median(ours), worst: Math.max(...ours), theirs: median(theirs), others };
}

async function cpuMsOver(ms, settleMs, options) {
  const keeper = await keeping(targetsFor(1000), options);
  await sleep(settleMs);
  const before = process.cpuUsage();
  await sleep(ms);
  const { user, system } = process.cpuUsage(before);
  await keeper.close();
  return (user + system) / 1000;
}

const results = [await repairs(20), await repairs(1000)];
const idleMs = await cpuMsOver(IDLE_MS, SETTLE_MS);
let looks = 0;
const passesMs = await cpuMsOver(10_000, 1000, { fullPassMs: 2000, onStart: () => looks++ });
const passMs = passesMs / (looks / 1000 - 1);
await unmount('/mnt', { lazy: true });

const percent = (share) => `${figure(share * 100)}%`;
publish('keep', {
  title: 'Staying converged',
  method:
    'Another process unmounts a kept tmpfs 100 times, and measures from its call of umount2 until the mount is back. ' +
    'In turns with that, `mount` is spawned from Node; it has nothing to notice or compare. The keeper has its default options. ' +
    `Idle CPU is that of the whole process over ${IDLE_MS / 1000} s, as a share of one core, from ${SETTLE_MS / 1000} s after the first pass, by when V8 has compacted its heap.`,
  tables: [
    [
      [
        'kept mounts',
        'umount to mounted, median',
        'worst',
        'one spawned `mount`',
        'ratio',
        'other states looked at',
      ],
      ...results.map(({ count, ours, worst, theirs, others }) => [
        figure(count),
        ...[ours, worst, theirs].map(formatMs),
        `${figure(theirs / ours)}x`,
        others.size,
      ]),
    ],
    [
      ['1,000 kept mounts, nothing happening', 'CPU', 'goal'],
      ['between full passes', percent(idleMs / IDLE_MS), ''],
      ['one full pass', formatMs(passMs), ''],
      [
        'in all, with a pass every 5 minutes',
        percent(idleMs / IDLE_MS + passMs / DEFAULT_FULL_PASS_MS),
        'under 0.1%',
      ],
    ],
  ],
  ratios: [
    {
      label: 'notice and repair a lost mount, against `mount`',
      ratio: results[0].theirs / results[0].ours,
    },
  ],
});

// How soon `keep` repairs, and what it costs while nothing happens.
import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { apply, defineState, keep, mounted } from 'hoststate';
import { mount, unmount } from 'hoststate/mount';
import {
  figure,
  formatMs,
  longestBlockMs,
  median,
  medianMs,
  publish,
  requireNamespace,
  scaled,
} from './report.js';

requireNamespace();
const root = '/mnt/keep-bench';
const DEFAULT_FULL_PASS_MS = 300_000;
const IDLE_MS = scaled(60_000);
// V8 compacts its heap once, up to 40 s after the work has ended.
const SETTLE_MS = scaled(45_000);
const DRIFTS_A_TURN = 20;
const MANY = scaled(10_000);
const ADDS = scaled(300);

mkdirSync(`${root}/spare`, { recursive: true });
const source = fileURLToPath(new URL('keep/saboteur.c', import.meta.url));
execFileSync('cc', ['-O2', '-o', `${root}/saboteur`, source]);

const targetsFor = (count, directory = root) =>
  Array.from({ length: count }, (_, index) => `${directory}/${index}`);
const tmpfs = (target) =>
  mounted({ target, fstype: 'tmpfs', options: 'size=1m', createTarget: true });

async function keeping(targets, options) {
  const keeper = await keep(targets.map(tmpfs), options);
  assert.ok(keeper.report.ok);
  return keeper;
}

async function spawnedMount() {
  const args = ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', `${root}/spare`];
  const ms = await medianMs(() => execFileSync('mount', args), { rounds: 1 });
  await unmount(`${root}/spare`);
  return ms;
}

/** Has the saboteur unmount each, and gives the times until they were back. */
async function sabotage(victims) {
  const { stdout } = await promisify(execFile)(`${root}/saboteur`, [root, ...victims]);
  return stdout.trim().split('\n').map(Number);
}

async function repairs(count) {
  const targets = targetsFor(count);
  const lookedAt = new Set();
  const keeper = await keeping(targets, { onStart: ({ name }) => lookedAt.add(name) });
  // Each mount that the first pass made brings one more look.
  while (lookedAt.size > 0) {
    lookedAt.clear();
    await sleep(1000);
  }
  const [ours, theirs, others] = [[], [], new Set()];
  for (let turn = 0; turn < 5; turn++) {
    const victims = targets.slice(0, DRIFTS_A_TURN);
    lookedAt.clear();
    ours.push(...(await sabotage(victims)));
    assert.ok(victims.every((target) => lookedAt.delete(target)));
    for (const target of lookedAt) others.add(target);
    for (const _ of victims) theirs.push(await spawnedMount());
  }
  await keeper.close();
  return { count, ours: median(ours), worst: Math.max(...ours), theirs: median(theirs), others };
}

/** The median of the times that `work` gives, and the longest block of the event loop meanwhile. */
async function measure(work) {
  let ms;
  const blockMs = await longestBlockMs(async () => {
    ms = median(await work());
  });
  return { ms, blockMs };
}

async function timed(work) {
  const start = performance.now();
  await work();
  return [performance.now() - start];
}

async function repairBesideOthers() {
  const victims = targetsFor(DRIFTS_A_TURN);
  const keeper = await keeping(victims);
  const measured = await measure(async () => {
    const times = [];
    for (let turn = 0; turn < 5; turn++) times.push(...(await sabotage(victims)));
    return times;
  });
  await keeper.close();
  return measured;
}

/** Each round adds one new mount, and takes it away again outside the time. */
function adding(keeper) {
  return measure(async () => {
    const times = [];
    for (let round = -ADDS; round < ADDS; round++) {
      const state = tmpfs(`${root}/spare`);
      const [ms] = await timed(async () => {
        assert.equal((await keeper.add([state])).results[0].status, 'changed');
      });
      if (round >= 0) times.push(ms);
      await keeper.remove([state]);
      await unmount(state.name);
    }
    return times;
  });
}

const hanging = defineState({
  kind: 'hanging',
  observe: () => new Promise(() => {}),
  plan: () => [],
  act() {},
});

async function loseAll(keeper, directory) {
  let left = MANY;
  const repaired = new Promise((resolve) =>
    keeper.on('result', ({ status }) => status === 'changed' && --left === 0 && resolve()),
  );
  await promisify(execFile)('umount', ['-n', '-l', directory]);
  await repaired;
}

/** Rows of `[work, measured, the same on a small host]`. */
async function atScale() {
  const directory = `${root}/many`;
  mkdirSync(directory);
  // Two, so that the mounts which are lost with the upper one can be taken away with the lower.
  for (const source of ['lower', 'upper'])
    await mount({ source, target: directory, fstype: 'tmpfs' });
  const states = targetsFor(MANY, directory).map(tmpfs);
  await repairBesideOthers();
  const repairBesideFew = await repairBesideOthers();
  let keeper = await keep([]);
  const addToNone = await adding(keeper);
  await keeper.close();

  const applying = await measure(() => timed(async () => assert.ok((await apply(states)).ok)));
  const repairBesideMany = await repairBesideOthers();
  const starting = await measure(() => timed(async () => (keeper = await keep(states))));
  const addToMany = await adding(keeper);
  void keeper.add([hanging({ timeoutMs: Infinity })]);
  const addBesideHung = await adding(keeper);
  const losing = await measure(() => timed(() => loseAll(keeper, directory)));
  await keeper.close();
  await unmount(directory, { lazy: true });
  return [
    ['a repair, with 20 other mounts', repairBesideFew],
    ['a repair, with 10,000 other mounts', repairBesideMany, repairBesideFew],
    ['`keeper.add` of one new mount, to none', addToNone],
    ['the same, to 10,000 kept', addToMany, addToNone],
    ['the same, while one more hangs', addBesideHung, addToNone],
    ['`apply` of 10,000 new mounts', applying],
    ['`keep` of 10,000 that match', starting],
    ['repairing 10,000 that are lost at once', losing],
  ];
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

const results = [await repairs(20)];
const scale = await atScale();
results.push(await repairs(1000));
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
    `The time of \`keeper.add\` is the median of ${ADDS}, and the state that hangs is one whose look never returns. ` +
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
      ['work', 'time', 'against the small case', 'longest block of the event loop'],
      ...scale.map(([work, { ms, blockMs }, small]) => [
        work,
        formatMs(ms),
        small ? `${figure(ms / small.ms)}x` : '',
        formatMs(blockMs),
      ]),
    ],
    [
      ['1,000 kept mounts, nothing happening', 'CPU'],
      ['between full passes', percent(idleMs / IDLE_MS)],
      ['one full pass', formatMs(passMs)],
      [
        'in all, with a pass every 5 minutes',
        percent(idleMs / IDLE_MS + passMs / DEFAULT_FULL_PASS_MS),
      ],
    ],
  ],
  headlines: [
    {
      label: '`keep` notices and repairs a lost mount',
      peer: '`mount`',
      ours: results[0].ours,
      theirs: results[0].theirs,
    },
  ],
});

// Mount work in process, beside spawning the tools from Node.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { apply, mounted } from 'hoststate';
import { findHolders, mount, unmount } from 'hoststate/mount';
import {
  comparisonTable,
  figure,
  formatMs,
  median,
  medianMs,
  publish,
  requireNamespace,
  scaled,
  sideBySide,
  tool,
} from './report.js';

requireNamespace();
const root = '/mnt/mount-bench';
const targetAt = (index) => `${root}/${index}`;
const fieldsAt = (index) => ({
  target: targetAt(index),
  source: 'tmpfs',
  fstype: 'tmpfs',
  options: 'size=1m,nodev',
});
let mountCount = 0;
async function growTo(count) {
  const mounts = [];
  for (; mountCount < scaled(count); mountCount++) {
    mkdirSync(targetAt(mountCount), { recursive: true });
    mounts.push(mount(fieldsAt(mountCount), { timeoutMs: 300_000 }));
  }
  await Promise.all(mounts);
}

async function applyMatching(count) {
  const report = await apply(
    Array.from({ length: scaled(count) }, (_, index) => mounted(fieldsAt(index))),
  );
  if (!report.ok || report.changed) throw new Error('the mounts did not match');
}

const rows = [];
const add = (label, peer, [ours, theirs]) => rows.push({ label, peer, ours, theirs });

// Each size has a process and a namespace of its own. They take turns, so that noise hits both.
async function amongOthers(count) {
  const script = fileURLToPath(new URL('mount/among-others.js', import.meta.url));
  const child = spawn('unshare', ['-m', process.execPath, script, scaled(count)], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  const answer = async () => (await once(child, 'message'))[0];
  const names = await answer();
  return {
    names,
    measure: (name) => child.send(name) && answer(),
    end: () => child.disconnect() ?? once(child, 'exit'),
  };
}

const sizes = [await amongOthers(20), await amongOthers(10_000)];
const growth = [];
for (const name of sizes[0].names) {
  const turns = [];
  for (let turn = 0; turn < scaled(7); turn++)
    turns.push([await sizes[0].measure(name), await sizes[1].measure(name)]);
  const [few, many] = [0, 1].map((side) => median(turns.map((turn) => turn[side].cpuMs)));
  const blockMs = Math.max(...turns.flat().map((one) => one.blockMs));
  growth.push([name, formatMs(few), formatMs(many), `${figure(many / few)}x`, formatMs(blockMs)]);
}
for (const size of sizes) await size.end();
const crowded = await amongOthers(32_000);
const binds = await crowded.measure('first binds');
await crowded.end();
growth.push([
  '100 `bind,ro` among 32,000, with the first reading of the table',
  '',
  formatMs(binds.cpuMs),
  '',
  formatMs(binds.blockMs),
]);

await growTo(1);
add(
  '`apply` of one mount that matches',
  'one `findmnt`',
  await sideBySide(
    () => applyMatching(1),
    () => tool('findmnt', '--json', targetAt(0)),
    { rounds: 200, theirRounds: 20 },
  ),
);

const target = `${root}/cycle`;
mkdirSync(target);
add(
  'mount and unmount of a tmpfs',
  '`mount` and `umount`',
  await sideBySide(
    async () => {
      await mount({ source: 'tmpfs', target, fstype: 'tmpfs', options: 'size=1m' });
      await unmount(target);
    },
    () => {
      tool('mount', '-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', target);
      tool('umount', target);
    },
    { rounds: 200, theirRounds: 20 },
  ),
);

const HOLDERS = 10;
const BYSTANDERS = 100;
const sleepers = Array.from({ length: HOLDERS + BYSTANDERS }, (_, index) =>
  spawn('sleep', ['600'], { cwd: index < HOLDERS ? targetAt(0) : '/', stdio: 'ignore' }),
);
// fuser goes by device numbers, and so may also name a process of another namespace.
const expectHolders = (pids) => {
  if (sleepers.slice(0, HOLDERS).some(({ pid }) => !pids.includes(pid)))
    throw new Error(`found only ${pids}`);
};
add(
  '`findHolders`',
  '`fuser -m`',
  await sideBySide(
    async () => expectHolders((await findHolders(targetAt(0))).map(({ pid }) => pid)),
    () =>
      expectHolders(
        `${spawnSync('fuser', ['-m', targetAt(0)]).stdout}`.trim().split(/\s+/).map(Number),
      ),
    { rounds: 20, theirRounds: 10 },
  ),
);
for (const sleeper of sleepers) sleeper.kill();
await Promise.all(sleepers.map((sleeper) => once(sleeper, 'exit')));

await growTo(1000);
const [thousand, oneFindmnt] = await sideBySide(
  () => applyMatching(1000),
  () => tool('findmnt', '--json', '--list'),
  { rounds: 10, theirRounds: 3 },
);
const eachFindmnt = await medianMs(
  () => {
    for (let index = 0; index < scaled(1000); index++) tool('findmnt', '--json', targetAt(index));
  },
  { rounds: 1 },
);
add('`apply` of 1,000 mounts that match', 'a `findmnt` each', [thousand, eachFindmnt]);
add('`apply` of 1,000 mounts that match', 'one `findmnt` for all', [thousand, oneFindmnt]);

const scaling = [[1000, thousand]];
for (const count of [3000, 10_000]) {
  await growTo(count);
  scaling.push([count, await medianMs(() => applyMatching(count), { rounds: 15, warmup: 3 })]);
}
await unmount('/mnt', { lazy: true });

publish('mount', {
  title: 'Mounts',
  method:
    'Medians in one warm Node process, in a private mount namespace. The tools are spawned with `execFileSync`, and their ' +
    'output is not parsed. Each `apply` includes declaring its states and asking the kernel afresh. CPU time is that of all threads, in the kernel too. ' +
    `Holders are sought among ${HOLDERS + BYSTANDERS} extra processes, ${HOLDERS} of which hold the mount.`,
  tables: [
    comparisonTable(rows),
    [
      [
        'CPU time, with this many other mounts',
        '20',
        '10,000',
        'growth',
        'longest block of the loop',
      ],
      ...growth,
    ],
    [
      ['mounts that match', '`apply`', 'for each'],
      ...scaling.map(([count, ms]) => [figure(count), formatMs(ms), formatMs(ms / count)]),
    ],
  ],
  headlines: rows.filter(({ peer }) => peer !== 'a `findmnt` each'),
});

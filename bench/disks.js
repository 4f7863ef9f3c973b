// The details of disks, and mounting one that is plugged in, beside spawning the tools from Node.
import assert from 'node:assert/strict';
import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { keep, mounted } from 'hoststate';
import { attachLoop, detachLoop, listDevices } from 'hoststate/block';
import { eject, watchMounts } from 'hoststate/mount';
import {
  comparisonTable,
  medianMs,
  medians,
  publish,
  requireNamespace,
  sideBySide,
  tool,
} from './report.js';

requireNamespace();
const COUNT = 20;
const target = '/mnt/target';
const rows = [];
const devices = [];
const imageOf = (number) => `/mnt/${number}.img`;
const timeOf = (work) => medianMs(work, { rounds: 1 });

async function listing() {
  const ours = async () => {
    const listed = await listDevices({ details: true });
    assert.equal(listed.filter(({ filesystem }) => filesystem).length, COUNT);
  };
  const lsblk = () => tool('lsblk', '-J', '-O');
  const [label, peer] = [`\`listDevices({ details })\` of ${COUNT} disks`, '`lsblk -J -O`'];
  const [warm, theirs] = await sideBySide(ours, lsblk, { rounds: 50, theirRounds: 3 });
  rows.push({ label, peer, ours: warm, theirs, headline: true });
  const written = await medians(15, async () => {
    for (const device of devices)
      tool('dd', 'if=/dev/zero', `of=${device}`, 'count=1', 'conv=fsync');
    return { ours: await timeOf(ours), theirs: await timeOf(lsblk) };
  });
  rows.push({ label: 'the same, after a write to each', peer, ...written });
}

/** Resolves to the time of the next event that passes the test. */
const next = (emitter, event, test) =>
  new Promise((resolve) => {
    emitter.on(event, function listener(value) {
      if (!test(value)) return;
      emitter.off(event, listener);
      resolve(performance.now());
    });
  });

async function plugging() {
  const label = `LABEL=disk${COUNT - 1}`;
  await detachLoop(devices.pop());
  const keeper = await keep([mounted({ source: label, target, removable: true })]);
  const watcher = await watchMounts();
  const times = await medians(50, async () => {
    const shown = next(watcher, 'events', (events) =>
      events.some(({ mount }) => mount.target === target),
    );
    const done = next(keeper, 'result', ({ status }) => status === 'changed');
    const device = await attachLoop(imageOf(COUNT - 1));
    const start = performance.now();
    const ours = (await shown) - start;
    await done;
    keeper.pause();
    tool('umount', target);
    const theirs = await timeOf(() => tool('mount', device, target));
    await eject(device);
    const waits = next(keeper, 'result', ({ status }) => status === 'waiting');
    keeper.resume();
    await waits;
    await sleep(20);
    return { ours, theirs };
  });
  await Promise.all([keeper.close(), watcher.close()]);
  rows.push({
    label: 'from the uevent of a disk to its mount, by label',
    peer: '`mount DEVICE`',
    ...times,
  });
}

try {
  for (let number = 0; number < COUNT; number++) {
    tool('mkfs.ext4', '-q', '-L', `disk${number}`, imageOf(number), '16M');
    devices.push(await attachLoop(imageOf(number)));
  }
  // The host's own disks are left out, so that they are neither read nor counted.
  for (const path of [target, '/mnt/dev']) mkdirSync(path);
  tool('cp', '-a', '/dev/null', '/dev/zero', '/dev/loop-control', ...devices, '/mnt/dev');
  tool('mount', '--bind', '/mnt/dev', '/dev');
  await listing();
  await plugging();
} finally {
  for (const device of devices) await detachLoop(device);
}

publish('disks', {
  title: 'Disks that come and go',
  method:
    'Medians in one warm Node process, on loop devices with ext4. hoststate reads a disk again only after a write; lsblk reads none, ' +
    "and takes what udev has stored. The keeper's time starts when attaching the device returns, and includes finding the label.",
  tables: [comparisonTable(rows)],
  headlines: rows.filter(({ headline }) => headline),
});

// Other namespaces and block devices in process, beside spawning the tools from Node.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { attachLoop, detachLoop, identify, listDevices } from 'hoststate/block';
import { findHolders, mount, openHost, unmount } from 'hoststate/mount';
import {
  comparisonTable,
  figure,
  publish,
  requireNamespace,
  scaled,
  sideBySide,
  tool,
} from './report.js';

requireNamespace();
const [volume, target] = ['/mnt/volume', '/mnt/target'];
for (const path of [volume, target]) mkdirSync(path);
const rows = [];
const [pods, devices] = [[], []];

async function add(label, peer, ourWork, theirWork, { rounds = 50, headline = false } = {}) {
  const [ours, theirs] = await sideBySide(ourWork, theirWork, { rounds, theirRounds: 3 });
  rows.push({ label, peer, ours, theirs, headline });
}

async function startPod(cwd) {
  const pod = spawn('unshare', ['-m', 'sh', '-c', 'echo; read _'], { cwd });
  pods.push(pod);
  await once(pod.stdout, 'data');
  return pod;
}

async function inAnotherNamespace() {
  const { pid } = await startPod('/');
  const host = await openHost({ pid });
  await add(
    'mount and unmount in another namespace',
    '`nsenter`, twice',
    async () => {
      await mount({ source: 'x', target, fstype: 'tmpfs', host });
      await unmount(target, { host });
    },
    () => {
      tool('nsenter', '-t', pid, '-m', 'mount', '-t', 'tmpfs', 'x', target);
      tool('nsenter', '-t', pid, '-m', 'umount', target);
    },
    { rounds: 500, headline: true },
  );
  await host.close();
}

async function listing(count) {
  while (devices.length < scaled(count)) {
    const image = `/mnt/${devices.length}.img`;
    tool('truncate', '-s', '16M', image);
    devices.push(await attachLoop(image));
  }
  const theirs = () => tool('lsblk', '-J');
  await add(`\`listDevices\` with ${count} loop devices`, '`lsblk -J`', listDevices, theirs, {
    headline: count === 20,
  });
}

async function identifying(label, state) {
  const ours = async () => assert.equal((await identify(devices[0])).state, state);
  const theirs = () => spawnSync('blkid', ['-p', devices[0]]);
  await add(`\`identify\` of ${label}`, '`blkid -p`', ours, theirs, {
    headline: state === 'blank',
  });
}

async function holders(count) {
  const { pid } = await startPod(volume);
  while (pods.length < scaled(count)) await startPod('/');
  await add(
    `\`findHolders\` among ${figure(count)} namespaces`,
    '`fuser -m`',
    async () => assert.ok((await findHolders(volume)).some((one) => one.pid === pid)),
    () => assert.match(`${spawnSync('fuser', ['-m', volume]).stdout}`, new RegExp(`\\b${pid}\\b`)),
    { rounds: 5, headline: count === 200 },
  );
}

try {
  await inAnotherNamespace();
  await listing(20);
  await identifying('a blank device', 'blank');
  tool('mkfs.ext4', '-q', devices[0]);
  await identifying('an ext4', 'filesystem');
  await listing(200);
  for (const device of devices.splice(0)) await detachLoop(device);
  await mount({ source: 'x', target: volume, fstype: 'tmpfs' });
  await holders(200);
  await holders(2000);
} finally {
  for (const pod of pods) pod.kill();
  for (const device of devices) await detachLoop(device);
}

publish('containers', {
  title: 'Containers and disks',
  method:
    'Medians of turns in one warm Node process, which spawns the tools and does not parse their output. Each namespace has ' +
    'one process and a private copy of the mount, which `findHolders` reports too and `fuser` does not.',
  tables: [comparisonTable(rows)],
  headlines: rows.filter(({ headline }) => headline),
});

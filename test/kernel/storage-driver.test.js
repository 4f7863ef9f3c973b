// The example driver in a namespace of its own, called as a kubelet would. This namespace is the node.
// VOLUMES=200 makes it the long run. CSI_PROTO names the specification's own csi.proto for the caller.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { credentials, loadPackageDefinition, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, projectRoot, sh } from '../beds/kernel.js';
import { holdOpen, site } from '../beds/mounts.js';

const example = `${projectRoot}examples/storage-driver`;
const { VOLUMES = 12, CSI_PROTO = `${example}/csi.proto` } = process.env;
const { Node } = loadPackageDefinition(loadSync(CSI_PROTO, { longs: Number })).csi.v1;
const MIB = 2 ** 20;

beforeEach((context) => {
  needsRealRoot(context);
  needsPrograms(context, 'strace', 'mkfs.xfs', 'mkfs.btrfs');
});

async function withDriver() {
  const { root, dir } = site();
  // On a disk, since mkfs.xfs fills 64 MiB of each image.
  const folder = fs.mkdtempSync('/var/tmp/hoststate-images-');
  const [socket, trace, node] = [`${root}/socket`, `${root}/trace`, dir('node')];
  const loops = () => sh('losetup -nO NAME,BACK-FILE | grep -F "$1" || true', folder);
  sh('mount -n -t tmpfs node "$1"', node);
  let kill;
  async function start() {
    const strace = ['strace', '-fqqA', '--seccomp-bpf', '-e', 'trace=execve', '-o', trace];
    const main = [process.execPath, `${example}/main.js`, socket, folder, process.pid];
    const stdio = ['ignore', 'pipe', 'inherit'];
    // As a container, it has none of the node's mounts.
    const container = ['-m', 'sh', '-ec', 'umount -nl "$0"; exec "$@"', node];
    const child = spawn('unshare', [...container, ...strace, ...main], { stdio });
    const exited = once(child, 'exit');
    const [line] = await once(child.stdout, 'data');
    child.stdout.resume();
    kill = () => process.kill(Number(/process (\d+)/.exec(line)[1]), 'SIGKILL') && exited;
  }
  await start();
  const client = new Node(`unix://${socket}`, credentials.createInsecure());
  onTestFinished(async () => {
    client.close();
    await kill();
    sh('echo "$1" | cut -d" " -f1 | xargs -r losetup -d', loops());
    fs.rmSync(folder, { recursive: true });
  });

  async function call(name, request) {
    for (; ; await sleep(100)) {
      try {
        return await promisify(client[`Node${name}`]).call(client, request);
      } catch (error) {
        if (error.code !== status.UNAVAILABLE && error.code !== status.CANCELLED) throw error;
      }
    }
  }

  /** All the fields that any call has. Without `fsType` it is a raw volume. */
  const volume = (volumeId, fsType) => ({
    volumeId,
    stagingTargetPath: dir(`node/staging/${volumeId}`),
    targetPath: `${node}/pods/${volumeId}`,
    volumePath: `${node}/pods/${volumeId}`,
    volumeCapability: fsType ? { mount: { fsType, mountFlags: ['noatime'] } } : { block: {} },
    volumeContext: { sizeBytes: `${320 * MIB}` },
  });
  const restart = async () => {
    await kill();
    await start();
  };
  const mounts = () => sh('findmnt -rno TARGET | grep -F "$1/" || true', node);
  return { folder, trace, call, volume, restart, mounts, loops };
}

test(`${VOLUMES} volumes at once, with a kill on the way up and on the way down`, async () => {
  const { trace, call, volume, restart, mounts, loops } = await withDriver();
  const kinds = ['ext4', 'xfs', 'btrfs', undefined];
  const volumes = Array.from({ length: VOLUMES }, (_, n) => volume(`v${n}`, kinds[n % 4]));

  async function withKill(first, second) {
    let [done, restarted] = [0];
    const both = async (one) => {
      await call(first, one);
      if (++done === VOLUMES >> 1) restarted = restart();
      await call(second, one);
    };
    await Promise.all(volumes.map(both));
    await restarted;
  }

  await withKill('StageVolume', 'PublishVolume');
  expect(mounts().trim().split('\n')).toHaveLength(VOLUMES * 1.75);
  expect(loops().trim().split('\n')).toHaveLength(Number(VOLUMES));
  for (const { targetPath, volumeCapability } of volumes) {
    const shown = sh('test -b "$1" || findmnt -no FSTYPE "$1"', targetPath).trim();
    expect(shown).toBe(volumeCapability.mount?.fsType ?? '');
  }
  await withKill('UnpublishVolume', 'UnstageVolume');
  expect([mounts(), loops()]).toEqual(['', '']);

  const programs = [...fs.readFileSync(trace, 'utf8').matchAll(/execve\("([^"]*)"/g)];
  const others = programs.map(([, path]) => path).filter((path) => !/\/mkfs\.\w+$/.test(path));
  expect(others).toEqual(Array(3).fill(process.execPath));
}, 1_800_000);

test('a volume is repaired, measured, expanded, and names its holder', async () => {
  const { call, volume, mounts } = await withDriver();
  const [one, raw] = [volume('one', 'xfs'), volume('raw')];
  const reader = { ...one, targetPath: `${one.targetPath}-reader`, readonly: true };
  one.volumeCapability.mount.volumeMountGroup = '1234';
  await expect(call('PublishVolume', one)).rejects.toThrow(/FAILED_PRECONDITION.*not staged/);
  for (const each of [one, raw, one, raw]) await call('StageVolume', each);
  for (const each of [one, raw, reader, one, raw]) await call('PublishVolume', each);
  await expect(call('PublishVolume', { ...one, readonly: true })).rejects.toThrow(/ALREADY_EXISTS/);
  fs.writeFileSync(`${one.targetPath}/file`, 'hello');
  expect(sh('stat -c "%g %a" "$1"; cat "$1/file"', reader.targetPath)).toBe('1234 775\nhello');

  sh('umount -nl "$1"', reader.targetPath);
  await expect.poll(mounts, { timeout: 60_000 }).toContain(reader.targetPath);

  const capacityRange = { requiredBytes: 400 * MIB };
  const size = () => Number(sh('df -B1 --output=size "$1" | tail -1', one.targetPath));
  const wanted = size() + 80 * MIB;
  for (const each of [one, raw]) await call('ExpandVolume', { ...each, capacityRange });
  const total = async (each) => (await call('GetVolumeStats', each)).usage[0].total;
  expect([size(), await total(one), await total(raw)]).toEqual([wanted, wanted, 400 * MIB]);

  const holder = await holdOpen(`${one.targetPath}/file`);
  await expect(call('UnpublishVolume', one)).rejects.toThrow(`${holder.pid}`);
  await holder.stop();
  await call('UnpublishVolume', one);
  await expect(call('GetVolumeStats', one)).rejects.toThrow(/NOT_FOUND/);
});

test('a wiped volume is formatted only once it is marked so', async () => {
  const { folder, call, volume } = await withDriver();
  sh('cd "$1"; truncate -s 32M old; mkfs.ext4 -q old; wipefs -aq old', folder);
  await expect(call('StageVolume', volume('old', 'ext4'))).rejects.toThrow(/unknown-data/);
  sh('cd "$1"; mkdir .wiped; : >.wiped/old', folder);
  await call('StageVolume', volume('old', 'ext4'));
  expect(sh('cd "$1"; ls .wiped; blkid -po value -s TYPE old', folder)).toBe('ext4\n');
});

test('only a blank volume is formatted', async () => {
  const { folder, call, volume } = await withDriver();
  sh('cd "$1"; truncate -s 32M blank swap; mkswap -q swap; cp swap before', folder);
  await call('StageVolume', volume('blank', 'ext4'));
  await expect(call('StageVolume', volume('swap', 'ext4'))).rejects.toThrow(/not blank/);
  await expect(call('StageVolume', volume('blank', 'xfs'))).rejects.toThrow(/not xfs: ext4/);
  expect(sh('cd "$1"; cmp swap before; blkid -po value -s TYPE blank', folder)).toBe('ext4\n');
});

// hoststate/block beside lsblk, blkid, losetup and df. Device-mapper and swap are in the guest's tests.
import fs from 'node:fs';
import { keep, mounted } from 'hoststate';
import {
  attachLoop,
  detachLoop,
  findLoops,
  growFilesystem,
  identify,
  listDevices,
  resizeLoop,
  watchDevices,
} from 'hoststate/block';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { askBlkid, askLsblk } from '../beds/devices.js';
import { hoststate, needsPrograms, needsRealRoot, projectRoot, sh } from '../beds/kernel.js';
import { background, loopDevice, loopsOf, runScript, site } from '../beds/mounts.js';

beforeEach(needsRealRoot);

const soon = (look) => expect.poll(look, { timeout: 60_000, interval: 10 });
const sizeOf = (device) => Number(sh('blockdev --getsize64 "$1"', device));
const totalAt = (path) => Number(sh('df -B1 --output=size "$1" | tail -1', path));
// Other test files open every loop device for a moment, and are then among its holders.
const including = (holder) => expect.arrayContaining([expect.objectContaining(holder)]);
const TWO_PARTITIONS = 'printf "label: gpt\\n,8M\\n,\\n" | sfdisk -q "$1"';

function blankImage(size = '32M') {
  const path = `${site().root}/disk.img`;
  sh('truncate -s "$1" "$2"', size, path);
  // One that clears itself may go at any moment, and its number to another test file.
  const lasting = `losetup -nO NAME,AUTOCLEAR -j "$1" | awk '$2 == 0 { print $1 }'`;
  onTestFinished(() => sh(`${lasting} | xargs -r losetup -d`, path));
  return path;
}

const put = (bytes, at) => `printf '${bytes}' | dd of="$1" bs=1 seek=${at} conv=notrunc`;
// Seeded, since random bytes may spell a signature.
const noise = (size) =>
  `python3 -c 'import random, sys; sys.stdout.buffer.write(random.Random(1).randbytes(${size}))'`;

test.for([
  ['nothing', ':', 'blank'],
  ['ext4', 'mkfs.ext4 -q -L "my disk" "$1"', 'filesystem'],
  ['xfs', 'mkfs.xfs -q "$1"', 'filesystem'],
  ['btrfs', 'mkfs.btrfs -q "$1"', 'filesystem'],
  ['a wiped ext4', 'mkfs.ext4 -q "$1"; wipefs -aq "$1"', 'other'],
  ['gpt', TWO_PARTITIONS, 'partitioned'],
  ['an empty dos table', 'echo "label: dos" | sfdisk -q "$1"', 'partitioned'],
  ['a GPT without its MBR', `${TWO_PARTITIONS}; dd if=/dev/zero of="$1" count=1`, 'other'],
  ['swap', 'mkswap -q -L pages "$1"', 'other'],
  [
    'LUKS',
    'echo key | cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "$1"',
    'other',
  ],
  ['LVM', 'pvcreate -q --devices "$1" "$1"', 'other'],
  ['RAID', `${put('\\xfc\\x4e\\x2b\\xa9\\x01', 4096)}; ${put('\\x08', 4096 + 144)}`, 'other'],
  ['random bytes', `${noise(2 ** 22)} >"$1"`, 'other'],
  [
    'two filesystems',
    'mkfs.btrfs -q "$1"; dd if="$1" of=/mnt/super bs=4k skip=16 count=1; mkfs.ext4 -qF "$1"; dd if=/mnt/super of="$1" bs=4k seek=16',
    'ambiguous',
  ],
])('identify agrees with blkid -p on %s', async ([, make, state], context) => {
  needsPrograms(context, 'cryptsetup', 'pvcreate');
  const device = loopDevice(blankImage('320M'));
  sh(make, device);
  const { reason, ...found } = await identify(device);
  expect(found).toEqual({ state, sizeBytes: sizeOf(device), ...askBlkid(device) });
});

const fill = (byte) => `head -c 32M /dev/zero | tr '\\0' '${byte}' >"$1"`;

test.for([
  ['zeros', ':', undefined],
  ['erased flash', fill('\\377'), undefined],
  ['another byte throughout', fill('a'), 'unknown-data'],
  ['ext4 with a bit of its magic flipped', `mkfs.ext4 -q "$1"; ${put('R', 1080)}`, 'unknown-data'],
  ['an unknown superblock', put('superblock', 4096), 'unknown-data'],
  ['a disk image', put('KDMV', 0), 'unknown-data'],
  ['its last byte', put('x', 2 ** 25 - 1), 'unknown-data'],
  ['ext4 at 1 MiB', 'mkfs.ext4 -q -E offset=1048576 "$1" 8M', 'unknown-data'],
  ['random bytes', `${noise(4096)} | dd of="$1" conv=notrunc`, 'random-data'],
])('identify calls %s blank only if it is erased', async ([, make, reason]) => {
  const image = blankImage();
  sh(make, image);
  const verdict = { state: reason ? 'other' : 'blank', reason, sizeBytes: 2 ** 25 };
  expect(await identify(image)).toEqual(verdict);
  expect(await identify(loopDevice(image))).toEqual(verdict);
});

test('what is in use is not blank, though it reads as zeros', async () => {
  const inUse = { state: 'other', reason: 'in-use' };
  const image = blankImage();
  const device = loopDevice(image);
  expect(await identify(image)).toMatchObject(inUse);
  const claim = 'import os, sys; os.open(sys.argv[1], os.O_EXCL); print(flush=True); input()';
  const holder = await background('python3', ['-c', claim, device]);
  expect(await identify(device)).toMatchObject(inUse);
  await holder.stop();
  expect(await identify(device)).toMatchObject({ state: 'blank' });
  loopDevice(device, '--offset', '8M');
  expect(await identify(device)).toMatchObject(inUse);
});

test('a filesystem anywhere in a sparse image is found', async () => {
  const image = blankImage();
  sh('mkfs.ext4 -q -E offset=9000960 "$1" 8M', image);
  expect(await identify(image)).toMatchObject({ state: 'other', reason: 'unknown-data' });
});

test('exFAT is a filesystem, though its boot sector ends as an MBR does', async (context) => {
  needsPrograms(context, 'mkfs.exfat');
  const device = loopDevice(blankImage());
  sh('mkfs.exfat "$1"', device);
  const found = await identify(device);
  expect([found.state, found.fstype, found.partitionTable]).toEqual([
    'filesystem',
    'exfat',
    undefined,
  ]);
});

test('attachLoop that runs out of fds leaves no device, and makes no second one', () => {
  const [fresh, attached] = [blankImage(), blankImage()];
  loopDevice(attached);
  const code = `
    import { closeSync, openSync } from 'node:fs';
    import { execFileSync } from 'node:child_process';
    const { attachLoop, findLoops } = await import('${projectRoot}lib/block.js');
    await findLoops('${fresh}');
    const loopsOf = (image) => String(execFileSync('losetup', ['-nO', 'NAME', '-j', image])).match(/\\S+/g) ?? [];
    const outcomes = [];
    for (let free = 0; free < 8; free++) {
      for (const image of ['${fresh}', '${attached}']) {
        const fds = [];
        try { for (;;) fds.push(openSync('/dev/null')); } catch {}
        for (const fd of fds.splice(0, free)) closeSync(fd);
        const outcome = await attachLoop(image).then(() => 'attached', (error) => error.code);
        for (const fd of fds) closeSync(fd);
        const loops = loopsOf(image);
        outcomes.push((image === '${fresh}' ? 'fresh ' : 'old ') + outcome + ' ' + loops.length);
        if (image === '${fresh}' && loops.length > 0) execFileSync('losetup', ['-d', ...loops]);
        // It stays for as long as another test file has it open.
        while (loopsOf('${fresh}').length > 0) await new Promise((done) => setTimeout(done, 10));
      }
    }
    console.log(JSON.stringify([...new Set(outcomes)].sort()));`;
  expect(runScript(code, ['prlimit', '--nofile=128'])).toEqual([
    'fresh EMFILE 0',
    'fresh attached 1',
    'old EMFILE 1',
    'old attached 1',
  ]);
});

test("a device that can't be read is never blank", async () => {
  const image = blankImage();
  const device = loopDevice(image);
  const ask = `const { identify } = await import('${projectRoot}lib/block.js');
    console.log(JSON.stringify(await identify('${device}').catch((error) => error.message)));`;
  const hide = `for one in $(ldconfig -p | awk '/libblkid.so.1/ { print $NF }'); do
    mount -n --bind /dev/null "$one"; done; exec "$@"`;
  expect(runScript(ask, ['unshare', '-m', 'bash', '-c', hide, 'sh'])).toMatch(/libblkid/);
  fs.truncateSync(image, 0);
  await resizeLoop(device);
  await expect(identify(device)).rejects.toThrow(/can't tell what/);
  await expect(identify('/dev/none')).rejects.toMatchObject({ code: 'ENOENT' });
  await expect(identify('/mnt')).rejects.toMatchObject({ code: 'ENOTBLK' });
});

test('listDevices agrees with lsblk on a disk and its partitions, and so does the command', async () => {
  const image = blankImage();
  sh(TWO_PARTITIONS, image);
  const path = await attachLoop(image, { partitions: true, readOnly: true });
  sh('partx -u "$1"', path);
  const judged = askLsblk(path);
  const isOurs = (one) => judged.some(({ name }) => name === one.name);
  const listed = (await listDevices()).filter(isOurs);
  expect(listed).toMatchObject(judged);
  const parent = path.slice(5);
  expect(listed).toMatchObject([{ backingFile: image }, { parent }, { parent }]);
  expect(JSON.parse(hoststate(['devices', '--json']).stdout).filter(isOurs)).toEqual(listed);
  expect(hoststate(['devices']).stdout).toContain(`${parent}p2`);
});

test('a loop device is attached once, resized and detached', async () => {
  const image = blankImage();
  const [device, again] = await Promise.all([attachLoop(image), attachLoop(image)]);
  expect([again, await findLoops(image), loopsOf(image).length]).toEqual([device, [device], 1]);
  fs.truncateSync(image, 2 ** 26);
  expect(await resizeLoop(device)).toEqual({ fromBytes: 2 ** 25, toBytes: sizeOf(device) });

  const holder = await background('bash', ['-c', 'exec 3<"$1"; echo; read', 'holder', device]);
  await expect(detachLoop(device)).rejects.toMatchObject({
    code: 'EBUSY',
    holders: including({ pid: holder.pid }),
  });
  await holder.stop();
  await detachLoop(device, { file: blankImage() });
  expect(loopsOf(image)).toHaveLength(1);
  await detachLoop(device, { file: image });
  await detachLoop(device, { file: image });
  expect(loopsOf(image)).toEqual([]);
});

test('a device that a pod has bound stays, and one whose file was deleted goes', async () => {
  const image = blankImage();
  const device = await attachLoop(image);
  sh(': >"$2"; mount -n --bind "$1" "$2"', device, `${image}.raw`);
  await expect(detachLoop(device)).rejects.toMatchObject({
    code: 'EBUSY',
    holders: including({ kind: 'submount', path: `${image}.raw` }),
  });
  sh('umount -n "$1.raw"; rm "$1"', image);
  expect(await findLoops(image)).toEqual([device]);
  await detachLoop(device, { file: image });
  await detachLoop(device, { file: image });
  expect(sh('losetup -nO BACK-FILE')).not.toContain(image);
});

test('watchDevices reports what losetup does', async () => {
  const image = blankImage();
  const watcher = await watchDevices();
  onTestFinished(() => watcher.close());
  const seen = [];
  watcher.on('events', (events) => {
    for (const { type, device, previous } of events) {
      // A number may change hands between two listings.
      if (device.backingFile === image) seen.push(type === 'removed' ? 0 : device.sizeBytes);
      else if (previous?.backingFile === image) seen.push(0);
    }
  });
  const device = sh('losetup -f --show "$1"', image).trim();
  await soon(() => seen.at(-1)).toBe(2 ** 25);
  sh('truncate -s 64M "$1"; losetup -c "$2"', image, device);
  await soon(() => seen.at(-1)).toBe(2 ** 26);
  sh('losetup -d "$1"', device);
  await soon(() => seen.at(-1)).toBe(0);
});

test.for(['xfs', 'btrfs'])('%s grows over its device, and is kept so', async (fstype, context) => {
  const { root, dir, image, fstab, one } = site();
  const [path, target] = [image(context, fstype), dir('m')];
  const source = loopDevice(path);
  const state = mounted({ source, target, grow: true });
  await one(state);
  expect((await one(state)).status).toBe('unchanged');
  const enlarge = () => sh('truncate -s +128M "$1"; losetup -c "$2"', path, source);

  const before = totalAt(target);
  enlarge();
  expect([(await one(state, { dryRun: true })).status, totalAt(target)]).toEqual([
    'would-change',
    before,
  ]);
  expect(await growFilesystem(target)).toEqual({
    fromBytes: 320 * 2 ** 20,
    toBytes: sizeOf(source),
  });
  expect(totalAt(target)).toBe(before + 2 ** 27);

  const quiet = { probeIntervalMs: Infinity, fullPassMs: Infinity };
  const keeper = await keep([state], { fstab, runDir: `${root}/run`, ...quiet });
  onTestFinished(() => keeper.close());
  enlarge();
  await soon(() => totalAt(target)).toBe(before + 2 ** 28);
});

test('a mounted image grows with its file', async (context) => {
  const { dir, image, one } = site();
  const [source, target] = [image(context, 'xfs'), dir('m')];
  const state = mounted({ source, target, grow: true });
  await one(state);
  const before = totalAt(target);
  sh('truncate -s +128M "$1"', source);
  expect([(await one(state)).status, (await one(state)).status]).toEqual(['changed', 'unchanged']);
  expect(totalAt(target)).toBe(before + 2 ** 27);
  await expect(growFilesystem('/mnt')).rejects.toThrow(/only ext3, ext4, xfs and btrfs/);
});

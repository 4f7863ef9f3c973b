// What needs a machine of its own: device-mapper, swap, growing ext4, and cgroups.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { absent, apply, file, keep, mounted, swap } from 'hoststate';
import { identify, listDevices } from 'hoststate/block';
import { findHolders } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';
import { askBlkid, askLsblk } from '../beds/devices.js';
import { patient, sh, until } from './nfs-bed.js';

const top = mkdtempSync('/var/tmp/storage-');
const fstab = `${top}/fstab`;
const options = { fstab, ...patient };
const outcomes = async (states) =>
  (await apply(states, options)).results.map(({ status, error }) => error?.message ?? status);
const areas = () => sh('swapon --show=NAME,PRIO --noheadings --raw');

function disk(t, name, undo = ':') {
  const device = sh('truncate -s 32M "$1"; losetup -f --show "$1"', `${top}/${name}`).trim();
  t.after(() => sh(`${undo}; losetup -d "$1"`, device));
  return device;
}

test('listDevices and identify agree with lsblk and blkid on disks and device-mapper', async (t) => {
  const below = disk(t, 'mapped', 'dmsetup remove --retry vg-data');
  sh('dmsetup create vg-data --uuid LVM-abc --table "0 32768 linear $1 2048"', below);
  const listed = await listDevices(patient);
  for (const judged of askLsblk()) {
    const ours = listed.find(({ name }) => name === judged.name);
    assert.deepEqual(ours, { ...ours, ...judged });
  }
  const { slaves, path } = listed.find(({ type }) => type === 'lvm');
  assert.deepEqual(slaves, [below.slice(5)]);
  assert.equal(listed.find(({ name }) => name === 'vda').transport, 'virtio');

  assert.equal((await identify(path, patient)).state, 'blank');
  assert.equal((await identify(below, patient)).reason, 'in-use');
  sh('mke2fs -q -t ext4 -L mapped "$1"', path);
  const { fstype, uuid, label, partitionTable } = await identify(path, patient);
  assert.deepEqual({ fstype, uuid, label, partitionTable }, askBlkid(path));
  assert.ok((await findHolders(below, patient)).some(({ device }) => device?.includes('dm-')));
});

test('active swap is not blank once its header is wiped', async (t) => {
  const device = disk(t, 'wiped', 'swapoff "$1"');
  // The kernel refuses a write to an active area, but not to the file behind it.
  sh('mkswap -q "$1"; swapon "$1"', device);
  sh(
    'dd if=/dev/zero of="$1" bs=4k count=1 conv=notrunc; blockdev --flushbufs "$2"',
    `${top}/wiped`,
    device,
  );
  const { state, reason } = await identify(device, patient);
  assert.deepEqual([state, reason], ['other', 'in-use']);
});

test('the holders of a device that is mounted where no process is are not complete', async (t) => {
  const device = disk(t, 'pinned', `umount ${top}/ns/mnt ${top}/ns`);
  sh(
    'mke2fs -q -t ext4 "$1"; cd "$2"; mkdir ns pinned.d; mount -t tmpfs --make-private ns ns; : >ns/mnt',
    device,
    top,
  );
  assert.equal((await findHolders(device, patient)).complete, true);
  sh('unshare --mount="$2/ns/mnt" mount -n "$1" "$2/pinned.d"', device, top);
  assert.equal((await findHolders(device, patient)).complete, false);
});

test('ext4 grows with its image', async (t) => {
  const [source, target] = [`${top}/ext4`, `${top}/m`];
  sh('truncate -s 32M "$1"; mke2fs -q -t ext4 -b 4096 "$1"', source);
  const states = [mounted({ source, target, createTarget: true, grow: true })];
  t.after(() => sh('umount "$1"', target));
  assert.deepEqual(await outcomes(states), ['changed']);
  sh('truncate -s 200M "$1"', source);
  assert.deepEqual([await outcomes(states), await outcomes(states)], [['changed'], ['unchanged']]);
  assert.match(sh('dumpe2fs -h "$(findmnt -no SOURCE "$1")"', target), /Block count: +51200\n/);
});

test('swap is turned on, persisted, reordered and kept, and never formatted', async (t) => {
  const source = disk(t, 'swap', 'swapoff -a');
  writeFileSync(fstab, '');
  assert.match((await outcomes([swap({ source })]))[0], /it is blank; run mkswap/);
  sh('mkswap -q -L pages "$1"', source);
  assert.deepEqual(await outcomes([swap({ source, priority: 5, persist: true })]), ['changed']);
  assert.equal(areas(), `${source} 5\n`);

  const states = [swap({ source: 'LABEL=pages', priority: 7, persist: true })];
  assert.deepEqual([await outcomes(states), await outcomes(states)], [['changed'], ['unchanged']]);
  assert.equal(areas(), `${source} 7\n`);
  assert.equal(sh('findmnt -rnsF "$1" -o SOURCE,FSTYPE,OPTIONS', fstab), `${source} swap pri=7\n`);

  const quiet = { probeIntervalMs: Infinity, fullPassMs: Infinity };
  const keeper = await keep(states, { ...options, ...quiet });
  try {
    sh('swapoff "$1"', source);
    await until(() => areas() === `${source} 7\n`, 'the swap to come back');
  } finally {
    await keeper.close();
  }
});

test("a swap file by Salt's mount.swap, and by its line in fstab", async (t) => {
  const path = `${top}/swap file`;
  sh('fallocate -l 8M "$1"; chmod 600 "$1"; mkswap -q "$1"', path);
  t.after(() => sh('swapoff -a'));
  writeFileSync(fstab, '');
  writeFileSync(`${top}/a.sls`, `${path}:\n  mount.swap: [config: ${fstab}]\n`);
  assert.deepEqual(await outcomes(await loadStates(`${top}/a.sls`)), ['changed']);
  const shown = areas();
  assert.match(shown, /swap\\x20file/);
  assert.match(readFileSync(fstab, 'utf8'), /swap\\040file\s+none\s+swap/);
  assert.deepEqual(await outcomes(await loadStates(fstab)), ['unchanged']);
  sh('swapoff "$1"', path);
  assert.deepEqual([await outcomes(await loadStates(fstab)), areas()], [['changed'], shown]);
});

test('an active swap file is refused at once, under any name', async (t) => {
  const path = `${top}/areas/file`;
  sh(
    'mkdir "$2/areas"; fallocate -l 8M "$1"; chmod 600 "$1"; mkswap -q "$1"; swapon "$1"; ln "$1" "$2/alias"',
    path,
    top,
  );
  t.after(() => sh('swapoff -a'));
  for (const state of [
    absent({ path }),
    absent({ path: `${top}/areas`, recursive: true }),
    absent({ path: `${top}/alias` }),
    file({ path, contents: '' }),
  ]) {
    for (const dryRun of [true, false]) {
      const { error } = (await apply([state], { ...options, dryRun, timeoutMs: 20_000 }))
        .results[0];
      assert.match(error.message, /in use as swap/);
    }
  }
  assert.equal(sh('stat -c "%s %h" "$1"', path), '8388608 2\n');
});

test('a new priority leaves no area off in silence', async (t) => {
  const source = disk(t, 'reordered', 'swapoff -a');
  const reorderWithFault = () => {
    const code = `import { apply, swap } from '${new URL('../../lib/index.js', import.meta.url)}';
      const { results } = await apply([swap({ source: '${source}', priority: 9 })], { timeoutMs: 120000 });
      console.log(JSON.stringify([results[0].status, results[0].changes]));`;
    const strace = `strace -f --seccomp-bpf -o /dev/null --trace=swapon --inject=swapon:error=EIO`;
    return JSON.parse(sh(`${strace} "$1" --input-type=module -e "$2"`, process.execPath, code));
  };
  sh('mkswap -q "$1"; swapon -p 5 "$1"', source);
  assert.deepEqual(
    [reorderWithFault(), areas()],
    [['failed', [{ field: 'active', from: true, to: false }]], ''],
  );

  // The kernel lets nobody write to an area in use, but the image can be.
  sh(
    'swapon -p 5 "$1"; head -c 4096 /dev/zero | dd of="$2" conv=notrunc,fsync; blockdev --flushbufs "$1"',
    source,
    `${top}/reordered`,
  );
  assert.match((await outcomes([swap({ source, priority: 9 })]))[0], /can't swap to/);
  assert.equal(areas(), `${source} 5\n`);
});

test("a holder has its container's id, where its cgroup gives one", async (t) => {
  const [container, pod] = ['c0ffee12'.repeat(8), '0b5e7a52-6f0c-4d3a-9a57-2f4d0c1e8b11'];
  const slice = `kubepods-pod${pod.replaceAll('-', '_')}.slice`;
  const cgroup = `/sys/fs/cgroup/${slice}/cri-containerd-${container}.scope`;
  const target = `${top}/volume`;
  mkdirSync(cgroup, { recursive: true });
  sh('mkdir "$1"; mount -t tmpfs v "$1"', target);
  const script = 'echo $$ >"$1/cgroup.procs"; cd "$2"; echo; read _';
  const child = spawn('unshare', ['-m', 'sh', '-c', script, 'sh', cgroup, target]);
  t.after(() => child.kill() && sh('umount -l "$1"', target));
  await once(child.stdout, 'data');
  const [holder] = await findHolders(target, patient);
  assert.deepEqual(holder, { ...holder, kind: 'cwd', pid: child.pid, container, pod });
});

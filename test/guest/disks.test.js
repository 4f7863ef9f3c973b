// Disks that come and go, on a real USB bus.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { afterEach, test as anyTest } from 'node:test';
import { apply, directory, keep, mounted, unmounted } from 'hoststate';
import { identify, listDevices } from 'hoststate/block';
import { findHolders, listMounts, probe } from 'hoststate/mount';
import { askLsblkForDetails, detailsOf } from '../beds/devices.js';
import { disks, runRounds } from './disk-rounds.js';
import { patient, projectRoot, sh, until } from './nfs-bed.js';
import {
  bystander,
  makeImage,
  mountsAt,
  plug,
  pull,
  SERIAL,
  TYPES,
  top,
  usbDisks,
} from './usb-bed.js';

const skip = process.env.GUEST_RELEASE !== '12' && 'only Debian 12 has the programs to make disks';
const test = (name, work) => anyTest(name, { skip }, work);
afterEach(pull);

const outcomes = async (states) =>
  (await apply(states, patient)).results.map(({ status, error }) => error?.code ?? status);
const codesOf = (keeper) =>
  keeper
    .status()
    .states.map(({ status, result }) => (status === 'failed' ? result.error.code : status));
// Only a uevent can be what wakes such a keeper.
const NO_TIMERS = { ...patient, retryMs: 3.6e6, maxRetryMs: 3.6e6, probeIntervalMs: 3.6e6 };

test('a removable disk of each type is mounted, and cleared up after a pull or an eject', () =>
  runRounds(TYPES.length));

test('a removable disk that goes between the check and the mount is waited for', async () => {
  const { label, image, partitions } = disks().find(({ fstype }) => fstype === 'ext4');
  const target = `${top}/late`;
  const state = mounted({ source: `LABEL=${label}`, target, removable: true, createTarget: true });
  const { definition } = state;
  const act = async (...args) => {
    await pull();
    await until(() => usbDisks().length === 0, 'the disk to go');
    return definition.act(...args);
  };
  await plug(image, partitions);
  assert.deepEqual(await outcomes([{ ...state, definition: { ...definition, act } }]), ['waiting']);
  assert.equal(fs.existsSync(target), false);
});

for (const fstype of TYPES) {
  test(`a pulled ${fstype} is stale, and is mounted again under its new name`, async (t) => {
    const { label, image, partitions } = disks().find((one) => one.fstype === fstype);
    const target = fs.mkdtempSync(`${top}/kept-`);
    const source = `LABEL=${label}`;
    const inbox = directory({ path: `${target}/inbox` });
    const keeper = await keep([mounted({ source, target, onStale: 'remount' })], NO_TIMERS);
    t.after(() => keeper.close());
    const holds = () => until(() => keeper.status().converged, `${target} to be mounted`);
    assert.deepEqual(codesOf(keeper), ['ENOENT']);
    const first = await plug(image, partitions);
    await holds();
    sh('mkdir -p "$1/inbox"; sync -f "$1"', target);

    await pull();
    await until(() => codesOf(keeper).join() === 'ESTALE', 'the pull to be noticed');
    assert.deepEqual(await probe(`${target}/inbox`, patient), {
      state: 'stale',
      code: 'ESTALE',
      mount: target,
    });
    assert.deepEqual(await outcomes([inbox]), ['ESTALE']);
    assert.deepEqual(await outcomes([mounted({ source, target })]), ['ESTALE']);
    for (const device of [source, first])
      assert.deepEqual(
        (await listMounts({ device })).map((one) => one.target),
        [target],
      );
    await assert.rejects(listMounts({ device: 'LABEL=another' }), { code: 'ENOENT' });
    assert.deepEqual(
      [...(await findHolders(first, patient))],
      [{ kind: 'submount', path: target }],
    );

    assert.notEqual(await plug(image, partitions), first);
    await holds();
    fs.writeFileSync(`${target}/inbox/again`, 'again');
    sh('sync -f "$1"', target);
    await keeper.close();
    await pull();
    assert.deepEqual(await outcomes([unmounted({ source, target })]), ['changed']);
    assert.deepEqual([mountsAt(target), fs.readdirSync(target)], [[], []]);
  });
}

for (const fstype of ['xfs', 'btrfs']) {
  test(`${fstype} that is back while its old mount is held says so, until that ends`, async (t) => {
    const { label, image, partitions } = disks().find((one) => one.fstype === fstype);
    const target = `${top}/held-${fstype}`;
    const state = mounted({
      source: `LABEL=${label}`,
      target,
      removable: true,
      createTarget: true,
    });
    t.after(() => sh('umount -l "$1"', target));
    await plug(image, partitions);
    assert.deepEqual(await outcomes([state]), ['changed']);
    const held = fs.openSync(target, 'r');
    await pull();
    await plug(image, partitions);
    const [{ error, changes }] = (await apply([state], patient)).results;
    fs.closeSync(held);
    assert.match(error.message, /which has gone, is still in use/);
    assert.deepEqual(changes[0], { field: 'mounted', from: 'stale', to: false });
    assert.deepEqual(await outcomes([state]), ['changed']);
  });
}

test('the declared binds of a pulled disk do not keep it from coming back', async (t) => {
  const { label, image } = disks().find(({ fstype }) => fstype === 'xfs');
  const [target, bound] = [`${top}/disk`, `${top}/bound`];
  const recovering = { createTarget: true, onStale: 'remount' };
  const states = [
    mounted({ source: `LABEL=${label}`, target, ...recovering }),
    mounted({ source: target, target: bound, options: 'bind', ...recovering }),
  ];
  t.after(() => sh('umount -l "$@"', target, bound));
  await plug(image);
  assert.deepEqual(await outcomes(states), ['changed', 'changed']);
  await pull();
  assert.deepEqual(await outcomes(states), ['ESTALE', 'ERR_REQUISITE_FAILED']);
  await plug(image);
  assert.deepEqual(await outcomes(states), ['changed', 'changed']);
  fs.writeFileSync(`${bound}/through`, 'bind');
  assert.equal(fs.readFileSync(`${target}/through`, 'utf8'), 'bind');
});

test('a mount on device-mapper is stale once the disk underneath is pulled', async (t) => {
  const { image } = disks().find(({ fstype }) => fstype === 'vfat');
  const target = fs.mkdtempSync(`${top}/mapped-`);
  sh(
    'dmsetup create stick --table "0 32768 linear $1 0"; mount -t vfat /dev/mapper/stick "$2"',
    ...[await plug(image), target],
  );
  t.after(() => sh('umount "$1"; dmsetup remove --retry stick', target));
  assert.equal((await probe(target, patient)).state, 'ok');
  await pull();
  assert.equal((await probe(target, patient)).state, 'stale');
});

test('a kept mount reads each other disk once, however often it is tried', async (t) => {
  const other = bystander();
  t.after(other.detach);
  const state = mounted({ source: 'LABEL=absent', target: top });
  const keeper = await keep([state], { ...patient, retryMs: 10, maxRetryMs: 10 });
  t.after(() => keeper.close());
  const first = other.reads();
  await until(() => keeper.status().states[0].failures > 5, 'more tries');
  assert.equal(other.reads(), first);
});

test('the details of a USB disk agree with lsblk', async () => {
  const { image } = disks().find(({ fstype }) => fstype === 'exfat');
  const disk = await plug(image, 1);
  sh('udevadm settle');
  const listed = await listDevices({ ...patient, details: true });
  for (const judged of askLsblkForDetails(disk, '/dev/vda'))
    assert.deepEqual(detailsOf(listed.find(({ path }) => path === judged.path)), judged);
  assert.equal(listed.find(({ path }) => path === disk).serial, SERIAL);
  assert.equal((await identify(`${disk}1`, patient)).state, 'filesystem');
});

test('a disk that hangs does not hold up the details of the others', async (t) => {
  const image = makeImage('ext4', ['frozen'], { whole: true });
  const below = sh('losetup -f --show "$1"', image).trim();
  sh('dmsetup create frozen --table "0 32768 linear $1 0"; dmsetup suspend frozen', below);
  t.after(() => sh('dmsetup resume frozen; dmsetup remove --retry frozen; losetup -d "$1"', below));
  const find = async (name, timeoutMs) =>
    (await listDevices({ details: true, timeoutMs })).find((one) => one.name === name);
  assert.equal((await find('frozen', 20_000)).readError, 'ERR_TIMEOUT');
  // This would take an hour if the hung one were waited for again.
  assert.equal((await find('vda', 36e6)).filesystem.type, 'ext4');
  sh('dmsetup resume frozen');
  await until(async () => (await find('frozen', 90_000)).filesystem?.label === 'frozen', 'a read');
});

test('the automounter gives what is plugged a safe name, and clears up after a pull', async (t) => {
  const media = fs.mkdtempSync(`${top}/auto-`);
  const script = `${projectRoot}examples/automounter/automounter.js`;
  const child = spawn(process.execPath, [script, media], { stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  t.after(() => child.kill() && exited);
  await plug(makeImage('ext4', ['../../etc', '..\n../etc']), 2);
  const targets = [`${media}/_etc`, `${media}/_etc-2`];
  await until(() => targets.every((one) => mountsAt(one).length === 1), 'both partitions');
  for (const target of targets) assert.match(mountsAt(target)[0], /nosuid,nodev/);
  await pull();
  await until(() => fs.readdirSync(media).length === 0, 'the mount points to go');
  assert.equal(child.exitCode, null);
});

// What was persisted and enabled comes back after a real reboot. This file runs once in each boot.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { test } from 'node:test';
import { apply, file, mounted, serviceRunning } from 'hoststate';
import { patient, sh, shownAt, startServer } from './nfs-bed.js';

const { GUEST_BOOT } = process.env;
const skip =
  (!GUEST_BOOT && 'it needs GUEST_REBOOT=1') ||
  (spawnSync('mkfs.btrfs', ['--version']).error && 'this guest has no mkfs.btrfs');

const UUID = '0b5e7a52-6f0c-4d3a-9a57-2f4d0c1e8b11';
const LAZY_UUID = '7c1d9e40-3b2a-4c8f-8e16-5a6b7c8d9e02';
const POINTS = ['disk', 'subvolume', 'bind', 'share', 'lazy'].map((name) => `/mnt/${name}`);
const [disk, subvolume, bind, share, lazy] = POINTS;

const mount = (fields) => mounted({ createTarget: true, persist: true, ...fields });
const unitFile = file({
  path: '/etc/systemd/system/reader.service',
  contents: `[Unit]
RequiresMountsFor=${bind} ${share}
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=cp ${bind}/on-disk ${share}/on-server /run/
[Install]
WantedBy=multi-user.target
`,
});
const mounts = [
  mount({ target: disk, source: `UUID=${UUID}`, fstype: 'ext4', options: 'noatime', pass: 2 }),
  mount({
    target: subvolume,
    source: 'LABEL=pool',
    fstype: 'btrfs',
    options: 'subvol=@data,compress=zstd',
  }),
  mount({ target: bind, source: `${disk}/inner`, options: 'bind,ro' }),
  mount({ target: share, source: '127.0.0.1:/srv/share', fstype: 'nfs' }),
  mount({
    target: lazy,
    source: `UUID=${LAZY_UUID}`,
    fstype: 'ext4',
    options: 'x-systemd.automount',
  }),
];
const states = [
  ...mounts,
  unitFile,
  serviceRunning({ unit: 'reader', enabled: true, requires: [unitFile, ...mounts] }),
];

async function expectAll(status, options) {
  const { results } = await apply(states, { ...patient, ...options });
  assert.deepEqual(
    results.map((result) => `${result.id}: ${result.error?.message ?? result.status}`),
    states.map(({ id }) => `${id}: ${status}`),
  );
}

async function beforeReboot() {
  sh(`mkdir -p /tmp/disk/inner /tmp/lazy /tmp/pool /srv/share
    echo disk >/tmp/disk/inner/on-disk; echo lazy >/tmp/lazy/on-demand; echo server >/srv/share/on-server
    mke2fs -q -t ext4 -U ${UUID} -d /tmp/disk /dev/vdb
    mke2fs -q -t ext4 -U ${LAZY_UUID} -d /tmp/lazy /dev/vdc
    mkfs.btrfs -q -L pool /dev/vdd
    mount /dev/vdd /tmp/pool; btrfs subvolume create /tmp/pool/@data; umount /tmp/pool
    cp /proc/sys/kernel/random/boot_id /root/first-boot`);
  // The image's Samba has no network to serve, and only slows the boot.
  sh(
    'rm -f /etc/systemd/system/multi-user.target.wants/smbd.service /etc/systemd/system/multi-user.target.wants/nmbd.service /etc/systemd/system/multi-user.target.wants/samba*',
  );
  appendFileSync('/etc/exports', '/srv/share 127.0.0.1(rw,no_subtree_check,fsid=7)\n');
  // Under emulation, on a busy host, udev may take longer to announce a disk than systemd waits.
  mkdirSync('/etc/systemd/system.conf.d', { recursive: true });
  writeFileSync(
    '/etc/systemd/system.conf.d/patient.conf',
    '[Manager]\nDefaultTimeoutStartSec=10min\nDefaultDeviceTimeoutSec=10min\n',
  );
  startServer();
  await expectAll('changed');
  sh('findmnt --verify');
  writeFileSync(
    '/run/reboot.mjs',
    `import { connect } from 'hoststate/systemd';
    await (await connect({ timeoutMs: 90_000 })).reboot({ timeoutMs: 90_000 });`,
  );
}

async function afterReboot() {
  const text = (path) => readFileSync(path, 'utf8');
  assert.notEqual(text('/proc/sys/kernel/random/boot_id'), text('/root/first-boot'));
  assert.equal(sh('systemctl is-system-running --wait || systemctl --failed'), 'running\n');
  assert.doesNotMatch(sh('journalctl --boot --output=cat _PID=1'), /ordering cycle/i);
  assert.equal(text('/run/on-disk') + text('/run/on-server'), 'disk\nserver\n');
  const seen = () => POINTS.map(shownAt);
  const booted = seen();
  assert.deepEqual(
    booted.map((one) => `${one?.fstype} ${one?.root}`),
    ['ext4 /', 'btrfs /@data', 'ext4 /inner', 'nfs4 /', 'autofs /'],
  );

  const fstab = text('/etc/fstab');
  await expectAll('unchanged', { dryRun: true });
  await expectAll('unchanged');
  assert.deepEqual(seen().slice(0, -1), booted.slice(0, -1));
  assert.equal(text(`${lazy}/on-demand`), 'lazy\n');
  await expectAll('unchanged');
  assert.equal(text('/etc/fstab'), fstab);
  assert.equal(sh('systemctl --failed --no-legend'), '');
}

if (GUEST_BOOT === '2') {
  test('after a reboot no unit has failed, and every state is unchanged', { skip }, afterReboot);
} else {
  test(
    'a disk, a subvolume, a bind, a share, an automount and a service are set up',
    { skip },
    beforeReboot,
  );
}

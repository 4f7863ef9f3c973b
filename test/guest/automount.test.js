// Automount points that systemd made from /etc/fstab. systemctl and mountinfo are the witnesses.
import assert from 'node:assert/strict';
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { after, before, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { apply, directory, file, keep, mounted, unmounted } from 'hoststate';
import { probe } from 'hoststate/mount';
import {
  assertFailed,
  assertStatus,
  cliPath,
  converge,
  detach,
  exportShare,
  patient,
  sh,
  shownAt,
  startServer,
  until,
} from './nfs-bed.js';

const AUTO = 'x-systemd.automount,nofail';
const BRIEF = `${AUTO},x-systemd.idle-timeout=2`;
const UUID = '0d7c5f6e-3b1a-4c58-9a52-6f1e2d3c4b5a';
const at = (name) => `/mnt/auto/${name}`;
const from = (name) => `/srv/auto/${name}`;
const BINDS = [
  'look',
  'other',
  'relined',
  'flags',
  'gone',
  'forgotten',
  'origin',
  'plain',
  'unasked',
  'tree/in',
];

const cleanups = [];
const original = readFileSync('/etc/fstab');
let share;

const unitOf = (name) => `mnt-auto-${name.replace('/', '-').replace(' ', '\\x20')}.automount`;
const stateOf = (name) => sh('systemctl show -P ActiveState "$1"', unitOf(name)).trim();
const isIdle = (name) => shownAt(at(name).replace(' ', '\\040'))?.fstype === 'autofs';
const use = (name) => statSync(`${at(name)}/.`);
const bind = (name, fields) =>
  mounted({ target: at(name), source: from(name), options: `bind,${AUTO}`, ...fields });

before(() => {
  startServer();
  share = exportShare({ after: (cleanup) => cleanups.push(cleanup) });
  for (const name of [...BINDS, 'kept', 'new']) {
    mkdirSync(from(name), { recursive: true });
    writeFileSync(`${from(name)}/name`, name);
  }
  const script =
    'until [ -e /run/slow-may-mount ]; do sleep 0.2; done; exec mount -t tmpfs "$1" "$2"';
  writeFileSync('/sbin/mount.slow', `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const disk = sh(
    'truncate -s 8M "$1"; mkfs.ext4 -q -U "$2" "$1"; losetup --find --show "$1"',
    from('disk.img'),
    UUID,
  ).trim();
  sh('for i; do truncate -s 8M "$i"; mkfs.ext4 -q "$i"; done', from('image'), from('image2'));
  cleanups.push(() => sh('losetup -d "$1"', disk));
  const lines = [
    ...BINDS.map((name) => `${from(name)} ${at(name)} none bind,${AUTO}`),
    `${from('kept')} ${at('kept')} none bind,${BRIEF}`,
    `${share.source} ${at('share')} nfs ${BRIEF}`,
    `UUID=${UUID} ${at('a\\040disk')} ext4 noatime,${AUTO}`,
    `${from('image')} ${at('image')} ext4 loop,${AUTO}`,
    `LABEL=absent ${at('absent')} ext4 ${AUTO}`,
    `broken ${at('broken')} tmpfs size=wrong,${AUTO}`,
    `mended ${at('mended')} tmpfs size=wrong,${AUTO}`,
    `slow ${at('slow')} slow ${AUTO}`,
  ];
  appendFileSync('/etc/fstab', `${lines.join('\n')}\n`);
  sh('mount --mkdir -t tmpfs tree "$1"; systemctl daemon-reload', at('tree'));
  const others = ['kept', 'share', 'image', 'a disk', 'absent', 'broken', 'mended', 'slow'];
  sh('systemctl start "$@"', ...[...BINDS, ...others].map(unitOf));
});

after(() => {
  writeFileSync('/run/slow-may-mount', '');
  sh('systemctl stop --job-mode=ignore-requirements "mnt-auto-*.automount"');
  detach(at('view'));
  writeFileSync('/etc/fstab', original);
  sh('systemctl daemon-reload; systemctl reset-failed "mnt-auto-*"');
  sh('rm /sbin/mount.slow /run/slow-may-mount');
  for (const cleanup of cleanups) cleanup();
});

test('where systemd is out of reach, a dry run looks at what the point mounts', () => {
  const lines = from('unasked.fstab');
  writeFileSync(lines, `${from('unasked')} ${at('unasked')} none bind,ro\n`);
  const hidden = 'mount -n -t tmpfs run /run; "$@" --dry-run --json; :';
  const command = [hidden, '-', process.execPath, cliPath, 'apply', lines];
  const { results } = JSON.parse(sh('unshare -m --propagation slave sh -c "$@"', ...command));
  assert.equal(results[0].status, 'would-change');
});

test('mounted holds on an idle point, however its source is spelled, and leaves it idle', async () => {
  const target = at('a disk');
  const device = sh('blkid -U "$1"', UUID).trim();
  for (const source of [`UUID=${UUID.toUpperCase()}`, device]) {
    for (const dryRun of [true, false]) {
      const state = mounted({ target, source, fstype: 'ext4', options: 'rw,noatime' });
      assert.deepEqual(assertStatus(await converge(state, { dryRun }), 'unchanged').warnings, []);
    }
  }
  const line = { target, source: `UUID=${UUID}`, options: `noatime,${AUTO}`, persist: true };
  assertStatus(await converge(mounted(line)), 'unchanged');
  assertFailed(await converge(mounted({ ...line, fstype: 'xfs' })), 'ERR_MOUNT_CONFLICT');
  assert.ok(isIdle('a disk'));
  use('a disk');
  assertStatus(await converge(mounted(line)), 'unchanged');

  const absent = await converge(mounted({ target: at('absent'), source: 'LABEL=absent' }));
  assert.match(assertStatus(absent, 'unchanged').warnings.join(), /LABEL=absent is not attached/);
});

test('a point for another source is a conflict, and replace mounts on top of it', async () => {
  const fields = { source: from('new') };
  const conflict = await converge(bind('other', fields));
  assertFailed(conflict, 'ERR_MOUNT_CONFLICT', /automount point for \/srv\/auto\/other/);
  const state = bind('other', { ...fields, replace: true });
  assertStatus(await converge(state, { dryRun: true }), 'would-change');
  assert.ok(isIdle('other'));
  assert.match(assertStatus(await converge(state), 'changed').warnings.join(), /mounts that again/);
  assert.equal(readFileSync(`${at('other')}/name`, 'utf8'), 'new');
  assertStatus(await converge(state), 'unchanged');

  const back = assertStatus(await converge(bind('other', { replace: true })), 'changed');
  assert.deepEqual(back.warnings, []);
  assert.equal(readFileSync(`${at('other')}/name`, 'utf8'), 'other');
  assert.equal(stateOf('other'), 'active');
});

test('with persist the point mounts the declared source and options from then on', async () => {
  const states = [
    bind('plain', { options: 'bind', persist: true }),
    bind('relined', { source: from('new'), replace: true, persist: true }),
    mounted({
      target: at('mended'),
      source: 'mended',
      fstype: 'tmpfs',
      options: `size=1m,${AUTO}`,
      persist: true,
    }),
  ];
  for (const result of (await apply(states, patient)).results) assertStatus(result, 'changed');
  sh('umount "$@"', at('relined'), at('mended'));
  for (const result of (await apply(states, patient)).results) assertStatus(result, 'unchanged');
  assert.ok(isIdle('relined') && isIdle('mended'));
  assert.equal(readFileSync(`${at('plain')}/name`, 'utf8'), 'plain');
  // Its line no longer makes an automount, so the placeholder is as good as a vacant point.
  sh('umount "$1"', at('plain'));
  assertStatus(await converge(states[0]), 'changed');
  assertStatus(await converge(unmounted({ target: at('plain') })), 'changed');
  assert.equal(shownAt(at('plain')), undefined);
  assert.equal(stateOf('plain'), 'inactive');
  // systemd fails a trigger that comes before it has heard of the unmount.
  const seemsMounted = (name) => sh('systemctl show -P ActiveState "$1"', at(name)) === 'active\n';
  await until(() => !['relined', 'mended'].some(seemsMounted), 'systemd');
  assert.equal(readFileSync(`${at('relined')}/name`, 'utf8'), 'new');
  use('mended');
  assert.match(shownAt(at('mended')).superOptions, /size=1024k/);
});

test('other options are judged on the real mount', async () => {
  const state = bind('flags', { options: 'bind,noexec' });
  const dry = assertStatus(await converge(state, { dryRun: true }), 'would-change');
  assert.match(dry.warnings.join(), /can't be seen until it is mounted/);
  assert.ok(isIdle('flags'));
  assertStatus(await converge(state), 'changed');
  assert.match(shownAt(at('flags')).options, /noexec/);
});

test('directory, file, probe and a bind reach the real root', async () => {
  const whenIdle = async (work) => {
    if (!isIdle('look')) sh('systemctl stop "$1"', at('look'));
    assert.ok(isIdle('look'));
    return work();
  };
  const root = directory({ path: at('look'), mode: 0o750 });
  assertStatus(await whenIdle(() => converge(root)), 'changed');
  assert.equal(statSync(from('look')).mode & 0o777, 0o750);
  assertStatus(await whenIdle(() => converge(root, { dryRun: true })), 'unchanged');
  const inner = file({ path: `${at('look')}/a/b`, contents: 'b', parents: true });
  assertStatus(await whenIdle(() => converge(inner)), 'changed');
  assert.equal(readFileSync(`${from('look')}/a/b`, 'utf8'), 'b');
  const { state, usage } = await whenIdle(() => probe(at('look'), patient));
  assert.ok(state === 'ok' && usage.totalBytes > 0);

  const view = mounted({
    target: at('view'),
    source: at('origin'),
    options: 'bind,private',
    createTarget: true,
  });
  assertStatus(await converge(view), 'changed');
  assert.equal(readFileSync(`${at('view')}/name`, 'utf8'), 'origin');
  sh('umount "$1"', at('origin'));
  assertStatus(await converge(view), 'unchanged');
});

test('a trigger that fails says so, and many states do not wear the unit out', async () => {
  const states = Array.from({ length: 12 }, (_, n) => directory({ path: `${at('broken')}/${n}` }));
  for (let round = 0; round < 3; round++) {
    for (const result of (await apply(states, patient)).results)
      assertFailed(result, 'ERR_NOT_MOUNTED', /systemctl status \/mnt\/auto\/broken/);
  }
  const { state, mount } = await probe(at('broken'), patient);
  assert.deepEqual([state, mount], ['unresponsive', at('broken')]);
  const idle = await converge(mounted({ target: at('broken'), source: 'broken', fstype: 'tmpfs' }));
  assert.match(idle.warnings.join(), /last try .* failed/);
  assert.equal(stateOf('broken'), 'active');
});

test('a trigger that hangs times out, and holds up nothing beside it', async () => {
  const brief = { timeoutMs: 2000 };
  // This limit must run out in the trigger, so the steps before it have time for a stall.
  const hung = await converge(directory({ path: at('slow'), mode: 0o700 }), { timeoutMs: 5000 });
  assertFailed(hung, 'ERR_TIMEOUT', /automount at \/mnt\/auto\/slow/);
  assert.equal((await probe(`${at('slow')}/x`, brief)).state, 'unresponsive');
  assertStatus(await converge(directory({ path: at('beside') })), 'changed');
  const recurse = { mode: true, maxDepth: 0 };
  assertStatus(await converge(directory({ path: at(''), mode: 0o755, recurse })), 'unchanged');
  assertStatus(await converge(mounted({ target: at('slow'), source: 'slow' })), 'unchanged');
  writeFileSync('/run/slow-may-mount', '');
  assertStatus(await converge(directory({ path: at('slow'), mode: 0o700 })), 'changed');
  assert.equal(shownAt(at('slow')).fstype, 'tmpfs');
});

test('unmounted leaves the unit waiting, or stops it along with its line or its parent', async () => {
  use('gone');
  const state = unmounted({ target: at('gone'), removeTarget: true });
  assert.match(assertStatus(await converge(state), 'changed').warnings.join(), /mounted again/);
  assertStatus(await converge(state), 'unchanged');
  assertStatus(await converge(unmounted({ target: `${at('gone')}/below` })), 'unchanged');
  assert.ok(isIdle('gone'));
  assert.equal(stateOf('gone'), 'active');

  use('forgotten');
  const forget = unmounted({ target: at('forgotten'), persist: true, removeTarget: true });
  assertStatus(await converge(forget), 'changed');
  assertStatus(await converge(forget), 'unchanged');
  assert.ok(!existsSync(at('forgotten')));
  assert.equal(stateOf('forgotten'), 'inactive');

  use('tree/in');
  assertStatus(await converge(unmounted({ target: at('tree'), recursive: true })), 'changed');
  assert.equal(stateOf('tree/in'), 'inactive');
});

test('the unit survives although systemd hears late of an unmount', async () => {
  // More than five changes of the mount table in a second make it stop listening for one.
  const flood = () =>
    sh(
      'for n in 1 2 3 4 5 6; do mount -n --mkdir -t tmpfs t "$1"; umount -n "$1"; done',
      at('flood'),
    );
  const target = at('image');
  const other = mounted({ target, source: from('image2'), replace: true });
  for (const state of [unmounted({ target }), other]) {
    assert.equal((await probe(target, patient)).state, 'ok');
    flood();
    assertStatus(await converge(state), 'changed');
  }
  await until(
    () => sh('systemctl show -P What "$1"', target).trim() === shownAt(target)?.source,
    'systemd',
  );
  assertStatus(await converge(other), 'unchanged');
  assert.equal(stateOf('image'), 'active');

  use('origin');
  flood();
  sh('umount -n "$1"', at('origin'));
  assert.equal((await probe(at('origin'), patient)).state, 'ok');
});

test('keep lets the idle timeout run out, and repairs once the point is used again', async (t) => {
  const states = [
    bind('kept'),
    directory({ path: at('kept'), mode: 0o750 }),
    file({ path: `${at('kept')}/name`, contents: 'kept' }),
    mounted({ target: at('share'), source: share.source, fstype: 'nfs', options: BRIEF }),
    directory({ path: `${at('share')}/inner` }),
  ];
  const keeper = await keep(states, { ...patient, probeIntervalMs: 200, fullPassMs: 500 });
  t.after(() => keeper.close());
  const failed = [];
  keeper.on('result', (result) => result.status === 'failed' && failed.push(result));
  assert.ok(keeper.report.ok, JSON.stringify(keeper.report));
  await until(() => isIdle('kept') && isIdle('share'), 'the idle timeouts');
  const starts = () =>
    sh('systemctl show -P ActiveEnterTimestampMonotonic "$@"', at('kept'), at('share'));
  const seen = starts();
  // Several probes and full passes, any of which could trigger them.
  await sleep(2000);
  assert.equal(starts(), seen);
  assert.ok(isIdle('kept') && isIdle('share'));
  assert.deepEqual(failed, []);

  const name = `${from('kept')}/name`;
  writeFileSync(name, 'changed while idle');
  await until(() => use('kept') && readFileSync(name, 'utf8') === 'kept', 'the repair');
  writeFileSync(name, 'changed while mounted');
  await until(() => use('kept') && readFileSync(name, 'utf8') === 'kept', 'the second repair');
  // A write of ours may fall between a repair and the look that confirms it.
  assert.deepEqual(
    failed.filter(({ error }) => error.code !== 'ERR_NOT_CONVERGED'),
    [],
  );
});

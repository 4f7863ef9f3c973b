// Filesystems that only their helper can mount, and what canMount says on a kernel with modules.
import assert from 'node:assert/strict';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { test } from 'node:test';
import { directory, mounted, unmounted } from 'hoststate';
import { canMount, mount, probe } from 'hoststate/mount';
import {
  assertFailed,
  assertStatus,
  converge,
  hoststate,
  mountByHand,
  mountPoint,
  patient,
  sh,
  shownAt,
  until,
} from './nfs-bed.js';

const isRunning = (pid) => existsSync(`/proc/${pid}/cwd`);

function daemonOf(target) {
  const commandOf = (pid) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
    } catch (error) {
      // Any process may end during the scan.
      if (error.code === 'ENOENT' || error.code === 'ESRCH') return [];
      throw error;
    }
  };
  return readdirSync('/proc').find((pid) => /^\d+$/.test(pid) && commandOf(pid).includes(target));
}

function bindfs(t, name = 'data') {
  const source = `${mkdtempSync('/run/source')}/${name}`;
  mkdirSync(source);
  writeFileSync(`${source}/file`, 'text');
  const target = mountPoint(t);
  const declare = (more) =>
    mounted({ target, source, fstype: 'fuse.bindfs', helpers: true, ...more });
  return { source, target, declare };
}

/** Installs a helper for the type `fuse.mock`. */
function mockHelper(t, script) {
  writeFileSync('/sbin/mount.fuse.mock', `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  t.after(() => rmSync('/sbin/mount.fuse.mock', { force: true }));
}

test('bindfs is mounted only with helpers, and once', async (t) => {
  const { source, target, declare } = bindfs(t, "it's $HOME; & more");
  const fields = { target: `${target}/new`, createTarget: true, helpers: false };
  for (const dryRun of [true, false]) {
    assertFailed(await converge(declare(fields), { dryRun }), 'ERR_CANNOT_MOUNT', /helpers: true/);
  }
  await assert.rejects(mount({ source, target, fstype: 'fuse.bindfs' }, patient), {
    code: 'ERR_CANNOT_MOUNT',
  });
  assert.deepEqual(readdirSync(target), []);

  const state = declare({ options: 'ro,nosuid,perms=0400:a+X,nofail,x-systemd.automount' });
  assertStatus(await converge(state, { dryRun: true }), 'would-change');
  assertStatus(await converge(state), 'changed');
  assert.equal(statSync(`${target}/file`).mode & 0o777, 0o400);
  assert.match(shownAt(target).options, /^ro,nosuid/);
  assertStatus(await converge(state), 'unchanged');

  const options = 'ro,perms=0440:a+X';
  assertFailed(await converge(declare({ options })), 'ERR_MOUNT_CONFLICT', /perms=0400:a\+X where/);
  const broken = declare({ options: 'ro,perms=nonsense', replace: true });
  assertFailed(
    await converge(broken),
    'ERR_HELPER_FAILED',
    /exited with status \d+: .*[Ii]nvalid perm.*old mount is back/s,
  );
  assert.equal(readFileSync(`${target}/file`, 'utf8'), 'text');
  assertStatus(await converge(declare({ options, replace: true })), 'changed');
  assert.equal(statSync(`${target}/file`).mode & 0o777, 0o440);
  assertFailed(await converge(declare({ source: '/usr' })), 'ERR_MOUNT_CONFLICT');
});

test('one that was mounted by hand is left alone, and keeps its nosuid', async (t) => {
  const { source, target, declare } = bindfs(t);
  mountByHand(source, target, 'nosuid,nodev', 'fuse.bindfs');
  assertStatus(await converge(declare({ options: 'defaults', helpers: false })), 'unchanged');
  assertStatus(
    await converge(declare({ source: `bindfs#${source}/`, fstype: 'fuse' })),
    'unchanged',
  );
});

test('a dead daemon is ENOTCONN, and is recovered from', async (t) => {
  const { target, declare } = bindfs(t);
  const die = async () => {
    const pid = daemonOf(target);
    statSync(`${target}/file`);
    process.kill(Number(pid), 'SIGKILL');
    await until(
      async () => (await probe(target, patient)).code === 'ENOTCONN',
      'the daemon to die',
    );
  };
  assertStatus(await converge(declare()), 'changed');
  await die();
  assert.deepEqual(await probe(`${target}/file`, patient), {
    state: 'stale',
    code: 'ENOTCONN',
    mount: target,
  });
  for (const state of [
    directory({ path: target }),
    directory({ path: `${target}/a` }),
    declare(),
  ]) {
    assert.equal(assertFailed(await converge(state), 'ENOTCONN', /lost its daemon/).mount, target);
  }
  const { id } = shownAt(target);
  assertFailed(await converge(declare({ onStale: 'remount', helpers: false })), 'ERR_CANNOT_MOUNT');
  assert.equal(shownAt(target).id, id);
  assertStatus(await converge(declare({ onStale: 'remount' })), 'changed');
  assert.equal(readFileSync(`${target}/file`, 'utf8'), 'text');
  await die();
  assertStatus(await converge(unmounted({ target })), 'changed');
});

test('a helper that fails, lies or hangs', async (t) => {
  const target = mountPoint(t);
  const declare = (more) =>
    mounted({ target, source: 'name', fstype: 'fuse.mock', helpers: true, ...more });
  mockHelper(t, 'echo "got $*" >&2; exit 3');
  const failed = await converge(declare({ options: 'noexec,password=hunter2,_netdev' }));
  assertFailed(
    failed,
    'ERR_HELPER_FAILED',
    RegExp(`status 3: got name ${target} -o rw,noexec,password=<redacted>$`),
  );
  assert.doesNotMatch(JSON.stringify(failed), /hunter2/);
  assertFailed(
    await converge(declare({ source: '--version' })),
    'ERR_INVALID_ARGUMENT',
    /start with -/,
  );

  mockHelper(t, 'exit 0');
  assertFailed(
    await converge(declare()),
    'ERR_HELPER_FAILED',
    /reported success, but mounted nothing/,
  );

  mockHelper(t, 'echo $$ >/run/mock.pid; exec sleep infinity');
  const stop = new AbortController();
  const hanging = converge(declare(), { signal: stop.signal });
  await until(
    () => existsSync('/run/mock.pid') && readFileSync('/run/mock.pid').length > 0,
    'the helper',
  );
  stop.abort();
  assertFailed(await hanging, 'ERR_ABORTED');
  await until(
    () => !isRunning(Number(readFileSync('/run/mock.pid', 'utf8'))),
    'the helper to be killed',
  );
});

test('a daemon that keeps the pipes of its helper holds up neither the call nor the exit', (t) => {
  const { source, target } = bindfs(t);
  mockHelper(
    t,
    'bindfs -f "$1" "$2" & until grep -q " $2 " /proc/self/mountinfo; do sleep 0.2; done',
  );
  const states = {
    [target]: {
      'mount.mounted': [
        { device: source },
        { fstype: 'fuse.mock' },
        { helpers: true },
        { persist: false },
      ],
    },
  };
  writeFileSync('/run/mock.json', JSON.stringify(states));
  assertStatus(
    hoststate(['apply', '/run/mock.json', '--timeout', '90s']).json.results[0],
    'changed',
  );
  assert.equal(readFileSync(`${target}/file`, 'utf8'), 'text');
});

test('can-mount glusterfs names the helper and exits 1', () => {
  const { status, json } = hoststate(['can-mount', 'glusterfs']);
  assert.deepEqual(
    json.missing.map(({ kind, name }) => [kind, name]),
    [['helper', 'mount.glusterfs']],
  );
  assert.match(json.missing[0].hint, /glusterfs-client/);
  assert.deepEqual([status, json.ok], [1, false]);
});

test('a driver may be loaded, loadable, banned or absent', async (t) => {
  const missingFor = async (fstype) => (await canMount(fstype, patient)).missing;
  for (const fstype of ['ext4', 'nfs4', 'cifs', 'fuse.bindfs', 'minix'])
    assert.deepEqual(await missingFor(fstype), []);
  assert.doesNotMatch(readFileSync('/proc/filesystems', 'utf8'), /minix/);
  assert.match((await missingFor('nonesuch'))[0].hint, /has no module for it/);

  mkdirSync('/run/modprobe.d', { recursive: true });
  writeFileSync('/run/modprobe.d/test.conf', 'blacklist minix\n');
  t.after(() => rmSync('/run/modprobe.d/test.conf'));
  assert.match((await missingFor('minix'))[0].hint, /"blacklist minix" in \/run\/modprobe.d/);
  assert.throws(() => sh('mount -t minix none "$1"', mountPoint(t)), /unknown filesystem type/);
});

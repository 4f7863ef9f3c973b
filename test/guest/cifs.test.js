// CIFS by direct syscall, against Samba.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { file, mounted, unmounted } from 'hoststate';
import { mount } from 'hoststate/mount';
import {
  assertFailed,
  assertStatus,
  converge,
  detach,
  mountByHand,
  mountPoint,
  patient,
  sh,
  shownAt,
} from './nfs-bed.js';
import { credentials, PASSWORD, scratch, source } from './smb-bed.js';

const assertNoPassword = (value) =>
  assert.doesNotMatch(inspect(value, { depth: 9, showHidden: true }), /tr0ub|4dor/);

for (const [from, options] of [
  [source, credentials],
  [
    `${source}/below/`,
    `${credentials},vers=3.0,uid=smbuser,file_mode=0640,dir_mode=750,hard,nobrl,cache=none,ro`,
  ],
  [
    '//guest/public',
    'guest,vers=3,noperm,rsize=65536,iocharset=utf8,noserverino,actimeo=5,mfsymlinks',
  ],
]) {
  test(`${from} ${options}: as mount.cifs does it, once`, async (t) => {
    const target = mountPoint(t);
    const state = mounted({ target, source: from, fstype: 'cifs', options, replace: true });
    const comparable = () => ({
      ...shownAt(target),
      id: 0,
      source: shownAt(target).source.replace(/\/$/, ''),
    });
    mountByHand(from, target, options, 'cifs');
    const expected = comparable();
    assertStatus(await converge(state, { runDir: '/run/none' }), 'unchanged');
    detach(target);
    assert.deepEqual(
      assertStatus(await converge(state), 'changed').warnings,
      options.includes('dir_mode=750')
        ? ['dir_mode=750 is read as a decimal number; for an octal mode, start it with 0']
        : [],
    );
    assert.deepEqual(comparable(), expected);
    assertStatus(await converge(state), 'unchanged');
  });
}

test('it can be written, changed and unmounted', async (t) => {
  const target = mountPoint(t);
  const declare = (options, more) => mounted({ target, source, fstype: 'cifs', options, ...more });
  assertStatus(await converge(declare(credentials)), 'changed');
  assertStatus(await converge(file({ path: `${target}/note`, contents: 'text' })), 'changed');
  assert.equal(readFileSync(`${scratch}/share/note`, 'utf8'), 'text');
  assertStatus(
    await converge(mounted({ target, source: '\\\\guest\\PRIVATE', fstype: 'smb3' })),
    'unchanged',
  );

  assertFailed(
    await converge(declare(`${credentials},uid=7`)),
    'ERR_MOUNT_CONFLICT',
    /uid=0 where uid=7/,
  );
  const failed = await converge(declare(`credentials=${scratch}/bad,uid=7`, { replace: true }));
  assertFailed(failed, 'EACCES', /old mount was not touched/);
  assert.equal(readFileSync(`${target}/note`, 'utf8'), 'text');
  assertStatus(
    await converge(declare(`${credentials},uid=7,noexec`, { replace: true })),
    'changed',
  );
  assert.match(shownAt(target).superOptions, /uid=7,/);
  assertStatus(await converge(unmounted({ target })), 'changed');
});

test('an inline password is persisted in a file that mount.cifs reads, and nowhere else', async (t) => {
  const target = mountPoint(t);
  const run = { runDir: `${scratch}/run`, fstab: `${scratch}/fstab` };
  const options = ['user=smbuser', `password=${PASSWORD}`];
  const state = mounted({ target, source, fstype: 'cifs', options, persist: true });
  const results = [
    await converge(state, { ...run, dryRun: true }),
    await converge(state, run),
    await converge(state, run),
  ];
  assert.deepEqual(
    results.map(({ status }) => status),
    ['would-change', 'changed', 'unchanged'],
  );
  assertNoPassword(readFileSync(run.fstab, 'utf8'));
  sh('umount "$1"; mount -T "$2" "$1"; ls "$1/below"', target, run.fstab);
  const records = readdirSync(`${run.runDir}/mounts`).map((name) =>
    readFileSync(`${run.runDir}/mounts/${name}`, 'utf8'),
  );
  assert.match(records.join(), /user=smbuser/);
  assertNoPassword([results, records]);
});

test('mount.cifs takes the line for a name that has a domain in it', async (t) => {
  const target = mountPoint(t);
  const fstab = `${scratch}/fstab`;
  const options = ['user=WORKGROUP/smbuser', `password=${PASSWORD}`];
  const state = mounted({ target, source, fstype: 'cifs', options, persist: true });
  assertStatus(await converge(state, { fstab }), 'changed');
  sh('umount "$1"; mount -T "$2" "$1"; ls "$1/below"', target, fstab);
  assertStatus(await converge(state, { fstab }), 'unchanged');
});

test('each failure has its message, and none has the password', async (t) => {
  const target = mountPoint(t);
  const inline = ['user=smbuser', `pass=${PASSWORD}`];
  for (const [from, options, code, message] of [
    [source, `credentials=${scratch}/bad`, 'EACCES', /access denied by the server to smbuser/],
    [source, ['username=smbuser%tr0ub'], 'EACCES', /access denied by the server to smbuser;/],
    ['//127.0.0.1/none', inline, 'ENOENT', /no such share/],
    [source, [...inline, 'port=446'], 'ECONNREFUSED', /refused by 127.0.0.1 port 446/],
    ['//no..such/private', inline, 'ENOTFOUND', /unknown host/],
    [source, [...inline, 'nonsense'], 'EINVAL', /refused the option "nonsense"/],
    [source, `credentials=${scratch}/none`, 'ENOENT', /credentials file .* does not exist/],
    [source, 'user=smbuser', 'ERR_INVALID_CREDENTIALS', /no password/],
    ['127.0.0.1:/private', inline, 'ERR_INVALID_ARGUMENT', /\/\/host\/share/],
  ]) {
    const error = await mount({ source: from, target, fstype: 'cifs', options }, patient).catch(
      (thrown) => thrown,
    );
    assert.equal(error?.code, code, error?.message);
    assert.match(error.message, message);
    assertNoPassword(error);
  }
  assertNoPassword(sh('dmesg'));
  const fields = { target: `${target}/new`, source, fstype: 'cifs', createTarget: true };
  const dry = await converge(mounted({ ...fields, options: `credentials=${scratch}/none` }), {
    dryRun: true,
  });
  assertFailed(dry, 'ENOENT', /credentials file/);
  assert.equal(existsSync(fields.target), false);
});

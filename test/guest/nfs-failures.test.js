// Each way in which an NFS mount fails has its own message, and what may pass is tried again.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { before, test } from 'node:test';
import { mounted } from 'hoststate';
import { canMount, mount, unmount } from 'hoststate/mount';
import {
  assertFailed,
  assertStatus,
  converge,
  exportShare,
  mountPoint,
  patient,
  sh,
  shownAt,
  silenceServer,
  startServer,
  until,
} from './nfs-bed.js';

before(startServer);

/** Tries a mount that must fail, and leave nothing behind. */
async function failing(t, source, options, run = {}) {
  const target = `${mountPoint(t)}/made`;
  const fstab = `${target}.fstab`;
  const fields = {
    target,
    source,
    fstype: 'nfs',
    options,
    createTarget: true,
    persist: true,
    fstab,
  };
  const result = await converge(mounted(fields), run);
  assert.deepEqual([existsSync(target), existsSync(fstab)], [false, false], result.comment);
  return result;
}

/** How many TCP connections of this host have failed to open. */
function refusedConnections() {
  const [names, values] = readFileSync('/proc/net/snmp', 'utf8').match(/^Tcp: .*/gm);
  return Number(values.split(' ')[names.split(' ').indexOf('AttemptFails')]);
}

for (const version of ['vers=3', 'vers=4.2', 'defaults']) {
  test(`${version}: refused, no such export and access denied`, async (t) => {
    const [open, closed] = [exportShare(t), exportShare(t, undefined, ['127.0.0.77'])];
    const refused = await failing(t, open.source, `${version},port=2050,retry=0`);
    assert.ok(
      assertFailed(refused, 'ECONNREFUSED', /connection refused by 127.0.0.1 port 2050/).retryable,
    );

    const missing = await failing(t, '127.0.0.1:/srv/exports/none', version);
    assertFailed(missing, 'ENOENT', RegExp(`no such export.*it exports .*${open.path}`));
    assertFailed(
      await failing(t, `${open.source}/none`, version),
      'ENOENT',
      /no such export.*directory/,
    );

    const denied = await failing(t, closed.source, version);
    assertFailed(denied, 'EACCES', /access denied.*only to 127.0.0.77; this host is 127.0.0.1/);
    assertFailed(
      await failing(t, open.source, `${version},sec=none`),
      'EACCES',
      /access denied.*sec=/,
    );
  });
}

test('an unknown host', async (t) => {
  // The guest has no name server, which is a failure that may pass.
  const unsure = await failing(t, 'nowhere.invalid:/x', 'retry=0');
  assert.ok(
    assertFailed(unsure, 'EAI_AGAIN', /unknown host: can't resolve nowhere.invalid/).retryable,
  );

  const original = readFileSync('/etc/nsswitch.conf', 'utf8');
  t.after(() => writeFileSync('/etc/nsswitch.conf', original));
  writeFileSync('/etc/nsswitch.conf', original.replace(/^hosts:.*/m, 'hosts: files'));
  const sure = await failing(t, 'nowhere.invalid:/x', 'defaults');
  assert.ok(
    !assertFailed(sure, 'ENOTFOUND', /unknown host: can't resolve nowhere.invalid/).retryable,
  );
  assertFailed(await failing(t, 'guest:/x', 'proto=tcp6'), 'ENOTFOUND', /no IPv6 address/);
});

test('bad input is named, in a dry run too', async (t) => {
  const { source } = exportShare(t);
  for (const dryRun of [false, true]) {
    for (const [from, options, code, message] of [
      [source, 'nonsense', 'EINVAL', /refused the option "nonsense"/],
      [source, 'vers=2', 'ERR_INVALID_ARGUMENT', /version 2/],
      [source, 'retry=soon', 'ERR_INVALID_ARGUMENT', /retry=soon/],
      [source, 'port=70000', 'ERR_INVALID_ARGUMENT', /port=70000/],
      ['::1:/x', 'defaults', 'ERR_INVALID_ARGUMENT', /\[address\]:\/path/],
    ]) {
      assertFailed(await failing(t, from, options, { dryRun }), code, message);
    }
  }
});

test('the version is negotiated downwards', async (t) => {
  const { source } = exportShare(t);
  const serve = (versions) =>
    sh('rpc.nfsd 0; rpc.nfsd --grace-time 10 --lease-time 10 $1 4', versions);
  t.after(() => serve('-V 3 -V 4 -V 4.0 -V 4.1 -V 4.2'));
  for (const [versions, expected] of [
    ['-N 4.2', '4.1'],
    ['-N 4.2 -N 4.1', '4.0'],
    ['-N 4', '3'],
  ]) {
    serve(versions);
    await t.test(versions, async (each) => {
      const target = mountPoint(each);
      await mount({ source, target, fstype: 'nfs' }, patient);
      assert.ok(
        shownAt(target).superOptions.includes(`,vers=${expected},`),
        shownAt(target).superOptions,
      );
      const exact = await failing(each, source, 'vers=4.2');
      assertFailed(exact, 'EPROTONOSUPPORT', /does not serve NFS version 4.2/);
    });
  }
  assertFailed(await failing(t, source, 'vers=4'), 'EPROTONOSUPPORT', /4.2, 4.1, 4.0,/);
});

test('a server that comes up late is waited for, and only within the timeout', async (t) => {
  const { source } = exportShare(t);
  const target = mountPoint(t);
  const options = 'vers=4.2,bg,port=2051';
  // With bg's week of retries, only the timeout can end this, and the cause is not lost.
  // It tries at 0, 1 and 3 s. Just under 8 s allows no fourth try, and leaves the third the most time.
  assertFailed(await failing(t, source, options, { timeoutMs: 7900 }), 'ECONNREFUSED');

  const before = refusedConnections();
  const mounting = converge(mounted({ target, source, fstype: 'nfs', options }));
  await until(() => refusedConnections() >= before + 2, 'a second try');
  const relay = createServer((client) => {
    const server = connect(2049, '127.0.0.1');
    for (const socket of [client, server]) socket.on('error', () => {}).unref();
    client.pipe(server).pipe(client);
  });
  relay.listen(2051, '127.0.0.1').unref();
  assertStatus(await mounting, 'changed');
  // On our thread, since the relay needs the event loop meanwhile.
  await unmount(target, patient);
  relay.close();
});

test('a silent server: the timeout ends it, and nothing lands later', async (t) => {
  const { source } = exportShare(t);
  const target = mountPoint(t);
  const comeBack = silenceServer(t);
  const request = { source, target, fstype: 'nfs' };
  // The limit must run out on the server, and not while the configuration is read.
  await assert.rejects(mount(request, { timeoutMs: 6000 }), {
    code: 'ERR_TIMEOUT',
    message: /no answer from 127.0.0.1 port 2049.*Nothing was mounted/,
  });
  await assert.rejects(mount(request, { signal: AbortSignal.timeout(1000) }), {
    code: 'ERR_ABORTED',
  });
  comeBack();
  // Mounts from one server take turns, so an abandoned one would be there by now.
  await mount({ ...request, target: mountPoint(t) }, patient);
  assert.equal(shownAt(target), undefined);
});

test('the next address is tried when one does not get the share', async (t) => {
  const { path } = exportShare(t);
  const target = mountPoint(t);
  await mount({ source: `localhost:${path}`, target, fstype: 'nfs' }, patient);
  assert.match(shownAt(target).superOptions, /,addr=127.0.0.1/);
});

test('v3 with locks needs statd', async (t) => {
  const { source } = exportShare(t);
  assert.deepEqual(await canMount('nfs', { options: 'vers=3', ...patient }), {
    ok: true,
    missing: [],
  });
  t.after(() => sh('systemctl start rpc-statd'));
  sh('systemctl stop rpc-statd');
  for (const run of [{}, { dryRun: true }, { preflight: false }]) {
    const error = assertFailed(
      await failing(t, source, 'vers=3', run),
      'ERR_CANNOT_MOUNT',
      /rpc.statd.*nolock/,
    );
    assert.deepEqual([error.retryable, error.missing[0].kind], [false, 'service']);
  }
  for (const options of ['vers=3,nolock', 'vers=3,local_lock=all', 'defaults']) {
    assertStatus(
      await converge(mounted({ target: mountPoint(t), source, fstype: 'nfs', options })),
      'changed',
    );
  }
  const { missing } = await canMount('nfs', { options: 'vers=3,sec=krb5p', ...patient });
  assert.deepEqual(
    missing.map(({ name }) => name),
    ['rpc.statd', 'rpc.gssd'],
  );
});

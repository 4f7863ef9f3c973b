// A mount whose export was replaced on the server.
import assert from 'node:assert/strict';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { before, test } from 'node:test';
import { apply, directory, file, mounted, unmounted } from 'hoststate';
import { findHolders, probe } from 'hoststate/mount';
import {
  assertFailed,
  assertStatus,
  converge,
  detach,
  exportShare,
  holdOpen,
  hoststate,
  mountByHand,
  mountPoint,
  patient,
  projectRoot,
  shownAt,
  startServer,
} from './nfs-bed.js';

before(startServer);

test('stale-share.sls', async (t) => {
  const target = '/var/lib/depot/images';
  const share = exportShare(t, 'images');
  mkdirSync(target, { recursive: true });
  t.after(() => detach(target));
  mountByHand(share.source, target, 'defaults', 'nfs4');
  share.makeStale();
  writeFileSync(`${share.path}/new`, '');
  const scratch = mkdtempSync('/run/stale');
  const sls = `${projectRoot}test/fixtures/nfs/stale-share.sls`;
  const flags = ['--fstab', `${scratch}/fstab`, '--run-dir', scratch, '--timeout', '90s'];

  await t.test('the directory fails with the cause, and its dependant is skipped', () => {
    const traced = [
      'strace',
      '-f',
      '--seccomp-bpf',
      '-qq',
      '-o',
      `${scratch}/trace`,
      '-e',
      'trace=mkdir,mkdirat,fstatfs',
    ];
    const { status, json } = hoststate(['apply', sls, ...flags], traced);
    const [dir, mount] = json.results;
    assert.equal(assertFailed(dir, 'ESTALE', /Stale file handle/).mount, target);
    assert.match(assertStatus(mount, 'skipped').comment, /images-directory/);
    assert.equal(status, 1);
    const trace = readFileSync(`${scratch}/trace`, 'utf8');
    assert.match(trace, /ESTALE/);
    assert.doesNotMatch(trace, /mkdir/);
  });

  await t.test('with recovery on, all of it converges', () => {
    writeFileSync(
      `${scratch}/recover.sls`,
      `${readFileSync(sls, 'utf8')}    - on_stale: remount\n`,
    );
    const { status, json } = hoststate(['apply', `${scratch}/recover.sls`, ...flags]);
    assertStatus(json.results[0], 'unchanged');
    assert.deepEqual(assertStatus(json.results[1], 'changed').changes[0], {
      field: 'mounted',
      from: 'stale',
      to: true,
    });
    assert.equal(status, 0);
    assert.deepEqual(readdirSync(target), ['new']);
  });
});

for (const version of ['3', '4.2']) {
  const options = `vers=${version},actimeo=600`;

  function share(t) {
    const exported = exportShare(t);
    mkdirSync(`${exported.path}/below`);
    const target = mountPoint(t);
    mountByHand(exported.source, target, options);
    const declare = (more) =>
      mounted({ target, source: exported.source, fstype: 'nfs', options, ...more });
    return { ...exported, target, declare };
  }

  for (const place of ['', '/below', '/absent/deeper']) {
    test(`v${version}: stale at MOUNT${place}, while the cache says all is well`, async (t) => {
      const { target, makeStale, declare } = share(t);
      const path = `${target}${place}`;
      const cached = existsSync(path);
      statSync(target);
      makeStale();
      assert.equal(existsSync(path), cached);
      assert.ok(statSync(target).isDirectory());

      // The first look meets the cache, and the others a client that knows.
      for (const state of [
        directory({ path, parents: true }),
        file({ path: `${path}/f`, contents: '' }),
        declare(),
      ]) {
        assert.equal(
          assertFailed(await converge(state), 'ESTALE', /Stale file handle/).mount,
          target,
        );
      }
      assert.deepEqual(await probe(path, patient), {
        state: 'stale',
        code: 'ESTALE',
        mount: target,
      });
      assertStatus(await converge(unmounted({ target })), 'changed');
      assert.equal(shownAt(target), undefined);
    });
  }

  test(`v${version}: a directory that the server deleted is missing, and the mount is not stale`, async (t) => {
    const { target, path } = share(t);
    statSync(`${target}/below`);
    rmdirSync(`${path}/below`);
    assertStatus(await converge(directory({ path: `${target}/below` })), 'changed');
    assert.ok(existsSync(`${path}/below`));
  });

  test(`v${version}: recovery comes first, and a dry run only says so`, async (t) => {
    const { target, path, makeStale, declare } = share(t);
    makeStale();
    const point = directory({ path: target, mode: 0o750 });
    const states = [
      directory({ path: `${target}/below` }),
      point,
      declare({ onStale: 'remount', requires: [point] }),
    ];
    const statuses = async (dryRun) =>
      (await apply(states, { ...patient, dryRun })).results.map(
        (one) => one.error?.message ?? one.status,
      );
    assert.deepEqual(await statuses(true), ['would-change', 'would-change', 'would-change']);
    assert.equal((await probe(target, patient)).state, 'stale');
    assert.deepEqual(await statuses(false), ['changed', 'changed', 'changed']);
    assert.deepEqual([statSync(path).mode & 0o777, readdirSync(path)], [0o750, ['below']]);
    assert.deepEqual(await statuses(false), ['unchanged', 'unchanged', 'unchanged']);
  });

  test(`v${version}: stale and busy needs lazy`, async (t) => {
    const { target, makeStale, declare } = share(t);
    const { pid } = holdOpen(t, `${target}/below`);
    makeStale();
    assert.deepEqual(
      (await findHolders(target, patient)).map((one) => one.pid),
      [pid],
    );
    const { holders } = assertFailed(
      await converge(declare({ onStale: 'remount' })),
      'EBUSY',
      /lazy/,
    );
    assert.deepEqual(
      holders.map((one) => one.pid),
      [pid],
    );
    assertStatus(await converge(declare({ onStale: 'remount', lazy: true })), 'changed');
    assert.deepEqual(readdirSync(target), []);
  });

  test(`v${version}: a bind of a stale share is stale too, and is bound again`, async (t) => {
    const { target, makeStale, declare } = share(t);
    const copy = mountPoint(t);
    const bind = mounted({ target: copy, source: target, options: 'bind', onStale: 'remount' });
    assertStatus(await converge(bind), 'changed');
    makeStale();
    assert.deepEqual(await probe(copy, patient), { state: 'stale', code: 'ESTALE', mount: copy });
    const { results } = await apply([bind, declare({ onStale: 'remount' })], patient);
    for (const result of results) assertStatus(result, 'changed');
    assert.deepEqual(readdirSync(copy), []);
  });
}

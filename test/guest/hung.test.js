// The server is gone under hard mounts: calls end, and all else goes on.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { lookup } from 'node:dns/promises';
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { before, test } from 'node:test';
import { promisify } from 'node:util';
import { apply, directory, mounted, unmounted } from 'hoststate';
import { findHolders, listMounts, mount, probe, remount, unmount } from 'hoststate/mount';
import { watch } from 'hoststate/watch';
import {
  assertFailed,
  assertStatus,
  converge,
  exportShare,
  holdOpen,
  mountPoint,
  patient,
  projectRoot,
  shownAt,
  silenceServer,
  startServer,
  until,
} from './nfs-bed.js';

before(startServer);

/** It must run out on the dead mount, so the steps before that have time for a stall. */
const brief = { timeoutMs: 6000 };

/** This process's threads that wait for an NFS server. */
function stuckThreads() {
  return readdirSync('/proc/self/task').filter((thread) => {
    try {
      return /rpc_|nfs/.test(readFileSync(`/proc/self/task/${thread}/stack`, 'utf8'));
    } catch {
      return false;
    }
  }).length;
}

/** `count` mounts of one share, each with a superblock of its own, whose server then falls silent. */
async function hang(t, version, count, whileAlive = () => {}) {
  const { source } = exportShare(t);
  const options = `vers=${version},hard,nosharecache`;
  const targets = Array.from({ length: count }, () => mountPoint(t));
  for (const target of targets) await mount({ source, target, fstype: 'nfs', options }, patient);
  const prepared = whileAlive(targets);
  const comeBack = silenceServer(t);
  const recover = async () => {
    comeBack();
    await until(() => stuckThreads() === 0, 'the stuck threads to return');
  };
  const declare = (target) => mounted({ target, source, fstype: 'nfs', options });
  return { targets, declare, recover, prepared };
}

for (const version of ['3', '4.2']) {
  test(`v${version}: 100 calls at once on dead mounts`, async (t) => {
    const {
      targets,
      declare,
      recover,
      prepared: holder,
    } = await hang(t, version, 5, ([first]) => holdOpen(t, first));
    const local = mkdtempSync('/run/hung');
    const watcher = await watch(local, patient);
    t.after(() => watcher.close());
    const events = [];
    watcher.on('events', (batch) => events.push(...batch));

    let [ticks, longestGap, last] = [0, 0, performance.now()];
    const timer = setInterval(() => {
      longestGap = Math.max(longestGap, performance.now() - last);
      last = performance.now();
      ticks++;
    }, 20);
    const limit = { timeoutMs: 15_000 };
    const codeOf = async (state) => (await converge(state, limit)).error?.code;
    const kinds = [
      async (target) => (await probe(target, limit)).code,
      async (target) => (await probe(`${target}/a/b`, limit)).code,
      (target) => codeOf(declare(target)),
      (target) => codeOf(directory({ path: `${target}/new` })),
      (target) => remount(target, 'ro', limit).catch(({ code }) => code),
    ];
    const calls = Array.from({ length: 100 }, (_, index) =>
      kinds[index % 5](targets[Math.floor(index / 20)]),
    );
    const codes = await Promise.all(calls).finally(() => clearInterval(timer));
    t.diagnostic(`the 20 ms timer ran ${ticks} times, at most ${Math.round(longestGap)} ms apart`);
    assert.deepEqual(codes, Array(100).fill('ERR_TIMEOUT'));
    // A blocked loop would run it once, when the calls end.
    assert.ok(ticks > 5, `${ticks} ticks`);
    assert.equal(stuckThreads(), 1);

    await t.test('the fault is named', async () => {
      const [, target] = targets;
      const [probed, result] = await Promise.all([
        probe(`${target}/x`, brief),
        converge(declare(target), brief),
      ]);
      assert.deepEqual(probed, {
        state: 'unresponsive',
        code: 'ERR_TIMEOUT',
        mount: target,
      });
      assertFailed(result, 'ERR_TIMEOUT', /server 127.0.0.1.* is not answering/);
    });

    await t.test('all else keeps working', async () => {
      const elsewhere = [
        directory({ path: `${local}/made` }),
        mounted({ target: mountPoint(t), fstype: 'tmpfs' }),
      ];
      for (const result of (await apply(elsewhere, patient)).results)
        assertStatus(result, 'changed');
      assert.ok((await listMounts()).some(({ target }) => target === targets[0]));
      assert.ok((await findHolders(targets[0], patient)).some(({ pid }) => pid === holder.pid));
      writeFileSync(`${local}/file`, 'text');
      assert.equal(await readFile(`${local}/file`, 'utf8'), 'text');
      assert.equal((await lookup('guest')).address, '127.0.0.1');
      await watcher.sync();
      assert.ok(
        events.some(({ type, path }) => type === 'close_write' && path === `${local}/file`),
      );
      assert.equal(stuckThreads(), 1);
    });

    await t.test('a process with a stuck call exits by itself', async () => {
      const script = `import { probe } from 'hoststate/mount';
        console.log((await probe(process.argv[1], { timeoutMs: 2000 })).state);`;
      const args = ['--input-type=module', '-e', script, targets[1]];
      const limits = { cwd: projectRoot, timeout: patient.timeoutMs, killSignal: 'SIGKILL' };
      assert.equal(
        (await promisify(execFile)(process.execPath, args, limits)).stdout,
        'unresponsive\n',
      );
    });

    await t.test('lazy and force get rid of them', async () => {
      assertStatus(await converge(unmounted({ target: targets[0], lazy: true })), 'changed');
      assertStatus(await converge(unmounted({ target: targets[1], force: true })), 'changed');
      await unmount(targets[2], { lazy: true, ...patient });
      await unmount(targets[3], { force: true, lazy: true, ...patient });
      assert.deepEqual(targets.slice(0, 4).filter(shownAt), []);
    });

    await recover();
    assertStatus(await converge(declare(targets[4])), 'unchanged');
  });

  test(`v${version}: force gets past calls that still wait for the mount`, async (t) => {
    const {
      targets: [target],
      recover,
    } = await hang(t, version, 1);
    const waiting = Array.from({ length: 30 }, () => probe(target, patient));
    await until(() => stuckThreads() === 1, 'a call to get stuck');
    await unmount(target, { force: true, ...patient });
    assert.equal(shownAt(target), undefined);
    await recover();
    const states = new Set((await Promise.all(waiting)).map(({ state }) => state));
    assert.ok(states.has('unresponsive'));
  });

  for (const mode of ['force', 'lazy']) {
    test(`v${version}: ${mode} on the last mount of a dead server`, async (t) => {
      const {
        targets: [target],
        recover,
      } = await hang(t, version, 1);
      assertStatus(
        await converge(unmounted({ target, [mode]: true }), { timeoutMs: 20_000 }),
        'changed',
      );
      assert.equal(shownAt(target), undefined);
      await recover();
    });
  }
}

// A FUSE mount whose daemon is stopped: every call on it waits, as on a dead NFS server.
import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { tail, watch } from 'hoststate/watch';
import { kernelWatches } from '../kernel/watch/disk.js';

const LIMIT = { timeout: 180_000 };

async function until(isDone) {
  while (!isDone()) await sleep(20);
}

/** `tree/dead` is the mount, and `live` is a plain directory. */
async function makeBed(t) {
  assert.equal(process.env.HOSTSTATE_BED, 'guest', 'this hangs a mount: run it in test/beds/guest');
  const base = fs.mkdtempSync('/mnt/hung');
  const [tree, dead, live] = ['tree', 'tree/dead', 'live'].map((name) => `${base}/${name}`);
  for (const path of [dead, live]) fs.mkdirSync(path, { recursive: true });
  for (let i = 0; i < 40; i++) fs.mkdirSync(`${base}/source/d${i}`, { recursive: true });
  const daemon = spawn('bindfs', ['-f', `${base}/source`, dead], { stdio: 'ignore' });
  t.after(async () => {
    daemon.kill('SIGKILL');
    await once(daemon, 'exit');
    for (const path of [`${live}/m`, dead]) spawnSync('umount', ['-l', '-c', path]);
    fs.rmSync(base, { recursive: true });
  });
  await until(() => fs.existsSync(`${dead}/d0`));
  const hang = async () => {
    daemon.kill('SIGSTOP');
    await until(() => /\) T /.test(fs.readFileSync(`/proc/${daemon.pid}/stat`, 'utf8')));
  };
  return { tree, dead, live, hang, revive: () => daemon.kill('SIGCONT') };
}

async function observe(t, paths, options) {
  const watcher = await watch(paths, options);
  t.after(() => watcher.close());
  const heard = new Set();
  watcher.on('events', (events) => {
    for (const { type, path } of events) heard.add(`${type} ${path}`);
  });
  const hearsNewFile = (path) => {
    fs.writeFileSync(path, 'x');
    return until(() => heard.has(`close_write ${path}`));
  };
  return { watcher, heard, hearsNewFile };
}

test('arming a dead mount times out, and hangs no other watcher', LIMIT, async (t) => {
  const { tree, live, hang } = await makeBed(t);
  await hang();
  const controller = new AbortController();
  const endless = watch(tree, { signal: controller.signal, timeoutMs: Infinity });
  const limited = Array.from({ length: 6 }, () =>
    assert.rejects(watch(tree, { timeoutMs: 1500 }), { code: 'ERR_TIMEOUT' }),
  );
  const { hearsNewFile } = await observe(t, live);
  await hearsNewFile(`${live}/f`);
  await Promise.all(limited);
  assert.equal(await fs.promises.readFile(`${live}/f`, 'utf8'), 'x');
  controller.abort();
  await assert.rejects(endless, { code: 'ERR_ABORTED' });
  assert.equal(kernelWatches(), 1);
});

test('dead roots hold up neither the other roots nor close()', LIMIT, async (t) => {
  const { dead, live, hang } = await makeBed(t);
  await hang();
  const { watcher, hearsNewFile } = await observe(t, [], { recursive: false });
  const threadsBefore = fs.readdirSync('/proc/self/task').length;
  const adds = Array.from({ length: 40 }, (_, i) =>
    assert.rejects(watcher.add(`${dead}/d${i}`, { timeoutMs: 3000 }), { code: 'ERR_TIMEOUT' }),
  );
  await watcher.add(live);
  await hearsNewFile(`${live}/f`);
  await Promise.all(adds);
  await watcher.sync();
  assert.deepEqual(watcher.watched(), [live]);
  assert.ok(fs.readdirSync('/proc/self/task').length < threadsBefore + 10);
  await watcher.close();
  assert.equal(kernelWatches(), 0);
});

test(
  'a mount that hangs inside a tree is reported, and scanned once it answers',
  LIMIT,
  async (t) => {
    const { dead, live, hang, revive } = await makeBed(t);
    fs.mkdirSync(`${live}/m`);
    const { watcher, heard, hearsNewFile } = await observe(t, [], { timeoutMs: 2000 });
    await watcher.add(live, { timeoutMs: Infinity });
    const reported = once(watcher, 'error');
    await hang();
    execFileSync('mount', ['-n', '--no-canonicalize', '--bind', dead, `${live}/m`]);
    const [error] = await reported;
    assert.deepEqual([error.code, error.path], ['ERR_TIMEOUT', `${live}/m`]);
    await hearsNewFile(`${live}/f`);
    await assert.rejects(watcher.sync(), { code: 'ERR_TIMEOUT' });
    revive();
    await watcher.sync({ timeoutMs: Infinity });
    assert.ok(heard.has(`create ${live}/m/d39`));
  },
);

test('trying a dead mount again and again piles up no threads or instances', LIMIT, async (t) => {
  const { tree, dead, live, hang, revive } = await makeBed(t);
  await hang();
  const refused = (path) => watch(path, { timeoutMs: 1500 }).then(assert.fail, (error) => error);
  while (!/have not returned/.test((await refused(tree)).message)) {
    await Promise.all([tree, tree, dead, dead].map(refused));
  }
  // No short limit, which could run out before the refusal comes.
  await assert.rejects(watch(`${dead}/d1`), { message: /have not returned/ });
  const isInotify = (fd) => {
    const link = `/proc/self/fd/${fd}`;
    return (
      fs.lstatSync(link, { throwIfNoEntry: false }) && fs.readlinkSync(link).includes('inotify')
    );
  };
  assert.deepEqual(fs.readdirSync('/proc/self/fd').filter(isInotify), []);
  await (await observe(t, live)).hearsNewFile(`${live}/f`);

  revive();
  let watcher;
  while (!watcher) watcher = await watch(tree).catch(() => sleep(100));
  assert.equal(watcher.watched().length, 42);
  await watcher.close();
});

test('a polled mount that hangs holds up no event, and is caught up with', LIMIT, async (t) => {
  const { tree, dead, hang, revive } = await makeBed(t);
  const { watcher, heard, hearsNewFile } = await observe(t, [], {
    poll: 'auto',
    pollMs: 100,
    timeoutMs: 2000,
  });
  await watcher.add(tree, { timeoutMs: Infinity });
  const reported = once(watcher, 'error');
  await hang();
  fs.writeFileSync(`${tree}/../source/d0/behind`, '');
  const [error] = await reported;
  assert.deepEqual([error.code, error.path], ['ERR_TIMEOUT', dead]);
  await hearsNewFile(`${tree}/f`);
  revive();
  await until(() => heard.has(`create ${dead}/d0/behind`));
  assert.deepEqual(
    [...heard].filter((line) => line.startsWith('delete')),
    [],
  );
});

test('a process with a stuck scan exits by itself', LIMIT, async (t) => {
  const { tree, hang } = await makeBed(t);
  await hang();
  const script = `import { watch } from 'hoststate/watch';
    await watch('${tree}', { timeoutMs: 1500 }).catch(({ code }) => console.log(code));`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', script]);
  const [said, exit] = await Promise.all([once(child.stdout, 'data'), once(child, 'exit')]);
  assert.deepEqual([String(said), exit], ['ERR_TIMEOUT\n', [0, null]]);
});

test('a log on a dead mount holds up neither the other logs nor close()', LIMIT, async (t) => {
  const { tree, dead, live, hang, revive } = await makeBed(t);
  const source = `${tree}/../source/log`;
  for (const path of [source, `${live}/log`]) fs.writeFileSync(path, '');
  const lines = await tail([`${dead}/log`, `${live}/log`], { timeoutMs: 5000, pollMs: 100 });
  t.after(() => lines.close());
  const [heard, errors] = [[], []];
  lines.on('lines', (batch) => heard.push(...batch.map(({ line }) => line)));
  lines.on('error', ({ code }) => errors.push(code));
  // The rotated file has a writer, so it is read again and again.
  const writer = fs.openSync(`${dead}/log`, 'a');
  fs.writeSync(writer, 'before\n');
  await until(() => heard.length === 1);
  fs.renameSync(`${dead}/log`, `${dead}/log.1`);
  fs.writeFileSync(`${dead}/log`, 'new\n');
  await until(() => heard.length === 2);

  await hang();
  await until(() => errors.includes('ERR_TIMEOUT'));
  await fs.promises.appendFile(`${live}/log`, 'live\n');
  await until(() => heard.length === 3);
  fs.appendFileSync(source, 'after\n');
  revive();
  await until(() => heard.length === 4);
  assert.deepEqual(heard, ['before', 'new', 'live', 'after']);

  await hang();
  await lines.close();
  revive();
  fs.closeSync(writer);
});

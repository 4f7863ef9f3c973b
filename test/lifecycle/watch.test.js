import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { changesSince, watch, watchChanges, writeSnapshot } from 'hoststate/watch';
import { expect, onTestFinished, test } from 'vitest';
import { projectRoot, scratch, sh } from '../beds/kernel.js';
import { kernelWatches } from '../kernel/watch/disk.js';
import { until } from '../kernel/watch/support.js';

const libraryUrl = new URL('../../lib/watch.js', import.meta.url).href;

/** The status files of the addon's threads. */
function ourThreads() {
  return fs.readdirSync('/proc/self/task').flatMap((task) => {
    try {
      const status = fs.readFileSync(`/proc/self/task/${task}/status`, 'utf8');
      return /^Name:\s+hoststate/.test(status) ? status : [];
    } catch {
      return [];
    }
  });
}

const resources = () => ({
  fds: fs.readdirSync('/proc/self/fd').length,
  threads: ourThreads().length,
  watches: kernelWatches(),
});

function runScript(body) {
  const script = `import fs from 'node:fs'; import { watch } from 'hoststate/watch'; ${body}`;
  const options = { cwd: projectRoot, encoding: 'utf8', timeout: 60_000 };
  return spawnSync(process.execPath, ['--input-type=module', '-e', script], options);
}

function startBurst(root) {
  const script = 'cd "$1"; while :; do mkdir -p d/{1..20}/e; : >d/1/f; mv d e; rm -r e; done';
  const writer = spawn('bash', ['-c', script, 'sh', root], { stdio: 'ignore' });
  onTestFinished(() => writer.kill('SIGKILL'));
}

test('10,000 open and close cycles leak no fd, thread or watch', async () => {
  const root = scratch();
  sh('mkdir -p "$1"/a/b', root);
  const before = resources();
  // The kernel takes milliseconds to close an instance, so many cycles run side by side.
  const cycles = async () => {
    for (let i = 0; i < 200; i++) await (await watch(root)).close();
  };
  await Promise.all(Array.from({ length: 50 }, cycles));
  expect(resources()).toMatchObject({ fds: before.fds, watches: 0 });
  await until(resources).toEqual(before);
});

test('workers that are terminated mid-burst leak nothing', async () => {
  const root = scratch();
  for (let i = 0; i < 600; i++) fs.mkdirSync(`${root}/still/${i % 30}/${i}`, { recursive: true });
  startBurst(root);
  const before = resources();
  const source = `
    const { parentPort, workerData: { root, round } } = require('node:worker_threads');
    import(${JSON.stringify(libraryUrl)}).then(async ({ watch }) => {
      const arming = watch(root, round % 2 ? { ignore: /never/ } : {});
      if (round % 3 === 0) parentPort.postMessage('arming');
      (await arming).on('events', () => parentPort.postMessage('busy'));
    });`;
  for (let round = 0; round < 30; round++) {
    const worker = new Worker(source, { eval: true, execArgv: [], workerData: { root, round } });
    await once(worker, 'message');
    await worker.terminate();
  }
  await until(resources).toEqual(before);
  expect(before.threads).toBe(0);
});

test('watchers of changes leak nothing, whether closed, refused or ended with their worker', async () => {
  const [root, snapshot] = [scratch(), `${scratch()}/snapshot`];
  for (let i = 0; i < 100; i++) fs.mkdirSync(`${root}/still/${i % 10}/${i}`, { recursive: true });
  startBurst(root);
  const before = resources();
  const source = `
    const { parentPort, workerData: { root, round, snapshot } } = require('node:worker_threads');
    import(${JSON.stringify(libraryUrl)}).then(async ({ watchChanges }) => {
      const opening = watchChanges(root, { snapshot, ignore: round % 2 ? /never/ : [] });
      if (round % 3 === 0) setTimeout(() => parentPort.postMessage('opening'), round);
      (await opening).on('changes', () => parentPort.postMessage('busy'));
    });`;
  for (let round = 0; round < 9; round++) {
    const worker = new Worker(source, {
      eval: true,
      execArgv: [],
      workerData: { root, round, snapshot },
    });
    await once(worker, 'message');
    await worker.terminate();
    // Its watcher ends on a thread of its own, and has the snapshot's lock until then.
    await until(resources).toEqual(before);
    await (await watchChanges(root, { snapshot })).close();
    await expect(watchChanges([root, `${root}/absent`], { snapshot })).rejects.toThrow('absent');
    await writeSnapshot(root, snapshot);
    await changesSince(root, snapshot);
  }
  await until(resources).toEqual(before);
});

test.each([watch, watchChanges])(
  'an idle watcher never wakes, and holds nothing on the mount: %#',
  async (open) => {
    const root = scratch();
    sh('cd "$1"; mkdir m; mount -n -t tmpfs t m; mkdir -p m/{1..20}/{1..20}', root);
    const watcher = await open(`${root}/m`);
    onTestFinished(() => watcher.close());
    const switches = () => ourThreads().map((status) => status.match(/^voluntary.*/m)[0]);
    const staysAsleep = async () => {
      const before = switches();
      await sleep(1000);
      // One that waits for a core makes no switch either, and may have a directory open.
      const areAsleep = ourThreads().every((status) => /^State:\s+S/m.test(status));
      return areAsleep && String(before) === String(switches());
    };
    await until(staysAsleep).toBe(true);
    expect(spawnSync('umount', ['-n', `${root}/m`]).status).toBe(0);
  },
);

test('an open watcher keeps the process alive, and a closed or refused one does not', () => {
  const root = scratch();
  const { status, stdout } = runScript(`
    await watch('${root}/absent').catch(() => {});
    const watcher = await watch('${root}');
    watcher.on('events', () => watcher.close()).on('close', () => console.log('closed'));
    setTimeout(() => fs.mkdirSync('${root}/d'), 100).unref();`);
  expect({ status, stdout }).toEqual({ status: 0, stdout: 'closed\n' });
});

test('process.exit mid-burst is clean', () => {
  const root = scratch();
  startBurst(root);
  const script = `(await watch('${root}')).on('events', () => process.exit(7));`;
  expect(runScript(script)).toMatchObject({ status: 7, stderr: '' });
});

test('a listener that throws is an uncaught exception, and the watcher goes on', () => {
  const root = scratch();
  const { status, stdout } = runScript(`
    process.on('uncaughtException', (error) => console.log(error.message));
    const watcher = await watch('${root}', { ignore: /never/ });
    watcher.on('events', ([{ path }]) => { throw new Error(path.at(-1)); });
    for (const name of 'ab') { fs.mkdirSync('${root}/' + name); await watcher.sync(); }
    await watcher.close();`);
  expect({ status, stdout }).toEqual({ status: 0, stdout: 'a\nb\n' });
});

test('importing loads neither the addon nor picomatch', () => {
  const { stdout } = runScript(`
    const { cache } = process.getBuiltinModule('node:module').createRequire(process.cwd() + '/');
    console.log(Object.keys(cache));`);
  expect(stdout).toBe('[]\n');
});

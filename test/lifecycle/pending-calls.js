// Keeps every kind of call pending, in rounds that are cut short.
//   pending-calls.js workers DIRECTORY ROUNDS   ends a Worker each round, by terminate or exit
//   pending-calls.js exit DIRECTORY ROUND       ends this process
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { apply, directory, file, keep, mounted, unmounted } from 'hoststate';
import {
  canMount,
  findHolders,
  mount,
  probe,
  remount,
  unmount,
  watchMounts,
} from 'hoststate/mount';
import { connect } from 'hoststate/systemd';
import { watch } from 'hoststate/watch';

function startCalls(root, round, onProgress) {
  const [target, view, tree] = ['m', 'view', 'tree'].map((name) => `${root}/${name}`);
  for (const path of [target, view, tree]) mkdirSync(path, { recursive: true });
  const run = (...states) => apply(states, { fstab: `${root}/fstab`, runDir: `${root}/run` });
  const tmpfs = { target, source: 'a', fstype: 'tmpfs' };
  const kinds = [
    () => mount(tmpfs).then(() => unmount(target, { lazy: true })),
    () => mount({ ...tmpfs, options: 'bogus' }),
    () => mount({ source: 'LABEL=none-such', target }),
    () => mount({ source: '127.0.0.1:/none', target, fstype: 'nfs', options: 'retry=0' }),
    () => remount(root, 'bind,nodev'),
    () => findHolders(root),
    () => probe(root),
    () => canMount('tmpfs'),
    () => connect({ scope: 'user' }),
    () => watchMounts().then((watcher) => watcher.close()),
    () => watch(tree).then((watcher) => watcher.sync().then(() => watcher.close())),
    () =>
      run(
        directory({ path: tree, user: 'root', mode: 0o700 + (round % 2), recurse: { mode: true } }),
      ),
    () => run(file({ path: `${tree}/file`, contents: `${Math.random()}` })),
    async () => {
      for (const source of [tree, target])
        await run(
          mounted({
            target: view,
            source,
            options: 'bind,ro',
            replace: true,
            lazy: true,
            persist: true,
          }),
        );
      await run(unmounted({ target: view, lazy: true, persist: true }));
    },
    () => keep([directory({ path: `${tree}/kept` })]).then((keeper) => keeper.close()),
  ];
  // The end comes after a number of completions that differs each round.
  // It waits for each kind to have ended once: Node leaks the fd of a module that a dying Worker imports.
  let left = round % 40;
  const loading = new Set(kinds);
  for (const kind of kinds) {
    const again = () => {
      loading.delete(kind);
      if (loading.size === 0 && left-- === 0) onProgress();
      // Some kinds end without a turn of the event loop, and would starve the others.
      setImmediate(start);
    };
    const start = () => kind().then(again, again);
    start();
  }
}

/** What each fd is open on, and each thread's name. */
function census() {
  const list = (folder, describe) =>
    readdirSync(folder).flatMap((id) => {
      try {
        return describe(`${folder}/${id}`);
      } catch {
        return [];
      }
    });
  return [
    ...list('/proc/self/fd', (path) => readlinkSync(path)),
    ...list('/proc/self/task', (path) => `thread ${readFileSync(`${path}/comm`, 'utf8').trim()}`),
  ];
}

async function inWorkers(root, rounds) {
  let baseline;
  for (let round = 0; round < rounds; round++) {
    const worker = new Worker(new URL(import.meta.url), { workerData: { root, round } });
    worker.on('message', () => worker.terminate());
    await once(worker, 'exit');
    if (round > 0) continue;
    await sleep(1000);
    baseline = census();
  }
  const leaked = () => {
    const known = [...baseline];
    return census().filter(
      (name) => !known.includes(name) || !known.splice(known.indexOf(name), 1),
    );
  };
  for (let wait = 0; wait < 300 && leaked().length > 0; wait++) await sleep(100);
  console.log(JSON.stringify({ rounds, leaked: leaked() }));
}

if (isMainThread) {
  const [mode, root, number] = process.argv.slice(2);
  if (mode === 'workers') await inWorkers(root, Number(number));
  else startCalls(root, Number(number), () => process.exit(42));
} else {
  const { root, round } = workerData;
  startCalls(root, round, () => (round % 3 === 0 ? process.exit() : parentPort.postMessage('now')));
}

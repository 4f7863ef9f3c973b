// hoststate/chokidar and hoststate/parcel-watcher. test/package/drop-ins.test.js has them under real tools.
import { once } from 'node:events';
import fs from 'node:fs';
import { watch } from 'hoststate/chokidar';
import parcel from 'hoststate/parcel-watcher';
import { expect, onTestFinished, test } from 'vitest';
import { openPaths, scratch, sh } from '../beds/kernel.js';
import { until } from './watch/support.js';

test("chokidar's events, for a directory that is renamed", async () => {
  const cwd = scratch();
  sh('cd "$1"; mkdir d; touch d/f skipped', cwd);
  const heard = [];
  const watcher = watch('.', { cwd, ignored: 'skipped' }).on('all', (event, path) =>
    heard.push(`${event} ${path}`),
  );
  onTestFinished(() => watcher.close());
  await once(watcher, 'ready');
  expect(heard.splice(0)).toEqual(['addDir ', 'addDir d', 'add d/f']);
  sh('cd "$1"; mv d e', cwd);
  await until(() => heard.toSorted()).toEqual(['add e/f', 'addDir e', 'unlink d/f', 'unlinkDir d']);
});

/** Resolves at `ready`. `hears` waits for exactly these events, in any order, and forgets them. */
async function start(paths, options) {
  const heard = [];
  const watcher = watch(paths, options).on('all', (event, path) => heard.push(`${event} ${path}`));
  onTestFinished(() => watcher.close());
  await once(watcher, 'ready');
  const hears = async (...wanted) => {
    await until(() => heard.toSorted()).toEqual(wanted.toSorted());
    heard.length = 0;
  };
  return { watcher, hears, run: (script) => sh(`cd "$1"; ${script}`, options.cwd) };
}

const inotifyInstances = () => openPaths().filter((path) => path === 'anon_inode:inotify').length;

test('100 paths share one inotify instance and a few threads', async () => {
  const cwd = scratch();
  sh('cd "$1"; mkdir {0..99}', cwd);
  const threads = () => fs.readdirSync('/proc/self/task').length;
  const before = [inotifyInstances(), threads()];
  const { watcher, hears, run } = await start(fs.readdirSync(cwd), { cwd, ignoreInitial: true });
  expect(inotifyInstances() - before[0]).toBe(1);
  expect(threads() - before[1]).toBeLessThan(20);
  watcher.unwatch('7');
  run('touch 7/f 99/f');
  await hears('add 99/f');
});

test('paths that overlap are reported once, in whichever order they come', async () => {
  const cwd = scratch();
  sh('cd "$1"; mkdir -p a/b/c; touch a/b/c/f', cwd);
  const { watcher, hears, run } = await start(['a/b/c', 'a/b', 'a/b/c/f'], { cwd });
  await hears('addDir a/b', 'addDir a/b/c', 'add a/b/c/f');
  watcher.add('a');
  await hears('addDir a');
  // By rename, since the steps of a slow write are each a change.
  run('echo >f; touch last; mv f a/b/c; mv last a');
  await hears('change a/b/c/f', 'add a/last');
});

test('stats are those of fs', async () => {
  const path = `${scratch()}/f`;
  fs.writeFileSync(path, 'abc');
  const watcher = watch(path);
  onTestFinished(() => watcher.close());
  const [, stats] = await once(watcher, 'add');
  const pick = (one) => [one.isFile(), one.size, one.mtime, one.atime, one.nlink, one.dev];
  expect(pick(stats)).toEqual(pick(fs.statSync(path)));
});

test("version 3's globs choose and ignore paths", async () => {
  const cwd = scratch();
  sh(
    'cd "$1"; mkdir -p s/d s/node_modules; touch s/{a.js,b.css,x.js,d/c.js,node_modules/m.js}',
    cwd,
  );
  const options = { cwd, ignored: '**/node_modules/**' };
  const { watcher, hears, run } = await start(['s/**/*.js', '!s/x.js'], options);
  await hears('add s/a.js', 'add s/d/c.js');
  watcher.add('s/*.css');
  await hears('add s/b.css');
  run('mkdir s/e; touch s/e/{f.js,g.css}');
  await hears('add s/e/f.js');
});

test('`ignored` sees a path as it was given', async () => {
  const hidden = `${scratch()}/.hidden`;
  sh('mkdir -p "$1"/s; touch "$1"/s/{a,.b}', hidden);
  const before = process.cwd();
  process.chdir(hidden);
  onTestFinished(() => process.chdir(before));
  await (await start('s', { ignored: /(^|\/)\./ })).hears('addDir s', 'add s/a');
});

test('awaitWriteFinish gives one event for a file that stays open', async () => {
  const cwd = scratch();
  const options = { cwd, ignoreInitial: true, awaitWriteFinish: { stabilityThreshold: 100 } };
  const { hears } = await start('.', options);
  const fd = fs.openSync(`${cwd}/log`, 'w');
  onTestFinished(() => fs.closeSync(fd));
  fs.writeSync(fd, 'line');
  await hears('add log');
});

test("@parcel/watcher's subscriptions and snapshots", async () => {
  const [root, snapshot] = [scratch(), `${scratch()}/snapshot`];
  sh('touch "$1"/a', root);
  await parcel.writeSnapshot(root, snapshot);
  const heard = [];
  const subscription = await parcel.subscribe(root, (_, events) => heard.push(...events));
  onTestFinished(() => subscription.unsubscribe());
  sh('cd "$1"; mv a b', root);
  const wanted = [
    { type: 'delete', path: `${root}/a` },
    { type: 'create', path: `${root}/b` },
  ];
  await until(() => heard).toEqual(wanted);
  expect(await parcel.getEventsSince(root, snapshot)).toEqual(wanted);
});

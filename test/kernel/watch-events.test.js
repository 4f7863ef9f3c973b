import fs from 'node:fs';
import { pathToBytes, watch } from 'hoststate/watch';
import { expect, test } from 'vitest';
import { scratch, sh } from '../beds/kernel.js';
import { kernelWatches, listTree } from './watch/disk.js';
import { observe, until } from './watch/support.js';

test('reports the life of a file as the kernel tells it', async () => {
  const root = scratch();
  const { take, events, watcher } = await observe(root);
  fs.writeFileSync(`${root}/a`, 'x');
  await watcher.sync();
  expect(events[0]).toStrictEqual({ type: 'create', path: `${root}/a`, isDirectory: false });
  fs.chmodSync(`${root}/a`, 0o600);
  fs.renameSync(`${root}/a`, `${root}/b`);
  fs.unlinkSync(`${root}/b`);
  expect(await take()).toEqual([
    'create a',
    'modify a',
    'close_write a',
    'attrib a',
    'moved_from a >b',
    'moved_to b <a',
    'delete b',
  ]);
});

test('salt#53290: with only close_write, a new directory is watched and its file reported', async () => {
  const root = scratch();
  const { take, watched } = await observe(root, root, { events: ['close_write'] });
  fs.mkdirSync(`${root}/new`);
  expect(await take()).toEqual([]);
  expect(watched()).toEqual(['.', 'new']);
  fs.copyFileSync('/etc/passwd', `${root}/new/f`);
  expect(await take()).toEqual(['close_write new/f']);
});

test('mkdir -p and an immediate copy is reported 1,000 times of 1,000', async () => {
  const root = scratch();
  const { events } = await observe(root, root, { events: ['close_write'] });
  for (let i = 0; i < 1000; i++) {
    fs.mkdirSync(`${root}/a${i}/b/c`, { recursive: true });
    fs.copyFileSync('/etc/passwd', `${root}/a${i}/b/c/f`);
    if (i % 3 === 0) await new Promise((resolve) => setTimeout(resolve));
  }
  const files = listTree(root).filter((path) => path.endsWith('/f'));
  expect(files).toHaveLength(1000);
  await until(() => [...new Set(events.map(({ path }) => path))].sort()).toEqual(files);
});

test('parcel#97: a later write below mkdir -p is reported', async () => {
  const root = scratch();
  const { take } = await observe(root);
  fs.mkdirSync(`${root}/p/q/r`, { recursive: true });
  await take();
  fs.writeFileSync(`${root}/p/q/r/f`, 'x');
  expect(await take()).toEqual(['create p/q/r/f', 'modify p/q/r/f', 'close_write p/q/r/f']);
});

test('a new directory is in watched() when its event arrives', async () => {
  const root = scratch();
  const { watcher } = await observe(root);
  const seen = new Promise((resolve) => watcher.once('events', () => resolve(watcher.watched())));
  fs.mkdirSync(`${root}/d`);
  expect(await seen).toContain(`${root}/d`);
});

test('e-dant#109: a renamed directory is one move, and later events use the new name', async () => {
  const root = scratch();
  sh('mkdir -p "$1"/old/deep && touch "$1"/old/deep/g', root);
  const { take, watched } = await observe(root);
  fs.renameSync(`${root}/old`, `${root}/new`);
  fs.writeFileSync(`${root}/new/deep/f`, '');
  expect(await take()).toEqual([
    'moved_from old/ >new',
    'moved_to new/ <old',
    'create new/deep/f',
    'close_write new/deep/f',
  ]);
  expect(watched()).toEqual(['.', 'new', 'new/deep']);
});

test('moves stay paired across reads', async () => {
  const root = scratch();
  const name = (i) => `${root}/${'n'.repeat(i % 200)}${i}`;
  fs.writeFileSync(name(0), '');
  const { watcher, events } = await observe(root, root, { events: ['moved_to'] });
  for (let i = 0; i < 5000; i++) fs.renameSync(name(i), name(i + 1));
  await watcher.sync();
  expect(events).toHaveLength(5000);
  // A mover that is preempted between the halves of one rename splits that one.
  expect(events.filter(({ from }, i) => from === name(i)).length).toBeGreaterThan(4980);
});

test('a tree that moves in is scanned, and one that moves out releases its watches', async () => {
  const base = scratch();
  sh('cd "$1"; mkdir -p root tree/sub; echo x >tree/sub/f; ln -s f tree/sub/link', base);
  const { take } = await observe(`${base}/root`);
  fs.renameSync(`${base}/tree`, `${base}/root/tree`);
  expect((await take()).sort()).toEqual([
    'close_write tree/sub/f *',
    'create tree/sub/ *',
    'create tree/sub/f *',
    'create tree/sub/link *',
    'modify tree/sub/f *',
    'moved_to tree/',
  ]);
  expect(kernelWatches()).toBe(3);
  fs.renameSync(`${base}/root/tree`, `${base}/tree`);
  fs.writeFileSync(`${base}/tree/sub/g`, '');
  expect(await take()).toEqual(['moved_from tree/']);
  expect(kernelWatches()).toBe(1);
});

test('a file that moves in gets the close_write that could not be seen', async () => {
  const base = scratch();
  sh('cd "$1"; mkdir root; echo x >f; ln -s f link', base);
  const { take } = await observe(`${base}/root`);
  fs.renameSync(`${base}/f`, `${base}/root/f`);
  expect(await take()).toEqual(['moved_to f', 'close_write f *']);
  fs.renameSync(`${base}/link`, `${base}/root/link`);
  expect(await take()).toEqual(['moved_to link']);
});

test('symlinks below a root are reported, not followed', async () => {
  const base = scratch();
  sh('cd "$1"; mkdir root other; ln -s ../other root/before', base);
  const { take, watched } = await observe(`${base}/root`);
  sh('cd "$1"; ln -s ../other root/after; touch other/f', base);
  expect(await take()).toEqual(['create after']);
  expect(watched()).toEqual(['.']);
});

test('odd names round-trip', async () => {
  const root = scratch();
  const names = ['new\nline', '\x01\x1b[2J', 'caf\udce9', '\udcff\udcfe', 'é😀', 'x'.repeat(255)];
  fs.mkdirSync(pathToBytes(`${root}/\udc80`));
  const { take } = await observe(root, root, { events: ['create'] });
  for (const name of names) fs.writeFileSync(pathToBytes(`${root}/\udc80/${name}`), '');
  expect(await take()).toEqual(names.map((name) => `create \udc80/${name}`));
});

test('a tree deeper than PATH_MAX is watched', async () => {
  const root = scratch();
  const descend = 'cd "$1"; for i in $(seq 40); do mkdir -p "$2"; cd "$2"; done; ';
  sh(descend, root, 'd'.repeat(200));
  const { take } = await observe(root, root, { events: ['close_write'] });
  sh(`${descend} mkdir e; echo x >e/f`, root, 'd'.repeat(200));
  expect((await take())[0]).toContain(`${`${'d'.repeat(200)}/`.repeat(40)}e/f`);
});

test('initial reports what is there, also to a consumer that comes late', async () => {
  const root = scratch();
  sh('mkdir "$1"/d && touch "$1"/d/f', root);
  const watcher = await watch(root, { initial: true, events: ['create'] });
  await watcher.sync();
  const { value } = await watcher[Symbol.asyncIterator]().next();
  await watcher.close();
  expect(value).toEqual([
    { type: 'create', path: `${root}/d`, isDirectory: true, synthetic: true },
    { type: 'create', path: `${root}/d/f`, isDirectory: false, synthetic: true },
  ]);
});

test('without autoAdd, only the directories that were there are watched', async () => {
  const root = scratch();
  fs.mkdirSync(`${root}/old`);
  const { take, watched } = await observe(root, root, { autoAdd: false, events: ['create'] });
  sh('cd "$1"; mv old kept; mkdir new; touch new/f kept/f', root);
  expect(await take()).toEqual(['create new/', 'create kept/f']);
  expect(watched()).toEqual(['.', 'kept']);
});

test('coalesceMs keeps the last event of each type and path', async () => {
  const root = scratch();
  const { take } = await observe(root, root, { coalesceMs: 600_000 });
  for (let i = 0; i < 100; i++) fs.appendFileSync(`${root}/f`, 'x');
  expect(await take()).toEqual(['create f', 'modify f', 'close_write f']);
});

test('coalesced events come by themselves', async () => {
  const root = scratch();
  const { lines } = await observe(root, root, { coalesceMs: 20 });
  fs.mkdirSync(`${root}/d`);
  await until(lines).toEqual(['create d/']);
});

test('a loop can sync inside its body, and ends when the signal aborts', async () => {
  const root = scratch();
  const controller = new AbortController();
  const watcher = await watch(root, { signal: controller.signal, events: ['create'] });
  fs.mkdirSync(`${root}/0`);
  const seen = [];
  for await (const batch of watcher) {
    seen.push(...batch.map(({ path }) => path));
    if (seen.length === 1) fs.mkdirSync(`${root}/1`);
    await watcher.sync();
    if (seen.length === 2) controller.abort();
  }
  expect(seen).toEqual([`${root}/0`, `${root}/1`]);
  await watcher[Symbol.asyncDispose]();
  expect([kernelWatches(), watcher.watched()]).toEqual([0, []]);
  await expect(watcher.sync()).rejects.toMatchObject({ code: 'ERR_WATCHER_CLOSED' });
});

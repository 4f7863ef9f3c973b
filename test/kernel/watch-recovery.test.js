import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { watch } from 'hoststate/watch';
import { expect, onTestFinished, test } from 'vitest';
import { MAX_HELD_EVENTS } from '../../src/watch/watcher.js';
import { scratch, sh } from '../beds/kernel.js';
import { flood, kernelWatches, listTree, queueLimit } from './watch/disk.js';
import { describe, freeze, letStampsAge, observe, startCommand, until } from './watch/support.js';

function makeDirectories(root, count) {
  for (let i = 0; i < count; i++) fs.mkdirSync(`${root}/g${i % 50}/d${i}`, { recursive: true });
}

function afterOverflow(events, root) {
  const start = events.findIndex(({ type }) => type === 'overflow');
  expect(events[start]).toEqual({ type: 'overflow', path: root, isDirectory: true });
  const lines = events.slice(start + 1).map((event) => describe(event, root));
  return lines.filter((line) => !line.includes('noise')).sort();
}

test('watchdog#654: an overflow is followed by the difference, not by the whole tree', async () => {
  const root = scratch();
  sh('cd "$1"; mkdir same gone swapped; touch same/f gone/f swapped/f written kind', root);
  await letStampsAge();
  const { child, finish, events } = await startCommand([root]);
  await freeze(child);
  flood(root);
  sh(
    'cd "$1"; rm -r gone kind swapped; mkdir kind new swapped; echo x >written; touch new/f',
    root,
  );
  child.kill('SIGCONT');
  await until(() => events().some(({ path }) => path === `${root}/new/f`)).toBe(true);
  await until(() => kernelWatches(child.pid)).toBe(5);
  expect(afterOverflow(await finish(), root)).toEqual([
    'close_write new/f *',
    'close_write written *',
    'create kind/ *',
    'create new/ *',
    'create new/f *',
    'create swapped/ *',
    'delete gone/ *',
    'delete kind *',
    'delete swapped/ *',
    'modify new/f *',
    'modify written *',
  ]);
});

test('a file that was written long before, and closed during an overflow, gets its close_write', async () => {
  const root = scratch();
  const { child, finish, events } = await startCommand([root, '--events', 'close_write,create']);
  const fd = fs.openSync(`${root}/slow`, 'w');
  fs.writeSync(fd, 'x');
  await letStampsAge();
  fs.mkdirSync(`${root}/marker`);
  await until(() => events().length).toBe(2);
  await freeze(child);
  flood(root);
  fs.closeSync(fd);
  child.kill('SIGCONT');
  expect(afterOverflow(await finish(), root)).toEqual(['close_write slow *']);
});

test('a move out of an unarmed directory that the kernel merges away gets its close_write', async () => {
  const root = scratch();
  fs.writeFileSync(`${root}/a`, 'old');
  const { child, finish } = await startCommand([root, '--events', 'close_write']);
  await freeze(child);
  sh('cd "$1"; mkdir new; echo x >new/f; mv a b; mv new/f b', root);
  child.kill('SIGCONT');
  expect((await finish()).map((event) => describe(event, root))).toEqual(['close_write b *']);
});

test('tgrep#151: with open and access asked for, our own scans cause no overflow', async () => {
  const root = scratch();
  makeDirectories(root, queueLimit / 2);
  const { child, finish, events } = await startCommand([
    root,
    '--events',
    'open,access,close_nowrite',
  ]);
  await freeze(child);
  flood(root);
  child.kill('SIGCONT');
  await until(() => events().at(-1)?.type).toBe('overflow');
  fs.readFileSync(`${root}/noise0`);
  const lines = (await finish()).map((event) => describe(event, root));
  expect(lines.filter((line) => !line.includes('noise'))).toEqual(['overflow ./']);
  expect(lines.at(-1)).toBe('close_nowrite noise0');
});

test('the queue is drained while JS is busy', async () => {
  const root = scratch();
  const { watcher, events } = await observe(root, root, { events: ['create'] });
  // Blocks JS until the watcher's thread has read this far.
  const makeAndBlock = (path) => {
    fs.mkdirSync(path);
    const isWatched = () => watcher.watched().includes(path);
    for (const end = Date.now() + 60_000; !isWatched() && Date.now() < end; )
      spawnSync('sleep', ['0.01']);
    expect(isWatched()).toBe(true);
  };
  for (let i = 0; i < queueLimit * 2; i++) {
    if (i % 4096 === 0) makeAndBlock(`${root}/${i}`);
    else fs.symlinkSync('x', `${root}/${i}`);
  }
  await watcher.sync();
  expect(events.filter(({ synthetic, type }) => synthetic || type !== 'create')).toEqual([]);
  expect(events).toHaveLength(queueLimit * 2);
});

test('a consumer that takes nothing costs bounded memory, and then gets the difference', async () => {
  const root = scratch();
  const watcher = await watch(root);
  onTestFinished(() => watcher.close());
  const loop = watcher[Symbol.asyncIterator]();
  sh('touch "$1"/a "$1"/b', root);
  for (let i = 0; i < MAX_HELD_EVENTS * 3; i++) {
    fs.utimesSync(`${root}/${'ab'[i % 2]}`, i, i);
    // No event is lost until the limit is reached. Past it, a sync would make the watcher read on.
    if (i % 4000 === 0) await (i <= MAX_HELD_EVENTS ? watcher.sync() : sleep(10));
  }
  fs.writeFileSync(`${root}/late`, 'x');
  const lines = [];
  while (!lines.includes('close_write late *')) {
    for (const event of (await loop.next()).value) lines.push(describe(event, root));
  }
  expect(lines).toContain('overflow ./');
  expect(lines.length).toBeLessThan(MAX_HELD_EVENTS * 2);
});

test('node#52018: deleting while the watcher arms is no error', async () => {
  const base = scratch();
  for (let round = 0; round < 5; round++) {
    const root = `${base}/${round}`;
    makeDirectories(root, 3000);
    const remover = spawn('find', [root, '-mindepth', '1', '-name', '[gd]*', '-delete']);
    const removed = once(remover, 'exit');
    await sleep(round * 4);
    const { watcher, errors, watched } = await observe(root);
    await removed;
    await watcher.sync();
    expect([errors, listTree(root), watched(), kernelWatches()]).toEqual([[], [], ['.'], 1]);
    await watcher.close();
  }
});

test('parcel#253: events go on while signals keep arriving', async () => {
  const root = scratch();
  const { take } = await observe(root, root, { events: ['create'] });
  const names = Array.from({ length: 100 }, (_, i) => `f${i}`);
  await Promise.all(names.map((name) => promisify(execFile)('touch', [`${root}/${name}`])));
  expect((await take()).sort()).toEqual(names.map((name) => `create ${name}`).sort());
});

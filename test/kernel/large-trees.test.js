// Trees that are large enough to be walked on several threads.
import * as fs from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { absent, apply, directory, file, openHost } from 'hoststate';
import { expect, test } from 'vitest';
import { openPaths, sh } from '../beds/kernel.js';
import { holdOpen, site } from '../beds/mounts.js';

/** Wide, flat and deep parts. Gives the number of entries below `top`. */
function plant(top) {
  const fill = (path, count) => {
    fs.mkdirSync(path, { recursive: true });
    for (let i = 0; i < count; i++) fs.writeFileSync(`${path}/f${i}`, '');
  };
  for (let i = 0; i < 60; i++) fill(`${top}/wide/${i % 7}/${i}`, i);
  for (let i = 1; i <= 40; i++) fill(top + '/deep'.repeat(i), 20);
  fill(`${top}/flat`, 1500);
  return count(top);
}

const count = (top, tests = '') => Number(sh(`find "$1" -mindepth 1 ${tests} | wc -l`, top));

test('recurse counts and mends each entry once, and spares what others manage', async () => {
  const { root, one, run } = site();
  const path = `${root}/t`;
  const entries = plant(path);
  sh('cd "$1"; touch outside; ln -s ../../outside t/flat/link', root);
  const owned = directory({ path, user: 7, recurse: { user: true } });
  expect((await one(owned)).changes).toContainEqual(
    expect.objectContaining({ from: `${entries} differing, such as ${path}/deep` }),
  );
  expect([count(path, '-uid 7'), fs.statSync(`${root}/outside`).uid]).toEqual([entries, 0]);

  const states = [
    directory({ path, user: 8, recurse: { user: true } }),
    directory({ path: `${path}/wide`, user: 9, recurse: { user: true } }),
    file({ path: `${path}/flat/f700`, user: 10 }),
  ];
  expect((await run(states)).ok).toBe(true);
  const wide = count(`${path}/wide`) + 1;
  expect([8, 9, 10].map((uid) => count(path, `-uid ${uid}`))).toEqual([
    entries - wide - 1,
    wide,
    1,
  ]);
});

test('absent removes nothing while one file is written, and then all', async () => {
  const { root, one } = site();
  const path = `${root}/t`;
  const entries = plant(path);
  const writer = await holdOpen(`${path}/wide/3/59/f58`);
  const { status } = await one(absent({ path, recursive: true, timeoutMs: 1000 }));
  expect([status, count(path)]).toEqual(['failed', entries]);
  await writer.stop();
  expect((await one(absent({ path, recursive: true }))).status).toBe('changed');
  expect(fs.existsSync(path)).toBe(false);
});

test('a walk that fails leaves no fd open', async () => {
  const { root, one } = site();
  const path = `${root}/t`;
  plant(path);
  fs.mkdirSync(path + '/z'.repeat(300), { recursive: true });
  const entries = count(path);
  for (const state of [
    directory({ path, user: 7, recurse: { user: true } }),
    absent({ path, recursive: true }),
  ]) {
    expect((await one(state)).error.code).toBe('ELOOP');
    await expect.poll(() => openPaths().join(), { timeout: 30_000 }).not.toContain(path);
  }
  expect(count(path)).toBe(entries);
});

test("a tree in another root is walked there, and leaves that root's mount free", async () => {
  const root = site().dir('root');
  sh('mount -n -t tmpfs root "$1"', root);
  const entries = plant(`${root}/t`);
  const host = await openHost({ root });
  const recurse = { mode: true };
  expect((await apply([directory({ path: '/t', mode: 0o701, recurse })], { host })).ok).toBe(true);
  expect(count(`${root}/t`, '-perm 701')).toBe(entries);
  expect((await apply([absent({ path: '/t', recursive: true })], { host })).ok).toBe(true);
  await host.close();
  expect(sh('ls "$1"; umount -n "$1"', root)).toBe('');
});

const FILES = 10_000;
// Each thread may be between its check and its unlink.
const THREADS = 4;

/**
 * Removes `top`, and calls `interfere` once `folder` in it has begun to empty. That gives the path
 * of the folder afterwards. Resolves with how many files went after that.
 */
async function removedAfter(top, folder, interfere) {
  for (;;) {
    fs.mkdirSync(folder, { recursive: true });
    for (let i = 0; i < FILES; i++) fs.writeFileSync(`${folder}/${i}`, '');
    // On a tmpfs, a directory's size tells the number of its entries.
    const full = fs.statSync(folder).size;
    const size = () => fs.statSync(folder, { throwIfNoEntry: false })?.size ?? 0;
    const stop = new AbortController();
    const removal = apply([absent({ path: top, recursive: true })], { signal: stop.signal });
    while (size() > full * 0.9) await nextTurn();
    let [path, left] = [folder, 0];
    try {
      path = await interfere(stop, removal);
      left = fs.readdirSync(path).length;
    } catch (error) {
      if (error.code !== 'ENOENT') throw error;
    }
    await removal.catch(() => {});
    await expect.poll(() => openPaths().join(), { timeout: 30_000 }).not.toContain(path);
    // Otherwise the walk was too quick for this process.
    if (left > 0) return left - fs.readdirSync(path).length;
  }
}

test.for([1, 8])('absent stops in a directory that is moved out, at depth %i', async (levels) => {
  const { root } = site();
  const below = '/d'.repeat(levels - 1);
  const moveOut = () => {
    fs.rmSync(`${root}/saved`, { recursive: true, force: true });
    fs.renameSync(`${root}/t/d`, `${root}/saved`);
    return `${root}/saved${below}`;
  };
  expect(await removedAfter(`${root}/t`, `${root}/t/d${below}`, moveOut)).toBeLessThanOrEqual(
    THREADS,
  );
});

test('once an aborted run has ended, none of its threads goes on removing', async () => {
  const { root } = site();
  const abort = async (stop, removal) => {
    stop.abort();
    await removal.catch(() => {});
    return `${root}/t/d`;
  };
  expect(await removedAfter(`${root}/t`, `${root}/t/d`, abort)).toBeLessThanOrEqual(THREADS);
});

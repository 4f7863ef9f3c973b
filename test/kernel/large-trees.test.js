// Trees that are large enough to be walked on several threads.
import * as fs from 'node:fs';
import { absent, directory, file } from 'hoststate';
import { expect, test } from 'vitest';
import { sh } from '../beds/kernel.js';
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
    expect(sh(`ls -l /proc/${process.pid}/fd`)).not.toContain(path);
  }
  expect(count(path)).toBe(entries);
});

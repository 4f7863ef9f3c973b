// `add` and `remove` on `watchChanges`.
import { expect, test } from 'vitest';
import { scratch, sh } from '../beds/kernel.js';
import { kernelWatches } from './watch/disk.js';
import { observeChanges } from './watch/support.js';

const run = (root, script) => sh(`cd "$1"; ${script}`, root);

test('roots come and go, all of a call or none', async () => {
  const base = scratch();
  run(base, 'mkdir r s; : >s/old');
  const { take, watcher } = await observeChanges(base, {}, []);
  await watcher.add(`${base}/r`);
  await expect(watcher.add([`${base}/s`, `${base}/missing`])).rejects.toMatchObject({
    code: 'ENOENT',
  });
  run(base, ': >r/f; : >s/unseen');
  expect(await take()).toEqual(['added r/f']);
  await watcher.add(`${base}/s`);
  await watcher.remove(`${base}/r`);
  run(base, 'rm r/f s/old');
  expect([await take(), watcher.watched()]).toEqual([['removed s/old'], [`${base}/s`]]);
  await watcher.remove(`${base}/s`);
  expect(kernelWatches()).toBe(0);
});

test('with initial, what is in a new root is reported, unless the call fails', async () => {
  const base = scratch();
  run(base, 'mkdir r; : >r/f');
  const { take, watcher } = await observeChanges(base, { initial: true }, []);
  await expect(watcher.add([`${base}/r`, `${base}/missing`])).rejects.toThrow('missing');
  expect(await take()).toEqual([]);
  await watcher.add(`${base}/r`);
  expect(await take()).toEqual(['added r/f']);
});

test('a root inside another neither hides a change nor repeats a path', async () => {
  const base = scratch();
  run(base, 'mkdir -p in/d; : >in/d/old');
  const { take, watcher } = await observeChanges(base);
  run(base, ': >in/d/before');
  await watcher.add(`${base}/in`);
  expect(await take()).toEqual(['added in/d/before']);
  run(base, 'rm in/d/old');
  await watcher.remove(`${base}/in`);
  expect(await take()).toEqual(['removed in/d/old']);
  run(base, ': >in/d/after');
  expect(await take()).toEqual(['added in/d/after']);
});

test('a snapshot follows the roots', async () => {
  const base = scratch();
  run(base, 'mkdir -p r/in r/on s t; touch r/in/f r/on/f s/f t/f');
  const options = { snapshot: `${base}/snapshot` };
  const at = (...names) => names.map((name) => `${base}/${name}`);
  const first = await observeChanges(base, options, at('r', 'r/on', 't'));
  await first.take();
  await first.watcher.add(at('s', 'r/in'));
  await first.watcher.remove(at('t', 'r/on'));
  run(base, ': >r/in/g; : >r/on/g');
  expect((await first.take()).sort()).toEqual(['added r/in/g', 'added r/on/g', 'added s/f']);
  await first.watcher.commit();
  await first.watcher.close();
  run(base, 'rm r/in/f s/f');
  const second = await observeChanges(base, options, at('r', 'r/in', 's'));
  expect(second.watcher.snapshotState).toBe('loaded');
  expect((await second.take()).sort()).toEqual(['removed r/in/f', 'removed s/f']);
});

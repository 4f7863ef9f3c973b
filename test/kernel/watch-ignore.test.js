import fs from 'node:fs';
import { expect, test } from 'vitest';
import { scratch, sh } from '../beds/kernel.js';
import { kernelWatches } from './watch/disk.js';
import { observe } from './watch/support.js';

test('an ignored directory is never entered or armed, whenever it appears', async () => {
  const root = scratch();
  sh('cd "$1"; mkdir -p .git/objects src/.git/objects cache1/d', root);
  const reads = await observe(root, root, { events: ['open'] });
  const { take, watched } = await observe(root, root, { ignore: ['**/.git', /cache\d$/g] });
  sh('cd "$1"; mkdir cache2 cache3; touch .git/objects/f cache2/f', root);
  expect(await take()).toEqual([]);
  expect(watched()).toEqual(['.', 'src']);
  const opened = (await reads.take()).join();
  expect(opened).toContain('open src/');
  expect(opened).not.toMatch(/cache1|src\/\.git/);
  await reads.watcher.close();
  expect(kernelWatches()).toBe(2);
});

test('a file that is renamed from an ignored name arrives whole', async () => {
  const root = scratch();
  const all = await observe(root, root, { ignore: '*.part' });
  const closes = await observe(root, root, { ignore: '*.part', events: ['close_write'] });
  sh('cd "$1"; echo x >f.part; mv f.part f; mv f g.part', root);
  expect(await all.take()).toEqual(['moved_to f', 'close_write f *', 'moved_from f']);
  expect(await closes.take()).toEqual(['close_write f *']);
});

test('renaming a directory changes what is ignored below it', async () => {
  const root = scratch();
  sh('cd "$1"; mkdir -p a/tmp; touch a/tmp/f a/x.log', root);
  const options = { ignore: ['b/tmp', 'b/*.log'], events: ['create', 'delete'] };
  const { take, watched } = await observe(root, root, options);
  fs.renameSync(`${root}/a`, `${root}/b`);
  expect((await take()).sort()).toEqual(['delete b/tmp/ *', 'delete b/x.log *']);
  expect(watched()).toEqual(['.', 'b']);
  fs.renameSync(`${root}/b`, `${root}/c`);
  expect((await take()).sort()).toEqual([
    'create c/tmp/ *',
    'create c/tmp/f *',
    'create c/x.log *',
  ]);
});

test('a root is watched even inside an ignored directory', async () => {
  const root = scratch();
  sh('mkdir -p "$1"/vendor/ours', root);
  const { take } = await observe(root, [root, `${root}/vendor/ours`], { ignore: 'vendor' });
  sh('cd "$1"; mkdir vendor/theirs vendor/ours/d vendor/ours/vendor', root);
  expect(await take()).toEqual(['create vendor/ours/d/']);
});

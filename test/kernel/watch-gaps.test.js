// What `watch` once missed or got wrong, and the options that it shares with `watchChanges`.
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { scratch, sh } from '../beds/kernel.js';
import { flood } from './watch/disk.js';
import { describe, freeze, letStampsAge, observe, startCommand, until } from './watch/support.js';

const run = (root, script) => sh(`cd "$1"; ${script}`, root);

test('an overflow hides neither a retargeted link nor the mode of a directory', async () => {
  const root = scratch();
  run(root, 'mkdir d; ln -s v1 current');
  await letStampsAge();
  const { child, finish } = await startCommand([root]);
  await freeze(child);
  flood(root);
  run(root, 'ln -sfn v2 current; chmod 700 d; : >d/f');
  child.kill('SIGCONT');
  const lines = (await finish()).map((event) => describe(event, root));
  expect(lines).toEqual(expect.arrayContaining(['overflow ./', 'create current *', 'attrib d/ *']));
});

test('a file in a new directory gets no close_write while its writer has it open', async () => {
  const root = scratch();
  // A file exists a moment before it has its writer. With `ignore`, scans wait for the loop to end.
  const { take } = await observe(root, root, { events: ['close_write'], ignore: () => false });
  const fds = Array.from({ length: 50 }, (_, i) => {
    fs.mkdirSync(`${root}/d${i}`);
    return fs.openSync(`${root}/d${i}/f`, 'w');
  });
  expect([await take(), await take()]).toEqual([[], []]);
  for (const fd of fds) fs.closeSync(fd);
  expect(await take()).toEqual(fds.map((_, i) => `close_write d${i}/f`));
});

test("directory-watcher#77: after the root's parent is renamed, the new tree is reported", async () => {
  const base = scratch();
  run(base, 'mkdir -p p/r');
  const { lines, watcher } = await observe(base, `${base}/p/r`, { events: ['create'] });
  run(base, 'mv p q');
  await watcher.sync();
  run(base, ': >q/r/old; mkdir -p p/r; : >p/r/new');
  await until(() => lines().join()).toContain('create p/r/new');
  expect(lines().join()).not.toContain('old');
});

test('chokidar#344: parentheses in a name; a trailing slash; an absolute glob under no root', async () => {
  const root = scratch();
  const ignore = [`${root}/old (1)`, 'copy (2)/*.o', 'build/', '/dist', `${root}/**/x`];
  const { output, finish } = await startCommand([
    root,
    '--events=create',
    ...ignore.map((glob) => `--ignore=${glob}`),
  ]);
  run(root, 'mkdir "old (1)" "copy (2)" build; touch "old (1)/f" "copy (2)"/{a.o,build}');
  const paths = (await finish()).map(({ path }) => path.slice(root.length + 1));
  expect([...new Set(paths)]).toEqual(['copy (2)', 'copy (2)/build']);
  expect(output.stderr.match(/ignore has "[^"]*"/g)).toEqual(['ignore has "/dist"']);
});

test('depth, ignorePaths and a function in ignore', async () => {
  const root = scratch();
  run(root, 'mkdir -p a/b "[x]" fn');
  const ignore = (path, isDirectory) => isDirectory && path.endsWith('/fn');
  const { take, watched } = await observe(root, root, {
    events: ['create'],
    depth: 1,
    ignore,
    ignorePaths: '[x]',
  });
  run(root, 'touch a/b/deep a/fn "[x]/f" fn/f');
  expect([await take(), watched()]).toEqual([['create a/fn'], ['.', 'a']]);
  run(root, 'mv a/b b');
  expect([await take(), watched()]).toEqual([['create b/deep *'], ['.', 'a', 'b']]);
});

test('a hard link is heard under the name that was written, and rescan finds the other', async () => {
  const root = scratch();
  run(root, 'mkdir a b; : >a/f; ln a/f b/g');
  const { take, watcher } = await observe(root, root, { events: ['close_write'] });
  run(root, 'echo 2 >>a/f');
  expect(await take()).toEqual(['close_write a/f']);
  await watcher.rescan(`${root}/b`);
  expect(await take()).toContain('close_write b/g *');
});

test('a file that is linked in from O_TMPFILE gets its close_write, once it is closed', async () => {
  const root = scratch();
  const { take, lines } = await observe(root, root, { events: ['close_write'] });
  const O_TMPFILE = 0o20000000 | fs.constants.O_DIRECTORY;
  const fd = fs.openSync(root, O_TMPFILE | fs.constants.O_WRONLY);
  fs.writeSync(fd, 'x');
  run(root, `ln -L /proc/${process.pid}/fd/${fd} draft; mv draft f`);
  expect(await take()).toEqual([]);
  fs.closeSync(fd);
  await until(lines).toEqual(['close_write f *']);
});

test('among thousands of files that come at once, those that are open get no close_write', async () => {
  const base = scratch();
  run(base, 'mkdir r d; touch d/f{1..6000}');
  const { take } = await observe(base, `${base}/r`, { events: ['close_write'] });
  const fds = [1, 1500, 3000, 4500, 5999].map((i) => fs.openSync(`${base}/d/f${i}`, 'w'));
  run(base, 'mv d r');
  expect(await take()).toHaveLength(6000 - fds.length);
  // Open files get a second scan, which would repeat a close that falls into it.
  expect(await take()).toEqual([]);
  for (const fd of fds) fs.closeSync(fd);
  expect(await take()).toHaveLength(fds.length);
});

test('an empty root that is removed while it is held open is reported with no sync', async () => {
  const base = scratch();
  run(base, 'mkdir r');
  const { lines } = await observe(base, `${base}/r`);
  const fd = fs.openSync(`${base}/r`);
  await sleep(200);
  fs.rmdirSync(`${base}/r`);
  await until(lines).toContainEqual(expect.stringMatching(/^delete r\//));
  fs.closeSync(fd);
});

test('a file that a rename took to an ignored path is deleted, though another replaces it', async () => {
  const root = scratch();
  run(root, 'echo /a/b >.gitignore; mkdir c; touch c/b x');
  const { child, finish } = await startCommand([root, '--gitignore']);
  await freeze(child);
  run(root, 'mv c a; mv x a/b');
  child.kill('SIGCONT');
  expect((await finish()).map((event) => describe(event, root))).toContain('delete a/b *');
});

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { watch } from 'hoststate/watch';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsRealRoot, scratch, sh } from '../beds/kernel.js';
import { kernelWatches } from './watch/disk.js';
import { observe, until } from './watch/support.js';

const NAMES = ['create', 'delete', 'moved_from', 'moved_to', 'close_write'];

describe('a root that is a file', () => {
  test('salt#54724: it survives being replaced by rename', async () => {
    const base = scratch();
    fs.writeFileSync(`${base}/f`, '');
    const { take } = await observe(base, `${base}/f`, { events: NAMES });
    sh('cd "$1"; echo 1 >tmp; mv tmp f', base);
    expect(await take()).toEqual(['moved_to f', 'close_write f *']);
    sh('cd "$1"; echo 2 >>f; echo 3 >other', base);
    expect(await take()).toEqual(['close_write f']);
  });

  test('it survives being deleted and made again, with its directory', async () => {
    const base = scratch();
    sh('cd "$1"; mkdir d; touch d/f', base);
    const { take } = await observe(base, `${base}/d/f`, { events: NAMES });
    sh('rm -r "$1"/d', base);
    expect(await take()).toEqual([expect.stringMatching(/^delete d\/f/)]);
    sh('cd "$1"; mkdir e; touch e/f; mv e d', base);
    expect(await take()).toEqual(['create d/f *', 'close_write d/f *']);
    fs.appendFileSync(`${base}/d/f`, 'x');
    expect(await take()).toEqual(['close_write d/f']);
  });

  test('it follows a symlink that is swapped', async () => {
    const base = scratch();
    sh('cd "$1"; mkdir v1 v2; touch v1/f v2/f; ln -s v1 data; ln -s data/f f', base);
    const { lines, take } = await observe(base, `${base}/f`, { events: NAMES });
    sh('cd "$1"; ln -s v2 tmp; mv -T tmp data', base);
    await until(lines).toEqual(['delete f *', 'create f *', 'close_write f *']);
    await take();
    sh('cd "$1"; echo x >>v1/f; echo x >>v2/f', base);
    expect(await take()).toEqual(['close_write f']);
  });
});

describe.each([true, false])('a directory root, recursive: %s', (recursive) => {
  test('it survives being deleted and made again', async () => {
    const base = scratch();
    fs.mkdirSync(`${base}/r`);
    const { lines } = await observe(base, `${base}/r`, { recursive, events: ['create', 'delete'] });
    const types = () => lines().map((line) => line.replace(' *', ''));
    fs.rmdirSync(`${base}/r`);
    await until(types).toEqual(['delete r/']);
    sh('mkdir "$1"/r; touch "$1"/r/f', base);
    await until(types).toEqual(['delete r/', 'create r/', 'create r/f']);
  });

  test('its removal is seen while a process is inside it', async () => {
    const base = scratch();
    sh('mkdir "$1"/r; touch "$1"/r/f', base);
    const inside = spawn('sleep', ['600'], { cwd: `${base}/r` });
    onTestFinished(() => inside.kill());
    await once(inside, 'spawn');
    const { lines } = await observe(base, `${base}/r`, { recursive });
    fs.rmSync(`${base}/r`, { recursive: true });
    await until(lines).toContainEqual(expect.stringMatching(/^delete r\/( \*)?$/));
  });

  test('it is gone when a directory above it is renamed', async () => {
    const base = scratch();
    sh('mkdir -p "$1"/a/r', base);
    const { take, watched } = await observe(base, `${base}/a/r`, { recursive });
    fs.renameSync(`${base}/a`, `${base}/b`);
    expect(await take()).toEqual(['delete a/r/ *']);
    expect(watched()).toEqual([]);
  });

  test('allowMissing waits for it', async () => {
    const base = scratch();
    const options = { recursive, allowMissing: true, events: ['close_write'] };
    const { lines } = await observe(base, `${base}/a/b/r`, options);
    sh('mkdir -p "$1"/a/b/r; echo x >"$1"/a/b/r/f', base);
    await until(lines).toContainEqual(expect.stringMatching(/^close_write a\/b\/r\/f/));
  });

  test('being mounted over and unmounted is reported, and umount is never refused', async () => {
    const base = scratch();
    sh('mkdir "$1"/r; touch "$1"/r/under', base);
    const options = { recursive, events: ['create', 'delete'] };
    const { lines, take } = await observe(base, `${base}/r`, options);
    sh('mount -n -t tmpfs t "$1"/r', base);
    await until(lines).toEqual(['delete r/ *', 'create r/ *']);
    // An empty root gets one more scan a moment later, which would keep the mount busy.
    fs.writeFileSync(`${base}/r/over`, '');
    await take();
    sh('umount -n "$1"/r', base);
    await until(lines).toEqual(['delete r/ *', 'create r/ *', 'create r/under *']);
  });
});

describe('mounts inside a tree', () => {
  test.each([
    ['e-dant#67: a tmpfs', 'mount -n -t tmpfs t "root/a/m p"'],
    ['a bind mount', 'mount -n --bind other "root/a/m p"'],
  ])('%s is entered and left', async (_, mount) => {
    const base = scratch();
    sh('cd "$1"; mkdir -p "root/a/m p" other', base);
    const { lines, take } = await observe(`${base}/root`);
    sh(`cd "$1"; ${mount}; echo x >"root/a/m p/first"`, base);
    await until(lines).toContainEqual(expect.stringMatching(/^close_write a\/m p\/first/));
    await take();
    sh('cd "$1"; chmod 700 "root/a/m p"; mv root/a root/b', base);
    expect(await take()).toEqual(['attrib a/m p/', 'moved_from a/ >b', 'moved_to b/ <a']);
    sh('cd "$1"; umount -n "root/b/m p"; echo x >"root/b/m p/second"', base);
    await until(lines).toContainEqual(expect.stringMatching(/^close_write b\/m p\/second/));
    expect(await take()).toContain('delete b/m p/ *');
    expect(kernelWatches()).toBe(3);
  });
});

describe('notify#572: one directory under several names', () => {
  test('overlapping roots report each path once, and the inner one outlives the outer', async () => {
    const root = scratch();
    sh('mkdir "$1"/in; touch "$1"/in/a', root);
    const { watcher, take } = await observe(root, [`${root}/in`, root, `${root}/in/a`]);
    await watcher.remove(`${root}/in/a`);
    fs.renameSync(`${root}/in/a`, `${root}/in/b`);
    expect(await take()).toEqual(['moved_from in/a >in/b', 'moved_to in/b <in/a']);
    await watcher.remove(root);
    sh('cd "$1"; rm in/b; mkdir out', root);
    expect(await take()).toEqual(['delete in/b']);
    expect(kernelWatches()).toBe(1);
  });

  test('a bind mount gives events under each name', async () => {
    const root = scratch();
    sh('cd "$1"; mkdir a b; touch a/f; mount -n --bind a b', root);
    const { take } = await observe(root, root, { events: ['moved_to'] });
    fs.renameSync(`${root}/a/f`, `${root}/a/g`);
    expect((await take()).sort()).toEqual(['moved_to a/g <a/f', 'moved_to b/g <b/f']);
  });

  test('closing one watcher leaves the other whole', async () => {
    const root = scratch();
    const [first, second] = [await observe(root), await observe(root)];
    await first.watcher.close();
    fs.mkdirSync(`${root}/d`);
    expect(await second.take()).toEqual(['create d/']);
  });
});

describe('add and remove', () => {
  test('a watcher holds thousands of roots, and reports only their own children', async () => {
    const base = scratch();
    const roots = Array.from({ length: 3000 }, (_, i) => `${base}/r${i}`);
    for (const root of roots) fs.mkdirSync(`${root}/sub`, { recursive: true });
    const { watcher, take } = await observe(base, [], { recursive: false });
    await Promise.all(roots.map((root) => watcher.add(root)));
    expect(watcher.watched()).toHaveLength(3000);
    await watcher.remove(roots[1]);
    sh('cd "$1"; chmod 700 r0 r1 r2/sub; mkdir r3/sub/deep; mv r4/sub r5/new', base);
    expect(await take()).toEqual([
      'attrib r0/',
      'attrib r2/sub/',
      'moved_from r4/sub/ >r5/new',
      'moved_to r5/new/ <r4/sub',
    ]);
    await watcher.remove(roots);
    expect(kernelWatches()).toBe(0);
  });

  test('a failed add adds nothing and leaves the watcher whole', async () => {
    const base = scratch();
    sh('mkdir "$1"/old "$1"/new', base);
    const { watcher, take, watched } = await observe(base, `${base}/old`);
    const paths = ['old', 'new', 'absent'].map((name) => `${base}/${name}`);
    await expect(watcher.add(paths)).rejects.toMatchObject({ code: 'ENOENT', path: paths[2] });
    sh('mkdir "$1"/old/d "$1"/new/d', base);
    expect(await take()).toEqual(['create old/d/']);
    expect([watched(), kernelWatches()]).toEqual([['old', 'old/d'], 2]);
  });

  test('a root that is removed while it is being added is not watched', async () => {
    const base = scratch();
    const { watcher } = await observe(base, []);
    await Promise.all([watcher.add(base), watcher.remove(base)]);
    expect([watcher.watched(), kernelWatches()]).toEqual([[], 0]);
  });
});

describe('symlinks on the way to a root', () => {
  test("one of our own is followed, and events keep the caller's spelling", async () => {
    const base = scratch();
    sh('cd "$1"; mkdir -p real/d; ln -s real/d/.. link', base);
    const { take } = await observe(base, `${base}/link/d`);
    fs.mkdirSync(`${base}/real/d/e`);
    expect(await take()).toEqual(['create link/d/e/']);
  });

  test("another user's is refused, at the start and later", async (context) => {
    needsRealRoot(context);
    const base = scratch();
    sh('cd "$1"; mkdir secret root; ln -s secret link; chown -h 1234 link', base);
    await expect(watch(`${base}/link`)).rejects.toMatchObject({ code: 'ERR_UNSAFE_SYMLINK' });
    const { errors, take, watched } = await observe(base, `${base}/root`);
    sh('cd "$1"; rmdir root; mv link root; touch secret/f', base);
    expect(await take()).toEqual(['delete root/ *']);
    expect(errors).toMatchObject([{ code: 'ERR_UNSAFE_SYMLINK', path: `${base}/root` }]);
    expect(watched()).toEqual([]);
  });

  test('a loop is an error', async () => {
    const base = scratch();
    fs.symlinkSync('loop', `${base}/loop`);
    await expect(watch(`${base}/loop`)).rejects.toMatchObject({ code: 'ELOOP' });
  });
});

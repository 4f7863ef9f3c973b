// `watch` with `gitignore`, `followSymlinks` and `poll`.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { watch } from 'hoststate/watch';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, scratch, sh } from '../beds/kernel.js';
import { kernelWatches } from './watch/disk.js';
import {
  describe as describeEvent,
  lowered,
  observe,
  startCommand,
  until,
} from './watch/support.js';

const run = (root, script) => sh(`cd "$1"; ${script}`, root);
const NAMES = ['create', 'delete', 'moved_from', 'moved_to', 'close_write'];

test.each([{ gitignore: true }, { followSymlinks: true }, { poll: 'auto' }])(
  'with %j the events are those of a plain watcher',
  async (options) => {
    const root = scratch();
    run(root, 'mkdir d; : >d/old');
    const watchers = [await observe(root), await observe(root, root, options)];
    const expectBoth = async (lines) => {
      for (const { take } of watchers) expect(await take()).toEqual(lines);
    };
    const fd = fs.openSync(`${root}/f`, 'w');
    await expectBoth(['create f']);
    for (let i = 0; i < 3; i++) {
      fs.writeSync(fd, 'x');
      await expectBoth(['modify f']);
    }
    fs.closeSync(fd);
    await expectBoth(['close_write f']);
    fs.chmodSync(`${root}/f`, 0o600);
    await expectBoth(['attrib f']);
    run(root, 'mv f g; mv d e; rm e/old');
    await expectBoth([
      ...['moved_from f >g', 'moved_to g <f', 'moved_from d/ >e', 'moved_to e/ <d'],
      'delete e/old',
    ]);
    const reads = await observe(root, root, { ...options, events: ['open'], autoAdd: false });
    fs.readFileSync(`${root}/g`);
    expect(await reads.take()).toContain('open g');
  },
);

describe('gitignore', () => {
  const options = { gitignore: true, events: NAMES };

  test('what is ignored is neither watched nor reported, also across a rename', async () => {
    const root = scratch();
    run(root, 'mkdir -p out a/gen; : >a/gen/f; printf "*.o\\nout/\\n/b/gen\\n" >.gitignore');
    const { take, watched } = await observe(root, root, options);
    run(root, ': >x.o; : >out/f; mkdir a/out .git; : >a/out/f');
    expect([await take(), watched()]).toEqual([[], ['.', 'a', 'a/gen']]);
    run(root, 'mv x.o x');
    expect(await take()).toEqual(['moved_to x', 'close_write x *']);
    run(root, 'mv x y.o; mv a b');
    expect(await take()).toEqual([
      ...['moved_from x', 'moved_from a/ >b', 'moved_to b/ <a'],
      'delete b/gen/ *',
    ]);
    expect(watched()).toEqual(['.', 'b']);
  });

  test('an edit of the rules brings paths in and takes them out', async () => {
    const root = scratch();
    run(root, 'mkdir -p d/out; touch d/out/f d/x.o; echo out >.gitignore');
    const { take } = await observe(root, root, { ...options, events: ['create', 'delete'] });
    run(root, 'echo "*.o" >.gitignore');
    expect((await take()).sort()).toEqual([
      'create d/out/ *',
      'create d/out/f *',
      'delete d/x.o *',
    ]);
    run(root, 'touch d/y.o d/out/g');
    expect(await take()).toEqual(['create d/out/g']);
  });

  test('a root is reported though the root above ignores it', async () => {
    const root = scratch();
    run(root, 'mkdir out; echo out >.gitignore');
    const { take } = await observe(root, [root, `${root}/out`], options);
    run(root, 'mkdir out/d');
    expect(await take()).toEqual(['create out/d/']);
  });
});

describe('followSymlinks', () => {
  const options = { followSymlinks: true, events: NAMES };

  test("a target's own events come under the link's path", async () => {
    const base = scratch();
    run(base, 'mkdir r out; : >log; ln -s ../out r/dir; ln -s ../log r/log; ln -s ../r out/back');
    const { take, watched } = await observe(base, `${base}/r`, options);
    run(base, 'echo 1 >>log; mkdir out/d; mv out/d out/e');
    expect(await take()).toEqual([
      ...['close_write r/log', 'create r/dir/d/'],
      ...['moved_from r/dir/d/ >r/dir/e', 'moved_to r/dir/e/ <r/dir/d'],
    ]);
    expect(watched()).toEqual(['r', 'r/dir', 'r/dir/e']);
    run(base, 'rm r/dir r/log; echo 2 >>log; : >out/f');
    expect([await take(), kernelWatches()]).toEqual([['delete r/dir/', 'delete r/log'], 1]);
  });

  test('a link comes, dangles, and leads somewhere again', async () => {
    const base = scratch();
    run(base, 'mkdir r out; : >out/f');
    const { take } = await observe(base, `${base}/r`, { ...options, events: ['create', 'delete'] });
    const entered = ['delete r/l *', 'create r/l/ *', 'create r/l/f *'];
    run(base, 'ln -s ../out r/l');
    expect(await take()).toEqual(['create r/l', ...entered]);
    run(base, 'mv out away');
    expect(await take()).toEqual(['delete r/l/ *', 'create r/l *']);
    run(base, 'mv away out');
    expect(await take()).toEqual(entered);
  });

  test("a ConfigMap's swap is a write to each key", async () => {
    const root = scratch();
    run(root, 'mkdir ..1; echo 1 >..1/key; ln -s ..1 ..data; ln -s ..data/key key');
    const { take } = await observe(root, root, { ...options, ignore: '..*' });
    run(root, 'mkdir ..2; echo 2 >..2/key; ln -s ..2 ..tmp; mv -T ..tmp ..data; rm -r ..1');
    expect(await take()).toEqual(['close_write key *']);
    run(root, 'echo 3 >..2/key');
    expect(await take()).toEqual(['close_write key']);
  });
});

describe('poll', () => {
  const always = { poll: 'always', pollMs: 600_000 };

  test('a scan tells a write from a chmod, and waits for the writer to close', async () => {
    const root = scratch();
    run(root, 'mkdir d; : >d/f; ln -s v1 l');
    const { take, watched } = await observe(root, root, always);
    expect([await take(), watched(), kernelWatches()]).toEqual([[], ['.', 'd'], 0]);
    run(root, 'chmod 600 d/f; chmod 700 d; ln -sfn v2 l');
    expect((await take()).sort()).toEqual(['attrib d/ *', 'attrib d/f *', 'create l *']);
    const fd = fs.openSync(`${root}/d/f`, 'w');
    fs.writeSync(fd, 'x');
    expect([await take(), await take()]).toEqual([['modify d/f *'], []]);
    fs.closeSync(fd);
    expect([await take(), await take()]).toEqual([['close_write d/f *'], []]);
    run(root, 'rm -r d');
    expect(await take()).toEqual(['delete d/ *']);
  });

  test('roots come and go, and one may be a file or missing', async () => {
    const base = scratch();
    run(base, 'mkdir r; : >f');
    const options = { poll: 'always', pollMs: 10, allowMissing: true, events: NAMES };
    const { take, lines, watcher } = await observe(base, [`${base}/r`, `${base}/late`], options);
    await watcher.add(`${base}/f`);
    await watcher.remove(`${base}/r`);
    run(base, ': >r/f; echo 1 >t; mv t f; mkdir late');
    // A poll that the rename falls into sees the old file change, and the next one the new file.
    await until(() => [...new Set(lines())].sort()).toEqual(['close_write f *', 'create late/ *']);
    await take();
    run(base, 'mkdir late/d');
    await until(lines).toEqual(['create late/d/ *']);
    await expect(watch(base, { ...always, events: ['open'] })).rejects.toThrow('no scan finds it');
  });

  test('only the directories past the watch limit are polled', async () => {
    const root = scratch();
    run(root, 'mkdir d');
    const args = [root, '--poll=auto', '--poll-interval=20ms', '--events=create'];
    const { events, output } = await startCommand(args, lowered('watches', 1));
    run(root, 'mkdir real d/found');
    const lines = () => events().map((event) => describeEvent(event, root));
    await until(() => lines().sort()).toEqual(['create d/found/ *', 'create real/']);
    expect(output.stderr).toBe('');
  });

  test('a FUSE mount is polled, and the rest of the tree is not', async (context) => {
    needsPrograms(context, 'bindfs');
    needsRealRoot(context);
    const base = scratch();
    run(base, 'mkdir -p behind/d r/m');
    const daemon = spawn('bindfs', ['-f', `${base}/behind`, `${base}/r/m`], { stdio: 'ignore' });
    onTestFinished(() => daemon.kill('SIGKILL'));
    await until(() => fs.existsSync(`${base}/r/m/d`)).toBe(true);
    const options = { poll: 'auto', pollMs: 20, events: ['create'] };
    const { lines, watched } = await observe(base, `${base}/r`, options);
    expect(watched()).toEqual(['r', 'r/m', 'r/m/d']);
    run(base, ': >r/local; : >behind/d/new');
    await until(() => lines().sort()).toEqual(['create r/local', 'create r/m/d/new *']);
  });
});

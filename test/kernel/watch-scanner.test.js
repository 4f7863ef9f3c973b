// What both watchers get from the scanner: mounted files, linked packages, and few fds.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { release } from 'node:os';
import { describe, expect, test } from 'vitest';
import { needsRealRoot, projectRoot, scratch, sh } from '../beds/kernel.js';
import { observe, observeChanges } from './watch/support.js';

const run = (root, script) => sh(`cd "$1"; ${script}`, root);

describe.each([
  {
    name: 'watch',
    open: (base, paths, options) => observe(base, paths, { events: ['close_write'], ...options }),
    written: (path) => `close_write ${path}`,
  },
  {
    name: 'watchChanges',
    open: (base, paths, options) => observeChanges(base, options, paths),
    written: (path) => `changed ${path}`,
  },
])('$name', ({ name, open, written }) => {
  test.each(['before', 'after'])(
    'a file that is mounted %s the start is reported',
    async (when) => {
      const base = scratch();
      run(base, 'mkdir -p r/d; : >r/d/f; echo 1 >source');
      const mount = () => run(base, 'mount -n --bind source r/d/f');
      if (when === 'before') mount();
      const { take } = await open(base, `${base}/r`);
      const takePlain = async () => (await take()).map((line) => line.replace(' *', ''));
      if (when === 'after') mount();
      expect(await takePlain()).toEqual(when === 'after' ? [written('r/d/f')] : []);
      for (const script of ['echo 2 >>source', 'echo 3 >>r/d/f']) {
        run(base, script);
        expect(await take()).toEqual([written('r/d/f')]);
      }
      run(base, 'mv r/d r/e; rm source');
      await take();
      run(base, 'echo 4 >>r/e/f');
      expect(await take()).toEqual([written('r/e/f')]);
      run(base, 'umount -n r/e/f');
      expect(await takePlain()).toEqual([written('r/e/f')]);
    },
  );

  test('a mount elsewhere does not have the table of mounts read again', async (context) => {
    needsRealRoot(context);
    const [major, minor] = release().split('.').map(Number);
    context.skip(major * 100 + minor < 615, 'the kernel names no mount in an event before 6.15');
    const base = scratch();
    run(base, 'mkdir r 0 passing; mount -n -t tmpfs one 0');
    run(base, 'for n in $(seq 12); do mkdir 0/$n; mount -n --rbind 0 0/$n; done');
    const tableBytes = fs.readFileSync('/proc/self/mountinfo').length;
    const { take } = await open(base, `${base}/r`);
    const bytesReadBy = (task) => {
      try {
        return Number(fs.readFileSync(`/proc/self/task/${task}/io`, 'utf8').match(/\d+/));
      } catch (error) {
        // An idle thread may end at any time.
        if (['ENOENT', 'ESRCH'].includes(error.code) && task !== String(process.pid)) return 0;
        throw error;
      }
    };
    // Of each thread, since the process's own count takes in its children's.
    const bytesRead = () =>
      fs
        .readdirSync('/proc/self/task')
        .map(bytesReadBy)
        .reduce((sum, bytes) => sum + bytes);
    const reads = [];
    for (let i = 0; i < 10; i++) {
      const before = bytesRead();
      run(base, i % 2 ? 'umount -n passing' : 'mount -n -t tmpfs two passing');
      expect(await take()).toEqual([]);
      reads.push(bytesRead() - before);
    }
    // Now and then the runner or a sanitizer reads something of its own.
    expect(reads.filter((bytes) => bytes > tableBytes / 2).length, reads.join()).toBeLessThan(5);
  });

  function linkPackages(base, count) {
    for (let i = 0; i < count; i++) {
      fs.mkdirSync(`${base}/p${i}/node_modules`, { recursive: true });
      fs.writeFileSync(`${base}/p${i}/index.js`, '');
      for (let j = 0; j < count; j++) {
        if (j !== i) fs.symlinkSync(`../../p${j}`, `${base}/p${i}/node_modules/p${j}`);
      }
    }
  }

  test('packages that link to each other are entered once for each link', async () => {
    const base = scratch();
    linkPackages(base, 8);
    const { take, watcher } = await open(base, base, { followSymlinks: true, timeoutMs: 10_000 });
    expect(watcher.watched()).toHaveLength(1 + 2 * 8 + 2 * 8 * 7);
    run(base, 'echo 1 >p0/index.js');
    const linked = [1, 2, 3, 4, 5, 6, 7].map((i) => `p${i}/node_modules/p0/index.js`);
    expect((await take()).sort()).toEqual(['p0/index.js', ...linked].map(written));
  });

  test('of the links behind links one is followed, and another once that goes', async () => {
    const base = scratch();
    run(
      base,
      'mkdir r a b shared; : >shared/f; ln -s ../a ../b r; ln -s ../shared a; ln -s ../shared b',
    );
    const { take } = await open(base, `${base}/r`, { followSymlinks: true });
    run(base, 'echo 1 >shared/f');
    expect(await take()).toEqual([written('r/a/shared/f')]);
    run(base, 'rm r/a');
    await take();
    await take();
    run(base, 'echo 2 >shared/f');
    expect(await take()).toEqual([written('r/b/shared/f')]);
  });

  test('more roots and links than the process may have files open', () => {
    const base = scratch();
    run(base, 'mkdir r d{1..300}; ln -s ../d{1..300} r');
    const script = `import { ${name} } from 'hoststate/watch';
      const roots = Array.from({ length: 300 }, (_, i) => '${base}/d' + (i + 1));
      const watcher = await ${name}(['${base}/r', ...roots], { followSymlinks: true });
      console.log(watcher.watched().length);
      await watcher.close();`;
    const command = ['-c', 'ulimit -n 128; exec "$@"', 'sh', process.execPath];
    const options = { cwd: projectRoot, encoding: 'utf8' };
    expect(execFileSync('sh', [...command, '--input-type=module', '-e', script], options)).toBe(
      '601\n',
    );
  });
});

// What examples/mirror must get past.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { needsRealRoot, projectRoot, scratch, sh } from '../beds/kernel.js';
import { until } from './watch/support.js';

function startMirror(base, [program, ...args]) {
  const paths = ['root', 'copy', 'snapshot'].map((name) => `${base}/${name}`);
  const child = spawn(program, [...args, `${projectRoot}examples/mirror/mirror.js`, ...paths]);
  onTestFinished(() => child.kill('SIGKILL'));
  const list = () => sh('cd "$1"; grep -rs "" copy | sort', base);
  return (...wanted) =>
    until(() => child.exitCode ?? list()).toBe(wanted.map((line) => `copy/${line}\n`).join(''));
}

test('without privilege, a read-only directory and an unreadable file', async () => {
  const base = scratch();
  const run = (script) => sh(`cd "$1"/root; ${script}`, base);
  fs.mkdirSync(`${base}/root`);
  run('mkdir d; echo 1 >d/f; chmod 555 d; echo 2 >secret; chmod 0 secret; echo 3 >z');
  const has = startMirror(base, ['setpriv', '--bounding-set=-all', process.execPath]);
  await has('d/f:1', 'z:3');
  run('chmod 600 secret; mv d e; echo 4 >e/f');
  await has('e/f:4', 'secret:2', 'z:3');
});

test("a directory that takes a file's name and inode number before it is copied", async (context) => {
  needsRealRoot(context);
  const base = scratch();
  sh(
    'cd "$1"; truncate -s 8M image; mkfs.ext4 -q image; mkdir root; mount -n -o loop image root',
    base,
  );
  const path = `${base}/root/x`;
  fs.writeFileSync(path, '');
  const { ino } = fs.statSync(path);
  // The mirror removes its old copy just before it opens the source.
  const swap = `import fs from 'node:fs';
    const { rm } = fs.promises;
    fs.promises.rm = (...args) => {
      fs.promises.rm = rm;
      fs.unlinkSync('${path}');
      fs.mkdirSync('${path}');
      fs.writeFileSync('${path}/f', '1\\n');
      return rm(...args);
    };`;
  fs.writeFileSync(`${base}/swap.mjs`, swap);
  await startMirror(base, [process.execPath, '--import', `${base}/swap.mjs`])('x/f:1');
  expect(fs.statSync(path).ino).toBe(ino);
});

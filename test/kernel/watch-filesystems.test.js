// What a snapshot knows of the mounts and filesystems in its tree.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { changesSince, watchChanges, writeSnapshot } from 'hoststate/watch';
import { expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, projectRoot, scratch, sh } from '../beds/kernel.js';
import { describeChange, observeChanges, until } from './watch/support.js';

function makeBed(script) {
  const base = scratch();
  const [root, snapshot] = [`${base}/r`, `${base}/snapshot`];
  const run = (commands) => sh(`cd "$1"; ${commands}`, base);
  run(`mkdir r; ${script}`);
  const since = async (options) =>
    (await changesSince(root, snapshot, options)).map((change) => describeChange(change, root));
  return { base, root, snapshot, run, since };
}

const DISK = 'mkdir -p disk r/d/m; mount -t tmpfs x disk; mkdir disk/sub; : >disk/sub/f';
const MOUNT = 'mount --bind disk r/d/m';

test.each([
  ['its directory is bare', 'umount r/d/m'],
  ['its directory went with it', 'umount r/d/m; rmdir r/d/m'],
  ['the directory above went too', 'umount r/d/m; rm -r r/d'],
])('a mount below the root is missing at a restart: %s', async (_, script) => {
  const { root, snapshot, run, since } = makeBed(`${DISK}; ${MOUNT}`);
  await writeSnapshot(root, snapshot);
  run(script);
  const refusal = { code: 'ERR_NOT_MOUNTED', mount: `${root}/d/m` };
  await expect(changesSince(root, snapshot)).rejects.toMatchObject(refusal);
  await expect(watchChanges(root, { snapshot })).rejects.toMatchObject(refusal);
  run(`mkdir -p r/d/m; : >disk/new; ${MOUNT}`);
  expect(await since()).toEqual(['added d/m/new']);
});

test('a mount that has gone for good can be ignored', async () => {
  const { root, snapshot, run, since } = makeBed(`${DISK}; ${MOUNT}`);
  await writeSnapshot(root, snapshot);
  run('umount r/d/m; : >r/new');
  expect(await since({ ignorePaths: ['d/m'] })).toEqual(['added new']);
});

test('a file that was a bind mount is not taken for the file under it', async () => {
  const { root, snapshot, run } = makeBed(': >r/f; echo 1 >real; mount --bind real r/f');
  await writeSnapshot(root, snapshot);
  run('umount r/f');
  await expect(changesSince(root, snapshot)).rejects.toMatchObject({ code: 'ERR_NOT_MOUNTED' });
});

test.each(['auto', 'always'])(
  'with a snapshot, a mount that came late and goes is an error until it is back: poll %s',
  async (poll) => {
    const { root, snapshot, run, since } = makeBed(DISK);
    // A poll in the middle of a script would split its batch, or keep the mount busy.
    const options = { snapshot, poll, pollMs: 600_000 };
    const { take, errors, watcher } = await observeChanges(root, options);
    await take();
    run(MOUNT);
    expect(await take()).toEqual(['changed d/m/', 'added d/m/sub/', 'added d/m/sub/f']);
    await watcher.commit();
    run('umount r/d/m; : >r/d/m/stray; : >disk/sub/new; : >r/d/other');
    expect([await take(), await take()]).toEqual([['added d/other'], []]);
    expect(errors).toMatchObject([{ code: 'ERR_NOT_MOUNTED', mount: `${root}/d/m` }]);
    await expect(since()).rejects.toMatchObject({ code: 'ERR_NOT_MOUNTED' });
    run(`${MOUNT}; mv r/d r/e`);
    expect(await take()).toEqual(['moved e/ <d', 'added e/m/sub/new']);
    await watcher.commit();
    expect(await since()).toEqual([]);
  },
);

test('two images with the same inodes, sizes and times are not one filesystem', async (context) => {
  needsPrograms(context, 'mksquashfs');
  needsRealRoot(context);
  const { root, snapshot, run, since } = makeBed(
    `mkdir in; for i in 1 2; do echo $i >in/f; SOURCE_DATE_EPOCH=5 mksquashfs in $i.img -quiet -no-progress; done
     mount -o loop,ro 1.img r`,
  );
  await writeSnapshot(root, snapshot);
  expect(await since()).toEqual([]);
  run('umount r; mount -o loop,ro 2.img r');
  expect(await since()).toEqual(['changed f']);
});

test('an ext4 filesystem is the same one on another device', async (context) => {
  needsPrograms(context, 'mkfs.ext4');
  needsRealRoot(context);
  const { root, snapshot, run, since } = makeBed(
    'truncate -s 8M a.img; mkfs.ext4 -q -I 256 a.img; mount -o loop a.img r; echo 1 >r/a; echo 2 >r/b',
  );
  await writeSnapshot(root, snapshot);
  run(
    'mv r/a r/c; sync -f r; cp a.img b.img; mkdir x; mount -o loop b.img x; umount r; mount --bind x r',
  );
  expect(await since()).toEqual(['moved c <a']);
});

test('inode numbers of a FUSE mount pair no moves across a restart', async (context) => {
  needsPrograms(context, 'bindfs');
  needsRealRoot(context);
  const { base, root, snapshot, run, since } = makeBed('mkdir behind; : >behind/a');
  const daemon = spawn('bindfs', ['-f', `${base}/behind`, root], { stdio: 'ignore' });
  onTestFinished(() => daemon.kill('SIGKILL'));
  await until(() => fs.existsSync(`${root}/a`)).toBe(true);
  await writeSnapshot(root, snapshot);
  run('mv r/a r/b');
  expect(await since()).toEqual(['added b', 'removed a']);
});

test('a watcher takes over a snapshot of format 1, and adds the mounts to it', async () => {
  const root = '/mnt/snapshot-1';
  const snapshot = `${scratch()}/snapshot`;
  fs.copyFileSync(`${projectRoot}test/fixtures/snapshot-1`, snapshot);
  sh('mkdir -p "$1"/e; mount -t tmpfs x "$1"/e; : >"$1"/e/f', root);
  onTestFinished(() => fs.rmSync(root, { recursive: true }));
  const { take, watcher } = await observeChanges(root, { snapshot, moves: false });
  expect([watcher.snapshotState, await take()]).toEqual([
    'loaded',
    expect.arrayContaining(['changed e/f', 'removed kept']),
  ]);
  await watcher.commit();
  await watcher.close();
  expect(await changesSince(root, snapshot)).toEqual([]);
  sh('umount "$1"/e', root);
  await expect(changesSince(root, snapshot)).rejects.toMatchObject({ code: 'ERR_NOT_MOUNTED' });
});

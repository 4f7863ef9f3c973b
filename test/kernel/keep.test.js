// Converge, sabotage, see the repair. No timer helps: both intervals are off.
import { execFile } from 'node:child_process';
import {
  existsSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { promisify } from 'node:util';
import { directory, file, keep, mounted, unmounted } from 'hoststate';
import { findMount } from 'hoststate/mount';
import { expect, onTestFinished, test } from 'vitest';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { background, mountsAt, site } from '../beds/mounts.js';

const soon = (look) => expect.poll(look, { timeout: 60_000, interval: 5 });
const tmpfs = (target, fields) =>
  mounted({ target, source: 'tmpfs', fstype: 'tmpfs', createTarget: true, ...fields });

async function keeping({ root, fstab }, states, options) {
  const started = [];
  const quiet = {
    probeIntervalMs: Infinity,
    fullPassMs: Infinity,
    onStart: ({ name }) => started.push(name),
  };
  const keeper = await keep(states, { fstab, runDir: `${root}/run`, ...quiet, ...options });
  onTestFinished(() => keeper.close());
  const results = [];
  keeper.on('result', (result) => results.push(result));
  return { keeper, results, started };
}

test.for([
  ['umount', 'umount "$1/m" || umount -l "$1/m"', 'mounted'],
  ['remount read-only', 'mount -o remount,ro "$1/m"', 'options'],
  ['a resize', 'mount -o remount,size=2m "$1/m"', 'options'],
  ["chmod of a tmpfs's root", 'chmod 777 "$1/m"', 'mode'],
  ['chmod', 'chmod 777 "$1/m/d"', 'mode'],
  ['chown', 'chown 7 "$1/m/d"', 'user'],
  ['rmdir', 'rmdir "$1/plain/d"', 'exists'],
  ['a renamed parent', 'mv "$1/plain" "$1/moved"', 'exists'],
  ['a deleted fstab line', 'sed -i d "$1/fstab"', 'fstab'],
  ['a mount that must not be there', 'mount -t tmpfs x "$1/free"', 'mounted'],
  ['an edited file', 'echo more >>"$1/m/d/conf"', 'contents'],
])('repairs %s, again and again', async ([name, sabotage, field], context) => {
  if (name === 'chown') needsRealRoot(context);
  const place = site();
  const { root } = place;
  const states = [
    tmpfs(`${root}/m`, { options: 'size=1m,mode=755', persist: true }),
    directory({ path: `${root}/m/d`, mode: 0o750, user: 0 }),
    file({ path: `${root}/m/d/conf`, contents: 'a\n' }),
    directory({ path: `${root}/plain/d`, parents: true }),
    unmounted({ target: place.dir('free') }),
  ];
  const { keeper, results } = await keeping(place, states);
  expect(keeper.report.ok).toBe(true);
  for (let round = 0; round < 2; round++) {
    results.length = 0;
    sh(sabotage, root);
    await soon(() =>
      results.flatMap(({ changes }) => changes.map((change) => change.field)),
    ).toContain(field);
    await soon(async () => (await place.run(states, { dryRun: true })).changed).toBe(false);
    sh('rm -rf "$1/moved"', root);
  }
  expect(await mountsAt(`${root}/m`)).toHaveLength(1);
});

test('after an unmount, nothing is made on the filesystem underneath', async () => {
  const place = site();
  const target = place.dir('m');
  sh('mount --bind "$1" "$2"', place.root, place.dir('underneath'));
  const states = [
    tmpfs(target),
    directory({ path: `${target}/a/d`, parents: true }),
    file({ path: `${target}/b/f`, parents: true }),
    tmpfs(`${target}/c/m`),
  ];
  const { keeper } = await keeping(place, states, {
    flapLimit: Infinity,
    retryMs: 1,
    maxRetryMs: 1,
  });
  // Each unmount comes a little later after the repair, so some fall between a look and its change.
  const eager = `import ctypes, sys, time
umount2 = ctypes.CDLL(None).umount2
for round in range(400):
  while umount2(sys.argv[1].encode(), 2) != 0: pass
  time.sleep(round % 40 / 10000)`;
  await promisify(execFile)('python3', ['-c', eager, target]);
  await soon(() => existsSync(`${target}/a/d`) && keeper.status().converged).toBe(true);
  expect(readdirSync(`${place.root}/underneath/m`)).toEqual([]);
});

test('an unmount that follows the repair at once is not missed', async () => {
  const place = site();
  const target = place.dir('m');
  const { keeper } = await keeping(place, [tmpfs(target)], {
    flapLimit: Infinity,
    retryMs: 1,
    maxRetryMs: 1,
  });
  const eager = `import ctypes, sys
for _ in range(200):
  while ctypes.CDLL(None).umount2(sys.argv[1].encode(), 2) != 0: pass
print('done')`;
  await background('python3', ['-c', eager, target]);
  await soon(async () => [(await mountsAt(target)).length, keeper.status().converged]).toEqual([
    1,
    true,
  ]);
});

test('watching does not make a mount busy', async () => {
  const place = site();
  const target = place.dir('m');
  const states = [
    tmpfs(target, { options: 'mode=700' }),
    directory({ path: `${target}/d` }),
    file({ path: `${target}/f`, contents: '' }),
  ];
  const { keeper } = await keeping(place, states);
  keeper.pause();
  // A look that is under way holds the mount until it returns. A watch would hold it for good.
  await soon(() => sh('umount "$1"', target)).toBe('');
  expect(await findMount(target)).toBeUndefined();
  keeper.resume();
  await soon(() => existsSync(`${target}/f`)).toBe(true);
});

test('a mount behind a symlink is kept', async () => {
  const place = site();
  symlinkSync(place.dir('real'), `${place.root}/link`);
  await keeping(place, [tmpfs(`${place.root}/link/m`)]);
  sh('umount -l "$1/real/m"', place.root);
  await soon(() => mountsAt(`${place.root}/real/m`)).toHaveLength(1);
});

test('with 1,000 states, one drift looks at no other path', async () => {
  const place = site();
  const paths = Array.from({ length: 1000 }, (_, index) => place.dir(`${index}`));
  for (const path of paths.slice(0, 100)) sh('mount -n -t tmpfs tmpfs "$1"', path);
  const states = paths.map((path, index) =>
    index < 100 ? tmpfs(path) : directory({ path, mode: 0o755 }),
  );
  const { results, started } = await keeping(place, states);
  started.length = 0;
  sh('umount "$1"; chmod 700 "$2"; touch "$3/unrelated"', paths[7], paths[500], paths[600]);
  await soon(() => results.length).toBe(2);
  expect([...new Set(started)].sort()).toEqual([paths[500], paths[7]]);
});

test('a dry run reports drift and repairs nothing, and recovers with the host', async () => {
  const place = site();
  const target = place.dir('m');
  const states = [tmpfs(target), directory({ path: target, mode: 0o1777 })];
  await place.run(states);
  const { keeper, results } = await keeping(place, states, { dryRun: true });
  sh('umount -l "$1"', target);
  await soon(() => results).toContainEqual(
    expect.objectContaining({ kind: 'mounted', status: 'would-change' }),
  );
  expect(await findMount(target)).toBeUndefined();
  sh('mount -t tmpfs tmpfs "$1"', target);
  await soon(() => keeper.status().converged).toBe(true);
});

test('a disk that the kernel turned read-only is reported and left so', async (context) => {
  const place = site();
  const target = place.dir('m');
  const state = mounted({
    target,
    source: place.image(context, 'ext4'),
    options: 'errors=remount-ro',
  });
  const { results } = await keeping(place, [state], { probeIntervalMs: 20 });
  writeFileSync(
    `/sys/fs/ext4/${(await findMount(target)).source.slice(5)}/trigger_fs_error`,
    'on purpose',
  );
  await soon(() => results[0]?.error.code).toBe('ERR_FILESYSTEM_READ_ONLY');
  expect(() => writeFileSync(`${target}/file`, '')).toThrow(/EROFS/);
});

test('closing undoes nothing', async () => {
  const place = site();
  const { keeper } = await keeping(place, [
    tmpfs(`${place.root}/m`, { persist: true }),
    directory({ path: `${place.root}/m/d` }),
  ]);
  await keeper.close();
  expect([statSync(`${place.root}/m/d`).isDirectory(), readFileSync(place.fstab, 'utf8')]).toEqual([
    true,
    expect.stringContaining('/m '),
  ]);
});

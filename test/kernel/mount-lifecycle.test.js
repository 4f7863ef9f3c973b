// From mounting to unmounting: drift, read-only binds, volumes, fstab lines, and busy or dead mounts.
import { copyFileSync, existsSync, symlinkSync, writeFileSync } from 'node:fs';
import { directory, mounted, unmounted } from 'hoststate';
import { findMount, probe, unmount } from 'hoststate/mount';
import { expect, test } from 'vitest';
import { needsPrograms, sh } from '../beds/kernel.js';
import {
  background,
  deadFuse,
  holdOpen,
  loopDevice,
  loopsOf,
  mountsAt,
  runScript,
  site,
} from '../beds/mounts.js';

const tmpfs = (target, fields) => mounted({ target, source: 'tmpfs', fstype: 'tmpfs', ...fields });

test('a size that the kernel spells differently is no drift', async () => {
  const { dir, one } = site();
  const state = tmpfs(dir('t'), { options: 'size=64m' });
  expect((await one(state)).status).toBe('changed');
  expect((await findMount(dir('t'))).superOptions).toContain('size=65536k');
  expect((await one(state)).status).toBe('unchanged');
});

test('noauto is compared with fstab only', async (context) => {
  const { dir, one, image, readFstab } = site();
  const fields = {
    target: dir('t'),
    source: image(context, 'ext4'),
    fstype: 'ext4',
    persist: true,
  };
  await one(mounted({ ...fields, options: 'noauto,noatime' }));
  expect((await one(mounted({ ...fields, options: 'noauto,noatime' }))).status).toBe('unchanged');
  const { changes } = await one(mounted({ ...fields, options: 'noatime' }));
  expect(changes.map(({ field }) => field)).toEqual(['fstab']);
  expect(readFstab()).not.toContain('noauto');
});

test('a flag that is no longer declared is removed', async () => {
  const { dir, one } = site();
  await one(tmpfs(dir('t'), { options: 'nodev,noexec' }));
  const { changes } = await one(tmpfs(dir('t'), { options: 'nodev' }));
  expect(changes).toEqual([{ field: 'options', from: 'noexec', to: 'exec' }]);
  expect((await findMount(dir('t'))).options).toEqual(['rw', 'nodev', 'relatime']);
});

test('the same bind three times, on one filesystem and through symlinks, is one mount', async () => {
  const { root, dir, one } = site();
  symlinkSync(dir('source'), `${root}/source-link`);
  symlinkSync('target', `${root}/target-link`);
  const statuses = [];
  for (const [source, target] of [
    [dir('source'), dir('target')],
    [`${root}/source-link`, `${root}/target-link`],
    [`${root}/target/../source/`, `${root}//target/`],
  ]) {
    statuses.push((await one(mounted({ source, target, options: 'bind' }))).status);
  }
  expect(statuses).toEqual(['changed', 'unchanged', 'unchanged']);
  expect(await mountsAt(dir('target'))).toHaveLength(1);
});

const readOnlyBind = (source, target, options = 'bind,ro') => `
  const state = h.mounted({ source: '${source}', target: '${target}', options: '${options}' });
  const results = [(await h.apply([state])).results[0], (await h.apply([state])).results[0]];
  console.log(JSON.stringify({ results, entry: await m.findMount('${target}') }));`;
const inUserNamespace = ['unshare', '--user', '--map-root-user', '--mount'];
const failing = (...faults) => [
  'strace',
  '-f',
  '-o',
  '/dev/null',
  ...faults.map((fault) => `--inject=${fault}`),
];

test.for([
  ['a current kernel', []],
  ['a kernel without open_tree', failing('open_tree:error=ENOSYS')],
])(
  'a read-only bind in a user namespace keeps its inherited flags, on %s',
  ([, faults], context) => {
    needsPrograms(context, 'strace');
    const source = site('nosuid,nodev').dir('source');
    const { results, entry } = runScript(readOnlyBind(source, site().dir('t')), [
      ...inUserNamespace,
      ...faults,
    ]);
    expect(results.map(({ status }) => status)).toEqual(['changed', 'unchanged']);
    expect(entry.options).toEqual(['ro', 'nosuid', 'nodev', 'relatime']);
  },
);

test('a read-only bind is never left writable when a step fails', () => {
  // The kernel refuses to lift the inherited nosuid, after the plain bind has worked.
  const script = readOnlyBind(site('nosuid').dir('source'), site().dir('t'), 'bind,ro,suid');
  const { results, entry } = runScript(script, inUserNamespace);
  expect(results[0].error.code).toBe('EPERM');
  expect(entry).toBeUndefined();
});

test('a volume mounted by device and declared by label is unchanged', async (context) => {
  const { dir, one, image } = site();
  const label = `by-label-${process.pid}`;
  sh('mount "$1" "$2"', loopDevice(image(context, 'ext4', 'a', '-L', label)), dir('t'));
  const state = mounted({
    target: dir('t'),
    source: `LABEL=${label}`,
    fstype: 'ext4',
    options: 'defaults',
  });
  expect((await one(state)).status).toBe('unchanged');
});

test('an image gets one loop device, which is freed on unmount', async (context) => {
  const { dir, one, image } = site();
  const source = image(context, 'ext4');
  const state = (target) => mounted({ target, source, fstype: 'ext4', options: 'loop' });
  expect([(await one(state(dir('t')))).status, (await one(state(dir('t')))).status]).toEqual([
    'changed',
    'unchanged',
  ]);
  expect((await one(state(dir('u')))).status).toBe('changed');
  expect(loopsOf(source)).toHaveLength(1);
  await one(unmounted({ target: dir('t') }));
  await one(unmounted({ target: dir('u') }));
  await expect.poll(() => loopsOf(source), { timeout: 20_000 }).toEqual([]);
});

test('another volume in the way is a conflict, and is replaced only when asked and idle', async (context) => {
  const { dir, one, image } = site();
  const [a, b] = ['a', 'b'].map((name) => loopDevice(image(context, 'ext4', name)));
  const target = dir('t');
  sh('mount "$1" "$2"', a, target);
  expect((await one(mounted({ target, source: b }))).error.code).toBe('ERR_MOUNT_CONFLICT');

  const holder = await holdOpen(`${target}/file`);
  const { error } = await one(mounted({ target, source: b, replace: true }));
  expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid: holder.pid, kind: 'fd' }] });
  expect((await findMount(target)).source).toBe(a);

  await holder.stop();
  expect((await one(mounted({ target, source: b, replace: true }))).status).toBe('changed');
  expect((await mountsAt(target)).map(({ source }) => source)).toEqual([b]);
});

test('a space or tab in a path is escaped in fstab only', async () => {
  const { root, dir, one, readFstab, fstab } = site();
  const state = tmpfs(dir('a b\tc'), { persist: true });
  expect((await one(state)).name).toBe(`${root}/a b\tc`);
  expect(readFstab()).toBe(`tmpfs ${root}/a\\040b\\011c tmpfs defaults 0 0\n`);
  expect(JSON.parse(sh('findmnt --json --tab-file "$1"', fstab)).filesystems[0].target).toBe(
    `${root}/a b\tc`,
  );
  expect(await mountsAt(`${root}/a b\tc`)).toHaveLength(1);
  expect((await one(state)).status).toBe('unchanged');
});

test('the fstab line of a busy mount stays until the unmount has worked', async () => {
  const { dir, one, readFstab } = site();
  await one(tmpfs(dir('t'), { persist: true }));
  const before = readFstab();
  const holder = await holdOpen(`${dir('t')}/file`);
  const state = unmounted({ target: dir('t'), persist: true });
  const { error } = await one(state);
  expect(error.code).toBe('EBUSY');
  expect(error.holders).toEqual([
    { kind: 'fd', path: `${dir('t')}/file`, pid: holder.pid, command: 'bash' },
  ]);
  expect(error.message).toContain(`bash (pid ${holder.pid}`);
  expect(readFstab()).toBe(before);

  await holder.stop();
  expect((await one(state)).status).toBe('changed');
  expect([await findMount(dir('t')), readFstab()]).toEqual([undefined, '']);
});

test('a mount that fails leaves no fstab line and no mount point', async () => {
  const { root, one, readFstab } = site();
  const result = await one(
    tmpfs(`${root}/new/t`, { options: 'size=1m,bogus=1', persist: true, createTarget: true }),
  );
  expect(result).toMatchObject({ status: 'failed', changes: [], error: { code: 'EINVAL' } });
  expect(result.error.message).toContain('"bogus=1"');
  expect([readFstab(), existsSync(`${root}/new`)]).toEqual(['', false]);
});

test('a FUSE mount whose daemon died can be unmounted', async (context) => {
  const { dir, one } = site();
  const target = dir('t');
  await deadFuse(context, dir('source'), target);
  expect((await one(unmounted({ target }))).status).toBe('changed');
  expect(await findMount(target)).toBeUndefined();
});

test('a directory on a dead FUSE mount says ENOTCONN', async (context) => {
  const { dir, one } = site();
  const target = dir('t');
  await deadFuse(context, dir('source'), target);
  for (const path of [target, `${target}/below/deeper`]) {
    const { error } = await one(directory({ path, parents: true }));
    expect(error).toMatchObject({ code: 'ENOTCONN', mount: target });
    expect(error.message).not.toContain('File exists');
    expect(await probe(path)).toEqual({ state: 'stale', code: 'ENOTCONN', mount: target });
  }
});

test('each way of keeping a mount busy is named with its kind', async (context) => {
  needsPrograms(context, 'python3');
  const { dir, one, image } = site();
  const target = dir('t');
  await one(tmpfs(target));
  writeFileSync(`${target}/mapped`, 'x');
  copyFileSync('/bin/bash', `${target}/shell`);
  copyFileSync(image(context, 'ext4'), `${target}/disk`);
  sh('mkdir "$1/sub" "$1/cwd" "$1/jail"; mount -t tmpfs sub "$1/sub"', target);
  const python = (code) =>
    background('python3', ['-uc', `import ctypes, os, socket; ${code}; print(1); input()`]);
  const [fd, cwd, exe, mmap, root, socket] = await Promise.all([
    holdOpen(`${target}/file`),
    background('bash', ['-c', 'echo ready; read'], { cwd: `${target}/cwd` }),
    background(`${target}/shell`, ['-c', 'echo ready; read']),
    python(
      `f = os.open('${target}/mapped', 0); ctypes.CDLL(None).mmap(None, 1, 1, 1, f, 0); os.close(f)`,
    ),
    python(`os.chroot('${target}/jail')`),
    python(`s = socket.socket(socket.AF_UNIX); s.bind('${target}/socket')`),
  ]);
  const device = loopDevice(`${target}/disk`);

  const error = await unmount(target).catch((thrown) => thrown);
  expect(error).toMatchObject({
    code: 'EBUSY',
    errno: -16,
    syscall: 'umount2',
    path: target,
    retryable: true,
  });
  const describe = ({ kind, path, pid, device }) =>
    `${kind} ${path.slice(target.length)} ${pid ?? device ?? ''}`;
  expect(error.holders.map(describe).sort()).toEqual([
    `cwd /cwd ${cwd.pid}`,
    `exe /shell ${exe.pid}`,
    `fd /file ${fd.pid}`,
    `loop /disk ${device}`,
    `mmap /mapped ${mmap.pid}`,
    `root /jail ${root.pid}`,
    `socket /socket ${socket.pid}`,
    'submount /sub ',
  ]);
});

test('the bind of a file is replaced after its source was edited by a rename', async () => {
  const { one, root } = site();
  const [source, target] = [`${root}/conf`, `${root}/bound`];
  sh('echo old >"$1"', source);
  const state = mounted({ source, target, options: 'bind', createTarget: true, replace: true });
  await one(state);
  sh('sed -i s/old/new/ "$1"', source);
  expect(await one(state)).toMatchObject({ status: 'changed' });
  expect([sh('cat "$1"', target), (await mountsAt(target)).length]).toEqual(['new\n', 1]);
});

test('unmounted with a source leaves the bind of another directory that was underneath', async () => {
  const { one, dir } = site();
  const target = dir('t');
  sh('mount -n --bind "$1" "$3"; mount -n --bind "$2" "$3"', dir('a'), dir('b'), target);
  await one(unmounted({ target, source: dir('b') }));
  expect(await mountsAt(target)).toMatchObject([{ root: '/a' }]);
});

test('a dry run foresees the recovery of a dead mount, also for the states that come before it', async (context) => {
  const { run, dir } = site();
  const [source, target] = [dir('source'), dir('t')];
  await deadFuse(context, source, target);
  const point = directory({ path: target, mode: 0o750 });
  const fields = { source, target, fstype: 'fuse.bindfs', helpers: true, onStale: 'remount' };
  const states = [
    directory({ path: `${target}/x` }),
    point,
    mounted({ ...fields, requires: [point] }),
  ];
  const { results } = await run(states, { dryRun: true });
  expect(results.map(({ status }) => status)).toEqual(Array(3).fill('would-change'));
});

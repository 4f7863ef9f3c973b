import { existsSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { release } from 'node:os';
import { directory, mounted, unmounted } from 'hoststate';
import { findMount, listMounts } from 'hoststate/mount';
import { describe, expect, test } from 'vitest';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { holdOpen, loopDevice, mountsAt, site } from '../beds/mounts.js';

const tmpfs = (target, options, fields) =>
  mounted({ target, source: 'tmpfs', fstype: 'tmpfs', options, ...fields });
const statuses = ({ results }) => results.map(({ status, error }) => error?.message ?? status);
const modeOf = (path) => statSync(path).mode & 0o7777;

/** Applies a state twice: it must change something, and then nothing. */
async function converges(one, state) {
  const first = await one(state);
  expect([first.error?.message ?? first.status, (await one(state)).status]).toEqual([
    'changed',
    'unchanged',
  ]);
  return first;
}

describe('drift is mended in place', () => {
  test('a tmpfs is resized, and goes back to the default size', async () => {
    const { dir, one } = site();
    await converges(one, tmpfs(dir('t'), 'size=1%,nr_inodes=1k'));
    writeFileSync(`${dir('t')}/kept`, 'data');
    expect(
      (await converges(one, tmpfs(dir('t'), 'size=1000001,nr_inodes=1024'))).changes,
    ).toMatchObject([{ to: 'size=1000001' }]);
    await converges(one, tmpfs(dir('t'), 'defaults'));
    sh('mount -t tmpfs tmpfs "$1"', dir('plain'));
    expect(sh('stat -f -c "%b %c" "$1"', dir('t'))).toBe(
      sh('stat -f -c "%b %c" "$1"', dir('plain')),
    );
    expect(readFileSync(`${dir('t')}/kept`, 'utf8')).toBe('data');
  });

  test("a tmpfs's mode and owner are mended by chmod and chown, also on the way to read-only", async (context) => {
    needsRealRoot(context);
    const { dir, one } = site();
    await converges(one, tmpfs(dir('t'), 'mode=0700'));
    const { id } = await findMount(dir('t'));
    await converges(one, tmpfs(dir('t'), 'mode=750,uid=daemon,gid=7,ro'));
    expect([modeOf(dir('t')), statSync(dir('t')).uid, statSync(dir('t')).gid]).toEqual([
      0o750, 1, 7,
    ]);
    await converges(one, tmpfs(dir('t'), 'mode=1777'));
    expect([modeOf(dir('t')), (await findMount(dir('t'))).id]).toEqual([0o1777, id]);
  });

  test('options that are left out are not managed', async () => {
    const { dir, one } = site();
    sh('mount -t tmpfs -o noexec,size=1m none "$1"', dir('t'));
    expect((await one(tmpfs(dir('t')))).status).toBe('unchanged');
    await converges(one, mounted({ target: dir('t'), options: 'nodev,size=1m' }));
  });

  test('a flag changes one mount; a change of the superblock is refused, naming the others', async () => {
    const { dir, one } = site();
    await one(tmpfs(dir('t'), 'size=1m'));
    sh('mount --bind "$1" "$2"', dir('t'), dir('view'));
    await converges(one, tmpfs(dir('t'), 'size=1m,ro,noexec'));
    writeFileSync(`${dir('view')}/still-writable`, '');
    for (const options of ['size=2m', 'size=1m,sync']) {
      const { error } = await one(tmpfs(dir('t'), options));
      expect(error).toMatchObject({
        code: 'ERR_MOUNT_CONFLICT',
        message: expect.stringContaining(dir('view')),
      });
    }
  });

  test('a mount that matches is never touched, however busy', async () => {
    const { dir, one } = site();
    sh('mount -t tmpfs -o size=65536k,nosuid,nodev,noexec tmpfs "$1"', dir('t'));
    await holdOpen(`${dir('t')}/file`);
    const state = tmpfs(dir('t'), 'defaults,users,nofail,x-systemd.automount,size=64M,comment=x', {
      replace: true,
    });
    expect((await one(state)).status).toBe('unchanged');
  });

  test('what a bind inherits is no drift, and what was declared once is', async () => {
    const source = site('nosuid,noatime').dir('source');
    const { dir, one } = site();
    const bind = (options) => mounted({ source, target: dir('t'), options });
    await converges(one, bind('bind,ro,noexec'));
    await converges(one, bind('bind'));
    expect((await findMount(dir('t'))).options).toEqual(['rw', 'nosuid', 'noatime']);
  });

  test('the submounts of a read-only rbind are kept read-only', async () => {
    const { dir, one } = site();
    await one(tmpfs(dir('source/sub')));
    const state = mounted({ source: dir('source'), target: dir('t'), options: 'rbind,ro' });
    await converges(one, state);
    sh('mount -o remount,bind,rw "$1/sub"', dir('t'));
    expect((await converges(one, state)).changes).toEqual([
      { field: `options of ${dir('t')}/sub`, from: 'rw', to: 'ro' },
    ]);
  });

  test('propagation, on a directory that is bound on itself', async () => {
    const { dir, one } = site();
    for (const type of ['shared', 'private', 'unbindable']) {
      await converges(
        one,
        mounted({ source: dir('t'), target: dir('t'), options: ['bind', `r${type}`] }),
      );
      expect((await mountsAt(dir('t'))).map(({ propagation }) => propagation)).toEqual([type]);
    }
  });

  test('a bind of what lies below its own target', async () => {
    const { dir, one } = site();
    await converges(one, mounted({ source: dir('t/inner'), target: dir('t'), options: 'bind' }));
  });

  test('remountOn remounts once for a trigger that changed', async () => {
    const { root, dir, run } = site();
    await run([tmpfs(dir('t'), 'nodev')]);
    const trigger = directory({ path: `${root}/trigger` });
    const states = [trigger, tmpfs(dir('t'), 'nodev', { remountOn: [trigger] })];
    expect((await run(states)).results[1].changes).toEqual([
      { field: 'remounted', from: false, to: true },
    ]);
    expect((await run(states)).changed).toBe(false);
  });
});

describe('filesystems on disks', () => {
  test('ext4 options come and go, shown or not', async (context) => {
    const { dir, one, image } = site();
    const source = image(context, 'ext4');
    const ext4 = (options) => mounted({ target: dir('t'), source, fstype: 'ext4', options });
    await converges(
      one,
      ext4('data=ordered,barrier=1,acl,user_xattr,commit=9,discard,errors=remount-ro'),
    );
    await converges(one, ext4('nobarrier'));
    expect((await findMount(dir('t'))).superOptions.join()).toMatch(
      /^(?!.*(commit|discard|remount-ro)).*nobarrier/,
    );
    await converges(one, ext4('defaults'));
    expect((await findMount(dir('t'))).superOptions).not.toContain('nobarrier');
  });

  test('what a remount cannot change needs replace', async (context) => {
    const { dir, one, image } = site();
    const fields = { target: dir('t'), source: image(context, 'xfs'), fstype: 'xfs' };
    await converges(one, mounted({ ...fields, options: 'logbufs=4,logbsize=65536' }));
    const { error } = await one(mounted({ ...fields, options: 'logbufs=6' }));
    expect(error).toMatchObject({
      code: 'ERR_MOUNT_CONFLICT',
      message: expect.stringMatching(/logbufs=4.*logbufs=6.*replace/),
    });
    await converges(one, mounted({ ...fields, options: 'logbufs=6', replace: true }));
    expect((await findMount(dir('t'))).superOptions).toContain('logbufs=6');
  });

  test('an option that is never shown is compared with the run record, and losing that unmounts nothing', async (context) => {
    const { root, dir, one, image } = site();
    const fields = { target: dir('t'), source: image(context, 'btrfs'), fstype: 'btrfs' };
    await converges(one, mounted({ ...fields, options: 'max_inline=2048' }));
    expect((await findMount(dir('t'))).superOptions.join()).not.toContain('max_inline');
    expect(
      (await one(mounted({ ...fields, options: 'max_inline=1024' }), { dryRun: true })).status,
    ).toBe('would-change');
    expect((await one(mounted({ ...fields, options: [] }))).error.message).toContain(
      'max_inline=2048',
    );
    rmSync(`${root}/run`, { recursive: true });
    expect((await one(mounted({ ...fields, options: [], replace: true }))).status).toBe(
      'unchanged',
    );
  });

  test('btrfs subvolumes are told apart', async (context) => {
    const { dir, one, image } = site();
    const source = loopDevice(image(context, 'btrfs'));
    sh(
      'mount "$1" "$2"; btrfs -q subvolume create "$2/@a"; btrfs -q subvolume create "$2/@b"; umount "$2"',
      source,
      dir('t'),
    );
    const subvolume = (name, fields) =>
      mounted({ target: dir('t'), source, options: `subvol=${name},compress=zstd`, ...fields });
    await converges(one, subvolume('@a'));
    expect((await one(subvolume('/@a/'))).status).toBe('unchanged');
    expect((await one(subvolume('@b'))).error.code).toBe('ERR_MOUNT_CONFLICT');
    await converges(one, subvolume('@b', { replace: true }));
    expect((await findMount(dir('t'))).root).toBe('/@b');
  });

  test('squashfs, and a write-protected device, are read-only without drifting', async (context) => {
    needsPrograms(context, 'mksquashfs');
    const { root, dir, one, image } = site();
    const protectedDevice = loopDevice(image(context, 'ext4'), '--read-only');
    sh('mksquashfs "$1" "$2" -quiet -no-progress', dir('files'), `${root}/squash`);
    await converges(
      one,
      mounted({ target: dir('s'), source: `${root}/squash`, options: 'defaults' }),
    );
    await converges(one, mounted({ target: dir('again'), source: `${root}/squash` }));
    const { warnings } = await converges(
      one,
      mounted({ target: dir('p'), source: protectedDevice, options: 'defaults' }),
    );
    expect(warnings).toEqual([expect.stringContaining('write-protected')]);
  });

  test('a disk that the kernel turned read-only is never made writable', async (context) => {
    const { dir, one, image } = site();
    const state = mounted({
      target: dir('t'),
      source: image(context, 'ext4'),
      options: 'errors=remount-ro',
      replace: true,
    });
    await converges(one, state);
    sh('mount -o remount,ro "$1"', dir('t'));
    await converges(one, state);
    writeFileSync(
      `/sys/fs/ext4/${(await findMount(dir('t'))).source.slice(5)}/trigger_fs_error`,
      'on purpose',
    );
    expect((await one(state)).error.code).toBe('ERR_FILESYSTEM_READ_ONLY');
    expect(() => writeFileSync(`${dir('t')}/file`, '')).toThrow(/EROFS/);
  });

  test('an overlay is compared by its layers', async () => {
    const { dir, one } = site();
    const overlay = (lower, fields) =>
      mounted({
        target: dir('t'),
        source: 'overlay',
        fstype: 'overlay',
        options: [`lowerdir=${lower}`, `upperdir=${dir('up per')}`, `workdir=${dir('work')}`],
        ...fields,
      });
    await converges(one, overlay(`${dir('a')}:${dir('b,c').replace(',', '\\,')}`));
    expect((await one(overlay(dir('a')))).error.code).toBe('ERR_MOUNT_CONFLICT');
    await converges(one, overlay(dir('a'), { replace: true }));
    expect((await one(overlay(`${dir('a')}/`))).status).toBe('unchanged');
  });

  test('layers that are added one at a time are the same layers', async (context) => {
    const [major, minor] = release().split('.').map(Number);
    if (major * 100 + minor < 608) context.skip('lowerdir+ came with Linux 6.8');
    const { dir, one } = site();
    const overlay = (options) => mounted({ target: dir('t'), fstype: 'overlay', options });
    await converges(one, overlay(`lowerdir+=${dir('a')},lowerdir+=${dir('b')}`));
    expect((await one(overlay(`lowerdir=${dir('a')}:${dir('b')}`))).status).toBe('unchanged');
    const swapped = await one(overlay(`lowerdir+=${dir('b')},lowerdir+=${dir('a')}`));
    expect(swapped.error.code).toBe('ERR_MOUNT_CONFLICT');
  });
});

describe('replace', () => {
  test('never destroys a tmpfs that holds files, in a dry run or a real one', async () => {
    const { dir, one } = site();
    await one(tmpfs(dir('t')));
    writeFileSync(`${dir('t')}/precious`, 'data');
    const state = mounted({
      target: dir('t'),
      source: dir('other'),
      options: 'bind',
      replace: true,
      lazy: true,
    });
    for (const dryRun of [true, false])
      expect((await one(state, { dryRun })).error.message).toContain('holds files');
    rmSync(`${dir('t')}/precious`);
    await converges(one, state);
  });

  test('takes no submount along, even when lazy', async () => {
    const { dir, one } = site();
    await one(mounted({ target: dir('t'), source: dir('a'), options: 'bind' }));
    await one(tmpfs(dir('t/sub')));
    const { error } = await one(
      mounted({ target: dir('t'), source: dir('b'), options: 'bind', replace: true, lazy: true }),
    );
    expect(error).toMatchObject({
      code: 'EBUSY',
      holders: [{ kind: 'submount', path: dir('t/sub') }],
    });
  });

  test('checks the new mount before it unmounts', async () => {
    const { root, dir, one } = site();
    await one(tmpfs(dir('t')));
    const before = await findMount(dir('t'));
    for (const fields of [
      { source: `${root}/absent`, options: 'bind' },
      { source: 'other', fstype: 'tmpfs', options: 'bogus' },
    ]) {
      const { error } = await one(mounted({ target: dir('t'), replace: true, ...fields }));
      expect(error.message).toMatch(/(does not exist|"bogus".*\))$/);
    }
    expect(await findMount(dir('t'))).toEqual(before);
  });

  test.for(['a bind', 'an image'])('puts %s back if the new mount fails', async (kind, context) => {
    const { root, dir, one, image } = site();
    const old =
      kind === 'a bind'
        ? { source: dir('a'), options: 'bind,nodev' }
        : { source: image(context, 'ext4'), options: 'nodev,commit=7' };
    await one(mounted({ target: dir('t'), ...old }));
    writeFileSync(`${dir('t')}/kept`, 'data');
    // A file can't be bound on a directory, which only trying shows.
    const { error } = await one(
      mounted({ target: dir('t'), source: `${root}/fstab`, options: 'bind', replace: true }),
    );
    expect(error.message).toContain('The old mount is back in place');
    expect(readFileSync(`${dir('t')}/kept`, 'utf8')).toBe('data');
    expect((await one(mounted({ target: dir('t'), ...old }))).status).toBe('unchanged');
  });

  test('a bind whose source was made anew is no longer the declared one', async () => {
    const { dir, one } = site();
    const fields = { target: dir('t'), source: dir('source'), options: 'bind' };
    await one(mounted(fields));
    sh('rmdir "$1"; mkdir "$1"', dir('source'));
    expect((await one(mounted(fields))).error.code).toBe('ERR_MOUNT_CONFLICT');
    await converges(one, mounted({ ...fields, replace: true }));
  });
});

describe('unmounted', () => {
  test('clears a stack, and removes the mount point only if it is empty', async () => {
    const { root, dir, one } = site();
    writeFileSync(`${dir('full')}/hidden`, '');
    for (const name of ['empty', 'empty', 'full']) sh('mount -t tmpfs x "$1"', dir(name));
    await converges(one, unmounted({ target: `${root}/empty`, removeTarget: true }));
    const result = await converges(one, unmounted({ target: `${root}/full`, removeTarget: true }));
    expect([existsSync(`${root}/empty`), existsSync(`${root}/full/hidden`)]).toEqual([false, true]);
    expect(result).toMatchObject({
      changes: [{ field: 'mounted' }],
      warnings: [expect.stringContaining('not empty')],
    });
  });

  test('with a source, leaves the mount and the line of another', async () => {
    const { dir, one, readFstab } = site();
    await one(mounted({ target: dir('t'), source: dir('a'), options: 'bind', persist: true }));
    expect(
      (await one(unmounted({ target: dir('t'), source: dir('b'), persist: true }))).status,
    ).toBe('unchanged');
    await converges(one, unmounted({ target: dir('t'), source: dir('a'), persist: true }));
    expect(readFstab()).toBe('');
  });

  test('refuses / under another name', async () => {
    const { root, one } = site();
    symlinkSync('/', `${root}/up`);
    expect((await one(unmounted({ target: `${root}/up`, lazy: true }))).error.code).toBe(
      'ERR_UNSAFE_UNMOUNT',
    );
  });
});

describe('one run is enough', () => {
  test('paths give the order, whatever the list says', async () => {
    const { root, run } = site();
    const states = [
      mounted({
        target: `${root}/view`,
        source: `${root}/a/b/c`,
        options: 'bind',
        createTarget: true,
      }),
      directory({ path: `${root}/a/b/c`, mode: 0o700 }),
      tmpfs(`${root}/a/b`, 'size=1m', { createTarget: true }),
      tmpfs(`${root}/a`, 'size=1m'),
      directory({ path: `${root}/a`, mode: 0o750 }),
    ];
    expect(statuses(await run(states, { dryRun: true }))).toEqual(Array(5).fill('would-change'));
    expect(existsSync(`${root}/a`)).toBe(false);
    expect(statuses(await run(states))).toEqual(Array(5).fill('changed'));
    expect([modeOf(`${root}/a`), modeOf(`${root}/view`)]).toEqual([0o750, 0o700]);
    expect((await run(states)).changed).toBe(false);

    const down = await run(
      ['a', 'a/b', 'view'].map((name) => unmounted({ target: `${root}/${name}` })),
    );
    expect(statuses(down)).toEqual(Array(3).fill('changed'));
    expect((await listMounts()).filter(({ target }) => target.startsWith(`${root}/`))).toEqual([]);
  });

  test('a directory that a mount hides is made again, also behind a symlink', async () => {
    const { root, dir, run } = site();
    symlinkSync(dir('real'), `${root}/link`);
    const below = directory({ path: `${root}/link/below`, mode: 0o700 });
    const states = [below, tmpfs(dir('real'), undefined, { requires: [below] })];
    expect(statuses(await run(states))).toEqual(['changed', 'changed']);
    expect((await run(states)).changed).toBe(false);
  });

  test('nothing is written below a mount that failed', async () => {
    const { dir, run } = site();
    const { results } = await run([
      directory({ path: `${dir('t')}/below` }),
      tmpfs(dir('t'), 'bogus'),
    ]);
    expect(results[0]).toMatchObject({
      status: 'skipped',
      error: { code: 'ERR_REQUISITE_FAILED' },
    });
    expect(existsSync(`${dir('t')}/below`)).toBe(false);
  });

  test('two runs at once stack nothing', async () => {
    const { dir, run } = site();
    await Promise.all([1, 2, 3].map(() => run([tmpfs(dir('t'))])));
    expect(await mountsAt(dir('t'))).toHaveLength(1);
  });

  test('createTarget makes a file for a file', async () => {
    const { root, one, fstab } = site();
    await converges(
      one,
      mounted({ target: `${root}/new/file`, source: fstab, options: 'bind', createTarget: true }),
    );
    expect(statSync(`${root}/new/file`).isFile()).toBe(true);
    expect((await one(tmpfs(`${root}/absent`))).error.message).toContain('createTarget');
  });
});

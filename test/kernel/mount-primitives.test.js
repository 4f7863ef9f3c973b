import { existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import {
  findHolders,
  findMount,
  HostStateError,
  listMounts,
  mount,
  pathFromBytes,
  pathToBytes,
  probe,
  remount,
  SystemError,
  unmount,
  watchMounts,
} from 'hoststate/mount';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import {
  background,
  holdOpen,
  loopDevice,
  loopsOf,
  mountsAt,
  runScript,
  site,
} from '../beds/mounts.js';

const tmpfs = (target, options) => mount({ source: 'tmpfs', target, fstype: 'tmpfs', options });
const failure = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

describe('kinds of mount', () => {
  test.for(['ext4', 'xfs', 'btrfs'])(
    'the type of a %s image is found by itself',
    async (fstype, context) => {
      const { dir, image } = site();
      await mount({ source: image(context, fstype), target: dir('t') });
      expect(await findMount(dir('t'))).toMatchObject({
        fstype,
        root: '/',
        source: expect.stringMatching(/^\/dev\/loop/),
      });
    },
  );

  test('an image inside a file, and an overlapping part of it', async (context) => {
    const { root, dir, image } = site();
    const source = `${root}/padded`;
    sh('{ head -c 1M /dev/zero; cat "$1"; } >"$2"', image(context, 'ext4'), source);
    await mount({ source, target: dir('t'), options: 'offset=1MiB' });
    expect((await findMount(dir('t'))).fstype).toBe('ext4');
    const error = await failure(
      mount({ source, target: dir('u'), fstype: 'ext4', options: 'offset=2m' }),
    );
    expect(error.code).toBe('EBUSY');
    expect(error.message).toContain('overlapping');
  });

  test('one image mounted from many calls at once gets one loop device', async (context) => {
    const { dir, image } = site();
    const source = image(context, 'ext4');
    await Promise.all(
      [...'abcdef'].map((name) => mount({ source, target: dir(name), fstype: 'ext4' })),
    );
    expect(loopsOf(source)).toHaveLength(1);
  });

  test('UUID, LABEL and PARTUUID are found without udev', async (context) => {
    needsRealRoot(context);
    needsPrograms(context, 'sfdisk', 'partx', 'mkfs.ext4');
    const { root, dir } = site();
    sh('truncate -s 20M "$1"; printf "label: gpt\\n,,\\n" | sfdisk -q "$1"', `${root}/disk`);
    const disk = loopDevice(`${root}/disk`, '--partscan');
    const label = `a b ${process.pid}`;
    sh('partx -u "$1"; mkfs.ext4 -q -L "$2" "$1p1"', disk, label);
    const tag = (name) => sh('blkid -p -o value -s "$1" "$2p1"', name, disk).trim();
    for (const source of [
      `UUID=${tag('UUID')}`,
      `LABEL="${label}"`,
      `PARTUUID=${tag('PART_ENTRY_UUID').toUpperCase()}`,
    ]) {
      await mount({ source, target: dir('t') });
      expect((await findMount(dir('t'))).source).toBe(`${disk}p1`);
      await unmount(dir('t'));
    }
  });

  test("a tag follows udev's link, unless the link is out of date", (context) => {
    const { dir, image } = site();
    const label = `twin ${process.pid}`;
    const [a, b] = ['a', 'b'].map((name) => loopDevice(image(context, 'ext4', name, '-L', label)));
    const other = loopDevice(image(context, 'ext4', 'other'));
    const withLinkTo = (device) => {
      // Only our own devices: the partitions of other tests come and go.
      const setup = `mount -t tmpfs dev "$0"; cp -a ${a} ${b} ${other} /dev/null "$0"; mkdir -p "$0/disk/by-label"
        ln -s ../../${device.slice(5)} "$0/disk/by-label/twin\\\\x20${process.pid}"; mount --move "$0" /dev; exec "$@"`;
      return runScript(
        `const done = await m.mount({ source: 'LABEL=${label}', target: '${dir('t')}' }).catch((error) => error);
         console.log(JSON.stringify(done?.code ?? (await m.findMount('${dir('t')}')).source));`,
        ['unshare', '--mount', 'bash', '-ec', setup, dir('dev')],
      );
    };
    expect([withLinkTo(a), withLinkTo(b), withLinkTo(other)]).toEqual([
      a,
      b,
      'ERR_AMBIGUOUS_SOURCE',
    ]);
  });

  test('files and devices can be bound, read-only too', async () => {
    const { root } = site();
    for (const name of ['file', 'view', 'null']) writeFileSync(`${root}/${name}`, name);
    await mount({ source: `${root}/file`, target: `${root}/view`, options: ['bind', 'ro'] });
    await mount({ source: '/dev/null', target: `${root}/null`, options: 'bind' });
    expect(readFileSync(`${root}/view`, 'utf8')).toBe('file');
    expect(() => writeFileSync(`${root}/view`, '')).toThrow(/EROFS/);
    expect(statSync(`${root}/null`).isCharacterDevice()).toBe(true);
  });

  test('a read-only rbind is read-only all the way down', async () => {
    const { dir } = site();
    await tmpfs(dir('source/sub'));
    await mount({ source: dir('source'), target: dir('t'), options: 'rbind,ro' });
    expect(() => writeFileSync(`${dir('t')}/sub/file`, '')).toThrow(/EROFS/);
    expect((await findMount(dir('source/sub'))).options[0]).toBe('rw');
  });

  test('a name that is not UTF-8 round-trips', async () => {
    const bytes = Buffer.concat([Buffer.from(`${site().root}/é\n\\`), Buffer.of(0xff, 0xc3)]);
    mkdirSync(bytes);
    await tmpfs(pathFromBytes(bytes));
    expect(
      (await listMounts()).filter(({ target }) => pathToBytes(target).equals(bytes)),
    ).toHaveLength(1);
    await unmount(pathFromBytes(bytes));
    expect(await findMount(pathFromBytes(bytes))).toBeUndefined();
  });
});

describe('errors', () => {
  test('a syscall error is typed, and its stack shows the caller', async () => {
    const { root } = site();
    async function theCaller() {
      await tmpfs(`${root}/absent`);
    }
    const error = await failure(theCaller());
    expect(error).toBeInstanceOf(SystemError);
    expect(error).toBeInstanceOf(HostStateError);
    expect(error).toMatchObject({
      code: 'ENOENT',
      errno: -2,
      path: `${root}/absent`,
      retryable: false,
    });
    expect(error.stack).toContain('theCaller');
  });

  test.for(['ext4', 'xfs', 'btrfs'])('EINVAL from %s names the option', async (fstype, context) => {
    const { dir, image } = site();
    const source = image(context, fstype);
    const error = await failure(
      mount({ source, target: dir('t'), fstype, options: 'discard,nonsense=1' }),
    );
    expect(error.code).toBe('EINVAL');
    expect(error.message).toContain('nonsense');
    await expect.poll(() => loopsOf(source), { timeout: 20_000 }).toEqual([]);
  });

  test('the wrong type, no filesystem and a directory each say so', async (context) => {
    const { root, dir, image } = site();
    const message = async (source, fstype) =>
      (await failure(mount({ source, target: dir('t'), fstype }))).message;
    writeFileSync(`${root}/zeros`, Buffer.alloc(2 ** 20));
    expect(await message(image(context, 'ext4'), 'xfs')).toContain('holds ext4, not xfs');
    expect(await message(`${root}/zeros`)).toContain('holds no filesystem');
    expect(await message(dir('source'))).toContain('add the option bind');
    expect(await message('LABEL=no-such-label')).toContain(
      'no block device has LABEL=no-such-label',
    );
  });

  test('a refused password is not shown', async () => {
    const error = await failure(tmpfs(site().dir('t'), ['password=s3cr,3tw0rd']));
    expect(error.message).toContain('password=<redacted>');
    expect(JSON.stringify({ ...error, stack: error.stack })).not.toMatch(/s3cr|3tw0rd/);
  });

  test('without privileges the error names CAP_SYS_ADMIN', (context) => {
    needsPrograms(context, 'setpriv');
    const { root, dir } = site();
    const messages = runScript(
      `const fields = { source: 'x', target: '${dir('t')}', fstype: 'tmpfs' };
       const calls = [m.mount(fields), m.unmount('${root}'), m.remount('${root}', 'noexec')];
       const errors = await Promise.all(calls.map((call) => call.catch((error) => error)));
       errors.push((await h.apply([h.mounted(fields)])).results[0].error);
       console.log(JSON.stringify(errors.map(({ message }) => message)));`,
      ['setpriv', '--bounding-set=-sys_admin'],
    );
    expect(messages).toEqual(Array(4).fill(expect.stringContaining('CAP_SYS_ADMIN')));
  });

  test('a call that was aborted beforehand does nothing', async () => {
    const target = site().dir('t');
    const error = await failure(
      mount({ source: 'x', target, fstype: 'tmpfs', signal: AbortSignal.abort() }),
    );
    expect([error.code, await findMount(target)]).toEqual(['ERR_ABORTED', undefined]);
  });
});

describe('remount', () => {
  test('what is not named stays', async () => {
    const target = site().dir('t');
    await tmpfs(target, 'nosuid,noatime,sync,size=1m');
    await remount(target, 'ro,size=2m');
    expect(await findMount(target)).toMatchObject({
      options: ['ro', 'nosuid', 'noatime'],
      superOptions: expect.arrayContaining(['ro', 'sync', 'size=2048k']),
    });
    await remount(target, ['rw', 'atime', 'shared']);
    expect(await findMount(target)).toMatchObject({
      options: ['rw', 'nosuid', 'relatime'],
      propagation: 'shared',
    });
  });

  test('with bind it changes that mount alone', async () => {
    const { root, dir } = site();
    await mount({ source: dir('source'), target: dir('t'), options: 'bind' });
    await remount(dir('t'), 'bind,ro');
    expect((await findMount(dir('t'))).options[0]).toBe('ro');
    expect((await findMount(root)).superOptions[0]).toBe('rw');
  });

  test('read-only with a writer is EBUSY, with the writer', async () => {
    const target = site().dir('t');
    await tmpfs(target);
    const { pid } = await holdOpen(`${target}/file`);
    expect(await failure(remount(target, 'ro'))).toMatchObject({
      code: 'EBUSY',
      holders: [{ pid }],
    });
  });
});

describe('unmount', () => {
  test('refuses / and what is not a mount point', async () => {
    const { root, dir } = site();
    symlinkSync('/', `${root}/up`);
    expect((await failure(unmount(`${root}/up`, { lazy: true }))).code).toBe('ERR_UNSAFE_UNMOUNT');
    expect((await failure(unmount(dir('t')))).message).toContain('is not a mount point');
  });

  test('recursive takes stacked and hidden mounts', async () => {
    const { root, dir } = site();
    for (const name of ['t', 't/a/b', 't/a', 't/a', 't/a/b', 't/c']) await tmpfs(dir(name));
    await unmount(dir('t'), { recursive: true });
    expect((await listMounts()).filter(({ target }) => target.startsWith(`${root}/`))).toEqual([]);
  });

  test.for(['recursive', 'lazy'])(
    "%s on a shared rbind leaves the source's submounts",
    async (mode) => {
      const { dir } = site();
      await tmpfs(dir('source'), 'shared');
      await tmpfs(dir('source/sub'));
      await tmpfs(dir('source/sub/deep'));
      await mount({ source: dir('source'), target: dir('t'), options: 'rbind' });
      await unmount(dir('t'), { [mode]: true });
      expect(await findMount(dir('t'))).toBeUndefined();
      expect(await mountsAt(dir('source/sub/deep'))).toHaveLength(1);
    },
  );

  test('lazy detaches a busy mount', async () => {
    const target = site().dir('t');
    await tmpfs(target);
    await holdOpen(`${target}/file`);
    await unmount(target, { lazy: true });
    expect(existsSync(`${target}/file`)).toBe(false);
  });
});

describe('looking', () => {
  test('findMount gives the top of a stack, and not a mount that is hidden', async () => {
    const { root, dir } = site();
    for (const [source, name] of [
      ['hidden', 'a/b'],
      ['low', 'a'],
      ['top', 'a'],
    ]) {
      await mount({ source, target: dir(name), fstype: 'tmpfs' });
    }
    expect((await findMount(`${root}/a`)).source).toBe('top');
    expect(await findMount(dir('a/b'))).toBeUndefined();
  });

  test('findMount sees a renamed parent, which the kernel does not announce', async () => {
    const { root, dir } = site();
    await tmpfs(dir('old/t'));
    await listMounts();
    sh('mv "$1/old" "$1/new"', root);
    expect((await findMount(`${root}/new/t`)).fstype).toBe('tmpfs');
  });

  test('probe tells ok from missing', async () => {
    const { root } = site('size=8m');
    expect(await probe(root)).toMatchObject({ state: 'ok', usage: { totalBytes: 8 * 2 ** 20 } });
    expect(await probe(`${root}/absent/too`)).toEqual({ state: 'missing', code: 'ENOENT' });
    expect(await probe(`${root}/fstab/below`)).toEqual({ state: 'missing', code: 'ENOTDIR' });
  });

  test('holders of another mount of the same filesystem are not named', async () => {
    const { dir } = site();
    await mount({ source: dir('source'), target: dir('t'), options: 'bind' });
    await holdOpen(`${dir('source')}/file`);
    await holdOpen(`${dir('t-sibling')}/file`);
    expect(await findHolders(dir('t'))).toEqual([]);
  });

  test('a holder in another namespace counts only if the unmount would reach it', async () => {
    const { root, dir } = site();
    await remount(root, 'shared');
    await tmpfs(dir('t'));
    const enter = (how) =>
      background('unshare', [
        '-m',
        `--propagation=${how}`,
        'bash',
        '-c',
        'cd "$0"; echo; read',
        dir('t'),
      ]);
    const [slave] = [await enter('slave'), await enter('private')];
    expect(await failure(unmount(dir('t')))).toMatchObject({
      code: 'EBUSY',
      holders: [{ pid: slave.pid, kind: 'cwd' }],
    });
  });

  test('holders says when it could not see every process', () => {
    const script = `console.log((await m.findHolders('${site().root}')).complete)`;
    expect(runScript(script, ['unshare', '--pid', '--fork', '--mount-proc'])).toBe(false);
    expect(runScript(script, ['unshare', '--user'])).toBe(false);
  });

  test('watchMounts reports what another process does', async () => {
    const target = site().dir('t');
    const watcher = await watchMounts();
    onTestFinished(() => watcher.close());
    const heard = [];
    watcher.on('events', (events) => heard.push(...events.map(({ type }) => type)));
    const batches = watcher[Symbol.asyncIterator]();
    const eventsAfter = async (script) => {
      sh(script, target);
      return (await batches.next()).value;
    };
    expect(await eventsAfter('mount -t tmpfs x "$1"')).toMatchObject([
      { type: 'added', mount: { target } },
    ]);
    const [changed] = await eventsAfter('mount -o remount,noexec "$1"');
    expect([changed.type, changed.previous.options, changed.mount.options]).toEqual([
      'changed',
      ['rw', 'relatime'],
      ['rw', 'noexec', 'relatime'],
    ]);
    expect(await eventsAfter('umount "$1"')).toMatchObject([
      { type: 'removed', mount: { target } },
    ]);
    const ending = batches.next();
    await watcher.close();
    expect([(await ending).done, heard]).toEqual([true, ['added', 'changed', 'removed']]);
  });
});

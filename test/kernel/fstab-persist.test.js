// A persisted line beside links, other states and the flags of its source. mount(8) is the judge.
import { symlinkSync, writeFileSync } from 'node:fs';
import { file, mounted, symlink, unmounted } from 'hoststate';
import { parseFstab } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { sh } from '../beds/kernel.js';
import { loopDevice, mountsAt, site } from '../beds/mounts.js';

const tmpfs = (target, more) => mounted({ target, fstype: 'tmpfs', persist: true, ...more });
const flagsBelow = (target) => sh('findmnt -Rrno TARGET,VFS-OPTIONS "$1"', target);

/** Unmounts `target`, and mounts it from its line. */
const boot = (target, fstab) => sh('umount -nR "$1"; mount -n -T "$2" "$1"', target, fstab);

describe('after a boot, a bind', () => {
  test.for(['bind,ro', 'bind,noatime', 'bind,ro,exec'])(
    'with %s has the flags that it inherited',
    async (options) => {
      const { one, dir, fstab } = site();
      sh('mount -nt tmpfs -o nosuid,nodev,noexec t "$1"', dir('from'));
      const state = mounted({ source: dir('from'), target: dir('t'), options, persist: true });
      expect((await one(state)).status).toBe('changed');
      const reported = flagsBelow(dir('t'));
      expect(reported).toContain('nosuid');
      boot(dir('t'), fstab);
      expect(flagsBelow(dir('t'))).toBe(reported);
      expect((await one(state)).status).toBe('unchanged');
    },
  );

  test('with rbind,ro has no writable submount, or its line is refused', async () => {
    const { one, dir, fstab, readFstab } = site();
    sh('mount -nt tmpfs t "$1"', dir('from/below'));
    const target = dir('t');
    const result = await one(
      mounted({ source: dir('from'), target, options: 'rbind,ro', persist: true }),
    );
    const [, minor] = /util-linux 2\.(\d+)/.exec(sh('mount --version'));
    if (minor < 39) {
      expect(result.error.message).toMatch(/would not boot.*util-linux 2.39/);
      expect([readFstab(), await mountsAt(target)]).toEqual(['', []]);
      return;
    }
    const reported = flagsBelow(target);
    boot(target, fstab);
    expect(flagsBelow(target)).toBe(reported);
  });
});

test('a disk on the network gets _netdev, also below device mapper', async (context) => {
  const { one, dir, image, root, readFstab } = site();
  const source = loopDevice(image(context, 'ext4'));
  // The bed has no iSCSI target, so this namespace's sysfs shows one under the device.
  const own = `/sys/class/block/${source.slice(5)}/slaves`;
  const disk = dir('sys/host3/session1/target3:0:0/3:0:0:0/block/sdx');
  symlinkSync(disk, `${dir('slaves')}/sdx`);
  sh('mount -n --bind "$1" "$2"', `${root}/slaves`, own);
  onTestFinished(() => sh('umount -n "$1"', own));
  const state = mounted({ source, target: dir('t'), fstype: 'ext4', persist: true });
  onTestFinished(() => sh('umount "$1"', dir('t')));
  expect([(await one(state)).status, (await one(state)).status]).toEqual(['changed', 'unchanged']);
  expect(parseFstab(readFstab()).entries[0].options).toEqual(['_netdev']);
});

test('a new line names the subvolume that is mounted, if that is not the default', async (context) => {
  const { one, dir, image, fstab } = site();
  const [source, target] = [image(context, 'btrfs'), dir('t')];
  sh(
    'mount -n "$1" "$2"; btrfs -q subvolume create "$2/@"; btrfs subvolume set-default "$2/@"',
    source,
    target,
  );
  const state = mounted({ source, target, fstype: 'btrfs', options: 'defaults', persist: true });
  expect((await one(state)).warnings.join()).toMatch(/is not the default/);
  boot(target, fstab);
  expect((await mountsAt(target))[0].root).toBe('/');
  expect((await one(state)).status).toBe('unchanged');
});

describe.for([
  ['a link above it', 'up/t'],
  ['a link to it', 'direct'],
])('a line that reaches the mount point through %s', ([, spelled]) => {
  function linked() {
    const place = site();
    const target = place.dir('real/t');
    symlinkSync('real', `${place.root}/up`);
    symlinkSync(target, `${place.root}/direct`);
    const line = `tmpfs ${place.root}/${spelled} tmpfs size=1m 0 0\n`;
    writeFileSync(place.fstab, line);
    return { ...place, target, line };
  }

  test('is kept, and changed', async () => {
    const { one, target, line, readFstab } = linked();
    await one(tmpfs(target, { options: 'size=1m' }));
    expect(readFstab()).toBe(line);
    await one(tmpfs(target, { options: 'size=2m' }));
    expect(readFstab()).toBe(`tmpfs ${target} tmpfs size=2m 0 0\n`);
  });

  test('is removed', async () => {
    const { one, target, readFstab } = linked();
    await one(unmounted({ target, persist: true }));
    expect(readFstab()).toBe('');
  });
});

describe('beside a file that manages fstab', () => {
  test.for([
    ['no line', () => '# managed\n'],
    ['only the line of another', () => 'tmpfs /mnt/other tmpfs size=1m 0 0\n'],
    ['other options', (target) => `tmpfs ${target} tmpfs size=2m 0 0\n`],
  ])('contents with %s are a contradiction', async ([, contents]) => {
    const { run, dir, fstab, readFstab } = site();
    const target = dir('t');
    const states = [
      file({ path: fstab, contents: contents(target) }),
      tmpfs(target, { options: 'size=1m' }),
    ];
    await expect(run(states)).rejects.toThrow(/contradict/);
    expect([readFstab(), await mountsAt(target)]).toEqual(['', []]);
  });

  test('so are contents with a line that is to go', async () => {
    const { run, dir, fstab } = site();
    const contents = `tmpfs ${dir('t')} tmpfs defaults 0 0\n`;
    const states = [
      file({ path: fstab, contents }),
      unmounted({ target: dir('t'), persist: true }),
    ];
    await expect(run(states)).rejects.toThrow(/contradict/);
  });

  test('a source that lacks the line fails the mount, and is not undone', async () => {
    const { run, dir, root, fstab, readFstab } = site();
    writeFileSync(`${root}/source`, '# managed\n');
    const { results } = await run([
      tmpfs(dir('t')),
      file({ path: fstab, source: `${root}/source` }),
    ]);
    expect(results.find(({ kind }) => kind === 'mounted').error.message).toMatch(/contradicts/);
    expect(readFstab()).toBe('# managed\n');
  });

  test('contents that have the line hold, and a dry run foresees no edit', async () => {
    const { run, dir, fstab, readFstab } = site();
    const contents = `tmpfs\t${dir('t')}/\ttmpfs\tsize=1024k\t0 0\n`;
    const states = [tmpfs(dir('t'), { options: 'size=1m' }), file({ path: fstab, contents })];
    const { results } = await run(states, { dryRun: true });
    expect(results.flatMap(({ changes }) => changes).map(({ field }) => field)).not.toContain(
      'fstab',
    );
    expect((await run(states)).ok).toBe(true);
    expect([(await run(states)).changed, readFstab()]).toEqual([false, contents]);
  });
});

describe("Salt's line for a mount point behind a link", () => {
  async function salted(name) {
    const place = site();
    const target = place.dir('real/t');
    const fields = [{ fs_file: `${place.root}/up/t` }, { config: place.fstab }];
    if (name === 'present') fields.push({ fs_vfstype: 'tmpfs' }, { mount: false });
    writeFileSync(
      `${place.root}/a.json`,
      JSON.stringify({ a: { [`mount.fstab_${name}`]: fields } }),
    );
    return { ...place, target, line: (await loadStates(`${place.root}/a.json`))[0] };
  }

  test.for([
    ['present', (target) => tmpfs(target, { source: 'b' })],
    ['present', (target) => unmounted({ target, persist: true })],
    ['absent', (target) => tmpfs(target, { source: 'a' })],
  ])('%s contradicts a state that would undo it', async ([name, other]) => {
    const { run, root, target, line } = await salted(name);
    symlinkSync('real', `${root}/up`);
    await expect(run([line, other(target)])).rejects.toThrow(/contradict/);
  });

  test('follows the state of that link, also in a dry run', async () => {
    const { run, root, target, line, fstab, readFstab } = await salted('absent');
    writeFileSync(fstab, `a ${target} tmpfs defaults 0 0\n`);
    const states = [line, symlink({ path: `${root}/up`, target: 'real' })];
    const { results } = await run(states, { dryRun: true });
    expect(results.map(({ status }) => status)).toEqual(['would-change', 'would-change']);
    expect([(await run(states)).ok, readFstab()]).toEqual([true, '']);
  });
});

test('a line that only sets the propagation does so for the line before it', async () => {
  const { run, dir, fstab } = site();
  const target = dir('t');
  writeFileSync(fstab, `t ${target} tmpfs size=1m 0 0\nnone ${target} none rshared 0 0\n`);
  const states = await loadStates(fstab);
  expect([(await run(states)).ok, (await run(states)).changed]).toEqual([true, false]);
  expect(await mountsAt(target)).toMatchObject([{ source: 't', propagation: 'shared' }]);
});

test('with no line before it, it leaves the rest of the mount as it is', async () => {
  const { run, dir, fstab } = site();
  const target = dir('t');
  sh('mount -nt tmpfs -o nosuid,size=1m t "$1"', target);
  const [before] = await mountsAt(target);
  writeFileSync(fstab, `none ${target} none rshared 0 0\n`);
  expect((await run(await loadStates(fstab))).ok).toBe(true);
  const { options, superOptions } = before;
  expect(await mountsAt(target)).toMatchObject([{ options, superOptions, propagation: 'shared' }]);
});

// Mounts that someone else made, in their own spelling. option-sweep.test.js has the single words.
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { keep, mounted } from 'hoststate';
import { parseMountinfo, remount } from 'hoststate/mount';
import { describe, expect, onTestFinished, test } from 'vitest';
import { filesystemFor } from '../../src/mount/types/index.js';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { background, loopDevice, runScript, site } from '../beds/mounts.js';

const shown = (target) => sh('findmnt -no OPTIONS "$1"', target).trim().split(',');

/** mount(8) mounts it. `declare` then applies a state for it with other fields. */
function adopt(context, fstype, options, source = fstype) {
  needsRealRoot(context);
  const place = site();
  const target = place.dir('t');
  const from = /^(ext4|xfs|btrfs)$/.test(fstype) ? place.image(context, fstype) : source;
  sh('mount -n -t "$1" -o "$2" "$3" "$4"', fstype, options, from, target);
  const fields = { target, source: from, fstype };
  const declare = (more, run) => place.one(mounted({ ...fields, ...more }), run);
  return { ...place, target, fields, declare };
}

test.for([
  ['proc', 'defaults', 'hidepid=2', 'hidepid=invisible'],
  ['proc', 'hidepid=2', 'hidepid=1', 'hidepid=noaccess'],
  ['ext4', 'defaults', 'usrquota', 'usrquota'],
  ['tmpfs', 'defaults', 'inode64,size=1m', 'inode64'],
])('%s with %s, declared with %s, is remounted', async ([fstype, had, options, word], context) => {
  const { declare, target } = adopt(context, fstype, had);
  expect((await declare({ options }, { dryRun: true })).status).toBe('would-change');
  expect(shown(target)).not.toContain(word);
  expect(await declare({ options })).toMatchObject({ status: 'changed', warnings: [] });
  expect(shown(target)).toContain(word);
  expect(await declare({ options })).toMatchObject({ status: 'unchanged', warnings: [] });
});

test.for([
  ['hugetlbfs', 'defaults', 'mode=1770,gid=100', 'gid=100'],
  ['hugetlbfs', 'size=4m', 'size=8m', 'size=8388608'],
  ['ramfs', 'mode=755', 'mode=700', 'mode=700'],
])('%s with %s, declared with %s, takes a new mount', async (row, context) => {
  const [fstype, had, options, word] = row;
  const { declare, target } = adopt(context, fstype, had);
  expect((await declare({ options })).error.code).toBe('ERR_MOUNT_CONFLICT');
  expect((await declare({ options, replace: true })).status).toBe('changed');
  expect(shown(target)).toContain(word);
});

test('what a mount has beyond its declaration is no drift', async (context) => {
  const { declare } = adopt(context, 'hugetlbfs', 'pagesize=1G,gid=7');
  expect(await declare({ options: 'mode=755' })).toMatchObject({ status: 'unchanged' });
});

test('a remount of devpts keeps the options that it does not change', async (context) => {
  const { declare, target } = adopt(context, 'devpts', 'gid=5,mode=620,ptmxmode=000');
  const kept = (more) => expect.arrayContaining(['gid=5', 'mode=620', more]);
  expect((await declare({ options: 'ptmxmode=666' })).status).toBe('changed');
  expect(shown(target)).toEqual(kept('ptmxmode=666'));
  expect((await declare({ options: 'gid=5,mode=620,ptmxmode=600,sync' })).status).toBe('changed');
  expect(shown(target)).toEqual(kept('ptmxmode=600'));
  await remount(target, 'max=9');
  expect(shown(target)).toEqual(kept('max=9'));
});

test('an option of ours that is no longer declared is undone', async (context) => {
  const { declare, target } = adopt(context, 'proc', 'defaults');
  await declare({ options: 'hidepid=2,gid=4' });
  expect((await declare({ options: 'gid=4' })).status).toBe('changed');
  expect(shown(target)).toEqual(['rw', 'relatime', 'gid=4']);
});

describe('a word that only a remount can explain', () => {
  const options = 'compress=zlib:12';

  test('is no change if nothing moves, and fires no trigger', async (context) => {
    const { run, fields, dir } = adopt(context, 'btrfs', options);
    const disk = mounted({ ...fields, options });
    const target = dir('dependent');
    sh('mount -nt tmpfs tmpfs "$1"', target);
    const dependent = mounted({ target, fstype: 'tmpfs', options: [], remountOn: [disk] });
    const unchanged = { status: 'unchanged', changes: [], warnings: [] };
    expect((await run([disk, dependent])).results).toMatchObject([unchanged, unchanged]);
  });

  test('is said to be unknown in a dry run', async (context) => {
    const { declare, root } = adopt(context, 'btrfs', options);
    const { warnings } = await declare({ options }, { dryRun: true });
    expect(warnings).toEqual([expect.stringContaining("a dry run can't tell")]);
    expect(readdirSync(root)).not.toContain('run');
  });

  test('is not tried where the mount must be left alone', async (context) => {
    const { declare, target } = adopt(context, 'ext4', 'defaults');
    const { error } = await declare({ options: 'usrquota', onDrift: 'fail' });
    expect(error.code).toBe('ERR_MOUNT_CONFLICT');
    expect(shown(target)).not.toContain('usrquota');
  });

  test('is applied again after someone has changed it', async (context) => {
    const { declare, target } = adopt(context, 'btrfs', options);
    await declare({ options });
    sh('mount -no remount,compress=lzo "$1"', target);
    expect((await declare({ options })).status).toBe('changed');
    expect(shown(target)).toContain('compress=zlib:9');
  });

  test('lets a keeper converge where nothing can be recorded', async (context) => {
    const { fields, fstab } = adopt(context, 'btrfs', options);
    const keeper = await keep([mounted({ ...fields, options })], { runDir: `${fstab}/run` });
    onTestFinished(() => keeper.close());
    expect(keeper.report.results[0].status).toBe('unchanged');
  });
});

test.for([
  ['proc', 'hidepid=2'],
  ['btrfs', 'ro,rescue=all'],
])('%s %s: a later process makes no mount call', ([fstype, options], context) => {
  needsPrograms(context, 'strace');
  const { fields, root } = adopt(context, fstype, options);
  const state = JSON.stringify({ ...fields, options });
  const calls = () => {
    const code = `console.log(JSON.stringify(await h.apply([h.mounted(${state})], { runDir: '${root}/run' })))`;
    const strace = ['strace', '-fqqo', `${root}/calls`, '-e', 'trace=mount,unshare,fsopen'];
    expect(runScript(code, strace).results[0].status).toBe('unchanged');
    return readFileSync(`${root}/calls`, 'utf8').match(/ (mount|unshare|fsopen)\(/g) ?? [];
  };
  expect(calls()).not.toEqual([]);
  expect(calls()).toEqual([]);
});

test('a scratch mount reaches no other mount, also below a shared /proc', async (context) => {
  const { declare } = adopt(context, 'proc', 'defaults');
  sh('mount -n --make-shared /proc');
  onTestFinished(() => sh('mount -n --make-private /proc'));
  const before = readFileSync('/proc/self/mountinfo', 'utf8');
  const { status } = await declare({ options: 'hidepid=2' }, { dryRun: true });
  expect(status).toBe('would-change');
  expect(readFileSync('/proc/self/mountinfo', 'utf8')).toBe(before);
});

test('a word that the kernel never shows is a warning, and is not recorded', async (context) => {
  const { declare } = adopt(context, 'ext4', 'defaults');
  for (const _ of [1, 2]) {
    expect(await declare({ options: 'sb=1,nobh' })).toMatchObject({
      status: 'unchanged',
      warnings: [expect.stringMatching(/no sign of sb=1,nobh/)],
    });
  }
});

const mountElsewhere = (...args) =>
  background('unshare', ['-m', 'bash', '-c', 'mount -n "$1" "$2"; echo; read', 'sh', ...args]);

test('options that a superblock in another namespace ignored are applied', async (context) => {
  const { root, dir, one, image } = site();
  const device = loopDevice(image(context, 'ext4'));
  await mountElsewhere(device, dir('held'));
  const state = (options) => mounted({ target: dir('t'), source: device, options });
  expect((await one(state('usrquota'))).status).toBe('changed');
  expect(shown(dir('t'))).toContain('usrquota');
  sh('umount -n "$1"', dir('t'));
  rmSync(`${root}/run`, { recursive: true });
  expect((await one(state('data=journal'))).status).toBe('failed');
});

test('options of xfs that a superblock in another namespace ignored are a failure', async (context) => {
  const { dir, one, image } = site();
  const device = loopDevice(image(context, 'xfs'));
  await mountElsewhere(device, dir('held'));
  const state = mounted({ target: dir('t'), source: device, options: 'logbufs=2' });
  expect((await one(state)).error.code).toBe('ERR_NOT_CONVERGED');
  expect((await one(state)).error.code).toBe('ERR_MOUNT_CONFLICT');
});

test('subvolumes of one pool hold as after mount -a, whatever their order', async (context) => {
  const { dir, run, target, fields } = adopt(context, 'btrfs', 'defaults');
  sh('cd "$1"; btrfs -q subvolume create @ ; btrfs -q subvolume create @swap', target);
  sh('umount -n "$1"', target);
  const first = mounted({ ...fields, options: 'subvol=@,compress=zstd,lazytime' });
  const options = 'subvol=@swap,noatime';
  const second = mounted({ ...fields, target: dir('swap'), options, requires: [first] });
  const statuses = async () => (await run([first, second])).results.map(({ status }) => status);
  expect(await statuses()).toEqual(['changed', 'changed']);
  expect(await statuses()).toEqual(['unchanged', 'unchanged']);
  expect(shown(dir('swap'))).toEqual(expect.arrayContaining(['noatime', 'compress=zstd:3']));
});

test('a pool gets an option that all its mounts declare, and loses it', async (context) => {
  const { dir, run, target, fields } = adopt(context, 'btrfs', 'defaults');
  sh(
    'btrfs -q subvolume create "$1/b"; mount -no subvol=b "$2" "$3"',
    target,
    fields.source,
    dir('b'),
  );
  const declare = (one, other) =>
    run([
      mounted({ ...fields, options: one }),
      mounted({ ...fields, target: dir('b'), options: `subvol=b,${other}` }),
    ]);
  expect((await declare('compress=lzo', 'defaults')).ok).toBe(false);
  expect(shown(target)).not.toContain('compress=lzo');
  expect(await declare('compress=lzo', 'compress=lzo')).toMatchObject({ ok: true, changed: true });
  expect(shown(dir('b'))).toContain('compress=lzo');
  expect(await declare('defaults', 'defaults')).toMatchObject({ ok: true, changed: true });
  expect(shown(dir('b'))).not.toContain('compress=lzo');
});

test('dropping nodatacow brings checksums back', async (context) => {
  const { declare, target } = adopt(context, 'btrfs', 'nodatacow');
  expect((await declare({ options: 'defaults' })).status).toBe('changed');
  expect(shown(target).join()).not.toContain('nodata');
});

test('a tmpfs with no limit takes a new mount to get one', async (context) => {
  const { declare } = adopt(context, 'tmpfs', 'size=0');
  expect((await declare({ options: 'size=1m' })).error.code).toBe('ERR_MOUNT_CONFLICT');
  expect((await declare({ options: 'size=1m', replace: true })).status).toBe('changed');
});

describe('what a mount leaves open is a warning:', () => {
  test('which subvolume is the default', async (context) => {
    const { declare, dir, target, fields } = adopt(context, 'btrfs', 'defaults');
    sh(
      'btrfs -q subvolume create "$1/b"; mount -no subvol=b "$2" "$3"',
      target,
      fields.source,
      dir('b'),
    );
    const { warnings } = await declare({ target: dir('b'), options: 'defaults' });
    expect(warnings).toEqual([expect.stringContaining('subvolume /b')]);
  });

  test('a bind that is rw on a read-only filesystem', async (context) => {
    const { one, dir, target } = adopt(context, 'tmpfs', 'ro');
    const { warnings } = await one(
      mounted({ target: dir('b'), source: target, options: 'bind,rw' }),
    );
    expect(warnings).toEqual([expect.stringContaining("can't be written")]);
  });

  test('a tmpfs that hides another, and with another name that is a conflict', async (context) => {
    const { declare, target } = adopt(context, 'tmpfs', 'defaults');
    sh('mount -nt tmpfs tmpfs "$1"', target);
    expect((await declare({ options: [] })).warnings).toEqual([expect.stringContaining('hides')]);
    sh('umount -n "$1"; mount -nt tmpfs theirs "$1"', target);
    expect((await declare({ options: [] })).error.code).toBe('ERR_MOUNT_CONFLICT');
  });
});

test('a tmpfs does not pass for the line of a helper', async (context) => {
  needsPrograms(context, 'mergerfs');
  const { declare, target, fstab } = adopt(context, 'tmpfs', 'defaults');
  writeFileSync(fstab, `/a:/b ${target} mergerfs ro\n`);
  const { error } = await declare({ source: '/a:/b', fstype: 'mergerfs', options: 'ro' });
  expect(error.code).toBe('ERR_MOUNT_CONFLICT');
});

test.for([
  ['tmpfs', 'shm', 'tmpfs'],
  ['tmpfs', 'none', 'shm'],
  ['proc', 'procfs', 'process'],
  ['devpts', 'pts', 'devpts'],
])('a %s named %s may be declared as %s', async ([fstype, name, source], context) => {
  const { declare, target } = adopt(context, fstype, 'defaults', name);
  const { dev } = statSync(target);
  expect((await declare({ source, options: 'noexec', replace: true })).status).toBe('changed');
  expect(shown(target)).toContain('noexec');
  expect(statSync(target).dev).toBe(dev);
});

test('a mergerfs pool is known by the ends of its branches', async (context) => {
  needsRealRoot(context);
  needsPrograms(context, 'mergerfs');
  const { root, dir, one } = site();
  const [a, b, c, target] = ['disk1', 'disk2', 'disk3', 'pool'].map(dir);
  sh('mount -n -t fuse.mergerfs "$1" "$2"', `${a}:${b}`, target);
  const declare = (source) => one(mounted({ target, source, fstype: 'fuse.mergerfs' }));
  expect((await declare(`${a}:${b}`)).status).toBe('unchanged');
  expect((await declare(`${root}/disk[12]`)).status).toBe('unchanged');
  expect((await declare(`${a}:${c}`)).error.code).toBe('ERR_MOUNT_CONFLICT');
});

// The beds have neither RDMA nor an SELinux policy, so these lines are as the kernel's source prints them.
describe('by the text of mountinfo', () => {
  const compare = (fstype, superOptions, data) => {
    const [entry] = parseMountinfo(`5 1 0:9 / /t rw - ${fstype} s:/a rw,${superOptions}`);
    return filesystemFor(fstype).compare(data, entry, undefined);
  };

  test("NFS over RDMA has that transport's port", () => {
    const rdma = 'vers=4.2,hard,proto=rdma,port=20049,timeo=600,retrans=2,sec=sys';
    expect(compare('nfs4', rdma, ['proto=rdma'])).toEqual([]);
    expect(compare('nfs4', rdma.replace('rdma', 'tcp'), [])).toMatchObject([
      { from: 'port=20049' },
    ]);
  });

  test.for(['ext4', 'btrfs', 'tmpfs'])('another context= takes a new mount of %s', (fstype) => {
    expect(compare(fstype, 'context=a:b:c:s0', ['context=a:b:d:s0'])).toMatchObject([
      { to: 'context=a:b:d:s0', remountWith: undefined },
    ]);
  });
});

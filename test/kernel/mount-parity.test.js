// Random option sets, mounted by hoststate and by mount(8), must give the same mountinfo.
import fc from 'fast-check';
import { mounted } from 'hoststate';
import { findMount, mount, unmount } from 'hoststate/mount';
import { expect, test } from 'vitest';
import { sh } from '../beds/kernel.js';
import { loopDevice, site } from '../beds/mounts.js';
import { runs, seed } from '../beds/seeds.js';

const PER_MOUNT =
  'ro rw nosuid suid nodev dev noexec exec noatime atime nodiratime diratime relatime norelatime strictatime nostrictatime nosymfollow';
const USERSPACE =
  'defaults noauto auto nofail _netdev user users nouser owner group x-a=1 X-b comment="a,b"';
const COMMON = `${PER_MOUNT} ${USERSPACE} sync async dirsync lazytime nolazytime iversion silent loud shared private unbindable`;

async function describeAndUnmount(target) {
  const { source, fstype, root, options, superOptions, propagation } = await findMount(target);
  await unmount(target);
  return { source, fstype, root, options, superOptions, propagation };
}

async function compare({ dir, one }, fields, vocabulary, numRuns, always = []) {
  const target = dir('t');
  const words = fc.array(fc.constantFrom(...vocabulary.split(' ')), { minLength: 1, maxLength: 8 });
  const property = fc.asyncProperty(words, async (chosen) => {
    const options = [...always, ...chosen].join();
    sh('mount -t "$1" -o "$2" "$3" "$4"', fields.fstype, options, fields.source, target);
    const again = await one(mounted({ ...fields, target, options }), { dryRun: true });
    const theirs = await describeAndUnmount(target);
    await mount({ ...fields, target, options });
    expect(await describeAndUnmount(target)).toEqual(theirs);
    expect(again).toMatchObject({ status: 'unchanged', changes: [], comment: '' });
  });
  await fc.assert(property, { seed, numRuns: runs(numRuns) });
}

test('tmpfs', async () => {
  const own =
    'size=1m size=5000 size=3% size=1G nr_blocks=77 nr_inodes=2k mode=700 mode=01777 uid=0 gid=root inode64';
  await compare(site(), { source: 'name', fstype: 'tmpfs' }, `${COMMON} ${own}`, 200);
});

test('ext4', async (context) => {
  const place = site();
  const source = loopDevice(place.image(context, 'ext4'));
  const own =
    'commit=9 discard nodiscard barrier=0 barrier errors=remount-ro data=writeback nodelalloc grpid acl';
  await compare(place, { source, fstype: 'ext4' }, `${COMMON} ${own}`, 60);
});

// mount(8) before 2.39 ignores a lone strictatime on a bind, which later versions and hoststate apply.
test('bind', async () => {
  const place = site();
  const vocabulary = `${PER_MOUNT} ${USERSPACE}`.replace(' strictatime', '');
  await compare(place, { source: place.dir('source'), fstype: 'none' }, vocabulary, 100, ['bind']);
});

test('any declared options are reached from any others, without a new mount', async () => {
  const { dir, one } = site();
  const vocabulary = `${PER_MOUNT} sync async lazytime size=1m size=2m nr_inodes=99`.split(' ');
  const words = fc.array(fc.constantFrom(...vocabulary), { maxLength: 6 });
  const fields = { source: 'name', fstype: 'tmpfs' };
  // Read-only is mended on the mount alone, and a default size may or may not be shown.
  const effective = ({ options, superOptions }) => [
    options,
    superOptions.slice(1).filter((word) => !/=\d{5}/.test(word)),
    superOptions[0] === 'ro' && options[0] === 'rw',
  ];
  const property = fc.asyncProperty(words, words, async (from, options) => {
    await mount({ ...fields, target: dir('t'), options: from });
    await mount({ ...fields, target: dir('fresh'), options });
    const { error } = await one(mounted({ ...fields, target: dir('t'), options }));
    const [mended, fresh] = [
      await describeAndUnmount(dir('t')),
      await describeAndUnmount(dir('fresh')),
    ];
    expect([error, effective(mended)]).toEqual([undefined, effective(fresh)]);
  });
  await fc.assert(property, { seed, numRuns: runs(300) });
});

// `grow` on partitions and pools. df(1) is the judge.
import { keep, mounted } from 'hoststate';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { loopDevice, site } from '../beds/mounts.js';

beforeEach(needsRealRoot);

const totalAt = (path) => Number(sh('df -B1 --output=size "$1" | tail -1', path));
const SECTORS_PER_MIB = 2048;

test('a partition is named as the limit, and is followed when it grows', async () => {
  const { root, dir, fstab, one } = site();
  const [path, target] = [`${root}/disk`, dir('m')];
  sh('truncate -s 322M "$1"', path);
  const disk = loopDevice(path, '--partscan');
  const source = `${disk}p1`;
  sh('addpart "$1" 1 2048 "$3"; mkfs.xfs -q "$2"', disk, source, `${320 * SECTORS_PER_MIB}`);
  const state = mounted({ source, target, grow: true });
  expect(await one(state)).toMatchObject({ status: 'changed', warnings: [] });
  const before = totalAt(target);

  sh('truncate -s +128M "$1"; losetup -c "$2"', path, disk);
  expect(await one(state)).toMatchObject({
    status: 'unchanged',
    warnings: [expect.stringMatching(/partition loop\d+p1 is the limit .* 129 MiB/)],
  });

  const pace = { probeIntervalMs: 20, fullPassMs: Infinity };
  const keeper = await keep([state], { fstab, runDir: `${root}/run`, ...pace });
  onTestFinished(() => keeper.close());
  sh('resizepart "$1" 1 "$2"', disk, `${384 * SECTORS_PER_MIB}`);
  await soon(() => totalAt(target)).toBe(before + 2 ** 26);

  sh('addpart "$1" 2 "$2" 2048', disk, `${385 * SECTORS_PER_MIB}`);
  expect((await one(state)).warnings).toEqual([]);
});

test.for([
  ['has never seen', ':'],
  ['knows by its old name', 'btrfs device scan "$1"; wipefs -qa "$1"'],
])('a degraded pool grows without the member that the kernel %s', async ([, lose]) => {
  const { root, dir, one } = site();
  const [first, second, target] = [`${root}/a`, `${root}/b`, dir('m')];
  sh('truncate -s 320M "$@"; mkfs.btrfs -q -m raid1 -d raid1 "$@"', first, second);
  const source = loopDevice(first);
  sh(lose, lose === ':' ? '' : loopDevice(second));
  const state = mounted({ source, target, options: 'degraded', grow: true });
  const outcome = async () => {
    const { status, error } = await one(state);
    return error?.message ?? status;
  };
  expect([await outcome(), await outcome()]).toEqual(['changed', 'unchanged']);
  sh('truncate -s +128M "$1"; losetup -c "$2"', first, source);
  expect([await outcome(), await outcome()]).toEqual(['changed', 'unchanged']);
  expect(sh('btrfs filesystem show --raw "$1"', target)).toMatch(/devid +1 size 469762048 /);
});

// A keeper beside a caller that undoes what it drops.
import { apply, keep, mounted, unmounted } from 'hoststate';
import { expect, onTestFinished, test } from 'vitest';
import { sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

const isMounted = (target) => sh('findmnt -n --mountpoint "$1" || true', target) !== '';

test.for([
  ['update([])', (keeper) => keeper.update([])],
  ['remove', (keeper, state) => keeper.remove([state])],
])('after %s during a repair, unmounted has the last word', async ([, drop]) => {
  const place = site();
  const options = { fstab: place.fstab, runDir: `${place.root}/run` };
  let onStart;
  const keeper = await keep([], { ...options, onStart: () => onStart?.() });
  onTestFinished(() => keeper.close());
  const targets = Array.from({ length: 20 }, (_, index) => `${place.dir(`${index}`)}/a/m`);
  for (const [round, target] of targets.entries()) {
    const state = mounted({ target, source: 'tmpfs', fstype: 'tmpfs', createTarget: true });
    await keeper.update([state]);
    // In turns, as the repair begins to look and as it begins to act.
    await new Promise((resolve) => {
      const onActing = (isActing) => isActing && keeper.off('acting', onActing) && resolve();
      if (round % 2) keeper.on('acting', onActing);
      else onStart = resolve;
      sh('umount -n -l "$1"; rmdir "$1"', target);
    });
    await drop(keeper, state);
    expect((await apply([unmounted({ target })], options)).ok).toBe(true);
  }
  await keeper.close();
  expect(targets.filter(isMounted)).toEqual([]);
});

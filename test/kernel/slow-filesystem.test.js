// A filesystem that answers slowly is not one that hangs.
import { file } from 'hoststate';
import { expect, onTestFinished, test } from 'vitest';
import { needsPrograms, sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

test('states do not pile up in its queue, where they would time out', async (context) => {
  needsPrograms(context, 'bindfs');
  const { dir, run } = site();
  const [back, front] = [dir('back'), dir('front')];
  // Each file takes 10 ms.
  sh('bindfs --write-rate=100000 "$1" "$2"', back, front);
  onTestFinished(() => sh('umount -l "$1"', front));
  const contents = 'x'.repeat(1000);
  const states = Array.from({ length: 400 }, (_, i) => file({ path: `${front}/${i}`, contents }));
  let [atWork, most] = [0, 0];
  const { ok } = await run(states, {
    timeoutMs: 120_000,
    onStart() {
      most = Math.max(most, ++atWork);
    },
    onResult: () => atWork--,
  });
  expect(ok).toBe(true);
  expect(sh('cat "$1"/* | wc -c', back).trim()).toBe('400000');
  expect(most).toBeLessThan(200);
}, 180_000);

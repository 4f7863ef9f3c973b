// A filesystem that answers slowly is not one that hangs.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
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
  let repliedAt = performance.now();
  const onCall = ({ outcome }) => {
    if (outcome) repliedAt = performance.now();
  };
  subscribe('hoststate:syscall', onCall);
  onTestFinished(() => unsubscribe('hoststate:syscall', onCall));
  const atWork = new Set();
  let most = 0;
  const { ok } = await run(states, {
    timeoutMs: 120_000,
    onStart({ id }) {
      // While no call returns, as when bindfs gets no core, it does hang and more states may start.
      if (performance.now() - repliedAt < 50) atWork.add(id);
      most = Math.max(most, atWork.size);
    },
    onResult: ({ id }) => atWork.delete(id),
  });
  expect(ok).toBe(true);
  expect(sh('cat "$1"/* | wc -c', back).trim()).toBe('400000');
  expect(most).toBeLessThan(200);
}, 180_000);

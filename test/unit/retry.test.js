import { expect, test } from 'vitest';
import { exponential, retry } from '../../src/base/retry.ts';

test('it tries until the policy gives up, with the last error', async () => {
  let calls = 0;
  const delayMs = (_, tries) => (tries < 3 ? 0 : undefined);
  const failing = () => Promise.reject(new Error(`try ${++calls}`));
  await expect(retry({ delayMs }, failing)).rejects.toThrow('try 3');
});

test.for([false, true])('an abort ends the wait, with unref %s', async (unref) => {
  const abort = new AbortController();
  const work = async () => abort.signal.aborted || Promise.reject(new Error('not yet'));
  const retrying = retry({ delayMs: () => 1e9, signal: abort.signal, unref }, work);
  setImmediate(() => abort.abort());
  expect(await retrying).toBe(true);
});

test('an exponential delay doubles up to its limit', () => {
  expect([1, 2, 3, 2000].map((tries) => exponential(tries, 10, 30))).toEqual([10, 20, 30, 30]);
});

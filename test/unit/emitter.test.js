import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { AsyncQueue, Emitter } from '../../src/base/emitter.ts';

describe('Emitter', () => {
  test('checks what a user listens with, and adds a listener once', () => {
    const emitter = new Emitter(['a', 'b']);
    const heard = [];
    const listener = (value) => heard.push(value);
    expect(() => emitter.listen('c', listener)).toThrow(/event/);
    expect(() => emitter.listen('a', 7)).toThrow(/listener/);
    emitter.listen('a', listener);
    emitter.listen('a', listener);
    emitter.deliver('a', 1);
    emitter.unlisten('a', listener);
    emitter.deliver('a', 2);
    expect(heard).toEqual([1]);
  });

  test.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', async () => JSON.parse('{')],
  ])('a listener that %s is a warning, and the next is still called', async (_, failing) => {
    const emitter = new Emitter(['a'], 'warning');
    const heard = [];
    emitter.listen('a', failing);
    emitter.once('a', (value) => heard.push(value));
    const warned = once(process, 'warning');
    emitter.deliver('a', 1);
    expect((await warned)[0].message).toMatch(/^a hoststate listener failed: /);
    expect([heard, emitter.listenerCount('a')]).toEqual([[1], 1]);
  });

  test('an error that nobody hears is a warning', async () => {
    const error = new Error('unheard');
    const warned = once(process, 'warning');
    new Emitter(['error']).deliver('error', error);
    expect(await warned).toEqual([error]);
  });
});

describe('AsyncQueue', () => {
  const make = (waiting) => new AsyncQueue(() => waiting.shift());

  test('gives what is left after the end, and then the failure', async () => {
    const queue = make([[1], [2]]);
    queue.end({ error: new Error('lost') });
    queue.end();
    const taken = [];
    let left = 0;
    const read = async () => {
      for await (const value of queue.iterate(() => left++)) taken.push(...value);
    };
    await expect(read()).rejects.toThrow('lost');
    expect([taken, left, queue.hasLoops]).toEqual([[1, 2], 1, false]);
  });

  test('a loop that is left while it waits takes nothing from another', async () => {
    const waiting = [];
    const queue = make(waiting);
    const [first, second] = [queue.iterate(), queue.iterate()];
    const results = [first.next(), second.next(), second.next()];
    await first.return();
    waiting.push([1]);
    queue.wake();
    queue.end();
    expect((await Promise.all(results)).map(({ value }) => value)).toEqual([
      undefined,
      [1],
      undefined,
    ]);
  });
});

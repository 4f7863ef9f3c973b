import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { concatBatches, EventStream } from '../../src/base/event-stream.ts';
import { nextTurn } from '../../src/base/limits.ts';
import { netEvents } from '../../src/base/net-events.ts';
import { randomFrom } from '../beds/seeds.js';

class Stream extends EventStream {
  stops = 0;
  constructor(options) {
    super({ event: 'a', merge: (values) => values, ...options });
  }
  stop() {
    this.stops++;
  }
}

describe('listeners', () => {
  test('one that is removed hears no more, and what is no function is refused', () => {
    const stream = new Stream();
    const heard = [];
    const listener = (value) => heard.push(value);
    expect(() => stream.on('a', 7)).toThrow(/listener/);
    stream.on('a', listener).push(1);
    stream.off('a', listener).push(2);
    expect(heard).toEqual([1]);
  });

  test.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', async () => JSON.parse('{')],
  ])('one that %s is a warning, and the next is still called', async (_, failing) => {
    const stream = new Stream({ listenerFailure: 'warning' });
    const heard = [];
    stream.on('a', failing).once('a', (value) => heard.push(value));
    const warned = once(process, 'warning');
    stream.push(1);
    expect((await warned)[0].message).toMatch(/^a hoststate listener failed: /);
    expect([heard, stream.listenerCount('a')]).toEqual([[1], 1]);
  });

  test('an error that nobody hears is a warning', async () => {
    const error = new Error('unheard');
    const warned = once(process, 'warning');
    new Stream().deliver('error', error);
    expect(await warned).toEqual([error]);
  });

  test('calls of `once` in a row miss nothing, also after removeAllListeners', async () => {
    const stream = new Stream().removeAllListeners();
    for (const value of [1, 2, 3]) stream.push(value);
    for (const value of [1, 2, 3]) expect(await once(stream, 'a')).toEqual([value]);
  });

  test('one may close the stream while it is closing', async () => {
    const stream = new Stream();
    stream.stop = () => stream.push(++stream.stops);
    await stream.on('a', () => stream.close()).close();
    expect(stream.stops).toBe(1);
  });
});

describe('loops', () => {
  test('one gets what is left after the end, and then the failure', async () => {
    const stream = new Stream();
    const taken = [];
    const reading = (async () => {
      for await (const value of stream) taken.push(value);
    })();
    stream.push(1);
    stream.push(2);
    stream.fail(new Error('lost'));
    await expect(reading).rejects.toThrow('lost');
    expect([taken, stream.stops]).toEqual([[1, 2], 1]);
  });

  test('each value goes to one, and leaving one ends the others', async () => {
    const stream = new Stream();
    const [first, second] = [stream[Symbol.asyncIterator](), stream[Symbol.asyncIterator]()];
    const results = [first.next(), second.next(), second.next()];
    stream.push(1);
    stream.push(2);
    await first.return();
    expect((await Promise.all(results)).map(({ value }) => value)).toEqual([1, 2, undefined]);
  });

  test('a listener and a loop that start together both get what waited, in one batch', async () => {
    const stream = new Stream({ merge: concatBatches });
    const numbers = Array.from({ length: 5000 }, (_, index) => index);
    for (const number of numbers) stream.push([number]);
    const heard = [];
    stream.on('a', (batch) => heard.push(batch.splice(0)));
    const { value } = await stream[Symbol.asyncIterator]().next();
    await nextTurn();
    expect([heard, value]).toEqual([[numbers], numbers]);
  });
});

test('net events lead from the first listing to the last', () => {
  const below = randomFrom(1);
  for (let round = 0; round < 500; round++) {
    const first = new Map([0, 1].map((id) => [id, { id, size: 0 }]));
    const last = new Map(first);
    const batches = Array.from({ length: 8 }, () => {
      const thing = { id: below(4), size: below(3) };
      const previous = last.get(thing.id);
      if (previous?.size === thing.size && last.delete(thing.id))
        return [{ type: 'removed', thing }];
      last.set(thing.id, thing);
      return [previous ? { type: 'changed', thing, previous } : { type: 'added', thing }];
    });
    for (const { type, thing, previous } of netEvents(batches, 'thing', ({ id }) => id).flat()) {
      expect(first.get(thing.id)).toEqual(type === 'removed' ? thing : previous);
      expect(thing).not.toEqual(previous);
      if (type === 'removed') first.delete(thing.id);
      else first.set(thing.id, thing);
    }
    expect(first).toEqual(last);
  }
});

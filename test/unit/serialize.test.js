import { expect, test } from 'vitest';
import { nextTurn } from '../../src/base/limits.ts';
import { pendingWork, serialize, serializeShared } from '../../src/base/serialize.ts';

test('work of one key runs in order, past a failure, and holds up no other key', async () => {
  const log = [];
  const work = (name) => async () => {
    log.push(`${name} begins`);
    await nextTurn();
    log.push(`${name} ends`);
    if (name === 'a') throw new Error(name);
    return name;
  };
  const all = [serialize(1, work('a')), serialize(1, work('b')), serialize(2, work('c'))];
  expect(log).toEqual([]);
  const ends = await Promise.allSettled(all);
  expect(ends.map(({ value, reason }) => value ?? reason.message)).toEqual(['a', 'b', 'c']);
  expect(log.join()).toBe('a begins,c begins,a ends,b begins,c ends,b ends');
  expect([pendingWork(1), pendingWork(2)]).toEqual([undefined, undefined]);
});

test('only work that has not begun is shared', async () => {
  let calls = 0;
  const late = [];
  const ask = () => serializeShared('key', work);
  async function work() {
    if (++calls === 1) late.push(ask(), ask());
    return calls;
  }
  expect(await Promise.all([ask(), ask()])).toEqual([1, 1]);
  expect(await Promise.all(late)).toEqual([2, 2]);
});

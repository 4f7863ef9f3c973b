import { expect, test } from 'vitest';
import { IdMaps, UNMAPPED } from '../../src/host/ids.js';
import { randomFrom, runs, seed } from '../beds/seeds.js';

test('every id of ours comes back from a host as it was, and no two look alike there', () => {
  const random = randomFrom(seed);
  for (let run = 0; run < runs(200); run++) {
    const expected = new Map();
    const lines = [0, 1, 2].map((index) => {
      const [inside, outside] = [index * 20 + random(10), ((index + run) % 3) * 20 + random(10)];
      const count = 1 + random(10);
      for (let step = 0; step < count; step++) expected.set(outside + step, inside + step);
      return [inside, outside, count].map((number) => `${number}`.padStart(10)).join(' ');
    });
    const ids = new IdMaps(lines.join('\n'), '');
    const ours = Array.from({ length: 70 }, (_, uid) => ({ uid, gid: uid }));
    const theirs = ids.fromKernel(ours);
    expect(theirs).toEqual(
      ours.map(({ uid }) => ({ uid: expected.get(uid) ?? UNMAPPED + uid, gid: UNMAPPED + uid })),
    );
    expect(ids.toKernel(theirs)).toEqual(ours);
  }
});

import { expect, test } from 'vitest';
import { FstabReading } from '../../src/fstab/file.ts';
import { parseFstab } from '../../src/fstab/parse.ts';
import { FstabText } from '../../src/fstab/text.ts';
import { putInOrder } from '../../src/states/fstab/order.ts';
import { randomFrom, runs, seed } from '../beds/seeds.js';

const random = randomFrom(seed);
const pick = (items) => items[random(items.length)];

test('an fstab that is read in parts is as if read whole, and earlier readings stay as they were', async () => {
  const lines = ['', '# note', 'a /a tmpfs ro 0 0', 'b /a/ tmpfs\r', 'c /c none bind', 'broken'];
  for (let run = 0; run < runs(50); run++) {
    let text = `${pick(['', '\ufeff'])}${pick(lines)}\n`;
    const readings = [[text, await FstabReading.of(text)]];
    for (let step = 0; step < 6; step++) {
      const more = `${pick(lines)}\n${pick(lines)}\n`;
      text += more;
      readings.push([text, await FstabReading.of(more, readings.at(-1)[1])]);
    }
    for (const [whole, reading] of readings) {
      const { entries, problems } = parseFstab(whole);
      expect([reading.entries, reading.problems]).toEqual([entries, problems]);
      expect(reading.at('/a')).toEqual(entries.filter(({ target }) => target.startsWith('/a')));
    }
  }
});

test('lines that are added in any order come after those that they need', () => {
  const tmpfs = (target) => ({ source: 'x', target, fstype: 'tmpfs', options: [] });
  const all = [
    ...['/a', '/a/b', '/a/b/c', '/ab', '/lower'].map(tmpfs),
    { source: '/a/b/data', target: '/bind', fstype: 'none', options: ['bind'] },
    { source: 'x', target: '/over', fstype: 'overlay', options: ['lowerdir=/lower/1:/ab/2'] },
  ];
  const uses = { '/bind': ['/a/b/data'], '/over': ['/lower/1', '/ab/2'] };
  const pairs = ['/a /a/b', '/a/b /a/b/c', '/a/b /bind', '/lower /over', '/ab /over'];
  for (let run = 0; run < runs(200); run++) {
    const [left, text] = [new Set(all), new FstabText('')];
    while (left.size > 0) {
      const fields = pick([...left]);
      left.delete(fields);
      putInOrder(text, text.add({ ...fields, dump: 0, pass: 0 }), uses[fields.target] ?? [], true);
      if (text.isOnlyExtended) expect(text.entries).toEqual(parseFstab(`${text}`).entries);
    }
    const order = parseFstab(`${text}`).entries.map(({ target }) => target);
    expect(order).toHaveLength(all.length);
    for (const [first, then] of pairs.map((pair) => pair.split(' ')))
      expect(order.indexOf(first), `${order}`).toBeLessThan(order.indexOf(then));
  }
});

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  isInForce,
  normalize,
  pathOfName,
  settingsIn,
  tidy,
  withSetting,
} from '../../src/states/sysctl/settings.js';
import { runs, seed } from '../beds/seeds.js';

const holds = (...parts) => fc.assert(fc.property(...parts), { seed, numRuns: runs(500) });
const blank = fc.constantFrom('', ' ', '\t', '  ');
const gap = fc.constantFrom(' ', '\t', ' \t ');

// Few names, so that a file often has one twice. That of a VLAN has a dot in it.
const components = fc
  .array(fc.constantFrom('a', 'b-c', 'eth0.7'), { minLength: 1, maxLength: 2 })
  .map((rest) => ['net', ...rest]);
const dotted = (parts) => parts.map((part) => part.replaceAll('.', '/')).join('.');
const name = fc.tuple(components, fc.boolean()).map(([parts, hasDots]) => ({
  path: parts.join('/'),
  text: hasDots ? dotted(parts) : parts.join('/'),
}));
const value = fc
  .array(fc.constantFrom('1', '0x2', ' ', '\t', '=', '#', ';', '$&', '|/bin/x', 'é'), {
    maxLength: 5,
  })
  .map((parts) => parts.join('').trim());

test('names: any spelling gives the same path', () => {
  holds(components, (parts) => {
    const path = parts.join('/');
    expect([dotted(parts), path, `/${path}`].map(pathOfName)).toEqual([path, path, path]);
  });
});

describe('values', () => {
  const row = fc.array(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 64n }), {
    minLength: 1,
    maxLength: 4,
  });
  const shown = (numbers) => `${numbers.join('\t')}\n`;
  const spell = (number, [prefix, radix]) =>
    `${number < 0n ? '-' : ''}${prefix}${(number < 0n ? -number : number).toString(radix)}`;
  const base = fc.constantFrom(['', 10], ['0', 8], ['0x', 16], ['0X', 16]);

  test('any start of a row holds in any base, and no other number does', () => {
    holds(row, fc.nat(), base, gap, (numbers, pick, inBase, between) => {
      const written = (list) => list.map((number) => spell(number, inBase)).join(between);
      const last = pick % numbers.length;
      const start = numbers.slice(0, last + 1);
      const tried = [start, start.with(last, start[last] + 1n), [...numbers, 0n], []];
      expect(tried.map((list) => isInForce(written(list), shown(numbers)))).toEqual([
        true,
        false,
        false,
        false,
      ]);
    });
  });

  test('any text holds once it is shown, and not where more is shown', () => {
    holds(fc.string(), (text) => {
      expect([isInForce(text, `${text}\n`), isInForce(text, `${text} x\n`)]).toEqual([true, false]);
    });
  });

  test('any list of ports becomes the sorted, separate ranges of the same ports', () => {
    const range = fc.tuple(fc.integer({ min: 1, max: 30 }), fc.nat(4));
    holds(fc.array(range, { maxLength: 6 }), (ranges) => {
      const list = ranges
        .map(([first, more]) => (more ? `${first}-${first + more}` : first))
        .join();
      const bitmap = Array.from({ length: 35 }, (_, port) =>
        ranges.some(([first, more]) => port >= first && port <= first + more) ? 'x' : ' ',
      ).join('');
      const expected = [...bitmap.matchAll(/x+/g)].map(({ 0: { length }, index }) =>
        length > 1 ? `${index}-${index + length - 1}` : index,
      );
      expect(normalize(list)).toBe(expected.join());
      expect(isInForce(list, `${expected.join()}\n`)).toBe(true);
    });
  });
});

describe('files', () => {
  const end = fc.constantFrom('', ' ', '\r');
  const setting = fc
    .tuple(blank, fc.constantFrom('', '-'), name, blank, blank, value, end)
    .map(([indent, dash, { path, text }, before, after, given, tail]) => {
      const lineWith = (other) => `${indent}${dash}${text}${before}=${after}${other}${tail}`;
      return { path, given, text: lineWith(given), lineWith };
    });
  const comment = fc
    .tuple(blank, fc.constantFrom('#', ';'), setting)
    .map(([indent, mark, { text }]) => ({ text: `${indent}${mark}${text}` }));
  const other = fc
    .oneof(
      end,
      name.map(({ text }) => `-${text}`),
    )
    .map((text) => ({ text }));
  const lines = fc.array(fc.oneof(setting, setting, comment, other), {
    minLength: 1,
    maxLength: 8,
  });

  test('any edit changes only the last line of that name, or adds one', () => {
    holds(lines, name, value, (old, { path, text: key }, wanted) => {
      const texts = old.map(({ text }) => text);
      const before = texts.join('\n');
      const { text, from } = withSetting(before, key, wanted);
      const index = old.findLastIndex((line) => line.path === path);
      expect(from).toBe(old[index]?.given ?? null);
      if (index < 0) {
        const kept = texts.at(-1) === '' ? texts.slice(0, -1) : texts;
        expect(text.split('\n')).toEqual([...kept, `${key} = ${wanted}`, '']);
      } else if (tidy(from) === tidy(wanted)) {
        expect(text).toBe(before);
      } else {
        const after = text.split('\n');
        expect(after.toSpliced(index, 1)).toEqual(texts.toSpliced(index, 1));
        // Where the old value was empty, the blanks after it may come before the new one.
        const comparable = (line) => (from === '' ? line.replace(/[ \t]/g, '') : line);
        expect(comparable(after[index])).toBe(comparable(old[index].lineWith(wanted)));
      }
    });
  });

  test('any edit comes before the lines that it resets, and changes no other value', () => {
    holds(lines, name, name, value, (old, own, { path: reset }, wanted) => {
      fc.pre(own.path !== reset);
      const before = old.map(({ text }) => text).join('\n');
      const { text } = withSetting(before, own.text, wanted, (path) => path === reset);
      fc.pre(text !== before);
      const [was, is] = [settingsIn(before), settingsIn(text)];
      expect(is).toEqual(new Map([...was, [own.path, wanted]]));
      const order = text.split('\n').map((line) => [...settingsIn(line).keys()][0]);
      if (was.has(reset)) expect(order.lastIndexOf(own.path)).toBeLessThan(order.indexOf(reset));
    });
  });

  test('any text has the value after one edit, and a second changes nothing', () => {
    const noise = fc.string({ unit: fc.constantFrom(...'=#;-./ \t\r\n\0', 'net', 'a') });
    const piece = fc.oneof(
      noise,
      setting.map(({ text }) => `${text}\n`),
    );
    holds(fc.array(piece), name, value, (pieces, { text: key }, wanted) => {
      const first = withSetting(pieces.join(''), key, wanted);
      const second = withSetting(first.text, key, wanted);
      expect([second.text, tidy(second.from)]).toEqual([first.text, tidy(wanted)]);
    });
  });
});

import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { pathFromBytes } from '../../src/base/bytes.js';
import { coalesce } from '../../src/watch/coalesce.js';
import { decodeBatch } from '../../src/watch/decode.js';
import { TYPES_BY_BIT } from '../../src/watch/events.js';
import { IgnoreRules } from '../../src/watch/ignore.js';

const runs = {
  seed: Number(process.env.SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? 300),
};

describe('decoding a batch', () => {
  const path = fc.oneof(
    fc.constantFrom('/a', '/b').map((text) => Buffer.from(text)),
    fc.string({ unit: 'binary', minLength: 1 }).map((text) => Buffer.from(text)),
    fc.uint8Array({ minLength: 1, maxLength: 300, size: 'max' }).map((bytes) => Buffer.from(bytes)),
  );
  const records = fc.array(
    fc.record({
      bit: fc.nat(15),
      path,
      other: fc.option(path, { freq: 2 }),
      flags: fc.nat(7),
    }),
  );

  function pack(list) {
    const parts = list.flatMap(({ bit, path, other, flags }, index) => {
      const isSame = index > 0 && path.equals(list[index - 1].path);
      const texts = [isSame ? null : path, other].filter(Boolean);
      const isAscii = texts.every((text) => text.every((byte) => byte < 128));
      const head = Buffer.of(bit, flags | (isSame ? 8 : 0) | (other ? 16 : 0) | (isAscii ? 0 : 32));
      return [
        head,
        ...texts.flatMap((text) => [Buffer.of(text.length, text.length >> 8, 0, 0), text]),
      ];
    });
    return Buffer.concat(parts);
  }

  const toEvent = ({ bit, path, other, flags }) => ({
    type: TYPES_BY_BIT[bit],
    path: pathFromBytes(path),
    isDirectory: Boolean(flags & 1),
    ...(other && { [TYPES_BY_BIT[bit] === 'moved_from' ? 'to' : 'from']: pathFromBytes(other) }),
    ...(flags & 2 && { synthetic: true }),
    ...(flags & 4 && { special: true }),
  });

  test('gives back what was packed', { timeout: 0 }, () => {
    const roundTrips = (list) => {
      expect(decodeBatch(pack(list), true)).toEqual(list.map(toEvent));
    };
    fc.assert(fc.property(records, roundTrips), runs);
  });

  test('a damaged batch gives well-formed events or a clear error', { timeout: 0 }, () => {
    const survives = (list, cut, at, byte) => {
      const whole = pack(list);
      const batch = whole.subarray(0, whole.length - cut);
      batch[at % batch.length] = byte;
      let events = [];
      try {
        events = decodeBatch(batch, false);
      } catch (error) {
        expect(error.code).toBe('ERR_ADDON_LOAD');
      }
      expect(events.filter(({ type, path }) => !TYPES_BY_BIT.includes(type) || !path)).toEqual([]);
    };
    fc.assert(fc.property(records, fc.nat(8), fc.nat(), fc.nat(255), survives), runs);
  });
});

test('coalescing keeps the order, and never merges across a move', () => {
  const events = [
    { type: 'modify', path: '/a' },
    { type: 'close_write', path: '/a' },
    { type: 'modify', path: '/a' },
    { type: 'close_write', path: '/a' },
    { type: 'moved_to', path: '/b', from: '/a' },
    { type: 'close_write', path: '/a' },
  ];
  expect(coalesce(events)).toEqual(events.slice(2));
});

test.each([
  ['*.tmp', '/r/deep/.x.tmp', true],
  ['*.tmp', '/r/new\nline/x.tmp', true],
  ['*.tmp', '/r/x.tmp2', false],
  ['**/.git', '/r/.git/config', true],
  ['build/', '/r/src/build', true],
  ['./build', '/r/build', true],
  ['./build', '/r/src/build', false],
  ['src/*.js', '/r/src/a.js', true],
  ['src/*.js', '/r/lib/src/a.js', false],
  ['/r/src/**', '/r/src/a/b', true],
  ['r', '/r/a', false],
  [/^\/r\/\d+$/y, '/r/12/f', true],
])('ignore %s and %j: %s', (pattern, path, ignored) => {
  const rules = new IgnoreRules([pattern], []);
  rules.countRoots(['/r'], 1);
  expect([rules.isIgnored(path), rules.isIgnored(path)]).toEqual([ignored, ignored]);
});

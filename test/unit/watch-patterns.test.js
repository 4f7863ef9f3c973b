import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compile, requiredParts } from '../../src/watch/patterns.js';

const runs = {
  seed: Number(process.env.SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? 3000),
};
const joined = (pieces, maxLength) =>
  fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength }).map((list) => list.join(''));

test('the addon is never spared a question about a path that a glob matches', () => {
  const pieces = 'a b . / / * * ** ? [ab] [^a] {a,b} {a,} {a/b,*} (a|b) + @ ! \\a | ./ $'.split(
    ' ',
  );
  const names = ['a', 'b', 'ab', 'ba', 'aa', '.a', 'a.b', 'a+', 'c', '{a,b}', '[ab]', 'a[ab]'];
  const paths = names.flatMap((first) => [first, ...names.map((name) => `${first}/${name}`)]);
  let matched = 0;
  fc.assert(
    fc.property(joined(pieces, 5), (glob) => {
      const parts = requiredParts([glob], []);
      fc.pre(parts !== undefined && glob[0] !== '!');
      const matches = compile(glob);
      for (const relative of paths.filter((each) => matches(`/${each}`, each, true))) {
        matched++;
        const name = relative.split('/').at(-1);
        const isAsked =
          parts.nameParts.some((part) => name.includes(part)) ||
          parts.pathParts.some((part) => relative.includes(part));
        expect({ relative, isAsked }).toEqual({ relative, isAsked: true });
      }
    }),
    runs,
  );
  expect(matched).toBeGreaterThan(100);
});

test('the usual globs need few questions, and a function needs all', () => {
  expect(requiredParts(['*.sw[op]', '**/dist/**', 'build/', '*.{o,so}'], ['/srv/old'])).toEqual({
    nameParts: ['old', '.sw', 'build', '*.{o,so}', '.o', '.so'],
    pathParts: ['dist'],
  });
  expect(requiredParts(['*.o', () => false], [])).toBeUndefined();
});

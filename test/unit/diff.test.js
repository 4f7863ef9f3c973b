import { createPatch } from 'diff';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeContents } from '../../src/states/file/diff.js';

async function diffOfNew(text) {
  const contents = Buffer.from(text);
  return (await describeContents(undefined, { size: contents.length, contents }, expect.fail)).diff;
}

test("a new file's diff is the one that the library gives", async () => {
  const texts = fc.string({ unit: fc.constantFrom('a', 'é', '+', '\\', ' ', '\r', '\n') });
  await fc.assert(
    fc.asyncProperty(texts, async (text) => {
      expect(await diffOfNew(text)).toBe(/^@@.*/ms.exec(createPatch('f', '', text))?.[0]);
    }),
  );
});

test('a new file of over 2,000 lines has no diff', async () => {
  expect(await diffOfNew('a\n'.repeat(2000))).toMatch(/^@@ -0,0 \+1,2000 @@/);
  expect(await diffOfNew('a\n'.repeat(2001))).toBeUndefined();
});

// However a log's bytes are spread over writes and restarts, its lines put together give them back.
import fs from 'node:fs';
import fc from 'fast-check';
import { pathToBytes, tail } from 'hoststate/watch';
import { expect, test } from 'vitest';
import { scratch } from '../beds/kernel.js';

const piece = fc.oneof(
  fc.constantFrom('\n', '\n', 'a', 'é', '😀', '\udcff', ' \t').map(pathToBytes),
  fc.integer({ min: 1, max: 300_000 }).map((length) => Buffer.alloc(length, 'xé')),
  fc.integer({ min: 1, max: 300_000 }).map((length) => Buffer.alloc(length, 'a line\n')),
);

async function oneBatch(log, options) {
  const lines = await tail(log, options);
  for await (const batch of lines) {
    await lines.commit();
    return batch;
  }
}

test('lines and offsets give back the file', async () => {
  const base = scratch();
  let runs = 0;
  const writes = fc.array(fc.array(piece, { maxLength: 6 }), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(
    writes,
    fc.constantFrom(50, 2 ** 17, 2 ** 20),
    async (all, most) => {
      const log = `${base}/log${runs++}`;
      const options = { checkpoint: `${log}.checkpoint`, from: 'start', maxLineBytes: most };
      const got = [];
      let [length, wrong] = [0, 0];
      for (const pieces of all) {
        // It ends in the middle of a line, which the next run must have whole.
        fs.appendFileSync(log, Buffer.concat([...pieces, Buffer.from('\nhalf')]));
        const end = fs.statSync(log).size - 4;
        while (length < end) {
          for (const { line, offset, partial } of await oneBatch(log, options)) {
            const bytes = pathToBytes(partial ? line : `${line}\n`);
            if (offset !== length || bytes.length > most + 1) wrong++;
            length += bytes.length;
            got.push(bytes);
          }
        }
      }
      expect([wrong, Buffer.concat(got).equals(fs.readFileSync(log).subarray(0, -4))]).toEqual([
        0,
        true,
      ]);
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.SEED ?? 1),
    numRuns: 15,
    endOnFailure: true,
  });
});

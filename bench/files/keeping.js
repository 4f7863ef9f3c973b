// In a process of its own: `apply` and then `keep` of files that hold.
//   node --expose-gc keeping.js DIRECTORY COUNT
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { apply, file, keep } from 'hoststate';

const [root, count] = process.argv.slice(2);
const fields = Array.from({ length: Number(count) }, (_, i) => ({
  path: `${root}/${i}.conf`,
  contents: `setting = ${i}\n`,
}));
for (const { path, contents } of fields) writeFileSync(path, contents);

async function timed(work) {
  const start = performance.now();
  return { value: await work(fields.map((one) => file(one))), ms: performance.now() - start };
}

function liveBytes() {
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

const [before, residentBefore] = [liveBytes(), process.memoryUsage.rss()];
await timed(apply);
const applyMs = (await timed(apply)).ms;
const { value: keeper, ms: keepMs } = await timed(keep);
assert.ok(keeper.report.ok);
const heap = liveBytes() - before;
const resident = process.memoryUsage.rss() - residentBefore;
console.log(JSON.stringify({ applyMs, keepMs, heap, resident }));
await keeper.close();

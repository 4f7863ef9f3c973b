// What every benchmark shares: timing, and one shape for its tables.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Extra certificates cost every Node process more than most of what is measured here. */
export const plainEnvironment = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };

/** Below 1, to try the benchmarks themselves. */
export const SCALE = Number(process.env.BENCH_SCALE ?? 1);
export const scaled = (count) => Math.ceil(count * SCALE);

export function requireNamespace() {
  if (process.env.HOSTSTATE_BED === 'namespace') return;
  throw new Error('This benchmark mounts things. Run it with `npm run bench`.');
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median of each figure over several rounds. */
export async function medians(rounds, measure) {
  const results = [];
  while (results.length < scaled(rounds)) results.push(await measure());
  const keys = Object.keys(results[0]);
  return Object.fromEntries(keys.map((key) => [key, median(results.map((result) => result[key]))]));
}

/** The median time of `work` in milliseconds, after `warmup` rounds that are not counted. */
export async function medianMs(work, { rounds, warmup = 0 }) {
  const times = [];
  for (let round = -scaled(warmup); round < scaled(rounds); round++) {
    const start = performance.now();
    await work();
    if (round >= 0) times.push(performance.now() - start);
  }
  return median(times);
}

/** Both sides take turns, so that a noisy moment hits both. */
export async function sideBySide(
  ours,
  theirs,
  { turns = 7, rounds, theirRounds, warmup = rounds },
) {
  const times = [[], []];
  for (let turn = 0; turn < scaled(turns); turn++) {
    times[0].push(await medianMs(ours, { rounds, warmup: turn === 0 ? warmup : 0 }));
    times[1].push(await medianMs(theirs, { rounds: theirRounds }));
  }
  return times.map(median);
}

export const tool = (command, ...args) =>
  execFileSync(command, args, { stdio: ['ignore', 'pipe', 'ignore'], maxBuffer: 2 ** 26 });

/** The longest time in milliseconds that the event loop did not turn while `work` ran. */
export async function longestBlockMs(work) {
  let [longest, last] = [0, performance.now()];
  const tick = () => {
    const time = performance.now();
    [longest, last] = [Math.max(longest, time - last), time];
  };
  const timer = setInterval(tick, 1);
  try {
    await work();
  } finally {
    clearInterval(timer);
  }
  tick();
  return longest;
}

export const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en-US');

export function formatMs(ms) {
  if (ms >= 1000) return `${figure(ms / 1000)} s`;
  return ms >= 1 ? `${figure(ms)} ms` : `${figure(ms * 1000)} µs`;
}

export function markdownTable([header, ...rows]) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  return [line(header), line(header.map(() => '---')), ...rows.map(line)].join('\n');
}

/** A table of `{ label, peer, ours, theirs }`, whose times are in milliseconds. */
export function comparisonTable(rows) {
  return [
    ['work', 'hoststate', 'peer', 'its time', 'ratio'],
    ...rows.map(({ label, peer, ours, theirs }) => [
      label,
      formatMs(ours),
      peer,
      formatMs(theirs),
      `${figure(theirs / ours)}x`,
    ]),
  ];
}

export const markdownOf = ({ title, method, tables }) =>
  [`## ${title}`, method, ...tables.map(markdownTable)].join('\n\n');

/**
 * Prints a benchmark's result, and leaves it in $BENCH_OUT for `run.js`.
 * - `method`: a few sentences on where it ran and how it was measured.
 * - `tables`: lists of rows, the first row of each being its header.
 * - `headlines`: the few rows for `comparisonTable` that the manual and its chart show.
 * - `headlineTables`: other tables for the manual.
 */
export function publish(name, { title, method, tables, headlines = [], headlineTables = [] }) {
  const result = { title, method, tables, headlines, headlineTables };
  console.log(`${markdownOf(result)}\n`);
  const out = process.env.BENCH_OUT;
  if (!out) return;
  mkdirSync(out, { recursive: true });
  writeFileSync(join(out, `${name}.json`), JSON.stringify(result));
}

// `tail` beside npm's tail, and beside tail(1) with its output split into lines by Node.
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import {
  figure,
  formatMs,
  medians,
  plainEnvironment,
  publish,
  requireNamespace,
  scaled,
} from './report.js';
import { mountBase } from './watch/scenarios.js';

requireNamespace();
const PEERS = ['hoststate', 'tail', 'tail -F'];
const subject = fileURLToPath(new URL('watch/tail-subject.js', import.meta.url));
const lineOf = (number) => `${`2027-01-02T10:00:00Z INFO request ${number} `.padEnd(99, '-')}\n`;

function makeLogs(directory, files, lines) {
  fs.mkdirSync(directory);
  const text = Array.from({ length: lines }, (_, number) => lineOf(number)).join('');
  const paths = Array.from({ length: files }, (_, number) => `${directory}/log${number}`);
  for (const path of paths) fs.writeFileSync(path, text);
  return paths;
}

async function follow(name, directory, from, lines, onReady) {
  const child = spawn(process.execPath, [subject, name, directory, from, lines], {
    env: plainEnvironment,
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: 120_000,
  });
  for await (const line of createInterface(child.stdout)) {
    if (line !== 'ready') return JSON.parse(line);
    await onReady?.();
  }
  throw new Error(`${name} did not get all lines`);
}

async function appendRounds(paths, rounds) {
  for (let round = 0; round < rounds; round++) {
    for (const path of paths) fs.appendFileSync(path, lineOf(round));
    await sleep(100);
  }
}

const base = mountBase();
const [FILES, ROUNDS] = [1000, 20].map(scaled);
const LINES = FILES * 1000;
makeLogs(`${base}/one`, 1, LINES);
makeLogs(`${base}/many`, FILES, 1000);
const live = makeLogs(`${base}/live`, FILES, 1);
const results = [];
for (const name of PEERS) {
  results.push({
    one: await medians(5, () => follow(name, `${base}/one`, 'start', LINES)),
    many: await medians(5, () => follow(name, `${base}/many`, 'start', LINES)),
    live: await medians(3, () =>
      follow(name, `${base}/live`, 'end', FILES * ROUNDS, () => appendRounds(live, ROUNDS)),
    ),
  });
}

const row = (label, cell) => [label, ...results.map(cell)];
const [ours, theirs, tool] = results.map(({ one }) => one.ms);
publish('tail', {
  title: 'Following logs',
  method:
    'On tmpfs, each in a fresh Node process, which for `tail -F` splits its output into lines. Medians of five runs, and of three for the CPU time.',
  tables: [
    [
      ['following logs, with lines of 100 bytes', 'hoststate', "npm's tail", '`tail -F`'],
      row('read a million lines from one file', ({ one }) => formatMs(one.ms)),
      row('read 1,000 lines from each of 1,000 files', ({ many }) => formatMs(many.ms)),
      row(
        'peak memory of the Node process for that',
        ({ many }) => `${figure(many.bytes / 1e6)} MB`,
      ),
      row('CPU while 1,000 files get a line each, 20 times', (each) => formatMs(each.live.cpuMs)),
    ],
  ],
  headlines: [
    { label: '`tail` a million lines', peer: "npm's tail", ours, theirs },
    { label: '`tail` a million lines', peer: '`tail -F`', ours, theirs: tool },
  ],
});

// Random neighbours beside `keep` and `apply`. Exits 1 if hoststate loses, misplaces or misreports anything.
//   test/beds/namespace node test/interference/run.js [--steps N] [--seed N] [--repeat] [--keep-going]
// Rounds have the seeds N, N+1 and so on, or with --repeat all N. A seed fixes the steps, but not how
// they fall among hoststate's syscalls. HOSTSTATE_PACKAGE names another build's directory.
import '../beds/require-namespace.js';
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { startMounter } from './mounts.js';
import { Subject } from './processes.js';
import { Round } from './round.js';

const { values } = parseArgs({
  options: {
    steps: { type: 'string', default: '100000' },
    seed: { type: 'string', default: String(randomInt(1e9)) },
    repeat: { type: 'boolean' },
    'keep-going': { type: 'boolean' },
  },
});
if (!/^\d+$/.test(values.steps) || !/^\d+$/.test(values.seed)) {
  console.error('--steps and --seed take whole numbers');
  process.exit(2);
}

function print(round, findings, stepsBefore) {
  for (const { kind, message } of findings) console.log(`FOUND ${kind}: ${message}`);
  console.log(`  in the round of --seed ${round.seed}, after ${stepsBefore} steps of other rounds`);
  for (const { kind, fields } of round.states) console.log(`  ${kind} ${JSON.stringify(fields)}`);
  const steps = round.steps.slice(0, findings.at(-1).step);
  for (const [index, step] of steps.entries()) console.log(`  ${index + 1}. ${step}`);
}

const counter = (counts) => (key) => counts.set(key, (counts.get(key) ?? 0) + 1);
const list = (counts) => [...counts].map(([key, count]) => `${count} ${key}`).join(', ');

process.umask(0o022);
let round;
const [results, found] = [new Map(), new Map()];
const tools = {
  mounter: startMounter(),
  subjects: [0, 1].map(() => new Subject((printed) => round.fail('crash', printed))),
  tally: counter(results),
};
let [steps, rounds] = [0, 0];
console.log(`seed ${values.seed}`);
while (steps < Number(values.steps) && (found.size === 0 || values['keep-going'])) {
  round = new Round(Number(values.seed) + (values.repeat ? 0 : rounds), tools);
  await round.run();
  if (round.findings.length > 0) print(round, round.findings, steps);
  for (const { kind } of round.findings) counter(found)(kind);
  steps += round.steps.length;
  rounds++;
}
tools.mounter.close();
await Promise.all(tools.subjects.map((subject) => subject.kill()));

console.log(`results of apply: ${list(results)}`);
const seconds = process.uptime().toFixed(0);
console.log(
  `${steps} steps in ${rounds} rounds and ${seconds} s found ${list(found) || 'nothing'}`,
);
process.exitCode = found.size > 0 ? 1 : 0;

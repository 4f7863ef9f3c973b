// `tail` beside logrotate and a busy writer, while it is stopped and killed. The disk is the judge.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { needsPrograms, projectRoot, scratch } from '../beds/kernel.js';
import { until } from './watch/support.js';

const ROTATIONS = Number(process.env.ROTATIONS ?? 12);
const SEED = Number(process.env.SEED ?? 1);

async function start(script, args, errors) {
  const child = spawn(process.execPath, [`${projectRoot}test/kernel/tail/${script}`, ...args]);
  onTestFinished(() => child.kill('SIGKILL'));
  child.stderr.on('data', (text) => errors.push(String(text)));
  await Promise.race([once(child.stdout, 'data'), once(child, 'close')]);
  return child;
}

const numbersIn = (text) => [...text.matchAll(/^<(\d+) x*>$/gm)].map((match) => Number(match[1]));

function numbersOnDisk(directory) {
  return fs.readdirSync(directory, { recursive: true }).flatMap((name) => {
    if (!name.includes('app')) return [];
    const bytes = fs.readFileSync(`${directory}/${name}`);
    return numbersIn(String(name.endsWith('.gz') ? gunzipSync(bytes) : bytes));
  });
}

function repeatedAfterCommit(output) {
  const [committed, repeated] = [new Set(), []];
  for (const run of output.split('started\n')) {
    const batches = run.split('committed\n');
    for (const [index, batch] of batches.entries()) {
      for (const number of numbersIn(batch)) {
        if (committed.has(number)) repeated.push(number);
        if (index < batches.length - 1) committed.add(number);
      }
    }
  }
  return repeated;
}

test.for([
  ['create', 'app.log'],
  ['nocreate', 'app.log'],
  ['create, compress', 'app.log'],
  ['create, compress, delaycompress', 'app.log*'],
  ['copytruncate', 'app.log'],
  ['copytruncate, compress', 'app*'],
  ['renamecopy, create', 'app.log'],
  ['copy', 'app.log'],
  ['create, compress, extension .log', 'app.log'],
  ['copytruncate, compress, olddir old', 'app.log'],
  ['create, compress, dateext, dateformat -%s', 'app.log'],
])('%s, following %s', async ([mode, glob], context) => {
  needsPrograms(context, 'logrotate');
  const [logs, own] = [scratch(), scratch()];
  fs.mkdirSync(`${logs}/old`);
  const errors = [];
  const writer = await start('writer.js', [`${logs}/app.log`], errors);
  const directives = [...mode.split(', '), 'rotate 999', 'missingok', 'postrotate'];
  const config = [...directives, `kill -HUP ${writer.pid}`, 'endscript'].join('\n');
  fs.writeFileSync(`${own}/config`, `${logs}/app.log {\n${config}\n}\n`);
  const args = [`${logs}/${glob}`, `${own}/checkpoint`, `${own}/output`, 'old'];
  let shipper = await start('shipper.js', args, errors);

  let state = SEED * 7919 + mode.length;
  const random = (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
  let isRotating = true;
  const disturbing = (async () => {
    while (isRotating) {
      await sleep(random(200));
      const kills = random(3) > 0;
      shipper.kill(kills ? 'SIGKILL' : 'SIGSTOP');
      await sleep(random(200));
      if (kills) {
        // It holds the checkpoint's lock until it has gone.
        await until(() => shipper.signalCode ?? shipper.exitCode).not.toBeNull();
        shipper = await start('shipper.js', args, errors);
      } else {
        shipper.kill('SIGCONT');
      }
    }
  })();
  // Its dates have whole seconds.
  const [rounds, leastMs] = mode.includes('dateext') ? [3, 1000] : [ROTATIONS, 20];
  // A slow rotation destroys any number of lines, but none that was there before it began.
  const inLog = () => numbersIn(fs.readFileSync(`${logs}/app.log`, 'utf8'));
  const kept = [];
  for (let round = 0; round < rounds; round++) {
    await sleep(leastMs + random(100));
    await until(() => inLog().length).toBeGreaterThan(0);
    kept.push(inLog());
    await promisify(execFile)('logrotate', ['-f', '-s', `${own}/state`, `${own}/config`]);
  }
  isRotating = false;
  await disturbing;
  writer.kill('SIGTERM');
  await once(writer.stdout, 'data');

  const onDisk = numbersOnDisk(logs);
  const found = new Set(onDisk);
  const missing = kept.flat().filter((number) => !found.has(number));
  expect(missing.slice(0, 5)).toEqual([]);
  const output = () => fs.readFileSync(`${own}/output`, 'utf8');
  await until(() => {
    const shipped = new Set(numbersIn(output()));
    return [errors, onDisk.filter((number) => !shipped.has(number)).slice(0, 5)];
  }).toEqual([[], []]);
  expect(repeatedAfterCommit(output()).slice(0, 5)).toEqual([]);
});

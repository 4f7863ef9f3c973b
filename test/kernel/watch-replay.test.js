// The promise, against random changes. WATCH_OPERATIONS sets how many each variant gets.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { needsPrograms, scratch } from '../beds/kernel.js';
import { flood } from './watch/disk.js';
import { freeze, startMutator } from './watch/support.js';

const seed = Number(process.env.SEED ?? 1);
const operations = Number(process.env.WATCH_OPERATIONS ?? (process.env.CI ? 15_000 : 5000));
const helper = (name) => fileURLToPath(new URL(`watch/${name}`, import.meta.url));

const VARIANTS = ['plain', 'coalesced', 'ignoring', 'gitignore', 'following', 'polled'];
// It has a chmod between two exchanges that are both unread.
const TWO_EXCHANGES = ['plain', 12_390];

test.for([...VARIANTS.map((variant) => [variant, seed]), TWO_EXCHANGES])(
  'the replay equals the disk, with one watch a directory: %s, seed %i',
  { timeout: 400_000 + operations * 5 },
  async ([variant, seed], context) => {
    needsPrograms(context, 'cc');
    const base = scratch();
    for (const name of ['root', 'outside']) mkdirSync(`${base}/${name}`);
    const mutate = startMutator(base, seed);
    const replayer = fork(helper('replayer.js'), [`${base}/root`, variant], { execArgv: [] });
    onTestFinished(() => replayer.kill('SIGKILL'));
    const died = new AbortController();
    replayer.on('exit', (code, signal) =>
      died.abort(new Error(`the watcher ended with ${signal ?? code}`)),
    );
    const answer = () => once(replayer, 'message', { signal: died.signal });
    await answer();

    let floods = 0;
    let largest = 0;
    for (let round = 0, done = 0; done < operations; round++) {
      const count = [3, 10, 30, 100, 300][round % 5];
      const steps = round % 7 === 6 ? 3 : 1;
      if (steps > 1) {
        await freeze(replayer);
        await mutate(count);
        if (round % 14 === 6) {
          flood(`${base}/root`);
          floods++;
        }
        await mutate(count);
        replayer.kill('SIGCONT');
      }
      await mutate(count);
      done += steps * count;
      replayer.send('compare');
      const [{ problems, overflows, paths }] = await answer();
      expect({ round, problems, overflows }).toEqual({
        round,
        problems: [],
        overflows: variant === 'polled' ? 0 : floods,
      });
      largest = Math.max(largest, paths);
    }
    expect(floods).toBeGreaterThan(0);
    expect(largest).toBeGreaterThan(30);
  },
);

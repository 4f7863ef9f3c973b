import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { needsPrograms, needsRealRoot } from '../beds/kernel.js';
import { runs, seed } from '../beds/seeds.js';
import { Subject } from '../interference/processes.js';
import { guestKinds } from './guest-kinds.js';
import { kinds } from './kinds.js';

test('every kind that the package exports has a generator', async () => {
  const subject = new Subject(console.error, { script: new URL('subject.js', import.meta.url) });
  const exported = await subject.ask('kinds');
  await subject.kill();
  const drawn = Object.entries({ ...kinds, ...guestKinds })
    .filter(([name, { isSaltOnly }]) => name !== 'note' && !isSaltOnly)
    .map(([name]) => name);
  expect(exported.sort()).toEqual(drawn.sort());
});

test('random lists of states keep the laws', (context) => {
  needsPrograms(context, 'cc', 'unshare');
  needsRealRoot(context);
  const script = fileURLToPath(new URL('run.js', import.meta.url));
  const args = [script, `--lists=${runs(300)}`, `--seed=${seed}`];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
  expect(status, stdout + stderr).toBe(0);
  for (const way of ['apply', 'host', 'keep', 'sls'])
    expect(stdout).toContain(`compared by ${way}`);
  expect(stdout).toMatch(/ killed.* run twice.* with a fault\n.* found nothing\n$/);
}, 1_200_000);

import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { needsPrograms, needsRealRoot } from '../beds/kernel.js';
import { runs, seed } from '../beds/seeds.js';
import { PROFILES } from './profiles.js';

test.for(Object.keys(PROFILES))(
  'random lists of states keep the laws under %s',
  (name, context) => {
    needsRealRoot(context);
    needsPrograms(context, 'cc', 'setpriv', 'systemd-analyze', 'unshare');
    const script = fileURLToPath(new URL('../laws/run.js', import.meta.url));
    const args = [script, `--profile=${name}`, `--lists=${runs(70)}`, `--seed=${seed}`];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
    expect(status, stdout + stderr).toBe(0);
    expect(stdout).toMatch(/ changed.* compared by apply.*\n.* found nothing\n$/);
  },
);

// The laws of test/laws, for swap and the service states.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { runs, seed } from '../beds/seeds.js';

test('random lists with swap and services keep the laws', () => {
  const script = fileURLToPath(new URL('../laws/guest-run.js', import.meta.url));
  const args = ['--mount', process.execPath, script, runs(6), seed];
  const { status, stdout, stderr } = spawnSync('unshare', args, {
    encoding: 'utf8',
    env: { ...process.env, PATIENCE_MS: '120000' },
  });
  assert.equal(status, 0, stdout + stderr);
  assert.match(stdout, / changed.*\n.* found nothing\n$/);
});

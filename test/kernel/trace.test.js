import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import fs from 'node:fs';
import { directory, formatMetrics, keep } from 'hoststate';
import { expect, onTestFinished, test } from 'vitest';
import { hoststate } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

test('each state and each call is published as it starts and as it ends', async () => {
  const { root, one } = site();
  const seen = [];
  const note = ({ name, outcome = 'start' }) => seen.push(`${name} ${outcome}`);
  for (const name of ['hoststate:state', 'hoststate:syscall']) {
    subscribe(name, note);
    onTestFinished(() => unsubscribe(name, note));
  }
  await one(directory({ id: 'd', path: `${root}/d` }));
  expect(seen.filter((line) => /^(d|inspect|makeDirectory) /.test(line))).toEqual([
    'd start',
    'inspect start',
    'inspect ok',
    'makeDirectory start',
    'makeDirectory ok',
    'inspect start',
    'inspect ok',
    'd changed',
  ]);
});

test.for([
  [['--verbose'], {}],
  [[], { NODE_DEBUG: 'x,hoststate' }],
])('%j %j prints the trace, with no secret and no control character', ([flags, env]) => {
  const { root, dir } = site();
  fs.writeFileSync(
    `${root}/a.sls`,
    `"m\\e[2J":\n  mount.mounted: [name: ${dir('m')}, device: "x://me:hunter2@h/", fstype: tmpfs, opts: "password=hunter2", persist: 0]\n`,
  );
  const { stderr } = hoststate(['apply', `${root}/a.sls`, ...flags], {
    env: { ...process.env, ...env },
  });
  expect(stderr).toMatch(/^HOSTSTATE \d+: state m\\x1b\[2J \(mounted .*\): failed \(EINVAL\) in/m);
  expect(stderr).toMatch(/^HOSTSTATE \d+: syscall \w+ \(mounting .*\): EINVAL from mount in/m);
  expect(stderr).not.toContain('hunter2');
});

test('a program that embeds keep gets the Prometheus text', async () => {
  const keeper = await keep([directory({ path: site().dir('d') })]);
  await keeper.close();
  expect(formatMetrics(keeper.status())).toMatch(
    /^hoststate_converged 1\n# HELP hoststate_state_s/m,
  );
});

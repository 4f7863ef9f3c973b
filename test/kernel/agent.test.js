import {
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { findMount } from 'hoststate/mount';
import { expect, onTestFinished, test } from 'vitest';
import { soon, startAgent } from '../beds/agent.js';
import { hoststate, projectRoot, sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

const like = (fields) => expect.objectContaining(fields);
const directorySls = (path, mode) => `${path}:\n  file.directory:\n    - mode: ${mode}\n`;

test('converges, repairs, writes metrics, and SIGTERM undoes nothing', async () => {
  const { root, fstab } = site();
  writeFileSync(
    `${root}/a.sls`,
    `cache:\n  mount.mounted:\n    - name: ${root}/m\n    - device: tmpfs\n    - fstype: tmpfs\n    - mkmnt: True\n`,
  );
  const metrics = `${root}/hoststate.prom`;
  const { child, events, exit } = await startAgent(
    `${root}/a.sls`,
    '--fstab',
    fstab,
    '--metrics-file',
    metrics,
  );
  await soon(() => events).toContainEqual(like({ type: 'result', id: 'cache', status: 'changed' }));
  const labels = `id="cache",kind="mounted",name="${root}/m"`;
  const lines = () => (existsSync(metrics) ? readFileSync(metrics, 'utf8').split('\n') : []);
  await soon(lines).toContain(`hoststate_repairs_total{${labels}} 0`);
  sh('umount -l "$1/m"', root);
  await soon(lines).toContain(`hoststate_repairs_total{${labels}} 1`);
  expect(lines()).toEqual(
    expect.arrayContaining([
      'hoststate_converged 1',
      `hoststate_state_status{${labels},status="ok"} 1`,
      `hoststate_failures_total{${labels}} 0`,
      expect.stringMatching(/^hoststate_repair_seconds_sum\{.*\} (?!0$)[\d.]+$/),
    ]),
  );
  child.kill('SIGTERM');
  expect(await exit).toEqual([0, null]);
  expect((await findMount(`${root}/m`)).fstype).toBe('tmpfs');
});

test('reloads when an included file changes; a broken one leaves the last good one in force', async () => {
  const { root, dir } = site();
  const [tree, managed] = [dir('tree'), `${root}/d`];
  const modeOf = () => statSync(managed, { throwIfNoEntry: false })?.mode & 0o777;
  writeFileSync(`${tree}/main.sls`, 'include: [part]\n');
  writeFileSync(`${tree}/part.sls`, directorySls(managed, 700));
  const agent = await startAgent('main', '--root', tree);
  await soon(modeOf).toBe(0o700);
  writeFileSync(`${tree}/draft`, directorySls(managed, 750));
  renameSync(`${tree}/draft`, `${tree}/part.sls`);
  await soon(modeOf).toBe(0o750);

  writeFileSync(`${tree}/part.sls`, directorySls(managed, 'lots'));
  await soon(() => agent.events).toContainEqual(
    like({ type: 'error', message: expect.stringContaining('part.sls:3') }),
  );
  rmSync(managed, { recursive: true });
  await soon(modeOf).toBe(0o750);
  writeFileSync(`${tree}/part.sls`, directorySls(managed, 711));
  await soon(modeOf).toBe(0o711);
  expect(agent.stderr).toContain('the last good files stay in force');
});

test('reloads on SIGHUP', async () => {
  const { root } = site();
  writeFileSync(`${root}/name`, 'first');
  writeFileSync(
    `${root}/a.mjs`,
    `import { readFileSync } from 'node:fs'; import { directory } from '${projectRoot}lib/index.js';
    export default [directory({ path: '${root}/' + readFileSync('${root}/name', 'utf8') })];`,
  );
  const { child, events } = await startAgent(`${root}/a.mjs`);
  writeFileSync(`${root}/name`, 'second');
  child.kill('SIGHUP');
  await soon(() => events).toContainEqual(like({ name: `${root}/second`, status: 'changed' }));
  expect(events).toContainEqual({ type: 'reloaded', states: 1 });
});

test('a beacon sees a file that is copied into a new subdirectory, and other beacons get a warning', async () => {
  mkdirSync('/mnt/inbox');
  onTestFinished(() => rmSync('/mnt/inbox', { recursive: true }));
  const { events } = await startAgent('--beacons', `${projectRoot}test/fixtures/agent/beacon.yaml`);
  sh('mkdir -p /mnt/inbox/new/deep; cp /bin/sh /mnt/inbox/new/deep/upload');
  await soon(() => events).toContainEqual(
    like({
      type: 'beacon',
      tag: expect.stringMatching(/^salt\/beacon\/.+\/inotify\/\/mnt\/inbox$/),
      path: '/mnt/inbox/new/deep/upload',
      change: 'IN_CLOSE_WRITE',
    }),
  );
  expect(events).toContainEqual({ type: 'warning', message: expect.stringContaining('status') });
});

test('a file that is broken from the start exits 2', () => {
  const { root } = site();
  writeFileSync(`${root}/a.sls`, directorySls('relative', 700));
  expect(hoststate(['agent', `${root}/a.sls`], { timeout: 60_000 })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('a.sls:'),
  });
});

test('loads a new file that only a glob matches', async () => {
  const { root, dir } = site();
  writeFileSync(`${dir('tree/apps')}/a.sls`, directorySls(`${root}/a`, 750));
  writeFileSync(`${root}/tree/site.sls`, 'include:\n  - apps.*\n');
  await startAgent(`${root}/tree/site.sls`, '--run-dir', `${root}/run`);
  await soon(() => existsSync(`${root}/a`)).toBe(true);
  writeFileSync(`${root}/tree/apps/b.sls`, directorySls(`${root}/b`, 750));
  await soon(() => existsSync(`${root}/b`)).toBe(true);
});

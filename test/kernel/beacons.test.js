import fs from 'node:fs';
import { hostname } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { startBeacons } from '../../src/cli/beacons.js';
import { scratch, sh } from '../beds/kernel.js';
import { kernelWatches } from './watch/disk.js';
import { until } from './watch/support.js';

/** `@` in the config stands for the scratch directory. */
async function start(base, config) {
  fs.writeFileSync(`${base}/beacons.yaml`, config.replaceAll('@', base));
  const events = [];
  const warnings = [];
  const beacons = await startBeacons(`${base}/beacons.yaml`, {
    onEvent: (event) => events.push(event),
    onWarning: (message) => warnings.push(message),
  });
  onTestFinished(() => beacons.close());
  const lines = () => events.map(({ change, path }) => `${change} ${path.slice(base.length + 1)}`);
  return { beacons, events, warnings, lines };
}

const inotify = (...items) =>
  `beacons: {inotify: [${items.map((item) => `{${item}}`).join(', ')}]}`;

test('a file copied into a new subdirectory gives IN_CLOSE_WRITE, with no restart', async () => {
  const base = scratch();
  fs.mkdirSync(`${base}/inbox`);
  const { events, warnings } = await start(
    base,
    `beacons:
  status:
    - interval: 600
  inotify:
    - files:
        @/inbox:
          mask: [close_write]
          recurse: True
          auto_add: True`,
  );
  sh('mkdir "$1"/inbox/new; cp /etc/passwd "$1"/inbox/new/f', base);
  await until(() => events[0]).toEqual({
    tag: `salt/beacon/${hostname()}/inotify/${base}/inbox`,
    path: `${base}/inbox/new/f`,
    change: 'IN_CLOSE_WRITE',
    id: hostname(),
  });
  expect(warnings).toEqual([
    expect.stringContaining('beacons.yaml:2: the beacon "status" is not run'),
  ]);
});

test.each([
  [false, false, []],
  [true, false, ['IN_CREATE d/old/f']],
  [false, true, ['IN_CREATE d/new/f']],
  [true, true, ['IN_CREATE d/new/f', 'IN_CREATE d/old/f']],
])('recurse: %s, auto_add: %s', async (recurse, autoAdd, below) => {
  const base = scratch();
  sh('mkdir -p "$1"/d/old', base);
  const { lines } = await start(
    base,
    inotify(`files: {@/d: {recurse: ${recurse}, auto_add: ${autoAdd}}}`),
  );
  sh('cd "$1"/d; mkdir new; ln -s x new/f; ln -s x old/f; ln -s x last', base);
  await until(() => lines().sort()).toEqual([
    'IN_CREATE d/last',
    ...below,
    'IN_CREATE|IN_ISDIR d/new',
  ]);
});

test('an absent file is picked up, and survives being replaced', async () => {
  const base = scratch();
  const { lines, events } = await start(
    base,
    'beacons: {config: [{files: {@/etc/f: {mask: [modify]}}}, {beacon_module: inotify}]}',
  );
  for (const script of [
    'mkdir etc; echo 1 >etc/f',
    'echo 2 >tmp; mv tmp etc/f',
    'echo 3 >>etc/f',
  ]) {
    events.length = 0;
    sh(`cd "$1"; ${script}`, base);
    await until(lines).toContain('IN_MODIFY etc/f');
  }
  expect(events[0].tag).toBe(`salt/beacon/${hostname()}/config/${base}/etc/f`);
});

test('exclude takes prefixes, globs and regular expressions', async () => {
  const base = scratch();
  sh('mkdir -p "$1"/d/{cache,sub}', base);
  const exclude = "[@/d/cach, '@/*.swp', {'\\d+\\Z': {regex: True}}]";
  const { lines } = await start(
    base,
    inotify(`files: {@/d: {mask: [create], recurse: True, exclude: ${exclude}}}`),
  );
  expect(kernelWatches()).toBe(2);
  sh('cd "$1"/d; touch cache/f cachet sub/a.swp sub/log1 sub/kept', base);
  await until(lines).toEqual(['IN_CREATE d/sub/kept']);
});

test('coalesce drops the repeats of an interval', async () => {
  const base = scratch();
  fs.mkdirSync(`${base}/d`);
  const { lines, beacons } = await start(
    base,
    inotify('files: {@/d: {mask: [close_write]}}', 'coalesce: True', 'interval: 2'),
  );
  for (const name of 'aabab') fs.writeFileSync(`${base}/d/${name}`, 'x');
  await until(lines).toEqual(['IN_CLOSE_WRITE d/a', 'IN_CLOSE_WRITE d/b']);
  await beacons.close();
  expect(kernelWatches()).toBe(0);
});

test('disable_during_state_run drops what a run did, even if that is heard after it', async () => {
  const base = scratch();
  sh('mkdir "$1"/quiet "$1"/loud', base);
  const { lines, beacons } = await start(
    base,
    `beacons:
  inotify: [{files: {@/quiet: {mask: [create]}}}, {disable_during_state_run: True}]
  other: [{files: {@/loud: {mask: [create]}}}, {beacon_module: inotify}]`,
  );
  beacons.setStateRunActive(true);
  sh('touch "$1"/quiet/during "$1"/loud/during', base);
  beacons.setStateRunActive(false);
  let count = 0;
  await until(() => {
    fs.writeFileSync(`${base}/quiet/after${count++}`, '');
    return lines().some((line) => line.includes('after'));
  }).toBe(true);
  await until(() => lines().filter((line) => line.includes('during'))).toEqual([
    'IN_CREATE loud/during',
  ]);
});

test('oneshot reports once, and onlydir passes over a file', async () => {
  const base = scratch();
  sh('cd "$1"; touch once file last', base);
  const files =
    '@/once: {mask: [modify, oneshot]}, @/file: {mask: [modify, onlydir]}, @/last: {mask: [modify]}';
  const { lines } = await start(base, inotify(`files: {${files}}`));
  sh('cd "$1"; for name in once file once last; do echo x >>$name; done', base);
  await until(lines).toEqual(['IN_MODIFY once', 'IN_MODIFY last']);
});

test('a path that cannot be armed leaves nothing running', async () => {
  const base = scratch();
  fs.symlinkSync('loop', `${base}/loop`);
  const config = inotify('files: {@: {mask: [create]}, @/loop: {mask: [delete]}}');
  await expect(start(base, config)).rejects.toMatchObject({ code: 'ELOOP' });
  expect(kernelWatches()).toBe(0);
});

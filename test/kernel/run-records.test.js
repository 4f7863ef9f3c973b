// The files in `runDir`. Those in the fixture were written by release 0.1.0.
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { file, mounted, serviceRunning, unmounted } from 'hoststate';
import { expect, onTestFinished, test } from 'vitest';
import { projectRoot, sh } from '../beds/kernel.js';
import { loopDevice, site } from '../beds/mounts.js';

function siteWithReleasedRecords() {
  const place = site();
  const fixture = `${projectRoot}test/fixtures/run-records-0.1.0`;
  cpSync(fixture, `${place.root}/run`, { recursive: true });
  return place;
}

function onlyFileIn(folder) {
  const names = readdirSync(folder);
  expect(names).toHaveLength(1);
  return `${folder}/${names[0]}`;
}

const pendingTriggers = (root) =>
  JSON.parse(readFileSync(onlyFileIn(`${root}/run/owed-restarts`), 'utf8')).data.map(
    ({ trigger }) => trigger,
  );

// The bed has no systemd, so the service fails and its restart stays pending.
function changeConfig({ run }, path) {
  const config = file({ path, contents: 'new' });
  return run([config, serviceRunning({ unit: 'recorded', restartOn: [config] })]);
}

test("a mount's options are known from the released record", async (context) => {
  const { root, one, image } = siteWithReleasedRecords();
  const [source, target] = [image(context, 'btrfs'), '/mnt/records/données 1'];
  mkdirSync(target, { recursive: true });
  sh('mount -n -o max_inline=2048 "$1" "$2"', source, target);
  onTestFinished(() => {
    sh('umount -n "$1"', target);
    rmSync('/mnt/records', { recursive: true });
  });
  const status = async (options) =>
    (await one(mounted({ target, source, fstype: 'btrfs', options }), { dryRun: true })).status;
  // The kernel does not show this option, and the record is still that of another mount.
  expect(await status([])).toBe('unchanged');

  const record = onlyFileIn(`${root}/run/mounts`);
  const numbers = sh('findmnt -rno ID,MAJ:MIN,FSTYPE,SOURCE "$1"', target).trim();
  const text = readFileSync(record, 'utf8');
  writeFileSync(record, text.replace(/\d+ \d+:\d+ btrfs \/dev\/loop\d+/, numbers));
  expect(await status('max_inline=2048')).toBe('unchanged');
  expect(await status('max_inline=1024')).toBe('would-change');
  expect(await status([])).toBe('failed');
});

/** Rewrites the one record of a mount as version 1 kept that part, in a folder of its own. */
function moveToOldFolder(root, folder, partOf) {
  const path = onlyFileIn(`${root}/run/mounts`);
  const { key, data } = JSON.parse(readFileSync(path, 'utf8'));
  const old = { version: 1, key, data: { mount: data.mount, ...partOf(data) } };
  mkdirSync(`${root}/run/${folder}`);
  writeFileSync(path.replace('/mounts/', `/${folder}/`), JSON.stringify(old));
  rmSync(path);
}

test("a bind's source is known from the released record", async () => {
  const { root, one, dir } = site();
  const [source, target] = [dir('stage'), dir('t')];
  sh('touch "$1/underneath"; mount -nt tmpfs t "$1"', source);
  const state = mounted({ source, target, options: 'bind', replace: true });
  await one(state);
  moveToOldFolder(root, 'binds', () => ({ source }));
  sh('umount -n "$1"', source);
  expect((await one(state)).error.message).toMatch(/which has gone/);
});

test("a helper's source is known from the released record", async (context) => {
  const { root, one, dir, image } = site();
  const target = dir('t');
  await one(mounted({ target, source: image(context, 'ext4') }));
  moveToOldFolder(root, 'helpers', () => ({
    source: 'fs-1:/',
    fstype: 'efs',
    data: [],
    added: [],
  }));
  expect((await one(unmounted({ target, source: 'fs-2:/' }))).status).toBe('unchanged');
  expect((await one(unmounted({ target, source: 'fs-1:/' }))).status).toBe('changed');
  expect(readdirSync(`${root}/run/helpers`)).toEqual([]);
});

test.for([
  ['that gives each mount a number of its own', (serials) => serials],
  ['before Linux 6.13', ({ key, ...serials }) => serials],
])('a record is of one mount only, on a kernel %s', async ([, known], context) => {
  const { root, one, dir, image } = site();
  const source = loopDevice(image(context, 'ext4', 'disk', '-b', '1024'));
  const target = dir('t');
  await one(mounted({ target, source, options: 'sb=8193' }));
  sh('umount -n "$2"; mount -n "$1" "$2"', source, target);
  // The kernel mostly gives the new mount the old one's id, and here it always does.
  const path = onlyFileIn(`${root}/run/mounts`);
  const record = JSON.parse(readFileSync(path, 'utf8'));
  record.data.mount = record.data.mount.replace(/^\d+/, sh('findmnt -no ID "$1"', target).trim());
  record.data.serials = known(record.data.serials ?? {});
  writeFileSync(path, JSON.stringify(record));
  expect(await one(mounted({ target, source, options: 'defaults' }))).toMatchObject({
    status: 'unchanged',
  });
});

test('a restart that the release left pending is kept beside a new one', async () => {
  const place = siteWithReleasedRecords();
  await changeConfig(place, `${place.root}/config`);
  expect(pendingTriggers(place.root)).toEqual([
    'file:/mnt/records/app.conf',
    `file:${place.root}/config`,
  ]);
});

test('runs at the same time lose none of the restarts that they record', async () => {
  const place = site();
  const paths = Array.from({ length: 8 }, (_, index) => `${place.root}/config${index}`);
  await Promise.all(paths.map((path) => changeConfig(place, path)));
  expect(pendingTriggers(place.root).sort()).toEqual(paths.map((path) => `file:${path}`));
});

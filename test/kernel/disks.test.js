// Disks that come and go, as far as loop devices can show it. test/guest/disks.test.js pulls real ones.
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { directory, file, formatMetrics, keep, mounted } from 'hoststate';
import { listDevices, watchDevices } from 'hoststate/block';
import { eject, listMounts, probe } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { askBlkid, askLsblkForDetails, detailsOf } from '../beds/devices.js';
import { hoststate, needsPrograms, needsRealRoot, projectRoot, sh } from '../beds/kernel.js';
import { background, holdOpen, loopsOf, mountsAt, site } from '../beds/mounts.js';

const until = (check) => vi.waitFor(check, { timeout: 20_000, interval: 10 });
const statusesOf = ({ states }) => states.map(({ status }) => status);
const uniqueLabel = () => randomUUID().slice(0, 12);

/**
 * A loop device, with a partition for each of `labels`. /dev then has no other disk, so that no test
 * here opens those of other test files.
 */
function disk(context, ...labels) {
  needsRealRoot(context);
  needsPrograms(context, 'sfdisk', 'partx', 'mkfs.ext4');
  const place = site();
  const image = `${place.root}/disk.img`;
  const table = labels.map((_, at) => `size=8MiB,name="part ${at}"\n`).join('');
  sh('truncate -s 32M "$1"', image);
  if (table) sh('printf %s "$2" | sfdisk -q -X gpt "$1"', image, table);
  const path = sh('losetup -fP --show "$1"', image).trim();
  if (table) sh('partx -u "$1"', path);
  const parts = labels.map((_, at) => `${path}p${at + 1}`);
  sh('cp -a "$@"', '/dev/null', '/dev/urandom', path, ...parts, place.dir('dev'));
  sh('mount --bind "$1" /dev', place.dir('dev'));
  onTestFinished(() => sh('losetup -nO NAME -j "$1" | xargs -r losetup -d; umount -l /dev', image));
  for (const [at, label] of labels.entries()) sh('mkfs.ext4 -q -L "$2" "$1"', parts[at], label);
  return { ...place, image, path, parts };
}

async function kept(states, { root }) {
  const keeper = await keep(states, { runDir: `${root}/run`, probeIntervalMs: 50 });
  onTestFinished(() => keeper.close());
  return keeper;
}

test('without its disk a removable mount waits, and so do the states that need it', async () => {
  const { root, run } = site();
  const target = `${root}/photos`;
  const states = [
    mounted({ source: '/dev/unplugged', target, removable: true, createTarget: true }),
    directory({ path: `${target}/inbox` }),
    file({ path: `${target}/inbox/note`, contents: 'x' }),
  ];
  for (const dryRun of [true, false]) {
    const { ok, changed, results } = await run(states, { dryRun });
    expect([ok, changed, ...results.map(({ status }) => status)]).toEqual([
      true,
      false,
      'waiting',
      'waiting',
      'waiting',
    ]);
    expect(results[2].comment).toBe(
      `it needs "mounted:${target}", which is waiting: /dev/unplugged is not attached`,
    );
  }
  expect(existsSync(target)).toBe(false);

  const status = (await kept(states, { root })).status();
  expect(status.converged).toBe(true);
  expect(formatMetrics(status).match(/status="\w+"\} 1/g)).toEqual(
    Array(3).fill('status="waiting"} 1'),
  );
});

test('a filesystem with no device is kept whatever its name is', async () => {
  const place = site();
  const state = mounted({ source: '/dev/none', fstype: 'tmpfs', target: place.dir('named') });
  expect((await kept([state], place)).report.results[0].status).toBe('changed');
});

test('a requisite that waits does not hide one that failed', async () => {
  const { root, run } = site();
  const waits = mounted({ source: '/dev/unplugged', target: `${root}/a`, removable: true });
  const fails = directory({ path: `${root}/no/parent` });
  const { results } = await run([
    waits,
    fails,
    directory({ path: `${root}/b`, requires: [waits, fails] }),
  ]);
  expect(results.map(({ status }) => status)).toEqual(['waiting', 'failed', 'skipped']);
});

test('an SLS file has removable and owner, and waiting is no failure there', async () => {
  const { root, fstab, readFstab } = site();
  const path = `${root}/disk.sls`;
  writeFileSync(
    path,
    `${root}/photos:
  mount.mounted:
    - device: /dev/unplugged
    - fstype: auto
    - removable: True
    - owner: {user: 1, group: root}
${root}/alarm:
  file.directory:
    - onfail:
      - mount: ${root}/photos
`,
  );
  const [{ wanted }] = await loadStates(path);
  expect(wanted).toMatchObject({
    removable: true,
    persist: false,
    owner: { user: 1, group: 'root' },
  });
  const { status, stdout } = hoststate(['apply', path, '--fstab', fstab]);
  expect([status, readFstab(), existsSync(`${root}/alarm`)]).toEqual([0, '', false]);
  expect(stdout).toMatch(/^waiting +mounted .*\n +\/dev\/unplugged is not attached$/m);
});

test.for([
  [{ source: 'x', fstype: 'tmpfs', removable: true }, /removable.* needs a source in \/dev/],
  [{ source: 'LABEL=x', removable: true, persist: true }, /must have nofail or noauto/],
  [{ source: 'LABEL=x', owner: { user: 1 }, persist: true }, /options.* is required/],
  [{ source: 'LABEL=x', owner: {} }, /owner.* must have a user/],
  [{ source: 'LABEL=x', owner: { usr: 1 } }, /did you mean user/],
  [{ source: 'LABEL=x', owner: { user: 1 }, options: 'uid=2' }, /can't go with the option uid=/],
])('mounted refuses %j', ([fields, message]) => {
  expect(() => mounted({ target: '/mnt/x', ...fields })).toThrow(message);
});

test('a keeper tells each status that differs, and no other', async () => {
  const place = site();
  const [first, second] = ['a', 'b'].map((name) => directory({ path: `${place.root}/${name}` }));
  await place.run([first, second]);
  const keeper = await kept([first], place);
  const told = [];
  keeper.on('status', (status) => told.push(status));
  const tells = (act) =>
    act().then(() => until(() => expect(told.at(-1)).toEqual(keeper.status())));
  await tells(() => keeper.add(second));
  await tells(async () => keeper.pause());
  expect(told.at(-1).paused).toBe(true);
  await tells(async () => keeper.resume());
  await tells(() => keeper.remove(second));
  const count = told.length;
  await keeper.update([first]);
  await new Promise(setImmediate);
  expect(told).toHaveLength(count);
});

test('a disk that gets its label is mounted, and not again while it is ejected', async (context) => {
  const place = disk(context, 'old', uniqueLabel());
  const [target, label] = [`${place.root}/photos`, uniqueLabel()];
  const fields = { source: `LABEL=${label}`, target, removable: true, createTarget: true };
  const state = mounted({ ...fields, options: 'dev', owner: { user: 1 } });
  const keeper = await kept([state, directory({ path: `${target}/inbox` })], place);
  expect(statusesOf(keeper.status())).toEqual(['waiting', 'waiting']);
  const mounts = [];
  keeper.on('result', ({ changes }) =>
    mounts.push(...changes.filter(({ field }) => field === 'mounted')),
  );
  sh('e2label "$1" "$2"', place.parts[0], label);
  await until(() => expect(statSync(`${target}/inbox`).isDirectory()).toBe(true));
  await until(() =>
    expect(statusesOf(keeper.status()).join()).toMatch(/^(un)?changed,(un)?changed$/),
  );
  expect((await mountsAt(target))[0].options).toEqual(['rw', 'nosuid', 'relatime']);
  expect(statSync(target).uid).toBe(0);

  sh('mount "$1" "$2"', place.parts[1], place.dir('other'));
  const targets = (await listMounts({ device: place.path })).map((one) => one.target);
  expect(targets).toEqual([target, place.dir('other')]);
  await eject(place.parts[1]);
  expect(loopsOf(place.image)).toEqual([]);
  await until(() => expect(existsSync(target)).toBe(false));
  expect(mounts).toEqual([{ field: 'mounted', from: false, to: true }]);
  expect(await mountsAt(place.dir('other'))).toEqual([]);
});

test('the point of an ejected disk goes, though a kept state reads from the disk', async (context) => {
  const place = disk(context, 'read');
  const [target, path] = [`${place.root}/photos`, `${place.root}/copy`];
  const keeper = await kept(
    [
      mounted({ source: place.parts[0], target, removable: true, createTarget: true }),
      file({ path: `${target}/index`, contents: 'a' }),
      file({ path, source: `${target}/index` }),
    ],
    place,
  );
  expect(keeper.report.ok).toBe(true);
  await eject(place.path);
  await until(() => expect(existsSync(target)).toBe(false));
  expect(existsSync(path)).toBe(true);
});

test('a removable mount waits while its disk is locked, and keeps a point that it did not make', async (context) => {
  const place = disk(context, 'locked');
  const target = place.dir('own');
  const state = mounted({ source: place.parts[0], target, removable: true });
  const lock = await background('bash', [
    '-c',
    'exec 3<"$1"; flock 3; echo ready; read',
    '-',
    place.path,
  ]);
  const keeper = await kept([state], place);
  expect(keeper.report.results[0]).toMatchObject({
    status: 'waiting',
    comment: expect.stringContaining('is locked'),
  });
  await lock.stop();
  await until(async () => expect(await mountsAt(target)).toHaveLength(1));
  await keeper.close();
  sh('umount "$1"; rm "$2"', target, place.parts[0]);
  expect((await place.one(state)).status).toBe('waiting');
  expect(readdirSync(target)).toEqual([]);
});

test.for(['root', 'image'])('eject says what it takes, given the %s', async (which, context) => {
  const place = disk(context);
  await expect(eject(place[which])).rejects.toMatchObject({
    code: 'ENOTBLK',
    message: expect.stringContaining('give a block device'),
  });
});

test.for([
  ['an open file', (path) => holdOpen(`${path}/open`), 'fd'],
  ['a mount below', (path) => sh('mount -t tmpfs x "$1/lost+found"', path), 'submount'],
  [
    'another namespace',
    () => background('unshare', ['-m', 'sh', '-c', 'echo; read _']),
    'submount',
  ],
])('eject unmounts no partition while one is held by %s', async ([, hold, kind], context) => {
  const { path, parts, dir } = disk(context, 'one', 'two');
  const targets = [dir('first-and-longer'), dir('second')];
  for (const at of [0, 1]) sh('mount "$1" "$2"', parts[at], targets[at]);
  await hold(targets[1]);
  const before = await listMounts({ device: path });
  const error = await eject(path).catch((thrown) => thrown);
  expect(error.code).toBe('EBUSY');
  expect(error.holders.filter((one) => one.path.startsWith(targets[1]))).toMatchObject([{ kind }]);
  expect(await listMounts({ device: path })).toEqual(before);
});

test('eject puts the mounts back if a holder shows only at the end', async (context) => {
  const { path, parts, dir, root } = disk(context, 'one', 'two');
  sh('mount -o noexec "$1" "$2"', parts[0], dir('shown'));
  // A namespace that no process is in.
  sh(': >"$1"; unshare --mount="$1" mount "$2" "$3"', `${root}/ns`, parts[1], dir('unseen'));
  onTestFinished(() => sh('umount "$1"', `${root}/ns`));
  await expect(eject(path)).rejects.toThrow(/it is busy.*Its mounts are as they were$/);
  expect((await mountsAt(dir('shown')))[0].options).toContain('noexec');
});

test('a mount whose medium has gone is stale, and a removable one is detached', async (context) => {
  const { path, image, dir, one } = disk(context);
  const target = dir('card');
  sh('mkfs.ext4 -q "$1"; mount -o ro "$1" "$2"', path, target);
  sh('truncate -s 0 "$1"; losetup -c "$2"', image, path);
  expect(await probe(target)).toEqual({ state: 'stale', code: 'ESTALE', mount: target });
  expect((await one(mounted({ source: path, target }))).error.code).toBe('ESTALE');
  const state = mounted({ source: path, target, removable: true });
  expect((await one(state, { dryRun: true })).status).toBe('would-change');
  expect(await one(state)).toMatchObject({
    status: 'waiting',
    changes: [{ from: 'stale', to: false }],
  });
  expect(await mountsAt(target)).toEqual([]);
});

test('details agree with blkid and lsblk, and an unchanged disk is read once', async (context) => {
  const { path, parts, dir } = disk(context, 'a "b"/\u001b[é', 'two');
  sh('mount -o ro "$1" "$2"', parts[0], dir('shown'));
  // Each device gets a tenth of the time.
  const list = async () =>
    (await listDevices({ details: true, timeoutMs: 300_000 })).filter((one) =>
      [path, ...parts].includes(one.path),
    );
  const listed = await list();
  // Without udev, lsblk may not say what a device holds. The guest has udev.
  const withoutContents = ({ partition, filesystem, ...rest }) => rest;
  expect(listed.map(detailsOf).map(withoutContents)).toEqual(
    askLsblkForDetails(path).map(withoutContents),
  );
  const filesystem = { type: 'ext4', label: 'a "b"/\u001b[é', uuid: askBlkid(parts[0]).uuid };
  expect(listed[1].filesystem).toEqual(filesystem);
  const [uuid, type] = ['UUID', 'TYPE'].map((name) =>
    sh('blkid -p -o value -s "$2" "$1"', parts[1], `PART_ENTRY_${name}`).trim(),
  );
  expect(listed[2].partition).toEqual({ number: 2, label: 'part 1', uuid, type });

  // With no node left, a second read would fail.
  sh('rm "$@"', ...parts);
  expect(await list()).toEqual(listed);
  const { stdout } = hoststate(['devices', '--details']);
  expect(stdout).toMatch(new RegExp(`^${parts[0]} .* unknown \\(ENOENT\\) .*${dir('shown')}`, 'm'));
});

test('details follow a filesystem that is made in the file of a loop device', async (context) => {
  const { path, image } = disk(context);
  const filesystemOf = async () =>
    (await listDevices({ details: true, timeoutMs: 300_000 })).find((one) => one.path === path)
      .filesystem;
  expect(await filesystemOf()).toBeUndefined();
  sh('mkfs.ext4 -qF -L behind "$1"; blockdev --flushbufs "$2"', image, path);
  expect(await filesystemOf()).toMatchObject({ label: 'behind' });
});

test('a mount that waits for its disk is not removed from under its states', async () => {
  const place = site();
  const target = place.dir('photos');
  const states = [
    mounted({ source: '/dev/unplugged', target, removable: true }),
    directory({ path: `${target}/inbox` }),
  ];
  const keeper = await kept(states, place);
  await expect(keeper.remove(states[0])).rejects.toThrow(/inbox" waits for .*remove both/);
  await keeper.remove(states);
  expect([keeper.status().states, readdirSync(target)]).toEqual([[], []]);
});

test('a new filesystem and a new mount are changes of a device', async (context) => {
  const { path, dir } = disk(context);
  const watcher = await watchDevices({ details: true });
  onTestFinished(() => watcher.close());
  const changes = [];
  watcher.on('events', (events) =>
    changes.push(...events.filter(({ device }) => device.path === path)),
  );
  sh('mkfs.ext4 -q -L fresh "$1"', path);
  await until(() =>
    expect(changes).toMatchObject([
      { type: 'changed', device: { filesystem: { label: 'fresh' } } },
    ]),
  );
  sh('mount "$1" "$2"', path, dir('fresh'));
  await until(() => expect(changes[1].device.mounts).toMatchObject([{ target: dir('fresh') }]));
});

test('the automounter leaves a disk mounted while it cannot be read', async (context) => {
  const { parts, dir } = disk(context, 'first', 'second');
  const media = dir('media');
  sh('wipefs -qa "$1"', parts[1]);
  // A loop device is not hotplug.
  const code = readFileSync(`${projectRoot}examples/automounter/automounter.js`, 'utf8');
  const args = ['--input-type=module', '--eval', code.replace('hotplug && ', ''), 'name', media];
  const automounter = await background(process.execPath, args, { cwd: projectRoot });
  await until(async () => expect(await mountsAt(`${media}/first`)).toHaveLength(1));
  // A write has the whole disk read again, which now fails as it does on a slow one.
  sh('rm "$1"; mkfs.ext4 -q -L second "$2"', ...parts);
  await until(async () => expect(await mountsAt(`${media}/second`)).toHaveLength(1));
  await automounter.stop();
  expect(await mountsAt(`${media}/first`)).toHaveLength(1);
});

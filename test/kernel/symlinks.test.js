// We are root on paths that others can write: their symlinks must redirect nothing.
import {
  chmodSync,
  chownSync,
  lchownSync,
  readdirSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { relative } from 'node:path';
import { directory, mounted, unmounted } from 'hoststate';
import { listMounts, mount, probe, unmount } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';
import { expect, test } from 'vitest';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { background, site } from '../beds/mounts.js';

const INTRUDER = 4242;
const tmpfs = (target, fields) => mounted({ target, source: 'ours', fstype: 'tmpfs', ...fields });

function arena(context) {
  needsRealRoot(context);
  const place = site();
  const [home, victim] = [place.dir('home'), place.dir('victim')];
  chownSync(home, INTRUDER, INTRUDER);
  chmodSync(place.dir('victim/inner'), 0o700);
  writeFileSync(`${victim}/secret`, '/dev/kept /kept ext4 ro 0 0\n', { mode: 0o600 });
  sh('mount -t tmpfs -o mode=700 victim "$1"', place.dir('victim/mounted'));
  const snapshot = async () => ({
    entries: sh('find "$1" -printf "%p %s %m %U %G\\n" | sort', victim),
    mounts: (await listMounts()).filter(({ target, root }) =>
      `${target}${root}`.includes('victim'),
    ),
  });
  return { ...place, home, victim, snapshot };
}

/** The kinds that only Salt files have. */
async function fstabStates(path, dir) {
  const file = `${dir('salt')}/fstab.sls`;
  const states = [];
  for (const text of [
    `/dev/added: {mount.fstab_present: [fs_file: /added, fs_vfstype: ext4, config: ${path}/secret]}`,
    `/dev/kept: {mount.fstab_absent: [fs_file: /kept, config: ${path}/secret]}`,
    `${path}/later: {mount.mounted: [device: a, fstype: tmpfs, mount: False, mkmnt: True]}`,
  ]) {
    writeFileSync(file, text);
    states.push(...(await loadStates(file)));
  }
  return states;
}

/** Every way in which a state acts on `path`, which leads to the victim if a symlink is followed. */
const attempts = async (path, dir) => [
  ...(await fstabStates(path, dir)),
  directory({ path, mode: 0o777, user: INTRUDER, recurse: { user: true, mode: true } }),
  directory({ path: `${path}/inner`, mode: 0o777, user: INTRUDER, group: INTRUDER }),
  directory({ path: `${path}/new/deeper`, parents: true }),
  tmpfs(`${path}/inner`),
  tmpfs(`${path}/point`, { createTarget: true }),
  mounted({ target: `${path}/mounted`, options: 'ro,noexec' }),
  mounted({ target: dir('view'), source: `${path}/inner`, options: 'bind,ro' }),
  mounted({ target: dir('plain'), source: `${path}/inner`, options: 'bind' }),
  tmpfs(dir('persisted'), { persist: true, fstab: `${path}/secret` }),
  unmounted({ target: `${path}/mounted`, lazy: true }),
  unmounted({ target: `${path}/inner`, removeTarget: true }),
];

test("another user's symlink is refused, wherever it stands in the path", async (context) => {
  const { root, dir, home, victim, one, snapshot } = arena(context);
  const link = `${home}/link`;
  symlinkSync(victim, link);
  lchownSync(link, INTRUDER, INTRUDER);
  symlinkSync(link, `${root}/trusted`);
  const before = await snapshot();
  const overlays = [
    `lowerdir=${link}:${dir('empty')}`,
    `lowerdir=${relative('.', link)}:${dir('empty')}`,
    `lowerdir+=${dir('empty')},lowerdir+=${link}`,
    `lowerdir+=${dir('empty')},datadir+=${link}`,
  ].map((options) => mounted({ target: dir('merged'), fstype: 'overlay', options }));
  for (const state of [
    ...(await attempts(link, dir)),
    ...(await attempts(`${root}/trusted`, dir)),
    tmpfs(link),
    ...overlays,
  ]) {
    expect((await one(state)).error?.code, state.id).toBe('ERR_UNSAFE_SYMLINK');
  }
  await expect(mount({ source: `${link}/secret`, target: dir('image') })).rejects.toThrow(
    /refusing to follow/,
  );
  await expect(unmount(`${link}/mounted`)).rejects.toThrow(/refusing to follow/);
  expect(await probe(link)).toEqual({ state: 'denied', code: 'ERR_UNSAFE_SYMLINK' });
  expect(await snapshot()).toEqual(before);
});

test("root's own symlink is followed, and a loop of them ends", async (context) => {
  const { root, victim, one } = arena(context);
  symlinkSync('victim/../victim', `${root}/link`);
  symlinkSync('loop', `${root}/loop`);
  await one(directory({ path: `${root}/link/new`, mode: 0o701 }));
  expect(statSync(`${victim}/new`).mode & 0o777).toBe(0o701);
  expect((await one(directory({ path: `${root}/loop/new` }))).error.code).toBe('ELOOP');
});

// Exchanges a real directory and a symlink to the victim, as fast as it can.
const RACER = `
import ctypes, os, sys
os.chdir(sys.argv[1]); os.setgid(${INTRUDER}); os.setuid(${INTRUDER})
os.makedirs('swapped/inner'); os.mkdir('swapped/mounted'); os.symlink(sys.argv[2], 'other')
exchange = ctypes.CDLL(None).renameat2
print('ready', flush=True)
while True: exchange(-100, b'swapped', -100, b'other', 2)`;

test('a symlink that is swapped in during a run redirects nothing', async (context) => {
  needsPrograms(context, 'python3');
  const { dir, home, victim, one, snapshot } = arena(context);
  const before = await snapshot();
  await background('python3', ['-c', RACER, home, victim]);
  const seen = { changed: 0, ERR_UNSAFE_SYMLINK: 0 };
  // Until the race has gone both ways often.
  for (
    let round = 0;
    round < 2000 && Math.min(seen.changed, seen.ERR_UNSAFE_SYMLINK) < 100;
    round++
  ) {
    for (const state of await attempts(`${home}/swapped`, dir)) {
      const { status, error } = await one(state);
      seen[error?.code ?? status] += 1;
    }
    expect(await snapshot()).toEqual(before);
    for (const name of ['view', 'plain']) await one(unmounted({ target: dir(name) }));
  }
  expect(readdirSync(victim).sort()).toEqual(['inner', 'mounted', 'secret']);
  expect(Math.min(seen.changed, seen.ERR_UNSAFE_SYMLINK)).toBeGreaterThan(50);
});

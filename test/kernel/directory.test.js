import { existsSync, lstatSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { directory } from 'hoststate';
import { expect, test } from 'vitest';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';

const describe = (path) => {
  const { mode, uid, gid } = lstatSync(path);
  return `${(mode & 0o7777).toString(8)} ${uid}:${gid}`;
};

test('is created with its mode and owner, and mended from and to', async (context) => {
  needsRealRoot(context);
  const { root, one } = site();
  const state = directory({
    path: `${root}/a/b`,
    mode: '2770',
    user: 'daemon',
    group: 4242,
    parents: true,
  });
  await one(state);
  expect([describe(`${root}/a`), describe(`${root}/a/b`)]).toEqual(['755 0:0', '2770 1:4242']);
  expect((await one(state)).status).toBe('unchanged');
  sh('chown 0:0 "$1"; chmod 00700 "$1"', `${root}/a/b`);
  expect((await one(state)).changes).toEqual([
    { field: 'mode', from: '0700', to: '2770' },
    { field: 'user', from: 'root', to: 'daemon' },
    { field: 'group', from: 0, to: 4242 },
  ]);
});

test('a field that is left out is not managed', async () => {
  const { dir, one } = site();
  sh('chmod 700 "$1"', dir('d'));
  expect((await one(directory({ path: dir('d') }))).status).toBe('unchanged');
});

test('parents may inherit the mode', async () => {
  const { root, one } = site();
  await one(directory({ path: `${root}/a/b`, mode: 0o710, parents: true, parentsInherit: true }));
  expect(statSync(`${root}/a`).mode & 0o777).toBe(0o710);
});

test('what stands in the way is named, and nothing is half done', async () => {
  const { root, one, fstab } = site();
  const failure = async (fields) => (await one(directory(fields))).error;
  expect(await failure({ path: fstab })).toMatchObject({
    code: 'ENOTDIR',
    message: expect.stringContaining('is a file'),
  });
  expect((await failure({ path: `${fstab}/below`, parents: true })).code).toBe('ENOTDIR');
  expect(await failure({ path: `${root}/a/b` })).toMatchObject({
    code: 'ENOENT',
    message: expect.stringContaining('parents'),
  });
  expect((await failure({ path: `${root}/a/b`, parents: true, user: 'no-such-user' })).code).toBe(
    'ERR_UNKNOWN_ACCOUNT',
  );
  expect(existsSync(`${root}/a`)).toBe(false);
});

test('siblings that share missing parents are made side by side', async () => {
  const { root, run } = site();
  const states = Array.from({ length: 50 }, (_, index) =>
    directory({ path: `${root}/a/b/${index}`, parents: true }),
  );
  expect((await run(states)).results.map(({ status }) => status)).toEqual(
    Array(50).fill('changed'),
  );
});

test('in a dry run, a parent that an earlier state would make counts as there', async () => {
  const { root, run } = site();
  const { results } = await run(
    ['a/b', 'a', 'c/d'].map((name) => directory({ path: `${root}/${name}` })),
    { dryRun: true },
  );
  expect(results.map(({ status }) => status)).toEqual(['would-change', 'would-change', 'failed']);
  expect(existsSync(`${root}/a`)).toBe(false);
});

test('recurse neither follows symlinks nor crosses mounts', async (context) => {
  needsRealRoot(context);
  const { dir, one } = site();
  const top = dir('top');
  writeFileSync(`${dir('top/sub')}/file`, '');
  symlinkSync(dir('outside'), `${top}/link`);
  sh('mount --bind "$1" "$2"', dir('bound'), dir('top/mounted'));
  const state = directory({
    path: top,
    user: 7,
    mode: 0o750,
    recurse: { user: true, mode: true, fileMode: 0o640 },
  });
  expect([(await one(state)).status, (await one(state)).status]).toEqual(['changed', 'unchanged']);
  expect(
    [`${top}/sub`, `${top}/sub/file`, `${top}/link`, dir('outside'), dir('bound')].map(describe),
  ).toEqual(['750 7:0', '640 7:0', '777 0:0', '755 0:0', '755 0:0']);
});

test('recurse stops at maxDepth, and childrenOnly spares the top', async () => {
  const { dir, one } = site();
  for (const name of ['top', 'top/a', 'top/a/b']) writeFileSync(`${dir(name)}/file`, '');
  await one(
    directory({
      path: dir('top'),
      mode: 0o700,
      childrenOnly: true,
      recurse: { mode: true, maxDepth: 1 },
    }),
  );
  expect(sh('cd "$1"; find . -perm 700 | sort', dir('top'))).toBe('./a\n./a/file\n./file\n');
});

test.for([
  [{ fileMode: 0o600 }, '600 0:0'],
  [{ fileMode: 0o600, mode: false }, '644 0:0'],
])('recurse with %j leaves directories their mode', async ([recurse, ofFile]) => {
  const { dir, one } = site();
  const path = dir('d');
  sh('cd "$1"; mkdir -m 751 in; touch in/f; chmod 644 in/f', path);
  await one(directory({ path, mode: 0o700, recurse }));
  expect([describe(`${path}/in`), describe(`${path}/in/f`)]).toEqual(['751 0:0', ofFile]);
});

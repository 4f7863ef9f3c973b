// A host with its own user namespace. What its own processes see is the judge.
import fs from 'node:fs';
import { absent, apply, directory, file, mounted, symlink } from 'hoststate';
import { watch, watchChanges } from 'hoststate/watch';
import { expect, test } from 'vitest';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { background, runScript, site } from '../beds/mounts.js';
import { hostFor } from '../beds/pods.js';

/** `top` is the container's own tmpfs, and `volume` is ours. Its users and groups have other ranges. */
async function startContainer(context) {
  needsRealRoot(context);
  const { dir, root } = site();
  const [top, volume] = [dir('top'), dir('volume')];
  const { pid } = await background('unshare', ['-Um', 'bash', '-c', 'echo ready; read']);
  fs.writeFileSync(`/proc/${pid}/uid_map`, '0 100000 1000\n1000 300000 10\n');
  fs.writeFileSync(`/proc/${pid}/gid_map`, '0 200000 1000\n');
  const inside = (script) =>
    sh('nsenter -t "$1" -U -m bash -euc "cd $2; $3"', `${pid}`, root, script);
  fs.chownSync(volume, 100000, 200000);
  inside('mount -n -t tmpfs -o mode=755 theirs top; : >top/fstab');
  const on = async (where = { pid }) => ({
    host: await hostFor(where),
    fstab: `${top}/fstab`,
    runDir: `${top}/run`,
  });
  return { pid, top, volume, inside, on };
}

const outcomes = async (states, options) =>
  (await apply(states, options)).results.map(({ status, comment }) =>
    status === 'failed' ? comment : status,
  );

test('what holds inside is unchanged, however the host is opened', async (context) => {
  const { pid, volume, inside, on } = await startContainer(context);
  inside('mkdir volume/www; chown www-data:www-data volume/www');
  const owner = { user: 'www-data', group: 'www-data' };
  for (const [where, path] of [
    [{ pid }, `${volume}/www`],
    [{ namespace: `/proc/${pid}/ns/mnt` }, `${volume}/www`],
  ])
    expect(await outcomes([directory({ path, ...owner })], await on(where))).toEqual(['unchanged']);
  const below = await on({ pid, root: volume });
  expect(await outcomes([directory({ path: '/www', user: 33 })], below)).toEqual(['unchanged']);
  expect(inside('stat -c %U:%G volume/www')).toBe('www-data:www-data\n');
});

test("new entries belong to the container's root, or to whom they are given", async (context) => {
  const { top, inside, on } = await startContainer(context);
  inside(`mkdir -p top/tree/a top/real top/gone; ln -s real top/via; echo old | tee top/old >top/tree/a/f
    chown 1001:7 top/old; chmod 700 top/real; chown 9 top/real`);
  const states = [
    file({ path: `${top}/via/plain`, contents: 'x' }),
    file({ path: `${top}/a/b/given`, contents: 'x', user: 1009, group: 33, parents: true }),
    file({ path: `${top}/old`, contents: 'new' }),
    directory({ path: `${top}/tree`, user: 5, group: 6, recurse: { user: true, group: true } }),
    symlink({ path: `${top}/link`, target: 'old', user: 8 }),
    absent({ path: `${top}/gone` }),
    mounted({
      target: `${top}/m`,
      source: 'm',
      fstype: 'tmpfs',
      options: 'uid=33,gid=www-data',
      createTarget: true,
      persist: true,
    }),
    mounted({
      target: `${top}/n`,
      source: 'n',
      fstype: 'tmpfs',
      options: 'size=1m',
      createTarget: true,
    }),
  ];
  const options = await on();
  expect(await outcomes(states, options)).toEqual(Array(8).fill('changed'));
  expect(await outcomes(states, options)).toEqual(Array(8).fill('unchanged'));
  expect(
    inside('cd top; stat -c %u:%g real/plain a a/b/given old tree/a/f link m n fstab').split('\n'),
  ).toEqual(['0:0', '0:0', '1009:33', '1001:7', '5:6', '8:0', '33:33', '0:0', '0:0', '']);
  expect(inside('cat top/fstab')).toContain('uid=33,gid=www-data');
  const { changes } = (await apply([file({ path: `${top}/old`, user: 2 })], options)).results[0];
  expect(changes).toEqual([{ field: 'user', from: 1001, to: 2 }]);
});

test('an id that the container lacks is an error, and an owner that it lacks is kept', async (context) => {
  const { top, volume, inside, on } = await startContainer(context);
  sh('echo old >"$1/f"; chown 5:5 "$1/f"; ln -s f "$1/link"; chown -h 5:5 "$1/link"', volume);
  const options = await on();
  const refused = [
    directory({ path: `${top}/d`, user: 1010 }),
    file({ path: `${top}/f`, contents: '', group: 1000 }),
    mounted({
      target: `${top}/m`,
      source: 'm',
      fstype: 'tmpfs',
      options: 'uid=5000',
      createTarget: true,
    }),
  ];
  for (const state of refused)
    for (const dryRun of [true, false])
      expect(await outcomes([state], { ...options, dryRun })).toEqual([
        expect.stringContaining("has no id in that host's user namespace"),
      ]);
  expect(inside('ls top')).toBe('fstab\n');
  expect(await outcomes([file({ path: `${volume}/f`, contents: 'new' })], options)).toEqual([
    'changed',
  ]);
  expect(sh('stat -c %u:%g "$1/f"', volume)).toBe('5:5\n');
  expect(await outcomes([file({ path: `${volume}/link/x`, contents: '' })], options)).toEqual([
    expect.stringContaining('belongs to uid 65534'),
  ]);
  // Our 5 is not their 5.
  const { changes } = (await apply([file({ path: `${volume}/f`, user: 5 })], options)).results[0];
  expect(changes).toEqual([{ field: 'user', from: 65534, to: 5 }]);
  expect(inside('stat -c %u volume/f')).toBe('5\n');
});

test("watchers follow the links of the container's root, and give its ids", async (context) => {
  const { top, inside, on } = await startContainer(context);
  inside('mkdir top/real; ln -s real top/via; : >top/f; chown 33:34 top/f');
  const { host } = await on();
  const streams = [await watch(`${top}/via`, { host }), await watchChanges(`${top}/via`, { host })];
  inside('mv top/f top/real');
  const first = async (stream) => {
    for await (const [one] of stream) return one;
  };
  expect(await Promise.all(streams.map(first))).toMatchObject([
    { path: `${top}/via/f` },
    { stats: { uid: 33, gid: 34 } },
  ]);
});

test("without the right to take the container's ids, openHost names it", async (context) => {
  const { pid } = await startContainer(context);
  const code = `console.log(JSON.stringify(await h.openHost({ pid: ${pid} }).catch(({ missing }) => missing)))`;
  expect(runScript(code, ['setpriv', '--bounding-set=-setuid'])).toMatchObject([
    { name: 'CAP_SETUID' },
  ]);
});

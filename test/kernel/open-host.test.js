// Calls on another mount namespace or root. What nsenter sees there is the judge.
import fs from 'node:fs';
import { apply, directory, file, keep, mounted, openHost, unmounted } from 'hoststate';
import { findHolders, findMount, listMounts, mount, unmount, watchMounts } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';
import { watch, watchChanges } from 'hoststate/watch';
import { expect, onTestFinished, test } from 'vitest';
import { call } from '../../src/binding/call.js';
import { unmount as umount2 } from '../../src/binding/mount.js';
import { hoststate, needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { runScript, scriptArgs, site } from '../beds/mounts.js';
import { hostFor, startPod } from '../beds/pods.js';

const soon = (look) => expect.poll(look, { timeout: 60_000, interval: 5 });
const tmpfs = (target, more) =>
  mounted({ target, source: 'x', fstype: 'tmpfs', createTarget: true, ...more });

/** `top` is another tmpfs in the pod than here, where it must stay empty. */
async function withPod() {
  const place = site();
  const top = place.dir('top');
  const pod = await startPod('mount -n -t tmpfs -o mode=755 theirs "$1"; : >"$1/fstab"', [top]);
  onTestFinished(() => expect(fs.readdirSync(top)).toEqual([]));
  const host = await hostFor({ pid: pod.pid });
  return { ...place, top, pod, host, on: { host, fstab: `${top}/fstab`, runDir: `${top}/run` } };
}

test('once a host is closed, its root can be unmounted', async () => {
  const root = site().dir('root');
  for (let round = 0; round < 60; round++) {
    await mount({ source: 'root', target: root, fstype: 'tmpfs' });
    const host = await openHost({ root });
    await apply([directory({ path: '/made' })], { host });
    if (round % 10 === 1) await watch('/made', { host });
    if (round % 10 === 2) await watchChanges('/made', { host });
    if (round % 10 === 3) await watchMounts({ host });
    if (round % 10 === 4) await keep([directory({ path: '/made' })], { host });
    await host.close();
    // With no retry, as umount(8) has none.
    await call(umount2, { path: root }, { what: 'unmounting' });
  }
  expect(fs.readdirSync(root)).toEqual([]);
});

test('mounts, files and fstab are those of the host', async () => {
  const { top, pod, host, on } = await withPod();
  const states = [
    tmpfs(`${top}/m`, { persist: true, options: 'size=1m' }),
    directory({ path: `${top}/m/d`, mode: 0o700, recurse: { mode: true } }),
    file({ path: `${top}/m/d/f`, contents: 'one', mode: 0o700 }),
    file({ path: `${top}/copy`, source: `${top}/m/d/f` }),
  ];
  expect(await apply(states, on)).toMatchObject({ ok: true, changed: true });
  expect(await apply(states, on)).toMatchObject({ ok: true, changed: false });
  expect(pod.sh('cd "$1"; findmnt -no SOURCE m; cat copy; findmnt -sF fstab -no TARGET', top)).toBe(
    `x\none${top}/m\n`,
  );
  expect(host.namespace).toBe(pod.namespace);
  const targets = (await listMounts({ host })).map(({ target }) => target).sort();
  expect(targets).toEqual(pod.sh('findmnt -rno TARGET').trim().split('\n').sort());
  expect(await findMount(`${top}/m`)).toBeUndefined();
  expect((await apply([unmounted({ target: `${top}/m`, persist: true })], on)).ok).toBe(true);
  expect(pod.sh('cat "$1/fstab"; ls "$1/m"', top)).toBe('');
});

test('an image there is mounted, and its holders are named by their paths there', async (context) => {
  needsRealRoot(context);
  const { top, pod, host } = await withPod();
  pod.sh('cd "$1"; mkdir m; truncate -s 16M i; mkfs.ext4 -q i', top);
  await mount({ source: `${top}/i`, target: `${top}/m`, host });
  expect(pod.sh('findmnt -no FSTYPE "$1/m"', top)).toBe('ext4\n');
  const fd = fs.openSync(`/proc/${pod.pid}/root${top}/m/f`, 'w');
  expect(await findHolders(`${top}/m`, { host })).toMatchObject([{ pid: process.pid }]);
  fs.closeSync(fd);
  await unmount(`${top}/m`, { host });
  await soon(() => pod.sh('losetup -j "$1/i"', top)).toBe('');
});

test('keep repairs what happens there', async () => {
  const { top, pod, on } = await withPod();
  const states = [tmpfs(`${top}/m`), file({ path: `${top}/f`, contents: 'right' })];
  const keeper = await keep(states, { ...on, probeIntervalMs: Infinity, fullPassMs: Infinity });
  onTestFinished(() => keeper.close());
  pod.sh('umount -nl "$1/m"; echo wrong >"$1/f"', top);
  await soon(() => pod.sh('cat "$1/f"; findmnt -no SOURCE "$1/m" || true', top)).toBe('rightx\n');
});

test('the watchers report what happens there, and close with the host', async () => {
  const { top, pod, host } = await withPod();
  const watchers = [
    await watch(top, { host, events: ['create'] }),
    await watchChanges(top, { host, snapshot: `${top}/../snapshot` }),
    await watchMounts({ host }),
  ];
  const seen = [[], [], []];
  const loops = watchers.map(async (watcher, index) => {
    for await (const batch of watcher)
      seen[index].push(...batch.map((one) => one.path ?? one.mount.target));
  });
  pod.sh('cd "$1"; mkdir -p d/e; : >d/e/f; mkdir m; mount -n -t tmpfs x m', top);
  const file = expect.arrayContaining([`${top}/d/e/f`]);
  await soon(() => seen).toEqual([file, file, [`${top}/m`]]);
  await host.close();
  await Promise.all(loops);
  await expect(listMounts({ host })).rejects.toMatchObject({ code: 'ERR_CLOSED' });
});

test('a host stays the same one when its process has gone, and close lets go of it', async () => {
  const { dir } = site();
  const top = dir('top');
  const pod = await startPod('mount -n -t tmpfs theirs "$1"', [top]);
  const count = () => ['fd', 'task'].map((name) => fs.readdirSync(`/proc/self/${name}`).length);
  await listMounts();
  await (await openHost({ pid: pod.pid })).close();
  const before = count();
  const hosts = [];
  for (let round = 0; round < 10; round++) {
    hosts.push(await openHost({ pid: pod.pid }));
    hosts.push(await openHost({ namespace: `/proc/${pod.pid}/ns/mnt` }));
  }
  await pod.stop();
  for (const host of hosts) {
    expect((await findMount(top, { host })).source).toBe('theirs');
    await host.close();
  }
  // The pod's pipes have gone too, and our own pool may have grown by a few threads.
  await soon(() => count()[0]).toBeLessThanOrEqual(before[0]);
  await soon(() => count()[1]).toBeLessThan(before[1] + 10);
});

test('two hosts with one path and one run directory share nothing', async () => {
  const { root, dir, fstab } = site();
  const target = dir('m');
  const pods = [await startPod(), await startPod()];
  const hosts = await Promise.all(pods.map(({ pid }) => hostFor({ pid })));
  const run = (host, size) =>
    apply([tmpfs(target, { options: `size=${size}m` })], { host, fstab, runDir: `${root}/run` });
  for (const changed of [true, false])
    expect(await Promise.all(hosts.map((host, index) => run(host, index + 1)))).toMatchObject([
      { ok: true, changed },
      { ok: true, changed },
    ]);
  expect(pods.map((pod) => pod.sh('findmnt -no SIZE "$1"', target).trim())).toEqual(['1M', '2M']);
  expect(await findMount(target)).toBeUndefined();
});

test("names come from the host's files, and none of its code is loaded", async (context) => {
  needsRealRoot(context);
  needsPrograms(context, 'strace');
  const { dir, root: base } = site();
  const root = dir('root');
  sh(
    `cd "$1"; mkdir etc m sbin dev; mount -n --rbind /dev dev; truncate -s 16M i; mkfs.ext4 -q i
    echo 'tenant:x:4242:4243::/:/bin/sh' >etc/passwd; echo 'tenants:x:4243:' >etc/group
    echo 'passwd: trap files' >etc/nsswitch.conf; install /dev/null sbin/mount.fuse.trap`,
    root,
  );
  const script = `const host = await h.openHost({ root: '${root}' });
    const { results } = await h.apply([
      h.mounted({ target: '/m', source: '/i' }),
      h.directory({ path: '/m/d', user: 'tenant', group: 'tenants' }),
      h.directory({ path: '/e', user: 'daemon' }),
      h.mounted({ target: '/t', source: 'x', fstype: 'fuse.trap', helpers: true, createTarget: true }),
    ], { host });
    console.log(JSON.stringify(results.map(({ error }) => error?.message ?? 'ok')));`;
  const log = `${base}/trace`;
  const traced = ['strace', '-fqy', '-e', 'trace=chroot,execve,openat,openat2', '-o', log];
  expect(runScript(script, traced)).toEqual([
    'ok',
    'ok',
    expect.stringContaining('daemon'),
    expect.stringMatching(/helper.*host/),
  ]);
  expect(sh('stat -c %u:%g "$1/m/d"', root)).toBe('4242:4243\n');
  const lines = fs.readFileSync(log, 'utf8').split('\n');
  const entered = new Set(lines.filter((line) => / chroot\(/.test(line)).map(parseFloat));
  const inside = lines.filter((line) => entered.has(Number.parseFloat(line)));
  expect(inside.join()).toContain('passwd');
  expect(inside.filter((line) => /execve|nsswitch|\.so\b/.test(line))).toEqual([]);
});

test.for([
  ['sys_admin', 'CAP_SYS_ADMIN'],
  ['sys_chroot', 'CAP_SYS_CHROOT'],
])('without %s, that is named', async ([capability, name], context) => {
  needsRealRoot(context);
  const drop = ['setpriv', `--bounding-set=-${capability}`];
  const { pid } = await startPod();
  const script = `await h.openHost({ pid: ${pid} }).catch((e) => console.log(JSON.stringify(e.missing)));`;
  expect(runScript(script, drop)).toMatchObject([{ kind: 'capability', name }]);
});

test.for([
  [{}, /must have pid, namespace or root/],
  [{ pid: 1, namespace: '/x' }, /can't go with pid/],
  [{ pid: 2 ** 22 + 1 }, /no such process/],
  [{ namespace: '/etc/fstab' }, /not a mount namespace/],
  [{ namespace: '/proc/self/ns/net' }, /not a mount namespace/],
  [{ root: '/etc/fstab' }, /not a directory/i],
])('%j is refused', async ([options, message]) => {
  await expect(openHost(options)).rejects.toThrow(message);
});

test('a relative path, and what is no host, are refused', async () => {
  const { host } = await withPod();
  await expect(findMount('m', { host })).rejects.toThrow(/absolute/);
  await expect(listMounts({ host: { ...host } })).rejects.toThrow(/openHost/);
});

test('an open host does not keep the process alive', async () => {
  const { pid } = await startPod();
  const script = `await m.listMounts({ host: await h.openHost({ pid: ${pid} }) }); console.log(1);`;
  expect(sh('"$@"', process.execPath, ...scriptArgs(script))).toBe('1\n');
});

test('the command and a Salt file reach the host', async () => {
  const { root, top, pod, host } = await withPod();
  const sls = `${root}/a.sls`;
  const write = (text) => fs.writeFileSync(sls, text);
  write(`${top}/m:\n  mount.mounted: [device: x, fstype: tmpfs, mkmnt: true, persist: false]\n`);
  const flag = `--host-pid=${pod.pid}`;
  expect(hoststate(['apply', sls, flag])).toMatchObject({ status: 0, stderr: '' });
  expect(hoststate(['mounts', flag]).stdout).toContain(`${top}/m`);
  expect(hoststate(['mounts']).stdout).not.toContain(`${top}/m`);

  pod.sh('echo NAME=Theirs >"$1/os"; mount -n --bind "$1/os" /etc/os-release', top);
  write('/{{ grains.os | lower }}:\n  file.directory: []\n');
  expect((await loadStates(sls, { host }))[0].name).toBe('/theirs');
});

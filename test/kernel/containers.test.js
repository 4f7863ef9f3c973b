// Volumes that pods hold, and whose contents are a tenant's. findmnt, stat and fuser are the judges.
import fs from 'node:fs';
import { directory, file, keep, mounted, unmounted } from 'hoststate';
import { identify } from 'hoststate/block';
import { findHolders, listMounts, mount, mountOf, probe, unmount } from 'hoststate/mount';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { background, loopDevice, site } from '../beds/mounts.js';
import { hostFor, startPod } from '../beds/pods.js';

const BELOW = 'findmnt -rno TARGET | grep "^$1" | sort || true';
const below = (path, run = sh) => run(BELOW, path).split('\n').filter(Boolean);
const modeOf = (path) => (fs.statSync(path).mode & 0o7777).toString(8);
const bind = (source, target, more) => mounted({ source, target, options: 'bind', ...more });

/** An ext4 on a loop device, mounted at `volume`. */
function withDisk(context, fstype = 'ext4') {
  const place = site();
  const device = loopDevice(place.image(context, fstype));
  const volume = place.dir('volume');
  sh('mount -n "$1" "$2"', device, volume);
  return { ...place, device, volume };
}

describe('paths through /proc', () => {
  test("another namespace's root is refused, pointing at host", async () => {
    const { dir, one } = site();
    const target = dir('c');
    sh('mount -n -t tmpfs ours "$1"', target);
    const pod = await startPod('mount -n -t tmpfs theirs "$1"', [target]);
    const path = `/proc/${pod.pid}/root${target}`;
    await expect(unmount(path)).rejects.toThrow(/openHost/);
    const result = await one(file({ path: `${path}/f`, contents: 'x' }));
    expect([result.status, result.error.message]).toEqual([
      'failed',
      expect.stringContaining('openHost'),
    ]);
    expect([below(target), fs.readdirSync(target), fs.readdirSync(path)]).toEqual([
      [target],
      [],
      [],
    ]);
  });

  test('our own root is followed', async () => {
    const { dir, one } = site();
    const path = `${dir('d')}/f`;
    await one(file({ path: `/proc/self/root${path}`, contents: 'x' }));
    expect(fs.readFileSync(path, 'utf8')).toBe('x');
  });

  test("a bind of /proc/self/fd/N is of the fd's own directory", async () => {
    const { dir } = site();
    const [source, target] = [dir('source'), dir('target')];
    fs.writeFileSync(`${source}/mine`, '');
    const fd = fs.openSync(source, 'r');
    onTestFinished(() => fs.closeSync(fd));
    sh('mount -n -t tmpfs cover "$1"', source);
    await mount({ source: `/proc/self/fd/${fd}`, target, options: 'bind' });
    expect(fs.readdirSync(target)).toEqual(['mine']);
  });

  test('an absolute symlink below a root stays in that root', async () => {
    const { dir, one } = site();
    const [root, outside] = [dir('host'), dir('data')];
    fs.mkdirSync(`${root}${outside}`, { recursive: true });
    fs.symlinkSync(outside, `${root}/link`);
    const host = await hostFor({ root });
    const result = await one(file({ path: '/link/f', contents: 'x' }), { host });
    expect([result.status, fs.readdirSync(`${root}${outside}`), fs.readdirSync(outside)]).toEqual([
      'changed',
      ['f'],
      [],
    ]);
  });
});

describe('holders in pods', () => {
  test.for(['ext4', 'btrfs'])('a bind of %s with a file open', async (fstype, context) => {
    const { dir, device, volume } = withDisk(context, fstype);
    const there = dir('there');
    const script = 'mount -n --bind "$1" "$2"; umount -n "$1"; exec 3>"$2/f"';
    const { pid, namespace } = await startPod(script, [volume, there]);
    const holder = { kind: 'fd', pid, namespace, path: `${there}/f` };
    expect(await findHolders(volume)).toMatchObject([holder]);
    // Other test files open every loop device for a moment.
    const isOurs = (one) => one.path !== device || [pid, process.pid].includes(one.pid);
    expect((await findHolders(device)).filter(isOurs)).toMatchObject([
      holder,
      { kind: 'submount', path: volume },
    ]);
  });

  test('a private copy, with nothing open', async (context) => {
    const { device, volume } = withDisk(context);
    const { pid, namespace } = await startPod();
    for (const path of [volume, device])
      expect(await findHolders(path)).toContainEqual(
        expect.objectContaining({ kind: 'submount', pid, namespace, path: volume }),
      );
  });

  test('a propagated copy at another path is named by EBUSY', async () => {
    const { dir } = site();
    const [shared, there, volume] = [dir('shared'), dir('there'), dir('shared/v')];
    sh('mount -n --bind "$1" "$1"; mount --make-shared "$1"', shared);
    sh('mount -n -t tmpfs v "$1"', volume);
    const script = 'mount -n --rbind "$1" "$2"; cd "$2/v"';
    const { pid, namespace } = await startPod(script, [shared, there], 'slave');
    await expect(unmount(volume)).rejects.toMatchObject({
      code: 'EBUSY',
      holders: [{ kind: 'cwd', pid, namespace, path: `${there}/v` }],
    });
  });

  test('a loop device holds its own file, however that is spelled', async (context) => {
    needsRealRoot(context);
    const { dir } = site();
    const [store, alias] = [dir('store'), dir('alias')];
    sh('mount -n -t tmpfs ours "$2"; truncate -s 1M "$1/i" "$2/i"', store, alias);
    const pod = await startPod('mount -n --bind "$1" "$2"', [store, alias]);
    const device = pod.sh('losetup -f --show "$1/i"', alias).trim();
    onTestFinished(() => sh('losetup -d "$1"', device));
    const loops = async (path) => (await findHolders(path)).filter(({ kind }) => kind === 'loop');
    expect([await loops(`${store}/i`), await loops(alias)]).toMatchObject([[{ device }], []]);
  });

  test('a volume that lives on in a pod is unmounted with a warning', async (context) => {
    const { one, device, volume } = withDisk(context);
    const pod = await startPod();
    const { status, warnings } = await one(unmounted({ target: volume }));
    expect([status, warnings]).toEqual([
      'changed',
      [expect.stringMatching(new RegExp(`${device} stays busy.*\\b${pod.pid}\\b`))],
    ]);
    await pod.stop();
    sh('mount -n "$1" "$2"', device, volume);
    expect((await one(unmounted({ target: volume }))).warnings).toEqual([]);
  });

  test("but not if the pod's copy goes with the mount point", async (context) => {
    const { one, volume } = withDisk(context);
    const pod = await startPod();
    const { status, warnings } = await one(unmounted({ target: volume, removeTarget: true }));
    expect([status, warnings]).toEqual(['changed', []]);
    expect(pod.sh('cat /proc/self/mountinfo')).not.toContain(volume);
  });
});

describe('under a parent that is shared with the node', () => {
  async function withNode() {
    const place = site();
    sh('mount --make-shared "$1"', place.root);
    return { ...place, node: await startPod(':', [], 'unchanged') };
  }

  test.for(['recursive', 'lazy'])('a %s unmount of an rbind reaches the node', async (mode) => {
    const { dir, node } = await withNode();
    const [source, target, sub] = [dir('source'), dir('target'), dir('source/sub')];
    sh('mount -n -t tmpfs sub "$1"', sub);
    await mount({ source, target, options: 'rbind' });
    expect(below(target, node.sh)).toEqual([target, `${target}/sub`]);
    await unmount(target, { [mode]: true });
    for (const run of [sh, node.sh])
      expect([below(target, run), below(source, run)]).toEqual([[], [sub]]);
  });

  test("a bind that is changed to ro warns of the node's copy", async () => {
    const { dir, one, node } = await withNode();
    const [source, target] = [dir('source'), dir('target')];
    expect((await one(bind(source, target))).warnings).toEqual([]);
    const { status, warnings } = await one(bind(source, target, { options: 'bind,ro' }));
    expect(node.sh('findmnt -no VFS-OPTIONS "$1"', target)).toMatch(/^rw/);
    expect([status, warnings]).toEqual(['changed', [expect.stringContaining(node.namespace)]]);
  });
});

describe('block devices', () => {
  test('unmounted of a mounted device names its mount points', async (context) => {
    const { one, device, volume } = withDisk(context);
    const { error } = await one(unmounted({ target: device }));
    expect([error.code, error.message]).toEqual([
      'ERR_MOUNT_CONFLICT',
      expect.stringContaining(volume),
    ]);
  });

  test('listMounts by device, and mountOf', async (context) => {
    const { dir, device, volume } = withDisk(context);
    sh('mkdir "$1/d"; mount -n --bind "$1/d" "$2"', volume, dir('bound'));
    const judged = sh('findmnt -rno TARGET -S "$1"', device).trim().split('\n');
    expect((await listMounts({ device })).map(({ target }) => target)).toEqual(judged);
    expect((await mountOf(`${volume}/d`)).target).toBe(volume);
  });

  test('a raw bind has the size of the device, and ro warns', async (context) => {
    const { root, image, one } = site();
    const device = loopDevice(image(context, 'ext4'));
    const target = `${root}/raw`;
    const result = await one(bind(device, target, { options: 'bind,ro', createTarget: true }));
    expect([result.status, result.warnings]).toEqual([
      'changed',
      [expect.stringMatching(/writes/)],
    ]);
    expect((await probe(target)).usage.totalBytes).toBe(+sh('blockdev --getsize64 "$1"', device));
  });

  test('a blank disk is called blank', async (context) => {
    needsRealRoot(context);
    const { root, dir } = site();
    sh('truncate -s 16M "$1/blank"', root);
    const source = loopDevice(`${root}/blank`);
    for (const fstype of ['ext4', 'auto'])
      await expect(mount({ source, target: dir('m'), fstype })).rejects.toThrow(/is blank/);
    expect((await identify(source)).state).toBe('blank');
  });
});

test('a bind whose source was deleted is stale, and is still unmounted by its source', async () => {
  const { dir, one } = site();
  sh('mount -n --bind "$1" "$2"', dir('source'), dir('target'));
  expect((await probe(dir('target'))).state).toBe('ok');
  fs.rmdirSync(dir('source'));
  expect((await probe(dir('target'))).state).toBe('stale');
  await one(unmounted({ target: dir('target'), source: dir('source') }));
  expect(below(dir('target'))).toEqual([]);
});

describe("a tenant's volume", () => {
  test.for(['absolute', 'relative'])("root's %s link out of it is refused", async (how) => {
    const { dir, one } = site();
    const [beneath, secret, target] = [dir('volume'), dir('secret'), dir('target')];
    const path = `${beneath}/link`;
    fs.symlinkSync(how === 'absolute' ? secret : '../secret', path);
    for (const state of [
      bind(path, target, { beneath }),
      directory({ path, mode: 0o777, recurse: { mode: true }, beneath }),
      directory({ path: `${path}/new/d`, parents: true, beneath }),
      file({ path: `${path}/f`, contents: 'x', beneath }),
    ])
      expect((await one(state)).error?.code).toBe('ERR_UNSAFE_SYMLINK');
    expect([below(target), modeOf(secret), fs.readdirSync(secret)]).toEqual([[], '755', []]);
  });

  test("a pod user's link that stays in it is followed", async (context) => {
    needsRealRoot(context);
    const { dir, one } = site();
    const [beneath, target] = [dir('volume'), dir('target')];
    sh('cd "$1"; mkdir real; : >real/f; ln -s real link; chown -h 1000 . link', beneath);
    expect((await one(bind(`${beneath}/link`, target))).error.code).toBe('ERR_UNSAFE_SYMLINK');
    expect((await one(bind(`${beneath}/link`, target, { beneath }))).status).toBe('changed');
    expect(fs.readdirSync(target)).toEqual(['f']);
  });

  test.for([
    [{ addMode: 'g+rwX' }, 'g+rwX'],
    [{ removeMode: 'o-rwx' }, 'o-rwx'],
    [{ addMode: 'u+w,a+X', removeMode: 'g-w' }, 'u+w,a+X,g-w'],
  ])('%j gives what chmod -R does', async ([recurse, words]) => {
    const { dir, one } = site();
    const [ours, theirs] = [dir('ours'), dir('theirs')];
    const fill = 'cd "$1"; mkdir -m 700 d; install -m 600 /dev/null d/key; install /dev/null run';
    for (const path of [ours, theirs]) sh(fill, path);
    sh('chmod -R "$1" "$2"', words, theirs);
    const state = directory({ path: ours, recurse });
    expect([(await one(state)).status, (await one(state)).status]).toEqual([
      'changed',
      'unchanged',
    ]);
    const modes = (path) => sh('find "$1" -printf "%P %m\\n" | sort', path);
    expect(modes(ours)).toBe(modes(theirs));
  });

  test('files that keep coming do not fail the state', async () => {
    const { dir, one } = site();
    const path = dir('busy');
    const script = 'for ((n = 0; ; n++)); do : >"$1/$n"; rm -f "$1/$((n - 50))"; echo; done';
    (await background('bash', ['-c', script, 'writer', path])).stdout.resume();
    for (let round = 0; round < 20; round++)
      expect((await one(directory({ path, recurse: { addMode: 'g+rwX' } }))).error).toBeUndefined();
  });

  test('what would not be safe is refused', () => {
    expect(() => directory({ path: '/v', recurse: { addMode: '+w' } })).toThrow(/g\+rwX/);
    expect(() => bind('/v/a', '/b', { beneath: '/v', persist: true })).toThrow(/at boot/);
  });
});

test('200 volumes that are added in turns take a few hundred looks', async () => {
  const { root, dir, fstab } = site();
  let looks = 0;
  const quiet = { probeIntervalMs: Infinity, fullPassMs: Infinity, onStart: () => looks++ };
  const keeper = await keep([], { fstab, runDir: `${root}/run`, ...quiet });
  onTestFinished(() => keeper.close());
  for (let index = 0; index < 200; index++)
    await keeper.add([bind(dir('source'), dir(`pods/${index}`))]);
  expect(below(`${root}/pods`)).toHaveLength(200);
  expect(looks).toBeLessThan(700);
});

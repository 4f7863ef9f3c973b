// What is remembered between two runs.
import fs from 'node:fs';
import { changesSince, watchChanges, writeSnapshot } from 'hoststate/watch';
import { expect, onTestFinished, test, vi } from 'vitest';
import { projectRoot, scratch, sh } from '../beds/kernel.js';
import { describeChange, observeChanges, startCommand, until } from './watch/support.js';

function makeBed(script = '') {
  const base = scratch();
  const [root, snapshot] = [`${base}/r`, `${base}/snapshot`];
  fs.mkdirSync(root);
  const run = (commands) => sh(`cd "$1"; ${commands}`, root);
  run(script);
  const since = async () =>
    (await changesSince(root, snapshot)).map((change) => describeChange(change, root));
  const open = (options) => observeChanges(root, { snapshot, ...options });
  return { base, root, snapshot, run, since, open };
}

function muteWarnings() {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
}

test('changesSince gives what changed since writeSnapshot, and leaves the file alone', async () => {
  const { root, snapshot, run, since } = makeBed('mkdir d; touch d/f gone same; echo 1 >edited');
  await writeSnapshot(root, snapshot);
  expect(await since()).toEqual([]);
  run('mv d e; rm gone; echo 2 >edited; : >new');
  const wanted = ['moved e/ <d', 'changed edited', 'added new', 'removed gone'];
  expect([await since(), await since()]).toEqual([wanted, wanted]);
  expect(fs.statSync(snapshot).mode & 0o777).toBe(0o600);
});

test('a write of the same size right after the snapshot is not missed', async () => {
  const { root, snapshot, run, since } = makeBed();
  // Its stamps move only once a tick, whatever the kernel.
  run('mount -t ramfs x .');
  for (let round = 0; round < 50; round++) {
    fs.writeFileSync(`${root}/f`, 'a');
    await writeSnapshot(root, snapshot);
    fs.writeFileSync(`${root}/f`, 'b');
    expect(await since()).toEqual(['changed f']);
  }
});

test('the first batch is what changed while down, and the rest follows', async () => {
  const { run, open } = makeBed('touch a b');
  const first = await open();
  expect([first.watcher.snapshotState, await first.take(), first.errors]).toEqual([
    'missing',
    ['added a', 'added b'],
    [],
  ]);
  await first.watcher.commit();
  await first.watcher.close();
  run('rm a; mv b c');
  const second = await open();
  expect([second.watcher.snapshotState, await second.take()]).toEqual([
    'loaded',
    ['moved c <b', 'removed a'],
  ]);
  run(': >d');
  expect(await second.take()).toEqual(['added d']);
});

test('what was delivered and not committed comes again, even if it was undone meanwhile', async () => {
  const { root, snapshot, run, open, since } = makeBed('mkdir d; touch d/f edited');
  await writeSnapshot(root, snapshot);
  const first = await open();
  run('mv d e; : >passing; : >new; echo 1 >edited');
  await first.take();
  await first.watcher.close();
  run('mv e d; rm passing');
  const wanted = [
    'added d/',
    'added d/f',
    'added new',
    'changed edited',
    'removed e/',
    'removed e/f',
    'removed passing',
  ];
  for (const isCommitted of [false, true]) {
    const { take, watcher } = await open();
    expect((await take()).sort()).toEqual(wanted);
    if (isCommitted) await watcher.commit();
    await watcher.close();
  }
  expect(await since()).toEqual([]);
});

test('a commit covers the batch that the loop has had, and not one that waits', async () => {
  const { root, snapshot, run, since } = makeBed(': >a');
  const watcher = await watchChanges(root, { snapshot });
  for await (const _ of watcher) {
    run(': >b');
    await watcher.sync();
    await watcher.commit();
    break;
  }
  await watcher.close();
  expect(await since()).toEqual(['added b']);
});

test('a commit writes in proportion to its batch, and the file stays bounded', async () => {
  const { root, snapshot, run, open, since } = makeBed('touch f{1..3000}');
  await writeSnapshot(root, snapshot);
  const { take, watcher } = await open();
  const before = fs.statSync(snapshot);
  const change = async (script) => {
    run(script);
    await take();
    await watcher.commit();
  };
  await change('echo 1 >f1');
  expect(fs.statSync(snapshot).ino).toBe(before.ino);
  expect(fs.statSync(snapshot).size - before.size).toBeLessThan(200);
  for (let round = 0; round < 12; round++) await change('touch f*');
  await watcher.close();
  expect(fs.statSync(snapshot).size).toBeLessThan(5 * before.size);
  expect(await since()).toEqual([]);
});

test('any damage to what was committed gives everything as added; a torn last record does not', async () => {
  muteWarnings();
  const { root, snapshot, run, open, since } = makeBed(': >a');
  const { take, watcher } = await open();
  await take();
  await watcher.commit();
  const committed = fs.readFileSync(snapshot);
  run(': >b');
  await take();
  await watcher.close();
  const whole = fs.readFileSync(snapshot);
  for (let at = 0; at < committed.length; at++) {
    for (const bytes of [
      whole.subarray(0, at),
      whole.map((byte, index) => (index === at ? byte ^ 16 : byte)),
    ]) {
      fs.writeFileSync(snapshot, bytes);
      const changes = await changesSince(root, snapshot);
      expect([at, changes.snapshotState, changes.map(({ type }) => type)]).toEqual([
        at,
        'damaged',
        ['added', 'added'],
      ]);
    }
  }
  for (let at = committed.length; at < whole.length; at++) {
    fs.writeFileSync(snapshot, whole.subarray(0, at));
    expect(await since()).toEqual(['added b']);
  }
});

test('a snapshot of other roots gives everything as added, and says so', async () => {
  const { base, root, snapshot, open } = makeBed('mkdir d; : >d/f');
  await writeSnapshot(`${root}/d`, snapshot);
  const bytes = fs.readFileSync(snapshot);
  await expect(watchChanges(`${base}/typo`, { snapshot })).rejects.toMatchObject({
    code: 'ENOENT',
  });
  expect(fs.readFileSync(snapshot)).toEqual(bytes);
  const { take, watcher, errors } = await open();
  expect([watcher.snapshotState, await take()]).toEqual(['other-roots', ['added d/', 'added d/f']]);
  expect(errors).toMatchObject([{ code: 'ERR_BAD_SNAPSHOT', path: snapshot }]);
});

test.each(['', '/d'])(
  'the root "%s" of a filesystem that is not mounted is an error',
  async (below) => {
    const { root, snapshot, run } = makeBed('mount -t tmpfs x .; cd "$1"; mkdir d; : >d/f');
    await writeSnapshot(root + below, snapshot);
    run('cd /; umount "$1"');
    const refusal = { code: 'ERR_NOT_MOUNTED', mount: root };
    await expect(changesSince(root + below, snapshot)).rejects.toMatchObject(refusal);
    await expect(
      watchChanges(root + below, { snapshot, allowMissing: true }),
    ).rejects.toMatchObject(refusal);
  },
);

test('a snapshot has one watcher, may lie in its tree, and must be a regular file', async () => {
  const { base, root } = makeBed(': >f');
  const snapshot = `${root}/../r/state`;
  const { take, watcher } = await observeChanges(root, { snapshot });
  expect(await take()).toEqual(['added f']);
  await watcher.commit();
  expect(await take()).toEqual([]);
  await expect(watchChanges(root, { snapshot })).rejects.toMatchObject({ code: 'EBUSY' });
  fs.symlinkSync(`${root}/f`, `${base}/link`);
  await expect(writeSnapshot(root, `${base}/link`)).rejects.toThrow('not a regular file');
  await expect(writeSnapshot(root, `${base}/no/such`)).rejects.toThrow(`${base}/no for a snapshot`);
});

test('on a full disk changes still come, and commit fails until there is room', async () => {
  const { root, run } = makeBed();
  const small = scratch('size=64k');
  const snapshot = `${small}/snapshot`;
  const { take, watcher, errors } = await observeChanges(root, { snapshot });
  sh('cat /dev/zero >"$1"/filler || true', small);
  run('touch f{1..1000}');
  expect(await take()).toHaveLength(1000);
  expect(errors).toMatchObject([{ code: 'ENOSPC', path: snapshot }]);
  await expect(watcher.commit()).rejects.toMatchObject({ code: 'ENOSPC' });
  fs.rmSync(`${small}/filler`);
  await watcher.commit();
  expect(await changesSince(root, snapshot)).toEqual([]);
});

// Made from a tree with kept, d/f and a link l. Committed: d moved to e. Not committed: late added.
test.each([1, 2])('a snapshot of format %i still opens', async (version) => {
  const root = `/mnt/snapshot-${version}`;
  fs.mkdirSync(root);
  onTestFinished(() => fs.rmSync(root, { recursive: true }));
  sh('cd "$1"; touch kept late new', root);
  const changes = await changesSince(root, `${projectRoot}test/fixtures/snapshot-${version}`, {
    moves: false,
  });
  expect([changes.snapshotState, changes.map((change) => describeChange(change, root))]).toEqual([
    'loaded',
    ['changed kept', 'added late', 'added new', 'removed l@', 'removed e/f', 'removed e/'],
  ]);
});

test('hoststate watch --changes --snapshot prints what it missed', async () => {
  const { root, snapshot, run, since } = makeBed('touch a b');
  const args = [root, '--changes', '--snapshot', snapshot];
  const first = await startCommand(args);
  await until(() => first.events()).toHaveLength(2);
  await until(since).toEqual([]);
  await first.finish();
  expect(first.output.stderr).toContain('no snapshot yet');
  run('rm a');
  const second = await startCommand(args);
  // After a signal it waits only a second for its reader, and commits nothing that is unread.
  await until(() => second.events()).toHaveLength(1);
  expect(await second.finish()).toEqual([{ type: 'removed', path: `${root}/a`, kind: 'file' }]);
  expect(await since()).toEqual([]);
});

test('a snapshot that is removed while in use is written anew by the next commit', async () => {
  const { snapshot, run, open, since } = makeBed('touch a');
  const { take, watcher } = await open();
  await take();
  fs.rmSync(snapshot);
  await watcher.commit();
  await watcher.close();
  run('rm a');
  expect(await since()).toEqual(['removed a']);
});

test('a file that never was a snapshot is kept', async () => {
  const { base, snapshot, open } = makeBed();
  fs.writeFileSync(snapshot, 'my settings');
  expect((await open()).watcher.snapshotState).toBe('damaged');
  expect(sh('cat "$1"/snapshot.kept-*', base)).toBe('my settings');
});

test('an async function in ignore is refused', async () => {
  const opening = watchChanges(makeBed().root, { ignore: [async () => false] });
  await expect(opening).rejects.toMatchObject({ code: 'ERR_INVALID_ARGUMENT' });
});

test('sync waits for a settling file that gets a link outside the tree', async () => {
  const { run, open } = makeBed();
  const { take } = await open({ settleMs: 300 });
  run('echo 1 >a; sleep 0.1; ln a ../out');
  expect(await take()).toEqual(['added a']);
});

// fanotify as a back end of `watchChanges`. Only filesystems that a test mounted get a mark.
import { spawnSync } from 'node:child_process';
import { watchChanges } from 'hoststate/watch';
import { expect, test } from 'vitest';
import { needs, needsPrograms, needsRealRoot, projectRoot, scratch, sh } from '../beds/kernel.js';
import { filter } from '../profiles/profiles.js';
import { kernelWatches } from './watch/disk.js';
import { describeChange, lowered, observeChanges } from './watch/support.js';

const backend = 'fanotify';

/** Runs a script whose redirections are the shell's own work, and gives that shell's pid. */
const byShell = (root, script) => Number(sh(`cd "$1"; echo $$; ${script}`, root));
const byProgram = (root, command) => byShell(root, `exec ${command}`);

function marks() {
  return (
    sh('cat /proc/"$1"/fdinfo/* 2>/dev/null || true', String(process.pid)).match(
      /^fanotify sdev:/gm,
    )?.length ?? 0
  );
}

function runScript(wrapper, script) {
  const [program, ...rest] = [...wrapper, process.execPath, '--input-type=module', '-e', script];
  const { stdout, stderr, signal } = spawnSync(program, rest, {
    cwd: projectRoot,
    encoding: 'utf8',
    timeout: 60_000,
  });
  expect([stderr, signal]).toEqual(['', null]);
  return JSON.parse(stdout);
}

test('each change has the pid that made it, also in a directory that is not scanned yet', async (context) => {
  needsRealRoot(context);
  const root = scratch();
  byShell(root, 'touch edited old gone; mkdir mode');
  const { watcher, changes } = await observeChanges(root, { backend });
  const wanted = {
    'changed edited': byShell(root, 'echo 1 >edited'),
    'moved new <old': byProgram(root, 'mv old new'),
    'removed gone': byProgram(root, 'rm gone'),
    'changed mode/': byProgram(root, 'chmod 700 mode'),
    'added d/': byProgram(root, 'mkdir d'),
    'added d/e/': byProgram(root, 'mkdir d/e'),
    'added d/e/f': byShell(root, ': >d/e/f'),
  };
  await watcher.sync();
  expect(
    Object.fromEntries(changes.map((change) => [describeChange(change, root), change.pid])),
  ).toEqual(wanted);
});

test('a root that is a file, and a file that had to settle, have the pid too', async (context) => {
  needsRealRoot(context);
  const base = scratch();
  byShell(base, 'mkdir d; : >f');
  const { watcher, changes } = await observeChanges(base, { backend, settleMs: 50 }, [
    `${base}/d`,
    `${base}/f`,
  ]);
  const pid = byShell(base, 'echo 1 >f; echo 1 >d/g');
  await watcher.sync();
  expect(changes.map((change) => change.pid)).toEqual([pid, pid]);
});

test('a filesystem takes one mark, its directories no watch, and it can be unmounted', async (context) => {
  needsRealRoot(context);
  needsPrograms(context, 'mkfs.ext4');
  const base = scratch();
  const root = `${base}/r`;
  byShell(base, 'mkdir -p r/{m,d{1..100}} other; truncate -s 8M img; mkfs.ext4 -q img');
  const { take, watcher } = await observeChanges(root, { backend });
  expect([marks(), kernelWatches()]).toEqual([1, root.split('/').length - 1]);
  // The same filesystem comes back without the mark that it had.
  for (const name of ['a', 'b']) {
    byShell(base, 'mount -o loop img r/m');
    await take();
    byShell(base, `: >r/m/${name}; : >other/${name}`);
    expect([await take(), marks()]).toEqual([[`added m/${name}`], 2]);
    byShell(base, 'umount r/m');
  }
  await watcher.close();
  expect([marks(), kernelWatches()]).toEqual([0, 0]);
});

test('an overflow from elsewhere on the filesystem loses nothing', async (context) => {
  needsRealRoot(context);
  const base = scratch();
  byShell(base, 'mkdir r other');
  const script = `import { watchChanges } from 'hoststate/watch';
    import { execSync } from 'node:child_process';
    const watcher = await watchChanges('${base}/r', { backend: 'fanotify' });
    const limit = execSync('cat /proc/sys/fs/fanotify/max_queued_events || echo 16384');
    execSync(\`kill -STOP \${process.pid}; seq $((\${Number(limit)} + 9)) | xargs touch; : >../r/f; kill -CONT \${process.pid}\`, { cwd: '${base}/other' });
    for await (const batch of watcher) { console.log(JSON.stringify(batch)); break; }
    await watcher.close();`;
  expect(runScript([], script)).toMatchObject([{ type: 'added', path: `${base}/r/f` }]);
});

test('a filesystem that takes no mark is refused as a root, and has inotify below one', async (context) => {
  needsRealRoot(context);
  const root = scratch();
  byShell(root, 'mkdir m; mount -t ramfs x m');
  await expect(watchChanges(`${root}/m`, { backend })).rejects.toThrow(
    `can't watch ${root}/m with fanotify: its filesystem does not support that`,
  );
  const { take, errors } = await observeChanges(root, { backend, poll: 'never' });
  byShell(root, ': >m/f');
  expect([await take(), errors]).toEqual([['added m/f'], []]);
});

const opening = (root, options) => `import { watchChanges } from 'hoststate/watch';
  const opened = watchChanges('${root}', ${JSON.stringify(options)});
  console.log(JSON.stringify(await opened.then((each) => each.close().then(() => 'ok'), (e) => [e.code, e.message])));`;

test('without the privilege it says so', (context) => {
  needsPrograms(context, 'setpriv');
  expect(
    runScript(
      ['setpriv', '--bounding-set=-all', '--inh-caps=-all'],
      opening(scratch(), { backend }),
    ),
  ).toEqual(['EPERM', expect.stringContaining('needs CAP_SYS_ADMIN')]);
});

// A user namespace has limits of its own, and from Linux 6.16 may mark what it mounted.
const pastLimit = (root, resource, limit) => [
  ...lowered(resource, limit),
  ...['unshare', '--mount', 'sh', '-ec'],
  `mount -t tmpfs x ${root}; cd ${root}; mkdir $(seq 60); cd - >/dev/null; exec "$@"`,
  'sh',
];

test.for([
  ['watches', 20],
  ['instances', 0],
])(
  "past the limit of inotify's %s, auto takes fanotify and does not poll",
  ([resource, limit], context) => {
    const root = scratch();
    const wrapper = pastLimit(root, resource, limit);
    needs(
      context,
      runScript(pastLimit(root, 'watches', 20), opening(root, { backend })) === 'ok',
      'Linux 6.16',
    );
    const script = `import { watchChanges } from 'hoststate/watch';
    import fs from 'node:fs';
    const watcher = await watchChanges('${root}', { pollMs: 600000 });
    for (let i = 1; i <= 60; i++) fs.writeFileSync('${root}/' + i + '/f', '');
    const paths = new Set();
    for await (const batch of watcher) {
      for (const { path } of batch) paths.add(path);
      if (paths.size === 60) break;
    }
    await watcher.close();
    console.log(paths.size);`;
    expect(runScript(wrapper, script)).toBe(60);
    const [code] = runScript(wrapper, opening(root, { backend: 'inotify', poll: 'never' }));
    expect(code).toBe(limit ? 'ENOSPC' : 'EMFILE');
  },
);

test('a seccomp filter that kills for fanotify_init is survived', (context) => {
  needsPrograms(context, 'cc');
  const root = scratch();
  const filtered = filter('kill', ['fanotify_init']);
  const script = `import { watch, watchChanges } from 'hoststate/watch';
    import { watchMounts } from 'hoststate/mount';
    import fs from 'node:fs';
    const mounts = await watchMounts();
    // It watches its ancestors later, when the next watcher may have taken every watch.
    const events = await watch('${root}/1', { poll: 'auto' });
    const changes = await watchChanges('${root}', { pollMs: 10 });
    for (const name of [1, 60]) fs.writeFileSync('${root}/' + name + '/f', '');
    const firsts = [];
    for (const each of [events, changes]) for await (const [first] of each) { firsts.push(first.type); break; }
    for (const each of [mounts, events, changes]) await each.close();
    console.log(JSON.stringify(firsts));`;
  expect(runScript([...pastLimit(root, 'watches', 20), ...filtered], script)).toEqual([
    'create',
    'added',
  ]);
  expect(runScript(filtered, opening(root, { backend }))).toEqual([
    'EPERM',
    expect.stringContaining('seccomp filter'),
  ]);
});

test.each([
  [{ backend: 'kqueue' }, 'backend must be one of auto'],
  [{ backend, poll: 'always' }, "backend can't go with poll: 'always'"],
])('refuses %j', async (options, message) => {
  await expect(watchChanges('/mnt', options)).rejects.toThrow(message);
});

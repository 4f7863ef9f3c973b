// Net changes, and when they come.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { pathToBytes, watchChanges } from 'hoststate/watch';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, projectRoot, scratch, sh } from '../beds/kernel.js';
import { flood, kernelWatches, listTree } from './watch/disk.js';
import {
  describeChange,
  lowered,
  needsBackEnd,
  observeChanges,
  startCommand,
  until,
} from './watch/support.js';

const run = (root, script) => sh(`cd "$1"; ${script}`, root);

describe.each(['auto', 'always'])('with poll %s', (poll) => {
  const options = { poll, pollMs: 600_000 };

  test.each([
    ['created and deleted', '', 'mkdir d; echo 1 >d/f; rm -r d', []],
    ['an atomic save', 'echo 1 >f', 'echo 2 >t; mv t f', ['changed f']],
    ['a save with a backup', 'echo 1 >f', 'mv f f~; echo 2 >f; rm f~', ['changed f']],
    ['written, then renamed', '', 'echo 1 >a; mv a b; mv b c', ['added c']],
    ['a rename', 'echo 1 >a', 'mv a b', ['moved b <a']],
    ['a rename and a write', 'echo 1 >a', 'echo 2 >>a; mv a b', ['moved b <a', 'changed b']],
    [
      'a tree that goes',
      'mkdir -p d/e; : >d/e/f',
      'rm -r d',
      ['removed d/e/f', 'removed d/e/', 'removed d/'],
    ],
    [
      'a tree that moves',
      'mkdir d; : >d/f; : >d/g',
      'mv d e; rm e/g; : >e/h',
      ['moved e/ <d', 'added e/h', 'removed e/g'],
    ],
    [
      'a file saved from its tree',
      'mkdir d; : >d/f',
      'mkdir e; mv d/f e; rmdir d',
      ['added e/', 'moved e/f <d/f', 'removed d/'],
    ],
    [
      'a rotation',
      'echo 0 >l; echo 1 >l.1',
      'mv l.1 l.2; mv l l.1; : >l',
      ['moved l.2 <l.1', 'moved l.1 <l', 'added l'],
    ],
    [
      'another kind',
      'mkdir x; : >x/f',
      'rm -r x; ln -s y x',
      ['removed x/f', 'removed x/', 'added x@'],
    ],
    ['another target', 'ln -s v1 current', 'ln -sfn v2 current', ['changed current@']],
    ['a mode', 'mkdir d', 'chmod 700 d; mkfifo d/p', ['changed d/', 'added d/p|']],
    [
      'a write whose mtime is set back',
      'echo 1 >f; touch -d @5 f',
      'echo 2 >f; touch -d @5 f',
      ['changed f'],
    ],
    ['a new hard link', 'echo 1 >f', 'ln f g', ['added g']],
    [
      'a write through a hard link',
      'mkdir a b; : >a/f; ln a/f b/g',
      'echo 2 >>a/f',
      ['changed a/f', 'changed b/g'],
    ],
  ])('%s', async (_, before, change, wanted) => {
    const root = scratch();
    run(root, before);
    const { take, errors } = await observeChanges(root, options);
    run(root, change);
    const got = await take();
    expect(change.includes('>>a/f') ? got.sort() : got).toEqual(wanted);
    expect([await take(), errors]).toEqual([[], []]);
  });

  test('a root that is missing, comes, is carried off with its parent, and is made again', async () => {
    const base = scratch();
    await expect(watchChanges(`${base}/p/r`, options)).rejects.toMatchObject({ code: 'ENOENT' });
    const { take } = await observeChanges(base, { ...options, allowMissing: true }, `${base}/p/r`);
    run(base, 'mkdir -p p/r; : >p/r/old');
    expect(await take()).toEqual(['added p/r/', 'added p/r/old']);
    run(base, 'mv p q; mkdir -p p/r; : >p/r/new; : >q/r/stray');
    expect(await take()).toEqual(['added p/r/new', 'removed p/r/old']);
    run(base, 'rm -r p');
    expect(await take()).toEqual(['removed p/r/new', 'removed p/r/']);
  });

  test('roots that overlap, and a root that is a file, report each path once', async () => {
    const base = scratch();
    run(base, 'mkdir -p r/in; : >f');
    const { take } = await observeChanges(
      base,
      options,
      ['r', 'r/in', 'f'].map((name) => `${base}/${name}`),
    );
    run(base, ': >r/in/x; echo 1 >t; mv t f');
    expect((await take()).sort()).toEqual(['added r/in/x', 'changed f']);
    run(base, 'echo 2 >>f; mv r/in r/out');
    expect((await take()).sort()).toEqual([
      'added r/out/',
      'changed f',
      'moved r/out/x <r/in/x',
      'removed r/in/',
    ]);
  });

  test('a mount in the tree comes and goes; under the root it is an error', async () => {
    const base = scratch();
    run(base, 'mkdir r; mount -t tmpfs x r; mkdir r/m; : >r/m/under');
    const { take, errors } = await observeChanges(base, options, `${base}/r`);
    run(base, 'mount -t tmpfs -o mode=755 x r/m; : >r/m/over');
    expect(await take()).toEqual(['added r/m/over', 'removed r/m/under']);
    run(base, 'umount r/m');
    expect(await take()).toEqual(['added r/m/under', 'removed r/m/over']);
    run(base, 'mkdir aside; mount --bind r aside; umount r');
    expect(await take()).toEqual([]);
    await until(() => errors).toMatchObject([{ code: 'ERR_NOT_MOUNTED', mount: `${base}/r` }]);
    run(base, ': >aside/new; mount --bind aside r');
    expect(await take()).toEqual(['added r/new']);
  });

  test("followSymlinks: a link's target, a ConfigMap's swap, and loops", async () => {
    const base = scratch();
    run(
      base,
      'mkdir -p r/..1 out; echo 1 >r/..1/key; : >out/log; cd r; ln -s ..1 ..data; ln -s ..data/key key',
    );
    run(
      base,
      'ln -s ../out r/dir; ln -s ../out/log r/log; ln -s ../r out/back; ln -s self r/self; ln -s / r/top',
    );
    const settings = { ...options, followSymlinks: true, initial: true, ignore: '..*' };
    const { take, errors } = await observeChanges(base, settings, `${base}/r`);
    expect((await take()).sort()).toEqual(
      ['dir/', 'dir/back@', 'dir/log', 'key', 'log', 'self@', 'top@'].map(
        (name) => `added r/${name}`,
      ),
    );
    run(base, 'echo 1 >>out/log');
    expect((await take()).sort()).toEqual(['changed r/dir/log', 'changed r/log']);
    run(base, 'cd r; mkdir ..2; echo 2 >..2/key; ln -s ..2 ..tmp; mv -T ..tmp ..data; rm -r ..1');
    expect([await take(), errors]).toEqual([['changed r/key'], []]);
  });

  test('depth, ignorePaths and a function in ignore, also across a rename', async () => {
    const root = scratch();
    const ignore = (path, isDirectory) => !isDirectory && path.endsWith('.o');
    const { take } = await observeChanges(root, {
      ...options,
      depth: 1,
      ignore,
      ignorePaths: ['[x]', `${root}/y`],
    });
    run(root, 'mkdir -p a/b "[x]" y d.o; touch a/b/deep a/f.o x y/f');
    expect((await take()).sort()).toEqual(['added a/', 'added a/b/', 'added d.o/', 'added x']);
    run(root, 'mv a/b b');
    expect(await take()).toEqual(['moved b/ <a/b', 'added b/deep']);
    run(root, 'mv b a/b; mv x x.o');
    expect(await take()).toEqual(['moved a/b/ <b', 'removed x', 'removed a/b/deep']);
  });

  test('gitignore agrees with git, and follows an edit', async (context) => {
    needsPrograms(context, 'git');
    const root = scratch();
    fs.writeFileSync(
      `${root}/.gitignore`,
      '# c\n*.log\n!keep.log\n/top\nout/\na/**/z\nall/**\n!all/in\n\\#h\nsp  \n[0-9]?\n',
    );
    run(root, 'git init -q; mkdir -p a/b/out all sub; echo "!*.log" >sub/.gitignore');
    run(
      root,
      'touch x.log keep.log top out a/top a/z a/b/z a/b/out/f all/{in,ex} sub/x.log "#h" sp 1x x1',
    );
    const { watcher, changes, take } = await observeChanges(root, {
      ...options,
      gitignore: true,
      initial: true,
    });
    await watcher.sync();
    const files = changes
      .filter(({ kind }) => kind === 'file')
      .map(({ path }) => path.slice(root.length + 1));
    expect(files.sort()).toEqual(
      run(root, 'git ls-files -o --exclude-standard').trim().split('\n'),
    );
    await take();
    run(root, 'echo x1 >sub/.gitignore; : >sub/x1; sed -i "/top/d" .gitignore');
    expect((await take()).sort()).toEqual([
      'added top',
      'changed .gitignore',
      'changed sub/.gitignore',
    ]);
  });

  test('settleMs holds back a file with a writer, also in a new directory', async () => {
    const root = scratch();
    const { take } = await observeChanges(root, { ...options, settleMs: 30, maxWaitMs: 600_000 });
    fs.mkdirSync(`${root}/d`);
    const fd = fs.openSync(`${root}/d/open`, 'w');
    fs.writeFileSync(`${root}/d/whole`, 'x');
    expect([await take(), await take()]).toEqual([['added d/', 'added d/whole'], []]);
    fs.closeSync(fd);
    expect(await take()).toEqual(['added d/open']);
  });
});

test('a change has the stats of lstat, and any bytes in its name', async () => {
  const root = scratch();
  const { watcher, changes } = await observeChanges(root);
  const path = `${root}/\udcff\né`;
  fs.writeFileSync(pathToBytes(path), 'abc', { mode: 0o640 });
  await watcher.sync();
  const { size, ino, mode, uid, gid, ...times } = fs.lstatSync(pathToBytes(path));
  expect(changes).toMatchObject([
    { type: 'added', path, kind: 'file', stats: { size, ino, mode, uid, gid } },
  ]);
  for (const time of ['mtimeMs', 'ctimeMs', 'birthtimeMs'])
    expect(changes[0].stats[time]).toBeCloseTo(times[time], 1);
});

test('a log that is written without end comes after maxWaitMs, again and again', async () => {
  const root = scratch();
  const { lines } = await observeChanges(root, { coalesceMs: 5, settleMs: 100, maxWaitMs: 200 });
  const fd = fs.openSync(`${root}/log`, 'a');
  const timer = setInterval(() => fs.writeSync(fd, 'x'), 5);
  await until(() => lines().slice(0, 2)).toEqual(['added log', 'changed log']);
  clearInterval(timer);
  fs.closeSync(fd);
});

test('a busy loop gets one net batch, with what moved while it was busy to be read again', async () => {
  const root = scratch();
  const watcher = await watchChanges(root);
  onTestFinished(() => watcher.close());
  const loop = watcher[Symbol.asyncIterator]();
  const next = async () => (await loop.next()).value.map((change) => describeChange(change, root));
  run(root, 'mkdir d; echo 1 >d/f; echo 1 >other');
  expect(await next()).toEqual(['added d/', 'added other', 'added d/f']);
  run(root, 'mv d e; : >passing; sleep 0.1; rm passing; mv e z');
  expect(await next()).toEqual(['moved z/ <d', 'changed z/f']);
  watcher.retry(`${root}/other`);
  expect(await next()).toEqual(['changed other']);
});

test('a file that is renamed the moment its batch is done with has only moved', async () => {
  const root = scratch();
  // Only a sync starts a scan, so none falls between the two events of the rename.
  const { watcher, take } = await observeChanges(root);
  for (let round = 0; round < 20; round++) {
    fs.mkdirSync(`${root}/d${round}`);
    await take();
    fs.symlinkSync('x', `${root}/a`);
    const synced = watcher.sync();
    await once(watcher, 'changes');
    fs.renameSync(`${root}/a`, `${root}/d${round}/b`);
    await synced;
    expect(await take()).toEqual(['added a@', `moved d${round}/b@ <a`]);
  }
});

test('after an overflow the changes are exact, and each directory has one watch', async () => {
  const root = scratch();
  run(root, 'mkdir d; touch noise0 noise1 still gone');
  const { take, watcher } = await observeChanges(root);
  const before = kernelWatches();
  flood(root);
  run(root, 'rm gone; mv d e; mkdir -p x/y; rmdir e');
  expect((await take()).sort()).toEqual([
    'added x/',
    'added x/y/',
    'changed noise0',
    'changed noise1',
    'removed d/',
    'removed gone',
  ]);
  expect([kernelWatches(), watcher.watched().length]).toEqual([before + 1, 3]);
  await watcher.close();
  expect(kernelWatches()).toBe(0);
});

test('rescan finds a write through a link outside the tree', async () => {
  const base = scratch();
  run(base, 'mkdir -p r/d; : >r/d/f; ln r/d/f outside');
  const { take, watcher } = await observeChanges(base, {}, `${base}/r`);
  run(base, 'echo 1 >outside');
  expect(await take()).toEqual([]);
  await watcher.rescan(`${base}/r/d`);
  expect(await take()).toEqual(['changed r/d/f']);
});

test.each([['--changes'], ['--poll=auto']])(
  'with a watch limit of 50, %s finds the files of 60 directories',
  async (flag) => {
    const root = scratch();
    const { events, finish, output } = await startCommand(
      [root, flag, '--poll-interval=50ms'],
      lowered('watches', 50),
    );
    const count = (pattern) =>
      new Set(
        events()
          .map(({ path }) => path)
          .filter((path) => pattern.test(path)),
      ).size;
    run(root, 'mkdir d{1..60}');
    await until(() => count(/\/d\d+$/)).toBe(60);
    run(root, 'for d in d*; do echo 1 >$d/f; done');
    await until(() => count(/\/f$/)).toBe(60);
    await finish();
    expect(output.stderr).toBe('');
  },
);

test('a write behind a bindfs mount is found by polling, and watch warns of it', async (context) => {
  needsPrograms(context, 'bindfs');
  needsRealRoot(context);
  const base = scratch();
  run(base, 'mkdir -p behind/d r/m; : >behind/d/old');
  const daemon = spawn('bindfs', ['-f', `${base}/behind`, `${base}/r/m`], { stdio: 'ignore' });
  onTestFinished(() => daemon.kill('SIGKILL'));
  await until(() => fs.existsSync(`${base}/r/m/d`)).toBe(true);
  const { lines } = await observeChanges(base, { coalesceMs: 5, pollMs: 20 }, `${base}/r`);
  run(base, 'echo 1 >new; mv new behind/d');
  await until(lines).toEqual(['added r/m/d/new']);
  const { output } = await startCommand([`${base}/r`]);
  await until(() => output.stderr).toContain(`${base}/r/m is a network or FUSE mount`);
});

test("another user's link is followed only with followSymlinks: 'any'", async (context) => {
  needsRealRoot(context);
  const base = scratch();
  run(base, 'mkdir r out; : >out/f; ln -s ../out r/l; chown -h 1000 r/l');
  const careful = await observeChanges(base, { followSymlinks: true, initial: true }, `${base}/r`);
  const trusting = await observeChanges(
    base,
    { followSymlinks: 'any', initial: true },
    `${base}/r`,
  );
  expect([await careful.take(), await trusting.take()]).toEqual([
    ['added r/l@'],
    ['added r/l/', 'added r/l/f'],
  ]);
  expect(careful.errors).toMatchObject([{ code: 'ERR_UNSAFE_SYMLINK' }]);
});

test('a directory that can no longer be read is an error, and nothing in it is removed', async (context) => {
  needsPrograms(context, 'setpriv');
  const root = scratch();
  run(root, 'mkdir d; : >d/f');
  const { output, events } = await startCommand(
    [root, '--changes'],
    ['setpriv', '--bounding-set=-all', '--inh-caps=-all'],
  );
  run(root, 'chmod 0 d');
  await until(() => output.stderr).toContain(`can't watch ${root}/d: Permission denied`);
  run(root, ': >d/g; chmod 755 d');
  // A scan that the chmod falls into finds the file before the mode.
  const lines = () => events().map((change) => describeChange(change, root));
  await until(() => lines().sort()).toEqual(['added d/g', 'changed d/', 'changed d/']);
});

test('a function in ignore that throws is an error, and hides nothing', async () => {
  const root = scratch();
  const { take, errors } = await observeChanges(root, { ignore: () => JSON.parse('{') });
  run(root, ': >f');
  expect(await take()).toEqual(['added f']);
  expect(errors[0].message).toContain(`ignore threw for ${root}/f`);
});

test('a large batch arrives whole', async () => {
  const root = scratch();
  run(root, 'mkdir d{1..100}; touch d{1..100}/f{1..100} f{1..100}');
  const { watcher, changes } = await observeChanges(root, { initial: true, ignore: '*.tmp' });
  await watcher.sync();
  expect(changes.map(({ path, kind }) => (kind === 'file' ? path : `${path}/`)).sort()).toEqual(
    listTree(root),
  );
});

test.each(['watch', 'watchChanges'])('an unreferenced %s lets the process exit', (name) => {
  const script = `import { ${name} } from 'hoststate/watch';
    const watcher = (await ${name}('${scratch()}')).unref();
    await watcher.sync({ timeoutMs: Infinity });
    console.log('synced');`;
  const options = { cwd: projectRoot, encoding: 'utf8', timeout: 60_000 };
  expect(execFileSync(process.execPath, ['--input-type=module', '-e', script], options)).toBe(
    'synced\n',
  );
});

test.each([
  [{ settle: 5 }, 'did you mean settleMs?'],
  [{ poll: true }, 'poll must be one of auto'],
  [{ pollMs: 0 }, 'pollMs must be at least 1'],
  [{ depth: -1 }, 'depth must be a whole number'],
  [{ maxWaitMs: 1 }, 'maxWaitMs needs settleMs'],
  [{ settleMs: 9, maxWaitMs: 1 }, 'maxWaitMs must be at least settleMs'],
  [{ snapshot: '/mnt/s', initial: true }, "initial can't go with snapshot"],
])('refuses %j', async (options, message) => {
  await expect(watchChanges('/mnt', options)).rejects.toMatchObject({
    code: 'ERR_INVALID_ARGUMENT',
    message: expect.stringContaining(message),
  });
});

describe.for(['inotify', 'fanotify'])('with %s', (backend) => {
  test('a file that is made while its directory moves past the depth is not reported', async (context) => {
    needsBackEnd(context, { backend });
    const root = scratch();
    run(root, 'mkdir -p d/x e');
    // It is asked during the scan that finds the move.
    const ignore = (path) => {
      if (path === `${root}/e/d/x`) fs.writeFileSync(`${path}/f`, '');
      return false;
    };
    const { take } = await observeChanges(root, { backend, ignore, depth: 2 });
    run(root, 'mv d e');
    expect([...(await take()), ...(await take())]).toEqual(['moved e/d/ <d']);
  });

  test('a file that a move takes past the depth during its scan is removed again', async (context) => {
    needsBackEnd(context, { backend });
    const root = scratch();
    run(root, 'mkdir -p a d/x');
    const ignore = (path) => {
      if (path === `${root}/d/x/f` && fs.existsSync(path))
        fs.renameSync(`${root}/d`, `${root}/a/d`);
      return false;
    };
    const { take } = await observeChanges(root, { backend, ignore, depth: 2 });
    // So that one scan looks at all three names.
    run(root, 'touch d a/d d/x/f; rm a/d');
    const lines = [...(await take()), ...(await take())];
    const count = (type) => lines.filter((line) => line.match(`^${type} .*/f$`)).length;
    expect(count('removed'), lines.join()).toBe(count('added'));
    expect(fs.existsSync(`${root}/a/d/x/f`)).toBe(true);
  });

  test('a new link is reported at its last path, though its tree moves during the scan', async (context) => {
    needsBackEnd(context, { backend });
    const root = scratch();
    const each = (script) => run(root, `for i in $(seq 20); do ${script}; done`);
    // The scan asks about the new link, and only then reads the stats of what it has opened.
    const ignore = (path) => {
      const [, parent] = /^(.*)\/a\/below\/new$/.exec(path) ?? [];
      if (parent && fs.existsSync(path)) fs.renameSync(`${parent}/a`, `${parent}/z/b`);
      return false;
    };
    const watcher = await watchChanges(root, { backend, ignore, coalesceMs: 600_000 });
    onTestFinished(() => watcher.close());
    const unread = new Set();
    watcher.on('changes', (changes) => {
      for (const { type, kind, path, stats } of changes) {
        if (kind === 'symlink' && type !== 'removed')
          unread[fs.existsSync(path) ? 'delete' : 'add'](stats.ino);
      }
    });
    for (const script of [
      'mkdir -p $i/a/below $i/z',
      'chmod 700 $i/a; : >$i/z/b; rm $i/z/b; ln -s / $i/a/below/new',
      ':',
    ]) {
      each(script);
      await watcher.sync();
    }
    expect([fs.existsSync(`${root}/20/z/b/below/new`), [...unread]]).toEqual([true, []]);
  });

  test('a chmod of a new directory is reported, also between its stat and its listing', async (context) => {
    needsBackEnd(context, { backend });
    const root = `${scratch()}/root`;
    sh(
      'mkdir "$1"; cd "$1"; for i in $(seq 40); do mkdir -p ../new/$i; : >../new/$i/f; done',
      root,
    );
    let isChanged = false;
    // The scan has found all the directories by now, and listed only some.
    const ignore = (path) => {
      if (path.endsWith('/f') && !isChanged) run(root, 'chmod 700 new/*; sleep 0.1');
      isChanged ||= path.endsWith('/f');
      return false;
    };
    const watcher = await watchChanges(root, { backend, ignore, coalesceMs: 600_000 });
    onTestFinished(() => watcher.close());
    const modes = new Map();
    watcher.on('changes', (changes) => {
      for (const { path, stats } of changes)
        if (/new\/\d+$/.test(path)) modes.set(path, stats.mode & 0o777);
    });
    run(root, 'mv ../new .');
    await watcher.sync();
    await watcher.sync();
    expect([...modes.values()]).toEqual(Array(40).fill(0o700));
  });
});

// Mounts, beside other programs. The judges are findmnt, mount(8) and cat.
import { execFile, spawn } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { defineState, directory, file, keep, mounted, unmounted } from 'hoststate';
import { mount, unmount } from 'hoststate/mount';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { sh } from '../beds/kernel.js';
import { background, holdOpen, runScript, scriptArgs, site } from '../beds/mounts.js';
import { startPod } from '../beds/pods.js';

/** One line for each mount at or below `path`. */
const shown = (path, columns = 'ID,TARGET,SOURCE,PROPAGATION,OPTIONS') =>
  sh('findmnt -rn -o "TARGET,$1"', columns)
    .split('\n')
    .filter((line) => line.startsWith(`${path} `) || line.startsWith(`${path}/`))
    .map((line) => line.slice(line.indexOf(' ') + 1))
    .sort();
const mountTmpfs = (path, name = 'theirs') => sh('mount -n -t tmpfs "$1" "$2"', name, path);
const tmpfs = (target, more) => mounted({ target, source: 'ours', fstype: 'tmpfs', ...more });
const bind = (source, target, more) => mounted({ source, target, options: 'bind', ...more });
const cat = (path) => readFileSync(path, 'utf8');

/** A state that runs a script once, between the states that it requires and those that require it. */
function neighbour(fields, script, ...args) {
  let hasRun = false;
  const observe = () => {
    if (!hasRun) sh(script, ...args);
    hasRun = true;
  };
  return defineState({ kind: 'neighbour', observe, plan: () => [], act() {} })(fields);
}

/** Applies a state in a process whose `syscall` is held up while `meanwhile` runs. Gives its error code. */
async function applyHeldUp(root, syscall, state, meanwhile, phase = 'enter') {
  const code = `console.log((await h.apply([${state}])).results[0].error?.code)`;
  const stop = [`--trace=${syscall}`, `--inject=${syscall}:delay_${phase}=300s`];
  // The process goes on once strace is killed, which with --seccomp-bpf it could not.
  const args = ['-f', '-o', `${root}/trace`, ...stop, process.execPath, ...scriptArgs(code)];
  const strace = spawn('strace', args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const output = text(strace.stdout);
  const release = () => {
    strace.kill('SIGKILL');
    return output;
  };
  onTestFinished(release);
  await vi.waitFor(() => expect(cat(`${root}/trace`)).toContain(`${syscall}(`), {
    timeout: 60_000,
  });
  await meanwhile();
  return (await release()).trim();
}

describe('replace keeps the last copy of a tmpfs', () => {
  const withFiles = (path) => {
    mountTmpfs(path);
    writeFileSync(`${path}/precious`, 'data');
  };

  test.for([
    ['that the same unmount takes', 'mount -n --make-shared "$1"; mount -n --rbind "$1" "$2"'],
    ['that is hidden', 'mount -n --bind "$1/t" "$2"; mount -n -t tmpfs cover "$2"'],
    ['that shows only a part', 'mkdir "$1/t/part"; mount -n --bind "$1/t/part" "$2"'],
  ])('a copy %s does not count', async ([name, script]) => {
    const { dir, one } = site();
    mountTmpfs(dir('parent'));
    if (name.includes('same')) sh(script, dir('parent'), dir('copy'));
    withFiles(dir('parent/t'));
    if (!name.includes('same')) sh(script, dir('parent'), dir('copy'));
    for (const dryRun of [true, false]) {
      const { error } = await one(tmpfs(dir('parent/t'), { replace: true }), { dryRun });
      expect(error).toMatchObject({
        code: 'ERR_MOUNT_CONFLICT',
        message: expect.stringContaining('holds files'),
      });
    }
    expect(cat(`${dir('parent/t')}/precious`)).toBe('data');
  });

  test.for([true, false])('two states do not count on each other (dry run: %s)', async (dryRun) => {
    const { dir, run } = site();
    withFiles(dir('a'));
    sh('mount -n --bind "$1" "$2"', dir('a'), dir('b'));
    const states = ['a', 'b'].map((name) => tmpfs(dir(name), { replace: true }));
    const { results } = await run(states, { dryRun });
    expect(results.filter(({ status }) => status === 'failed')).toHaveLength(1);
    expect(['a', 'b'].some((name) => existsSync(`${dir(name)}/precious`))).toBe(true);
  });

  test('nor on a copy that the run unmounts', async () => {
    const { dir, run } = site();
    withFiles(dir('a'));
    sh('mount -n --bind "$1" "$2"', dir('a'), dir('b'));
    const first = tmpfs(dir('a'), { replace: true });
    await run([first, unmounted({ target: dir('b'), requires: [first] })]);
    expect(cat(`${dir('a')}/precious`)).toBe('data');
  });

  test('a file that comes after the check is kept', async () => {
    const { root, dir } = site();
    const target = dir('t');
    mountTmpfs(target);
    const state = `h.mounted({ target: '${target}', source: 'new', fstype: 'tmpfs', replace: true })`;
    const code = await applyHeldUp(root, 'umount2', state, () =>
      writeFileSync(`${target}/late`, 'data'),
    );
    expect([code, cat(`${target}/late`)]).toEqual(['ERR_MOUNT_CONFLICT', 'data']);
  });

  test.for(['', '/sub'])(
    'one that is mounted at the target%s after the check stays',
    async (sub) => {
      const { root, dir } = site();
      const target = dir('t');
      mountTmpfs(target, 'first');
      const state = `h.mounted({ target: '${target}', source: 'ours', fstype: 'tmpfs', replace: true })`;
      const code = await applyHeldUp(root, 'fsconfig', state, () => withFiles(dir(`t${sub}`)));
      expect([code, cat(`${target}${sub}/precious`)]).toEqual([
        sub ? 'EBUSY' : 'ERR_MOUNT_CONFLICT',
        'data',
      ]);
    },
  );

  test('also if its place is taken before it can be put back', async () => {
    const { root, dir } = site();
    const target = dir('t');
    mountTmpfs(target);
    const state = `h.mounted({ target: '${target}', source: 'ours', fstype: 'tmpfs', replace: true })`;
    // Through another namespace, the file can still come once the unmount is done.
    const { pid } = await startPod();
    async function meanwhile() {
      await vi.waitFor(() => expect(shown(target)).toEqual([]), { timeout: 60_000 });
      writeFileSync(`/proc/${pid}/root${target}/late`, 'data');
      mountTmpfs(target, 'third');
    }
    const code = await applyHeldUp(root, 'umount2', state, meanwhile, 'exit');
    expect([code, cat(`${target}/late`)]).toEqual(['ERR_MOUNT_CONFLICT', 'data']);
  });
});

test('an abort before its propagation is set does not take a new tmpfs that has got files', () => {
  const { root, dir } = site();
  const target = dir('t');
  const code = `const fs = await import('node:fs');
    const controller = new AbortController();
    const timer = setInterval(() => {
      if (!fs.readFileSync('${root}/trace', 'utf8').includes('MS_SHARED')) return;
      clearInterval(timer);
      fs.writeFileSync('${target}/late', 'data');
      controller.abort();
    }, 10);
    const state = h.mounted({ target: '${target}', fstype: 'tmpfs', options: 'shared' });
    console.log((await h.apply([state], { signal: controller.signal })).ok);
    // An unmount would be queued before this.
    await m.probe('${target}');`;
  const stop = ['--trace=mount', '--inject=mount:delay_enter=500ms'];
  runScript(code, ['strace', '-f', '--seccomp-bpf', '-o', `${root}/trace`, ...stop]);
  expect(cat(`${target}/late`)).toBe('data');
});

describe('the record of a bind', () => {
  test('is not made of a mount that came over it at once', async () => {
    const { root, dir, one } = site();
    const [source, target] = [dir('source'), dir('t')];
    const fields = { source, target, options: 'bind' };
    async function meanwhile() {
      await vi.waitFor(() => expect(shown(target)).toHaveLength(1), { timeout: 60_000 });
      mountTmpfs(target);
    }
    await applyHeldUp(root, 'mount', `h.mounted(${JSON.stringify(fields)})`, meanwhile, 'exit');
    const result = await one(mounted({ ...fields, replace: true }), { runDir: '/run/hoststate' });
    expect(result).toMatchObject({ status: 'changed' });
    expect(shown(target, 'FSROOT')).toEqual(['/source']);
  });
});

describe('replace is whole or not at all', () => {
  test('a busy rbind keeps its submount', async () => {
    const { dir, one } = site();
    mountTmpfs(dir('source/sub'));
    await one(bind(dir('source'), dir('t'), { options: 'rbind' }));
    await holdOpen(`${dir('t')}/busy`);
    const before = shown(dir('t'));
    const result = await one(bind(dir('other'), dir('t'), { replace: true }));
    expect(result).toMatchObject({ error: { code: 'EBUSY' }, changes: [] });
    expect(shown(dir('t'))).toEqual(before);
  });

  test('what was mounted over the declared mount goes, and that one is not made again', async () => {
    const { dir, one } = site();
    const target = dir('t');
    await one(tmpfs(target));
    writeFileSync(`${target}/precious`, 'data');
    mountTmpfs(target);
    const { status } = await one(tmpfs(target, { options: 'nodev', replace: true }));
    expect([status, shown(target, 'SOURCE,OPTIONS')]).toEqual([
      'changed',
      ['ours rw,nodev,relatime'],
    ]);
    expect(cat(`${target}/precious`)).toBe('data');
  });

  test('an rbind that lacks a submount says so', async () => {
    const { dir, one } = site();
    mountTmpfs(dir('source/sub'));
    const state = bind(dir('source'), dir('t'), { options: 'rbind' });
    expect((await one(state)).warnings).toEqual([]);
    sh('umount -n "$1"', dir('t/sub'));
    expect((await one(state)).warnings.join()).toContain(dir('source/sub'));
  });

  function sharedDiskWithBind({ dir, image }, context) {
    sh('mount -n "$1" "$2"; mount -n --make-shared "$2"', image(context, 'ext4'), dir('t'));
    sh('mount -n --bind "$1" "$2"', dir('elsewhere'), dir('t/sub'));
  }

  /** A source that only the mount itself refuses. */
  function unbindable(path) {
    sh('mount -n -t tmpfs u "$1"; mount -n --make-unbindable "$1"', path);
    return path;
  }

  test('a file in place of a tree fails before any unmount', async (context) => {
    const place = site();
    sharedDiskWithBind(place, context);
    const before = shown(place.dir('t'));
    for (const dryRun of [true, false]) {
      const { error } = await place.one(bind(place.fstab, place.dir('t'), { replace: true }), {
        dryRun,
      });
      expect([error.code, shown(place.dir('t'))]).toEqual(['ENOTDIR', before]);
    }
  });

  test('lazy does not detach a busy disk for options that it would keep', async (context) => {
    const { dir, one, image } = site();
    const fields = { target: dir('t'), source: image(context, 'ext4'), replace: true, lazy: true };
    await one(mounted(fields));
    const { pid } = await holdOpen(`${dir('t')}/busy`);
    const { error } = await one(mounted({ ...fields, options: 'data=writeback' }));
    expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid }] });
  });

  test('mounts that stay hidden under the new one are told of', async () => {
    const { dir, one } = site();
    for (const name of ['a', 'b']) mountTmpfs(dir('t'), name);
    const { warnings } = await one(tmpfs(dir('t'), { replace: true }));
    expect([warnings.join(), shown(dir('t'), 'SOURCE')]).toEqual([
      expect.stringMatching(/still stacked/),
      ['a', 'ours'],
    ]);
  });

  test('a blank image fails before any unmount', async (context) => {
    const place = site();
    const { root, dir, one } = place;
    sharedDiskWithBind(place, context);
    sh('truncate -s 16M "$1"', `${root}/blank`);
    const before = shown(dir('t'));
    const { error } = await one(
      mounted({ target: dir('t'), source: `${root}/blank`, fstype: 'ext4', replace: true }),
    );
    expect(error.message).toMatch(/no filesystem.*not touched/);
    expect(shown(dir('t'))).toEqual(before);
  });

  test('what only the real mount shows brings the whole tree back', async (context) => {
    const place = site();
    const { dir, one } = place;
    sharedDiskWithBind(place, context);
    const columns = 'TARGET,SOURCE,PROPAGATION,OPTIONS';
    const before = shown(dir('t'), columns);
    const { error } = await one(bind(unbindable(dir('u')), dir('t'), { replace: true }));
    expect(error.message).toMatch(/The old mount is back in place$/);
    expect(shown(dir('t'), columns)).toEqual(before);
  });

  test('a restore says what is not as it was', async () => {
    const { dir, one } = site();
    mountTmpfs(dir('source'));
    sh('mount -n --make-shared "$1"', dir('source'));
    mountTmpfs(dir('source/sub'));
    sh('mount -n --rbind "$1" "$2"', dir('source'), dir('t'));
    const { error } = await one(bind(unbindable(dir('u')), dir('t'), { replace: true }));
    expect(error.message).toMatch(/back in place, but .*no longer shares mounts/);
    expect([shown(dir('t')).length, shown(dir('source')).length]).toEqual([2, 2]);
  });

  test.for(['timeout', 'abort'])(
    'a %s during the unmount leaves one mount',
    async (how, context) => {
      const { root, dir, image } = site();
      const target = dir('t');
      sh('mount -n "$1" "$2"', image(context, 'ext4'), target);
      // strace makes the unmount return late, as much dirty data does.
      const slowly = [
        '-f',
        '--seccomp-bpf',
        '-o',
        `${root}/trace`,
        '--trace=umount2',
        '--inject=umount2:delay_exit=3s',
      ];
      const code = `
      import { readFileSync } from 'node:fs';
      const abort = new AbortController();
      const isThere = () => readFileSync('/proc/self/mountinfo', 'utf8').includes(' ${target} ');
      const timer = setInterval(() => isThere() || ${how === 'abort' ? 'abort.abort()' : '0'}, 5);
      const state = h.mounted({ target: '${target}', source: 'new', fstype: 'tmpfs', replace: true });
      const options = { runDir: '${root}/run', signal: abort.signal, timeoutMs: ${how === 'abort' ? 60_000 : 1500} };
      console.log(JSON.stringify((await h.apply([state], options)).results[0]));
      clearInterval(timer);`;
      const { stdout } = await promisify(execFile)('strace', [
        ...slowly,
        process.execPath,
        ...scriptArgs(code),
      ]);
      const { status, comment } = JSON.parse(stdout);
      // On a slow machine the time is up before the unmount, even during the first look.
      const hasBegun = cat(`${root}/trace`).includes('umount2(') && !/not touched/.test(comment);
      const wasInTime = how === 'abort' || hasBegun;
      expect([status, shown(target, 'FSTYPE')]).toEqual(
        wasInTime ? ['changed', ['tmpfs']] : ['failed', ['ext4']],
      );
    },
  );
});

describe('a source is held to its mount', () => {
  test.for(['bind', 'bind,ro'])(
    'a declared one that has just gone is put back (%s)',
    async (options) => {
      const { dir, run } = site();
      writeFileSync(`${dir('stage')}/underneath`, '');
      const stage = tmpfs(dir('stage'));
      const detach = neighbour({ requires: [stage] }, 'umount -n -l "$1"', dir('stage'));
      const report = await run([
        stage,
        detach,
        bind(dir('stage'), dir('t'), { options, requires: [detach] }),
      ]);
      expect(report.ok).toBe(true);
      expect(readdirSync(dir('t'))).toEqual([]);
      expect(shown(dir('t'), 'SOURCE')).toEqual(['ours']);
    },
  );

  test('a look underneath it is not taken for the truth', async () => {
    const { dir, run } = site();
    const path = dir('volume/d');
    const volume = tmpfs(dir('volume'));
    const detach = neighbour({ requires: [volume] }, 'umount -n -l "$1"', dir('volume'));
    const { results } = await run([volume, detach, directory({ path, requires: [detach] })]);
    expect([results[2].status, shown(dir('volume'), 'SOURCE')]).toEqual(['changed', ['ours']]);
  });

  test("so is a file's source", async () => {
    const { root, dir, run } = site();
    writeFileSync(`${dir('volume')}/config`, 'right');
    writeFileSync(`${dir('stage')}/config`, 'from underneath');
    const stage = bind(dir('volume'), dir('stage'));
    const detach = neighbour({ requires: [stage] }, 'umount -n -l "$1"', dir('stage'));
    const copy = file({
      path: `${root}/copy`,
      source: `${dir('stage')}/config`,
      requires: [detach],
    });
    await run([stage, detach, copy]);
    expect(cat(`${root}/copy`)).toBe('right');
  });

  test.for([
    ['ours', '', false],
    ['ours', '', true],
    ['theirs', '', false],
    ['theirs', '/part', true],
  ])('a bind (%s) of stage%s outlives that mount', async ([whose, part, hasStrayFile]) => {
    const { dir, one } = site();
    const [source, target] = [dir(`stage${part}`), dir('t')];
    if (hasStrayFile) writeFileSync(`${source}/stray`, '');
    mountTmpfs(dir('stage'));
    writeFileSync(`${dir(`stage${part}`)}/precious`, 'data');
    const state = bind(source, target, { replace: true });
    if (whose === 'ours') await one(state);
    else sh('mount -n --bind "$1" "$2"', source, target);
    // A later bind, so that this is not the last copy.
    sh('mount -n --bind "$1" "$2"; umount -n "$3"', source, dir('second'), dir('stage'));
    const { error } = await one(state);
    expect(error).toMatchObject({ code: 'ERR_MOUNT_CONFLICT' });
    expect(error.message).toContain(`${dir('stage')}, which has gone`);
    expect(cat(`${target}/precious`)).toBe('data');
  });

  test('needsMount stops a kept bind until its staging mount is back', async () => {
    const { root, dir } = site();
    mountTmpfs(dir('stage'));
    const state = bind(dir('stage'), dir('t'), { needsMount: dir('stage') });
    const keeper = await keep([state], { runDir: `${root}/run`, retryMs: 20, maxRetryMs: 50 });
    onTestFinished(() => keeper.close());
    // Lazily, since the keeper may be looking at them.
    sh('umount -n -l "$1" "$2"', dir('stage'), dir('t'));
    const soon = (check) => vi.waitFor(check, { timeout: 30_000 });
    await soon(() => expect(keeper.status().states[0].result.error?.code).toBe('ERR_NOT_MOUNTED'));
    expect([keeper.status().converged, shown(dir('t'))]).toEqual([false, []]);
    mountTmpfs(dir('stage'), 'again');
    await soon(() => expect(shown(dir('t'), 'SOURCE')).toEqual(['again']));
  });

  test('needsMount works for every kind, comes after that mount, and is checked', async () => {
    const { root, dir, run, one } = site();
    const needsMount = [dir('volume')];
    const states = [
      directory({ path: `${root}/volume/d`, needsMount }),
      file({ path: `${root}/beside`, needsMount }),
      unmounted({ target: `${root}/volume/u`, needsMount }),
    ];
    for (const state of states) expect((await one(state)).error.code).toBe('ERR_NOT_MOUNTED');
    expect(readdirSync(dir('volume'))).toEqual([]);
    for (const dryRun of [true, false]) {
      expect((await run([...states, tmpfs(dir('volume'))], { dryRun })).ok).toBe(true);
    }
    expect(readdirSync(dir('volume'))).toEqual(['d']);
    expect(() => file({ path: '/f', needsMount: 'relative' })).toThrow(/needsMount must be an abs/);
    expect(() => file({ path: '/f', needMount: '/' })).toThrow(/did you mean needsMount/);
  });
});

describe('one mount, whoever else is making it', () => {
  const kinds = (place, context) => ({
    tmpfs: { source: 'ours', fstype: 'tmpfs' },
    bind: { source: place.dir('source'), options: 'bind,nodev' },
    image: { source: place.image(context, 'ext4') },
  });

  test.for(['tmpfs', 'bind', 'image'])('four calls at once: %s', async (kind, context) => {
    const place = site();
    const fields = {
      target: `${place.root}/t`,
      createTarget: true,
      ...kinds(place, context)[kind],
    };
    const statusesOf = async (state) =>
      (await Promise.all([1, 2, 3, 4].map(() => place.one(state))))
        .map(({ status, comment }) => `${status}${comment}`)
        .sort();
    const oneWins = ['changed', 'unchanged', 'unchanged', 'unchanged'];
    expect(await statusesOf(mounted(fields))).toEqual(oneWins);
    expect(shown(fields.target)).toHaveLength(1);
    expect(await statusesOf(unmounted({ target: fields.target }))).toEqual(oneWins);
  });

  test('two processes', async () => {
    const { root, dir } = site();
    const targets = Array.from({ length: 60 }, (_, index) => dir(`all/${index}`));
    // Each call is held up between the check and the mount.
    const slowly = [
      '-f',
      '--seccomp-bpf',
      '-o',
      '/dev/null',
      '--trace=mount',
      '--inject=mount:delay_enter=100ms',
    ];
    const code = `
      console.log('ready');
      await new Promise((resolve) => process.stdin.once('data', resolve));
      const states = ${JSON.stringify(targets)}.map((target) => h.mounted({ target, fstype: 'tmpfs' }));
      const { results } = await h.apply(states, { runDir: '${root}/run' });
      console.log(JSON.stringify(results.map(({ status }) => status)));
      process.exit();`;
    const start = () => background('strace', [...slowly, process.execPath, ...scriptArgs(code)]);
    const outputs = (await Promise.all([start(), start()])).map(async (child) => {
      child.stdin.write('go');
      return JSON.parse(Buffer.concat(await child.stdout.toArray()));
    });
    const [first, second] = await Promise.all(outputs);
    expect(shown(dir('all'))).toHaveLength(targets.length);
    const pairs = new Set(first.map((status, index) => [status, second[index]].sort().join()));
    expect([...pairs]).toEqual(['changed,unchanged']);
  });

  test('ours is taken back if it landed on one that mount(8) had just made', async () => {
    const { root, dir } = site();
    const target = dir('t');
    const state = `h.mounted({ target: '${target}', source: 'ours', fstype: 'tmpfs' })`;
    expect(await applyHeldUp(root, 'mount', state, () => mountTmpfs(target))).toBe(
      'ERR_MOUNT_CONFLICT',
    );
    expect(shown(target, 'SOURCE')).toEqual(['theirs']);
  });
});

describe('unmounted', () => {
  test('removeTarget spares what another namespace has mounted there', async () => {
    const { dir, one } = site();
    const target = dir('t');
    const script = 'mount -n -t tmpfs theirs "$1"; echo data >"$1/precious"; echo ready; read';
    const other = await background('unshare', ['-m', 'bash', '-c', script, '', target]);
    const state = unmounted({ target, removeTarget: true });
    for (const dryRun of [true, false]) {
      const { error } = await one(state, { dryRun });
      expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid: other.pid, path: target }] });
    }
    expect(cat(`/proc/${other.pid}/root${target}/precious`)).toBe('data\n');
    await other.stop();
    expect((await one(state)).status).toBe('changed');
  });

  test('a stack that goes only in part says so', async () => {
    const { dir, one } = site();
    mountTmpfs(dir('t'), 'busy');
    await holdOpen(`${dir('t')}/file`);
    mountTmpfs(dir('t'), 'idle');
    expect(await one(unmounted({ target: dir('t') }))).toMatchObject({
      error: { code: 'EBUSY' },
      changes: [{ field: 'mounted', to: 'in part' }],
    });
    expect(shown(dir('t'), 'SOURCE')).toEqual(['busy']);
  });

  test('recursive leaves all of a busy tree', async () => {
    const { dir, one } = site();
    mountTmpfs(dir('t'));
    mountTmpfs(dir('t/sub'));
    await holdOpen(`${dir('t')}/busy`);
    const { error } = await one(unmounted({ target: dir('t'), recursive: true }));
    expect([error.code, shown(dir('t')).length]).toEqual(['EBUSY', 2]);
  });
});

describe('options', () => {
  test('=recursive reaches the submounts of an rbind', async () => {
    const { dir, one } = site();
    mountTmpfs(dir('source/sub'));
    const state = bind(dir('source'), dir('t'), { options: 'rbind,ro=recursive,noexec=recursive' });
    expect([(await one(state)).status, (await one(state)).status]).toEqual([
      'changed',
      'unchanged',
    ]);
    expect(shown(dir('t'), 'VFS-OPTIONS')).toEqual(['ro,noexec,relatime', 'ro,noexec,relatime']);
  });

  test.for(['size=1m', 'uid=7', 'sync', 'ro=fs', 'readonly'])('a bind refuses %s', async (word) => {
    const options = `bind,${word}`;
    expect(() => bind('/a', '/b', { options })).toThrow(`"${word}", which a bind would ignore`);
    await expect(mount({ source: '/mnt/a', target: '/mnt/b', options })).rejects.toThrow(/ignore/);
  });

  test('of many mounts that are declared alike, each one that differs is found', async () => {
    const { dir, run } = site();
    const states = Array.from({ length: 200 }, (_, index) =>
      tmpfs(dir(`all/${index}`), { options: 'size=1m,nodev' }),
    );
    await run(states);
    sh(
      'cd "$1"; mount -n -o remount,size=2m 150; mount -n -o remount,dev 160; umount -n 170',
      dir('all'),
    );
    mountTmpfs(dir('all/180'));
    const { results } = await run(states);
    const odd = results.flatMap(({ status }, index) =>
      status === 'unchanged' ? [] : `${index} ${status}`,
    );
    expect(odd).toEqual(['150 changed', '160 changed', '170 changed', '180 failed']);
  });

  test("onDrift: 'fail' mounts, and leaves other options alone", async () => {
    const { dir, one } = site();
    const state = tmpfs(dir('t'), { options: 'size=1m,nodev', onDrift: 'fail', replace: true });
    expect([(await one(state)).status, (await one(state)).status]).toEqual([
      'changed',
      'unchanged',
    ]);
    sh('mount -n -o remount,size=2m "$1"', dir('t'));
    const before = shown(dir('t'));
    expect((await one(state)).error).toMatchObject({ code: 'ERR_MOUNT_CONFLICT' });
    expect(shown(dir('t'))).toEqual(before);
  });
});

test("a state's limits can be given to unmount, alone or spread", async () => {
  const { dir, one } = site();
  mountTmpfs(dir('t'));
  mountTmpfs(dir('t'));
  const cleared = defineState({
    kind: 'cleared',
    observe: () => shown(dir('t')).length,
    plan: (_, count) => (count > 0 ? [{ action: 'clear' }] : []),
    async act(_, _step, { limits }) {
      await unmount(dir('t'), limits);
      await unmount(dir('t'), { ...limits, lazy: true });
    },
  });
  expect(await one(cleared({}))).toMatchObject({ status: 'changed' });
});

test('a mount is repaired while someone keeps fstab open, and its line once they close it', async () => {
  const { root, fstab, dir, readFstab } = site();
  const target = dir('t');
  const keeper = await keep([tmpfs(target, { persist: true })], { fstab, runDir: `${root}/run` });
  onTestFinished(() => keeper.close());
  const script = 'exec 3>"$1"; echo "# theirs" >&3; echo ready; read';
  const writer = await background('bash', ['-c', script, '', fstab]);
  const soon = (check) => vi.waitFor(check, { timeout: 20_000 });
  for (let round = 0; round < 2; round++) {
    sh('umount -n -l "$1"', target);
    await soon(() => expect(shown(target)).toHaveLength(1));
  }
  expect(readFstab()).toBe('# theirs\n');
  await writer.stop();
  await soon(() => expect(readFstab()).toMatch(/^# theirs\nours /));
});

test("a user's kind that writes below a missing parent fails at once", async () => {
  const { inspectEntry, writeContents } = await import('hoststate');
  const { root, one } = site();
  const act = vi.fn((_, { entry }, context) => writeContents(entry, { contents: '' }, context));
  const observe = (_, context) => inspectEntry(`${root}/missing/file`, context);
  const plan = (_, entry) => [{ action: 'write', entry }];
  const { error } = await one(defineState({ kind: 'written', observe, plan, act })({}));
  expect([error.code, act.mock.calls.length]).toEqual(['ENOENT', 1]);
});

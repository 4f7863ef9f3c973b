// Files, directories and fstab, while other programs write, rotate and replace them.

import { spawn } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { defineState, directory, file, keep, mounted } from 'hoststate';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, scratch, sh } from '../beds/kernel.js';
import { background, holdOpen, runScript, scriptArgs, site } from '../beds/mounts.js';

const read = (path) => fs.readFileSync(path, 'utf8');
const access = (...paths) =>
  sh('stat -c "%a %u" "$@"', ...paths)
    .trim()
    .split('\n');
const eventually = (look) => expect.poll(look, { timeout: 30_000, interval: 5 });
const persisted = (target) => mounted({ target, fstype: 'tmpfs', persist: true });
const THEIRS = 'UUID=1 / ext4 defaults 0 1\n/dev/sdb /home xfs defaults 0 2\n';

async function kept(states, options) {
  const keeper = await keep(states, options);
  onTestFinished(() => keeper.close());
  return keeper;
}

/** Truncates the file and writes `first`. `finish()` has it write `rest` and close. */
async function slowWriter(path, first, rest) {
  const script = 'exec 3>"$1"; printf %s "$2" >&3; echo ready; read; printf %s "$3" >&3';
  const child = await background('bash', ['-c', script, 'writer', path, first, rest]);
  return { pid: child.pid, finish: () => once(child.stdin.end('\n') && child, 'exit') };
}

/** A user-space filesystem, which like NFS has neither RENAME_NOREPLACE nor RENAME_EXCHANGE. */
function withoutRenameFlags(context) {
  needsRealRoot(context);
  needsPrograms(context, 'bindfs');
  const root = scratch();
  sh('cd "$1"; mkdir back front; bindfs back front', root);
  onTestFinished(() => sh('umount -l "$1/front"', root));
  return `${root}/front`;
}

/**
 * Applies `state` in a process that is held before a syscall until `meanwhile` has ended. One that
 * may wait for that process needs `lingerMs`, after which the syscall goes ahead by itself.
 */
async function interrupted(
  context,
  syscall,
  state,
  meanwhile,
  options = '{}',
  { path, nth = 1, lingerMs } = {},
) {
  needsPrograms(context, 'strace');
  const log = `${scratch()}/log`;
  const trace = [
    '-f',
    // With -D the process is our own child, and outlives strace. Its filter could not.
    lingerMs ? '--seccomp-bpf' : '-D',
    '-o',
    log,
    `--trace=${syscall}`,
    ...(path ? ['-P', path] : []),
  ];
  const delay = `--inject=${syscall}:delay_enter=${lingerMs ?? 300_000}ms:when=${nth}`;
  const code = `const abort = new AbortController();
    process.stdin.on('data', () => {
      abort.abort();
      setImmediate(() => console.error('has aborted'));
    }).unref();
    const { results } = await h.apply([${state}], { ...${options}, signal: abort.signal });
    console.log(JSON.stringify(results[0]));
    // It waits in the lane of a call that was given up on.
    await h.apply([${state}], { ...${options}, dryRun: true });`;
  const child = spawn('strace', [...trace, delay, process.execPath, ...scriptArgs(code)]);
  onTestFinished(() => child.kill('SIGKILL'));
  let output = '';
  child.stdout.on('data', (chunk) => (output += chunk));
  const closed = once(child, 'close');
  await eventually(() =>
    fs.existsSync(log) ? read(log).split(/^\d+ +\w+\(/m).length : 0,
  ).toBeGreaterThan(nth);
  await meanwhile(child);
  if (!lingerMs) {
    const [, tracer] = /^TracerPid:\s+([1-9]\d*)/m.exec(read(`/proc/${child.pid}/status`));
    process.kill(Number(tracer), 'SIGKILL');
  }
  expect(await closed).toEqual([0, null]);
  return JSON.parse(output);
}

/** A `meanwhile` that ends once the run has been aborted. */
async function abort({ stdin, stderr }) {
  let said = '';
  stderr.on('data', (chunk) => (said += chunk));
  stdin.write('\n');
  await eventually(() => said).toContain('has aborted');
}

describe('fstab', () => {
  test('a generator that rewrites it under keep loses no line', async () => {
    const { dir, fstab, root, readFstab } = site();
    fs.writeFileSync(`${root}/full`, THEIRS);
    await kept([persisted(dir('t'))], { fstab, runDir: `${root}/run` });
    for (let round = 0; round < 3; round++) {
      await once(spawn('sh', ['-c', '(sleep 0.1; cat full) > fstab'], { cwd: root }), 'exit');
      await eventually(readFstab).toContain(dir('t'));
      expect(readFstab()).toBe(`${THEIRS}tmpfs ${dir('t')} tmpfs defaults 0 0\n`);
    }
  });

  test('a writer that does not finish is named, and holds up nothing else', async () => {
    const { dir, fstab, root, run, readFstab } = site();
    const { pid } = await slowWriter(fstab, '# half', '');
    const ended = [];
    const waiting = mounted({ target: dir('t'), fstype: 'tmpfs', persist: true, timeoutMs: 2000 });
    const { results } = await run([waiting, file({ path: `${root}/other`, contents: 'x' })], {
      onResult: ({ kind }) => ended.push(kind),
    });
    expect(results[0].error).toMatchObject({
      code: 'EBUSY',
      retryable: true,
      holders: [{ pid, command: 'bash', path: fstab }],
      message: expect.stringContaining(`being written by bash (pid ${pid})`),
    });
    expect([ended, readFstab()]).toEqual([['file', 'mounted'], '# half']);
  });

  test.for([
    ['appends', 'printf %s "$2" >>"$1"'],
    ['rewrites it', 'printf %s "$2" >"$1"'],
    ['saves by rename', 'printf %s "$2" >"$1~"; mv "$1~" "$1"'],
  ])('someone who %s just before our rename loses nothing', async ([, script], context) => {
    const { dir, fstab, root, readFstab } = site();
    const state = `h.mounted({ target: '${dir('t')}', fstype: 'tmpfs', persist: true })`;
    const theirs = () => sh(script, fstab, THEIRS);
    await interrupted(context, '/^rename', state, theirs, `{ fstab: '${fstab}' }`, {
      lingerMs: 700,
    });
    expect(readFstab()).toContain(THEIRS);
    expect(fs.readdirSync(root).sort()).toEqual(['fstab', 't']);
  });

  test('an edit that was aborted does not land later', async (context) => {
    const { dir, fstab, readFstab } = site();
    const state = `h.mounted({ target: '${dir('t')}', fstype: 'tmpfs', persist: true })`;
    const { status } = await interrupted(context, 'fsync', state, abort, `{ fstab: '${fstab}' }`);
    expect(readFstab() === '').toBe(status === 'failed');
  });
});

describe('file', () => {
  test('a kept file that is rotated keeps what is written next', async () => {
    const root = scratch();
    const path = `${root}/f`;
    await kept([file({ path, mode: 0o640 })]);
    const rotator = `const fs = require('node:fs');
      for (let i = 0; i < 400; i++) {
        fs.renameSync('f', 'f.' + i);
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, (i % 40) / 10);
        fs.writeFileSync('f', 'precious');
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
      }`;
    await once(spawn(process.execPath, ['-e', rotator], { cwd: root }), 'exit');
    await eventually(() => access(path)).toEqual(['640 0']);
    const rotated = Array.from({ length: 399 }, (_, i) => read(`${path}.${i + 1}`));
    expect([...new Set([...rotated, read(path)])]).toEqual(['precious']);
  });

  test.for([
    ['tmpfs', () => scratch()],
    ['a filesystem with no rename flags', withoutRenameFlags],
  ])('creating does not replace on %s', async ([, make], context) => {
    const root = make(context);
    const state = `h.file({ path: '${root}/f', mode: 0o640 })`;
    await interrupted(context, 'fsync', state, () => fs.writeFileSync(`${root}/f`, 'precious'));
    expect(read(`${root}/f`)).toBe('precious');
    // FUSE hides an unlinked file until its daemon has heard of the close.
    await eventually(() => fs.readdirSync(root)).toEqual(['f']);
  });

  test('with no rename flags it still creates and replaces', async (context) => {
    const root = withoutRenameFlags(context);
    for (const contents of ['one', 'two']) {
      expect((await site().one(file({ path: `${root}/f`, contents }))).status).toBe('changed');
      expect(read(`${root}/f`)).toBe(contents);
    }
    await eventually(() => fs.readdirSync(root)).toEqual(['f']);
  });

  test('a file that is open for ever gets its mode, and holds if its contents do', async () => {
    const { root, one } = site();
    const path = `${root}/log`;
    fs.writeFileSync(path, 'same');
    const { pid } = await holdOpen(path);
    expect((await one(file({ path, mode: 0o600 }))).status).toBe('changed');
    expect((await one(file({ path, mode: 0o640, contents: 'same' }))).status).toBe('changed');
    for (const more of [{}, { showChanges: false }]) {
      const { error } = await one(file({ path, contents: 'other', timeoutMs: 1500, ...more }));
      expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid }] });
    }
    expect([read(path), ...access(path)]).toEqual(['same', '640 0']);
  });

  test('the writer is named also if the event loop is blocked past the timeout', async () => {
    const { root, one } = site();
    const path = `${root}/log`;
    const { pid } = await holdOpen(path);
    const state = file({ path, contents: 'other', timeoutMs: 3000 });
    const endsAt = performance.now() + 3050;
    const block = () => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, endsAt - performance.now());
    };
    // In the second pause: the first begins with a search for loop devices.
    let found = 0;
    const onCall = ({ outcome }) =>
      outcome === 'EBUSY from fcntl' && ++found === 2 && setImmediate(block);
    subscribe('hoststate:syscall', onCall);
    const { error } = await one(state);
    unsubscribe('hoststate:syscall', onCall);
    expect(error).toMatchObject({ code: 'EBUSY', holders: [{ pid }] });
  });

  test('a half-written source is copied only once it is closed', async () => {
    const { root, one } = site();
    const [path, source] = [`${root}/f`, `${root}/source`];
    fs.writeFileSync(path, 'old');
    const writer = await slowWriter(source, 'first half', ', second half');
    const refused = await one(file({ path, source, timeoutMs: 1500 }));
    expect([refused.error?.code, read(path)]).toEqual(['EBUSY', 'old']);
    const copying = one(file({ path, source }));
    await writer.finish();
    expect([(await copying).status, read(path)]).toEqual(['changed', 'first half, second half']);
  });

  test('a source that is being read can be opened as truncate(1) does, and is not copied torn', async (context) => {
    const root = scratch();
    const source = `${root}/source`;
    fs.writeFileSync(source, 'a'.repeat(200_000));
    const state = `h.file({ path: '${root}/f', source: '${source}' })`;
    const rewrite = () => {
      const fd = fs.openSync(source, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK);
      fs.writeSync(fd, 'b'.repeat(200_000));
      fs.closeSync(fd);
    };
    await interrupted(context, 'read', state, rewrite, '{}', { path: source, nth: 2 });
    expect(new Set(read(`${root}/f`))).toEqual(new Set('b'));
  });

  test('a source is never taken from underneath a declared mount that has just gone', async () => {
    const { root, dir, run } = site();
    fs.writeFileSync(`${dir('t')}/source`, 'underneath');
    fs.writeFileSync(`${dir('real')}/source`, 'mounted');
    const bind = mounted({ source: dir('real'), target: dir('t'), options: 'bind' });
    let isDone = false;
    const unmountOnce = defineState({
      kind: 'neighbour',
      observe() {
        if (!isDone) sh('umount "$1"', dir('t'));
        isDone = true;
      },
      plan: () => [],
      act() {},
    })({ requires: [bind] });
    const copy = file({ path: `${root}/f`, source: `${dir('t')}/source`, requires: [unmountOnce] });
    await run([bind, unmountOnce, copy]);
    expect(read(`${root}/f`)).toBe('mounted');
  });

  test('with no right to a lease, it waits for the close all the same', async (context) => {
    needsRealRoot(context);
    const root = scratch('mode=777');
    fs.writeFileSync(`${root}/source`, 'half');
    fs.chmodSync(`${root}/source`, 0o666);
    // Root without CAP_LEASE, on another's file.
    fs.chownSync(`${root}/source`, 7, 7);
    const outcome = runScript(
      `import fs from 'node:fs';
      const fd = fs.openSync('${root}/source', 'a');
      const state = (timeoutMs) => h.file({ path: '${root}/f', source: '${root}/source', timeoutMs });
      const { error } = (await h.apply([state(1500)])).results[0];
      fs.writeSync(fd, ', whole');
      fs.closeSync(fd);
      await h.apply([state()]);
      console.log(JSON.stringify([error?.code, error?.holders[0].pid === process.pid]));`,
      ['setpriv', '--bounding-set=-lease'],
    );
    expect([...outcome, read(`${root}/f`)]).toEqual(['EBUSY', true, 'half, whole']);
  });

  test('the loser of a race to create ends unchanged', async () => {
    const { root, one } = site();
    for (let round = 0; round < 10; round++) {
      for (const kind of [file, directory]) {
        const state = kind({ path: `${root}/${kind === file}${round}`, mode: 0o700 });
        const results = await Promise.all([1, 2, 3, 4].map(() => one(state)));
        const statuses = results.map(({ status }) => status).sort();
        expect(statuses).toEqual(['changed', 'unchanged', 'unchanged', 'unchanged']);
      }
    }
  });

  test('a write that was aborted does not land later', async (context) => {
    const root = scratch();
    fs.writeFileSync(`${root}/f`, 'old');
    const state = `h.file({ path: '${root}/f', contents: 'new' })`;
    const { status } = await interrupted(context, 'fsync', state, abort);
    expect(read(`${root}/f`)).toBe(status === 'failed' ? 'old' : 'new');
    expect(fs.readdirSync(root)).toEqual(['f']);
  });

  test('what killed processes leave does not pile up, and the next write clears it', async (context) => {
    needsPrograms(context, 'strace');
    const root = scratch();
    const write = `await h.apply([h.file({ path: '${root}/f', contents: 'new' })]); console.log(1)`;
    const killer = ['strace', '-f', '-o', '/dev/null', '--inject=fsync:signal=KILL'];
    for (let kill = 0; kill < 3; kill++) expect(() => runScript(write, killer)).toThrow();
    expect(fs.readdirSync(root).length).toBeLessThanOrEqual(2);
    runScript(write);
    expect(fs.readdirSync(root)).toEqual(['f']);
  });

  test("a stranger who takes the draft's names stops no write", async (context) => {
    needsRealRoot(context);
    const root = scratch('mode=1777');
    sh('cd "$1"; echo old >f; mkdir .f.hoststate-new; touch .f.hoststate-lock; chown 7 .f.*', root);
    const hold = 'exec 3<"$1"; flock 3; echo ready; read';
    await background('bash', ['-c', hold, 'holder', `${root}/.f.hoststate-lock`]);
    expect((await site().one(file({ path: `${root}/f`, contents: 'new' }))).status).toBe('changed');
  });

  test.for([
    ['no ACL', ':'],
    ['an ACL of its own', 'setfacl -m u:8:rw f'],
  ])("a file with %s does not get the directory's default ACL", async ([, prepare], context) => {
    needsRealRoot(context);
    needsPrograms(context, 'setfacl');
    const { root, one } = site();
    sh(`cd "$1"; echo old >f; chmod 640 f; ${prepare}; setfacl -d -m u:7:rwx .`, root);
    const acl = () => sh('getfacl -np "$1/f"', root);
    const before = acl();
    expect((await one(file({ path: `${root}/f`, contents: 'new' }))).status).toBe('changed');
    expect(acl()).toBe(before);
  });

  test('a diff that has no fd to load with fails no repair', () => {
    const root = scratch();
    const statuses = runScript(
      `import fs from 'node:fs';
      const write = async (contents) =>
        (await h.apply([h.file({ path: '${root}/f', contents })])).results[0].status;
      await h.apply([h.directory({ path: '${root}' })]);
      const fds = [];
      for (const free of [0, 1, 2]) {
        try { for (;;) fds.push(fs.openSync('/dev/null')); } catch {}
        for (const fd of fds.splice(0, free)) fs.closeSync(fd);
        await write('starved');
        for (const fd of fds.splice(0)) fs.closeSync(fd);
      }
      console.log(JSON.stringify([await write('one'), await write('two')]));`,
      ['prlimit', '--nofile=128'],
    );
    expect([...statuses, read(`${root}/f`)]).toEqual(['changed', 'changed', 'two']);
  });

  test.for([
    ['a later process', ':'],
    ['a reboot', 'rm -rf run'],
    ['an editor that saves by rename', 'cat f >g; echo more >>g; mv g f'],
  ])('a secret stays out of the diff after %s', ([, meanwhile], context) => {
    const { root, image, dir } = site();
    const disk = dir('disk');
    sh('mount -o loop "$1" "$2"', image(context, 'ext4'), disk);
    const write = (fields) =>
      runScript(`const state = h.file({ path: '${disk}/f', ...${JSON.stringify(fields)} });
        console.log(JSON.stringify((await h.apply([state], { runDir: '${disk}/run' })).results[0]));`);
    write({ contents: 'password=hunter2\n', showChanges: false });
    sh(`cd "$1/disk"; ${meanwhile}`, root);
    const result = write({ contents: 'password=default\n' });
    expect(result.status).toBe('changed');
    expect(JSON.stringify(result)).not.toContain('hunter2');
    expect(write({ contents: 'open\n' }).changes[0].diff).toContain('-password=default');
  });
});

describe('recurse', () => {
  const recursing = (path, more) =>
    directory({ path, mode: 0o755, recurse: { mode: true }, ...more });

  test('passes over what another state manages', async () => {
    const { root, dir, run } = site();
    sh(
      'cd "$1"; mkdir -p d/{real,inner/deep}; touch d/{plain,key,text,real/key,real/far,inner/{f,deep/f}}; ln -s real d/link; ln -s d/real far',
      root,
    );
    const inner = { mode: 0o700, recurse: { mode: true, fileMode: 0o600, maxDepth: 0 } };
    const states = [
      recursing(dir('d')),
      ...['d/key', 'd/link/key', 'far/far'].map((name) =>
        file({ path: `${root}/${name}`, mode: 0o600 }),
      ),
      file({ path: `${root}/d/text`, contents: '' }),
      recursing(dir('d/inner'), inner),
    ];
    expect((await run(states)).ok).toBe(true);
    const names = [
      'key',
      'real/key',
      'real/far',
      'inner/f',
      'inner',
      'plain',
      'text',
      'inner/deep/f',
    ];
    expect(access(...names.map((name) => `${root}/d/${name}`))).toEqual(
      [600, 600, 600, 600, 700, 755, 755, 755].map((mode) => `${mode} 0`),
    );
    expect(await run(states)).toMatchObject({ ok: true, changed: false });
  });

  test('still sets what that state leaves out', async (context) => {
    needsRealRoot(context);
    const { dir, run } = site();
    const path = `${dir('d')}/key`;
    fs.writeFileSync(path, '');
    const top = recursing(dir('d'), { user: 7, recurse: { mode: true, user: true } });
    const states = [top, file({ path, mode: 0o600 })];
    await run(states);
    expect([...access(path), (await run(states)).changed]).toEqual(['600 7', false]);
  });

  test('stops when it is aborted', async (context) => {
    const { dir, one } = site();
    const top = dir('d');
    sh('cd "$1"; seq 1000 | xargs touch', top);
    const state = `h.directory({ path: '${top}', mode: 0o755, recurse: { mode: true } })`;
    const { error } = await interrupted(context, '/chmod', state, abort, '{}', { nth: 2 });
    const after = await one(recursing(top), { dryRun: true });
    expect([error.code, after.status]).toEqual(['ERR_ABORTED', 'would-change']);
  });
});

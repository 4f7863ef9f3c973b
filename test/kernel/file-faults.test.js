// A change to files that fails or is killed half way. The disk is the judge of the report.
import { spawnSync } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import * as fs from 'node:fs';
import { absent, file, symlink, sysctl, unmounted } from 'hoststate';
import { describe, expect, onTestFinished, test } from 'vitest';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { holdOpen, scriptArgs, site } from '../beds/mounts.js';

const read = (path) => fs.readFileSync(path, 'utf8');
const namesIn = (path) => sh('find "$1" -mindepth 1 -printf "%P\\n" | sort | xargs', path).trim();

function siteWith(script) {
  const place = site();
  const top = place.dir('top');
  sh(`cd "$1"; ${script}`, top);
  const state = (kind, fields) =>
    ({ absent, file, symlink })[kind]({ ...fields, path: `${top}/${fields.path}` });
  /** Applies the state in a process whose syscalls are tampered with, as strace's --inject says. */
  function injected(context, faults, kind, fields) {
    needsPrograms(context, 'strace');
    const declared = JSON.stringify({ ...fields, path: fields.path && `${top}/${fields.path}` });
    const code = `const { results } = await h.apply([h.${kind}(${declared})], { runDir: '${place.root}/run' });
      console.log(JSON.stringify(results[0]));`;
    const trace = [
      '-f',
      '-o',
      '/dev/null',
      `--inject=${faults}`,
      `--trace=${faults.split(':')[0]}`,
    ];
    const { stdout } = spawnSync('strace', [...trace, process.execPath, ...scriptArgs(code)]);
    return stdout.length > 0 ? JSON.parse(stdout) : 'killed';
  }
  return { ...place, top, state, injected };
}

describe('drafts', () => {
  // The first unlinkat clears the draft's name, the second removes the draft, and the third the lock.
  const KINDS = [
    ['absent', { path: 'key' }, 'link'],
    ['file', { path: 'key', contents: 'new' }, 'key link'],
    ['symlink', { path: 'link', target: 'new' }, 'key link'],
  ];
  const cases = KINDS.flatMap((kind) => [1, 2, 3].map((nth) => [nth, ...kind]));

  test.for(cases)(
    'after kill -9 at unlink %i of %s, the next run finishes it',
    async ([nth, kind, fields, left], context) => {
      const { top, injected, state, one } = siteWith('echo secret >key; ln -s old link');
      expect(injected(context, `unlinkat:signal=KILL:when=${nth}`, kind, fields)).toBe('killed');
      const before = namesIn(top);
      expect((await one(state(kind, fields), { dryRun: true })).status).toBe('would-change');
      expect(namesIn(top)).toBe(before);
      const { status } = await one(state(kind, fields));
      expect([status, namesIn(top)]).toEqual([nth === 3 ? 'unchanged' : 'changed', left]);
    },
  );

  test.for(KINDS)('a lock that %s fails to unlink goes too', ([kind, fields, left], context) => {
    const { top, injected } = siteWith('echo secret >key; ln -s old link');
    const { status } = injected(context, 'unlinkat:error=EIO:when=3', kind, fields);
    expect([status, namesIn(top)]).toEqual(['changed', left]);
  });

  test('a file stays if the symlink that is to replace it cannot be made', (context) => {
    const { top, injected } = siteWith('echo only >key');
    const fields = { path: 'key', target: 'new', replace: true };
    const { status, changes } = injected(context, 'symlinkat:error=ENOSPC', 'symlink', fields);
    expect([status, changes, namesIn(top)]).toEqual(['failed', [], 'key']);
    expect(read(`${top}/key`)).toBe('only\n');
  });

  test('an edit of fstab is reported, though the old file is not unlinked at once', (context) => {
    const { top, injected } = siteWith('echo "a $PWD/m tmpfs defaults" >fstab');
    const fields = { target: `${top}/m`, persist: true, fstab: `${top}/fstab` };
    const { status } = injected(context, 'unlinkat:error=EIO:when=2', 'unmounted', fields);
    expect([status, read(`${top}/fstab`), namesIn(top)]).toEqual(['changed', '', 'fstab']);
  });

  test('those of run records go, whatever the next run declares', async () => {
    const { root, top, one } = siteWith(
      'mkdir -p ../run/mounts; touch ../run/mounts/{a.json,.a.json.hoststate-{new,lock}}',
    );
    await one(absent({ path: `${top}/x` }), { dryRun: true });
    expect(fs.readdirSync(`${root}/run/mounts`)).toHaveLength(3);
    await one(absent({ path: `${top}/x` }));
    expect(namesIn(`${root}/run/mounts`)).toBe('a.json');
  });

  test('the draft of a file that many states edit goes too', async () => {
    const { top, one } = siteWith('touch .conf.hoststate-{new,lock}');
    const [name, config] = ['net.ipv4.ip_default_ttl', `${top}/conf`];
    const value = sh('sysctl -n "$1"', name).trim();
    fs.writeFileSync(config, `${name} = ${value}\n`);
    await one(sysctl({ name, value, persist: true, config }));
    expect(namesIn(top)).toBe('conf');
  });
});

describe('a failure', () => {
  const TREE = 'mkdir d; seq -f d/%g 200 | xargs touch';

  test('to unlink a file is one, and leaves it its name', (context) => {
    const { top, injected } = siteWith('echo secret >key');
    const result = injected(context, 'unlinkat:error=EIO:when=2', 'absent', { path: 'key' });
    expect(result).toMatchObject({ status: 'failed', error: { code: 'EIO' }, changes: [] });
    expect([namesIn(top), read(`${top}/key`)]).toEqual(['key', 'secret\n']);
  });

  test('to unlink the replaced file is one, and the next run does it', async (context) => {
    const { top, injected, state, one } = siteWith('echo secret >key');
    const fields = { path: 'key', contents: 'new' };
    const result = injected(context, 'unlinkat:error=EIO:when=2+', 'file', fields);
    expect(result).toMatchObject({ status: 'failed', changes: [{ field: 'contents' }] });
    await one(state('file', fields));
    expect([namesIn(top), read(`${top}/key`)]).toEqual(['key', 'new']);
  });

  test.for([2, 149])('at unlink %i of a tree says how many are gone', (nth, context) => {
    const { top, injected } = siteWith(TREE);
    const fault = `unlinkat:error=EIO:when=${nth}`;
    const { changes } = injected(context, fault, 'absent', { path: 'd', recursive: true });
    expect(fs.readdirSync(`${top}/d`)).toHaveLength(201 - nth);
    expect(changes).toEqual([{ field: 'contents', from: '200 entries', to: `${nth - 1} removed` }]);
  });

  test('by an abort in a tree says that a part is gone', async () => {
    const { top, one, state } = siteWith('mkdir d; seq -f d/%g 5000 | xargs touch');
    const abort = new AbortController();
    // It blocks the event loop, so the removal's reply can't come before the abort.
    const abortOnceBegun = () => {
      const end = Date.now() + 60_000;
      while (fs.readdirSync(`${top}/d`).length === 5000 && Date.now() < end);
      abort.abort();
    };
    const onCall = ({ name, outcome }) => {
      // By then the call has been handed to its thread.
      if (name === 'emptyDirectory' && !outcome)
        queueMicrotask(() => process.nextTick(abortOnceBegun));
    };
    subscribe('hoststate:syscall', onCall);
    onTestFinished(() => unsubscribe('hoststate:syscall', onCall));
    const result = await one(state('absent', { path: 'd', recursive: true }), {
      signal: abort.signal,
    });
    expect(result).toMatchObject({
      error: { code: 'ERR_ABORTED' },
      changes: [{ to: 'removed in part' }],
    });
  });

  test.for([
    ['/chmod:error=EIO', 'file', { path: 'f', user: 7, mode: 0o600 }, { field: 'user', to: 7 }],
    [
      'ftruncate:error=EIO',
      'file',
      { path: 'f', contents: 'x', inPlace: true },
      { field: 'contents' },
    ],
    ['fsync:error=EIO', 'file', { path: 'a/b/f', parents: true }, { field: 'parents' }],
    [
      'symlinkat:error=EIO',
      'symlink',
      { path: 'a/l', target: 'x', parents: true },
      { field: 'parents' },
    ],
    [
      '/chmod:error=EIO:when=51',
      'directory',
      { path: 'd', mode: 0o755, recurse: { mode: true } },
      { to: '50 changed' },
    ],
  ])('by %s in %s %j lists what was done', ([fault, kind, fields, change], context) => {
    needsRealRoot(context);
    const { injected } = siteWith(`${TREE}; chmod 755 d; echo old >f`);
    expect(injected(context, fault, kind, fields)).toMatchObject({
      status: 'failed',
      changes: [change],
    });
  });

  test('to make a parent leaves none of them', (context) => {
    const { top, injected } = siteWith(':');
    const result = injected(context, 'mkdirat:error=EIO:when=2', 'directory', {
      path: 'a/b/c',
      parents: true,
    });
    expect([result.status, result.changes, namesIn(top)]).toEqual(['failed', [], '']);
  });

  test('to unmount a tree lists the submounts that are gone', async () => {
    const { top, one } = siteWith(
      'mkdir m; mount -n -t tmpfs t m; mkdir m/in; mount -n -t tmpfs t m/in',
    );
    await holdOpen(`${top}/m/f`);
    const { error, changes } = await one(
      unmounted({ target: `${top}/m`, recursive: true, force: true }),
    );
    expect([error.code, sh('findmnt -rnRo TARGET "$1/m"', top)]).toEqual(['EBUSY', `${top}/m\n`]);
    expect(changes).toContainEqual({ field: `mounted of ${top}/m/in`, from: true, to: false });
  });

  test('is foreseen for inPlace on a full btrfs', async (context) => {
    const { top, image, one, state } = siteWith(':');
    const fill = 'head -c 8M /dev/zero >f; sync f; cat /dev/zero >rest || sync -f f';
    sh(`mount -n -o loop "$2" "$1"; cd "$1"; ${fill}`, top, image(context, 'btrfs'));
    const contents = Buffer.alloc(8 << 20, 1);
    const { error, changes } = await one(state('file', { path: 'f', contents, inPlace: true }));
    expect([error.code, changes]).toEqual(['ENOSPC', []]);
    expect([error.message, fs.readFileSync(`${top}/f`).includes(1)]).toEqual([
      expect.stringContaining('untouched'),
      false,
    ]);
  });
});

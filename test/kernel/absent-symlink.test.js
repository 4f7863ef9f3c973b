import fs from 'node:fs';
import { absent, directory, file, keep, symlink, unmounted } from 'hoststate';
import { describe, expect, onTestFinished, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { needsRealRoot, sh } from '../beds/kernel.js';
import { holdOpen, site } from '../beds/mounts.js';

const namesIn = (path) => sh('find "$1" -mindepth 1 -printf "%P\\n" | sort | xargs', path).trim();
const exists = (path) => !!fs.lstatSync(path, { throwIfNoEntry: false });

function siteWith(script) {
  const place = site();
  const top = place.dir('top');
  sh(`cd "$1"; ${script}`, top);
  const statuses = async (state) => {
    const ends = [];
    for (const dryRun of [true, false, false]) ends.push(await place.one(state, { dryRun }));
    return ends.map(({ status, error }) => error?.code ?? status).join();
  };
  async function keeping(...states) {
    const quiet = { probeIntervalMs: Infinity, fullPassMs: Infinity, flapLimit: Infinity };
    const keeper = await keep(states, { runDir: `${place.root}/run`, ...quiet });
    onTestFinished(() => keeper.close());
    return keeper;
  }
  return { ...place, top, path: `${top}/x`, statuses, keeping };
}

const CONVERGES = 'would-change,changed,unchanged';

describe('absent', () => {
  test.for([
    ': >x',
    'mkdir x',
    'mkfifo x',
    'ln -s kept x',
    'ln -s nowhere x',
    'mkdir -p x/a/b; : >x/a/f; ln -s ../../kept x/a/link; ln kept/f x/hard',
  ])('removes what `%s` made, and nothing else', async (script) => {
    const { top, path, statuses } = siteWith(`mkdir kept; : >kept/f; ${script}`);
    expect(await statuses(absent({ path, recursive: script.includes(';') }))).toBe(CONVERGES);
    expect(namesIn(top)).toBe('kept kept/f');
  });

  test.for([
    ['mkdir x; : >x/f', false, 'ENOTEMPTY'],
    ['mkdir x; mount -n -t tmpfs t x; : >x/f', true, 'ERR_MOUNT_CONFLICT'],
    ['mkdir -p x/a/m b; : >x/f; : >b/f; mount -n --bind b x/a/m', true, 'ERR_MOUNT_CONFLICT'],
    [': >x; : >b; mount -n --bind b x', true, 'ERR_MOUNT_CONFLICT'],
  ])('leaves all of `%s`', async ([script, recursive, code]) => {
    const { top, path, statuses } = siteWith(script);
    const before = namesIn(top);
    expect(await statuses(absent({ path, recursive }))).toBe([code, code, code].join());
    expect(namesIn(top)).toBe(before);
  });

  test('comes after the unmount of its path, and holds below a file', async () => {
    const { path, run, one, fstab } = siteWith('mkdir x; mount -n -t tmpfs t x');
    expect((await run([absent({ path }), unmounted({ target: path })])).ok).toBe(true);
    expect([exists(path), (await one(absent({ path: `${fstab}/x` }))).status]).toEqual([
      false,
      'unchanged',
    ]);
  });

  test.for(['/', '//', '/.', '/mnt/..', '/mnt/../'])('%s is refused', (path) => {
    expect(() => absent({ path, recursive: true })).toThrow(/path can't/);
  });

  test('a file that is being written stays', async () => {
    const { path, one } = siteWith(': >x');
    await holdOpen(path);
    const { error } = await one(absent({ path, timeoutMs: 3000 }));
    expect([error.code, exists(path)]).toEqual([expect.stringMatching(/EBUSY|ERR_TIMEOUT/), true]);
  });

  test("another user's symlink on the way redirects nothing", async (context) => {
    needsRealRoot(context);
    const { top, one } = siteWith('mkdir real; : >real/f; ln -s real x; chown -h 1000 x');
    expect((await one(absent({ path: `${top}/x/f` }))).error.code).toBe('ERR_UNSAFE_SYMLINK');
    expect([(await one(absent({ path: `${top}/x` }))).status, namesIn(top)]).toEqual([
      'changed',
      'real real/f',
    ]);
  });

  test('keep removes whatever gets the name', async () => {
    const { top, keeping } = siteWith(':');
    const path = `${top}/d/x`;
    await keeping(absent({ path, recursive: true }));
    for (const make of ['mkdir d; : >d/x', 'ln -s nowhere d/x', 'mkdir -p t/a; mv t d/x']) {
      sh(`cd "$1"; ${make}`, top);
      await soon(() => exists(path)).toBe(false);
    }
  });

  test('keep does not remove what it keeps something in, not even at its start', async () => {
    const { path, keeping } = siteWith('mkdir x; : >x/data');
    const inner = file({ path: `${path}/f`, parents: true });
    const keeper = await keeping(absent({ path, recursive: true }), inner);
    expect(keeper.report.results[0].error.message).toContain('keeps something in it');
    expect(exists(`${path}/data`)).toBe(true);
  });
});

describe('symlink', () => {
  test.for([
    [':', {}],
    ['ln -s other x', {}],
    ['mkdir d; ln -s d x', {}],
    ['echo >x', { replace: true }],
    ['mkdir x', { replace: true }],
    ['rmdir "$PWD"', { parents: true }],
  ])('is made after `%s`', async ([script, more]) => {
    const { top, path, statuses } = siteWith(script);
    expect(await statuses(symlink({ path, target: '../a b//', ...more }))).toBe(CONVERGES);
    expect([sh('readlink "$1"', path), namesIn(top)]).toEqual([
      '../a b//\n',
      expect.stringMatching(/^(d )?x$/),
    ]);
  });

  test.for([
    ['echo >x', false],
    ['mkdir x; : >x/f', true],
  ])('leaves `%s` in its way', async ([script, replace]) => {
    const { path, statuses } = siteWith(script);
    expect(await statuses(symlink({ path, target: 'a', replace }))).toBe('EEXIST,EEXIST,EEXIST');
  });

  test('gets its owner, and leaves that of what it leads to', async (context) => {
    needsRealRoot(context);
    const { top, path, statuses } = siteWith(': >f; ln -s f x');
    expect(await statuses(symlink({ path, target: 'f', user: 7, group: 8 }))).toBe(CONVERGES);
    expect(sh('stat -c %u:%g "$1"/{x,f}', top)).toBe('7:8\n0:0\n');
  });

  test('contradicts a directory, and keep brings it back', async () => {
    const { top, path, run, keeping } = siteWith(':');
    const state = symlink({ path, target: 'nowhere' });
    await expect(run([state, directory({ path })])).rejects.toThrow(/contradict/);
    await keeping(state);
    for (const sabotage of ['rm x', 'ln -s other y; mv -T y x', 'mv x y']) {
      sh(`cd "$1"; ${sabotage}`, top);
      await soon(() => sh('readlink "$1" || true', path)).toBe('nowhere\n');
    }
  });
});

test.for(['new', 'lock'])(
  'a new link takes away the .hoststate-%s of a killed run',
  async (end) => {
    const { root, one } = site();
    fs.mkdirSync(`${root}/d`);
    fs.writeFileSync(`${root}/d/.l.hoststate-${end}`, '');
    expect((await one(symlink({ path: `${root}/d/l`, target: 'x' }))).status).toBe('changed');
    expect(fs.readdirSync(`${root}/d`)).toEqual(['l']);
  },
);

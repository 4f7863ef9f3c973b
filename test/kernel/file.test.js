// The file state, on a real filesystem.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { apply, directory, file, keep, validate } from 'hoststate';
import { expect, onTestFinished, test } from 'vitest';
import { needsRealRoot, scratch, sh } from '../beds/kernel.js';
import { background, site } from '../beds/mounts.js';

const STRANGER = 4321;
const run = async (fields, options) => (await apply([file(fields)], options)).results[0];
const read = (path) => fs.readFileSync(path, 'utf8');
const look = (path) => {
  const { mode, uid, gid } = fs.statSync(path);
  return `${(mode & 0o7777).toString(8)} ${uid}:${gid}`;
};

test('it creates, then changes nothing, then mends with a diff', async () => {
  const path = `${scratch()}/a`;
  const fields = { path, contents: 'one\ntwo\n', mode: 0o664 };
  expect((await run(fields, { dryRun: true })).status).toBe('would-change');
  expect(fs.existsSync(path)).toBe(false);
  expect((await run(fields)).status).toBe('changed');
  const made = fs.statSync(path, { bigint: true });
  expect(await run(fields)).toMatchObject({ status: 'unchanged', changes: [] });
  expect(fs.statSync(path, { bigint: true })).toMatchObject({
    ino: made.ino,
    ctimeNs: made.ctimeNs,
  });

  fs.writeFileSync(path, 'one\ntoo\n');
  fs.chmodSync(path, 0o604);
  expect((await run(fields)).changes).toEqual([
    {
      field: 'contents',
      from: '8 bytes',
      to: '8 bytes',
      diff: '@@ -1,2 +1,2 @@\n one\n-too\n+two\n',
    },
    { field: 'mode', from: '0604', to: '0664' },
  ]);
  expect([read(path), look(path)]).toEqual(['one\ntwo\n', '664 0:0']);
});

test('whoever has the old file open keeps it whole, and what is not managed is kept', async (context) => {
  needsRealRoot(context);
  const root = scratch();
  const path = `${root}/a`;
  fs.writeFileSync(path, 'old', { mode: 0o604 });
  fs.chownSync(path, 7, 8);
  const reader = fs.openSync(path);
  await run({ path, contents: 'new' });
  expect([read(reader), read(path), look(path), fs.readdirSync(root)]).toEqual([
    'old',
    'new',
    '604 7:8',
    ['a'],
  ]);
  fs.closeSync(reader);
});

test('a full disk leaves the old file and no litter', async () => {
  const root = scratch('size=64k');
  fs.writeFileSync(`${root}/a`, 'old');
  expect((await run({ path: `${root}/a`, contents: 'x'.repeat(100_000) })).error.code).toBe(
    'ENOSPC',
  );
  expect([read(`${root}/a`), fs.readdirSync(root)]).toEqual(['old', ['a']]);
});

test('no diff for what is hidden, binary or large', async () => {
  const path = `${scratch()}/a`;
  const change = async (fields) => (await run({ path, ...fields })).changes.at(-1);
  expect(await change({ contents: 'hush', showChanges: false })).toEqual({
    field: 'contents',
    from: '(hidden)',
    to: '(hidden)',
  });
  expect(await change({ contents: Uint8Array.of(0, 255) })).toEqual({
    field: 'contents',
    from: '4 bytes',
    to: '2 bytes',
  });
  fs.truncateSync(path, 2 ** 30);
  expect(await change({ contents: 'a' })).toEqual({
    field: 'contents',
    from: '1073741824 bytes',
    to: '1 byte',
  });
});

test('without contents, or with replace or create off, what is there stays', async () => {
  const path = `${scratch()}/a`;
  expect((await run({ path, contents: 'x', create: false })).status).toBe('unchanged');
  expect([(await run({ path })).status, read(path)]).toEqual(['changed', '']);
  fs.writeFileSync(path, 'theirs');
  await run({ path, mode: 0o600 });
  expect((await run({ path, contents: 'ours', replace: false })).status).toBe('unchanged');
  expect([read(path), look(path)]).toEqual(['theirs', '600 0:0']);
});

test('parents are made only when asked for', async (context) => {
  needsRealRoot(context);
  const root = scratch();
  const path = `${root}/x/y/a`;
  expect((await run({ path })).error.code).toBe('ENOENT');
  await run({
    path,
    user: 7,
    mode: 0o4700,
    parents: true,
    parentsMode: 0o710,
    parentsInherit: true,
  });
  expect([look(`${root}/x`), look(`${root}/x/y`), look(path)]).toEqual([
    '710 7:0',
    '710 7:0',
    '4700 7:0',
  ]);
});

test('a source and a parent may come from earlier states, also in a dry run', async () => {
  const root = scratch();
  const states = [
    file({ path: `${root}/d/copy`, source: `${root}/original` }),
    file({ path: `${root}/original`, contents: 'x' }),
    directory({ path: `${root}/d` }),
  ];
  const statuses = async (options) =>
    (await apply(states, options)).results.map(({ status }) => status);
  expect(await statuses({ dryRun: true })).toEqual(Array(3).fill('would-change'));
  expect(await statuses()).toEqual(Array(3).fill('changed'));
  expect(read(`${root}/d/copy`)).toBe('x');
  expect((await run({ path: `${root}/b`, source: `${root}/gone` })).error.message).toMatch(
    /its source .* does not exist/,
  );
});

test('a directory, a FIFO or a mount in the way is left there', async () => {
  const root = scratch();
  sh('cd "$1"; mkdir directory; mkfifo fifo; touch real bound; mount -n --bind real bound', root);
  const messages = [];
  for (const name of ['directory', 'fifo', 'bound']) {
    messages.push((await run({ path: `${root}/${name}`, contents: 'x' })).error.message);
  }
  expect(messages.join('\n')).toMatch(/is a directory.*\n.*is a FIFO.*\n.*it is a mount point/);
});

test('two states that give one path different contents are refused, without citing them', () => {
  const states = (second) =>
    ['hush', second].map((contents, id) => file({ id: `${id}`, path: '/a', contents }));
  validate(states('hush'));
  expect(() => validate(states('other'))).toThrow(
    /contents is text \w+ in one and text \w+ in the other/,
  );
});

test('keep repairs an edit, a chmod and a removal, and follows the source', async () => {
  const root = scratch();
  fs.writeFileSync(`${root}/source`, 'one');
  fs.symlinkSync('real', `${root}/link`);
  const keeper = await keep([
    file({ path: `${root}/link`, source: `${root}/source`, mode: 0o640 }),
  ]);
  onTestFinished(() => keeper.close());
  const path = `${root}/real`;
  for (const [sabotage, contents] of [
    [() => fs.writeFileSync(path, 'edited'), 'one'],
    [() => fs.chmodSync(path, 0o600), 'one'],
    [() => fs.unlinkSync(path), 'one'],
    [() => fs.writeFileSync(`${root}/source`, 'two'), 'two'],
  ]) {
    sabotage();
    await expect
      .poll(() => `${read(path)} ${look(path)}`, { timeout: 30_000 })
      .toBe(`${contents} 640 0:0`);
  }
});

test("root's symlink is written through, and a stranger's is refused", async (context) => {
  needsRealRoot(context);
  const root = scratch();
  fs.writeFileSync(`${root}/real`, 'old');
  fs.symlinkSync('real', `${root}/link`);
  await run({ path: `${root}/link`, contents: 'new' });
  expect([read(`${root}/real`), fs.readlinkSync(`${root}/link`)]).toEqual(['new', 'real']);

  fs.lchownSync(`${root}/link`, STRANGER, STRANGER);
  for (const fields of [
    { path: `${root}/link`, contents: 'x' },
    { path: `${root}/copy`, source: `${root}/link` },
  ]) {
    expect((await run(fields)).error.code).toBe('ERR_UNSAFE_SYMLINK');
  }
  expect([read(`${root}/real`), fs.existsSync(`${root}/copy`)]).toEqual(['new', false]);
});

test('a stranger who keeps swapping the file and its parent for symlinks redirects nothing', async (context) => {
  needsRealRoot(context);
  const root = scratch();
  sh(
    'cd "$1"; mkdir -m 700 vault; printf precious > vault/conf; chmod 600 vault/conf; mkdir -p home/d; chown -R "$2" home',
    root,
    `${STRANGER}`,
  );
  const racer = `
    const fs = require('node:fs');
    process.setuid(${STRANGER});
    const attempt = (work) => { try { work(); } catch {} };
    console.log('racing');
    for (;;) {
      attempt(() => { fs.symlinkSync('../../vault/conf', 'd/link'); fs.renameSync('d/link', 'd/conf'); });
      attempt(() => { fs.writeFileSync('d/own', 'same'); fs.renameSync('d/own', 'd/conf'); });
      attempt(() => { fs.renameSync('d', 'away'); fs.symlinkSync('../vault', 'd'); });
      attempt(() => { fs.unlinkSync('d'); fs.renameSync('away', 'd'); });
    }`;
  const child = spawn(process.execPath, ['-e', racer], { cwd: `${root}/home` });
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await once(child, 'exit');
  });
  await once(child.stdout, 'data');

  const seen = { refused: 0, acted: 0 };
  for (let turn = 0; turn < 500 || seen.refused < 20 || seen.acted < 20; turn++) {
    const contents = turn % 2 ? 'same' : 'other';
    const result = await run({
      path: `${root}/home/d/conf`,
      contents,
      mode: 0o666,
      user: STRANGER,
    });
    expect(JSON.stringify(result)).not.toContain('precious');
    if (result.error?.code === 'ERR_UNSAFE_SYMLINK') seen.refused++;
    if (result.changes.length > 0) seen.acted++;
  }
  expect([
    read(`${root}/vault/conf`),
    look(`${root}/vault/conf`),
    fs.readdirSync(`${root}/vault`),
  ]).toEqual(['precious', '600 0:0', ['conf']]);
});

test.for([false, true])(
  'a kernel parameter is left to sysctl, with inPlace %s',
  async (inPlace) => {
    const path = '/proc/sys/net/ipv4/ip_default_ttl';
    const before = read(path);
    for (const dryRun of [true, false]) {
      const { error } = await run({ path, contents: '33\n', inPlace }, { dryRun });
      expect([error.message, read(path)]).toEqual([expect.stringContaining('use sysctl'), before]);
    }
  },
);

test('another file of /proc names inPlace, which works', async () => {
  const fields = {
    path: `/proc/${(await background('sh', ['-c', 'echo; read _'])).pid}/oom_score_adj`,
    contents: '900\n',
  };
  expect((await run(fields)).error.message).toContain('set inPlace');
  expect([(await run({ ...fields, inPlace: true })).status, read(fields.path)]).toEqual([
    'changed',
    '900\n',
  ]);
});

test.for([
  ['ext4', '+AdS'],
  ['xfs', '+Ad'],
  ['btrfs', '+dC'],
])(
  'a replaced file on %s keeps chattr %s, and gets none from its directory',
  async ([fstype, flags], context) => {
    const { dir, image } = site();
    const top = dir('disk');
    const prepare = `touch f plain; chattr ${flags} f; echo old | tee f plain; chattr +A .`;
    sh(`mount -n -o loop "$2" "$1"; cd "$1"; ${prepare}`, top, image(context, fstype));
    const before = sh('lsattr "$1"/{f,plain}', top);
    for (const name of ['f', 'plain'])
      expect((await run({ path: `${top}/${name}`, contents: 'new' })).status).toBe('changed');
    expect(sh('lsattr "$1"/{f,plain}', top)).toBe(before);
  },
);

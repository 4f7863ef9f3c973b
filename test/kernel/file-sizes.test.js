// Large files, deep paths and long fstabs; and writing in place.
import * as fs from 'node:fs';
import { directory, file, unmounted } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { expect, test } from 'vitest';
import { sh } from '../beds/kernel.js';
import { background, holdOpen, runScript, site } from '../beds/mounts.js';

const MIB = 2 ** 20;

test.for([MIB - 1, MIB, MIB + 1, 3 * MIB])('the last of %i bytes counts', async (size) => {
  const { root, one } = site();
  const [path, source] = [`${root}/f`, `${root}/source`];
  const contents = Buffer.alloc(size, 'hoststate');
  fs.writeFileSync(source, contents);
  for (const fields of [{ contents }, { source }]) {
    fs.writeFileSync(path, Buffer.from(contents).fill(0, size - 1));
    expect((await one(file({ path, ...fields }))).status).toBe('changed');
    sh('cmp "$1" "$2"', path, source);
    expect((await one(file({ path, ...fields }))).status).toBe('unchanged');
  }
});

test('a source may be a file of /proc', async () => {
  const { root, one } = site();
  await one(file({ path: `${root}/f`, source: '/proc/version' }));
  expect(sh('cat "$1/f"', root)).toBe(sh('cat /proc/version'));
});

test('a source may be of any size and on any filesystem, but for a write in place', async () => {
  const { root, one } = site();
  const other = site().root;
  sh('truncate -s 65M "$1/large"; echo end >>"$1/large"; echo old >"$1/f"', root);
  const source = `${root}/large`;
  const { error } = await one(file({ path: `${root}/f`, source, inPlace: true }));
  expect([error.code, sh('cat "$1/f"', root)]).toEqual(['EFBIG', 'old\n']);
  for (const path of [`${root}/f`, `${other}/f`]) {
    expect((await one(file({ path, source }))).status).toBe('changed');
    sh('cmp "$1" "$2"', path, source);
    expect((await one(file({ path, source }))).status).toBe('unchanged');
  }
});

test('a large source that does not fit leaves the old file, and no draft', async () => {
  const { root, one } = site('size=1m');
  const source = `${site().root}/large`;
  fs.writeFileSync(source, Buffer.alloc(3 * MIB, 'x'));
  fs.writeFileSync(`${root}/f`, 'old');
  const before = fs.readdirSync(root);
  expect((await one(file({ path: `${root}/f`, source }))).error.code).toBe('ENOSPC');
  expect([fs.readdirSync(root), fs.readFileSync(`${root}/f`, 'utf8')]).toEqual([before, 'old']);
});

test('a large source that keeps being rewritten is never copied half way', async () => {
  const { root, one } = site();
  const [path, source] = [`${root}/f`, `${root}/source`];
  const size = 8 * MIB;
  const rewrite = `
    for (let round = 0; ; round++) {
      fs.writeFileSync('${source}', Buffer.alloc(${size}, round), { flag: round ? 'r+' : 'w' });
      fs.writeSync(1, '.');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, (round % 20) * 10);
    }`;
  await background(process.execPath, ['--eval', rewrite]);
  for (let copies = 0; copies < 5; ) {
    await one(file({ path, source, timeoutMs: 1000 }));
    if (!fs.existsSync(path)) continue;
    const copy = fs.readFileSync(path);
    expect(copy.equals(Buffer.alloc(size, copy[0]))).toBe(true);
    fs.rmSync(path);
    copies++;
  }
});

test('large sources are not all in memory at once', () => {
  const { root } = site();
  sh('truncate -s 32M "$1/source"', root);
  const [ok, grownMib] = runScript(`
    const before = process.resourceUsage().maxRSS;
    const copy = (name) => h.file({ path: '${root}/' + name, source: '${root}/source' });
    const { ok } = await h.apply([...'abcdefgh'].map(copy), { timeoutMs: 120000 });
    console.log(JSON.stringify([ok, (process.resourceUsage().maxRSS - before) / 1024]));`);
  expect(ok).toBe(true);
  // A sanitizer holds on to what is freed.
  if (!process.env.HOSTSTATE_SANITIZED_NODE) expect(grownMib).toBeLessThan(8 * 32 * 1.5);
});

test('parents makes 2,000 levels', async () => {
  const { root, one } = site();
  const path = root + '/a'.repeat(2000);
  const state = directory({ path, mode: 0o750, parents: true, parentsInherit: true });
  expect((await one(state)).status).toBe('changed');
  expect(sh('find "$1/a" -perm 750 -printf . | wc -c', root).trim()).toBe('2000');
});

test('20,000 lines for one mount point go, and the others stay', async () => {
  const { root, one, fstab, readFstab } = site();
  fs.writeFileSync(fstab, `tmpfs ${root}/t tmpfs\n# stays\n`.repeat(20_000));
  expect((await one(unmounted({ target: `${root}/t`, persist: true }))).status).toBe('changed');
  expect(readFstab() === '# stays\n'.repeat(20_000)).toBe(true);
});

test('inPlace writes a file that is a mount point, and creates a missing one', async () => {
  const { root, one } = site();
  sh('cd "$1"; echo a long old text >real; touch bound; mount --bind real bound', root);
  for (const name of ['bound', 'new']) {
    const state = file({ path: `${root}/${name}`, contents: 'short', mode: 0o4750, inPlace: true });
    expect([(await one(state)).status, (await one(state)).status]).toEqual([
      'changed',
      'unchanged',
    ]);
  }
  expect(sh('cd "$1"; cat real new; stat -c " %a" real', root)).toBe('shortshort 4750\n');
});

test('inPlace on a full disk leaves the old contents', async () => {
  const { root, one } = site('size=64k');
  fs.writeFileSync(`${root}/f`, 'old');
  const { error } = await one(
    file({ path: `${root}/f`, contents: 'x'.repeat(MIB), inPlace: true }),
  );
  expect([error.code, fs.readFileSync(`${root}/f`, 'utf8')]).toEqual(['ENOSPC', 'old']);
  expect(error.message).toContain('old contents are untouched');
});

test('a bind-mounted file names inPlace, which still leaves it to a writer', async () => {
  const { root, one } = site();
  sh('cd "$1"; echo old >real; touch hosts; mount --bind real hosts', root);
  const state = (more) => file({ path: `${root}/hosts`, contents: 'new\n', ...more });
  expect((await one(state())).error).toMatchObject({
    code: 'EBUSY',
    message: expect.stringContaining('set inPlace'),
  });
  const writer = await holdOpen(`${root}/real`);
  const { error } = await one(state({ inPlace: true, timeoutMs: 500 }));
  expect([error.code, sh('cat "$1/real"', root)]).toEqual([
    expect.stringMatching(/^(EBUSY|ERR_TIMEOUT)$/),
    'old\n',
  ]);
  await writer.stop();
  expect((await one(state({ inPlace: true }))).status).toBe('changed');
  expect(sh('cat "$1/real"', root)).toBe('new\n');
});

test('in_place does the same in a Salt file', async () => {
  const { root, run } = site();
  sh('cd "$1"; echo old >real; touch hosts; mount --bind real hosts', root);
  const sls = `${root}/hosts:\n  file.managed:\n    - contents: new\n    - in_place: True\n`;
  fs.writeFileSync(`${root}/hosts.sls`, sls);
  expect((await run(await loadStates(`${root}/hosts.sls`))).ok).toBe(true);
  expect(sh('cat "$1/real"', root)).toBe('new\n');
});

import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { mounted, unmounted } from 'hoststate';
import { findMount, parseFstab } from 'hoststate/mount';
import { expect, test } from 'vitest';
import { needsPrograms, needsRealRoot, sh } from '../beds/kernel.js';
import { background, scriptArgs, site } from '../beds/mounts.js';

const persisted = (target, fields) =>
  mounted({ target, source: 'tmpfs', fstype: 'tmpfs', persist: true, ...fields });

test('every other byte, the owner, the mode and a symlink are kept', async (context) => {
  needsRealRoot(context);
  const { root, dir, one, fstab } = site();
  const around = (line) =>
    Buffer.from(
      `# caf\xe9\r\n\n  UUID=1\t/  ext4  defaults\t1 1\nbroken\n${line}  # ours\r\n/a /b c`,
      'latin1',
    );
  writeFileSync(fstab, around(`tmpfs\t${dir('t')}/ tmpfs size=1m 1 2`));
  chownSync(fstab, 7, 8);
  chmodSync(fstab, 0o640);
  symlinkSync('fstab', `${root}/link`);
  await one(persisted(dir('t'), { options: 'size=2m', fstab: `${root}/link` }));
  expect(readFileSync(fstab)).toEqual(around(`tmpfs ${dir('t')} tmpfs size=2m 1 2`));
  expect(statSync(fstab)).toMatchObject({ uid: 7, gid: 8, mode: 0o100640 });
  expect(lstatSync(`${root}/link`).isSymbolicLink()).toBe(true);
  expect(readdirSync(root).sort()).toEqual(['fstab', 'link', 't']);
});

test('a line that means the same is left alone', async () => {
  const { dir, one, fstab, readFstab } = site();
  const line = `tmpfs  ${dir('t')}/  tmpfs  rw,nofail,noexec,size=65536k\n`;
  writeFileSync(fstab, line);
  await one(persisted(dir('t'), { options: 'defaults,size=64m,noexec,nofail' }));
  expect(readFstab()).toBe(line);
});

test('a new line goes before those that lie below it', async () => {
  const { dir, one, fstab, readFstab } = site();
  writeFileSync(fstab, `a /other tmpfs\nb ${dir('t')}/below tmpfs`);
  await one(persisted(dir('t')));
  expect(parseFstab(readFstab()).entries.map(({ source }) => source)).toEqual(['a', 'tmpfs', 'b']);
});

test('an edit warns of lines that mount(8) ignores, and refuses a file of lone returns', async () => {
  const { dir, one, fstab, readFstab } = site();
  writeFileSync(fstab, '# mounts\nbroken\n');
  expect((await one(persisted(dir('t')))).warnings).toEqual([
    `mount(8) ignores line 2 of ${fstab}: it needs at least a source, a mount point and a type`,
  ]);
  const oldMac = '# mounts\rtmpfs /tmp tmpfs defaults 0 0\r';
  writeFileSync(fstab, oldMac);
  expect((await one(persisted(dir('u')))).error.code).toBe('ERR_BAD_FSTAB');
  expect([readFstab(), await findMount(dir('u'))]).toEqual([oldMac, undefined]);
});

test('text stays text', async () => {
  const { dir, one, readFstab } = site();
  const fields = { source: '#a\n/dev/sda / ext4', options: ['x-note=a b\n\\040'] };
  const state = persisted(dir('t\n#'), fields);
  await one(state);
  expect(parseFstab(readFstab())).toMatchObject({
    entries: [{ ...fields, target: dir('t\n#') }],
    problems: [],
  });
  expect((await one(state)).status).toBe('unchanged');
  await one(unmounted({ target: dir('t\n#'), persist: true }));
  expect(readFstab()).toBe('');
});

test.for([
  ['a full disk', 'head -c 1M /dev/zero >"$1/filler" || true', 'ENOSPC'],
  ['a read-only directory', 'mount -o remount,ro "$1"', 'EROFS'],
  ['a file that is a mount point', 'mount --bind "$1/fstab" "$1/fstab"', 'EBUSY'],
])('%s loses nothing and says so', async ([, sabotage, code]) => {
  const etc = site('size=64k');
  writeFileSync(etc.fstab, '# precious\n');
  sh(sabotage, etc.root);
  const { dir, one } = site();
  const result = await one(persisted(dir('t'), { fstab: etc.fstab }));
  expect(result).toMatchObject({
    status: 'failed',
    changes: [{ field: 'mounted' }],
    error: { code },
  });
  expect(result.error.message).toMatch(new RegExp(`could not write ${etc.fstab}.*as it was`));
  expect(etc.readFstab()).toBe('# precious\n');
  expect(readdirSync(etc.root).filter((name) => name !== 'filler')).toEqual(['fstab']);
});

test('a UTF-16 fstab is refused before anything is mounted', async () => {
  const { dir, one, fstab } = site();
  writeFileSync(fstab, '\ufeffa /b c\n', 'utf16le');
  expect((await one(persisted(dir('t')))).error.message).toContain('UTF-16');
  expect(await findMount(dir('t'))).toBeUndefined();
});

const persistScript = (fstab, target) =>
  `await h.apply([h.mounted({ target: ${target}, source: 'tmpfs', fstype: 'tmpfs', persist: true, createTarget: true })], { fstab: '${fstab}' })`;

test('kill -9 at each step of an edit leaves the old file or the new, and no obstacle', async (context) => {
  needsPrograms(context, 'strace');
  const { root, dir, one, fstab, readFstab } = site();
  const old = '# a comment that must survive\n'.repeat(5000);
  const edited = `${old}tmpfs ${dir('t')} tmpfs defaults 0 0\n`;
  const [lock, draft] = ['lock', 'new'].map((suffix) => `${root}/.fstab.hoststate-${suffix}`);
  const moments = [
    [old, 'flock', '-P', lock],
    [old, 'write', '-P', draft],
    [old, '/^f?chmod'],
    [old, 'fsync', '-P', draft],
    [old, '/^rename'],
    [edited, 'fsync', '-P', root],
  ];
  for (const [expected, syscall, ...filter] of moments) {
    writeFileSync(fstab, old);
    const strace = ['-f', '-o', '/dev/null', ...filter, `--inject=${syscall}:signal=KILL`];
    const { signal } = spawnSync('strace', [
      ...strace,
      process.execPath,
      ...scriptArgs(persistScript(fstab, `'${dir('t')}'`)),
    ]);
    expect([syscall, signal, readFstab() === expected]).toEqual([syscall, 'SIGKILL', true]);
  }
  writeFileSync(fstab, old);
  expect((await one(persisted(dir('t')))).status).toBe('changed');
  expect([readFstab() === edited, readdirSync(root).sort()]).toEqual([true, ['fstab', 't']]);
});

test('processes that edit at once lose no line', async () => {
  const { root, fstab, readFstab } = site();
  const writer = (name) =>
    background(
      process.execPath,
      scriptArgs(`
      console.log('ready'); await new Promise((go) => process.stdin.on('end', go).resume());
      for (let i = 0; i < 60; i++) if (!(${persistScript(fstab, `'${root}/${name}' + i`)}).ok) process.exit(1);`),
    );
  const writers = await Promise.all(['a', 'b', 'c'].map(writer));
  const exits = writers.map((child) => once(child, 'exit'));
  for (const child of writers) child.stdin.end();
  expect((await Promise.all(exits)).map(([status]) => status)).toEqual([0, 0, 0]);
  const targets = parseFstab(readFstab()).entries.map(({ target }) => target);
  expect([targets.length, new Set(targets).size]).toEqual([180, 180]);
});

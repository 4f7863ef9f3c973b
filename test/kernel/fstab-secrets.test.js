// No password goes into fstab. The guest's CIFS tests show that these lines mount.
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { keep, mounted, unmounted } from 'hoststate';
import { parseFstab } from 'hoststate/mount';
import { loadStates } from 'hoststate/sls';
import { expect, onTestFinished, test, vi } from 'vitest';
import { mountsAt, site } from '../beds/mounts.js';

/** A site with one line, which Salt's `mount.fstab_present` writes and does not mount. */
function lineSite() {
  const place = site();
  const target = place.dir('t');
  const states = (options, fstype = 'cifs', source = '//nas/share') => {
    const fields = [
      { name: source },
      { fs_file: target },
      { fs_vfstype: fstype },
      { fs_mntops: options },
      { mount: false },
    ];
    writeFileSync(
      `${place.root}/a.json`,
      JSON.stringify({ line: { 'mount.fstab_present': fields } }),
    );
    return loadStates(`${place.root}/a.json`);
  };
  const options = () => parseFstab(place.readFstab()).entries[0].options;
  return {
    ...place,
    target,
    states,
    options,
    write: async (...line) => place.one((await states(...line))[0]),
    file: () => options().at(-1).split('=')[1],
  };
}

test.for([
  ['user=ann,password=hunter2', 'username=ann\npassword=hunter2\n'],
  ['username=ann%hunter2', 'username=ann\npassword=hunter2\n'],
  ['user=CORP/ann%hunter2', 'username=ann\ndomain=CORP\npassword=hunter2\n'],
  ['pass=hunter2,,"x,dom=CORP,user=ann', 'username=ann\ndomain=CORP\npassword=hunter2,"x\n'],
  ['user=ann,password=hunter2,password2=b', 'username=ann\npassword2=b\npassword=hunter2\n'],
])('%s goes into a file that only root reads', async ([login, contents]) => {
  const { write, options, file, states, one, fstab } = lineSite();
  const dry = await one((await states(`ro,${login}`))[0], { dryRun: true });
  expect(existsSync(`${fstab}.credentials`)).toBe(false);
  const results = [dry, await write(`ro,${login}`), await write(`ro,${login}`)];
  expect(results.map(({ status }) => status)).toEqual(['would-change', 'changed', 'unchanged']);
  expect(options()).toEqual(['ro', `credentials=${file()}`]);
  expect([readFileSync(file(), 'utf8'), statSync(file()).mode & 0o777]).toEqual([contents, 0o600]);
  expect(JSON.stringify(results)).not.toContain('hunter2');
});

test('a domain is parted from the name, since mount.cifs refuses the two in one', async () => {
  const { write, options } = lineSite();
  await write('user=CORP/ann,sec=krb5');
  expect(options()).toEqual(['sec=krb5', 'username=ann', 'domain=CORP']);
});

test("Ceph's key goes into a secretfile", async () => {
  const { write, options, file } = lineSite();
  await write('name=admin,secret=AQB==', 'ceph', 'mon:/');
  expect(options()).toEqual(['name=admin', `secretfile=${file()}`]);
  expect(readFileSync(file(), 'utf8')).toBe('AQB==\n');
});

test('the file follows the password, and goes with its line', async () => {
  const { write, file, fstab, target, one } = lineSite();
  // As the last release wrote it.
  writeFileSync(fstab, `//nas/share ${target} cifs user=ann,password=old 0 0\n`);
  expect(JSON.stringify(await write('user=ann,password=old'))).not.toContain('=old');
  const path = file();
  expect((await write('user=ann,password=new')).changes).toEqual([
    { field: 'credentials', from: 'outdated', to: path },
  ]);
  expect(readFileSync(path, 'utf8')).toContain('password=new');
  chmodSync(path, 0o644);
  await write('user=ann,password=new');
  expect(statSync(path).mode & 0o777).toBe(0o600);
  const { changes } = await one(unmounted({ target, persist: true }));
  expect(changes.at(-1)).toEqual({ field: 'credentials', from: path, to: null });
  expect(readdirSync(`${fstab}.credentials`)).toEqual([]);
});

test('a keeper puts the file back', async () => {
  const { states, file, fstab, root } = lineSite();
  const keeper = await keep(await states('user=ann,password=a'), { fstab, runDir: `${root}/run` });
  onTestFinished(() => keeper.close());
  rmSync(file());
  await vi.waitFor(() => expect(readFileSync(file(), 'utf8')).toContain('password=a'), 10_000);
});

test.for([
  ['password=hunter2', 'fuse.sshfs', 'ann@host:/'],
  ['defaults', 'davfs', 'https://ann:hunter2@host/'],
  ['credentials=/etc/mine,password=hunter2', 'cifs', '//nas/share'],
])('%s for %s from %s has no file to go to, and is refused', async (line) => {
  const { write, readFstab } = lineSite();
  const result = await write(...line);
  expect(result).toMatchObject({ error: { code: 'ERR_BAD_FSTAB' }, changes: [] });
  expect(JSON.stringify(result) + readFstab()).not.toContain('hunter2');
});

test('that is before anything is mounted', async () => {
  const { one, target } = lineSite();
  const source = 'https://ann:hunter2@host/';
  const { error } = await one(mounted({ target, source, fstype: 'tmpfs', persist: true }));
  expect([error.code, await mountsAt(target)]).toEqual(['ERR_BAD_FSTAB', []]);
});

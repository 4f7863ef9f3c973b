// Salt's conditions and lists of sources, where they meet a mount or a link of the same file.
import { existsSync, writeFileSync } from 'node:fs';
import { loadStates } from 'hoststate/sls';
import { describe, expect, test } from 'vitest';
import { soon } from '../beds/agent.js';
import { DRY, modeOf, ORDERS, read, siteWith, statusesById } from '../beds/lists.js';

/** `@` stands for the site. Each line is one state. */
function saltSite(script, lines) {
  const site = siteWith(script);
  const load = (options) => {
    writeFileSync(`${site.root}/s.sls`, lines.join('\n').replaceAll('@', site.root));
    return loadStates(`${site.root}/s.sls`, options);
  };
  const statuses = async (options) => statusesById(await site.run(await load(), options));
  return { ...site, load, statuses };
}

const volume = (more = '') =>
  `volume: {mount.mounted: [name: @/v, device: @/disk, fstype: none, opts: bind${more}]}`;
const line =
  'volume: {mount.fstab_present: [name: @/disk, fs_file: @/v, fs_vfstype: none, fs_mntops: bind]}';

describe.for(ORDERS)('%s', ([, ordered]) => {
  const ONCE = 'conf: {file.managed: [name: @/conf, contents: default, creates: @/v/done]}';

  test('creates is tested on the volume, and not if that fails', async () => {
    const script = 'mkdir disk v; touch disk/done; echo mine >conf';
    const { root, shell, statuses } = saltSite(script, ordered([volume(), ONCE]));
    expect(await statuses()).toEqual({ volume: 'changed', conf: 'unchanged' });
    shell('umount v; mv disk away');
    expect(await statuses()).toEqual({ volume: 'ENOENT', conf: 'ERR_REQUISITE_FAILED' });
    expect(read(`${root}/conf`)).toBe('mine\n');
  });

  test('a dry run does not test creates behind a link that is to be switched', async () => {
    const link = 'link: {file.symlink: [name: @/v, target: r2]}';
    const { statuses } = saltSite('mkdir r1 r2; touch r1/done; ln -s r1 v', ordered([link, ONCE]));
    expect([(await statuses(DRY)).conf, (await statuses()).conf]).toEqual([
      'would-change',
      'changed',
    ]);
  });

  test.for([
    ['[@/v/site, @/default]', 'site {{ 1 }}\n'],
    ['[@/v/site, salt://default]', 'site {{ 1 }}\n'],
    ['[@/v/site, @/default], template: jinja', 'site 1\n'],
    ['@/v/both, template: jinja', 'volume 1\n'],
  ])('the source %s is chosen once the volume is there', async ([source, contents]) => {
    const script = `mkdir disk v; echo default | tee default >v/both
      echo 'site {{ 1 }}' >disk/site; echo 'volume {{ 1 }}' >disk/both`;
    const copy = `conf: {file.managed: [name: @/conf, source: ${source}]}`;
    const { root, statuses } = saltSite(script, ordered([volume(), copy]));
    expect([(await statuses()).conf, (await statuses()).conf]).toEqual(['changed', 'unchanged']);
    expect(read(`${root}/conf`)).toBe(contents);
  });

  test('fstab_present mounts before the states at and below its mount point', async () => {
    const { root, statuses } = saltSite(
      'mkdir disk v; echo x >v/f',
      ordered([
        line,
        'f: {file.managed: [name: @/v/f, contents: x]}',
        'd: {file.directory: [name: @/v, mode: 750]}',
      ]),
    );
    expect((await statuses(DRY)).f).toBe('would-change');
    await statuses();
    expect([read(`${root}/disk/f`), modeOf(`${root}/disk`)]).toEqual(['x\n', 0o750]);
  });

  test('nothing is written where fstab_present has failed to mount', async () => {
    const { root, statuses } = saltSite(
      'mkdir v',
      ordered([line, 'f: {file.managed: [name: @/v/f]}']),
    );
    expect([(await statuses()).f, (await statuses()).f]).toEqual([
      'ERR_REQUISITE_FAILED',
      'ERR_NOT_MOUNTED',
    ]);
    expect(existsSync(`${root}/v/f`)).toBe(false);
  });

  test('fstab_present leaves unmounted what the file declares so', async () => {
    const off = 'idle: {mount.unmounted: [name: @/v]}';
    const { root, statuses, readFstab } = saltSite(
      'mkdir disk v; touch disk/f',
      ordered([line, off]),
    );
    expect((await statuses()).volume).toBe('changed');
    expect([existsSync(`${root}/v/f`), readFstab()]).toEqual([
      false,
      expect.stringContaining('bind'),
    ]);
  });
});

test('a template that is chosen late hides what it takes from the pillar', async () => {
  const script = `mkdir disk v; echo default >default; echo '{{ pillar.key }}' >disk/site`;
  const copy =
    'conf: {file.managed: [name: @/conf, source: [@/v/site, @/default], template: jinja]}';
  const { root, run, load } = saltSite(script, [volume(), copy]);
  const report = await run(await load({ pillar: { key: 'hunter2' } }));
  expect([read(`${root}/conf`), JSON.stringify(report).includes('hunter2')]).toEqual([
    'hunter2\n',
    false,
  ]);
});

test('a keeper takes a better source as soon as it is there', async () => {
  const copy = 'conf: {file.managed: [name: @/conf, source: [@/site, @/default]]}';
  const { root, kept, load, shell } = saltSite('echo default >default', [copy]);
  await kept(await load());
  shell('echo site >site');
  await soon(() => read(`${root}/conf`)).toBe('site\n');
});

test('a state below a mount with onchanges fails until that is mounted', async () => {
  const { root, kept, load, shell } = saltSite('mkdir disk v', [
    'nothing: test.nop',
    volume(', onchanges: [nothing]'),
    'f: {file.managed: [name: @/v/f]}',
  ]);
  const keeper = await kept(await load(), { maxRetryMs: 250 });
  expect([statusesById(keeper.report).f, existsSync(`${root}/v/f`)]).toEqual([
    'ERR_NOT_MOUNTED',
    false,
  ]);
  shell('mount --bind disk v');
  await soon(() => existsSync(`${root}/disk/f`)).toBe(true);
});

test.for(['onchanges: [nothing]', 'onfail: [nothing]', 'creates: @/old', 'create: False'])(
  'a source outlasts a copy with %s that was never made',
  async (condition) => {
    const { root, statuses, shell } = saltSite('mkdir old; echo only >old/db', [
      'nothing: test.nop',
      `copy: {file.managed: [name: @/db, source: @/old/db, ${condition}]}`,
      'old: {file.absent: [name: @/old]}',
    ]);
    expect([(await statuses()).old, read(`${root}/old/db`)]).toEqual([
      'ERR_INVALID_STATE',
      'only\n',
    ]);
    shell('cp old/db db');
    expect((await statuses()).old).toBe('changed');
  },
);

test.for([
  ['conf: {file.managed: [name: @/conf, contents: new, require: [copy]]}', 'live\n'],
  ['conf: {file.managed: [name: @/conf, contents: new, onchanges: [copy]]}', 'live\n'],
  [
    'conf: {file.managed: [name: @/conf, contents: new, require: [copy], user: no-such-user]}',
    'older\n',
  ],
  [
    'conf: {file.managed: [name: @/conf, contents: new, require: [copy], creates: @/conf]}',
    'older\n',
  ],
])('onfail restores only a backup of this run: %s', async ([state, backup]) => {
  const { root, statuses } = saltSite('echo live >conf; echo older >backup', [
    'copy: {file.managed: [name: @/backup, source: @/conf]}',
    state,
    'check: test.fail_without_changes',
    'restore: {file.managed: [name: @/conf, source: @/backup, onfail: [check]]}',
  ]);
  await statuses();
  expect([read(`${root}/conf`), read(`${root}/backup`)]).toEqual(['live\n', backup]);
});

test('a state that gives only a mode does not keep out a copy with creates', async () => {
  const { root, statuses } = saltSite('mkdir old; echo only >old/db', [
    'mode: {file.managed: [name: @/db, mode: 600]}',
    'copy: {file.managed: [name: @/db, source: @/old/db, creates: @/db]}',
    'old: {file.absent: [name: @/old]}',
  ]);
  expect((await statuses()).old).toBe('changed');
  expect([read(`${root}/db`), modeOf(`${root}/db`)]).toEqual(['only\n', 0o600]);
});

test.for([
  ['-t tmpfs old', 'ERR_INVALID_STATE'],
  ['--bind disk', 'changed'],
])('an unmount waits for such a copy only if the source would go: %s', async ([mount, status]) => {
  const { statuses } = saltSite(`mkdir old disk; mount ${mount} old; echo only >old/db`, [
    'copy: {file.managed: [name: @/db, source: @/old/db, creates: @/disk]}',
    'old: {mount.unmounted: [name: @/old]}',
  ]);
  expect((await statuses()).old).toBe(status);
});

test('a fallback does not replace the copy of a source that the file removes', async () => {
  const { root, statuses, run, load } = saltSite(
    'mkdir old; echo custom >old/site; echo default >default',
    [
      'conf: {file.managed: [name: @/conf, source: [@/old/site, @/default]]}',
      'old: {file.absent: [name: @/old]}',
    ],
  );
  expect([(await statuses()).old, (await statuses()).conf]).toEqual(['changed', 'unchanged']);
  expect(read(`${root}/conf`)).toBe('custom\n');
  const { results } = await run(await load());
  expect(results[0].warnings).toEqual([expect.stringContaining(`only copy of ${root}/old/site`)]);
});

test('fstab_present mounts an overlay after the volume of its layers', async () => {
  const options = '"lowerdir=@/low,upperdir=@/v/up,workdir=@/v/work"';
  const { root, statuses } = saltSite('mkdir -p low m v/up v/work disk/up disk/work', [
    `overlay: {mount.fstab_present: [fs_file: @/m, fs_vfstype: overlay, fs_mntops: ${options}]}`,
    volume(),
    'f: {file.managed: [name: @/m/f]}',
  ]);
  expect([(await statuses()).f, existsSync(`${root}/disk/up/f`)]).toEqual(['changed', true]);
});

test('no state below a line that is not mounted says that it holds', async () => {
  const { shell, statuses } = saltSite('mkdir disk v', [
    line,
    'd: {file.directory: [name: @/v/d]}',
    'f: {file.managed: [name: @/v/d/f]}',
    'old: {file.absent: [name: @/v/old]}',
  ]);
  await statuses();
  shell('umount v');
  const code = 'ERR_NOT_MOUNTED';
  for (const options of [DRY, {}])
    expect(await statuses(options)).toEqual({ volume: 'unchanged', d: code, f: code, old: code });
});

test('a keeper clears the flag that a failure has set', async () => {
  const { root, kept, load, shell } = saltSite('mkdir v', [
    volume(),
    'flag: {file.managed: [name: @/down, onfail: [volume]]}',
    'clear: {file.absent: [name: @/down, onchanges: [volume]]}',
  ]);
  await kept(await load());
  expect(existsSync(`${root}/down`)).toBe(true);
  shell('mkdir disk');
  await soon(() => existsSync(`${root}/down`)).toBe(false);
});

// SLS files, from the command line to the kernel.
import * as fs from 'node:fs';
import { keep } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { expect, onTestFinished, test } from 'vitest';
import { hoststate, scratch, sh } from '../beds/kernel.js';
import { fixtures } from '../unit/sls-helpers.js';

/** A scratch directory with an fstab, and a way to apply there. `@` in a text stands for it. */
function bench(fstab = '') {
  const root = scratch();
  const place = (text) => text.replaceAll('@', root);
  fs.writeFileSync(`${root}/fstab`, place(fstab));
  const applyFile = (...args) => {
    const common = ['--json', '--fstab', `${root}/fstab`, '--run-dir', `${root}/run`];
    const { status, stdout } = hoststate(['apply', ...args, ...common]);
    const { results = [] } = JSON.parse(stdout);
    return { status, results, statuses: results.map((result) => result.status).join(' ') };
  };
  const applyText = (text, ...args) => {
    fs.writeFileSync(`${root}/a.sls`, place(text));
    return applyFile(`${root}/a.sls`, ...args);
  };
  return {
    root,
    applyFile,
    applyText,
    read: (name) => fs.readFileSync(`${root}/${name}`, 'utf8').replaceAll(root, '@'),
  };
}

test('a formula applies from its pillar, and a second run changes nothing', () => {
  const { root, applyFile, read } = bench();
  const formula = `${fixtures}/formula`;
  const args = [
    'storage',
    '--root',
    formula,
    '--pillar',
    `${formula}/pillar.sls`,
    '--pillar',
    JSON.stringify({ storage: { root: `${root}/v` } }),
    '--grains',
    '{"os_family": "Debian"}',
  ];
  expect(applyFile(...args, '--dry-run')).toMatchObject({
    status: 3,
    statuses: 'would-change would-change would-change would-change',
  });
  const first = applyFile(...args);
  expect(first).toMatchObject({ status: 0, statuses: 'changed changed changed changed' });
  expect(first.results.map(({ id }) => id)).toEqual([
    'storage-root',
    'thumbnails-volume',
    'sessions-volume',
    'volume-list',
  ]);
  expect(first.results[3].changes[1]).toEqual({
    field: 'contents',
    from: null,
    to: expect.any(String),
  });
  expect(read('v/volumes.conf')).toBe('volumes = legacy, sessions, thumbnails\n');
  expect(read('fstab')).toBe(
    'tmpfs @/v/thumbnails tmpfs size=8m 0 0\ntmpfs @/v/sessions tmpfs size=16m,noexec,nosuid 0 0\n',
  );
  expect(sh('findmnt -no OPTIONS "$1"', `${root}/v/sessions`)).toMatch(
    /nosuid,noexec.*size=16384k/,
  );
  expect(applyFile(...args)).toMatchObject({
    status: 0,
    statuses: 'unchanged unchanged unchanged unchanged',
  });
});

test('with mount: False, the fstab states edit fstab and mount nothing', () => {
  const { root, applyText, read } = bench(
    '# kept\n/dev/old @/old ext4 ro 0 0\n/dev/other @/other ext4 ro 0 0\n/dev/set @/set ext4 ro 0 0\n/dev/s1 none swap sw 0 0\n',
  );
  const text = `
@/later:
  mount.mounted: [device: t, fstype: tmpfs, mount: False, mkmnt: True, opts: noauto]
/dev/new:
  mount.fstab_present: [fs_file: '@/a b', fs_vfstype: xfs, fs_mntops: [ro, nodev], fs_passno: 2, mount: False]
/dev/set:
  mount.fstab_present: [fs_file: '@/set', fs_vfstype: ext4, not_change: True]
/dev/s2:
  mount.fstab_present: [fs_file: none, fs_vfstype: swap]
/dev/old:
  mount.fstab_absent: [fs_file: '@/old']
/dev/wrong:
  mount.fstab_absent: [fs_file: '@/other']
`;
  expect(applyText(text).statuses).toBe('changed changed unchanged changed changed unchanged');
  expect(read('fstab').split('\n')).toEqual([
    '# kept',
    '/dev/other @/other ext4 ro 0 0',
    '/dev/set @/set ext4 ro 0 0',
    '/dev/s1 none swap sw 0 0',
    't @/later tmpfs noauto 0 0',
    '/dev/new @/a\\040b xfs ro,nodev 0 2',
    '/dev/s2 none swap defaults 0 0',
    '',
  ]);
  expect(fs.statSync(`${root}/later`).dev).toBe(fs.statSync(root).dev);
  expect(applyText(text).statuses).toBe(Array(6).fill('unchanged').join(' '));
});

test('keep puts an fstab line back, and takes one out again', async () => {
  const { root, read } = bench();
  const text =
    '/dev/a: {mount.fstab_present: [fs_file: /a, fs_vfstype: xfs]}\n/dev/b: {mount.fstab_absent: [fs_file: /b]}';
  fs.writeFileSync(`${root}/a.sls`, text);
  const keeper = await keep(await loadStates(`${root}/a.sls`), { fstab: `${root}/fstab` });
  onTestFinished(() => keeper.close());
  fs.writeFileSync(`${root}/fstab`, '/dev/b /b xfs ro 0 0\n');
  await expect.poll(() => read('fstab'), { timeout: 30_000 }).toBe('/dev/a /a xfs defaults 0 0\n');
});

test('match_on: device moves a line, and by default a second mount gets its own', () => {
  const { applyText, read } = bench('/dev/a @/one ext4 defaults 0 0\n');
  const state = (name, more) =>
    `@/${name}:\n  mount.mounted: [device: /dev/a, fstype: ext4, mount: False, ${more}]`;
  applyText(state('two', 'match_on: device'));
  applyText(state('three', 'match_on: auto'));
  expect(read('fstab')).toBe('/dev/a @/two ext4 defaults 0 0\n/dev/a @/three ext4 defaults 0 0\n');
});

test('another mount in the way is replaced only with replace: True', () => {
  const { root, applyText } = bench();
  sh('mkdir "$1"; mount -n -t ramfs old "$1"', `${root}/m`);
  const text = '@/m:\n  mount.mounted:\n    - device: new\n    - fstype: tmpfs\n';
  expect(applyText(text).results[0].error.code).toBe('ERR_MOUNT_CONFLICT');
  expect(applyText(`${text}    - replace: True\n`).statuses).toBe('changed');
});

test('recurse neither follows a symlink nor crosses a mount', () => {
  const { root, applyText } = bench();
  sh(
    'cd "$1"; umask 022; mkdir -p d/sub d/m; touch out d/sub/f; ln -s ../out d/link; mount -n -t tmpfs -o mode=755 t d/m; touch d/m/f',
    root,
  );
  applyText('@/d:\n  file.directory: [dir_mode: 700, file_mode: 600, recurse: [mode]]');
  expect(sh('cd "$1"; stat -c %a d d/sub d/sub/f out d/m d/m/f | xargs', root)).toBe(
    '700 700 600 644 755 644\n',
  );
});

test('onchanges, onfail, watch and listen decide what runs', () => {
  const { applyText } = bench();
  const text = `
@/m:
  mount.mounted: [device: t, fstype: tmpfs, mkmnt: True, listen: ['@/conf']]
@/conf:
  file.managed: [contents: x]
@/no/parent: file.directory
@/needs:
  file.directory: [require: ['@/no/parent']]
@/rescue:
  file.directory: [onfail: ['@/no/parent']]
@/idle:
  file.directory: [onfail: ['@/conf']]
@/follows:
  file.directory: [onchanges: ['@/conf']]
`;
  expect(applyText(text)).toMatchObject({
    status: 1,
    statuses: 'changed changed failed skipped changed unchanged changed changed',
  });
  expect(applyText(text).statuses).toBe(
    'unchanged unchanged failed skipped unchanged unchanged unchanged unchanged',
  );
});

test('what is unsupported stops everything, or with the flag only its dependants', () => {
  const { root, applyText } = bench();
  const text = `
@/fine: file.directory
command: cmd.run
@/needs:
  file.directory: [require: [command]]
@/rescue:
  file.directory: [onfail: ['@/needs']]
@/m:
  mount.mounted: [device: t, fstype: tmpfs, mkmnt: True, onlyif: x]
@/m/below:
  file.directory: [makedirs: True]
`;
  const made = () =>
    ['fine', 'needs', 'rescue', 'm'].filter((name) => fs.existsSync(`${root}/${name}`));
  expect([applyText(text).status, made()]).toEqual([2, []]);
  expect(applyText(text, '--skip-unsupported')).toMatchObject({
    status: 0,
    statuses: 'changed skipped skipped skipped skipped skipped',
  });
  expect(made()).toEqual(['fine']);
});

test('file_exists sees the host, and what a template changed is changed once', () => {
  const { applyText, read } = bench();
  const text = `
{% do pillar.list.append(1) %}
{% set next = '@/a.sls' if salt['file.file_exists']('@/fstab') else '@/gone' %}
@/out:
  file.managed:
    - contents: "{{ salt.file.file_exists(next) }} {{ salt.file.file_exists('@') }} {{ salt.file.directory_exists('@') }} {{ salt.file.file_exists('@/fstab/x') }} {{ pillar.list }}"
`;
  applyText(text, '--pillar', '{"list": []}');
  expect(read('out')).toBe('True False True False [1]\n');
});

test('a secret from the pillar is written, and shown nowhere unless show_changes is True', () => {
  const { root, read } = bench();
  const pillar = ['--pillar', '{"db": {"pw": "hunter2"}}'];
  const templates = {
    direct: '{{ pillar.db.pw }}',
    context: '{{ c }}',
    made: "{{ ('u:' ~ pillar.db.pw) | upper | reverse }}",
    dumped: "{{ salt.slsutil.serialize('json', pillar) }}",
  };
  for (const [name, text] of Object.entries(templates))
    fs.writeFileSync(`${root}/${name}`, `marker ${text}`);
  const ways = [
    'contents_pillar: db:pw',
    'contents: marker {{ pillar.db.pw }}',
    'contents: *shared',
    'contents: |\n        marker\n        {{ m() }}',
    'contents: {{ loaded.k }}',
    ...Object.keys(templates).map(
      (name) =>
        `source: salt://${name}\n    - template: jinja\n    - context: {c: "x{{ pillar.db.pw }}"}`,
    ),
  ];
  const head = `{% macro m() %}pw={{ pillar.db.pw }}{% endmacro %}
{% load_yaml as loaded %}k: marker {{ pillar.db.pw }}{% endload %}
${root}/anchor:
  file.managed: [contents: &shared "marker {{ pillar.db.pw }}"]
${root}/cifs:
  mount.mounted: [device: //h/s, fstype: cifs, mount: False, opts: "password={{ pillar.db.pw }}", config: ${root}/fstab]
`;
  const states = ways.map((way, index) => `${root}/out${index}:\n  file.managed:\n    - ${way}\n`);
  const said = (text, ...args) => {
    fs.writeFileSync(`${root}/a.sls`, text);
    const { stdout, stderr } = hoststate([...args, `${root}/a.sls`, ...pillar, '--debug']);
    return stdout + stderr;
  };
  for (const args of [['check'], ['apply', '--dry-run'], ['apply', '--json']]) {
    const output = said(head + states.join(''), ...args);
    expect(output).toContain('/out8');
    expect(output).not.toMatch(/hunter2|marker/i);
  }
  expect([read('out0'), read('out7')]).toEqual(['hunter2\n', 'marker 2RETNUH:U']);

  for (const fault of [
    'mode: {{ pillar.db.pw }}',
    'contents: *{{ pillar.db.pw }}',
    'contents: {{ pillar.db.pw }}: x: y',
    'contents: {{ {}[pillar.db.pw] }}',
    'contents {{ pillar.db.pw }}',
    'contents: {{ raise(pillar.db.pw) }}',
  ]) {
    const output = said(`/a:\n  file.managed:\n    - ${fault}\n`, 'check');
    expect(output).toContain('a.sls:3: ');
    expect(output).not.toContain('hunter2');
  }
  expect(
    said(`${root}/shown:\n  file.managed: [contents_pillar: 'db:pw', show_changes: True]`, 'apply'),
  ).toContain('+hunter2');
});

test.for([
  ['before', (states) => states, 'original\n'],
  ['after', (states) => states.toReversed(), 'new\n'],
])('a copy that is made once, %s its source changes, stays there', ([, ordered, copied]) => {
  const { root, applyText, read } = bench();
  fs.writeFileSync(`${root}/conf`, 'original\n');
  const text = ordered([
    'copy:\n  file.managed: [name: @/conf.orig, source: @/conf, replace: False]\n',
    'conf:\n  file.managed: [name: @/conf, contents: new]\n',
  ]).join('');
  expect(applyText(text).statuses).toBe('changed changed');
  expect(applyText(text).statuses).toBe('unchanged unchanged');
  expect([read('conf'), read('conf.orig')]).toEqual(['new\n', copied]);
});

test('a mount is made after a later unmount that would propagate to it', () => {
  const { root, applyText } = bench();
  sh('cd "$1"; mount --make-shared .; mkdir a b; mount --bind a b', root);
  const text =
    '@/a:\n  mount.mounted: [device: new, fstype: tmpfs, persist: False]\n' +
    '@/b:\n  mount.unmounted: []\n';
  expect(applyText(text).statuses).toBe('changed changed');
  expect(applyText(text).statuses).toBe('unchanged unchanged');
});

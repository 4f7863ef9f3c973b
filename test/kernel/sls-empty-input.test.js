// What a failed `generate > file` leaves, and what a template makes of a value that is not set.
import { existsSync, writeFileSync } from 'node:fs';
import { loadStates } from 'hoststate/sls';
import { describe, expect, test } from 'vitest';
import { hoststate } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';
import { load, tree } from '../unit/sls-helpers.js';

const TOP = "base:\n  '*': [data]\n";

test('an empty pillar file removes no tenant, and neither does an empty value', () => {
  const { root, dir } = site();
  const tenant = dir('tenants/ann');
  writeFileSync(
    `${root}/a.sls`,
    `${root}/tenants/{{ salt['pillar.get']('retired') }}: file.absent\n`,
  );
  const apply = (pillar) => {
    writeFileSync(`${root}/pillar.sls`, pillar);
    return hoststate(['apply', 'a.sls', '--pillar', 'pillar.sls', '--run-dir', 'run'], {
      cwd: root,
    });
  };
  expect(apply('')).toMatchObject({ status: 2, stderr: expect.stringContaining('write {} in it') });
  expect(apply('{}')).toMatchObject({ status: 2, stderr: expect.stringContaining('empty value') });
  expect(existsSync(tenant)).toBe(true);
  expect([apply('retired: ann').status, existsSync(tenant)]).toEqual([0, false]);
});

describe.for(['pillar', 'grains'])('%s', (option) => {
  const loadWith = (files, name) => load('a: test.nop', { [option]: `${tree(files)}/${name}` });

  test.for([
    ['of no bytes', { 'data.sls': '' }, 'data.sls'],
    ['of white space', { 'data.sls': '\ufeff \r\n' }, 'data.sls'],
    ['of white space in UTF-16', { 'data.sls': Buffer.from('\ufeff\r\n', 'utf16le') }, 'data.sls'],
    ['that is included', { 'a.sls': 'include: [data]', 'data.sls': '' }, 'a.sls'],
    ['that a top file names', { 'top.sls': TOP, 'data.sls': '' }, ''],
    ['that is the top file', { 'top.sls': '' }, ''],
  ])('an empty file %s is refused', async ([, files, name]) => {
    await expect(loadWith(files, name)).rejects.toThrow(`sls:1: the ${option} file is empty`);
  });

  test.for(['{}', '# none\n', '{% if false %}a: 1{% endif %}'])('%j is meant', async (text) => {
    expect(await loadWith({ 'data.sls': text }, 'data.sls')).toHaveLength(1);
  });
});

describe('an empty value in a path', () => {
  const pillar = { none: '', blank: ' ', name: 'ann', base: '/tenants', slashed: '/tenants/' };
  const absent = (path) => load(`a:\n  file.absent:\n    - name: ${path}\n`, { pillar });

  test.for([
    '/tenants/{{ pillar.none }}',
    '/tenants/{{ pillar.blank }}',
    '"/tenants/{{ pillar.none }}/cache"',
    '/tenants/{{ pillar.none }}{{ pillar.none }}/',
    '{{ pillar.base }}/{{ unset | default("") }}',
    '{{ pillar.slashed }}{{ pillar.none }}',
    "{{ pillar.base ~ '/' ~ pillar.none ~ '/cache' }}",
    "{{ pillar.base }}{{ '/' + pillar.none }}",
    "{{ '/tenants/%s/cache' % pillar.none }}",
    "{{ '/tenants/{}'.format(pillar.none) }}",
    "{{ ['/tenants', pillar.none] | join('/') }}",
    "{{ salt['file.join']('/tenants', pillar.none) }}",
    "{{ '/tenants' | path_join(pillar.none) }}",
    '/tenants/{% if pillar.none %}{{ pillar.none }}{% endif %}',
    '{% set path %}/tenants/{{ pillar.none }}{% endset %}{{ path }}',
  ])('%s is refused', async (path) => {
    await expect(absent(path)).rejects.toThrow(/^main.sls:3: .*empty value after "\/tenants\/"/);
  });

  test.for([
    '/tenants/ann/',
    '/tenants/ann/\n{%- if pillar.none %}{% endif %}\n# The tag strips the line break.',
    '/tenants/{{ pillar.name }}/',
    "{{ '/tenants' | path_join(pillar.name) }}",
    '/tenants/{{ pillar.name }}{{ pillar.none }}/',
    '/tenants/{{ pillar.none }}ann',
    '{{ pillar.slashed }}/ann',
    '{{ pillar.none }}/tenants/ann/',
    '/{{ pillar.none }}/tenants/ann',
    "{{ pillar.none ~ '/tenants/ann/' }}",
    "{{ salt['pillar.get']('slashed', '') }}/ann",
  ])('%s is /tenants/ann', async (path) => {
    expect((await absent(path))[0].name).toBe('/tenants/ann');
  });

  test('is refused also where a pillar template made the path', async () => {
    const root = tree({
      'p.sls': 'old: /tenants/{{ "" }}\n',
      'a.sls': '{{ pillar.old }}: file.absent',
    });
    const loading = loadStates(`${root}/a.sls`, { pillar: `${root}/p.sls` });
    await expect(loading).rejects.toThrow('empty value');
  });

  test('is refused for what acts on a whole tree, and not for one directory', async () => {
    const loadOne = (state) => load(`/tenants/{{ pillar.none }}:\n  ${state}`, { pillar });
    for (const state of ['mount.unmounted', 'file.directory: [user: root, recurse: [user]]'])
      await expect(loadOne(state)).rejects.toThrow('empty value');
    expect(await loadOne('file.directory')).toHaveLength(1);
  });
});

test.for(['a.sls', 'fstab'])('an empty %s says that it has no states', (name) => {
  const { root } = site();
  writeFileSync(`${root}/${name}`, '');
  const { status, stderr } = hoststate(['apply', `./${name}`, '--run-dir', 'run'], { cwd: root });
  expect([status, stderr]).toEqual([
    0,
    expect.stringContaining(`${name} is empty, so it has no states`),
  ]);
});

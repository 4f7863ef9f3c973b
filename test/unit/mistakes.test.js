// What users get wrong, and what they are told.
import * as hoststate from 'hoststate';
import { describe, expect, test } from 'vitest';
import { decodeBatch } from '../../src/watch/decode.js';
import { failure, load } from './sls-helpers.js';

const { directory, file, symlink, unitFile } = hoststate;
const text = (fun, args) => `/x:\n  ${fun}:\n${args.map((arg) => `    - ${arg}\n`).join('')}`;
const TMPFS = ['device: t', 'fstype: tmpfs'];

describe('a mode in decimal', () => {
  const usual = [
    400, 440, 444, 500, 550, 555, 600, 604, 640, 644, 660, 664, 666, 700, 701, 710, 711, 744, 750,
    751, 754, 755, 770, 771, 775, 777, 1700, 1755, 1770, 1777, 2700, 2750, 2755, 2770, 2775, 3770,
    3775, 4750, 4755, 6755,
  ];

  test('is refused with its octal spelling, which is taken', () => {
    for (const digits of usual) {
      expect(() => file({ path: '/x', mode: digits }), `${digits}`).toThrow(`write 0o${digits} `);
      const mode = Number.parseInt(`${digits}`, 8);
      expect(file({ path: '/x', mode }).wanted.mode).toBe(mode);
    }
  });

  test.each([
    () => directory({ path: '/x', recurse: { fileMode: 644 } }),
    () => file({ path: '/x', parentsMode: 644 }),
    () => symlink({ path: '/x', target: 'y', parentsMode: 644 }),
    () => unitFile({ unit: 'a', sections: { Unit: { Description: 'a' } }, mode: 644 }),
  ])('is refused in every field: %s', (declare) => {
    expect(declare).toThrow('0o644');
  });

  test('the mode that one looks like can be had as a string, and from an SLS file', async () => {
    const sections = { Unit: { Description: 'a' } };
    expect(() =>
      hoststate.validate([unitFile({ unit: 'a', sections, mode: '620' })]),
    ).not.toThrow();
    const [{ wanted }] = await load(text('file.managed', ['mode: 764', 'makedirs: True']));
    expect(wanted).toMatchObject({ mode: 0o764, parentsMode: 0o775 });
  });
});

describe('an argument that a function lacks', () => {
  test.each([
    ['file.managed', ['mdoe: 600'], 'mode'],
    ['file.managed', ['Mode: 600'], 'mode'],
    ['file.managed', ['file_mode: 600'], 'mode'],
    ['file.managed', ['owner: daemon'], 'user'],
    ['file.managed', ['owner: root', 'user: daemon'], 'user'],
    ['file.managed', ['content: a'], 'contents'],
    ['file.managed', ['src: /a'], 'source'],
    ['file.managed', ['path: /a'], 'name'],
    ['file.managed', ['owner: daemon', 'template: jinja', 'contents: owner'], 'user'],
    ['file.directory', ['makedir: True'], 'makedirs'],
    ['file.directory', ['parents: True'], 'makedirs'],
    ['file.directory', ['needsMount: /a'], 'needs_mount'],
    ['file.directory', ['requires: [a]'], 'require'],
    ['file.directory', ['notify: [a]'], 'watch_in'],
    ['file.absent', ['unles: test -e /a'], 'unless'],
    ['mount.mounted', [...TMPFS, 'options: ro'], 'opts'],
    ['mount.mounted', [...TMPFS, 'presist: False'], 'persist'],
    ['mount.mounted', [...TMPFS, 'makedirs: True'], 'mkmnt'],
    ['service.running', ['name: a', 'enabled: True'], 'enable'],
  ])('%s %j is an error that names %s', async (fun, args, meant) => {
    expect(await failure(load(text(fun, args), { skipUnsupported: true }))).toMatchObject({
      code: 'ERR_INVALID_STATE',
      message: expect.stringMatching(
        `^main.sls:\\d: .* has no argument .*did you mean ${meant}\\?$`,
      ),
    });
  });

  test.each([
    ['file.managed', ['owner: daemon', 'user: daemon']],
    ['file.managed', ['owner: root']],
    ['file.managed', ['owner: None']],
    ['file.managed', ['owner: a', 'template: jinja', 'contents: "{{ \'{{ owner }}\' }}"']],
    ['file.directory', ['makedir: False']],
    ['file.directory', ['create: True']],
    ['file.directory', ['colour: red']],
    ['file.absent', ['user: daemon']],
    ['mount.mounted', [...TMPFS, 'presist: True']],
    ['pkg.installed', ['name: a', 'refesh: True']],
  ])('%s %j only warns', async (fun, args) => {
    const [{ warnings }] = await load(text(fun, args));
    expect(warnings).toEqual([expect.stringContaining('has no argument')]);
  });

  test('is named when it stands for one that is required', async () => {
    const { message } = await failure(load(text('mount.mounted', ['src: t', 'fstype: tmpfs'])));
    expect(message).toMatch(/device is required; there is no argument src$/);
  });
});

describe('an undefined value', () => {
  const NONE = '; no pillar was given, as with --pillar';

  test.each([
    ['{{ pillar.app.port }}', undefined, `pillar.app is undefined${NONE}`],
    ["{{ pillar['app']['port'] }}", {}, 'pillar.app is undefined'],
    ["{{ pillar.app['a b'] }}", { app: {} }, "pillar.app['a b'] is undefined"],
    [
      '{{ pillar.app.prot }}',
      { app: { port: 1 } },
      'pillar.app.prot is undefined; did you mean "port"?',
    ],
    ["{% set a = pillar.get('a', {}) %}{{ a.b }}", undefined, `a.b is undefined${NONE}`],
    ['{{ grains.nonsense }}', undefined, 'grains.nonsense is undefined'],
  ])('%s is named in full', async (template, pillar, message) => {
    expect((await failure(load(template, { pillar }))).message).toBe(`main.sls:1: ${message}`);
  });

  test('contents_pillar says so too', async () => {
    const { message } = await failure(load(text('file.managed', ['contents_pillar: a'])));
    expect(message).toContain(NONE);
  });
});

test.each([
  ['an Ansible playbook', '- hosts: all\n  tasks: []\n'],
  ['an Ansible playbook', '---\r\n# web\r\n- name: "{{ what }}"\r\n  hosts: web\r\n'],
  ['a list of Ansible tasks', '- name: a\n  ansible.posix.mount: {path: /a}\n'],
  ['a Kubernetes manifest', 'apiVersion: v1\nkind: Pod\n'],
  ['a cloud-init configuration', '#cloud-config\nmounts:\n- [a, /a]\n'],
  ['a systemd unit', '[Unit]\nDescription=a\n'],
  ['a Puppet manifest', "file { '/a':\n  ensure => directory,\n}\n"],
])('%s is called by its name', async (what, contents) => {
  expect((await failure(load(contents))).message).toContain(`main.sls:1: this is ${what};`);
});

test('an addon that sends damaged events is to be built again', () => {
  expect(() => decodeBatch(Buffer.alloc(3), false)).toThrow('hoststate build');
});

// A minion's configuration, and pillar roots.
import fs from 'node:fs';
import { apply } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { isRealRoot } from '../beds/kernel.js';
import { site } from '../beds/mounts.js';
import { askPython, failure, load, tree } from '../unit/sls-helpers.js';

function minion(text, name = 'minion') {
  fs.mkdirSync('/etc/salt/minion.d', { recursive: true });
  onTestFinished(() => fs.rmSync('/etc/salt', { recursive: true, force: true }));
  fs.writeFileSync(`/etc/salt/${name}`, text);
}

const MANAGED = '/x: {file.managed: [source: "salt://t", template: jinja]}\n';
const managed = async (t, options) => (await load({ 'main.sls': MANAGED, t }, options))[0].wanted;
const render = async (t, options) => (await managed(t, options)).contents.toString();
const top = (...names) => `base: {'*': [${names}]}\n`;

test('config.get and opts see the configuration before the pillar, and hide its passwords', async () => {
  minion('app: {port: 1, password: hush}\ninclude: extra\n');
  minion('db: {a: 2}\n', 'minion.d/a.conf');
  minion('db: {b: 3}\n', 'minion.d/b.conf');
  minion('more: 4\n', 'extra');
  const text =
    "{{ salt['config.get']('app:port') }} {{ salt['config.option']('db') }} {{ opts.more }}";
  expect(await render(text, { pillar: { app: { port: 9 } } })).toBe("1 {'a': 2, 'b': 3} 4");
  expect((await managed('{{ opts.app.port }}')).showChanges).toBe(true);
  expect((await managed('{{ opts.app.password }}')).showChanges).toBe(false);
});

test.each([
  ['', "{'l': [2, 3], 'x': 1, 'y': 2}"],
  ['pillar_merge_lists: True', "{'l': [1, 2, 3], 'x': 1, 'y': 2}"],
  ['pillar_source_merging_strategy: overwrite', "{'l': [2, 3], 'y': 2}"],
])('pillars are merged as %j says', async (setting, merged) => {
  minion(setting);
  const [a, b] = ['d: {l: [1, 2], x: 1}\n', 'd: {l: [2, 3], y: 2}\n'];
  for (const files of [
    { 'top.sls': top('a', 'b'), 'b.sls': b },
    { 'top.sls': top('b'), 'b.sls': `include: [a]\n${b}` },
  ])
    expect(await render('{{ pillar.d }}', { pillar: tree({ 'a.sls': a, ...files }) })).toBe(merged);
});

test('the other settings that are honoured', async () => {
  minion('pillar_includes_override_sls: True\npillar_raise_on_missing: True\nfailhard: True\n');
  const pillar = tree({ 'top.sls': top('b'), 'a.sls': 'v: a', 'b.sls': 'include: [a]\nv: b' });
  expect(await render("{{ pillar.v }}{{ salt['pillar.get']('w', 1) }}", { pillar })).toBe('a1');
  await expect(render("{{ salt['pillar.get']('w') }}")).rejects.toThrow('pillar_raise_on_missing');
  const { results } = await apply(await load('a: test.fail_without_changes\nb: test.nop\n'));
  expect(results.map(({ status }) => status)).toEqual(['failed', 'skipped']);
  minion('renderer: yaml\n');
  expect((await load('"{{ a }}": test.nop'))[0].id).toBe('{{ a }}');
});

test.for([['trim_blocks'], ['lstrip_blocks'], ['trim_blocks', 'lstrip_blocks']])(
  'jinja_env %j trims as Jinja does',
  async (options, context) => {
    const tags = [
      '{% set a = 1 %}',
      '{%+ set a = 1 +%}',
      '{%- set a = 1 -%}',
      '{# c #}',
      '{#+ c +#}',
      '{{ 1 }}',
      '{% raw %}\n r\n {% endraw %}',
    ];
    const gaps = ['\n', '\n\n \t', ' ', 'x '];
    const texts = tags.flatMap((tag) =>
      gaps.map((gap) => `  ${tags.map((next) => tag + gap + next).join('\n ')}.\n`),
    );
    const on = Object.fromEntries(options.map((name) => [name, '']));
    const expected = askPython(
      context,
      'jinja',
      texts.map((main) => ({ main, ...on })),
    );
    minion(`jinja_env: {${options.map((name) => `${name}: True`)}}\n`);
    for (const [at, text] of texts.entries())
      expect({ text: await render(text) }, text).toEqual(expected[at]);
  },
);

test('SLS files follow jinja_sls_env, and not jinja_env', async () => {
  const text = '"a{% if true %}\n  b{% endif %}c": test.nop\n';
  minion('jinja_env: {trim_blocks: True}\n');
  await expect(load(text)).rejects.toThrow('main.sls:');
  minion('jinja_sls_env: {trim_blocks: True}\n');
  expect((await load(text))[0].id).toBe('a  bc');
});

test.each([
  "jinja_env: {variable_start_string: '<<'}",
  "jinja_sls_env: {line_statement_prefix: '%'}",
  'renderer: mako|yaml',
  'state_auto_order: False',
  'state_top: other.sls',
  'saltenv: dev',
  'pillarenv: dev',
  'ext_pillar: [vault: a]',
  'decrypt_pillar: [a]',
  'pillar_source_merging_strategy: aggregate',
  'test: True',
])('%s is refused', async (setting) => {
  const pillar = tree({ 'top.sls': top('a', 'b'), 'a.sls': 'v: 1', 'b.sls': 'v: 2' });
  const root = tree({ 'top.sls': top('a'), 'a.sls': MANAGED, t: 'a' });
  minion(`master: a\n${setting}\n`);
  expect(await failure(loadStates('top', { root, pillar, skipUnsupported: true }))).toMatchObject({
    code: 'ERR_UNSUPPORTED_STATE',
    message: expect.stringMatching(`^/etc/salt/minion:2: .* ${setting.split(':')[0]}`),
  });
});

test('a setting that bears on nothing in the files refuses nothing', async () => {
  minion(
    "saltenv: dev\next_pillar: [a]\njinja_env: {block_start_string: '<%'}\nbackup_mode: minion",
  );
  expect(await load('a: test.nop')).toHaveLength(1);
  await expect(load('/x: file.managed')).rejects.toThrow('backup_mode');
});

describe('several pillar directories', () => {
  const show = (...roots) => render('{{ pillar }}', { pillar: roots.map(tree) });

  test('are roots, of which the first that has a file wins', async () => {
    const first = { 'a.sls': 'include: [c]\na: 1' };
    const second = { 'a.sls': 'a: 2', 'b.sls': 'b: 2', 'c.sls': 'c: 2' };
    const withTop = (files) => ({ ...files, 'top.sls': top('a', 'b') });
    const expected = "{'c': 2, 'a': 1, 'b': 2}";
    expect(await show(withTop(first), second)).toBe(expected);
    expect(await show(first, withTop(second))).toBe(expected);
    expect(await show(withTop(first), withTop(second))).toBe("{'c': 2, 'a': 2, 'b': 2}");
    await expect(show(first, second)).rejects.toThrow('top.sls');
  });
});

test("the yaml filter keeps the pillar's order, and sorts a template's own dict", async () => {
  const pillar = tree({
    'top.sls': top('a', 'b'),
    'a.sls': 'd: {z: [{y: 1, b: 2}]}',
    'b.sls': 'd: {a: 3}',
  });
  const text = "{{ pillar.d | yaml }}\n{{ pillar.d | yaml(False) }}\n{{ {'b': 1, 'a': 2} | yaml }}";
  expect(await render(text, { pillar })).toBe(
    '{z: [{y: 1, b: 2}], a: 3}\nz:\n- y: 1\n  b: 2\na: 3\n{a: 2, b: 1}',
  );
});

test('needs_mount keeps a state off the disk underneath, and owner: root counts where it would act', async () => {
  const { root, run } = site();
  const states = await load(`${root}/a: {file.managed: [contents: a, needs_mount: ${root}/m]}`);
  expect((await run(states)).results[0].error.code).toBe('ERR_NOT_MOUNTED');
  expect(fs.existsSync(`${root}/a`)).toBe(false);
  if (!isRealRoot) return;
  fs.mkdirSync(`${root}/d`);
  fs.chownSync(`${root}/d`, 1, 1);
  await expect(load(`${root}/d: {file.directory: [owner: root]}`)).rejects.toThrow('mean user?');
});

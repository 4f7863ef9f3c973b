// Where a difference from Salt would be silent. The expected texts are those of Salt 3006.
import fs from 'node:fs';
import { keep } from 'hoststate';
import { loadStates } from 'hoststate/sls';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hoststate, needsRealRoot, sh } from '../beds/kernel.js';
import { loopDevice, site } from '../beds/mounts.js';

/** `@` in a text stands for the site's root. */
function tree() {
  const place = site();
  const write = (name, text) => {
    const path = name.startsWith('/') ? name : `${place.root}/${name}`;
    fs.writeFileSync(path, text.replaceAll('@', place.root));
    return path;
  };
  const command = (name, text, ...flags) => hoststate([name, write('a.sls', text), ...flags]);
  return {
    ...place,
    write,
    command,
    render: (text, ...flags) =>
      command('render', text, '--show-secrets', ...flags).stdout.trimEnd(),
    applyText: async (text, more) =>
      (await place.run(await loadStates(write('a.sls', text)), more)).results,
  };
}

const ends = (results) => results.map(({ status, error }) => error?.code ?? status).join();
const sourceAt = (path) => sh('findmnt -no SOURCE -M "$1" || true', path).trim();

describe('mount.fstab_present', () => {
  const line = (more = '') =>
    `t:\n  mount.fstab_present: [fs_file: @/m, fs_vfstype: tmpfs${more}]\n`;

  test('mounts the line that it adds, and no other', async () => {
    const { dir, applyText, readFstab } = tree();
    const target = dir('m');
    expect([ends(await applyText(line(), { dryRun: true })), sourceAt(target)]).toEqual([
      'would-change',
      '',
    ]);
    const [{ kind, changes }] = await applyText(line());
    expect([kind, changes.map(({ field }) => field), sourceAt(target)]).toEqual([
      'fstabPresent',
      ['fstab', 'mounted'],
      't',
    ]);
    sh('umount "$1"', target);
    expect([ends(await applyText(line(', fs_mntops: ro'))), sourceAt(target)]).toEqual([
      'changed',
      '',
    ]);
    expect(readFstab()).toMatch(/^t\s.*tmpfs\s+ro\b/);
  });

  test('mount_by names the device by its tag', async (context) => {
    const { dir, image, applyText, readFstab } = tree();
    const device = loopDevice(image(context, 'ext4'));
    const state = (name, by, more = '') =>
      `${device}:\n  mount.fstab_${name}: [fs_file: ${dir('m')}, mount_by: ${by}${more}]\n`;
    const present = (by) => state('present', by, ', fs_vfstype: ext4, mount: False');
    expect(ends(await applyText(present('label')))).toBe('ENOENT');
    expect(ends(await applyText(present('uuid')))).toBe('changed');
    expect(readFstab()).toContain(`UUID=${sh('blkid -po value -s UUID "$1"', device).trim()}`);
    expect([ends(await applyText(state('absent', 'uuid'))), readFstab()]).toEqual(['changed', '']);
  });
});

describe('grains', () => {
  test("a minion's own files are read, and a top file that matches nothing warns", () => {
    const { root, write } = tree();
    write('top.sls', 'base:\n  roles:db: [match: grain, db]\n');
    write('db.sls', '"{{ grains.id }} {{ grains.rack }}": test.nop\n');
    const check = () => hoststate(['check', '--root', root]);
    expect(check()).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/nothing in .* matches/),
    });

    fs.mkdirSync('/etc/salt/minion.d', { recursive: true });
    onTestFinished(() => fs.rmSync('/etc/salt', { recursive: true }));
    write('/etc/salt/grains', 'roles: [db]\nrack: 1\n');
    write('/etc/salt/minion_id', 'db7\n');
    write('/etc/salt/minion.d/a.conf', 'grains: {rack: 2}\n');
    expect(check()).toMatchObject({ stdout: expect.stringMatching(/^db7 2 /), stderr: '' });
    expect(hoststate(['grains', 'roles']).stdout).toBe('- db\n');
  });

  test('core grains have the values that the host shows', () => {
    const { write, render } = tree();
    write('/etc/machine-id', 'abc\n');
    write('/etc/hosts', `10.1.2.3 ${sh('uname -n')}`);
    const names = ['machine_id', 'fqdn_ip4', 'swap_total', 'efi', 'osfullname', 'systemd:version'];
    const judge = `free -m | awk '/^Swap/ { print $2 }'
      test -e /sys/firmware/efi/efivars && echo True || echo False
      . /etc/os-release; echo "$NAME"; systemctl --version | awk 'NR == 1 { print $2 }'`;
    expect(
      `${render(names.map((name) => `{{ salt['grains.get']('${name}') }}`).join('\n'))}\n`,
    ).toBe(`abc\n['10.1.2.3']\n${sh(judge)}`);
  });

  test.for([
    "grains.get('virtual_subtype')",
    "grains['biosversion']",
    "salt['grains.get']('dns:nameservers', [])",
    "salt['config.get']('shell')",
    "salt['grains.filter_by']({'default': 1}, grain='productname')",
  ])('%s is unsupported, never absent', (expression) => {
    const text = `{% if ${expression} %}\na: test.nop\n{% endif %}\n`;
    const { status, stdout } = tree().command('check', text, '--json');
    expect([status, JSON.parse(stdout).unsupported]).toMatchObject([
      2,
      [{ line: 1, name: expect.stringMatching(/^grains\./) }],
    ]);
  });

  test('virtual is given or unsupported, and a pillar value does not hide a name', () => {
    const { command } = tree();
    const { stdout, stderr } = command('render', "{{ grains.get('virtual', 'absent') }}");
    expect(stdout + stderr).toMatch(
      /^(physical|kvm|VMware|VirtualBox)\n$|virtual is not supported/,
    );
    const pillar = '--pillar={"a": "efi", "b": "typo"}';
    expect(command('render', "{{ grains['efi'] }}", pillar).stdout).toMatch(/^(True|False)\n$/);
    expect(command('render', "{{ grains['typo'] }}", pillar).stderr).toContain(
      'grains.typo is undefined',
    );
  });
});

test.for([
  ["salt['slsutil.serialize']('yaml', {'b': 1, 'a': [1]})", 'a: [1]\nb: 1'],
  ["salt['slsutil.serialize']('yaml', {'b': 1})", '{b: 1}'],
  ["{'b': 'é', 'a': 2} | tojson", '{"b": "\\u00e9", "a": 2}'],
  ["{'b': 'é', 'a': 2} | json", '{"a": 2, "b": "é"}'],
  ["salt['pkg.version']('nothing-like-it', 'nor-this')", "{'nothing-like-it': '', 'nor-this': ''}"],
  ["salt['pkg.version_cmp']('1.0', '2')", '-1'],
])('%s', ([expression, text]) => {
  expect(tree().render(`{{ ${expression} }}`)).toBe(text);
});

test('context replaces a whole value of defaults, and opts.test tells a dry run', () => {
  const { root, write, command } = tree();
  write('t.jinja', '{{ d }} {{ opts.test }}');
  const text = `@/f:\n  file.managed: [source: "salt://t.jinja", template: jinja, defaults: {d: {x: 1}}, context: {d: {y: 2}}]\n`;
  command('apply', text);
  expect(fs.readFileSync(`${root}/f`, 'utf8')).toBe("{'y': 2} False");
  expect(command('apply', text, '--dry-run').stdout).toContain("+{'y': 2} True");
});

test('mount, write and unmount run in turn under apply, and keep refuses them', async (context) => {
  const { root, dir, image, write, applyText } = tree();
  const source = image(context, 'ext4');
  const text = `up:\n  mount.mounted: [name: ${dir('m')}, device: ${source}, fstype: ext4, persist: 0]
@/m/f:\n  file.managed: [contents: inside, require: [mount: up]]
down:\n  mount.unmounted: [name: @/m, require: [file: @/m/f]]
@/m/g:\n  file.managed: [require: [mount: down]]\n`;
  expect(ends(await applyText(text))).toBe('changed,changed,changed,changed');
  expect([sourceAt(`${root}/m`), fs.readdirSync(`${root}/m`)]).toEqual(['', ['g']]);
  expect(sh('debugfs -R "cat f" "$1"', source)).toBe('inside\n');
  await expect(keep(await loadStates(write('a.sls', text)))).rejects.toThrow(/but not kept/);
  await expect(applyText(text.replace(', require: [file: @/m/f]', ''))).rejects.toThrow(
    /contradict/,
  );
});

test.for([
  ['file.directry', 'did you mean file.directory?'],
  ['file.recurce', 'did you mean file.recurse?'],
  ['flie.managed', 'did you mean file.managed?'],
  ['files.managed', 'did you mean file.managed?'],
  ['file.append', ''],
  ['pip.installed', ''],
])('%s under --skip-unsupported', ([name, message]) => {
  const { status, stderr } = tree().command('apply', `@/x: ${name}\n`, '--skip-unsupported');
  expect([status, stderr]).toEqual([message ? 2 : 0, expect.stringContaining(message)]);
});

test('file.absent, file.symlink and creates', async () => {
  const { root, applyText } = tree();
  sh('cd "$1"; mkdir -p old/d; : >link', root);
  const text = `@/old: file.absent
@/link:\n  file.symlink: [target: first, force: True]
@/first:\n  file.managed: [contents: new, creates: @/first]\n`;
  expect(ends(await applyText(text))).toBe('changed,changed,changed');
  fs.writeFileSync(`${root}/link`, 'edited');
  expect(ends(await applyText(text))).toBe('unchanged,unchanged,unchanged');
  expect([fs.existsSync(`${root}/old`), fs.readFileSync(`${root}/first`, 'utf8')]).toEqual([
    false,
    'edited',
  ]);
});

test.for([
  ['@/d: file.absent\n@/d/f:\n  file.managed: [makedirs: True]\n', 'changed,changed'],
  [
    '@/d: file.absent\n@/d/e:\n  file.directory: [makedirs: True]\n@/d/f: file.managed\n',
    'changed,changed,changed',
  ],
  ['@/d: file.absent\n@/d/f: file.managed\n', 'changed,ENOENT'],
  ['@/d: file.absent\n@/d/f: file.absent\n', 'changed,unchanged'],
  [
    'old:\n  file.absent: [name: @/d]\n@/d:\n  file.symlink: [target: x, require: [old]]\n',
    'changed,changed',
  ],
  ['@/d/f: file.absent\na:\n  test.succeed_with_changes: [creates: @/d/f]\n', 'changed,changed'],
  ['@/n/f:\n  file.managed: [makedirs: True]\n@/n: file.absent\n', 'changed,changed'],
])('a dry run foresees what follows from a removal: %j', async ([text, expected]) => {
  const { root, applyText } = tree();
  sh('cd "$1"; mkdir -p d/e; : >d/f', root);
  expect([ends(await applyText(text, { dryRun: true })), ends(await applyText(text))]).toEqual([
    expected.replace(/\bchanged/g, 'would-change'),
    expected,
  ]);
});

test('an empty creates skips its state, and says why', async () => {
  const [{ comment }] = await tree().applyText('a:\n  test.fail_without_changes: [creates: []]\n');
  expect(comment).toBe('not run: creates is an empty list');
});

test('file.symlink gives its owner and mode to the parents that it makes', async (context) => {
  needsRealRoot(context);
  const { root, applyText } = tree();
  await applyText(
    '@/p/q/l:\n  file.symlink: [target: x, makedirs: True, user: 7, group: 8, mode: 750]\n',
  );
  expect(sh('stat -c %u:%g:%a "$1"/p{,/q}', root)).toBe('7:8:750\n7:8:750\n');
});

test.for([
  ['1.10', 'is read as a number'],
  ['010', 'is read as a number'],
  ['@/l', 'is the link itself'],
  ['./l', 'is the link itself'],
])('file.symlink refuses the target %s', async ([target, problem]) => {
  await expect(
    tree().applyText(`@/l:\n  file.symlink: [target: ${target}, force: True]\n`),
  ).rejects.toThrow(`target ${problem}`);
});

test('the test states, and packages that must be gone', async () => {
  const { applyText, render } = tree();
  const results = await applyText(`a: test.succeed_with_changes
b:\n  test.show_notification: [text: hello]
c: test.fail_without_changes
d: test.fail_with_changes
e:\n  test.nop: [onchanges: [test: a]]
f:\n  test.succeed_without_changes: [watch: [test: a]]
g:\n  test.configurable_test_state: [changes: False, warnings: mind]
h:\n  test.check_pillar: [present: [key]]
bash: pkg.removed
nothing-like-it: pkg.purged\n`);
  expect(ends(results)).toBe(
    'changed,unchanged,ERR_STATE_FAILED,ERR_STATE_FAILED,unchanged,changed,unchanged,ERR_STATE_FAILED,ERR_PACKAGE_PRESENT,unchanged',
  );
  expect([results[1].comment, results[3].changes.length, results[6].warnings]).toEqual([
    'hello',
    1,
    ['mind'],
  ]);
  expect(render("{{ salt['pkg.version']('bash') }}")).toBe(
    sh('dpkg-query -W bash | cut -f2').trim(),
  );
});

describe('debugging a template', () => {
  const pillar = '--pillar={"db": {"password": "hunter2", "tls": true}}';
  const text = '@/f:\n  file.managed:\n    - contents: {{ 1 + 1 }} {{ pillar.db.password }}\n';

  test('render and pillar hide secrets unless asked', () => {
    const { command, render } = tree();
    expect(command('render', text, pillar).stdout).toContain('contents: 2 (hidden)\n');
    expect(render(text, pillar)).toContain('contents: 2 hunter2');
    expect(hoststate(['pillar', pillar]).stdout).toBe('db:\n  password: (hidden)\n  tls: true\n');
    expect(hoststate(['pillar', 'db:password', pillar, '--show-secrets', '--json']).stdout).toBe(
      '"hunter2"\n',
    );
  });

  test.for([
    '{% for c in pillar.db.password %}{{ c }}{% endfor %}',
    '{% set a, b = pillar.db.password[:2] %}{{ a }}{{ b }}',
  ])('render hides the characters of a secret in %s', (template) => {
    expect(tree().command('render', template, pillar).stdout).toMatch(/^(\(hidden\))+\n?$/);
  });

  test('a YAML error shows the rendered line', () => {
    const broken =
      '{% set v = "a: b" %}\nx:\n  test.nop:\n    - name: {{ v }} {{ pillar.db.password }}\n';
    const { stderr } = tree().command('check', broken, pillar);
    expect(stderr).toMatch(/a\.sls:4: .*\n +rendered as line 4: +- name: a: b \(hidden\)\n/);
  });

  test('--show-secrets reveals a diff, and the file stays a secret', () => {
    const { root, write, command } = tree();
    const run = (...flags) => command('apply', ...flags, `--run-dir=${root}/run`).stdout;
    write('f', 'old\n');
    expect(run(text, pillar, '--dry-run')).not.toContain('hunter2');
    expect(run(text, pillar, '--show-secrets')).toMatch(/-old\n +\+2 hunter2/);
    expect(run('@/f:\n  file.managed: [contents: plain]\n')).not.toContain('hunter2');
  });
});

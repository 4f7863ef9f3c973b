// lib/schema.json and the loader agree on which state files are good.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadStates } from '../../lib/sls.js';
import { COMMON_ARGUMENTS, FUNCTIONS } from '../../src/sls/modules/table.js';
import { REQUISITES } from '../../src/sls/salt/declarations.js';
import { hoststate, projectRoot } from '../beds/kernel.js';
import { emptyFolder, write } from './support.js';

const schema = JSON.parse(readFileSync(join(projectRoot, 'lib/schema.json'), 'utf8'));
// Strict mode refuses a misspelt keyword. Its rules on types and overlaps are only matters of style.
const ajv = new Ajv({ strictTypes: false, allowMatchingProperties: true, inlineRefs: false });
const validate = ajv.compile(schema);

const folder = emptyFolder(afterAll);
write(join(folder, 'base.sls'), '/srv/base: file.directory\n');
const pillar = write(join(folder, 'pillar.yaml'), 'text: hello\n');

/** The loader passes over some mistakes with a warning, as Salt does. The schema rejects those. */
const IGNORED = /has no argument|has no name and colon|name is not a string/;

async function verdicts(text) {
  const file = write(join(folder, 'states.sls'), text);
  const loader = await loadStates(file, { pillar }).then(
    (states) => !states.some(({ warnings }) => warnings?.some((one) => IGNORED.test(one))),
    (error) => {
      if (!/^ERR_(INVALID|UNSUPPORTED)_STATE$/.test(error.code)) throw error;
      return false;
    },
  );
  return { loader, schema: validate(parse(text, { merge: true })) };
}

const GOOD = [
  '',
  '/srv/a: file.directory',
  '/srv/a:\n  file.directory:',
  '/srv/a: {file.directory: []}',
  '/srv/a: {file: [directory]}',
  '/srv/a: {file: [{mode: 755}, directory, {user: root, group: root}]}',
  '/srv/a: {file.directory: [directory, {}]}',
  '/srv/a: {file.directory: [], test.nop: []}',
  '/srv/a: {file.directory: [mode: 0755, file_mode: "0644", dir_mode: 0o755]}',
  '/srv/a: {file.directory: [makedirs: yes, children_only: "False", follow_symlinks: 0]}',
  '/srv/a: {file.directory: [mode: None, recurse: null, clean: None]}',
  '/srv/a: {file.directory: [clean: False, allow_symlink: True, runas: root, retry: []]}',
  'a: {file.directory: [names: [/srv/a, /srv/b: [mode: 700], /srv/c: null]]}',
  'a: {test.nop: [names: null, name: null, order: last, failhard: True]}',
  'a: {test.nop: [order: -1]}',
  '80: test.nop',
  '__anchors: &a {mode: 700}\n/srv/a: {file.directory: [*a]}',
  'include:\nextend:\nexclude:',
  'include: [base, .base, base: base]',
  'include: [base]\nexclude: [base, sls: base, id: /srv/base]',
  'include: [base]\nextend: {/srv/base: {file: [mode: 700]}}',
  'include: [base]\nextend: {/srv/base: {file: null}}',
  'include: [base]\nextend: {/srv/base: {file: [managed, contents: a]}}',
  'include: [base]\nextend: {/srv/base: {file.directory: [mode: 700]}}',
  'include: [base]\nextend: {/srv/base: test.nop}',
  'include: [base]\na: {test.nop: [require: [/srv/base, id: /srv/base, sls: base]]}',
  'include: [base]\na: {test.nop: [require: {file: /srv/*}, watch: [file.directory: /srv/base]]}',
  'a: {test.nop: [require: null]}',
  '/mnt/a: {mount.mounted: [device: a, fstype: tmpfs]}\n/mnt/b: {mount.mounted: [use: [/mnt/a]]}',
  '{"/srv/a": {"file.directory": [{"mode": "755"}]}}',
];

const BAD = [
  '[a]',
  'a:',
  'a: {}',
  'a: [test.nop]',
  '/srv/a: file.directroy',
  '/srv/a: {file.directroy: []}',
  '/srv/a: {fiel.directory: []}',
  '/srv/a: {file: [directroy]}',
  '/srv/a: {file: directory}',
  '/srv/a: {file: [mode: 700]}',
  '/srv/a: {file: null}',
  '/srv/a: {file: [directory, managed]}',
  '/srv/a: {file: [directory, contents: a]}',
  '/srv/a: {file.directory: [managed]}',
  '/srv/a: {file.directory: [mode 700]}',
  '/srv/a: {file.directory: [700]}',
  '/srv/a: {file.directory: {mode: 700}}',
  '/srv/a: {file.directory: [], file.absent: []}',
  '/srv/a: {file.absent: [], file: [directory]}',
  '/srv/a: {file.directory: [mode: rwx]}',
  '/srv/a: {file.directory: [recurse: [usr]]}',
  '/srv/a: {file.directory: [clean: True]}',
  '/srv/a: {file.directory: [allow_symlink: no]}',
  '/srv/a: {file.managed: [template: mako]}',
  'a: {file.directory: [names: /srv/a]}',
  'a: {file.directory: [names: [/srv/a: [mdoe: 700]]]}',
  'a: {service.running: [enabled: True]}',
  'a: {cmd.run: []}',
  'a: {test.nop: [name: [a]]}',
  'a: {test.nop: [order: soon]}',
  'a: {test.nop: [failhard: maybe]}',
  'a: test.nop\nb: {test.nop: [require: a]}',
  'a: test.nop\nb: {test.nop: [requires: [a]]}',
  'a: test.nop\nb: {test.nop: [require: [tset: a]]}',
  'a: test.nop\nb: {test.nop: [require: [test: null]]}',
  'include: base',
  'include: [dev: base]',
  'exclude: [name: a]',
  'extend: [a]',
  'include: [base]\nextend: {/srv/base: {file: [mdoe: 700]}}',
  'include: [base]\nextend: {/srv/base: {file: [directory, contents: a]}}',
  'beacons: {inotify: [files: {/srv: {}}]}',
];

test.for(GOOD)('both accept %j', async (text) => {
  expect(await verdicts(text)).toEqual({ loader: true, schema: true });
});

test.for(BAD)('both reject %j', async (text) => {
  expect(await verdicts(text)).toEqual({ loader: false, schema: false });
});

test('hoststate check takes a JSON file that the schema takes', () => {
  const states = { '/srv/a': { file: ['directory', { mode: '755' }] } };
  expect(validate(states)).toBe(true);
  const file = write(join(folder, 'states.json'), JSON.stringify(states));
  expect(hoststate(['check', file])).toMatchObject({ status: 0, stderr: '' });
});

test.for([...REQUISITES])('they agree on the requisite %s', async (word) => {
  const isGood = !word.startsWith('prereq');
  const text = `a: test.nop\nb: {test.nop: [${word}: [test: a]]}`;
  expect(await verdicts(text)).toEqual({ loader: isGood, schema: isGood });
});

// What a function can't do without, by its name or its module's.
const NEEDED = {
  file: { name: '/srv/a' },
  mount: { name: '/mnt/a' },
  'file.symlink': { name: '/srv/a', target: '/srv/b' },
  'mount.mounted': { name: '/mnt/a', device: '/dev/a', fstype: 'ext4', persist: false },
  'mount.fstab_present': { name: '/dev/a', fs_file: '/mnt/a', fs_vfstype: 'ext4' },
  'mount.fstab_absent': { name: '/dev/a', fs_file: '/mnt/a' },
  'systemd.unit_file': { name: 'a', sections: { Service: { Nice: 1 } } },
  'sysctl.present': { name: 'vm.swappiness', value: 1 },
  'test.show_notification': { text: 'a' },
};

// Each argument is tried with all of these, and with its own `choices`.
const VALUES = [true, false, 'Yes', 'off', 1, 644, '644', '/srv/b', ['/srv/b'], [], { a: 1 }];
const FITTING = {
  contents_pillar: 'text',
  contents_grains: 'kernel',
  on_stale: 'remount',
  on_drift: 'fail',
  owner: { user: 'root' },
  scope: 'user',
  beneath: '/',
  add_mode: 'g+w',
  remove_mode: 'o-w',
  drop_in: 'limits',
  sections: { Service: { Nice: 1 } },
};
// No value of these is supported.
const REFUSED = ['onlyif', 'unless', 'check_cmd'];

describe.for([...FUNCTIONS])('%s', ([label, fun]) => {
  const needed = NEEDED[label] ?? NEEDED[label.split('.')[0]];
  const withArgument = (name, value) =>
    verdicts(JSON.stringify({ a: { [label]: [{ ...needed, [name]: value }] } }));
  const table = Object.entries({ ...COMMON_ARGUMENTS, ...fun.arguments }).filter(
    ([name]) => name !== 'name' && name !== 'names',
  );

  test('the schema takes each value that the loader takes, for every argument', async () => {
    const faults = [];
    for (const [name, { choices = [], read, refusal }] of table) {
      let isUsable = false;
      for (const value of [...VALUES, ...choices, ...[FITTING[name] ?? []].flat()]) {
        const { loader, schema } = await withArgument(name, value);
        isUsable ||= loader;
        // What a reader lets through, the state itself may still refuse.
        const mustAgree = loader || (refusal && !read);
        if (mustAgree && loader !== schema) faults.push({ name, value, loader, schema });
      }
      if (isUsable === REFUSED.includes(name)) faults.push({ name, isUsable });
    }
    expect(faults).toEqual([]);
  });

  test('both reject each argument when it is misspelt, or has a map for a plain value', async () => {
    const rejected = { loader: false, schema: false };
    for (const [name, { read }] of table) {
      expect(await withArgument(`${name}x`, true), name).toEqual(rejected);
      if (read && !['user', 'group', 'owner', 'sections'].includes(name))
        expect(await withArgument(name, { a: 1 }), name).toEqual(rejected);
    }
  });
});

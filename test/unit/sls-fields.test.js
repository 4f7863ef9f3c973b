// Whatever a program can declare, an SLS file can.
import * as hoststate from 'hoststate';
import { expect, test } from 'vitest';
import { COMMON_ARGUMENTS, FUNCTIONS } from '../../src/sls/modules/table.js';
import { load } from './sls-helpers.js';

const MOUNT = { device: 't', fstype: 'tmpfs' };
const SERVICE = { name: 'a' };

/** For each kind: its function, the arguments that this needs, and the fields that are had in another way. */
const FORMS = {
  absent: ['file.absent'],
  directory: [
    'file.directory',
    { recurse: ['silent'] },
    { files: 'recurse', directories: 'recurse' },
  ],
  file: ['file.managed', {}, { contents: 'contents', source: 'source' }],
  symlink: ['file.symlink', { target: 'a' }],
  mounted: [
    'mount.mounted',
    { ...MOUNT, persist: false },
    { remountOn: 'watch', remountsUnmanaged: 'watch' },
  ],
  unmounted: ['mount.unmounted'],
  swap: ['mount.swap'],
  sysctl: ['sysctl.present', { name: 'vm.swappiness', value: 1 }, { persist: 'persist' }],
  packageInstalled: ['pkg.installed', SERVICE],
  serviceRunning: [
    'service.running',
    SERVICE,
    { enabled: 'enable', restartOn: 'watch', reloadOn: 'reload', unmask: 'unmask' },
  ],
  serviceStopped: ['service.dead', SERVICE, { enabled: 'enable' }],
  serviceEnabled: ['service.enabled', SERVICE],
  serviceDisabled: ['service.disabled', SERVICE],
  serviceMasked: ['service.masked', SERVICE],
  serviceUnmasked: ['service.unmasked', SERVICE],
  unitFile: ['systemd.unit_file', { name: 'a', sections: { Unit: { Description: 'a' } } }],
};

const one = async (label, args, options) =>
  (await load(JSON.stringify({ '/x': { [label]: [args] } }, null, 1), options))[0];

test('every kind has a function', () => {
  // All that `defineState` makes have one source text.
  const kinds = Object.entries(hoststate).flatMap(([name, one]) =>
    String(one) === String(hoststate.absent) ? name : [],
  );
  expect(kinds.sort()).toEqual(Object.keys(FORMS).sort());
});

test.for(Object.entries(FORMS))('every field of %s has an argument', async ([kind, form]) => {
  const [label, needed = {}, indirect = {}] = form;
  const state = await one(label, needed);
  const { nameField, arguments: own, watches } = FUNCTIONS.get(label);
  const table = { ...COMMON_ARGUMENTS, ...own, ...(watches && { watch: {} }) };
  const had = [nameField, 'id', 'requires', ...Object.values(table).map(({ field }) => field)];
  const lacking = Object.keys({ ...state.wanted, ...state.wanted.recurse }).filter(
    (field) => !had.includes(field) && !(indirect[field] in table),
  );
  expect([state.kind, lacking]).toEqual([kind, []]);
});

test.for([
  ...Object.values(FORMS),
  ['mount.mounted', { ...MOUNT, mount: false, on_drift: 'fail' }],
  ['mount.mounted', { ...MOUNT, mount: false, persist: false, mkmnt: true }],
  ['mount.fstab_present', { fs_file: '/a', fs_vfstype: 'tmpfs' }],
  ['mount.fstab_absent', { fs_file: '/a' }],
  ['pkg.removed', SERVICE],
  ['test.nop'],
])('%s takes needs_mount and beneath', async ([label, needed]) => {
  expect(await one(label, { ...needed, needs_mount: '/m', beneath: '/' })).toMatchObject({
    needsMount: ['/m'],
    beneath: '/',
    warnings: [],
  });
});

test.each([
  ['mount.mounted', { ...MOUNT, on_drift: 'fail' }, { onDrift: 'fail' }],
  ['mount.swap', { discard: 'once' }, { discard: 'once' }],
  ['mount.swap', { discard: 'yes' }, { discard: true }],
  ['file.absent', { recursive: false }, { recursive: false }],
  ['file.directory', { parents_inherit: false }, { parentsInherit: false }],
  ['file.managed', { parents_inherit: false }, { parentsInherit: false }],
  ['file.symlink', { target: 'a', parents_inherit: false }, { parentsInherit: false }],
  ['file.directory', { add_mode: 'g+w' }, { recurse: { addMode: expect.anything() } }],
  ['file.directory', { remove_mode: 'o-w' }, { recurse: { removeMode: expect.anything() } }],
  ['pkg.installed', { name: 'a', root: '/r' }, { root: '/r' }],
  ['sysctl.present', { name: 'vm.swappiness', value: 1, persist: false }, { persist: false }],
])('%s %j reaches its field', async (label, args, wanted) => {
  expect((await one(label, args)).wanted).toMatchObject(wanted);
});

test("systemd.unit_file writes what unitFile does, and hides the pillar's values", async () => {
  const Service = { ExecStart: ['/bin/a', '5%', { raw: '%i' }], Environment: { A: 'hush' } };
  const args = { name: 'a@', sections: { Service: { ...Service, Nice: null } }, drop_in: 'b' };
  const ExecStart = ['/bin/a', '5%', hoststate.unitFile.raw('%i')];
  const { sections, dropIn } = hoststate.unitFile({
    unit: 'a@',
    dropIn: 'b',
    sections: { Service: { ...Service, ExecStart } },
  }).wanted;
  const { wanted } = await one('systemd.unit_file', args, { pillar: { a: 'hush' } });
  expect(wanted).toMatchObject({ sections, dropIn, showChanges: false });
});

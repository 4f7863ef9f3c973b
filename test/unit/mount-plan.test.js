// The plan of a mount, from plain data: no kernel is asked.
import { mounted } from 'hoststate';
import { parseMountinfo } from 'hoststate/mount';
import { expect, test } from 'vitest';
import { planMount, plan as planState } from '../../src/states/mounted/plan.js';

const entry = (flags, superFlags = 'rw', target = '/t') => ({
  ...parseMountinfo(`5 1 8:1 / ${target} ${flags} - ext4 /dev/sda1 ${superFlags}`)[0],
  key: 5,
});
const present = (mount, more) => ({
  is: 'present',
  entry: mount,
  ...{ siblings: [], submounts: [], copies: [], data: [], differences: [], ...more },
});
const fixed = { differences: [{ from: 'data=ordered', to: 'data=journal' }] };
const plain = entry('rw,relatime');

function plan(fields, found, input) {
  const { wanted } = mounted({ target: '/t', source: '/dev/sda1', fstype: 'ext4', ...fields });
  const forecast = { supplies: () => false };
  const planned = planMount(wanted, found, { done: [], changed: () => true, forecast, ...input });
  return planned.conflict ?? planned.steps.map(({ action }) => action).join();
}

test.for([
  ['a match', { options: [] }, present(plain), /^$/],
  ['options that are not managed', {}, present(entry('ro,noexec')), /^$/],
  ['a flag of the mount', { options: 'nodev' }, present(plain), /^flags$/],
  ['a flag of the superblock', { options: 'sync' }, present(plain), /^superblock$/],
  ['propagation', { options: 'shared' }, present(plain), /^propagation$/],
  ['a trigger', { options: [], remountOn: ['x'] }, present(plain), /^superblock$/],
  ['a vacant place', {}, { is: 'vacant', point: { type: 'directory', path: '/t' } }, /^mount$/],
  ['another mount', {}, { is: 'other', entry: plain }, /replace would allow/],
  ['another mount, with replace', { replace: true }, { is: 'other', entry: plain }, /^replace$/],
  ['a fixed option', { options: 'data=journal' }, present(plain, fixed), /a remount can't/],
  [
    'the same, with replace',
    { options: 'data=journal', replace: true },
    present(plain, fixed),
    /^replace$/,
  ],
  ['a stale mount', { onStale: 'remount' }, { is: 'stale', entry: plain }, /^replace$/],
  [
    'a superblock that is shared',
    { options: 'sync', replace: true },
    present(plain, { siblings: [entry('rw', 'rw', '/other')] }),
    /would also change \/other/,
  ],
  [
    'onDrift: fail',
    { options: 'nodev', onDrift: 'fail' },
    present(plain),
    /nodev is declared.*onDrift/,
  ],
  [
    'the same, with replace',
    { options: 'data=journal', onDrift: 'fail', replace: true },
    present(plain, fixed),
    /onDrift/,
  ],
])('%s', ([, fields, found, outcome]) => {
  expect(plan(fields, found)).toMatch(outcome);
});

test('what is left after a change is never replaced without leave', () => {
  const done = [{ action: 'mount' }];
  const { wanted } = mounted({ target: '/t', source: '/dev/sda1', options: 'data=journal' });
  expect(() => planState(wanted, { found: present(plain, fixed) }, { done })).toThrow(
    expect.objectContaining({ code: 'ERR_NOT_CONVERGED' }),
  );
});

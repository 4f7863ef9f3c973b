// The service states under `keep`. Its full pass is far off, so only an event can bring a repair.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { file, keep, serviceRunning } from 'hoststate';
import { INSTALL, patient, until } from './bed.js';
import { makeStateBed } from './state-bed.js';

const bed = makeStateBed();

test('a stopped, killed or disabled service is repaired, and a oneshot runs only on a trigger', async (t) => {
  const service = bed.logger(INSTALL);
  const runs = bed.log();
  const oneshot = bed.unit(`[Service]\nType=oneshot\nExecStart=${runs.add('ran')}\n`);
  const path = `${bed.scratch}/input`;
  const input = file({ path, contents: 'wanted' });
  const { unit } = service;
  const states = [
    input,
    serviceRunning({ unit, enabled: true }),
    serviceRunning({ unit: oneshot, restartOn: [input] }),
  ];
  const repairs = [];
  const onResult = ({ name, changes }) =>
    repairs.push(...changes.map(({ field }) => `${name} ${field}`));
  const keeper = await keep(states, { ...patient, runDir: bed.runDir, onResult });
  t.after(() => keeper.close());
  const repaired = async (expected) => {
    await until(() => repairs.includes(expected), expected);
    repairs.splice(repairs.indexOf(expected), 1);
  };
  for (const first of [`${unit} enabled`, `${unit} running`, `${oneshot} ran`])
    await repaired(first);

  bed.systemctl('stop', unit);
  await repaired(`${unit} running`);
  bed.systemctl('kill', '--signal=KILL', unit);
  await repaired(`${unit} running`);
  bed.systemctl('disable', '--no-reload', unit);
  await repaired(`${unit} enabled`);
  execFileSync('find', [bed.configDirectory, '-type', 'l', '-name', unit, '-delete']);
  await repaired(`${unit} enabled`);
  assert.deepEqual([service.lines().length, bed.systemctl('is-enabled', unit)], [3, 'enabled']);
  assert.deepEqual(runs.lines(), ['ran']);

  bed.write(path, 'tampered');
  await repaired(`${oneshot} ran`);
  assert.deepEqual(runs.lines(), ['ran', 'ran']);
});

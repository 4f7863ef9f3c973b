// Service states while systemctl works on the same unit.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  keep,
  serviceDisabled,
  serviceEnabled,
  serviceMasked,
  serviceRunning,
  serviceStopped,
  serviceUnmasked,
} from 'hoststate';
import { INSTALL, patient, SLEEPER } from './bed.js';
import { makeStateBed } from './state-bed.js';

const bed = makeStateBed();

/**
 * Gives the status and the changed fields of the last state, each of which must need a change.
 * systemctl runs between its look and its act, which is when a keeper emits `acting`.
 */
async function racedBy(systemctlArgs, ...states) {
  const keeper = await keep([], { runDir: bed.runDir, ...patient, retryMs: 3_600_000 });
  let acts = 0;
  keeper.on('acting', (begins) => {
    if (begins && ++acts === states.length) bed.systemctl(...systemctlArgs);
  });
  const { status, changes, error } = (await keeper.update(states)).results.at(-1);
  await keeper.close();
  assert.ok(acts >= states.length, 'systemctl ran');
  return [error?.message ?? status, ...changes.map(({ field }) => field)];
}

test('a start or a stop that systemctl did first is not reported as ours', async () => {
  const { unit, lines } = bed.logger();
  assert.deepEqual(await racedBy(['start', unit], serviceRunning({ unit })), ['unchanged']);
  assert.deepEqual(await racedBy(['stop', unit], serviceStopped({ unit })), ['unchanged']);
  assert.deepEqual([lines(), bed.show(unit, 'ActiveState')], [['start'], 'inactive']);
});

test('nor is a link that systemctl made or removed first', async () => {
  const unit = bed.unit(SLEEPER + INSTALL);
  for (const [verb, state] of [
    ['enable', serviceEnabled],
    ['disable', serviceDisabled],
    ['mask', serviceMasked],
    ['unmask', serviceUnmasked],
  ]) {
    const got = await racedBy([verb, '--no-reload', unit], state({ unit }));
    assert.deepEqual([verb, ...got], [verb, 'unchanged']);
  }
  assert.equal(bed.systemctl('is-enabled', unit), 'disabled');
});

for (const field of ['reloadOn', 'restartOn']) {
  test(`${field} starts a unit that systemctl has just stopped, and says so`, async () => {
    const { unit, lines } = bed.logger();
    bed.systemctl('start', unit);
    const config = bed.text();
    const service = serviceRunning({ unit, [field]: [config] });
    assert.deepEqual(await racedBy(['stop', unit], config, service), ['changed', 'running']);
    await bed.expectLast([config, service], 'unchanged');
    assert.deepEqual(lines(), ['start', 'start']);
  });
}

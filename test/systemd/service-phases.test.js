// Service states on units that are slow, crashing, still in transition, static or missing.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { apply, serviceMasked, serviceRunning, serviceStopped } from 'hoststate';
import { INSTALL, patient, SLEEPER } from './bed.js';
import { makeStateBed } from './state-bed.js';

const bed = makeStateBed();
const { expectLast, text } = bed;

test('a Type=notify unit that takes 5 s to be ready or to stop is waited for', async () => {
  const [ours, theirs] = [1, 2].map(() => bed.notifier('sleep 5', 'ExecStop=sleep 5\n'));
  for (const [verb, state, end] of [
    ['start', serviceRunning, 'active'],
    ['stop', serviceStopped, 'inactive'],
  ]) {
    bed.systemctl(verb, '--no-block', theirs);
    const { results } = await apply([state({ unit: ours }), state({ unit: theirs })], patient);
    assert.deepEqual(
      results.map(({ status }) => status),
      ['changed', 'unchanged'],
    );
    assert.ok(results[0].durationMs >= 5000);
    assert.deepEqual([bed.show(ours, 'ActiveState'), bed.show(theirs, 'ActiveState')], [end, end]);
  }
});

test('a unit in a crash loop, declared stopped, is stopped', async () => {
  const looping = (delay) =>
    bed.unit(
      `[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=false\nRestart=always\nRestartSec=${delay}\n`,
    );
  for (const unit of [looping('1h'), looping('300ms')]) {
    bed.systemctl('start', unit);
    await bed.reaches(unit, 'SubState', 'auto-restart');
    await expectLast(serviceStopped({ unit }), 'changed', ['running']);
    assert.match(bed.show(unit, 'ActiveState'), /^(inactive|failed)$/);
    await expectLast(serviceStopped({ unit }), 'unchanged');
  }
});

test('a unit still starting, declared running, times out as still activating, and then returns once active', async () => {
  const gate = bed.gate();
  const unit = bed.notifier(gate.wait);
  bed.systemctl('start', '--no-block', unit);
  await bed.reaches(unit, 'StatusText', 'warming up');
  // The limit also covers connecting and reading the unit.
  const { error } = await expectLast(serviceRunning({ unit, timeoutMs: 6000 }), 'failed');
  assert.equal(error.code, 'ERR_TIMEOUT');
  assert.match(error.message, /still activating.*"warming up"/);
  assert.doesNotMatch(error.message, /dead/);

  const applied = expectLast(serviceRunning({ unit }), 'unchanged');
  await gate.open();
  await applied;
  assert.equal(bed.show(unit, 'ActiveState'), 'active');
});

test('a unit still stopping, declared running, is started once it has stopped', async () => {
  const unit = bed.unit(`${SLEEPER}ExecStop=sleep 2\n`);
  bed.systemctl('start', unit);
  const before = bed.show(unit, 'MainPID');
  bed.systemctl('stop', '--no-block', unit);
  await expectLast(serviceRunning({ unit }), 'changed', ['running']);
  assert.equal(bed.show(unit, 'ActiveState'), 'active');
  assert.notEqual(bed.show(unit, 'MainPID'), before);
});

test('a unit whose condition fails, declared running, fails and names the condition', async () => {
  const unit = bed.unit(`[Unit]\nConditionPathExists=/no/such/file\n${SLEEPER}`);
  const { error } = await expectLast(serviceRunning({ unit }), 'failed');
  assert.equal(error.code, 'ERR_JOB_FAILED');
  assert.match(error.message, /its condition is not met: ConditionPathExists=\/no\/such\/file/);
});

test('running but disabled, with a changed trigger: enabled and restarted in one run', async () => {
  const { unit, lines } = bed.logger(INSTALL);
  bed.systemctl('start', unit);
  const config = text();
  const states = [config, serviceRunning({ unit, enabled: true, restartOn: [config] })];
  await expectLast(states, 'changed', ['enabled', 'restarted']);
  assert.deepEqual([bed.systemctl('is-enabled', unit), lines()], ['enabled', ['start', 'start']]);
  await expectLast(states, 'unchanged');
});

test('two drop-in edits, each followed by a restart, both take effect', async () => {
  const { add, lines } = bed.log();
  const unit = bed.unit(`${SLEEPER}ExecStartPre=${add('[$A$B]')}\n`);
  bed.systemctl('start', unit);
  const dropIn = (name, more) =>
    text(
      `${bed.configDirectory}/${unit}.d/${name}.conf`,
      `[Service]\nEnvironment=${name}=${name}\n`,
      more,
    );
  const a = dropIn('A');
  const first = serviceRunning({ id: 'first', unit, restartOn: [a] });
  const b = dropIn('B', { requires: [first] });
  const second = serviceRunning({ id: 'second', unit, restartOn: [b] });
  await expectLast([a, first, b, second], 'changed', ['daemonReloaded', 'restarted']);
  assert.deepEqual(lines(), ['[]', '[A]', '[AB]']);
});

test('a static unit, declared enabled twice, is unchanged with a warning; masking it works', async () => {
  const unit = bed.unit();
  bed.systemctl('start', unit);
  for (const _ of [1, 2]) {
    const { warnings } = await expectLast(serviceRunning({ unit, enabled: true }), 'unchanged');
    assert.match(warnings.join(), /is static and can't be enabled/);
  }
  await expectLast(serviceMasked({ unit }), 'changed', ['masked']);
  assert.equal(bed.systemctl('is-enabled', unit), 'masked');
  await expectLast(serviceMasked({ unit }), 'unchanged');
});

test('a unit that does not exist, declared stopped, is unchanged', async () => {
  const { comment } = await expectLast(
    serviceStopped({ unit: bed.name(), enabled: false }),
    'unchanged',
  );
  assert.match(comment, /does not exist/);
});

test('a oneshot, declared running, runs at each apply and warns of that', async () => {
  const { add, lines } = bed.log();
  const unit = bed.unit(`[Service]\nType=oneshot\nExecStart=${add('ran')}\n`);
  for (const _ of [1, 2]) {
    const { warnings } = await expectLast(serviceRunning({ unit }), 'changed', ['ran']);
    assert.match(warnings.join(), /each apply that checks it runs it/);
  }
  assert.deepEqual(lines(), ['ran', 'ran']);
});

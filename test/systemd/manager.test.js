import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { existsSync, readlinkSync, symlinkSync } from 'node:fs';
import { after, describe, test } from 'node:test';
import { connect, SystemdError } from 'hoststate/systemd';
import { INSTALL, makeBed, patient, rejection, SLEEPER, until } from './bed.js';

const bed = makeBed();
const manager = await connect(patient);
after(() => manager.close());
/** It must run out in the last wait, so the calls before that have time for a stall. */
const brief = { timeoutMs: 6000 };

describe('looking', () => {
  test('status agrees with systemctl, and a bare name is a service', async () => {
    const unit = bed.notifier('true', `[Unit]\nDescription=Café "☕" \\\\ 🙂\n${INSTALL}`);
    bed.systemctl('start', unit);
    const { changedAt, ...status } = await manager.status(unit.replace('.service', ''));
    assert.deepEqual(status, {
      name: unit,
      description: bed.show(unit, 'Description'),
      loadState: 'loaded',
      activeState: 'active',
      subState: 'running',
      unitFileState: 'disabled',
      mainPid: Number(bed.show(unit, 'MainPID')),
      result: 'success',
      statusText: 'serving',
      exitStatus: null,
      exitSignal: null,
    });
    assert.ok(Math.abs(Date.now() - changedAt) < patient.timeoutMs);
  });

  test('status works for every type of unit that the host has', async () => {
    const byType = new Map((await manager.list()).map((row) => [row.name.split('.').at(-1), row]));
    assert.ok(byType.size >= 7);
    for (const { name, loadState } of byType.values()) {
      assert.equal((await manager.status(name)).loadState, loadState, name);
    }
    assert.equal((await manager.status('-.mount')).activeState, 'active');
  });

  test('an unknown unit has a status too', async () => {
    const { loadState, activeState } = await manager.status(bed.name());
    assert.deepEqual([loadState, activeState], ['not-found', 'inactive']);
  });

  test('properties come from both interfaces, with their types', async () => {
    const unit = bed.unit(`${SLEEPER}Environment=A=1 B=2\nNice=-3\nLimitCORE=4096\n`);
    const names = ['Id', 'CanStart', 'Environment', 'Nice', 'LimitCORE', 'MemoryMax', 'Job'];
    assert.deepEqual(await manager.properties(unit, names), {
      Id: unit,
      CanStart: true,
      Environment: ['A=1', 'B=2'],
      Nice: -3,
      LimitCORE: 4096,
      MemoryMax: Number.POSITIVE_INFINITY,
      Job: [0, '/'],
    });
    const all = await manager.properties(unit);
    assert.deepEqual([all.Id, all.ExecStart[0][1]], [unit, ['sleep', 'infinity']]);
  });

  test('an unknown property suggests the nearest', async () => {
    await assert.rejects(manager.properties('dbus', ['MainPid']), {
      code: 'ERR_UNKNOWN_PROPERTY',
      message: /did you mean MainPID/,
    });
  });

  test('list filters by pattern and state', async () => {
    const good = bed.unit(SLEEPER, 'listed-a.service');
    const bad = bed.unit('[Service]\nType=oneshot\nExecStart=false\n', 'listed-b.service');
    bed.systemctl('start', good, bad);
    const patterns = [bed.name('listed-*')];
    const names = async (states) => (await manager.list({ patterns, states })).map((u) => u.name);
    assert.deepEqual(await names(), [good, bad]);
    assert.deepEqual(await names(['failed']), [bad]);
  });

  test('systemState agrees with systemctl', async () => {
    assert.equal(await manager.systemState(), bed.systemctl('is-system-running'));
  });
});

describe('jobs', () => {
  test('start, reload, restart, reloadOrRestart and stop', async () => {
    const { unit, lines } = bed.logger();
    const started = await manager.start(unit, patient);
    assert.equal(started.mainPid, Number(bed.show(unit, 'MainPID')));
    assert.equal((await manager.reload(unit, patient)).mainPid, started.mainPid);
    assert.notEqual((await manager.restart(unit, patient)).mainPid, started.mainPid);
    await manager.reloadOrRestart(unit, patient);
    assert.equal((await manager.stop(unit, patient)).activeState, 'inactive');
    assert.deepEqual(lines(), ['start', 'reload', 'start', 'reload']);
    assert.equal(bed.show(unit, 'ActiveState'), 'inactive');
  });

  test('a unit without ExecReload= refuses a reload, and reloadOrRestart restarts it', async () => {
    const unit = bed.unit();
    const { mainPid } = await manager.start(unit, patient);
    await assert.rejects(manager.reload(unit), {
      code: 'ERR_SYSTEMD_REFUSED',
      message: /ExecReload=/,
    });
    assert.notEqual((await manager.reloadOrRestart(unit, patient)).mainPid, mainPid);
  });

  test('instances and aliases work, and report the primary name', async () => {
    const instance = bed.unit(SLEEPER, 'tpl@.service').replace('@', '@a\\x2db');
    assert.equal((await manager.start(instance, patient)).name, instance);

    const [unit, alias] = [bed.unit(), bed.name()];
    symlinkSync(unit, `${bed.unitDirectory}/${alias}`);
    assert.equal((await manager.start(alias, patient)).name, unit);
    assert.equal((await manager.stop(alias, patient)).activeState, 'inactive');
  });

  test('a oneshot counts as started once it has run', async () => {
    const { add, lines } = bed.log();
    const unit = bed.unit(`[Service]\nType=oneshot\nExecStart=${add('ran')}\n`);
    const { activeState, exitStatus } = await manager.start(unit, patient);
    assert.deepEqual([activeState, exitStatus, lines()], ['inactive', 0, ['ran']]);
  });

  test('overlapping jobs each get their own outcome', async () => {
    const units = [0, 3, 0, 4].map((code) =>
      bed.unit(`[Service]\nType=oneshot\nExecStart=sh -c 'exit ${code}'\n`),
    );
    const ends = units.map((unit) => manager.start(unit, patient).catch((error) => error.status));
    assert.deepEqual(
      (await Promise.all(ends)).map((end) => end.exitStatus),
      [0, 3, 0, 4],
    );
  });

  test('a timeout says that the unit is still activating, and the job goes on', async () => {
    const gate = bed.gate();
    const unit = bed.notifier(gate.wait);
    bed.systemctl('start', '--no-block', unit);
    await bed.reaches(unit, 'StatusText', 'warming up');
    const error = await rejection(manager.start(unit, brief));
    assert.equal(error.code, 'ERR_TIMEOUT');
    assert.match(error.message, /is still activating \(start\) after 6 s, .*"warming up"/);
    await gate.open();
    await bed.reaches(unit, 'ActiveState', 'active');
  });

  test('a job that waits for its turn is never called dead', async () => {
    const first = bed.notifier('sleep infinity');
    const unit = bed.unit(`[Unit]\nWants=${first}\nAfter=${first}\n${SLEEPER}`);
    const { message } = await rejection(manager.start(unit, brief));
    assert.match(message, /still waiting for the jobs that are ordered before/);
    assert.doesNotMatch(message, /dead/);
  });

  test('an abort, a close and a competing stop each end the wait in their own way', async (t) => {
    let queued = 0;
    const count = ({ name, outcome }) => {
      if (name === 'StartUnit' && outcome === 'ok') queued++;
    };
    subscribe('hoststate:bus', count);
    t.after(() => unsubscribe('hoststate:bus', count));
    const unit = bed.notifier('sleep infinity');
    const [other, controller] = [await connect(patient), new AbortController()];
    const aborted = rejection(manager.start(unit, { ...patient, signal: controller.signal }));
    const closed = rejection(other.start(unit, patient));
    const replaced = rejection(manager.start(unit, patient));
    // A start that came after the stop would not be canceled by it.
    await until(() => queued === 3, 'all three to join the job');
    await until(async () => (await other.status(unit)).statusText, 'the start');
    controller.abort();
    await other.close();
    assert.equal((await aborted).code, 'ERR_ABORTED');
    assert.equal((await closed).code, 'ERR_CLOSED');
    await assert.rejects(other.status(unit), { code: 'ERR_CLOSED' });
    assert.equal(bed.show(unit, 'ActiveState'), 'activating');
    bed.systemctl('stop', unit);
    const { code, jobResult, retryable } = await replaced;
    assert.deepEqual([code, jobResult, retryable], ['ERR_JOB_FAILED', 'canceled', true]);
  });
});

describe('failures', () => {
  const failing = (text, options) =>
    rejection(manager.start(bed.unit(text), { ...patient, ...options }));

  test('give the result, the exit status and the last journal lines of this run', async () => {
    const note = bed.write(`${bed.scratch}/note`, 'first run\n');
    const unit = bed.unit(`[Service]\nType=notify\nExecStart=sh -c 'cat ${note}; exit 7'\n`);
    await rejection(manager.start(unit, patient));
    bed.write(note, 'port 80 is taken\n');
    const error = await rejection(manager.start(unit, patient));
    assert.ok(error instanceof SystemdError);
    assert.deepEqual(
      [error.code, error.unit, error.jobResult, error.status.result, error.status.exitStatus],
      ['ERR_JOB_FAILED', unit, 'failed', 'exit-code', 7],
    );
    assert.match(
      error.message,
      /result exit-code: its main process exited with status 7.*port 80 is taken/s,
    );
    assert.ok(error.journal.includes('port 80 is taken'));
    assert.doesNotMatch(error.message, /first run/);

    await manager.resetFailed(unit);
    assert.equal(bed.show(unit, 'ActiveState'), 'inactive');
    await manager.resetFailed(unit);
  });

  test('name the signal', async () => {
    const error = await failing(`[Service]\nType=notify\nExecStart=sh -c 'kill -USR1 0'\n`);
    assert.match(error.message, /result signal: its main process was killed by SIGUSR1/);
  });

  test('name a command other than the main one, without its arguments', async () => {
    const error = await failing(`${SLEEPER}ExecStartPre=/bin/false --password=hunter2\n`);
    assert.match(error.message, /ExecStartPre=\/bin\/false exited with status 1/);
    assert.doesNotMatch(error.message, /hunter2/);
  });

  test('name the assertion, and say when a dependency failed', async () => {
    const unit = bed.unit(`[Unit]\nAssertPathExists=/nowhere\n${SLEEPER}`);
    const error = await rejection(manager.start(unit, patient));
    assert.match(error.message, /assertion is not met: AssertPathExists=\/nowhere/);
    const dependant = await failing(`[Unit]\nRequires=${unit}\nAfter=${unit}\n${SLEEPER}`);
    assert.match(dependant.message, /result dependency: a unit that it requires failed/);
  });

  test('a oneshot that a condition skips has not run', async () => {
    const oneshot = '[Service]\nType=oneshot\nExecStart=true\n';
    const skipped = await failing(`[Unit]\nConditionPathExists=!/etc\n${oneshot}`);
    assert.match(skipped.message, /condition is not met: ConditionPathExists=!\/etc/);
    const declined = await failing(`${oneshot}ExecCondition=false\n`);
    assert.match(declined.message, /ExecCondition=/);
  });

  test('a failed reload is an error, though the unit stays active', async () => {
    const unit = bed.unit(`${SLEEPER}ExecReload=/bin/sh -c 'exit 5'\n`);
    await assert.rejects(manager.reload(unit, patient), {
      code: 'ERR_JOB_FAILED',
      message: /not running/,
    });
    await manager.start(unit, patient);
    const error = await rejection(manager.reload(unit, patient));
    assert.match(error.message, /ExecReload=\/bin\/sh exited with status 5/);
    assert.equal(error.status.activeState, 'active');
  });

  test('settleMs catches a death after the start, even if systemd restarts the unit', async () => {
    const text = `[Service]\nExecStart=sh -c 'sleep 1; exit 9'\nRestart=always\nRestartSec=0\n`;
    const error = await failing(text, { settleMs: 50_000 });
    bed.systemctl('stop', error.unit);
    assert.equal(error.code, 'ERR_JOB_FAILED');
    assert.match(error.message, /exited with status 9/);
  });

  test('a settleMs beyond the time limit is not taken as passed', async () => {
    const error = await failing(SLEEPER, { settleMs: 100_000, timeoutMs: 7000 });
    assert.equal(error.code, 'ERR_TIMEOUT');
    assert.match(error.message, /left no time to watch it for 100 s/);
  });

  test('an unknown, masked or broken unit has its own code and advice', async () => {
    const masked = bed.unit();
    symlinkSync('/dev/null', `${bed.configDirectory}/${masked}`);
    const cases = [
      [bed.name(), 'ERR_UNIT_NOT_FOUND', /Check the name/],
      [masked, 'ERR_UNIT_MASKED', /Unmask it/],
      [bed.unit('[Service]\nType=simple\n'), 'ERR_UNIT_BROKEN', /systemd-analyze verify/],
      ['two words', 'ERR_INVALID_UNIT_NAME', /" " is not allowed/],
      ['getty@.service', 'ERR_INVALID_UNIT_NAME', /name an instance/],
    ];
    for (const [unit, code, message] of cases) {
      await assert.rejects(manager.start(unit), { code, message });
    }
    for (const method of ['stop', 'restart', 'reload', 'resetFailed', 'enable']) {
      await assert.rejects(manager[method](bed.name()), { code: 'ERR_UNIT_NOT_FOUND' }, method);
    }
    await assert.rejects(manager.enable(masked), { code: 'ERR_UNIT_MASKED' });
    await assert.rejects(manager.start('dbus', { timeout: 1 }), {
      message: /did you mean timeoutMs/,
    });
  });
});

describe('unit files', () => {
  test('enable and disable give the links, and the status follows', async () => {
    const unit = bed.unit(SLEEPER + INSTALL);
    const path = `${bed.configDirectory}/multi-user.target.wants/${unit}`;
    assert.equal((await manager.start(unit, patient)).unitFileState, 'disabled');
    const target = `${bed.unitDirectory}/${unit}`;
    assert.deepEqual(await manager.enable(unit, patient), [{ type: 'symlink', path, target }]);
    assert.equal((await manager.status(unit)).unitFileState, 'enabled');
    assert.deepEqual(await manager.enable(unit, patient), []);
    assert.deepEqual(await manager.disable(unit, { reload: false }), [{ type: 'unlink', path }]);
    assert.equal(await manager.unitFileState(unit), 'disabled');
    assert.equal(existsSync(path), false);
  });

  test('a runtime mask is under /run, and no mask overwrites a unit file', async () => {
    const unit = bed.unit();
    await manager.mask(unit, { runtime: true, reload: false });
    assert.equal(readlinkSync(`/run/systemd/system/${unit}`), '/dev/null');
    await manager.unmask(unit, { runtime: true, reload: false });
    assert.equal(bed.systemctl('is-enabled', unit), 'static');

    bed.write(`${bed.configDirectory}/${unit}`, SLEEPER);
    await assert.rejects(manager.mask(unit), {
      code: 'ERR_SYSTEMD_REFUSED',
      message: /never overwritten/,
    });
  });
});

describe('watch', () => {
  test('it is an emitter that holds events, closes with its loop, and has ref and unref', () => {
    const script = new URL('../beds/event-stream.js', import.meta.url).pathname;
    const args = [script, 'units', bed.notifier('true')];
    assert.equal(execFileSync(process.execPath, args, { timeout: 120_000 }).toString(), 'done\n');
  });

  test('streams every change in order, and none for a daemon-reload', async () => {
    const gate = bed.gate();
    const [unit, alias] = [bed.notifier(gate.wait), bed.name()];
    symlinkSync(unit, `${bed.unitDirectory}/${alias}`);
    const watcher = await manager.watch([alias]);
    assert.equal(watcher.current()[0].activeState, 'inactive');
    bed.systemctl('start', '--no-block', unit);
    await gate.open();
    await bed.reaches(unit, 'ActiveState', 'active');
    await manager.daemonReload(patient);
    bed.systemctl('kill', '--signal=KILL', unit);

    const changes = [];
    for await (const change of watcher) {
      changes.push(change);
      if (change.activeState === 'failed') break;
    }
    const moves = changes.filter((change) => change.activeState !== change.previous.activeState);
    const states = moves.map((change) => change.activeState).filter((s) => s !== 'deactivating');
    assert.deepEqual(states, ['activating', 'active', 'failed']);
    assert.ok(changes.some((change) => change.statusText === 'warming up'));
    assert.ok(changes.every(({ activeState, mainPid }) => activeState !== 'active' || mainPid > 0));
    const last = changes.at(-1);
    assert.deepEqual([last.unit, last.name, last.exitSignal], [alias, unit, 'SIGKILL']);
  });

  test('sees a unit that does not exist yet, and ends with its manager', async () => {
    const other = await connect(patient);
    const watcher = await other.watch(bed.name('later.service'));
    const seen = [];
    watcher.on('change', (change) => seen.push(`${change.loadState} ${change.activeState}`));
    bed.systemctl('start', bed.unit(SLEEPER, 'later.service'));
    await until(() => seen.includes('loaded active'), 'the start');
    const next = watcher[Symbol.asyncIterator]().next();
    await other.close();
    assert.equal((await next).done, true);
  });
});

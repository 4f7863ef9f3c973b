// The same behaviour over each way to each systemd, and through the loss of that way.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { after, before, describe, test } from 'node:test';
import { connect } from 'hoststate/systemd';
import { makeBed, patient, rejection, SLEEPER, until } from './bed.js';

const beds = { system: makeBed('system'), user: makeBed('user') };
const WAYS = [
  ['system', 'direct'],
  ['system', 'bus'],
  ['user', 'direct'],
  ['user', 'bus'],
];

for (const [scope, transport] of WAYS) {
  describe(`${scope} systemd, ${transport}`, () => {
    const bed = beds[scope];
    let manager;
    before(async () => {
      manager = await connect({ scope, transport, ...patient });
    });
    after(() => manager.close());

    test('a start is awaited, and a failure comes with its journal', async () => {
      assert.equal((await manager.start(bed.notifier('true'), patient)).statusText, 'serving');
      // journald can't tell the user unit of a process that has gone.
      const text = `[Service]\nType=notify\nExecStart=sh -c 'echo no licence; journalctl --sync; exit 3'\n`;
      const error = await rejection(manager.start(bed.unit(text), patient));
      assert.match(error.message, /exited with status 3.*no licence/s);
    });

    test('far more calls at once than the message bus allows are all answered', async () => {
      const units = [bed.unit(), bed.unit()];
      bed.systemctl('start', ...units);
      const asked = Array.from({ length: 40 }, (_, index) => units[index % 2]);
      const statuses = await Promise.all(asked.map((unit) => manager.status(unit, patient)));
      assert.deepEqual(
        statuses.map(({ name }) => name),
        asked,
      );
    });

    test('daemon-reexec between two calls, and during a job and a watch', async () => {
      const gate = bed.gate();
      const unit = bed.notifier(gate.wait);
      // It ends just as systemd comes back, which is likely to be before we have.
      const quick = bed.unit(
        `[Service]\nType=oneshot\nExecStart=sh -c 'systemctl --${scope} daemon-reexec; exit 6'\n`,
      );
      const idle = await connect({ scope, transport, ...patient });
      assert.equal((await idle.status(unit, patient)).activeState, 'inactive');
      const watcher = await manager.watch(unit, patient);
      const seen = [];
      watcher.on('change', ({ activeState }) => seen.push(activeState));
      const started = manager.start(unit, patient);
      await until(() => watcher.current()[0].statusText === 'warming up', 'the start');

      assert.equal((await rejection(manager.start(quick, patient))).status.exitStatus, 6);
      assert.equal((await idle.status(unit, patient)).activeState, 'activating');
      await gate.open();
      assert.equal((await started).activeState, 'active');
      await until(() => seen.includes('active'), 'the change');
      assert.deepEqual([...new Set(seen)], ['activating', 'active']);
      await Promise.all([watcher.close(), idle.close()]);
    });
  });
}

describe('a lost message bus', () => {
  const bed = beds.user;
  const options = { scope: 'user', transport: 'bus', ...patient };

  test('a job that ended meanwhile is judged by its unit, and the watch catches up', async () => {
    const manager = await connect(options);
    const gate = bed.gate();
    const unit = bed.notifier(gate.wait);
    const watcher = await manager.watch(unit, patient);
    const started = manager.start(unit, patient);
    await until(() => watcher.current()[0].statusText === 'warming up', 'the start');

    bed.systemctl('stop', 'dbus.socket', 'dbus.service');
    await gate.open();
    await bed.reaches(unit, 'ActiveState', 'active');
    // Until its thread has seen the hang-up, the timeout is a plain one.
    await until(async () => {
      const { code, message } = await rejection(manager.status(unit, { timeoutMs: 500 }));
      assert.equal(code, 'ERR_TIMEOUT');
      return /connection to the user systemd is lost/.test(message);
    }, 'the loss to be named');
    bed.systemctl('start', 'dbus.socket', 'dbus.service');

    assert.equal((await started).activeState, 'active');
    await until(() => watcher.current()[0].activeState === 'active', 'the watch');
    assert.equal((await manager.start(bed.unit(SLEEPER), patient)).activeState, 'active');
    await manager.close();
  });

  test('a systemd that does not answer gives a timeout, and then works again', async () => {
    const manager = await connect({ scope: 'user', ...patient });
    const pid = execFileSync('systemctl', ['show', '--value', '-p', 'MainPID', 'user@0.service']);
    process.kill(Number(pid), 'SIGSTOP');
    try {
      await assert.rejects(manager.systemState({ timeoutMs: 300 }), { code: 'ERR_TIMEOUT' });
      await assert.rejects(connect({ scope: 'user', timeoutMs: 300 }), { code: 'ERR_TIMEOUT' });
    } finally {
      process.kill(Number(pid), 'SIGCONT');
    }
    assert.equal((await manager.status('default.target', patient)).activeState, 'active');
    await manager.close();
  });
});

import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readlinkSync, symlinkSync } from 'node:fs';
import { describe, test } from 'node:test';
import {
  apply,
  defineState,
  serviceDisabled,
  serviceEnabled,
  serviceRunning,
  serviceStopped,
  serviceUnmasked,
} from 'hoststate';
import { INSTALL, patient, projectRoot, rejection, runModule, SLEEPER } from './bed.js';
import { makeStateBed } from './state-bed.js';

const bed = makeStateBed();
const { expectLast, text } = bed;
const dryRun = { dryRun: true };

const broken = defineState({
  kind: 'broken',
  observe: () => {},
  plan: () => [{ action: 'break' }],
  act: () => Promise.reject(new Error('broken on purpose')),
});

describe('running and stopped', () => {
  test('converge, and a dry run changes nothing', async () => {
    const unit = bed.unit(SLEEPER + INSTALL);
    const real = () => [bed.show(unit, 'ActiveState'), bed.systemctl('is-enabled', unit)];
    const up = serviceRunning({ unit: unit.replace('.service', ''), enabled: true });
    await expectLast(up, 'would-change', ['enabled', 'running'], dryRun);
    assert.deepEqual(real(), ['inactive', 'disabled']);
    await expectLast(up, 'changed', ['enabled', 'running']);
    assert.deepEqual(real(), ['active', 'enabled']);
    await expectLast(up, 'unchanged');

    const down = serviceStopped({ unit, enabled: false });
    await expectLast(down, 'changed', ['running', 'enabled']);
    assert.deepEqual(real(), ['inactive', 'disabled']);
    await expectLast(down, 'unchanged');
  });

  test('a start that is not wanted is cut short, also one that only waits for its turn', async () => {
    const hanging = bed.notifier('sleep infinity');
    const queued = bed.unit(`[Unit]\nWants=${hanging}\nAfter=${hanging}\n${SLEEPER}`);
    bed.systemctl('start', '--no-block', queued);
    await bed.reaches(hanging, 'StatusText', 'warming up');
    await expectLast(serviceStopped({ unit: queued }), 'changed', ['running']);
    await expectLast(serviceStopped({ unit: hanging }), 'changed', ['running']);
    assert.deepEqual([bed.show(queued, 'Job'), bed.show(queued, 'ActiveState')], ['', 'inactive']);
  });

  test('stopping warns of a timer or socket that can start the unit again', async () => {
    const unit = bed.unit(SLEEPER, 'timed.service');
    const timer = bed.unit('[Timer]\nOnActiveSec=1h\n', 'timed.timer');
    await apply([serviceRunning({ unit }), serviceRunning({ unit: timer })], patient);
    const { warnings } = await expectLast(serviceStopped({ unit }), 'changed', ['running']);
    assert.deepEqual(warnings, [`${timer} is active, and can start ${unit} again`]);
  });

  test('a state that has no time to connect does not fail the others', async () => {
    await expectLast(
      [serviceStopped({ unit: bed.name(), timeoutMs: 0 }), serviceRunning({ unit: 'dbus' })],
      'unchanged',
    );
  });

  test('a crash loop, declared running, fails with its cause', async () => {
    const service = `[Service]\nType=notify\nExecStart=sh -c 'exit 4'\nRestart=always\nRestartSec=2\n`;
    const unit = bed.unit(`[Unit]\nStartLimitIntervalSec=0\n${service}`);
    bed.systemctl('start', unit);
    const { error } = await expectLast(serviceRunning({ unit }), 'failed');
    bed.systemctl('stop', unit);
    assert.match(error.message, /result exit-code: its main process exited with status 4/);
  });

  test('settleMs catches a service that dies just after its start', async () => {
    const unit = bed.unit(`[Service]\nExecStart=sh -c 'echo bad config; sleep 1; exit 2'\n`);
    const { error } = await expectLast(serviceRunning({ unit, settleMs: 50_000 }), 'failed');
    assert.equal(error.code, 'ERR_JOB_FAILED');
    assert.match(error.message, /exited with status 2.*bad config/s);
    const { durationMs } = await expectLast(
      serviceRunning({ unit: bed.unit(), settleMs: 1000 }),
      'changed',
      ['running'],
    );
    assert.ok(durationMs >= 1000);
  });

  test('an unknown, masked or broken unit fails with its own code, in a dry run too', async () => {
    const masked = bed.unit(SLEEPER + INSTALL);
    symlinkSync('/dev/null', `${bed.configDirectory}/${masked}`);
    const [missing, bad] = [bed.name(), bed.unit('[Service]\nType=simple\n')];
    const states = [
      ...[missing, masked, bad].map((unit) => serviceRunning({ unit })),
      ...[missing, masked].map((unit) => serviceEnabled({ unit })),
    ];
    for (const options of [dryRun, {}]) {
      const { results } = await apply(states, { ...patient, ...options });
      assert.deepEqual(
        results.map(({ error }) => error?.code.replace('ERR_UNIT_', '')),
        ['NOT_FOUND', 'MASKED', 'BROKEN', 'NOT_FOUND', 'MASKED'],
      );
    }
  });

  test('an instance and an alias are started and enabled', async () => {
    const instance = bed.unit(SLEEPER + INSTALL, 'tpl@.service').replace('@', '@one');
    const [unit, alias] = [bed.unit(SLEEPER + INSTALL), bed.name()];
    symlinkSync(unit, `${bed.unitDirectory}/${alias}`);
    const states = [instance, alias].map((name) => serviceRunning({ unit: name, enabled: true }));
    assert.equal((await apply(states, patient)).ok, true);
    assert.equal(bed.systemctl('is-active', instance, unit), 'active\nactive');
    assert.equal(bed.systemctl('is-enabled', instance, unit), 'enabled\nenabled');
    assert.equal((await apply(states, patient)).changed, false);
  });
});

describe('triggers', () => {
  test('fire once however many changed, a restart covers a reload, and a fresh start covers both', async () => {
    const { unit, lines } = bed.logger();
    const run = (restarts, reloads, fields) => {
      const [restartOn, reloadOn] = [restarts, reloads].map((n) =>
        Array.from({ length: n }, () => text()),
      );
      const states = [...restartOn, ...reloadOn, serviceRunning({ unit, restartOn, reloadOn })];
      return expectLast(states, 'changed', fields).then(() => expectLast(states, 'unchanged'));
    };
    await run(2, 1, ['running']);
    await run(3, 0, ['restarted']);
    await run(0, 2, ['reloaded']);
    await run(1, 1, ['restarted']);
    assert.deepEqual(lines(), ['start', 'start', 'reload', 'start']);
    assert.deepEqual(readdirSync(`${bed.runDir}/owed-restarts`), []);
  });

  test('a restart that is owed survives a failed run, and a dry run only shows it', async () => {
    const { unit, lines } = bed.logger();
    bed.systemctl('start', unit);
    const [config, obstacle] = [text(), broken({})];
    const blocked = serviceRunning({
      id: 'old name',
      unit,
      restartOn: [config],
      requires: [obstacle],
    });
    await expectLast([config, obstacle, blocked], 'skipped');
    const states = [config, serviceRunning({ unit, restartOn: [config.id] })];
    await expectLast(states, 'would-change', ['restarted'], dryRun);
    await expectLast(states, 'changed', ['restarted']);
    await expectLast(states, 'unchanged');
    assert.deepEqual(lines(), ['start', 'start']);
  });

  test('a restart that is owed survives a process killed as its trigger acts', async () => {
    const { unit, lines } = bed.logger();
    bed.systemctl('start', unit);
    const { signal } = await rejection(
      runModule(`
        import { apply, defineState, serviceRunning } from 'hoststate';
        const act = () => process.kill(process.pid, 'SIGKILL');
        const fatal = defineState({ kind: 'fatal', observe() {}, plan: () => [{ action: 'die' }], act })({});
        await apply([fatal, serviceRunning({ unit: '${unit}', restartOn: [fatal] })], { runDir: '${bed.runDir}' });`),
    );
    assert.equal(signal, 'SIGKILL');
    const config = text(bed.write(`${bed.scratch}/written`, 'new'));
    await expectLast([config, serviceRunning({ unit, restartOn: [config] })], 'changed', [
      'restarted',
    ]);
    assert.deepEqual(lines(), ['start', 'start']);
  });

  test('a restart that release 0.1.0 left pending is carried out, once', async () => {
    const runDir = `${bed.scratch}/released`;
    cpSync(`${projectRoot}test/fixtures/run-records-0.1.0`, runDir, { recursive: true });
    const unit = 'recorded.service';
    bed.write(`/run/systemd/system/${unit}`, SLEEPER);
    bed.systemctl('start', unit);
    const before = bed.show(unit, 'MainPID');
    await expectLast(serviceRunning({ unit }), 'changed', ['restarted'], { runDir });
    assert.notEqual(bed.show(unit, 'MainPID'), before);
    await expectLast(serviceRunning({ unit }), 'unchanged', [], { runDir });
    bed.systemctl('stop', unit);
  });

  test('a trigger that fails without a change leaves nothing owed', async () => {
    const { unit } = bed.logger();
    bed.systemctl('start', unit);
    const [obstacle, config] = [broken({}), text(bed.write(`${bed.scratch}/same`, 'new'))];
    await expectLast([obstacle, serviceRunning({ unit, restartOn: [obstacle] })], 'skipped');
    await expectLast([config, serviceRunning({ unit, restartOn: [config] })], 'unchanged');
  });

  test('a reload that fails stays owed, and forceReload restarts instead', async () => {
    const [unit, config] = [bed.unit(), text()];
    bed.systemctl('start', unit);
    const before = bed.show(unit, 'MainPID');
    const { error } = await expectLast(
      [config, serviceRunning({ unit, reloadOn: [config] })],
      'failed',
    );
    assert.match(error.message, /needs ExecReload=/);
    const forced = serviceRunning({ unit, reloadOn: [config], forceReload: true });
    await expectLast([config, forced], 'changed', ['restarted']);
    assert.notEqual(bed.show(unit, 'MainPID'), before);
  });
});

describe('unit files', () => {
  test('a first drop-in, which systemd 252 overlooks, brings a daemon-reload and no restart', async () => {
    const { unit, lines } = bed.logger();
    bed.systemctl('start', unit);
    bed.write(`${bed.configDirectory}/${unit}.d/nice.conf`, '[Service]\nNice=5\n');
    if (bed.version === 252) assert.equal(bed.show(unit, 'NeedDaemonReload'), 'no');
    await expectLast(serviceRunning({ unit }), 'changed', ['daemonReloaded']);
    assert.deepEqual([bed.show(unit, 'Nice'), lines()], ['5', ['start']]);
    await expectLast(serviceRunning({ unit }), 'unchanged');
  });

  test("a trigger that overrides the package's unit file takes effect", async () => {
    const unit = bed.unit();
    bed.systemctl('start', unit);
    const override = text(`${bed.configDirectory}/${unit}`, `${SLEEPER}Nice=7\n`);
    const states = [override, serviceRunning({ unit, restartOn: [override] })];
    await expectLast(states, 'changed', ['daemonReloaded', 'restarted']);
    assert.equal(bed.show(unit, 'Nice'), '7');
  });

  test('an override that is no trigger takes effect at the next start', async () => {
    const unit = bed.unit();
    const keeper = bed.unit(`[Unit]\nAfter=${unit}\n${SLEEPER}`);
    // The unit that refers to it keeps it in systemd's memory.
    bed.systemctl('start', keeper, unit);
    bed.systemctl('stop', unit);
    bed.write(`${bed.configDirectory}/${unit}`, `${SLEEPER}Nice=7\n`);
    await expectLast(serviceRunning({ unit }), 'changed', ['daemonReloaded', 'running']);
    assert.equal(bed.show(unit, 'Nice'), '7');
  });

  test('a dry run does not call a unit enabled whose [Install] would be rewritten', async () => {
    const unit = bed.unit(SLEEPER + INSTALL);
    bed.systemctl('enable', unit);
    const more = `${SLEEPER}${INSTALL}\nWantedBy=timers.target\n`;
    const written = text(`${bed.configDirectory}/${unit}`, more);
    const states = [written, serviceEnabled({ unit, requires: [written] })];
    await expectLast(states, 'would-change', [], dryRun);
    await expectLast(states, 'changed', ['enabled']);
  });

  test('in a dry run, a unit that an earlier state would supply or unmask counts as there', async () => {
    const template = text(`${bed.configDirectory}/${bed.name('new@.service')}`, SLEEPER + INSTALL);
    const unit = bed.name('new@x.service');
    const states = [template, serviceRunning({ unit, enabled: true, requires: [template] })];
    await expectLast(states, 'would-change', ['enabled', 'running'], dryRun);
    await expectLast(states, 'changed', ['enabled', 'running']);

    const masked = bed.unit();
    symlinkSync('/dev/null', `${bed.configDirectory}/${masked}`);
    const pair = [serviceUnmasked({ unit: masked }), serviceRunning({ unit: masked })];
    await expectLast(pair, 'would-change', ['running'], dryRun);
    await expectLast(pair, 'changed', ['running']);
  });

  test('unmask removes only the kind of mask that it names', async () => {
    const unit = bed.unit(SLEEPER + INSTALL);
    bed.systemctl('enable', '--no-reload', unit);
    symlinkSync('/dev/null', `/run/systemd/system/${unit}`);
    const { error } = await expectLast(serviceRunning({ unit, unmask: 'persistent' }), 'failed');
    assert.equal(error.code, 'ERR_UNIT_MASKED');
    symlinkSync('/dev/null', `${bed.configDirectory}/${unit}`);
    await expectLast(serviceRunning({ unit, unmask: true, enabled: true }), 'changed', [
      'masked',
      'running',
    ]);
    assert.equal(bed.systemctl('is-enabled', unit), 'enabled');
  });

  test('enabled until the next boot is not enabled, and disabled is neither', async () => {
    const unit = bed.unit(SLEEPER + INSTALL);
    bed.systemctl('enable', '--runtime', '--no-reload', unit);
    await expectLast(serviceEnabled({ unit }), 'changed', ['enabled']);
    assert.equal(bed.systemctl('is-enabled', unit), 'enabled');
    await expectLast(serviceDisabled({ unit }), 'changed', ['enabled']);
    assert.deepEqual(
      [bed.systemctl('is-enabled', unit), bed.show(unit, 'ActiveState')],
      ['disabled', 'inactive'],
    );
  });

  test('disabling a linked unit keeps its link', async () => {
    const unit = bed.name();
    const real = bed.write(`${bed.scratch}/${unit}`, SLEEPER + INSTALL);
    bed.systemctl('enable', '--no-reload', real);
    await expectLast(serviceRunning({ unit, enabled: false }), 'changed', ['enabled', 'running']);
    assert.equal(readlinkSync(`${bed.configDirectory}/${unit}`), real);
    assert.equal(existsSync(`${bed.configDirectory}/multi-user.target.wants/${unit}`), false);
  });
});

describe("the user's systemd", () => {
  const user = makeStateBed('user');

  test('is managed with scope, apart from the system', async () => {
    const { unit, lines } = user.logger('[Install]\nWantedBy=default.target\n');
    const up = (config) => [
      config,
      serviceRunning({ unit, scope: 'user', enabled: true, reloadOn: [config] }),
    ];
    await user.expectLast(up(user.text()), 'changed', ['enabled', 'running']);
    await user.expectLast(up(user.text()), 'changed', ['reloaded']);
    await user.expectLast(serviceStopped({ unit }), 'unchanged');
    assert.deepEqual(
      [user.systemctl('is-enabled', unit), lines()],
      ['enabled', ['start', 'reload']],
    );
    await user.expectLast(serviceStopped({ unit, scope: 'user' }), 'changed', ['running']);
    assert.equal(user.show(unit, 'ActiveState'), 'inactive');
  });
});

// Whole processes: the command line, exits, workers, other users, and what strace sees.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { apply, mounted, unmounted } from 'hoststate';
import { connect } from 'hoststate/systemd';
import { INSTALL, patient, projectRoot, rejection, run, runModule, SLEEPER, until } from './bed.js';
import { makeStateBed } from './state-bed.js';

const bed = makeStateBed();
const cli = [process.execPath, `${projectRoot}lib/cli.js`];
const hoststate = (...args) => run(cli[0], [cli[1], ...args]).catch((error) => error);

describe('the command line', () => {
  test('service status prints a unit, and answers no for one that is not active', async () => {
    const unit = bed.unit(`[Unit]\nDescription=Red \x1b[31m\n${SLEEPER}`);
    bed.systemctl('start', unit);
    const { code, stdout } = await hoststate('service', 'status', unit);
    assert.equal(code, undefined);
    assert.match(stdout, /: Red \\x1b\[31m\n.*loaded, static\n.*active \(running\) since \d{4}-/);
    assert.ok(stdout.includes(`main pid  ${bed.show(unit, 'MainPID')}\n`));

    bed.systemctl('kill', '--signal=KILL', unit);
    await bed.reaches(unit, 'ActiveState', 'failed');
    const failed = await hoststate('service', 'status', unit, '--json');
    assert.deepEqual([failed.code, JSON.parse(failed.stdout).exitSignal], [1, 'SIGKILL']);
  });

  test('an SLS file reloads, restarts, enables, masks and reports a failure, with no execve', async () => {
    const [reloaded, restarted, listening] = [bed.logger(), bed.logger(INSTALL), bed.logger()];
    const [dead, enabled] = [bed.unit(), bed.unit(SLEEPER + INSTALL)];
    const failing = bed.unit(
      `[Service]\nType=notify\nExecStart=sh -c 'echo no disk; sleep 1; exit 1'\n`,
    );
    bed.systemctl('start', reloaded.unit, restarted.unit, listening.unit, dead);
    const file = bed.write(
      `${bed.scratch}/all.sls`,
      `config:
  file.managed: [name: ${bed.scratch}/app.conf, contents: new]
${reloaded.unit}:
  service.running: [reload: True, watch: [file: config]]
${restarted.unit}:
  service.running: [enable: True, init_delay: 0.1, watch: [file: config]]
${listening.unit}:
  service.running: [listen: [file: config]]
${dead}: service.dead
mask:
  service.masked: [name: ${dead}]
${enabled}: service.enabled
${failing}: service.running
`,
    );
    const trace = `${bed.scratch}/trace`;
    const strace = ['-f', '--seccomp-bpf', '-e', 'trace=execve,execveat,fork,vfork', '-o', trace];
    const args = ['apply', file, '--json', '--run-dir', bed.runDir, '--timeout', '60s'];
    const { stdout } = await rejection(run('strace', [...strace, ...cli, ...args]));

    const failures = JSON.parse(stdout).results.filter(({ error }) => error);
    assert.deepEqual(
      failures.map(({ id }) => id),
      [failing],
    );
    assert.match(failures[0].error.message, /no disk/);
    assert.deepEqual(reloaded.lines(), ['start', 'reload']);
    assert.deepEqual(restarted.lines(), ['start', 'start']);
    assert.deepEqual(listening.lines(), ['start', 'start']);
    assert.equal(
      bed.systemctl('is-enabled', restarted.unit, dead, enabled),
      'enabled\nmasked\nenabled',
    );
    assert.equal(bed.show(dead, 'ActiveState'), 'inactive');
    // The one that strace makes to start Node.
    assert.equal(readFileSync(trace, 'utf8').match(/(execve(at)?|fork)\(/g).length, 1);
  });
});

test('edits of /etc/fstab bring one daemon-reload, and those of another file none', async (t) => {
  const original = readFileSync('/etc/fstab');
  const targets = ['a', 'b'].map((name) => `${bed.scratch}/${name}`);
  t.after(async () => {
    await apply(
      targets.map((target) => unmounted({ target })),
      patient,
    );
    writeFileSync('/etc/fstab', original);
  });
  const tmpfs = { source: 'tmpfs', fstype: 'tmpfs', createTarget: true, persist: true };
  const states = targets.map((target) => mounted({ ...tmpfs, target }));
  const reloads = () => {
    execFileSync('journalctl', ['--sync']);
    return execFileSync('journalctl', ['-b', '_PID=1', '-o', 'cat'], { encoding: 'utf8' }).split(
      /^Reloading\.+$/m,
    ).length;
  };
  const before = reloads();
  const options = { ...patient, runDir: bed.runDir };
  assert.ok(
    (await apply(states, { ...options, fstab: bed.write(`${bed.scratch}/fstab`, '') })).changed,
  );
  assert.equal(reloads(), before);
  assert.ok((await apply(states, options)).changed);
  assert.equal(reloads(), before + 1);
  const unit = execFileSync('systemd-escape', ['-p', '--suffix=mount', targets[1]])
    .toString()
    .trim();
  assert.equal(bed.show(unit, 'SourcePath'), '/etc/fstab');
});

test('an ordinary user may look, is told why not to act, and has a systemd of their own', async (t) => {
  execFileSync('useradd', ['-m', '-u', '4321', 'visitor']);
  t.after(() => {
    execFileSync('systemctl', ['stop', 'user@4321.service', 'user-runtime-dir@4321.service']);
    execFileSync('userdel', ['-r', 'visitor'], { stdio: 'ignore' });
  });
  bed.write('/home/visitor/.config/systemd/user/own.service', SLEEPER);
  execFileSync('systemctl', ['start', 'user@4321.service']);
  const unit = bed.unit(SLEEPER + INSTALL);
  const { stdout } = await runModule(`
    import { connect } from 'hoststate/systemd';
    await (await connect()).close();
    process.setgid(4321);
    process.setuid(4321);
    const manager = await connect();
    const refusals = await Promise.all([
      manager.start('${unit}'), manager.enable('${unit}'), manager.daemonReload(), connect({ transport: 'direct' }),
    ].map((call) => call.catch((error) => error.code + ' ' + /Run as root/.test(error.message))));
    const own = await (await connect({ scope: 'user' })).start('own', { timeoutMs: 60000 });
    console.log(JSON.stringify([(await manager.status('${unit}')).activeState, refusals, own.activeState]));`);
  assert.deepEqual(JSON.parse(stdout), [
    'inactive',
    Array(4).fill('ERR_ACCESS_DENIED true'),
    'active',
  ]);
});

describe('endings', () => {
  const hanging = bed.notifier('sleep infinity');
  const library = `${projectRoot}lib/systemd.js`;
  /** Leaves a job, a watch and a stream of calls pending, and then runs `then`. */
  const busy = (then) => `
    const { connect } = await import('${library}');
    const manager = await connect();
    const forever = { timeoutMs: Infinity };
    manager.start('${hanging}', forever);
    await manager.watch('${hanging}', forever);
    for (let i = 0; i < 4; i++) (async () => { for (;;) await manager.status('dbus', forever); })();
    await manager.status('dbus', forever);
    ${then}`;
  const resources = () => ({
    fds: readdirSync('/proc/self/fd').length,
    threads: readdirSync('/proc/self/task').filter((task) => {
      try {
        return readFileSync(`/proc/self/task/${task}/comm`, 'utf8') === 'hoststate-bus\n';
      } catch {
        return false;
      }
    }).length,
  });

  test('process.exit() amid pending calls neither hangs nor crashes', async () => {
    const { code, stderr } = await rejection(runModule(busy('process.exit(7);')));
    assert.deepEqual([code, stderr], [7, '']);
  });

  test('workers terminated amid pending calls leave no thread or fd', async () => {
    await until(() => resources().threads === 0, 'earlier connections to end');
    const before = resources();
    const source = `(async () => { ${busy("require('node:worker_threads').parentPort.postMessage(0);")} })()`;
    const terminateOne = async () => {
      const worker = new Worker(source, { eval: true });
      await once(worker, 'message');
      await worker.terminate();
    };
    await Promise.all([terminateOne(), terminateOne(), terminateOne()]);
    await until(() => resources().threads === 0, 'the bus threads to end');
    assert.deepEqual(resources(), before);
    const manager = await connect(patient);
    assert.equal((await manager.status(hanging)).activeState, 'activating');
    await manager.close();
  });

  test('a job or a watch keeps the process alive, and an idle manager does not', async () => {
    const unit = bed.unit(
      `[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=sleep 1\nExecStop=sleep 1\n`,
    );
    const { stdout } = await runModule(`
      import { execFileSync } from 'node:child_process';
      import { connect } from 'hoststate/systemd';
      const manager = await connect();
      console.log((await manager.start('${unit}', { timeoutMs: Infinity })).activeState);
      const watcher = await manager.watch('${unit}');
      execFileSync('systemctl', ['stop', '--no-block', '${unit}']);
      for await (const { activeState } of watcher) if (activeState === 'inactive') break;
      console.log('seen');`);
    assert.equal(stdout, 'active\nseen\n');
  });
});

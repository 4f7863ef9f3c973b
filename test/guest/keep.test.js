// `keep` and the agent, where they need a real server or a real systemd.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { before, test } from 'node:test';
import { absent, apply, directory, keep, mounted, serviceRunning } from 'hoststate';
import { makeBed } from '../systemd/bed.js';
import {
  cliPath,
  detach,
  exportShare,
  mountPoint,
  patient,
  projectRoot,
  sh,
  shownAt,
  silenceServer,
  startServer,
  until,
} from './nfs-bed.js';

const bed = makeBed();
before(startServer);

async function keeping(t, states, options) {
  const keeper = await keep(states, { ...patient, runDir: `${bed.scratch}/run`, ...options });
  t.after(() => keeper.close());
  assert.ok(keeper.report.ok, JSON.stringify(keeper.report));
  const results = [];
  keeper.on('result', (result) => results.push(result));
  return { keeper, results };
}

test('a stale mount is recovered, and then its service is restarted, once', async (t) => {
  const { source, path, makeStale } = exportShare(t);
  const target = mountPoint(t);
  const service = bed.logger();
  const share = mounted({ target, source, fstype: 'nfs', onStale: 'remount' });
  const states = [share, serviceRunning({ unit: service.unit, restartOn: [share] })];
  const { keeper, results } = await keeping(t, states, { probeIntervalMs: 500 });
  makeStale();
  writeFileSync(`${path}/new`, 'text');
  await until(() => results.some(({ name }) => name === service.unit), 'the restart');
  await until(() => keeper.status().converged, 'convergence');
  assert.deepEqual(
    results.flatMap(({ changes }) => changes.map(({ field, from }) => `${field} ${from}`)),
    ['mounted stale', 'restarted false'],
  );
  assert.equal(readFileSync(`${target}/new`, 'utf8'), 'text');
  assert.deepEqual(service.lines(), ['start', 'start']);
  await keeper.close();
});

test('a hung mount holds up only what lies on it', async (t) => {
  const { source } = exportShare(t);
  const [target, other] = [mountPoint(t), mountPoint(t)];
  const states = [
    mounted({ target, source, fstype: 'nfs', timeoutMs: 20_000 }),
    directory({ path: `${target}/below` }),
    mounted({ target: other, fstype: 'tmpfs' }),
  ];
  const { keeper, results } = await keeping(t, states, { probeIntervalMs: 500, maxRetryMs: 1000 });
  const comeBack = silenceServer(t);
  const hasTimedOut = () => results.some(({ error }) => error?.code === 'ERR_TIMEOUT');
  for (let round = 0; round < 3; round++) {
    detach(other);
    await until(() => shownAt(other), 'the repair');
  }
  await until(hasTimedOut, 'the timeout');
  comeBack();
  await until(() => keeper.status().converged, 'convergence');
  await keeper.close();
});

test('nothing lands underneath a mount that a link on a share leads elsewhere', async (t) => {
  const { source, path } = exportShare(t);
  const [target, other] = [mountPoint(t), mountPoint(t)];
  symlinkSync(other, `${path}/link`);
  writeFileSync(`${other}/hidden`, '');
  await keeping(t, [
    absent({ path: `${other}/hidden` }),
    mounted({ target: `${target}/link`, fstype: 'tmpfs' }),
    mounted({ target, source }),
  ]).then(({ keeper }) => keeper.close());
  detach(other);
  assert.ok(existsSync(`${other}/hidden`));
  rmSync(`${other}/hidden`);
});

test('a silent server with a mount below its share does not hold up the rest', async (t) => {
  const [target, other] = [mountPoint(t), mountPoint(t)];
  const { source } = exportShare(t);
  silenceServer(t);
  const stop = new AbortController();
  const states = [
    mounted({ target, source }),
    mounted({ target: `${target}/below`, fstype: 'tmpfs' }),
    mounted({ target: other, fstype: 'tmpfs' }),
  ];
  const { results } = await apply(states, {
    ...patient,
    signal: stop.signal,
    onResult: () => stop.abort(),
  });
  assert.deepEqual([results[0].error.code, results[2].status], ['ERR_ABORTED', 'changed']);
});

test('nothing is repaired while the host shuts down', async (t) => {
  const target = mountPoint(t);
  const { keeper, results } = await keeping(t, [mounted({ target, fstype: 'tmpfs' })]);
  // systemd is `stopping` while this target is active. Without its dependencies nothing stops.
  const dropIn = '/run/systemd/system/shutdown.target.d';
  bed.write(`${dropIn}/manual.conf`, '[Unit]\nRefuseManualStart=no\n');
  const carryOn = () => sh('systemctl stop shutdown.target; rm -rf "$1"', dropIn);
  t.after(carryOn);
  sh('systemctl daemon-reload; systemctl start --job-mode=ignore-dependencies shutdown.target');
  assert.equal(bed.systemctl('is-system-running'), 'stopping');
  detach(target);
  await until(() => results.length > 0, 'a result');
  assert.deepEqual(
    [results[0].status, results[0].error.code, shownAt(target)],
    ['skipped', 'ERR_SHUTTING_DOWN', undefined],
  );
  carryOn();
  keeper.resume();
  await until(() => shownAt(target), 'the repair');
  await keeper.close();
});

test('under the shipped unit the agent is ready, fed, reloaded and stopped, and its mounts stay', async (t) => {
  const [target, fuse] = [mountPoint(t), mountPoint(t)];
  const unit = bed.unit(readFileSync(`${projectRoot}systemd/hoststate.service`, 'utf8'));
  const dropIn = '[Service]\nTimeoutStartSec=180\nWatchdogSec=30\n';
  bed.write(`${bed.unitDirectory}/${unit}.d/emulated.conf`, dropIn);
  symlinkSync(cliPath, '/usr/local/bin/hoststate');
  t.after(() => sh('rm -r /usr/local/bin/hoststate /etc/hoststate'));
  mkdirSync(`${bed.scratch}/source/inside`, { recursive: true });
  const states = `${target}:
  mount.mounted: [device: tmpfs, fstype: tmpfs, persist: False]
${fuse}:
  mount.mounted: [device: ${bed.scratch}/source, fstype: fuse.bindfs, helpers: True, persist: False]
`;
  bed.write('/etc/hoststate/states.sls', states);

  sh('systemctl start "$1"', unit);
  assert.deepEqual([shownAt(target)?.fstype, existsSync(`${fuse}/inside`)], ['tmpfs', true]);
  assert.match(bed.show(unit, 'StatusText'), /^2 states/);
  const [pid, fed] = [bed.show(unit, 'MainPID'), bed.show(unit, 'WatchdogTimestampMonotonic')];
  assert.match(readFileSync(`/proc/${pid}/status`, 'utf8'), /^Seccomp:\s+2$/m);
  await until(() => bed.show(unit, 'WatchdogTimestampMonotonic') !== fed, 'the watchdog');

  bed.write('/etc/hoststate/states.sls', `${states}${target}/added: file.directory\n`);
  sh('systemctl reload "$1"', unit);
  await until(() => /^3 states/.test(bed.show(unit, 'StatusText')), 'the reload');
  rmSync(`${target}/added`, { recursive: true });
  await until(() => existsSync(`${target}/added`), 'the repair');
  assert.equal(bed.show(unit, 'MainPID'), pid);

  const command = (...args) => sh('hoststate "$@" --timeout 1m || echo "exit $?"', ...args);
  const logged = (priority) => sh('journalctl -u "$1" -o cat -p "$2..$2"', unit, priority);
  command('pause', target);
  sh('umount -l "$1"', target);
  const drifted = /drifted .*\[paused\]\n +mounted: false → true.*exit 1\n$/s;
  await until(() => drifted.test(command('status')), 'the drift to be shown');
  assert.equal(shownAt(target), undefined);
  command('resume', target);
  await until(() => logged('notice').includes(`repaired     mounted ${target}`), 'the journal');
  assert.ok(logged('info').includes(`changed      mounted ${target}`));

  bed.write('/etc/hoststate/states.sls', `${states}${target}/added: file.directry\n`);
  assert.throws(() => sh('systemctl reload "$1"', unit), /failed/);
  await until(() => /states.sls:5: there is no/.test(logged('err')), 'the error');
  assert.equal(bed.show(unit, 'MainPID'), pid);

  sh('systemctl stop "$1"', unit);
  assert.deepEqual([bed.show(unit, 'Result'), bed.show(unit, 'ExecMainStatus')], ['success', '0']);
  assert.deepEqual([existsSync(`${target}/added`), existsSync(`${fuse}/inside`)], [true, true]);
});

// Transient units and properties at run time, beside systemd-run and systemctl.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import { apply, openHost, serviceRunning, unitFile } from 'hoststate';
import { connect, connectBus } from 'hoststate/systemd';
import { makeBed, patient, rejection } from './bed.js';
import { dumpCommand, oddInput, readDump } from './odd-text.js';

const bed = makeBed();
const user = makeBed('user');
const SLEEP = ['/bin/sleep', 'infinity'];
const waiting = { wait: true, ...patient };
let host;
let manager;
before(async () => {
  host = await openHost({ pid: 1, ...patient });
  manager = await connect({ host, ...patient });
});
after(() => host.close());

test('any argv and environment arrive as given, for the system and for a user', async (t) => {
  const others = [
    await connect({ scope: 'user', ...patient }),
    await connect({ transport: 'bus', ...patient }),
  ];
  t.after(() => Promise.all(others.map((one) => one.close())));
  for (const [at, one] of [manager, ...others].entries()) {
    const [input, dump] = [oddInput(at, 100), `${bed.scratch}/dump${at}`];
    const ended = await one.run(dumpCommand(dump, input.args), {
      properties: { Environment: input.env },
      ...waiting,
    });
    assert.deepEqual([ended.exitStatus, ended.result], [0, 'success']);
    assert.deepEqual(readDump(dump), input);
  }
});

test('with wait, any end is reported and the name is free again', async () => {
  const unit = bed.name();
  const end = async (script, properties) => {
    const { exitStatus, exitSignal } = await manager.run(['sh', '-c', script], {
      unit,
      properties,
      ...waiting,
    });
    return exitStatus ?? exitSignal;
  };
  assert.deepEqual(
    [
      await end('exit 3'),
      await end('kill -KILL $$'),
      await end('exit 4', { Type: 'oneshot' }),
      await end('exit 203'),
      await end('true'),
    ],
    [3, 'SIGKILL', 4, 203, 0],
  );
  const missing = await rejection(manager.run(['/no/such'], { unit, ...waiting }));
  assert.equal(missing.code, 'ERR_JOB_FAILED');
  assert.match(missing.message, /status 203/);
  assert.equal(bed.show(unit, 'LoadState'), 'not-found');
  assert.match(
    (await rejection(manager.run(SLEEP, { properties: { MemoryMx: 1 }, ...patient }))).message,
    /did you mean MemoryMax/,
  );
  assert.match(
    (await rejection(manager.run(SLEEP, { properties: { MemoryMax: '64MB' }, ...patient })))
      .message,
    /MemoryMax must be.*64MB/,
  );
});

test('properties mean what they mean to systemd-run', async () => {
  const properties = [
    ...[
      'Description=a b',
      'Type=exec',
      'MemoryMax=1.5G',
      'MemoryHigh=50%',
      'TasksMax=infinity',
      'CPUQuota=150%',
    ],
    ...[
      'CPUWeight=20',
      'AllowedCPUs=0-1',
      'LimitNOFILE=100:200',
      'LimitCPU=1h',
      'Nice=-3',
      'UMask=0027',
      'TimeoutSec=1min 30s',
    ],
    ...[
      'RuntimeMaxSec=2h',
      'RestartSec=0.5',
      'KillSignal=SIGINT',
      'Environment=A=1 "B=2 3"',
      'EnvironmentFile=-/no/such',
    ],
    ...[
      'NoNewPrivileges=yes',
      'ProtectSystem=full',
      'After=a.service b.service',
      'WorkingDirectory=/tmp',
      'SuccessExitStatus=3 SIGHUP',
    ],
    ...[
      'CapabilityBoundingSet=CAP_CHOWN CAP_SYS_ADMIN CAP_BPF',
      'RestrictAddressFamilies=AF_UNIX',
      'SystemCallFilter=~reboot',
    ],
    ...[
      'IPAddressDeny=10.0.0.0/8 fd00::1/64',
      'DeviceAllow=/dev/null rw',
      'BindReadOnlyPaths=-/srv:/mnt',
      'ConditionPathExists=!/no/such',
    ],
    ...[
      `StandardOutput=append:${bed.scratch}/out`,
      'IOSchedulingClass=idle',
      'RestrictNamespaces=yes',
      'SetCredential=a:b',
      'IOReadBandwidthMax=/dev/vda 5M',
    ],
  ];
  const [ours, theirs] = [bed.name(), bed.name()];
  const started = await manager.run(SLEEP, { unit: ours, properties, ...patient });
  execFileSync('systemd-run', [
    '-q',
    '--unit',
    theirs,
    ...properties.map((one) => `-p${one}`),
    ...SLEEP,
  ]);
  const settings = (unit) =>
    readFileSync(`/run/systemd/transient/${unit}`, 'utf8')
      .split('\n')
      .filter((line) => /^(?!ExecStart|Description)\w+=/.test(line))
      .sort();
  assert.deepEqual(settings(ours), settings(theirs));
  assert.equal(bed.show(ours, 'Description'), 'a b');
  assert.deepEqual(
    [started.activeState, String(started.mainPid)],
    ['active', bed.show(ours, 'MainPID')],
  );
  assert.equal(
    (await rejection(manager.run(SLEEP, { unit: ours, ...patient }))).code,
    'ERR_SYSTEMD_REFUSED',
  );
});

test('a scope takes processes, which are then limited, measured and signalled', async (t) => {
  const child = spawn('sleep', ['infinity']);
  t.after(() => child.kill('SIGKILL'));
  const { name } = await manager.scope({
    unit: `${bed.prefix}-s`,
    pids: [child.pid],
    properties: { TasksMax: 5 },
    ...patient,
  });
  assert.match(
    readFileSync(`/proc/${child.pid}/cgroup`, 'utf8'),
    new RegExp(`/${bed.prefix}-s.scope\n`),
  );
  await manager.setProperties(name, { MemoryMax: '64M' }, { runtime: true, ...patient });
  const cgroup = (file) =>
    Number(readFileSync(`/sys/fs/cgroup/system.slice/${name}/${file}`, 'utf8'));
  assert.deepEqual([cgroup('memory.max'), cgroup('pids.max')], [2 ** 26, 5]);
  const usage = await manager.usage(name, patient);
  assert.deepEqual(
    [usage.tasks, typeof usage.memoryBytes, typeof usage.cpuMs, usage.ioReadBytes],
    [1, 'number', 'number', undefined],
  );
  const exit = once(child, 'exit');
  await manager.kill(name, 'SIGUSR2', patient);
  assert.deepEqual(await exit, [null, 'SIGUSR2']);
  assert.equal((await rejection(manager.usage(bed.name(), patient))).code, 'ERR_UNIT_NOT_FOUND');
});

test('a counter that is not kept is not set, and a limit that is not set is Infinity', async () => {
  const unit = bed.unit();
  assert.equal(bed.show(unit, 'MemoryCurrent'), '[not set]');
  for (const names of [['MemoryCurrent', 'MemoryMax'], undefined]) {
    const { MemoryCurrent, MemoryMax } = await manager.properties(unit, names, patient);
    assert.deepEqual([MemoryCurrent, MemoryMax], [undefined, Number.POSITIVE_INFINITY]);
  }
});

test("unitFile works for a user's systemd", async () => {
  const unit = user.name();
  const declare = (more) =>
    unitFile({ unit, scope: 'user', sections: { Service: { ExecStart: SLEEP, ...more } } });
  const options = { runDir: `${bed.scratch}/run`, ...patient };
  const bad = await apply([declare({ Nice: 'very' })], options);
  assert.match(bad.results[0].error?.message ?? '', /very/);
  const good = declare({ Nice: 3 });
  assert.ok(
    (await apply([good, serviceRunning({ unit, scope: 'user', restartOn: [good] })], options)).ok,
  );
  assert.deepEqual([user.show(unit, 'ActiveState'), user.show(unit, 'Nice')], ['active', '3']);
});

test("connectBus reaches a host's services, with 64-bit values and signals", async () => {
  const bus = await connectBus({ host, ...patient });
  const destination = 'org.freedesktop.systemd1';
  const object = {
    destination,
    path: '/org/freedesktop/systemd1',
    interface: `${destination}.Manager`,
  };
  const { UserspaceTimestamp } = await bus.properties(
    { ...object, names: ['UserspaceTimestamp'] },
    patient,
  );
  const judged = execFileSync('busctl', [
    'get-property',
    ...Object.values(object),
    'UserspaceTimestamp',
  ]);
  assert.deepEqual(
    [typeof UserspaceTimestamp, `t ${UserspaceTimestamp}\n`],
    ['bigint', String(judged)],
  );
  const jobs = await bus.signals({ sender: destination, member: 'JobRemoved' }, patient);
  await bus.call({ ...object, member: 'Subscribe' }, patient);
  const unit = bed.unit();
  bed.systemctl('start', unit);
  for await (const { args } of jobs) if (args[2] === unit) break;
  await bus.close();
});

// hoststate/systemd beside systemd's own tools. It makes and starts units, so it runs in the guest:
//   test/beds/guest run node bench/systemd.js
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { release } from 'node:os';
import { fileURLToPath } from 'node:url';
import { apply, serviceRunning } from 'hoststate';
import { connect, journal, notify, notifyBarrier } from 'hoststate/systemd';
import { busRows } from './bus.js';
import { comparisonTable, median, medianMs, publish, scaled, sideBySide, tool } from './report.js';

// A multiple of the five turns of `matching`.
const SERVICES = 5 * scaled(20);
const patient = { timeoutMs: 120_000 };
const made = [];

const spawn = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' });
const systemctl = (...args) => spawn('systemctl', ...args);

function makeUnit(name, service) {
  const unit = `hoststate-bench-${name}.service`;
  writeFileSync(
    `/run/systemd/system/${unit}`,
    `[Unit]\nStartLimitIntervalSec=0\n[Service]\n${service}\n[Install]\nWantedBy=multi-user.target\n`,
  );
  made.push(unit);
  return unit;
}

/** Takes turns between the contenders, so that a busy moment falls on all of them. */
async function compare(turns, contenders) {
  const times = contenders.map(() => []);
  for (let turn = 0; turn < scaled(turns); turn++) {
    for (const [index, measure] of contenders.entries()) times[index].push(await measure());
  }
  return times.map(median);
}

async function status(manager, unit, rounds) {
  const shown =
    'Id,Description,LoadState,ActiveState,SubState,UnitFileState,MainPID,Result,StatusText';
  await medianMs(() => manager.status(unit), { rounds: rounds * 5 });
  return compare(5, [
    () => medianMs(() => manager.status(unit), { rounds }),
    () => medianMs(() => systemctl('show', '-p', shown, unit), { rounds: 3 }),
  ]);
}

const holding = (units, fields) => async () => {
  const report = await apply(
    units.map((unit) => serviceRunning({ unit, ...fields })),
    patient,
  );
  assert.ok(report.ok && !report.changed);
};

async function matching(units) {
  const [ours, enabled] = [holding(units), holding(units, { enabled: true })];
  for (const work of [ours, enabled]) await medianMs(work, { rounds: 5 });
  // Each turn asks for a fifth of the units, so every unit is asked for once.
  const left = [...units];
  const oneByOne = () => left.splice(0, SERVICES / 5).map((unit) => systemctl('is-active', unit));
  return compare(5, [
    () => medianMs(ours, { rounds: 3 }),
    async () => 5 * (await medianMs(oneByOne, { rounds: 1 })),
    () => medianMs(() => systemctl('is-active', ...units), { rounds: 1 }),
    () => medianMs(enabled, { rounds: 1 }),
    () => medianMs(() => systemctl('is-enabled', ...units), { rounds: 1 }),
  ]);
}

function running(manager) {
  const ours = async () =>
    assert.equal((await manager.run(['/bin/true'], { wait: true, ...patient })).exitStatus, 0);
  const theirs = () =>
    spawn('systemd-run', '--quiet', '--wait', '--service-type=exec', '/bin/true');
  return sideBySide(ours, theirs, { turns: 5, rounds: 3, theirRounds: 3 });
}

/** Runs inside a service of its own, so that the real systemd takes each message. */
async function notifying() {
  let count = 0;
  const ours = async () => {
    const ms = await medianMs(() => notify({ status: `step ${++count}` }), { rounds: 200 });
    await notifyBarrier(patient);
    assert.equal(
      systemctl('show', '--value', '-p', 'StatusText', 'hoststate-bench-notify'),
      `step ${count}\n`,
    );
    return ms;
  };
  const theirs = () => spawn('systemd-notify', '--no-block', '--status=step');
  for (let round = 0; round < 5; round++) await ours();
  return compare(5, [
    ours,
    () => medianMs(theirs, { rounds: 3 }).finally(() => notifyBarrier(patient)),
  ]);
}

function readiness(manager) {
  const command = "ExecStart=sh -c 'sleep 0.3; systemd-notify --ready; exec sleep infinity'";
  const unit = makeUnit('ready', `Type=notify\nNotifyAccess=all\n${command}`);
  const delayOf = (start) => async () => {
    await start();
    const endUsec = Number(process.hrtime.bigint() / 1000n);
    const read = await manager.properties(unit, ['ActiveEnterTimestampMonotonic', 'ActiveState']);
    assert.equal(read.ActiveState, 'active');
    await manager.stop(unit, patient);
    return (endUsec - read.ActiveEnterTimestampMonotonic) / 1000;
  };
  return compare(9, [
    delayOf(() => manager.start(unit, patient)),
    delayOf(() => apply([serviceRunning({ unit })], patient)),
    delayOf(() => systemctl('start', unit)),
  ]);
}

async function reading(count) {
  const command = `ExecStart=sh -c 'seq ${count}; exec sleep infinity'`;
  const units = makeUnit('talker', `LogRateLimitIntervalSec=0\n${command}`);
  systemctl('start', units);
  for await (const { message } of journal({ units, follow: true, ...patient }))
    if (message === `${count}`) break;
  const ours = async () => {
    const entries = [];
    for await (const entry of journal({ units, ...patient })) entries.push(entry);
    assert.ok(entries.length >= count);
  };
  const theirs = () => {
    const lines = `${tool('journalctl', '-o', 'json', '-u', units)}`.trim().split('\n');
    assert.ok(lines.map((line) => JSON.parse(line)).length >= count);
  };
  return sideBySide(ours, theirs, { turns: 3, rounds: 1, theirRounds: 1 });
}

async function measure(manager) {
  const [started, applied, systemctlStart] = await readiness(manager);
  const asService = [
    '--quiet',
    '--pipe',
    '--unit=hoststate-bench-notify',
    '-p',
    'NotifyAccess=all',
  ];
  const self = [process.execPath, fileURLToPath(import.meta.url), 'notify'];
  const notified = JSON.parse(spawn('systemd-run', ...asService, ...self));
  const units = Array.from({ length: SERVICES }, (_, i) => makeUnit(i, 'ExecStart=sleep infinity'));
  systemctl('enable', '--quiet', '--now', ...units);
  const idle = makeUnit('idle', 'ExecStart=sleep infinity');
  const [all, each, atOnce, ...enabled] = await matching(units);
  return [
    ['status of a running unit', '`systemctl show`', ...(await status(manager, units[0], 20))],
    [`${SERVICES} services that match`, 'a `systemctl is-active` each', all, each],
    [`${SERVICES} services that match`, 'one `systemctl is-active` for all', all, atOnce],
    ['notify', '`systemd-notify --no-block`', ...notified],
    [
      'status of a unit that is not in memory',
      '`systemctl show`',
      ...(await status(manager, idle, 2)),
    ],
    ['READY=1 to the result of `start`', '`systemctl start`', started, systemctlStart],
    ['READY=1 to the report of `apply`', '`systemctl start`', applied, systemctlStart],
    ['10,000 journal entries', '`journalctl -o json`, parsed', ...(await reading(scaled(10_000)))],
    [
      `${SERVICES} services that match, with \`enabled\``,
      'one `systemctl is-enabled` for all',
      ...enabled,
    ],
    ['`run` with `wait`', '`systemd-run --wait`', ...(await running(manager))],
    ...(await busRows()),
  ];
}

async function main() {
  assert.equal(process.env.HOSTSTATE_BED, 'guest', 'run this with test/beds/guest');
  const manager = await connect(patient);
  const measured = await measure(manager).finally(async () => {
    systemctl('disable', '--quiet', '--now', '--no-reload', ...made);
    for (const unit of made) rmSync(`/run/systemd/system/${unit}`);
    await manager.close();
  });
  const rows = measured.map(([label, peer, ours, theirs]) => ({ label, peer, ours, theirs }));
  const version = systemctl('--version').split(' ', 2).join(' ');
  publish('systemd', {
    title: 'systemd',
    method: [
      `Run in the test guest (${version}, Linux ${release()}) under QEMU's software emulation, which slows everything: read the ratios, not the times.`,
      'Each figure is a median of turns taken in alternation, after a warm-up, and the peers are spawned from Node.',
      '`status` uses an open connection; the matching services are one `apply` of `serviceRunning` states, with its connecting.',
      'The figure for an `is-active` each is five times that for 20 of the services.',
      'The D-Bus rows use a dbus-daemon of their own, which also answers the call.',
      'The delays count from the moment at which systemd took READY=1.',
    ].join(' '),
    tables: [comparisonTable(rows)],
    headlines: rows.filter(({ peer }, index) => index < 4 || /journalctl|systemd-run/.test(peer)),
  });
}

if (process.argv[2] === 'notify') console.log(JSON.stringify(await notifying()));
else await main();

// `unitFile`, and what follows when any state changes a unit's files.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { existsSync, lstatSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { test } from 'node:test';
import * as hoststate from 'hoststate';
import { INSTALL, patient, runModule, SLEEPER, until } from './bed.js';
import { dumpCommand, oddInput, readDump } from './odd-text.js';
import { makeStateBed } from './state-bed.js';

const { apply, file, openHost, serviceDisabled, serviceRunning, unitFile } = hoststate;
const bed = makeStateBed();
const { expectLast, show } = bed;
const pathOf = (unit) => `${bed.unitDirectory}/${unit}`;
const run = (states, options) => apply(states, { runDir: bed.runDir, ...patient, ...options });
const outcome = ({ status, error }) => error?.message ?? status;

async function countingReloads(work) {
  let reloads = 0;
  const count = ({ name, outcome }) => {
    if (name === 'Reload' && outcome) reloads++;
  };
  subscribe('hoststate:bus', count);
  const { results } = await work().finally(() => unsubscribe('hoststate:bus', count));
  return [reloads, ...results.map(outcome)];
}

async function accepts(path) {
  const socket = connect(path);
  const isUp = await once(socket, 'connect').then(
    () => true,
    () => false,
  );
  socket.destroy();
  return isUp;
}

test('any argv and environment arrive as given, and all files share one reload', async (t) => {
  const host = await openHost({ pid: 1, ...patient });
  t.after(() => host.close());
  const input = oddInput(1, 200);
  const [unit, template, dump] = [bed.name(), bed.name('t@.service'), `${bed.scratch}/dump`];
  const instance = template.replace('@', '@x');
  const Service = { Type: 'oneshot', RemainAfterExit: true };
  const spaced = bed.write(`${bed.scratch}/a "b" %c/file`, '');
  const files = [
    unitFile({
      unit,
      sections: {
        Unit: { Description: '100% of "$HOME" %n' },
        Service: {
          ...Service,
          ExecStart: dumpCommand(dump, input.args),
          ReadOnlyPaths: spaced,
          ExecStartPost: ['test', '!', '-w', spaced],
        },
      },
    }),
    unitFile({
      unit,
      dropIn: 'env',
      sections: { Service: { Environment: input.env, CPUQuota: '90%', UMask: 0o27 } },
    }),
    unitFile({
      unit: template,
      sections: {
        Service: { ...Service, ExecStart: ['touch', unitFile.raw(`${bed.scratch}/is %i`)] },
      },
    }),
  ];
  const states = [
    ...files,
    serviceRunning({ unit, restartOn: files }),
    serviceRunning({ unit: instance, restartOn: files }),
  ];
  const all = (status) => states.map(() => status);
  assert.deepEqual(await countingReloads(() => run(states, { dryRun: true })), [
    0,
    ...all('would-change'),
  ]);
  assert.deepEqual(await countingReloads(() => run(states, { host })), [1, ...all('changed')]);
  assert.deepEqual(readDump(dump), input);
  assert.ok(existsSync(`${bed.scratch}/is x`));
  assert.deepEqual(
    bed.systemctl('show', '-p', 'Description,CPUQuotaPerSecUSec,UMask', unit).split('\n').sort(),
    ['CPUQuotaPerSecUSec=900ms', 'Description=100% of "$HOME" %n', 'UMask=0027'],
  );
  assert.deepEqual(await countingReloads(() => run(states)), [0, ...all('unchanged')]);
});

test("an ignored setting fails in systemd's words until it is mended, and after `file` it is a warning", async (t) => {
  const host = await openHost({ pid: 1, ...patient });
  t.after(() => host.close());
  const [first, second, empty, plain] = [bed.name(), bed.name(), bed.name(), bed.name()];
  const declare = (unit, more) =>
    unitFile({ unit, sections: { Service: { ExecStart: ['sleep', 'infinity'], ...more } } });
  const bad = [declare(first, { MemoryMax: '64MB' }), declare(second, { ProtectSytem: 'full' })];
  const text = file({ path: pathOf(plain), contents: `${SLEEPER}MemoryMax=64MB\n`, parents: true });
  const others = [
    declare(empty, { ExecStart: [] }),
    text,
    serviceRunning({ unit: plain, requires: [text] }),
  ];
  const { results } = await run([...bad, ...others], { host });
  for (const [one, two] of [results, (await run(bad)).results]) {
    assert.deepEqual([one.error?.code, two.error?.code], ['ERR_UNIT_BROKEN', 'ERR_UNIT_BROKEN']);
    assert.match(one.error.message, /:3: Invalid memory limit '64MB'/);
    assert.match(two.error.message, /:3: Unknown key.*ProtectSytem/);
  }
  assert.match(outcome(results[2]), /can't load.*has no ExecStart=/s);
  assert.match(results[4].warnings.join(), /Invalid memory limit '64MB'/);
  await expectLast(declare(first, { MemoryMax: '64M' }), 'changed', ['contents']);
  assert.equal(show(first, 'MemoryMax'), String(64 * 2 ** 20));
});

test('a socket whose address changes listens on the new one', async () => {
  const text = (name) => `[Socket]\nListenStream=${bed.scratch}/${name}\n`;
  const [declared, busy, foreign] = ['declared', 'busy', 'foreign'].map((name) => {
    bed.unit(SLEEPER, `${name}.service`);
    return bed.unit(text(name), `${name}.socket`);
  });
  const service = busy.replace('.socket', '.service');
  bed.systemctl('start', declared, busy, foreign, service);
  const edits = [
    file({ path: pathOf(declared), contents: text('declared2') }),
    file({ path: pathOf(busy), contents: text('busy2') }),
  ];
  const { ok, results } = await run([
    ...edits,
    serviceRunning({ unit: declared, requires: edits }),
  ]);
  assert.ok(ok, JSON.stringify(results));
  assert.deepEqual(
    results[2].changes.map(({ field }) => field),
    ['daemonReloaded', 'restarted'],
  );
  assert.equal(show(service, 'ActiveState'), 'active');
  for (const name of ['declared2', 'busy2'])
    assert.ok(await accepts(`${bed.scratch}/${name}`), name);

  bed.write(pathOf(foreign), text('foreign2'));
  bed.systemctl('daemon-reload');
  execFileSync('journalctl', ['--sync']);
  await expectLast(serviceRunning({ unit: foreign }), 'changed', ['restarted']);
  assert.ok(await accepts(`${bed.scratch}/foreign2`));
  await expectLast(serviceRunning({ unit: foreign }), 'unchanged');
});

test('a timer that was broken and mended will fire, and runs the command that was last written', async () => {
  const { add, lines } = bed.log();
  const job = (word) => `[Service]\nType=oneshot\nExecStart=${add(word)}\n`;
  const service = bed.unit(job('old'), 'job.service');
  const timer = (when) => `[Timer]\nOnCalendar=${when}\nAccuracySec=1ms\n`;
  const unit = bed.unit(timer('2099-01-01'), 'job.timer');
  bed.systemctl('start', unit);
  const states = (when) => {
    const edit = file({ path: pathOf(unit), contents: timer(when) });
    return [edit, serviceRunning({ unit, requires: [edit] })];
  };
  assert.equal((await bed.last(states('never'))).error?.code, 'ERR_UNIT_BROKEN');
  assert.equal((await bed.last(states('2098-01-01'))).status, 'changed');
  assert.match(show(unit, 'NextElapseUSecRealtime'), /2098/);
  await expectLast(states('2098-01-01'), 'unchanged');

  const edit = file({ path: pathOf(service), contents: job('new') });
  assert.deepEqual(await countingReloads(() => run([edit])), [1, 'changed']);
  bed.systemctl('start', service);
  assert.deepEqual(lines(), ['new']);
  const unloaded = file({ path: pathOf(bed.name()), contents: SLEEPER });
  assert.deepEqual(await countingReloads(() => run([unloaded])), [0, 'changed']);
});

test('with a host, a restart that was skipped is made up for without restartOn', async (t) => {
  const host = await openHost({ pid: 1, ...patient });
  t.after(() => host.close());
  const { unit, lines } = bed.logger();
  bed.systemctl('start', unit);
  const options = { host, runDir: `${bed.scratch}/host-run` };
  const [config, failing] = [bed.text(), file({ path: `${bed.scratch}/no/such` })];
  const skipped = serviceRunning({ unit, restartOn: [config], requires: [failing] });
  await expectLast([config, failing, skipped], 'skipped', [], options);
  await expectLast(serviceRunning({ unit }), 'changed', ['restarted'], options);
  assert.deepEqual(lines(), ['start', 'start']);
});

test('serviceDisabled removes the link of a unit whose file is gone', async () => {
  const unit = bed.unit(SLEEPER + INSTALL);
  bed.systemctl('enable', '--no-reload', unit);
  await expectLast(hoststate.serviceEnabled({ unit }), 'unchanged');
  rmSync(pathOf(unit));
  const link = `${bed.configDirectory}/multi-user.target.wants/${unit}`;
  assert.ok(lstatSync(link));
  await expectLast(serviceDisabled({ unit }), 'changed', ['enabled']);
  assert.equal(lstatSync(link, { throwIfNoEntry: false }), undefined);
  await expectLast(serviceDisabled({ unit }), 'unchanged');
});

test('the recipes for a service, a timer and an inhibitor work as printed', async (t) => {
  const page = readFileSync(new URL('../../docs/recipes.md', import.meta.url), 'utf8');
  const recipe = (name) => page.match(new RegExp(`// ${name}\\.mjs\n.*?(?=\`\`\`)`, 's'))[0];
  t.after(() => {
    bed.systemctl('disable', '--now', '--no-reload', 'app.service', 'backup.timer');
    bed.systemctl('stop', 'systemd-logind');
    for (const unit of ['app.service', 'backup.service', 'backup.timer'])
      rmSync(`/etc/systemd/system/${unit}`, { force: true });
    rmSync('/srv/app', { recursive: true });
  });
  bed.write('/srv/app/main.js', 'setInterval(() => {}, 1e6);');
  bed.write(
    '/srv/app/backup.js',
    "console.log(String(require('child_process').execSync('systemd-inhibit --list')));",
  );
  const options = { timeout: 180_000 };
  await runModule(recipe('app'), options);
  assert.equal(show('app', 'ActiveState'), 'active');
  assert.deepEqual(
    [show('app', 'MemoryMax'), show('app', 'UnitFileState')],
    [String(2 ** 28), 'enabled'],
  );
  await runModule(recipe('backup'), options);
  assert.match(show('backup.timer', 'NextElapseUSecRealtime'), / 03:00:00 /);
  const inhibit = new URL('../../examples/recipes/inhibit.mjs', import.meta.url);
  assert.match(
    (await runModule(readFileSync(inhibit, 'utf8'), options)).stdout,
    /backup.*shutdown.*A backup is running.*block/,
  );
  await until(
    () => !String(execFileSync('systemd-inhibit', ['--list'])).includes('backup'),
    'the release',
  );
});

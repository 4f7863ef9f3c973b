// sd_notify as systemd itself takes it. The bytes are checked in test/kernel/notify.test.js.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { after, test } from 'node:test';
import { connect } from 'hoststate/systemd';
import { makeBed, patient, projectRoot, rejection, until } from './bed.js';

const bed = makeBed();
const manager = await connect(patient);
after(() => manager.close());

// Installed as npm would, since the example's user can't be sure to read the project.
const home = '/opt/hello';
const example = `${projectRoot}examples/notify-service`;
cpSync(`${example}/server.mjs`, `${home}/server.mjs`);
for (const part of ['package.json', 'lib', 'build/Release/hoststate.node']) {
  const options = { recursive: true, filter: (path) => !path.endsWith('lib/types') };
  cpSync(projectRoot + part, `${home}/node_modules/hoststate/${part}`, options);
}
execFileSync('chmod', ['-R', 'a+rX', home]);
after(() => rmSync(home, { recursive: true }));

function ask(method, path) {
  return new Promise((resolve, reject) => {
    const options = { host: '127.0.0.1', port: 8080, method, path, agent: false };
    request(options, async (response) => resolve((await response.toArray()).join('')))
      .on('error', reject)
      .end();
  });
}

test('the example is started by its socket, feeds its watchdog, and is restarted when it blocks', async () => {
  const [socket, unit] = ['hello.socket', 'hello.service'].map((name) => {
    const text = readFileSync(`${example}/${name}`, 'utf8');
    return bed.unit(text.replaceAll('=hello.socket', `=${bed.name('hello.socket')}`), name);
  });
  await manager.start(socket, patient);
  assert.equal(bed.show(unit, 'ActiveState'), 'inactive');
  const greeting = await ask('GET', '/');
  assert.equal(greeting, `hello from process ${bed.show(unit, 'MainPID')}\n`);
  await bed.reaches(unit, 'StatusText', 'requests served: 1');

  // systemd notes the time of each ping.
  const usec = (property) => Number(bed.show(unit, `${property}TimestampMonotonic`));
  const watchdogUsec = Number.parseInt(bed.show(unit, 'WatchdogUSec'), 10) * 1e6;
  const startedAt = usec('ActiveEnter');
  await until(() => usec('Watchdog') > startedAt + watchdogUsec, 'a ping after WatchdogSec=');
  assert.equal(await ask('GET', '/'), greeting, 'it outlives WatchdogSec= while its loop turns');

  const results = new Set();
  (await manager.watch(unit)).on('change', ({ result }) => results.add(result));
  await rejection(ask('POST', '/hang'));
  assert.notEqual(await ask('GET', '/'), greeting);
  await until(() => results.has('watchdog'), 'the result watchdog');
  assert.equal(bed.show(unit, 'NRestarts'), '1');
  assert.equal((await manager.stop(unit, patient)).result, 'success');
  await manager.stop(socket, patient);
});

test('systemd takes errno, status, reloading and stored fds as they were meant', async () => {
  const kept = bed.write(`${bed.scratch}/kept`, 'kept across the restart');
  const script = bed.write(
    `${home}/talker.mjs`,
    `import { openSync, readFileSync } from 'node:fs';
     import { listenFds, notify, notifyBarrier } from 'hoststate/systemd';
     process.on('SIGUSR2', () => notify({ reloading: true }));
     const [stored] = listenFds();
     if (stored) {
       notify({ fdStoreRemove: stored.name });
       notify({ ready: true, status: stored.name + ': ' + readFileSync(stored.fd, 'utf8') });
     } else {
       notify({ fdStore: { fds: [openSync('${kept}')], name: 'notes' }, extendTimeoutMs: 60000 });
       await notifyBarrier();
       notify({ ready: true, errno: -2, status: 'é\\nSTOPPING=1\\r\\uffff' + '🙂'.repeat(2000) });
     }
     setInterval(() => {}, 1000);`,
  );
  const unit = bed.unit(
    `[Service]\nType=notify\nExecStart=node ${script}\nFileDescriptorStoreMax=1\n`,
  );
  const { statusText, activeState } = await manager.start(unit, patient);
  assert.equal(activeState, 'active');
  assert.match(statusText, /^é STOPPING=1 {2}(🙂){1000,}$/u);
  assert.deepEqual(
    [bed.show(unit, 'StatusErrno'), bed.show(unit, 'NFileDescriptorStore')],
    ['2', '1'],
  );

  const restarted = await manager.restart(unit, patient);
  assert.equal(restarted.statusText, 'notes: kept across the restart');
  assert.equal(bed.show(unit, 'NFileDescriptorStore'), '0');
  process.kill(restarted.mainPid, 'SIGUSR2');
  await bed.reaches(unit, 'ActiveState', 'reloading');
});

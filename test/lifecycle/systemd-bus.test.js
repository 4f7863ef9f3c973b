// The bus thread without systemd: against nothing, a silent socket, and a dbus-daemon of the test's
// own. Many rounds are cheap here, which they are not in the guest.
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { Worker } from 'node:worker_threads';
import { apply, serviceRunning } from 'hoststate';
import { connect } from 'hoststate/systemd';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { holdEventLoop, nativeHostOf } from '../../src/binding/call.js';
import { systemdAddon } from '../../src/binding/systemd.js';
import { pack } from '../../src/systemd/calls.js';
import { startBroker } from '../beds/broker.js';
import { hoststate, projectRoot, scratch } from '../beds/kernel.js';

const BROKER = ['org.freedesktop.DBus', '/org/freedesktop/DBus', 'org.freedesktop.DBus'];
const patiently = { timeout: 60_000 };
let runtimeDirectory;

beforeEach(() => {
  runtimeDirectory = scratch();
  vi.stubEnv('XDG_RUNTIME_DIR', runtimeDirectory);
  vi.stubEnv('DBUS_SESSION_BUS_ADDRESS', undefined);
  vi.stubEnv('DBUS_SYSTEM_BUS_ADDRESS', undefined);
});
afterEach(() => vi.unstubAllEnvs());

function busThreads() {
  return readdirSync('/proc/self/task').filter((task) => {
    try {
      return readFileSync(`/proc/self/task/${task}/comm`, 'utf8') === 'hoststate-bus\n';
    } catch {
      return false;
    }
  }).length;
}
const openFds = () => readdirSync('/proc/self/fd').length;

async function listenSilently() {
  mkdirSync(`${runtimeDirectory}/systemd`);
  const server = createServer((socket) => socket.resume());
  await once(server.listen(`${runtimeDirectory}/systemd/private`), 'listening');
  onTestFinished(() => server.close());
  return server;
}

test('a host without systemd gets ERR_NO_SYSTEMD, from each way in', async () => {
  await expect(connect()).rejects.toMatchObject({
    code: 'ERR_NO_SYSTEMD',
    message: expect.stringMatching(/systemd\/private: No such file.*booted with systemd/),
  });
  await expect(connect({ scope: 'user' })).rejects.toThrow(/enable-linger/);
  const { results } = await apply([serviceRunning({ unit: 'a' }), serviceRunning({ unit: 'b' })]);
  expect(results.map(({ error }) => error.code)).toEqual(['ERR_NO_SYSTEMD', 'ERR_NO_SYSTEMD']);
  const { status, stdout } = hoststate(['service', 'status', 'nginx', '--json']);
  expect([status, JSON.parse(stdout).error.code]).toEqual([1, 'ERR_NO_SYSTEMD']);
});

test('bad usage of `service` exits 2 before any connection', () => {
  expect(hoststate(['service', 'status', 'a/b'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('"/" is not allowed'),
  });
  expect(hoststate(['service', 'start', 'nginx']).status).toBe(2);
});

test('a message bus without systemd on it is no systemd either', async (context) => {
  await startBroker(context, runtimeDirectory);
  await expect(connect({ scope: 'user' })).rejects.toMatchObject({
    code: 'ERR_NO_SYSTEMD',
    message: expect.stringContaining('org.freedesktop.systemd1'),
  });
});

test('replies keep their order and types, signals need following, and a loss is told', async (context) => {
  const { address, daemon } = await startBroker(context, runtimeDirectory);
  onTestFinished(holdEventLoop());
  const mail = [];
  const bus = systemdAddon().openBus(
    { address, brokered: true },
    (letter) => mail.push(...(typeof letter === 'string' ? JSON.parse(letter) : [letter])),
    nativeHostOf({}),
  );
  onTestFinished(() => bus.close());
  const ask = async (id, calls) => {
    bus.send(id, calls);
    await expect.poll(() => mail.find(([first]) => first === id), patiently).toBeDefined();
    return mail.find(([first]) => first === id)[1];
  };

  const names = Array.from({ length: 500 }, (_, index) =>
    index % 3 ? `no.such${index}` : BROKER[0],
  );
  const owned = await ask(1, names.map((name) => pack(BROKER, 'NameHasOwner', [name])).join(''));
  expect(owned).toEqual(names.map((name) => [name === BROKER[0]]));

  const odd = 'q"\\\n\x01é🙂';
  const [[credentials], fault, unsendable] = await ask(
    2,
    pack(BROKER, 'GetConnectionCredentials', [BROKER[0]]) +
      pack(BROKER, 'GetNameOwner', [odd]) +
      pack(BROKER, 'not a member', []),
  );
  expect(credentials).toMatchObject({ ProcessID: daemon.pid, UnixUserID: process.getuid() });
  expect(fault.message).toContain(odd);
  expect(unsendable.name).toMatch(/InvalidArgs$/);

  const visit = () => connect({ scope: 'user' }).catch(() => {});
  const signals = () => mail.filter((event) => event[1] === 'NameOwnerChanged');
  await ask(3, pack(BROKER, 'AddMatch', ["member='NameOwnerChanged'"]));
  await visit();
  await ask(4, pack(BROKER, 'GetId', []));
  expect(signals()).toEqual([]);
  bus.follow(`NameOwnerChanged ${BROKER[1]}`, true);
  await visit();
  await expect.poll(signals, patiently).not.toEqual([]);

  daemon.kill('SIGKILL');
  await expect.poll(() => mail.at(-1).syscall, patiently).toBe('sd_bus_process');
});

test('connections that time out or are aborted leave no thread or fd', async () => {
  await listenSilently();
  await expect.poll(busThreads, patiently).toBe(0);
  const before = openFds();
  const attempts = Array.from({ length: 100 }, (_, index) => {
    const limit = index % 2 ? { timeoutMs: 50 } : { signal: AbortSignal.timeout(50) };
    return connect({ scope: 'user', ...limit }).catch(({ code }) => code);
  });
  expect(new Set(await Promise.all(attempts))).toEqual(new Set(['ERR_ABORTED', 'ERR_TIMEOUT']));
  await expect.poll(busThreads, patiently).toBe(0);
  await expect.poll(openFds, patiently).toBeLessThanOrEqual(before);
});

test('workers terminated while they connect leave no thread', async (context) => {
  await startBroker(context, runtimeDirectory);
  const source = `import('${projectRoot}lib/systemd.js').then(async ({ connect }) => {
    for (let round = 0; ; round++) {
      const attempts = [1, 2, 3].map(() => connect({ scope: 'user' }).catch(() => {}));
      if (round === 2) require('node:worker_threads').parentPort.postMessage(0);
      await Promise.all(attempts);
    }
  })`;
  for (let round = 0; round < 10; round++) {
    const worker = new Worker(source, { eval: true });
    await once(worker, 'message');
    await worker.terminate();
  }
  await expect.poll(busThreads, patiently).toBe(0);
});

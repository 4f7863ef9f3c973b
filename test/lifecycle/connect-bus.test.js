// `connectBus`, against a dbus-daemon of the test's own and a service that echoes.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, fstatSync, openSync, readdirSync } from 'node:fs';
import { promisify } from 'node:util';
import { connectBus } from 'hoststate/systemd';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { startBroker } from '../beds/broker.js';
import { needsPrograms, projectRoot, scratch } from '../beds/kernel.js';
import { randomFrom, runs, seed } from '../beds/seeds.js';
import { compile } from '../interference/processes.js';

const ECHO = { destination: 'test.Echo', path: '/a', interface: 'test.Echo' };
const BROKER = {
  destination: 'org.freedesktop.DBus',
  path: '/org/freedesktop/DBus',
  interface: 'org.freedesktop.DBus',
};
const patiently = { timeout: 30_000 };
const run = promisify(execFile);
afterEach(() => vi.unstubAllEnvs());

async function startEcho(address, name = ECHO.destination) {
  const program = compile(new URL('../beds/echo.c', import.meta.url));
  const child = spawn(program, [address, name], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => child.kill('SIGKILL'));
  return { child, name: String(await once(child.stdout, 'data')).trim() };
}

async function start(context) {
  const directory = scratch();
  vi.stubEnv('XDG_RUNTIME_DIR', directory);
  vi.stubEnv('DBUS_SESSION_BUS_ADDRESS', undefined);
  const broker = await startBroker(context, directory);
  const service = await startEcho(broker.address);
  const bus = await connectBus({ scope: 'user' });
  onTestFinished(() => bus.close());
  const echo = (signature, ...args) => bus.call({ ...ECHO, member: 'Echo', signature, args });
  return { ...broker, service, bus, echo };
}

const BASIC = {
  y: [0, 255],
  b: [true, false],
  n: [-32_768, 32_767],
  q: [0, 65_535],
  i: [-(2 ** 31), 2 ** 31 - 1],
  u: [0, 2 ** 32 - 1],
  x: [-(2n ** 63n), 2n ** 63n - 1n, -1n],
  t: [0n, 2n ** 53n + 1n, 2n ** 64n - 1n],
  d: [0.1, 1e21, 5e-324, -Number.MAX_VALUE, Number.NaN, 1 / 0, -1 / 0, -0],
  s: ['', '__proto__', '7', 'q"\\\n\x01é🙂\u2028'],
  o: ['/', '/a/B_1'],
  g: ['', 'a{sv}(ii)'],
};

/** A signature, and a function that draws a value of it. */
function drawType(random, depth) {
  const some = (draw) => Array.from({ length: random(4) }, draw);
  const basic = () => {
    const code = Object.keys(BASIC)[random(12)];
    return [code, () => BASIC[code][random(BASIC[code].length)]];
  };
  const inner = () => drawType(random, depth - 1);
  const kind = depth === 0 ? 0 : random(5);
  if (kind === 0) return basic();
  const [signature, draw] = inner();
  if (kind === 1) return ['v', () => ({ signature, value: draw() })];
  if (kind === 2)
    return [`a${signature}`, () => (signature === 'y' ? Buffer.from(some(draw)) : some(draw))];
  if (kind === 3) {
    const members = [[signature, draw], ...some(inner)];
    return [`(${members.map(([one]) => one).join('')})`, () => members.map(([, one]) => one())];
  }
  const [key, drawKey] = basic();
  const entries = () => some(() => [drawKey(), draw()]);
  return [
    `a{${key}${signature}}`,
    () => ('sog'.includes(key) ? Object.fromEntries(entries()) : new Map(entries())),
  ];
}

test('any value of any signature comes back equal, in a reply and in a signal', async (context) => {
  const { bus } = await start(context);
  const signals = (await bus.signals({ member: 'Echoed' }))[Symbol.asyncIterator]();
  const random = randomFrom(seed);
  const cases = Array.from({ length: runs(500) }, () => {
    const types = Array.from({ length: random(4) }, () => drawType(random, 3));
    return { signature: types.map(([one]) => one).join(''), args: types.map(([, draw]) => draw()) };
  });
  const replies = await Promise.all(
    cases.map((one) => bus.call({ ...ECHO, member: 'Emit', ...one })),
  );
  for (const [at, { signature, args }] of cases.entries()) {
    const { value } = await signals.next();
    expect([replies[at], value.signature, value.args]).toStrictEqual([args, signature, args]);
  }
});

test('values are those that busctl means', async (context) => {
  needsPrograms(context, 'busctl');
  const { bus, address, service } = await start(context);
  const signals = await bus.signals({ sender: ECHO.destination });
  const signature = 'xtdaya{sv}a{nb}';
  const words = '-9007199254740993 18446744073709551615 1.5 2 0 255 1 k as 1 é 1 -2 true'.split(
    ' ',
  );
  await run('busctl', [
    `--address=${address}`,
    '--',
    'call',
    ...Object.values(ECHO),
    'Emit',
    signature,
    ...words,
  ]);
  const args = [
    -(2n ** 53n) - 1n,
    2n ** 64n - 1n,
    1.5,
    Buffer.from([0, 255]),
    { k: { signature: 'as', value: ['é'] } },
    new Map([[-2, true]]),
  ];
  expect(await once(signals, 'signal')).toStrictEqual([
    { sender: service.name, path: '/a', interface: 'test.Echo', member: 'Echoed', signature, args },
  ]);
});

test('fds pass both ways, and none is left open', async (context) => {
  const { bus, echo } = await start(context);
  const openFds = () => readdirSync('/proc/self/fd').length;
  await bus.signals({ member: 'Echoed' }).then((stream) => stream.close());
  const before = openFds();
  const fd = openSync(import.meta.filename);
  const { ino } = fstatSync(fd);
  const replying = echo('hv', fd, { signature: 'ah', value: [fd] });
  const unanswered = bus
    .call({ ...ECHO, member: 'Ignore', signature: 'h', args: [fd] }, { timeoutMs: 20 })
    .catch(({ code }) => code);
  const refused = echo('hh', fd, 999_999).catch(({ code }) => code);
  closeSync(fd);
  const [first, { value }] = await replying;
  expect([first, ...value].map((one) => fstatSync(one).ino)).toEqual([ino, ino]);
  for (const one of [first, ...value]) closeSync(one);
  expect([await unanswered, await refused]).toEqual(['ERR_TIMEOUT', 'EBADF']);
  await expect.poll(openFds, patiently).toBeLessThanOrEqual(before);
});

test('a value that does not fit its signature is an error that names it', async (context) => {
  const { bus, echo } = await start(context);
  const loop = { signature: 'v' };
  loop.value = loop;
  for (const [signature, args, message] of [
    ['su', ['a', -1], /^args\[1\] must be a whole number from 0 to 4294967295/],
    ['ss', ['a'], /^args\[1\] is required/],
    ['s', ['a', 'b'], /^args\[1\] is one too many/],
    ['t', [2 ** 53], /^args\[0\] must be a bigint or safe integer/],
    ['a{sv}', [{ key: 1 }], /^args\[0\].key must be \{ signature, value \}/],
    ['a(so)', [[['a', 'b']]], /^args\[0\]\[0\]\[1\] must be an object path/],
    ['ay', [[256]], /^args\[0\]\[0\] must be/],
    ['s', ['a\0b'], /NUL/],
    ['s', ['\ud800'], /surrogate/],
    ['v', [{ signature: 'ss', value: '' }], /one complete type/],
    ['v', [loop], /nested more than 64/],
    ...['a', '()', '(s', 's)', '{ss}', 'a{vs}', 'a{s}', 'z', `${'a'.repeat(33)}s`].map((one) => [
      one,
      [],
      /^signature must be/,
    ]),
  ]) {
    await expect(echo(signature, ...args)).rejects.toMatchObject({
      code: 'ERR_INVALID_ARGUMENT',
      message: expect.stringMatching(message),
    });
  }
  await expect(bus.call({ ...ECHO, destination: 'no.such', member: 'Echo' })).rejects.toMatchObject(
    {
      code: 'ERR_BUS_CALL_FAILED',
      busError: 'org.freedesktop.DBus.Error.ServiceUnknown',
    },
  );
  const all = await bus.properties(BROKER);
  expect(all.Interfaces).toContain('org.freedesktop.DBus.Monitoring');
  expect(await bus.properties({ ...BROKER, names: ['Interfaces'] })).toEqual({
    Interfaces: all.Interfaces,
  });
});

test('each stream gets only what it matches, from whoever has the name now', async (context) => {
  const { bus, address, service } = await start(context);
  await startEcho(address, 'test.Other');
  const matches = [
    { member: 'Echoed' },
    { sender: 'test.Echo' },
    { pathNamespace: '/a' },
    { path: '/ab' },
    { arg0: "it's,2" },
  ];
  const heard = matches.map(() => []);
  for (const [at, match] of matches.entries())
    (await bus.signals(match)).on('signal', ({ args }) => heard[at].push(args[0]));
  const emit = (destination, path, word) =>
    bus.call({ ...ECHO, destination, path, member: 'Emit', signature: 's', args: [word] });
  await emit('test.Echo', '/a/b', '1');
  await emit('test.Other', '/ab', "it's,2");
  const owners = await bus.signals({ member: 'NameOwnerChanged', arg0: 'test.Echo' });
  service.child.kill('SIGKILL');
  await once(owners, 'signal');
  await startEcho(address);
  await emit('test.Echo', '/', '3');
  expect(heard).toEqual([['1', "it's,2", '3'], ['1', '3'], ['1'], ["it's,2"], ["it's,2"]]);
});

test('calls that are never answered hold up no others, and a lost bus ends all', async (context) => {
  const { bus, echo, daemon } = await start(context);
  const ignored = (limits) =>
    bus.call({ ...ECHO, member: 'Ignore' }, limits).catch(({ code }) => code);
  const codes = await Promise.all(Array.from({ length: 100 }, () => ignored({ timeoutMs: 50 })));
  expect(new Set(codes)).toEqual(new Set(['ERR_TIMEOUT']));
  expect(await echo('s', 'a')).toEqual(['a']);
  const failure = once(await bus.signals({ member: 'Echoed' }), 'error');
  const pending = ignored();
  daemon.kill('SIGKILL');
  expect([await pending, (await failure)[0].code]).toEqual(['ERR_CLOSED', 'ERR_CLOSED']);
  await expect(connectBus({ scope: 'user' })).rejects.toMatchObject({ code: 'ERR_NO_BUS' });
});

test('a stream of signals is an event stream like the others', async (context) => {
  needsPrograms(context, 'busctl');
  const { address } = await start(context);
  const args = [`${projectRoot}test/beds/event-stream.js`, 'signals', address];
  expect(await run(process.execPath, args, patiently)).toEqual({ stdout: 'done\n', stderr: '' });
});

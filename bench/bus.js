// `connectBus` beside two D-Bus packages, on a dbus-daemon of its own. bench/systemd.js publishes it.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { connectBus } from 'hoststate/systemd';
import { median, medianMs, scaled } from './report.js';

const require = createRequire(new URL('systemd/', import.meta.url));
const next = require('dbus-next');
const native = require('@homebridge/dbus-native');
const { marshall } = require('@homebridge/dbus-native/lib/message');

const SIGNALS = scaled(10_000);
const BROKER = {
  destination: 'org.freedesktop.DBus',
  path: '/org/freedesktop/DBus',
  interface: 'org.freedesktop.DBus',
};
const CALL = { ...BROKER, member: 'GetConnectionUnixProcessID', signature: 's' };
const MATCH = "type='signal',member='Changed'";

// Each gives `call(member, text)` and `listen(onSignal)`, which resolves to how to stop.
const CLIENTS = {
  async hoststate() {
    const bus = await connectBus({ scope: 'user' });
    return {
      call: async (member, text) => (await bus.call({ ...CALL, member, args: [text] }))[0],
      async listen(onSignal) {
        const stream = (await bus.signals({ member: 'Changed' })).on('signal', ({ args }) =>
          onSignal(args),
        );
        return () => stream.close();
      },
      close: () => bus.close(),
    };
  },
  'dbus-next'(busAddress) {
    const bus = next.sessionBus({ busAddress });
    const call = async (member, text) =>
      (await bus.call(new next.Message({ ...CALL, member, body: [text] }))).body[0];
    return { call, listen: listenerOf(bus, call), close: () => bus.disconnect() };
  },
  '@homebridge/dbus-native'(busAddress) {
    const bus = native.sessionBus({ busAddress });
    const call = (member, text) =>
      new Promise((resolve, reject) =>
        bus.invoke({ ...CALL, member, body: [text] }, (error, value) =>
          error ? reject(error) : resolve(value),
        ),
      );
    const { connection } = bus;
    return {
      call,
      listen: listenerOf(connection, call),
      close: () => connection.end(),
      connection,
    };
  },
};

function listenerOf(emitter, call) {
  return async (onSignal) => {
    const listener = ({ member, body }) => member === 'Changed' && onSignal(body);
    emitter.on('message', listener);
    await call('AddMatch', MATCH);
    return () => call('RemoveMatch', MATCH).then(() => emitter.off('message', listener));
  };
}

/** Marshalled beforehand, so that sending them costs next to nothing. They are shaped as a PropertiesChanged. */
function makeSignals() {
  const signal = {
    type: 4,
    path: '/bench',
    interface: 'bench.Unit',
    member: 'Changed',
    signature: 'sa{sv}as',
  };
  const changed = (at) => [
    ['State', ['s', 'active']],
    ['Pid', ['u', at]],
    ['Ready', ['b', true]],
  ];
  return Buffer.concat(
    Array.from({ length: SIGNALS }, (_, at) =>
      marshall({ ...signal, serial: 1000 + at, body: [`${at + 1}`, changed(at), []] }),
    ),
  );
}

async function timeSignals(client, send) {
  let count = 0;
  let onLast;
  const last = new Promise((resolve) => {
    onLast = resolve;
  });
  const stop = await client.listen(([text]) => ++count === SIGNALS && onLast(text));
  const start = performance.now();
  send();
  assert.equal(await last, `${SIGNALS}`);
  const ms = performance.now() - start;
  await stop();
  return ms;
}

async function measure(address, pid, turns) {
  const names = Object.keys(CLIENTS);
  const clients = await Promise.all(names.map((name) => CLIENTS[name](address)));
  const sender = CLIENTS['@homebridge/dbus-native'](address);
  await sender.call('GetNameOwner', BROKER.destination);
  const signals = makeSignals();
  const tasks = {
    'a D-Bus call': (client) =>
      medianMs(async () => assert.equal(await client.call(CALL.member, BROKER.destination), pid), {
        rounds: 300,
      }),
    '10,000 D-Bus signals': (client) =>
      timeSignals(client, () => sender.connection.stream.write(signals)),
  };
  const rows = [];
  for (const [task, time] of Object.entries(tasks)) {
    const times = clients.map(() => []);
    for (let turn = 0; turn <= turns; turn++)
      for (const [at, client] of clients.entries()) times[at].push(await time(client));
    const [ours, ...theirs] = times.map((all) => median(all.slice(1)));
    rows.push(...theirs.map((ms, at) => [task, names[at + 1], ours, ms]));
  }
  for (const client of [sender, ...clients]) await client.close();
  return rows;
}

/** Rows of `[task, peer, our time, its time]`. */
export async function busRows(turns = scaled(3)) {
  const directory = mkdtempSync(`${tmpdir()}/hoststate-bus-`);
  const address = `unix:path=${directory}/bus`;
  const policy =
    '<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/></policy>';
  writeFileSync(`${directory}/conf`, `<busconfig><listen>${address}</listen>${policy}</busconfig>`);
  const daemon = spawn('dbus-daemon', [`--config-file=${directory}/conf`, '--print-address']);
  try {
    await once(daemon.stdout, 'data');
    process.env.DBUS_SESSION_BUS_ADDRESS = address;
    return await measure(address, daemon.pid, turns);
  } finally {
    daemon.kill();
    rmSync(directory, { recursive: true });
  }
}

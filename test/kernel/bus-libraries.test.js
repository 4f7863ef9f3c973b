// Where there is no libsystemd. test/systemd/elogind.test.js has the service states there.
import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { startBroker } from '../beds/broker.js';
import { needs, projectRoot, scratch } from '../beds/kernel.js';
import { ELOGIND, hasElogind, NO_BUS_LIBRARY, withLibraries } from '../beds/libraries.js';

const SCRIPT = `import { apply, serviceRunning } from 'hoststate';
  import { connectBus, journal } from 'hoststate/systemd';
  const said = ({ code, message }) => code + ': ' + message;
  const read = async (options) => { for await (const _ of journal(options)); };
  const askBroker = async () => {
    const bus = await connectBus({ scope: 'user' });
    const name = 'org.freedesktop.DBus';
    const target = { destination: name, path: '/org/freedesktop/DBus', interface: name };
    return bus.call({ ...target, member: 'GetNameOwner', signature: 's', args: [name] }).finally(() => bus.close());
  };
  console.log(JSON.stringify({
    bus: await askBroker().catch(said),
    service: said((await apply([serviceRunning({ unit: 'a' })])).results[0].error),
    journal: await read({}).catch(said),
    boot: await read({ boot: -1 }).catch(said),
  }));`;

async function outcomesWith(context, libraries) {
  const XDG_RUNTIME_DIR = scratch();
  const { address } = await startBroker(context, XDG_RUNTIME_DIR);
  const env = {
    ...withLibraries(scratch(), { ...NO_BUS_LIBRARY, ...libraries }),
    XDG_RUNTIME_DIR,
    DBUS_SESSION_BUS_ADDRESS: address,
  };
  const args = ['--input-type=module', '-e', SCRIPT];
  return JSON.parse(execFileSync(process.execPath, args, { cwd: projectRoot, env }));
}

const lacksJournal = expect.stringMatching(
  /^ERR_NO_SYSTEMD: can't load libsystemd .*no other library reads the journal.*libsystemd0/,
);

test('with no library for the bus, each error names the package', async (context) => {
  expect(await outcomesWith(context, {})).toEqual({
    bus: expect.stringMatching(
      /^ERR_NO_BUS: can't load libsystemd.*libelogind.so.0: file too short.*apk add libelogind/,
    ),
    service: expect.stringMatching(/^ERR_NO_SYSTEMD: can't load libsystemd.*apk add libelogind/),
    journal: lacksJournal,
    boot: lacksJournal,
  });
});

// Debian has no basu. Its libelogind0 takes libsystemd's name as well as its own.
test.for(Object.keys(NO_BUS_LIBRARY))(
  'with libelogind as %s, the bus works and the journal says what it lacks',
  async (name, context) => {
    needs(context, hasElogind(), 'libelogind, which .ci/install unpacks');
    expect(await outcomesWith(context, { [name]: ELOGIND })).toEqual({
      bus: ['org.freedesktop.DBus'],
      service: expect.stringMatching(/^ERR_NO_SYSTEMD: can't reach the system systemd/),
      journal: lacksJournal,
      boot: lacksJournal,
    });
  },
);

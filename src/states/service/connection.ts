import { ignoring } from '../../base/errors.js';
import { type CallOptions, Deadline } from '../../base/limits.js';
import type { RunContext } from '../../engine/state.js';
import { Bus } from '../../systemd/bus.js';
import { SnapshotReader } from '../../systemd/snapshots.js';
import type { Scope } from '../../systemd/unit-name.js';

export interface Connection {
  bus: Bus;
  snapshots: SnapshotReader;
}

interface Shared {
  connection?: Promise<Connection> | undefined;
}

async function open(scope: Scope, limits: CallOptions): Promise<Connection> {
  const bus = await Bus.open(scope, 'auto', Deadline.from(limits));
  return { bus, snapshots: new SnapshotReader(bus) };
}

async function close({ connection }: Shared): Promise<void> {
  (await connection)?.bus.close();
}

/** The one connection that all states of a run share. A failure to connect is not remembered. */
export async function connectionTo(
  scope: Scope,
  context: Pick<RunContext, 'shared'> & { limits: CallOptions },
): Promise<Connection> {
  const slot = context.shared<Shared>(`${scope} systemd`, () => ({}), close);
  while (slot.connection) {
    // The state that began to connect may have had less time than this one.
    const connection = await slot.connection.catch(ignoring('ERR_TIMEOUT'));
    if (connection) return connection;
  }
  slot.connection = open(scope, context.limits).catch((error: unknown) => {
    slot.connection = undefined;
    throw error;
  });
  return slot.connection;
}

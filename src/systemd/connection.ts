// One connection to systemd, from its handshake to its loss.

import { type CallOptions, within } from '../base/limits.js';
import { holdEventLoop } from '../binding/call.js';
import type { BusAddress } from '../binding/systemd.js';
import {
  type Calls,
  isFault,
  kindOf,
  MANAGER,
  MANAGER_PATH,
  managerCall,
  PROPERTIES,
  pack,
  type Reply,
  SYSTEMD,
} from './calls.js';
import { BROKER, Connection, type RawSignal } from './dbus/connection.js';
import { SystemdError } from './errors.js';

export interface SystemdListener {
  /** systemd has answered, and sends its signals. */
  opened(connection: Connection): void;
  replies(id: number, replies: Reply[]): void;
  signal(member: string, path: string, body: unknown[]): void;
  lost(): void;
}

const HANDSHAKE_ID = 0;
const OWNER_CHANGED = `NameOwnerChanged ${BROKER[1]}`;
const MATCH_RULES = [
  `sender='${BROKER[0]}',member='NameOwnerChanged',arg0='${SYSTEMD}'`,
  `sender='${SYSTEMD}',interface='${PROPERTIES}',path_namespace='${MANAGER_PATH}/unit'`,
  ...['JobRemoved', 'Reloading', 'UnitFilesChanged', 'UnitRemoved'].map(
    (member) => `sender='${SYSTEMD}',interface='${MANAGER}',member='${member}'`,
  ),
];

// What a message bus answers in systemd's place while systemd is off it.
const SYSTEMD_IS_AWAY = /^(NoReply|ServiceUnknown|NameHasNoOwner|Disconnected)$/;
const isSystemdAway = (reply: Reply): boolean =>
  isFault(reply) && SYSTEMD_IS_AWAY.test(kindOf(reply));

function handshake({ brokered }: BusAddress): Calls {
  const rules = brokered ? MATCH_RULES : [];
  const matches = rules.map((rule) => pack(BROKER, 'AddMatch', [`type='signal',${rule}`]));
  return matches.join('') + managerCall('Subscribe');
}

/** Rejects, or calls `listener.opened` and resolves. Closing the connection is then up to it. */
export async function openConnection(
  address: BusAddress,
  listener: SystemdListener,
  limits: CallOptions,
): Promise<void> {
  let isOpen = false;
  let settle: (error?: Error) => void = () => {};
  const answered = new Promise<void>((resolve, reject) => {
    settle = (error) => (error ? reject(error) : resolve());
  });
  const lose = (error: Error): void => {
    connection.close();
    if (isOpen) listener.lost();
    else settle(error);
  };
  const refusal = (message: string): Error => new SystemdError('ERR_NO_SYSTEMD', message);
  const signal = ([path, member, body]: RawSignal): void => {
    if (`${member} ${path}` !== OWNER_CHANGED) listener.signal(member, path, body);
    // On a message bus, a re-executing systemd only gives up its name.
    else if (body[1] !== '') lose(refusal('systemd left the bus'));
  };
  const replies = (id: number, answers: Reply[]): void => {
    const fault = id === HANDSHAKE_ID ? answers.find(isFault) : answers.find(isSystemdAway);
    if (isFault(fault)) lose(refusal(fault.message));
    else if (id !== HANDSHAKE_ID) listener.replies(id, answers);
    else {
      isOpen = true;
      listener.opened(connection);
      settle();
    }
  };
  const connection = new Connection(address, { replies, signal, lost: lose }, limits);

  const release = holdEventLoop();
  try {
    connection.follow(OWNER_CHANGED, address.brokered);
    connection.send(HANDSHAKE_ID, handshake(address));
    await within(answered, 'connecting to systemd', limits);
  } catch (error) {
    connection.close();
    throw error;
  } finally {
    release();
  }
}

// One connection to systemd, from its handshake to its loss.

import { SystemError } from '../base/errors.js';
import { type CallOptions, within } from '../base/limits.js';
import { holdEventLoop, nativeHostOf } from '../binding/call.js';
import { type BusAddress, type NativeBus, systemdAddon } from '../binding/systemd.js';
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
import { SystemdError } from './errors.js';

export interface ConnectionListener {
  /** systemd has answered, and sends its signals. */
  opened(connection: NativeBus): void;
  replies(id: number, replies: Reply[]): void;
  signal(member: string, path: string, body: unknown[]): void;
  lost(): void;
}

type BusEvent = [id: number, replies: Reply[]] | [path: string, member: string, body: unknown[]];

const HANDSHAKE_ID = 0;
const BROKER = ['org.freedesktop.DBus', '/org/freedesktop/DBus', 'org.freedesktop.DBus'] as const;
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
  listener: ConnectionListener,
  limits: CallOptions,
): Promise<void> {
  let isOpen = false;
  let settle: (error?: Error) => void = () => {};
  const answered = new Promise<void>((resolve, reject) => {
    settle = (error) => (error ? reject(error) : resolve());
  });
  const lose = (error: Error): false => {
    if (isOpen) listener.lost();
    else settle(error);
    return false;
  };
  const refusal = (message: string): Error => new SystemdError('ERR_NO_SYSTEMD', message);

  /** Returns whether the connection is still open. */
  const handle = (event: BusEvent): boolean => {
    if (event.length === 3) {
      const [path, member, body] = event;
      const signal = `${member} ${path}`;
      // On a message bus, a re-executing systemd only gives up its name.
      if (signal === OWNER_CHANGED) return body[1] === '' || lose(refusal('systemd left the bus'));
      listener.signal(member, path, body);
      return true;
    }
    const [id, replies] = event;
    const fault = id === HANDSHAKE_ID ? replies.find(isFault) : replies.find(isSystemdAway);
    if (isFault(fault)) return lose(refusal(fault.message));
    if (id === HANDSHAKE_ID) {
      isOpen = true;
      listener.opened(native as NativeBus);
      settle();
    } else {
      listener.replies(id, replies);
    }
    return true;
  };

  const native = systemdAddon().openBus(
    address,
    (message) => {
      if (typeof message === 'string') (JSON.parse(message) as BusEvent[]).every(handle);
      else lose(new SystemError(message));
    },
    nativeHostOf(limits),
  );
  if ('errno' in native) throw new SystemError(native);

  const release = holdEventLoop();
  try {
    native.follow(OWNER_CHANGED, address.brokered);
    native.send(HANDSHAKE_ID, handshake(address));
    await within(answered, 'connecting to systemd', limits);
  } catch (error) {
    native.close();
    throw error;
  } finally {
    release();
  }
}

// Where systemd listens, and what to say when it is at none of those places.

import { hasCode, messageOf, SystemError } from '../base/errors.js';
import type { Host } from '../base/limits.js';
import type { BusAddress } from '../binding/systemd.js';
import { SystemdError } from './errors.js';
import { isLoadFailure, noBusLibrary } from './library.js';
import type { Scope } from './unit-name.js';

/** `direct` is systemd's own socket, `bus` is D-Bus, and `auto` the first of them that answers. */
export type Transport = 'auto' | 'direct' | 'bus';

function unixAddress(path: string): string {
  const escaped = Array.from(Buffer.from(path), (byte) => {
    const character = String.fromCharCode(byte);
    return /[\w/.-]/.test(character) ? character : `%${byte.toString(16).padStart(2, '0')}`;
  });
  return `unix:path=${escaped.join('')}`;
}

/** In the order to try them. */
export function addressesOf(scope: Scope, transport: Transport, host?: Host): BusAddress[] {
  // Our environment says nothing of another host.
  const { XDG_RUNTIME_DIR, DBUS_SYSTEM_BUS_ADDRESS, DBUS_SESSION_BUS_ADDRESS } = host
    ? ({} as NodeJS.ProcessEnv)
    : process.env;
  const userDirectory = XDG_RUNTIME_DIR || `/run/user/${process.geteuid?.()}`;
  const [directory, given, usualBus] =
    scope === 'system'
      ? ['/run', DBUS_SYSTEM_BUS_ADDRESS, '/run/dbus/system_bus_socket']
      : [userDirectory, DBUS_SESSION_BUS_ADDRESS, `${userDirectory}/bus`];

  // Other kinds of address make libsystemd start a program.
  const givenBuses = (given ?? '').split(';').filter((address) => address.startsWith('unix:'));
  const buses = new Set([...givenBuses, unixAddress(usualBus)]);
  const mayGoDirect = scope === 'user' || process.geteuid?.() === 0;
  const direct = transport === 'direct' || (transport === 'auto' && mayGoDirect);
  return [
    ...(direct ? [{ address: unixAddress(`${directory}/systemd/private`), brokered: false }] : []),
    ...(transport === 'direct' ? [] : [...buses].map((address) => ({ address, brokered: true }))),
  ];
}

/** Why one address gave no connection. */
export interface Refusal extends BusAddress {
  error: unknown;
}

export function unreachableError(scope: Scope, refusals: Refusal[]): SystemdError {
  const cause = refusals[0]?.error;
  if (isLoadFailure(cause)) return noBusLibrary('ERR_NO_SYSTEMD', cause);
  const tried = refusals.map(({ address, error }) => {
    const reason = error instanceof SystemError ? error.description : messageOf(error);
    return `${address.replace('unix:path=', '')}: ${reason}`;
  });
  const problem = `can't reach the ${scope} systemd (${tried.join('; ')})`;
  // systemd 247 lets anyone connect to its own socket, and then hangs up on all but root.
  const wasHungUpOn = ({ brokered, error }: Refusal): boolean =>
    !brokered &&
    scope === 'system' &&
    process.geteuid?.() !== 0 &&
    hasCode(error, 'ECONNRESET', 'ENOTCONN', 'EPIPE');
  if (refusals.some((one) => hasCode(one.error, 'EACCES', 'EPERM') || wasHungUpOn(one))) {
    const advice = `Run as ${scope === 'user' ? 'the user it belongs to' : 'root'}`;
    return new SystemdError('ERR_ACCESS_DENIED', `${problem}. ${advice}`, { cause });
  }
  const advice =
    scope === 'user'
      ? 'A user has one while logged in, or after `loginctl enable-linger`'
      : 'Services need a host that booted with systemd, which most containers do not; for that of the node, give openHost({ pid: 1 }) as host';
  return new SystemdError('ERR_NO_SYSTEMD', `${problem}. ${advice}`, { cause });
}

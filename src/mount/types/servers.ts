// Host names, through the C library on our own threads: dns.lookup would block libuv's pool.

import { HostStateError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { call } from '../../binding/call.js';
import { lookUpHost } from '../../binding/mount-host.js';

export type Family = 4 | 6;

export function familyOf(address: string): Family {
  return address.includes(':') ? 6 : 4;
}

/** The addresses of a host, at least one. Rejects with Node's `ENOTFOUND` or `EAI_AGAIN`. */
export async function addressesOf(
  host: string,
  family: Family | undefined,
  limits: CallOptions,
): Promise<string[]> {
  const placement = { what: `looking up the host ${host}`, lane: `host ${host}` };
  const { addresses, reason, isTemporary } = await call(
    lookUpHost,
    { name: host },
    placement,
    limits,
  );
  const usable = [...new Set(addresses)].filter((one) => !family || familyOf(one) === family);
  if (usable.length > 0) return usable;
  const message =
    addresses.length > 0
      ? `the host ${host} has no IPv${family} address, which its proto option asks for`
      : `unknown host: can't resolve ${host} (${reason}); check the name, /etc/hosts and DNS`;
  throw new HostStateError(isTemporary ? 'EAI_AGAIN' : 'ENOTFOUND', message, {
    retryable: isTemporary,
  });
}

/** One spelling of an address: CIFS shows IPv6 in full, and NFS leaves the interface out. */
function plainAddress(address: string): string {
  if (familyOf(address) === 4) return address;
  const url = `http://[${address.replace(/%.*/s, '')}]`;
  return URL.canParse(url) ? new URL(url).hostname : address;
}

/** Whether `host` is the server that a live mount shows by this name and address. */
export async function isSameHost(
  host: string,
  shown: { host: string; address: string | undefined },
  limits: CallOptions,
): Promise<boolean> {
  const plainName = (name: string): string => name.toLowerCase().replace(/\.$/, '');
  if (plainName(host) === plainName(shown.host) || host === shown.address) return true;
  const address = plainAddress(shown.address ?? shown.host);
  // A lookup that fails proves nothing, so it rejects, and the mount is not taken for another.
  return (await addressesOf(host, undefined, limits)).some((one) => plainAddress(one) === address);
}

// What can be asked of an NFS server without mounting: RFC 1833 for rpcbind, RFC 1813 for mountd.
import { type CallOptions, Deadline } from '../../../base/limits.js';
import { familyOf } from '../servers.js';
import { type Answer, ask, type Endpoint, type XdrReader } from './rpc.js';

export const RPCBIND_PORT = 111;
export const NFS_PORT = 2049;
export const PROGRAMS = {
  rpcbind: 100_000,
  nfs: 100_003,
  mountd: 100_005,
  statd: 100_024,
} as const;
const TCP = 6;
const PATIENCE_MS = 10_000;

/** For a question that is not worth all the time that is left. */
export function briefly({ signal, timeoutMs = PATIENCE_MS, host }: CallOptions): Deadline {
  return new Deadline({ signal, timeoutMs: Math.min(timeoutMs, PATIENCE_MS), host });
}

function readUniversalPort(reader: XdrReader): number {
  const [, high = 0, low = 0] = /\.(\d{1,3})\.(\d{1,3})$/.exec(reader.text()) ?? [];
  return Number(high) * 256 + Number(low);
}

/** The TCP port of a program, or 0 if rpcbind knows of none. */
export async function findPort(
  address: string,
  program: number,
  version: number,
  limits: CallOptions,
): Promise<Answer<number>> {
  const isOld = familyOf(address) === 4;
  const question = {
    program: PROGRAMS.rpcbind,
    version: isOld ? 2 : 3,
    procedure: 3,
    args: isOld ? [program, version, TCP, 0] : [program, version, 'tcp6', '', ''],
  };
  const read = (reader: XdrReader): number =>
    (isOld ? reader.number() : readUniversalPort(reader)) & 0xffff;
  return ask({ address, port: RPCBIND_PORT }, question, read, limits);
}

/** Calls the procedure that does nothing. */
export function ping(
  endpoint: Endpoint,
  program: number,
  version: number,
  limits: CallOptions,
): Promise<Answer<true>> {
  return ask(endpoint, { program, version, procedure: 0 }, () => true as const, limits);
}

/** Asks this host's rpcbind, as the kernel will, and then the daemon: a killed one stays listed. */
export async function isStatdRunning(limits: CallOptions): Promise<boolean> {
  const [address, patience] = ['127.0.0.1', briefly(limits)];
  const listed = await findPort(address, PROGRAMS.statd, 1, patience);
  // Silence proves nothing: on loopback, what is not there refuses at once.
  if (listed.unreachable !== undefined) return listed.unreachable === 'ETIMEDOUT';
  if (!listed.value) return false;
  const answer = await ping({ address, port: listed.value }, PROGRAMS.statd, 1, patience);
  return answer.unreachable === undefined || answer.unreachable === 'ETIMEDOUT';
}

export interface Export {
  path: string;
  /** Names, addresses, networks and patterns. None means everyone. */
  clients: string[];
}

export interface ExportList {
  exports: Export[];
  /** Our address, as far as we know it. */
  localAddress: string;
}

export function readExports(reader: XdrReader): Export[] {
  return reader.list(() => ({ path: reader.text(), clients: reader.list(() => reader.text()) }));
}

/** What `showmount -e` prints. Undefined if the server does not say, as one with only v4 can't. */
export async function listExports(
  address: string,
  limits: CallOptions,
): Promise<ExportList | undefined> {
  const patience = briefly(limits);
  const listed = await findPort(address, PROGRAMS.mountd, 3, patience);
  if (listed.unreachable !== undefined || !listed.value) return undefined;
  const question = { program: PROGRAMS.mountd, version: 3, procedure: 5 };
  const answer = await ask({ address, port: listed.value }, question, readExports, patience);
  if (answer.unreachable !== undefined || !answer.value) return undefined;
  return { exports: answer.value, localAddress: answer.localAddress };
}

// Errors that mounting from any server has in common.
import { constants } from 'node:os';
import { explained, SystemError } from '../../base/errors.js';
import { redactSource } from '../secrets.js';
import type { MountRequest } from './filesystem.js';

/** As in "can't mount server:/export on /mnt". */
export function cannotMount({ source, target }: Pick<MountRequest, 'source' | 'target'>): string {
  return `can't mount ${redactSource(source)} on ${target}`;
}

const DESCRIPTIONS: Record<string, string> = {
  ECONNREFUSED: 'Connection refused',
  ETIMEDOUT: 'Connection timed out',
  EHOSTUNREACH: 'No route to host',
  ENETUNREACH: 'Network is unreachable',
  EPROTONOSUPPORT: 'Protocol not supported',
  ENOENT: 'No such file or directory',
  EACCES: 'Permission denied',
};

/** The error for an errno that a socket or a server gave, and not the addon. */
export function errorWithCode(
  code: string,
  syscall: string,
  path: string,
  message: string,
): SystemError {
  const numbers: Record<string, number> = constants.errno;
  const description = DESCRIPTIONS[code] ?? code;
  return new SystemError(
    { errno: numbers[code] ?? 0, code, description, syscall, path, detail: '' },
    message,
  );
}

/** `service` is as in "NFS server". */
export function unreachableError(
  request: MountRequest,
  code: string,
  { address, port }: { address: string; port: number },
  service: string,
): SystemError {
  const where = `${address} port ${port}`;
  const cause =
    code === 'ECONNREFUSED'
      ? `connection refused by ${where}; is its ${service} running?`
      : code === 'ETIMEDOUT'
        ? `no answer from ${where}; the server is down, or a firewall is in the way`
        : `${where} can't be reached (${DESCRIPTIONS[code] ?? code}); check the network and its routes`;
  return errorWithCode(code, 'connect', request.target, `${cannotMount(request)}: ${cause}`);
}

/** The same error of a lookup or a file, saying which mount it stopped. */
export function stopping(request: MountRequest, error: unknown): unknown {
  const details = error instanceof SystemError ? {} : { path: request.target };
  return explained(error, (message) => `${cannotMount(request)}: ${message}`, details);
}

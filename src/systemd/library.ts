// The libraries through which systemd is reached, and what to say when they are missing.
import { ignoring, SystemError } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { call } from '../binding/call.js';
import { loadBusLibraryCall } from '../binding/systemd.js';
import { SystemdError } from './errors.js';

export const INSTALL_BUS_LIBRARY =
  'Install one where this process runs: `apt-get install libsystemd0`, `dnf install systemd-libs` or `apk add libelogind`';

/** The file name of the library that sd-bus comes from; undefined if there is none. */
export function busLibrary(limits?: CallOptions): Promise<string | undefined> {
  return call(loadBusLibraryCall, {}, { what: 'loading sd-bus' }, limits).catch(
    ignoring('ELIBACC'),
  );
}

export function isLoadFailure(error: unknown): error is SystemError & { syscall: 'dlopen' } {
  return error instanceof SystemError && error.syscall === 'dlopen';
}

export function noBusLibrary(
  code: 'ERR_NO_SYSTEMD' | 'ERR_NO_BUS',
  cause: SystemError,
): SystemdError {
  const message = `can't load libsystemd, libelogind or basu (${cause.detail}). ${INSTALL_BUS_LIBRARY}`;
  return new SystemdError(code, message, { cause });
}

export function noJournalLibrary(cause: SystemError): SystemdError {
  const message = `can't load libsystemd (${cause.detail}), and no other library reads the journal. Its package is libsystemd0 or systemd-libs`;
  return new SystemdError('ERR_NO_SYSTEMD', message, { cause });
}

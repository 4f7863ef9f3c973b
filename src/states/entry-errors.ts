// Errors that a look finds before any syscall fails, shaped like the one that would.
import { SystemError } from '../errors.js';
import type { Absent, Entry } from '../fs/entries.js';

const ENOENT = { errno: 2, code: 'ENOENT', description: 'No such file or directory' };
const ENOTDIR = { errno: 20, code: 'ENOTDIR', description: 'Not a directory' };
const EISDIR = { errno: 21, code: 'EISDIR', description: 'Is a directory' };

export function notFound(path: string, message: string): SystemError {
  return new SystemError({ ...ENOENT, syscall: 'open', path, detail: '' }, message);
}

export function missingParent(path: string, { missing }: Absent): SystemError {
  const cure = 'create it first, or set parents (makedirs in an SLS file)';
  return notFound(missing, `can't create ${path}: ${missing} does not exist; ${cure}`);
}

export function wrongType({ path, type }: Entry, wanted: 'directory' | 'file'): SystemError {
  const failure = {
    ...(type === 'directory' ? EISDIR : ENOTDIR),
    syscall: 'stat',
    path,
    detail: '',
  };
  return new SystemError(failure, `${path} is a ${type}, not a ${wanted}; move it out of the way`);
}

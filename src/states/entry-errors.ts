import { predictedError, type SystemError } from '../base/errors.js';
import type { Absent, Entry } from '../fs/entries.js';

export function notFound(path: string, message: string): SystemError {
  return predictedError('ENOENT', 'open', path, message);
}

export function missingParent(path: string, { missing }: Absent): SystemError {
  const cure = 'create it first, or set parents (makedirs in an SLS file)';
  return notFound(missing, `can't create ${path}: ${missing} does not exist; ${cure}`);
}

export function wrongType({ path, type }: Entry, wanted: 'directory' | 'file'): SystemError {
  const message = `${path} is a ${type}, not a ${wanted}; move it out of the way`;
  return predictedError(type === 'directory' ? 'EISDIR' : 'ENOTDIR', 'stat', path, message);
}

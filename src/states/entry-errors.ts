import { predictedError, type SystemError } from '../base/errors.js';
import { isWithin, parentOf } from '../base/paths.js';
import type { StateContext } from '../engine/state.js';
import type { Absent, Entry } from '../fs/entries.js';

export function notFound(path: string, message: string): SystemError {
  return predictedError('ENOENT', 'open', path, message);
}

/** Throws unless the parent of `entry` exists or, in a dry run, would. */
export function requireParent(path: string, entry: Absent, { forecast }: StateContext): void {
  if (entry.missing === entry.path || forecast.supplies(parentOf(path))) return;
  let { missing } = entry;
  for (let at = parentOf(entry.path); isWithin(at, entry.missing); at = parentOf(at))
    if (!forecast.supplies(at)) missing = at;
  const cure = 'create it first, or set parents (makedirs in an SLS file)';
  throw notFound(missing, `can't create ${path}: ${missing} does not exist; ${cure}`);
}

export function wrongType({ path, type }: Entry, wanted: 'directory' | 'file'): SystemError {
  const message = `${path} is a ${type}, not a ${wanted}; move it out of the way`;
  return predictedError(type === 'directory' ? 'EISDIR' : 'ENOTDIR', 'stat', path, message);
}

// Removing entries, and what killed processes have left. Paths are absolute and clean.

import { ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import * as native from '../binding/fs.js';
import { atPath } from '../host/at-path.js';
import { laneApart } from '../host/lanes.js';
import { changeAt, type Reporting } from './change.js';
import type { Entry } from './entries.js';

/**
 * Rejects if the entry, or one below it, is immutable, append-only or being written. Gives the
 * number of entries below it.
 */
export async function checkRemovable(
  { path }: Entry,
  mindsWriters: boolean,
  options?: CallOptions,
): Promise<number> {
  const args = (): { mindsWriters: boolean } => ({ mindsWriters });
  const request = { call: native.checkRemovable, doing: 'checking', args, queue: laneApart };
  return (await atPath(path, request, options)).value;
}

/** Removes all that the directory that was seen holds. It follows no symlink, and stops at a mount. */
export function emptyDirectory(
  { path, identity }: Entry,
  how: native.OnMount & Reporting,
  options?: CallOptions,
): Promise<void> {
  const args = (): native.Seen => ({ mountId: how.mountId, identity });
  const request = { call: native.emptyDirectory, doing: 'emptying', args, queue: laneApart };
  return changeAt(path, request, how, options);
}

/**
 * Removes the draft and the lock that a process has left beside `path`, if it was killed while it
 * changed that. Gives whether there was a draft.
 */
export async function removeLeftover(path: string, options: CallOptions): Promise<boolean> {
  const request = { call: native.removeLeftover, doing: 'removing the draft of', args: () => ({}) };
  return !!(await atPath(path, request, options).catch(ignoring('ENOENT', 'ENOTDIR')))?.value;
}

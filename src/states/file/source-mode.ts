// Who can read a source, given the directories that lead to it.

import type { CallOptions } from '../../base/limits.js';
import { isWithin, parentOf } from '../../base/paths.js';
import { inspect } from '../../fs/entries.js';

/**
 * The mode of `source`, without the rights of those who can't reach it. A directory that `copy` lies
 * in too keeps them from both, and does not count.
 */
export async function reachableMode(
  { path, mode, gid }: { path: string; mode: number; gid: number },
  copy: string,
  limits: CallOptions,
): Promise<number> {
  let rights = mode;
  for (let at = parentOf(path); rights & 0o077 && !isWithin(copy, at); at = parentOf(at)) {
    const directory = await inspect(at, limits);
    if (directory.type !== 'directory' || directory.mode & 0o001) continue;
    const letsGroupIn = directory.gid === gid && directory.mode & 0o010;
    rights &= letsGroupIn ? ~0o007 : ~0o077;
  }
  return rights;
}

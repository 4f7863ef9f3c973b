// Whether a symlink would lead through its own path, however that and its target are spelled.

import { ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { childOf, isWithin, nameOf, parentOf } from '../base/paths.js';
import { type Absent, type Entry, inspect } from '../fs/entries.js';
import { mountsOf } from '../host/host.js';
import { liesOnRemote } from '../host/table.js';
import { placeIn } from '../mount/identity.js';

const MAX_SYMLINKS = 40;

/** `seen` is what has the link's path now. */
export async function leadsThroughItself(
  seen: Entry | Absent,
  target: string,
  limits: CallOptions,
): Promise<boolean> {
  const { path } = seen;
  // Where nothing is lost, the usual mistake is worth a check but not a wait for a dead server.
  const isHarmless = seen.type === 'absent' || seen.type === 'symlink';
  if (isHarmless && !target.split('/').includes(nameOf(path))) return false;
  const table = await mountsOf(limits).all();
  // A bind gives one entry two paths.
  const placeOf = (at: string): string => {
    const mount = table.containing(at);
    return mount ? `${mount.device} ${placeIn(mount, at)}` : at;
  };

  let directory = parentOf(path);
  const pending: string[] = [];
  const follow = (text: string): void => {
    if (text.startsWith('/')) directory = '/';
    pending.unshift(...text.split('/').filter((name) => name !== '' && name !== '.'));
  };
  follow(target);
  for (let links = 0; pending.length > 0 && links < MAX_SYMLINKS; ) {
    const name = pending.shift() as string;
    const next = name === '..' ? parentOf(directory) : childOf(directory, name);
    if (placeOf(next) === placeOf(path)) return true;
    if (isHarmless && liesOnRemote(next, table)) return false;
    const entry = await inspect(next, limits, { noFollow: true }).catch(
      ignoring('ENOTDIR', 'EACCES', 'ENAMETOOLONG'),
    );
    // The link's own parents will be there by the time that it is.
    if (!entry || (entry.type === 'absent' && !isWithin(placeOf(path), placeOf(next))))
      return false;
    if (entry.type === 'absent' || entry.linkTarget === undefined) {
      directory = next;
    } else {
      links++;
      follow(entry.linkTarget);
    }
  }
  return false;
}

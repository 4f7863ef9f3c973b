// Whether a symlink or a mount would cut the way to its own path, however that is spelled.

import { ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { childOf, isWithin, nameOf, parentOf } from '../base/paths.js';
import { type Absent, type Entry, inspect } from '../fs/entries.js';
import { mountsOf } from '../host/host.js';
import { liesOnRemote, type MountTable } from '../host/table.js';
import { placeIn } from '../mount/identity.js';

const MAX_SYMLINKS = 40;

/** A bind gives one entry two paths, but one place. */
function placeOf(path: string, table: MountTable): string {
  const mount = table.containing(path);
  return mount ? `${mount.device} ${placeIn(mount, path)}` : path;
}

/**
 * The real path of each name on the way down `text`, before that name is looked up. The directories
 * above `end` count as there, since they will be by the time that it is.
 */
async function* wayDown(
  text: string,
  end: string,
  table: MountTable,
  limits: CallOptions,
): AsyncGenerator<{ path: string; isLast: boolean }> {
  let directory = parentOf(end);
  const pending: string[] = [];
  const follow = (target: string): void => {
    if (target.startsWith('/')) directory = '/';
    pending.unshift(...target.split('/').filter((name) => name !== '' && name !== '.'));
  };
  follow(text);
  for (let links = 0; pending.length > 0 && links < MAX_SYMLINKS; ) {
    const name = pending.shift() as string;
    const path = name === '..' ? parentOf(directory) : childOf(directory, name);
    yield { path, isLast: pending.length === 0 };
    const entry = await inspect(path, limits, { noFollow: true }).catch(
      ignoring('ENOTDIR', 'EACCES', 'ENAMETOOLONG'),
    );
    if (!entry) return;
    if (entry.type === 'absent' && !isWithin(placeOf(end, table), placeOf(path, table))) return;
    if (entry.type === 'absent' || entry.linkTarget === undefined) {
      directory = path;
    } else {
      links++;
      follow(entry.linkTarget);
    }
  }
}

/** Whether its target would, or the path that it is declared by does. `seen` is what is there now. */
export async function leadsThroughItself(
  seen: Entry | Absent,
  link: { path: string; target: string },
  limits: CallOptions,
): Promise<boolean> {
  // Where nothing is lost, the usual mistake is worth a check but not a wait for a dead server.
  const isHarmless = seen.type === 'absent' || seen.type === 'symlink';
  const ways = seen.type === 'symlink' && seen.path !== link.path ? [parentOf(link.path)] : [];
  if (!isHarmless || link.target.split('/').includes(nameOf(seen.path))) ways.push(link.target);
  for (const way of ways) {
    const table = await mountsOf(limits).all();
    for await (const { path } of wayDown(way, seen.path, table, limits)) {
      if (placeOf(path, table) === placeOf(seen.path, table)) return true;
      if (isHarmless && liesOnRemote(path, table)) break;
    }
  }
  return false;
}

/** What a mount on `point` would hide of the way down `target`, which leads there. */
export async function hiddenOnWay(
  target: string,
  point: string,
  limits: CallOptions,
): Promise<string | undefined> {
  const table = await mountsOf(limits).all();
  for await (const { path, isLast } of wayDown(target, point, table, limits)) {
    if (path !== point && isWithin(path, point)) return path;
    if ((path === point && isLast) || liesOnRemote(path, table)) break;
  }
  return undefined;
}

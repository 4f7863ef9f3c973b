// Whether a live mount is the declared one: the same source, type and root, however spelled.
import { ignoring } from '../errors.js';
import { realPath } from '../fs/at-path.js';
import { inspect } from '../fs/entries.js';
import type { CallOptions } from '../limits.js';
import { cleanPath, isWithin } from '../paths.js';
import { filesystemFor, isOfType } from './filesystems/index.js';
import type { MountEntry } from './mountinfo.js';
import type { MountOptions } from './options.js';
import { mountTable } from './table.js';
import { isMountOfVolume, parseTag } from './volumes.js';

/** Where `path`, which lies on `mount`, is within that mount's filesystem. */
function placeIn(mount: MountEntry, path: string): string {
  return cleanPath(`${mount.root}/${path.slice(mount.target.length)}`);
}

/** The source of a bind: its real path, and the mount whose flags the bind inherits. */
export interface BindOrigin {
  path: string;
  mount: MountEntry;
}

/** Where `entry` was bound from, if it is a bind of `source`. */
export async function bindOrigin(
  entry: MountEntry,
  source: string,
  limits: CallOptions,
): Promise<BindOrigin | undefined> {
  const path =
    isWithin(source, entry.target) && !/\/\.\.(\/|$)/.test(source)
      ? source
      : await realPath(source, limits).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (path === undefined) return undefined;
  const table = mountTable();
  const shows = (mount: MountEntry | undefined): mount is MountEntry =>
    mount?.device === entry.device &&
    placeIn(mount, path) === entry.root &&
    // NFS shows every root as /, and a subdirectory in the source.
    (!entry.fstype.startsWith('nfs') || mount.source === entry.source);

  // A source at or below the target is hidden by the bind itself.
  if (isWithin(path, entry.target)) {
    const below = table.parentOf(entry);
    if (shows(below)) return { path, mount: below };
    const hidden =
      below &&
      table
        .childrenOf(below)
        .find((one) => one !== entry && isWithin(path, one.target) && shows(one));
    if (hidden) return { path, mount: hidden };
    return path === entry.target ? { path, mount: entry } : undefined;
  }
  const mount = table.containing(path);
  if (mount?.device !== entry.device) return undefined;
  if (shows(mount)) return { path, mount };
  const [from, to] = await Promise.all([inspect(path, limits), inspect(entry.target, limits)]);
  const isSame = from.type !== 'absent' && to.type !== 'absent' && from.identity === to.identity;
  return isSame ? { path, mount } : undefined;
}

/** Whether `entry` comes from the filesystem that `source` names, whatever part of it it shows. */
export function comesFrom(
  entry: MountEntry,
  source: string,
  options: MountOptions,
  limits: CallOptions,
): boolean | Promise<boolean> {
  const { isMountOf } = filesystemFor(entry.fstype);
  if (isMountOf) return isMountOf(entry, source, options, limits);
  if (entry.source === source && !options.loop.forced) return true;
  if (source.startsWith('/') || parseTag(source))
    return isMountOfVolume(entry, source, options, limits);
  const isNameless = (name: string): boolean =>
    name === 'none' || name === entry.fstype || name === '';
  return isNameless(source) && isNameless(entry.source);
}

/** For what is not a bind. Without a source, any of that type will do. */
export function isMountOf(
  entry: MountEntry,
  {
    source,
    fstype,
    options,
  }: { source: string | undefined; fstype: string; options: MountOptions },
  limits: CallOptions,
): boolean | Promise<boolean> {
  if (!isOfType(entry.fstype, fstype)) return false;
  if (source === undefined) return true;
  const showsPart =
    filesystemFor(entry.fstype).showsPart?.(entry, options.data) ?? entry.root === '/';
  return showsPart && comesFrom(entry, source, options, limits);
}

// Whether a live mount is the declared one: the same source, type and root, however spelled.

import { ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { cleanPath, isWithin } from '../base/paths.js';
import { isMountOfVolume, parseTag } from '../block/volumes.js';
import { inspect, inspectSource, isNamespaceFile, ownFdOf } from '../fs/entries.js';
import { realPath } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import type { MountEntry } from '../host/mountinfo.js';
import type { Mount } from '../host/table.js';
import type { MountOptions } from './options.js';
import { filesystemFor, isOfType } from './types/index.js';
import { holdsFilesInMemory, isRemote, showsRootInSource } from './types/traits.js';

/** Where `path`, which lies on `mount`, is within that mount's filesystem. */
export function placeIn(mount: MountEntry, path: string): string {
  return cleanPath(`${mount.root}/${path.slice(mount.target.length)}`);
}

/** The source of a bind: its real path, and the mount whose flags the bind inherits. */
export interface BindOrigin {
  path: string;
  mount: Mount;
}

async function isSameEntry(source: string, target: string, limits: CallOptions): Promise<boolean> {
  const [from, to] = await Promise.all([inspectSource(source, limits), inspect(target, limits)]);
  return from.type !== 'absent' && to.type !== 'absent' && from.identity === to.identity;
}

/** Whether `path`, if it lies on `mount`, is the directory or file that `entry` shows. */
function isRootOf(entry: Mount, path: string, mount: Mount | undefined): boolean {
  return (
    mount?.device === entry.device &&
    placeIn(mount, path) === entry.root &&
    (!showsRootInSource(entry.fstype) || mount.source === entry.source)
  );
}

async function resolveOrigin(
  entry: Mount,
  source: string,
  limits: CallOptions,
  since?: number,
): Promise<BindOrigin | undefined> {
  if (ownFdOf(source) !== undefined) {
    return (await isSameEntry(source, entry.target, limits))
      ? { path: source, mount: entry }
      : undefined;
  }
  const { table } = mountsOf(limits);
  const path =
    isWithin(source, entry.target) && !/\/\.\.(\/|$)/.test(source)
      ? source
      : await realPath(source, limits).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (path === undefined) return undefined;
  // The bind's flags are judged by its source's.
  const mount = await mountsOf(limits).one(path, since);
  const shows = (one: Mount | undefined): one is Mount => isRootOf(entry, path, one);

  // A source at or below the target is hidden by the bind itself.
  if (isWithin(path, entry.target)) {
    const below = table.parentOf(entry);
    if (shows(below)) return { path, mount: below };
    const hidden =
      below &&
      table
        .childrenOf(below)
        .find((one) => one.key !== entry.key && isWithin(path, one.target) && shows(one));
    if (hidden) return { path, mount: hidden };
    return path === entry.target ? { path, mount: entry } : undefined;
  }
  if (mount?.device !== entry.device) {
    const isSame = isNamespaceFile(path) && (await isSameEntry(path, entry.target, limits));
    return isSame ? { path, mount: entry } : undefined;
  }
  if (shows(mount)) return { path, mount };
  return (await isSameEntry(path, entry.target, limits)) ? { path, mount } : undefined;
}

/** Where `entry` was bound from, if it is a bind of `source`. A reading made at `since` or later will do. */
export async function bindOrigin(
  entry: Mount,
  source: string,
  limits: CallOptions,
  since?: number,
): Promise<BindOrigin | undefined> {
  const mounts = mountsOf(limits);
  // The kernel gives a bind's root without symlinks, so a source that spells it needs no lookup.
  const mayBePlain = !isRemote(entry.fstype) && !isWithin(source, entry.target);
  if (mayBePlain && isRootOf(entry, source, mounts.table.containing(source))) {
    const mount = await mounts.one(source, since);
    if (mount && isRootOf(entry, source, mount)) return { path: source, mount };
  }
  return resolveOrigin(entry, source, limits, since);
}

/** The same, if `source` is looked up underneath the mounts that `cameLater`. */
export async function hiddenOrigin(
  entry: Mount,
  source: string,
  cameLater: (mount: Mount) => boolean,
  limits: CallOptions,
): Promise<BindOrigin | undefined> {
  const path = (await inspectSource(source, limits).catch(ignoring('ENOTDIR')))?.path ?? source;
  const { table } = mountsOf(limits);
  let mount = table.containing(path);
  while (mount && mount.target !== '/' && cameLater(mount)) {
    mount = table.parentOf(mount);
    if (mount && isRootOf(entry, path, mount)) return { path, mount };
  }
  return undefined;
}

/** Whether it holds files that go when it does. */
export function isInMemory({ fstype }: Mount): boolean {
  return holdsFilesInMemory(fstype);
}

function isNameless(name: string, { fstype }: Mount): boolean {
  return name === 'none' || name === fstype || name === '';
}

/** The source of a virtual filesystem is only a name. Two chosen ones do tell apart those with files. */
function isNamedAlike(entry: Mount, source: string, limits: CallOptions): boolean {
  if (!filesystemFor(entry.fstype).isVirtual) return false;
  // Someone has mounted over the declared one.
  const below = mountsOf(limits).table.parentOf(entry);
  if (below?.target === entry.target && below.source === source) return false;
  return !isInMemory(entry) || isNameless(source, entry) || isNameless(entry.source, entry);
}

/** Whether `entry` comes from the filesystem that `source` names, whatever part of it it shows. */
export function comesFrom(
  entry: Mount,
  source: string,
  options: MountOptions,
  limits: CallOptions,
): boolean | Promise<boolean> {
  const { isMountOf } = filesystemFor(entry.fstype);
  if (isMountOf) return isMountOf(entry, source, options, limits);
  if (entry.source === source && !options.loop.forced) return true;
  if (source.startsWith('/') || parseTag(source))
    return isMountOfVolume(entry, source, options, limits);
  return isNameless(source, entry) && isNameless(entry.source, entry);
}

/** For what is not a bind. Without a source, any of that type will do. */
export function isMountOf(
  entry: Mount,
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
  const isByName =
    fstype === entry.fstype && source !== entry.source && isNamedAlike(entry, source, limits);
  return showsPart && (isByName || comesFrom(entry, source, options, limits));
}

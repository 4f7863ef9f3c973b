// What a declared line must say on this host, for mount(8) and systemd to mount the same at boot.

import { HostStateError, hasCode } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { childOf, cleanPath, isWithin, nameOf, parentOf } from '../../base/paths.js';
import { findVolume, parseTag, readSignature } from '../../block/volumes.js';
import type { FstabReading } from '../../fstab/file.js';
import type { FstabEntry } from '../../fstab/parse.js';
import { realPath } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import { keyOf } from '../../host/option-words.js';
import { liesOnRemote, type Mount, type MountTable } from '../../host/table.js';
import { NO_OPTIONS } from '../../mount/options.js';
import { loadedDrivers } from '../../mount/source.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { filesystemFor, isOfType, typeToMount } from '../../mount/types/index.js';
import { meaningOf } from '../../mount/words.js';
import { type FstabLine, namesVolume } from './line.js';
import { pathsUsedBy } from './order.js';

/** A declared line, with its source as the device spells it and its target without symlinks. */
export interface ResolvedLine extends FstabLine {
  /** The type to write. */
  type: string;
  /** What the live mount or the device showed, where the declared type leaves it open. */
  seenType: string | undefined;
  /** The options to write. Undefined if they are not managed. */
  words: readonly string[] | undefined;
  /** What systemd needs beside those, to mount it at the right time. */
  ordering: string[];
  /** The paths that it is made from, without symlinks. */
  uses: string[];
}

// The types that systemd mounts after the network is up.
const NETWORK_TYPES =
  /^(fuse\.)?(afs|ceph|cifs|smb3|smbfs|sshfs|ncpfs|ncp|nfs4?|gfs2?|glusterfs|pvfs2|ocfs2|lustre|davfs)$/;

/** For `.catch()`: what is wrong with a path or a disk is for the mount to say. A shortage or a limit is not. */
function unlessPassing(error: unknown): undefined {
  if (!(error instanceof HostStateError) || (error.retryable && error.code !== 'ENOENT'))
    throw error;
  return undefined;
}

/** The path without symlinks, as far as it exists. What lies on a network mount, which may hang, is not asked. */
export async function resolvePath(
  path: string,
  limits: CallOptions,
): Promise<{ path: string; isMissing?: boolean }> {
  if (path[0] !== '/' || liesOnRemote(parentOf(path), await mountsOf(limits).all({ mayLag: true })))
    return { path };
  try {
    return { path: await realPath(path, limits) };
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) return unlessPassing(error) ?? { path };
    const parent = await resolvePath(parentOf(path), limits);
    return { path: childOf(parent.path, nameOf(path)), isMissing: true };
  }
}

/** What libblkid finds on the volume; undefined if it can't be read. */
export async function signatureOf(
  { source, options = NO_OPTIONS }: Pick<FstabLine, 'source' | 'options'>,
  limits: CallOptions,
): Promise<Awaited<ReturnType<typeof readSignature>> | 'absent' | undefined> {
  try {
    if (source[0] === '/' && liesOnRemote(source, await mountsOf(limits).all({ mayLag: true })))
      return undefined;
    const volume = await findVolume(source, options, limits);
    return typeof volume === 'object' ? await readSignature(volume, limits) : volume;
  } catch (error) {
    return hasCode(error, 'ENOENT') ? 'absent' : unlessPassing(error);
  }
}

/** Whether a line of this type can't mount what was seen. Types that we know nothing of may have other names. */
export function contradicts(seen: string, type: string): boolean {
  return !isFuse(type) && filesystemFor(seen) !== filesystemFor(type);
}

export function isOpenType(fstype: string): boolean {
  return fstype === 'auto' || fstype.includes(',');
}

function typeToWrite(line: FstabLine, seen: string | undefined): string {
  const { source, fstype, options } = line;
  if (options?.bind) return isOpenType(fstype) || fstype === 'swap' ? 'none' : fstype;
  if (!isOpenType(fstype)) return fstype;
  const named = typeToMount(fstype, source).split(',');
  if (seen) return named.find((type) => type !== 'auto' && isOfType(seen, type)) ?? seen;
  if (namesVolume(line)) return fstype;
  return fstype === 'auto' && loadedDrivers().get(source)?.needsDevice === false
    ? source
    : (named[0] ?? fstype);
}

// We find a UUID in either case, but mount(8) and udev compare it as text.
function respell(source: string, shown: string | undefined): string {
  const { name, value } = parseTag(source) ?? { value: '' };
  // For a device that is not attached: FAT and NTFS have short ones, in upper case.
  const isUpper = name === 'UUID' && /^([\da-f]{4}-[\da-f]{4}|[\da-f]{16})$/i.test(value);
  const usual = isUpper ? value.toUpperCase() : value.toLowerCase();
  const own = shown?.toLowerCase() === value.toLowerCase() ? shown : usual;
  return source.replace(value, () => own);
}

/** The lines that are mounted at or above `path`, nearest first, but for the root's and the line's own. */
function linesOver(path: string, ownTarget: string, reading: FstabReading): FstabEntry[] {
  const found: FstabEntry[] = [];
  for (let above = path; above[0] === '/' && above !== '/'; above = parentOf(above)) {
    const last = reading.at(above).at(-1);
    if (last && !isWithin(above, ownTarget)) found.push(last);
  }
  return found;
}

function isNetworkLine({
  fstype,
  options,
}: Pick<FstabEntry, 'fstype'> & { options: readonly string[] }): boolean {
  return NETWORK_TYPES.test(fstype) || options.includes('_netdev');
}

function orderingWords(line: ResolvedLine, reading: FstabReading, table: MountTable): string[] {
  const { source, target, type, uses, words = [], options } = line;
  if (type === 'swap') return [];
  const liesOnNetwork = (path: string): boolean => {
    const live = isWithin(path, target) ? undefined : table.containing(path);
    if (live && live.target !== '/' && NETWORK_TYPES.test(live.fstype)) return true;
    return linesOver(path, target, reading).some(isNetworkLine);
  };
  // Without `_netdev` it is mounted before the network, which then waits for it.
  const isNetwork = isNetworkLine({ fstype: type, options: words });
  const hasServer = isFuse(type) && (type.endsWith('s3fs') || /^s3fs#|^[^/]+:/.test(source));
  const lacksNetdev = !isNetwork && (hasServer || [parentOf(target), ...uses].some(liesOnNetwork));
  const ordering = lacksNetdev ? ['_netdev'] : [];
  if (uses.length === 0 || words.some((word) => /^x-systemd\.(requires|after)/.test(word)))
    return ordering;

  // systemd waits for the mounts above the target and the source, as they are spelled. It knows
  // nothing of an overlay's layers, and takes the source of a network line for no path.
  const isSourceKnown = options?.bind || options?.loop.forced || !(isNetwork || lacksNetdev);
  const known = isSourceKnown ? [target, source] : [target];
  const awaited = uses
    .flatMap((path) => linesOver(path, target, reading).slice(0, 1))
    .map((entry) => cleanPath(entry.target))
    .filter((mount) => !mount.startsWith('/dev') && !/[\s,"\\]/.test(mount))
    .filter((mount) => !known.some((path) => isWithin(path, mount)));
  return [
    ...ordering,
    ...[...new Set(awaited)].map((mount) => `x-systemd.requires-mounts-for=${mount}`),
  ];
}

/** The words that we take and mount(8) may not, in a form that it does. */
function forMount8(words: readonly string[]): readonly string[] {
  if (!words.some((word) => /(bootwait|=recursive|=vfs)$/.test(word))) return words;
  const unlessThere = (word: string): string[] => (words.includes(word) ? [] : [word]);
  return words.flatMap((word) => {
    // These two are Upstart's. mount(8) hands them to the kernel, which refuses them.
    if (word === 'bootwait') return [];
    if (word === 'nobootwait') return unlessThere('nofail');
    // Before util-linux 2.39 a bind ignores `ro=recursive` altogether.
    const isScoped = word.includes('=') && meaningOf(word).is === 'flag';
    return isScoped ? [...unlessThere(keyOf(word)), word] : word;
  });
}

/** `target` is the mount point without symlinks, as a look has just found it, and `live` the declared mount, if it is there. */
export async function resolveLine(
  declared: FstabLine,
  target: string,
  live: Mount | undefined,
  reading: FstabReading,
  limits: CallOptions,
): Promise<ResolvedLine> {
  const { source, fstype, options, fstab, dump, pass, matchOn } = declared;
  const isOpen = isOpenType(fstype) && !options?.bind;
  // fuseblk is no type that could be mounted again.
  const liveType = live?.fstype.startsWith('fuseblk') ? undefined : live?.fstype;
  const tag = parseTag(source);
  const mayBeMisspelled =
    tag?.name.endsWith('UUID') && !/^[\da-f]{8}-[\da-f-]{27}$/.test(tag.value);
  const device = live?.source.startsWith('/dev/')
    ? { source: live.source, options: undefined }
    : declared;
  const mustAsk = mayBeMisspelled || (isOpen && !liveType && namesVolume(declared));
  const found = mustAsk ? await signatureOf(device, limits) : undefined;
  const signature = found === 'absent' ? undefined : found;

  const seenType = isOpen ? (liveType ?? signature?.TYPE) : undefined;
  const shown = tag?.name === 'UUID' ? signature?.UUID : signature?.PART_ENTRY_UUID;
  const uses: string[] = [];
  for (const path of pathsUsedBy({ source, fstype, options: options?.words ?? [] }))
    uses.push((await resolvePath(path, limits)).path);
  // Not a spread, which for a thousand states costs more than the rest of their look.
  const line: ResolvedLine = {
    source: mayBeMisspelled ? respell(source, shown) : source,
    target,
    fstype,
    options,
    fstab,
    dump,
    pass,
    matchOn,
    type: typeToWrite(declared, seenType),
    seenType,
    words: options && forMount8(options.words),
    uses,
    ordering: [],
  };
  line.ordering = orderingWords(line, reading, mountsOf(limits).table);
  return line;
}

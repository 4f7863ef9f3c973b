// What a declared line must say on this host, for mount(8) and systemd to mount the same at boot.

import type { CallOptions } from '../../base/limits.js';
import { cleanPath, isWithin, parentOf } from '../../base/paths.js';
import { parseTag } from '../../block/volumes.js';
import type { FstabReading } from '../../fstab/file.js';
import type { FstabEntry } from '../../fstab/parse.js';
import { mountsOf } from '../../host/host.js';
import { keyOf } from '../../host/option-words.js';
import type { Mount, MountTable } from '../../host/table.js';
import { loadedDrivers } from '../../mount/source.js';
import { isFuse } from '../../mount/types/fuse/rules.js';
import { filesystemFor, isOfType, typeToMount } from '../../mount/types/index.js';
import {
  isDaemonOfServer,
  isDriverName,
  isNetworkType,
  loginForLine,
} from '../../mount/types/lines.js';
import { meaningOf } from '../../mount/words.js';
import { isBootedWithSystemd } from '../shutdown.js';
import { bindWords } from './bind-flags.js';
import { credentialsPath, passwordObstacles } from './credentials.js';
import { type FstabLine, namesVolume, type Obstacle } from './line.js';
import { pathsUsedBy } from './order.js';
import { liesOnNetworkDisk, linesOver, resolvePath, signatureOf } from './probes.js';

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
  /** What a line that we add needs for the same part of the filesystem to be mounted. */
  forNewLine: string[];
  /** The paths that it is made from, without symlinks. */
  uses: string[];
  /** The file that `words` name in place of a password. */
  secrets: { path: string; contents: string } | undefined;
  /** Why no line can say what is declared. */
  obstacles: Obstacle[];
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

function isNetworkLine({
  fstype,
  options,
}: Pick<FstabEntry, 'fstype'> & { options: readonly string[] }): boolean {
  return isNetworkType(fstype) || options.includes('_netdev');
}

function orderingWords(
  line: ResolvedLine,
  isOnNetworkDisk: boolean,
  reading: FstabReading,
  table: MountTable,
): string[] {
  const { source, target, type, uses, words = [], options } = line;
  if (type === 'swap') return isOnNetworkDisk && !words.includes('_netdev') ? ['_netdev'] : [];
  const liesOnNetwork = (path: string): boolean => {
    const live = isWithin(path, target) ? undefined : table.containing(path);
    if (live && live.target !== '/' && isNetworkType(live.fstype)) return true;
    return linesOver(path, target, reading).some(isNetworkLine);
  };
  // Without `_netdev` it is mounted before the network, which then waits for it.
  const isNetwork = isNetworkLine({ fstype: type, options: words });
  const hasServer = isOnNetworkDisk || isDaemonOfServer(type, source);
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

// systemd has a bind wait for the mount on its source, whatever the order of the lines.
function cycleObstacles(
  { target, uses }: ResolvedLine,
  reading: FstabReading,
  isFatal: boolean,
): Obstacle[] {
  const other = uses
    .flatMap((path) => linesOver(path, target, reading).slice(0, 1))
    .find(
      (entry) =>
        !isWithin(target, cleanPath(entry.target)) &&
        pathsUsedBy(entry).some((path) => isWithin(path, target)),
    );
  if (!other) return [];
  const cause = `it and the line for ${other.target} are made from each other, and systemd would have each wait for the other`;
  return [{ cause, isFatal }];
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

/** The declared words as a line can have them: with a password moved to a file, if the type reads one. */
export function loginOf(line: FstabLine, fstab: string): Pick<ResolvedLine, 'words' | 'secrets'> {
  const words = line.options?.words;
  if (!words?.some((word) => /^(user|pass|secret)/.test(word)) || /[,"]/.test(fstab))
    return { words, secrets: undefined };
  const path = credentialsPath(fstab, line);
  const { contents, words: moved } = loginForLine(
    typeToMount(line.fstype, line.source),
    words,
    path,
  );
  return { words: moved, secrets: contents === undefined ? undefined : { path, contents } };
}

/** The source as its device spells it, and the type that was seen where the declared one leaves it open. */
async function askDevice(
  declared: FstabLine,
  live: Mount | undefined,
  limits: CallOptions,
): Promise<Pick<ResolvedLine, 'source' | 'seenType'>> {
  const { source, fstype, options } = declared;
  const isOpen = isOpenType(fstype) && !options?.bind;
  const liveType = live && !isDriverName(live.fstype) ? live.fstype : undefined;
  const tag = parseTag(source);
  const mayBeMisspelled =
    tag?.name.endsWith('UUID') && !/^[\da-f]{8}-[\da-f-]{27}$/.test(tag.value);
  const device = live?.source.startsWith('/dev/')
    ? { source: live.source, options: undefined }
    : declared;
  const mustAsk = mayBeMisspelled || (isOpen && !liveType && namesVolume(declared));
  const found = mustAsk ? await signatureOf(device, limits) : undefined;
  const signature = found === 'absent' ? undefined : found;
  const shown = tag?.name === 'UUID' ? signature?.UUID : signature?.PART_ENTRY_UUID;
  return {
    source: mayBeMisspelled ? respell(source, shown) : source,
    seenType: isOpen ? (liveType ?? signature?.TYPE) : undefined,
  };
}

/** `target` is the mount point without symlinks, and `live` the declared mount, if it is there. */
export async function resolveLine(
  declared: FstabLine,
  target: string,
  live: Mount | undefined,
  { path, reading }: { path: string; reading: FstabReading },
  limits: CallOptions,
): Promise<ResolvedLine> {
  const { fstype, options, fstab, dump, pass, matchOn } = declared;
  const { source, seenType } = await askDevice(declared, live, limits);
  const uses: string[] = [];
  for (const used of pathsUsedBy({ source, fstype, options: options?.words ?? [] }))
    uses.push((await resolvePath(used, limits)).path);
  const { words, secrets } = loginOf(declared, path);
  // Not a spread, which for a thousand states costs more than the rest of their look.
  const line: ResolvedLine = {
    source,
    target,
    fstype,
    options,
    fstab,
    dump,
    pass,
    matchOn,
    type: typeToWrite(declared, seenType),
    seenType,
    words: words && forMount8(words),
    uses,
    secrets,
    obstacles: passwordObstacles(source, words ?? [], path),
    ordering: [],
    forNewLine: [],
  };
  if (options?.bind) {
    const bound = await bindWords(line, options, reading, limits);
    line.words = [...(line.words ?? []), ...bound.words];
    line.obstacles.push(...bound.obstacles);
  } else if (live) {
    const part = await filesystemFor(live.fstype).unnamedPart?.(live, options?.data ?? [], limits);
    if (part) line.forNewLine.push(part.word);
  }
  if (uses.length > 0 && isBootedWithSystemd(limits))
    line.obstacles.push(...cycleObstacles(line, reading, path === '/etc/fstab'));
  const isOnNetworkDisk = await liesOnNetworkDisk(declared, live, limits);
  line.ordering = orderingWords(line, isOnNetworkDisk, reading, mountsOf(limits).table);
  return line;
}

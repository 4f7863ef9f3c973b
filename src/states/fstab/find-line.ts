// Which line of fstab is a state's, and whether it says what is declared. Pure.

import { cleanPath, nameOf } from '../../base/paths.js';
import { parseTag } from '../../block/volumes.js';
import type { FstabEntry, FstabFields } from '../../fstab/parse.js';
import { settleAtime } from '../../mount/flags.js';
import { parseWords } from '../../mount/options.js';
import { filesystemFor, isOfType } from '../../mount/types/index.js';
import { ignoresSource } from '../../mount/types/lines.js';
import { meaningOf, PER_MOUNT } from '../../mount/words.js';
import { type FstabColumn, type FstabLine, namesVolume } from './line.js';
import { contradicts, isOpenType, type ResolvedLine } from './resolve.js';

/** The line to change, or none for a new one, and what it is to say. */
export interface Edit {
  old: FstabEntry | undefined;
  fields: FstabFields;
}

export function isByTarget({ matchOn }: FstabLine): boolean {
  return !matchOn?.length || matchOn.includes('target');
}

function plainSource(source: string): string {
  const tag = parseTag(source);
  return tag ? `${tag.name}=${tag.value}` : source.replace(/(?<=[^:/])\/+$/, '');
}

/** A line whose UUID is in the wrong case is the one for that device, though it does not work. */
export function foldedSource(source: string): string {
  return plainSource(source).replace(/^(PART)?UUID=.*/s, (tag) => tag.toUpperCase());
}

export function isSameSource(a: string, b: string): boolean {
  return a === b || foldedSource(a) === foldedSource(b);
}

/** One text for all lists of words that mean the same. */
export function meaningOfOptions(words: readonly string[], fstype: string): string {
  const isRefused = (word: string): boolean => meaningOf(word).is === 'refused';
  // A bad `offset=` in someone else's line must not stop ours from being compared.
  const isOpaque = (word: string): boolean => isRefused(word) || /^(offset|sizelimit)=/.test(word);
  const options = parseWords(words.filter((word) => !isOpaque(word)));
  const flags = options.bind
    ? `${options.flags}/${options.mentioned}`
    : settleAtime(options.flags) | (options.flags & ~PER_MOUNT);
  const propagation = options.propagation.map(
    ({ type, recursive }) => `${recursive ? 'r' : ''}${type}`,
  );
  const rest = [
    ...options.data.map(filesystemFor(fstype).canonical),
    ...options.userspace,
    ...words.filter(isOpaque),
  ];
  return JSON.stringify([flags, options.bind, propagation, [...new Set(rest)].sort()]);
}

function hasType(entry: FstabEntry, line: ResolvedLine): boolean {
  const { fstype, seenType, options } = line;
  if (options?.bind) return entry.fstype !== 'swap';
  if (!isOpenType(fstype)) return isOfType(entry.fstype, fstype);
  // Only a volume can be asked for its type at boot.
  if (isOpenType(entry.fstype)) return entry.fstype === fstype && namesVolume(line);
  if (seenType && isOfType(seenType, entry.fstype)) return true;
  return isOfType(entry.fstype, fstype) && !(seenType && contradicts(seenType, entry.fstype));
}

function hasOptions(
  entry: FstabEntry,
  { type, words, ordering, forNewLine }: ResolvedLine,
): boolean {
  if (!words || entry.options.join() === words.join()) return true;
  // To us `ro` reaches the submounts too, but to mount(8) only this word does.
  if (words.some((word) => word.endsWith('=recursive') && !entry.options.includes(word)))
    return false;
  const own = entry.options.filter(
    (word) => !ordering.includes(word) && !forNewLine.includes(word),
  );
  return meaningOfOptions(own, type) === meaningOfOptions(words, type);
}

const AGREES: Record<
  FstabColumn,
  (entry: FstabEntry, line: ResolvedLine, targets: string[]) => boolean
> = {
  source: (entry, { source }) => isSameSource(entry.source, source),
  target: (entry, _, targets) => targets.includes(cleanPath(entry.target)),
  fstype: (entry, line) => entry.fstype === line.fstype || hasType(entry, line),
  options: (entry, line) =>
    entry.options.join() === line.options?.words.join() || hasOptions(entry, line),
};

function isAsWanted(entry: FstabEntry, line: ResolvedLine, targets: string[]): boolean {
  const { dump = entry.dump, pass = entry.pass } = line;
  return (
    AGREES.target(entry, line, targets) &&
    plainSource(entry.source) === plainSource(line.source) &&
    hasType(entry, line) &&
    hasOptions(entry, line) &&
    dump === entry.dump &&
    pass === entry.pass
  );
}

export function findEdit(
  entries: readonly FstabEntry[],
  line: ResolvedLine,
  targets: string[],
): Edit | undefined {
  const columns = line.matchOn?.length ? line.matchOn : (['target'] as const);
  const matches = entries.filter((entry) =>
    columns.every((column) => AGREES[column](entry, line, targets)),
  );
  // A line that is repeated is judged once.
  const distinct = new Map(matches.map((one) => [JSON.stringify({ ...one, line: 0 }), one]));
  if ([...distinct.values()].findLast((entry) => isAsWanted(entry, line, targets)))
    return undefined;
  // Another place where the same device is mounted is somebody's line, if ours is there too.
  const old = matches.findLast((entry) => AGREES.target(entry, line, targets)) ?? matches.at(-1);
  // What is not managed stays, as far as it suits what the line now mounts.
  const same = old && isSameSource(old.source, line.source) ? old : undefined;
  const hasSameType = same && (isOpenType(same.fstype) || hasType(same, line));
  const keepsType = hasSameType && isOpenType(line.fstype) && !isOpenType(same.fstype);
  const keptPass = same || namesVolume(line) ? old?.pass : 0;
  const { source, target, dump = old?.dump ?? 0, pass = keptPass ?? 0 } = line;
  const words = line.words ?? (hasSameType ? same.options : []);
  // A line that is there may leave the part to the filesystem on purpose, as after a rollback.
  const part = line.forNewLine.filter((word) => !same || same.options.includes(word));
  const options = [
    ...words,
    ...[...part, ...line.ordering].filter((word) => !words.includes(word)),
  ];
  const fstype = keepsType ? same.fstype : line.type;
  return { old, fields: { source, target, fstype, options, dump, pass } };
}

// The words that `resolveLine` may add, drop or respell.
const DEPENDS_ON_HOST =
  /^(_netdev|nofail|(no)?bootwait)$|^(x-systemd\.requires-mounts-for|subvol|(user|pass|dom|workgroup|cred|secret)\w*)=/;

/** Whether `entry` could turn out to be the declared line, on some host. */
export function mayBeLineOf(
  entry: FstabEntry,
  { source, target, fstype, options }: FstabLine,
): boolean {
  if (!isSameSource(entry.source, source)) return false;
  if (options?.bind) return true;
  const settled = (words: readonly string[]): string =>
    meaningOfOptions(
      words.filter((word) => !DEPENDS_ON_HOST.test(word)),
      entry.fstype,
    );
  if (options && settled(options.words) !== settled(entry.options)) return false;
  if (!ignoresSource(fstype)) return true;
  // Many lines have such a source, and few mount points are links to another name.
  return nameOf(cleanPath(entry.target)) === nameOf(target);
}

// Which of the files around a log's path is which of the logs that we know.
import { ignoring } from '../../base/errors.js';
import type { LogFile, Read } from './files.js';
import type { Log } from './log.js';

/** A file as it was just after it was opened. */
export interface Found extends Omit<Read, 'bytes'> {
  file: LogFile;
}

const GZIP_SIZES = 2 ** 32;
const COMPARED_BYTES = 256;

// A device may have another number after a reboot.
const withoutDevice = (identity: string): string => identity.slice(identity.indexOf(':'));

export function isSameFile({ record }: Log, { file: { info } }: Found): boolean {
  return withoutDevice(record.identity) === withoutDevice(info.identity);
}

/** For a filesystem that numbers its files anew at each mount, as vfat does. */
export function hasSameBirth({ record }: Log, { file: { info } }: Found): boolean {
  return record.birthMs !== 0 && record.birthMs === info.birthMs && record.mount === info.mount;
}

/** Whether `found` is a copy of `log` that has nothing more to read. It spares decompressing. */
export function isFinishedCopy({ record, cursor }: Log, found: Found): boolean {
  return (
    found.file.isCompressed &&
    record.size <= cursor.offset &&
    found.size === record.size % GZIP_SIZES &&
    found.head === record.head
  );
}

export async function hasContentsOf(log: Log, found: Found): Promise<boolean> {
  if (!found.head.startsWith(log.record.head)) return false;
  return isFinishedCopy(log, found) || log.isIn(await log.readFrom(found.file, 0));
}

/** With copytruncate, we may have read lines that were written too late to be in the copy. */
async function isShorterCopy({ record, cursor }: Log, { file, head }: Found): Promise<boolean> {
  if (head === '' || cursor.offset === 0 || !record.head.startsWith(head)) return false;
  return (await file.read(cursor.offset - 1, 1)).bytes.length === 0;
}

/** Whether `copy` is a copy of `original`, or the start of one that is being made. */
export async function isCopyOf(copy: Found, original: Found): Promise<boolean> {
  if (original.file.isCompressed || copy.mtimeMs < original.file.info.birthMs) return false;
  if (!original.head.startsWith(copy.head) && !copy.head.startsWith(original.head)) return false;
  const length = Math.min(copy.size, COMPARED_BYTES);
  const read = ({ file }: Found): Promise<Read> => file.read(copy.size - length, length);
  const [ours, theirs] = await Promise.all([read(copy), read(original)]);
  return ours.bytes.length > 0 && ours.bytes.equals(theirs.bytes);
}

/**
 * Whether `found` may have been made by copytruncate though the log still starts as it did, as one
 * with a fixed header does.
 */
export function mayPrecede(found: Found, current: Found, { record }: Log): boolean {
  const { birthMs } = found.file.info;
  const firstLine = current.head.slice(0, current.head.indexOf('\n') + 1 || undefined);
  return (
    found.head.startsWith(firstLine) &&
    found.mtimeMs >= record.firstMs &&
    found.mtimeMs <= current.mtimeMs &&
    (birthMs === 0 || birthMs >= record.firstMs)
  );
}

export interface Pair {
  found: Found;
  /** It is a copy that ends before the position. */
  isShorter: boolean;
}

type Test = (log: Log, found: Found) => Promise<boolean> | boolean;

/** A compressed file that is damaged passes no test. */
async function passes(test: Test, log: Log, found: Found): Promise<boolean | undefined> {
  return Promise.resolve(test(log, found)).catch(ignoring('ERR_LINES_LOST'));
}

/**
 * Pairs logs with files, both oldest first. The file at the log's own path, `current`, is never
 * taken for a copy: a new file that starts as the old one did must be read whole.
 */
export async function pairUp(
  logs: Log[],
  rotated: Found[],
  current: Found | undefined,
  sinceMs: number,
): Promise<Map<Log, Pair>> {
  const pairs = new Map<Log, Pair>();
  const taken = new Set<Found>();
  const pass = async (files: Found[], test: Test, isShorter = false): Promise<void> => {
    for (const log of logs) {
      for (const found of files) {
        if (pairs.has(log)) break;
        if (taken.has(found) || !(await passes(test, log, found))) continue;
        pairs.set(log, { found, isShorter });
        taken.add(found);
      }
    }
  };
  const mayBeCopy = ({ record }: Log, { mtimeMs }: Found): boolean =>
    record.head !== '' && mtimeMs >= Math.min(record.firstMs, sinceMs);

  const own = current ? [current] : [];
  await pass([...rotated, ...own], (log, one) => isSameFile(log, one) && hasContentsOf(log, one));
  await pass(rotated, (log, one) => mayBeCopy(log, one) && hasContentsOf(log, one));
  await pass(rotated, (log, one) => mayBeCopy(log, one) && isShorterCopy(log, one), true);
  await pass(own, (log, one) => !log.file && hasSameBirth(log, one) && hasContentsOf(log, one));

  // A copy that goes on otherwise than the file at the path shows that this was filled anew.
  const [resumed] = [...pairs].find(([log, { found }]) => !log.file && found === current) ?? [];
  if (!resumed || !current || resumed.cursor.offset === 0) return pairs;
  const isOldContents: Test = async (log, one) =>
    mayPrecede(one, current, log) &&
    (await hasContentsOf(log, one)) &&
    !(await isCopyOf(one, current));
  for (const found of rotated) {
    if (taken.has(found) || found.mtimeMs <= sinceMs) continue;
    if (await passes(isOldContents, resumed, found))
      return pairs.set(resumed, { found, isShorter: false });
  }
  return pairs;
}

// Whether a file holds what it should. A large source is never held whole.

import { ignoring, racedError } from '../../base/errors.js';
import type { StateContext } from '../../engine/state.js';
import {
  type FileEntry,
  haveSameContents,
  MAX_FILE_BYTES,
  type ReadMode,
  readFile,
  type SeenFile,
  tryReadFile,
} from '../../fs/contents.js';
import type { Absent, Entry } from '../../fs/entries.js';
import { notFound } from '../entry-errors.js';
import { expectedMountId, expectedSourceMountId } from '../expected-mount.js';
import { noteCopied, whenFileUnwritten } from '../guard/index.js';
import { MAX_DIFF_BYTES } from './diff.js';

export const PART_BYTES: number = 2 ** 20;

/** The wanted contents: all of them or, for a large source, the first part. */
export interface Contents {
  size: number;
  contents: Buffer;
  /** The source that the rest must come from. */
  partOf?: (Entry & SeenFile) | undefined;
  /** The file that they were read from. */
  source?: Pick<FileEntry, 'path' | 'mode' | 'gid' | 'isSecret'> | undefined;
}

export interface Difference {
  wanted: Contents;
  /** With contents only if they are small enough for a diff. */
  old: (Entry & Partial<FileEntry>) | undefined;
}

/** Reads from a file that must still be as it was seen. */
export async function readSeen(
  seen: Entry,
  maxBytes: number,
  mode: ReadMode,
  context: StateContext,
): Promise<FileEntry> {
  const mountId = await expectedMountId(seen.path, context);
  return requireSeen(
    await readFile(seen.path, context.limits, maxBytes, { ...mode, mountId }),
    seen,
  );
}

/** Reads the start of the file that is to be replaced, once nobody writes it. */
async function readOld(seen: Entry, maxBytes: number, context: StateContext): Promise<FileEntry> {
  const mountId = await expectedMountId(seen.path, context);
  const request = { maxBytes, offset: 0, askSecret: true, mountId };
  const read = (): Promise<FileEntry | undefined> =>
    tryReadFile(seen.path, request, context.limits);
  return requireSeen(await whenFileUnwritten(seen, read, context), seen);
}

function requireSeen(file: FileEntry | undefined, { path, identity, version }: Entry): FileEntry {
  if (file?.identity === identity && file.version === version) return file;
  throw racedError(`${path} keeps changing while it is looked at`, { path });
}

async function readSource(
  source: string,
  path: string,
  whileWritten: boolean,
  context: StateContext,
): Promise<Contents> {
  const { limits } = context;
  const mountId = await expectedSourceMountId(source, context);
  const mode = { whileWritten, mountId, askSecret: !whileWritten };
  const found = await readFile(source, limits, PART_BYTES, { ...mode, offset: 0 });
  if (found) noteCopied(found, context);
  // A file of /proc has a size that says nothing.
  const isPart = found?.contents.length === PART_BYTES;
  if (isPart && found.size >= PART_BYTES) {
    const partOf = { ...found, mountId };
    return { size: found.size, contents: found.contents, partOf, source: found };
  }
  const whole = isPart ? await readFile(source, limits, MAX_FILE_BYTES, mode) : found;
  if (!whole) throw notFound(source, `can't write ${path}: its source ${source} does not exist`);
  return { size: whole.contents.length, contents: whole.contents, source: whole };
}

// What is right already need not wait for a writer, who may keep the file open for ever.
async function holds(entry: Entry, wanted: Contents, context: StateContext): Promise<boolean> {
  if (entry.size !== wanted.size) return false;
  if (wanted.partOf) {
    const { path, identity, version } = entry;
    const mountId = await expectedMountId(path, context);
    return haveSameContents({ path, identity, version, mountId }, wanted.partOf, context.limits);
  }
  // The look that answered was not held to a mount.
  if (entry.holds !== undefined && context.mountOver(entry.path) === undefined) return entry.holds;
  for (let offset = 0; offset < wanted.size; offset += PART_BYTES) {
    const found = await readSeen(entry, PART_BYTES, { offset, whileWritten: true }, context);
    if (!found.contents.equals(wanted.contents.subarray(offset, offset + PART_BYTES))) return false;
  }
  return true;
}

/** Undefined if `entry` holds `given`, which is the contents or the path of their source. */
export async function compareContents(
  entry: Entry | Absent,
  given: Buffer | string,
  wantsOld: boolean,
  context: StateContext,
): Promise<Difference | undefined> {
  const readWanted = async (whileWritten: boolean): Promise<Contents> =>
    typeof given === 'string'
      ? readSource(given, entry.path, whileWritten, context)
      : { size: given.length, contents: given };
  if (entry.type === 'absent') return { wanted: await readWanted(false), old: undefined };

  const glimpsed = await readWanted(true);
  if (await holds(entry, glimpsed, context)) return undefined;
  const wanted = await readWanted(false);
  // The source may have been half written, and be whole now.
  if (typeof given === 'string' && (await holds(entry, wanted, context))) return undefined;
  if (entry.size <= MAX_DIFF_BYTES && wantsOld) {
    const old = await readOld(entry, MAX_DIFF_BYTES, context);
    // The size of a file in /proc or /sys is not that of its contents.
    return !wanted.partOf && old.contents.equals(wanted.contents) ? undefined : { wanted, old };
  }
  // This only waits for a writer.
  await readOld(entry, 0, context).catch(ignoring('EACCES'));
  return { wanted, old: entry };
}

// Reading and replacing whole files. Paths are absolute and clean.

import { ignoring } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import * as native from '../binding/fs.js';
import { atPath } from '../host/at-path.js';
import { changeAt, type Reporting } from './change.js';
import { type Absent, type Entry, toEntry } from './entries.js';
import { whenNotWritten } from './writers.js';

export const MAX_FILE_BYTES: number = 64 * 2 ** 20;

/** A regular file with its contents. */
export interface FileEntry extends Entry {
  contents: Buffer;
  /** @internal */
  isSecret?: true;
}

export type ReadMode = Omit<native.ReadRequest, 'maxBytes'>;

/** `readFile` without the wait: it rejects at once, as `isBeingWritten` tells. */
export async function tryReadFile(
  path: string,
  request: native.ReadRequest,
  options?: CallOptions,
): Promise<FileEntry | undefined> {
  const reading = { call: native.readFile, doing: 'reading', args: () => request };
  const found = await atPath(path, reading, options).catch(ignoring('ENOENT'));
  return found && toEntry(found.path, found.value);
}

/**
 * A regular file, or undefined if it is missing. A larger one is EFBIG. Unless `whileWritten`, it
 * waits while someone is writing the file, and then rejects with EBUSY and who that is.
 */
export function readFile(
  path: string,
  options?: CallOptions,
  maxBytes: number = MAX_FILE_BYTES,
  mode: ReadMode = {},
): Promise<FileEntry | undefined> {
  const limits = Deadline.from(options);
  return whenNotWritten(() => tryReadFile(path, { ...mode, maxBytes }, limits), limits);
}

export interface Replacement extends native.WriteRequest, Reporting {
  /**
   * What a look found there. The call is raced unless that still holds, and fails as
   * `isBeingWritten` tells while there is a writer. Leave it out only for a file that is ours alone.
   */
  seen?: Pick<Entry, 'type' | 'identity' | 'version'> | Pick<Absent, 'type'> | undefined;
}

/**
 * Writes, syncs and renames, so that a reader or a crash finds the old file or the new. The owner,
 * mode and extended attributes are kept unless given, and so is a symlink to the file.
 */
export async function replaceFile(
  path: string,
  { seen, ...request }: Replacement,
  options?: CallOptions,
): Promise<void> {
  const isNew = seen?.type === 'absent';
  const old = seen && !isNew && { identity: seen.identity, version: seen.version };
  const args = { ...request, ...old, isNew, inPlace: request.inPlace && !!old };
  await changeAt(
    path,
    { call: native.replaceFile, doing: 'writing', args: () => args },
    request,
    options,
  );
}

// Reading and replacing whole files. Paths are absolute and clean.
import * as native from '../binding/fs.js';
import { ignoring } from '../errors.js';
import type { CallOptions } from '../limits.js';
import { atPath } from './at-path.js';
import { type Entry, toEntry } from './entries.js';

const MAX_FILE_BYTES = 64 * 2 ** 20;

/** A regular file with its contents, or undefined if it is missing. A larger one is EFBIG. */
export async function readFile(
  path: string,
  options?: CallOptions,
  maxBytes: number = MAX_FILE_BYTES,
): Promise<(Entry & { contents: Buffer }) | undefined> {
  const request = { call: native.readFile, doing: 'reading', args: () => ({ maxBytes }) };
  const found = await atPath(path, request, options).catch(ignoring('ENOENT'));
  return found && toEntry(found.path, found.value);
}

export interface Replacement extends native.Attributes, native.Ground {
  contents: string | Uint8Array;
  /**
   * Replace under a lock, and only while the file holds exactly this (a missing one holds nothing).
   * Otherwise it rejects with EAGAIN.
   */
  expected?: string | Uint8Array | undefined;
}

/**
 * Writes, syncs and renames, so that a reader or a crash finds the old file or the new. The owner,
 * mode and extended attributes are kept unless given, and so is a symlink to the file.
 */
export async function replaceFile(
  path: string,
  replacement: Replacement,
  options?: CallOptions,
): Promise<void> {
  const request = { call: native.replaceFile, doing: 'writing', args: () => replacement };
  await atPath(path, request, options);
}

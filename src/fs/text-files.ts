// The host's own small files: configuration and databases.

import { pathFromBytes } from '../base/bytes.js';
import { HostStateError, ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { childOf } from '../base/paths.js';
import { decodeText } from '../base/text.js';
import { exists, readKernelFile } from '../host/kernel-file.js';
import { MAX_FILE_BYTES, readFile } from './contents.js';
import { listNames } from './entries.js';

/** Undefined if there is no such file. */
export async function readTextFile(path: string, limits: CallOptions): Promise<string | undefined> {
  const file = await readFile(path, limits).catch(ignoring('ENOTDIR', 'EISDIR'));
  return file && decodeText(file.contents);
}

/** A file of /run that is replaced whole; undefined if it can't be read. Only our own can't hang. */
export async function readRunFile(path: string, limits: CallOptions): Promise<string | undefined> {
  if (!limits.host) return exists(path) ? readKernelFile(path) : undefined;
  const file = await readFile(path, limits, MAX_FILE_BYTES, { whileWritten: true }).catch(
    (error: unknown) => {
      if (!(error instanceof HostStateError) || error.retryable) throw error;
    },
  );
  return file ? pathFromBytes(file.contents) : undefined;
}

/** The paths in a directory whose names match, with `9` before `10`. None if it is missing. */
export async function listMatching(
  directory: string,
  name: RegExp,
  limits: CallOptions,
): Promise<string[]> {
  const padded = (one: string): string => one.replace(/\d+/g, (digits) => digits.padStart(20, '0'));
  return (await listNames(directory, limits))
    .filter((one) => name.test(one))
    .sort((a, b) => (padded(a) < padded(b) ? -1 : 1))
    .map((one) => childOf(directory, one));
}

/** The texts of those files, in that order. */
export async function readMatching(
  directory: string,
  name: RegExp,
  limits: CallOptions,
): Promise<string[]> {
  const paths = await listMatching(directory, name, limits);
  const texts = await Promise.all(paths.map((path) => readTextFile(path, limits)));
  return texts.filter((text) => text !== undefined);
}

// Reading and replacing whole files. Paths are absolute and clean.

import { ignoring } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import * as native from '../binding/fs.js';
import { atPath, type PathRequest } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import { laneApart, laneOf } from '../host/lanes.js';
import type { Mount } from '../host/table.js';
import { isJournalled } from '../mount/types/traits.js';
import { changeAt, type Reporting } from './change.js';
import { type Absent, type Entry, toEntry } from './entries.js';
import { whenNotWritten } from './writers.js';

export type { SeenFile } from '../binding/fs.js';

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
  return found?.value && toEntry(found.path, found.value);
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

type Queue = NonNullable<PathRequest<unknown, unknown>['queue']>;

/** For long work on two files. It queues with a server that either lies on, and holds up no other. */
function laneForPair(other: string, options: CallOptions | undefined): Queue {
  return (path, mount, lane) => {
    const { table } = mountsOf(options);
    const otherMount = table.containing(other);
    const lanes = new Set([
      laneApart(path, mount, lane).lane,
      laneApart(path, otherMount, laneOf(otherMount, table)).lane,
    ]);
    if (lanes.size > 1) lanes.delete(path);
    return { lane: [...lanes].join(' and ') };
  };
}

const WRITE_LANES = 8;

/** Syncs that overlap share a commit of the journal. The writes of one path still keep their order. */
function laneForWrite(path: string, mount: Mount | undefined, lane: string): { lane: string } {
  if (lane !== mount?.device || !isJournalled(mount.fstype)) return { lane };
  let sum = 0;
  for (let at = 0; at < path.length; at++) sum += path.charCodeAt(at);
  return { lane: `${lane} writes ${sum % WRITE_LANES}` };
}

/** Whether two files hold the same. It does not wait for writers. */
export async function haveSameContents(
  file: native.SeenFile,
  other: native.SeenFile,
  options?: CallOptions,
): Promise<boolean> {
  const request = {
    call: native.compareFiles,
    doing: 'comparing',
    args: () => ({ ...file, other }),
    queue: laneForPair(other.path, options),
  };
  return (await atPath(file.path, request, options)).value;
}

export interface Replacement extends native.WriteRequest, Reporting {
  /**
   * What a look found there. The call is raced unless that still holds, and fails as
   * `isBeingWritten` tells while there is a writer. Leave it out only for a file that is ours alone.
   */
  seen?: Pick<Entry, 'type' | 'identity' | 'version'> | Pick<Absent, 'type'> | undefined;
  /** It is one of many files, and need not queue with the other calls on its filesystem. */
  overlaps?: boolean | undefined;
}

/**
 * Writes, syncs and renames, so that a reader or a crash finds the old file or the new. The owner,
 * mode and extended attributes are kept unless given, and so is a symlink to the file.
 */
export async function replaceFile(
  path: string,
  request: Replacement,
  options?: CallOptions,
): Promise<void> {
  const { seen, overlaps } = request;
  const isNew = seen?.type === 'absent';
  const old = isNew ? undefined : seen;
  const args = Object.assign({}, request, {
    seen: undefined,
    isNew,
    identity: old?.identity,
    version: old?.version,
    inPlace: request.inPlace && !!old,
  });
  const queue = request.copyOf
    ? laneForPair(request.copyOf.path, options)
    : overlaps && !args.inPlace && laneForWrite;
  await changeAt(
    path,
    { call: native.replaceFile, doing: 'writing', args: () => args, ...(queue && { queue }) },
    request,
    options,
  );
}

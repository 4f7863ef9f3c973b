// native/binding/tail.cc
import type { NativeCall } from './call.js';
import type { NativeFailure } from './failure.js';
import type { PathCall } from './fs.js';
import { addonFunction } from './load.js';

/** `HeldFile` in native/tail/log_file.h. All calls on one must run in the same lane. */
export interface HeldFile {
  readonly heldFile: unique symbol;
}

export interface OpenedLog {
  file: HeldFile;
  /** As in `NativeStatus`. It starts with the device number and a colon. */
  identity: string;
  inode: number;
  /** 0 where the filesystem has none. */
  birthMs: number;
}

/** `ReadStatus` in native/tail/log_file.h: where each number of a read is, and how many there are. */
export const READ_STATUS = {
  size: 1,
  mtimeMs: 2,
  links: 3,
  hasWriter: 4,
  length: 5,
  headLength: 6,
  count: 7,
} as const;

export interface Reads {
  statuses: Float64Array;
  /** By the index of the file. */
  failures: Record<number, NativeFailure | undefined>;
  /** For each file the bytes that were asked for, and then its first bytes. */
  bytes: { readonly readBytes: unique symbol };
  length: number;
}

/** Copies the bytes of `reads` to the start of `into`, and frees them. */
export function moveBytes({ bytes }: Reads, into: Buffer): void {
  addonFunction<(bytes: Reads['bytes'], into: Buffer) => void>('moveBytes')(bytes, into);
}

export const openLog: PathCall<object, OpenedLog> = { name: 'openLog' };
/** Undefined for each that `openLog` would fail for. */
export const openLogs: NativeCall<{ paths: string[] }, (OpenedLog | undefined)[]> = {
  name: 'openLogs',
};
export const lockFile: PathCall<object, HeldFile> = { name: 'lockFile' };
/** `ranges` has three numbers a file: the offset, the length, and 1 to ask if it has a writer. */
export const readLogs: NativeCall<
  { files: HeldFile[]; ranges: Float64Array; headLength: number },
  Reads
> = { name: 'readLogs' };
export const closeFiles: NativeCall<{ files: HeldFile[] }, void> = { name: 'closeFiles' };
/** The regular files of a directory. Their names are joined by slashes. */
export const listWithInodes: PathCall<object, { names: string; inodes: Float64Array }> = {
  name: 'listWithInodes',
};

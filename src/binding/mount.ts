// native/binding/mount.cc and mount_table.cc
import { type Holder, SystemError } from '../errors.js';
import { holdEventLoop, type NativeCall } from './call.js';
import type { NativeFailure } from './failure.js';
import type { PathCall } from './fs.js';
import { addon } from './load.js';

interface MountTablePart {
  readMountinfo(): string | NativeFailure;
  mountinfoChanged(): boolean;
  monitorMounts(onChange: () => void): (() => void) | NativeFailure;
  memoryLayout(): { pageSize: number; totalPages: number };
}

/** Whether the kernel has announced a change since the last call or reading. */
export function mountinfoChanged(): boolean {
  return addon<MountTablePart>().mountinfoChanged();
}

export function readMountinfo(): string {
  const text = addon<MountTablePart>().readMountinfo();
  if (typeof text === 'object') throw new SystemError(text);
  return text;
}

/** Calls `onChange` after the table changed, and keeps the process alive until it is stopped. */
export function monitorMounts(onChange: () => void): () => void {
  const stop = addon<MountTablePart>().monitorMounts(onChange);
  if (typeof stop === 'object') throw new SystemError(stop);
  const release = holdEventLoop();
  return () => {
    stop();
    release();
  };
}

export function memoryLayout(): { pageSize: number; totalPages: number } {
  return addon<MountTablePart>().memoryLayout();
}

/** With `mountId`, a call fails with EAGAIN if its path lies on another mount by then. */
interface Guard {
  mountId?: number | undefined;
}

/** A part of a file. A `sizeLimit` of 0 reaches to its end. */
export interface Image {
  path: string;
  offset: number;
  sizeLimit: number;
}

/** What libblkid found. */
export type Signature = Partial<
  Record<'TYPE' | 'UUID' | 'LABEL' | 'PART_ENTRY_UUID' | 'PART_ENTRY_NAME', string>
>;

export interface Reference {
  pid: number;
  kind: Holder['kind'];
  path: string;
  /** -1 if unknown. */
  mountId: number;
  command: string;
}

/** A copy of a mount that is attached nowhere. */
export interface HeldMount {
  readonly held: unique symbol;
}

export const mountFilesystem: PathCall<
  Guard & { source: string; fstype: string; flags: number; data: string; image?: Image | undefined }
> = { name: 'mountFilesystem' };
export const remountSuperblock: PathCall<Guard & { flags: number; data: string | undefined }> = {
  name: 'remountSuperblock',
};
export const bind: PathCall<Guard & { source: string; recursive: boolean }> = { name: 'bind' };
export const bindWithAttributes: PathCall<
  Guard & { source: string; recursive: boolean; set: number; clear: number }
> = { name: 'bindWithAttributes' };
export const changeMount: PathCall<Guard & { flags: number }> = { name: 'changeMount' };
export const unmount: PathCall<Guard & { lazy: boolean; force: boolean }> = { name: 'unmount' };
export const holdMount: PathCall<Guard, HeldMount> = { name: 'holdMount' };
/** Attaches it at `path` if that is given, and lets go of it. */
export const releaseMount: NativeCall<Guard & { held: HeldMount; path?: string }, void> = {
  name: 'releaseMount',
};
export const findRefusedOption: NativeCall<
  { fstype: string; words: string[] },
  { index: number; reason: string }
> = { name: 'findRefusedOption' };
export const identify: PathCall<Partial<Image>, Signature> = { name: 'identify' };
export const findReferences: NativeCall<
  { directories: string[]; sockets: string[]; share: number; shares: number },
  { found: Reference[]; complete: boolean }
> = { name: 'findReferences' };

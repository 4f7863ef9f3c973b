// native/binding/mount.cc
import type { Holder } from '../base/errors.js';
import type { Held, Image } from './block.js';
import type { NativeCall } from './call.js';
import type { PathCall } from './fs.js';

/** With `mountId`, a call fails with EAGAIN if its path lies on another mount by then. */
interface Guard {
  mountId?: number | undefined;
}

/** `Process` in native/mount/process.h. */
export interface Process {
  pid: number;
  command: string;
  namespace: string;
  cgroups: string;
}

export interface Reference extends Process {
  kind: Holder['kind'];
  path: string;
  /** -1 if unknown. */
  mountId: number;
  isOnDevice: boolean;
}

/** One of `shares` parts of a scan. */
export interface Share {
  share: number;
  shares: number;
}

/** A copy of a mount that is attached nowhere. */
export type HeldMount = Held;

export interface NewMount {
  source: string;
  fstype: string;
  flags: number;
  data: string;
  image?: Image | undefined;
  logsNothing: boolean;
}

interface NewBind {
  source: string;
  sourceMountId: number | undefined;
  /** The fd of this process that `source` names, if it does. */
  sourceFd: number | undefined;
  recursive: boolean;
}

export const mountFilesystem: PathCall<Guard & NewMount> = { name: 'mountFilesystem' };
/** `attributes` are MOUNT_ATTR_* bits. */
export const mountByWords: PathCall<Guard & NewMount & { words: string[]; attributes: number }> = {
  name: 'mountByWords',
};
/** False if it could not be tried. `path` only names it in an error. */
export const tryFilesystem: PathCall<NewMount & { words: string[] }, boolean> = {
  name: 'tryFilesystem',
};
export const remountSuperblock: PathCall<Guard & { flags: number; data: string | undefined }> = {
  name: 'remountSuperblock',
};
export const bind: PathCall<Guard & NewBind> = { name: 'bind' };
export const bindWithAttributes: PathCall<Guard & NewBind & { set: number; clear: number }> = {
  name: 'bindWithAttributes',
};
export const changeMount: PathCall<Guard & { flags: number }> = { name: 'changeMount' };
export const unmount: PathCall<Guard & { lazy: boolean; force: boolean; mayLock: boolean }> = {
  name: 'unmount',
};
export const holdMount: PathCall<Guard, HeldMount> = { name: 'holdMount' };
export const isHeldMountEmpty: NativeCall<{ held: HeldMount }, boolean> = {
  name: 'isHeldMountEmpty',
};
/** Attaches it at `path` if that is given, and lets go of it. */
export const releaseMount: NativeCall<Guard & { held: HeldMount; path?: string }, void> = {
  name: 'releaseMount',
};
export const findRefusedOption: NativeCall<
  { fstype: string; words: string[] },
  { index: number; reason: string }
> = { name: 'findRefusedOption' };
/** `showScratchMount` in native/mount/scratch.h. */
export const showScratchMount: NativeCall<
  {
    fstype: string;
    data: string;
    remountData: string | undefined;
    workspaceType: string;
    needsData: boolean;
  },
  string
> = { name: 'showScratchMount', staysOutside: true };
/** `Sought` in native/mount/references.h. */
export const findReferences: NativeCall<
  Share & { directories: string[]; sockets: string[]; devices: string[] },
  { found: Reference[]; complete: boolean }
> = { name: 'findReferences', staysOutside: true };
/** `findForeignMounts` in native/mount/namespaces.h. */
export const findForeignMounts: NativeCall<
  Share & {
    except: string;
    devices: string[];
    sources: string[];
    types: string[];
    withChildren: boolean;
  },
  (Process & { root: string; lines: string })[]
> = { name: 'findForeignMounts', staysOutside: true };

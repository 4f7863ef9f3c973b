// native/binding/fs.cc. No call follows a symlink; src/fs/at-path.ts decides that.
import type { NativeCall } from './call.js';

/** What to set; one that is left out stays as it is. */
export interface Attributes {
  mode?: number | undefined;
  uid?: number | undefined;
  gid?: number | undefined;
}

/** With `mountId`, a call fails with EAGAIN rather than change another mount. */
export interface Ground {
  mountId?: number | undefined;
}

/** The size of a filesystem and what is left of it. */
export interface Usage {
  totalBytes: number;
  freeBytes: number;
  /** What an ordinary user may still write. */
  availableBytes: number;
  totalInodes: number;
  freeInodes: number;
}

export interface NativeStatus {
  /** With the type bits. */
  mode: number;
  uid: number;
  gid: number;
  size: number;
  links: number;
  /** Equal only for the same inode. */
  identity: string;
  /** `major:minor`, for a block device. */
  blockDevice?: string;
  usage?: Usage;
}

export interface TreeRule extends Ground {
  directories: Attributes;
  files: Attributes;
  maxDepth: number | undefined;
}

export interface TreeDifference {
  count: number;
  skippedHardLinks: number;
  examples: string[];
}

export type PathCall<Args, Value = void> = NativeCall<Args & { path: string }, Value>;

export const resolve: PathCall<object> = { name: 'resolve' };
export const inspect: PathCall<{ noFollow: boolean; askFilesystem: boolean }, NativeStatus> = {
  name: 'inspect',
};
export const setAttributes: PathCall<Attributes & { identity: string }> = { name: 'setAttributes' };
export const makeDirectory: PathCall<Attributes & Ground> = { name: 'makeDirectory' };
export const makeFile: PathCall<Ground> = { name: 'makeFile' };
export const removeEntry: PathCall<{ isDirectory: boolean }> = { name: 'removeEntry' };
export const isEmptyDirectory: PathCall<object, boolean> = { name: 'isEmptyDirectory' };
export const readFile: PathCall<{ maxBytes: number }, NativeStatus & { contents: Buffer }> = {
  name: 'readFile',
};
export const replaceFile: PathCall<
  Attributes &
    Ground & { contents: string | Uint8Array; expected?: string | Uint8Array | undefined }
> = { name: 'replaceFile' };
export const adjustTree: PathCall<
  TreeRule & { skipHardLinks: boolean; apply: boolean },
  TreeDifference
> = { name: 'adjustTree' };
export const findAccount: NativeCall<
  { isGroup: boolean; name?: string; id?: number },
  { name: string; id: number } | undefined
> = { name: 'findAccount' };

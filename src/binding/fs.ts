// native/binding/fs.cc. No call follows a symlink; src/host/at-path.ts decides that.
import type { NativeCall } from './call.js';
import type { NativeFailure } from './failure.js';

/** What to set; one that is left out stays as it is. */
export interface Attributes {
  mode?: number | undefined;
  uid?: number | undefined;
  gid?: number | undefined;
}

/** With `mountId`, a call fails with EAGAIN rather than change another mount. */
export interface OnMount {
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
  /** Equal only for the same inode, even if its number is used again. */
  identity: string;
  /** Changes with its contents, its attributes or its number of names. */
  version: string;
  /** `major:minor`, for a block device. */
  blockDevice?: string;
  /** What a symlink says. */
  linkTarget?: string;
  usage?: Usage;
  /** @internal */
  hasLeftover?: true;
  /** @internal */
  holds?: boolean;
}

interface LookRequest {
  noFollow: boolean;
  askFilesystem: boolean;
  askLeftover?: boolean;
  /** Ask for `holds`: whether it is a file with these contents. There may be no answer. */
  contents?: Uint8Array | undefined;
}

/** What an act assumes. It fails as raced unless each part that is given still holds. */
export interface Seen extends OnMount {
  identity?: string | undefined;
  version?: string | undefined;
}

/** A regular file, at a path with no symlinks. A call is raced unless it stays as it was seen. */
export interface SeenFile extends Seen {
  path: string;
}

/** `ModeChange` in native/fs/tree.h. */
export interface ModeChange {
  add: number;
  addIfExecutable: number;
  remove: number;
}

export interface TreeRule {
  directories: Attributes;
  files: Attributes;
  maxDepth: number | undefined;
  modeChange?: (ModeChange & { ofDirectories: boolean; ofFiles: boolean }) | undefined;
}

/** What others manage at `path` and below it. A walk leaves alone each attribute that is given. */
export interface Exemption extends TreeRule {
  path: string;
  own: Attributes;
}

export interface ReadRequest extends OnMount {
  /** A larger file is EFBIG. */
  maxBytes: number;
  /** Read from here, and stop at `maxBytes` rather than fail. */
  offset?: number | undefined;
  /** Read it as it is, even if someone is writing it. */
  whileWritten?: boolean | undefined;
  /** Say whether it was written with `isSecret`. */
  askSecret?: boolean | undefined;
}

export interface WriteRequest extends Attributes, OnMount {
  contents: string | Uint8Array;
  /** Copy this file in place of `contents`. Not with `inPlace`. */
  copyOf?: SeenFile | undefined;
  /** What the old file held, for an edit. Timestamps may be too coarse to show a change. */
  expected?: Uint8Array | undefined;
  /** Write into the old file, with no rename. */
  inPlace?: boolean | undefined;
  /** Mark the file as one whose contents no report may show, where it can have such a mark. */
  isSecret?: boolean | undefined;
  /** For a copy: a new file with no `mode` is open to nobody whom these keep out. */
  source?: Attributes | undefined;
}

export interface TreeDifference {
  count: number;
  skippedHardLinks: number;
  examples: string[];
}

export type PathCall<Args, Value = void> = NativeCall<Args & { path: string }, Value>;

/** `Progress` in native/fs/progress.h. */
export interface Progress {
  owner: boolean;
  mode: boolean;
  contents: boolean;
  entries: number;
}

export type ChangeOutcome<Value> =
  { failure?: undefined; value: Value } | { failure: NativeFailure; progress: Progress };

/** A call of `exportChange`. It is made through src/fs/change.ts. */
type ChangeCall<Args, Value = void> = PathCall<Args, ChangeOutcome<Value>>;

/** Gives the id that mountinfo has for the mount of the path. */
export const resolve: PathCall<object, number> = { name: 'resolve' };
export const inspect: PathCall<LookRequest, NativeStatus> = { name: 'inspect' };
/** The same, but a missing path is an answer: its first component that does not exist. */
export const look: PathCall<
  LookRequest & { mayBeMissing: true },
  (NativeStatus & { missing?: undefined }) | { missing: string; hasLeftover?: true }
> = { name: 'inspect' };
/** What one of this process's own fds is open on. */
export const inspectFd: NativeCall<{ fd: number }, NativeStatus> = { name: 'inspectFd' };
export const setAttributes: ChangeCall<Attributes & Seen> = { name: 'setAttributes' };
export const makeDirectory: ChangeCall<Attributes & OnMount> = { name: 'makeDirectory' };
export const makeDirectories: ChangeCall<
  Attributes & OnMount,
  (NativeStatus & { path: string })[]
> = {
  name: 'makeDirectories',
};
export const makeFile: PathCall<OnMount, NativeStatus> = { name: 'makeFile' };
export const removeEntry: ChangeCall<Seen & { isDirectory: boolean }> = { name: 'removeEntry' };
export const emptyDirectory: ChangeCall<Seen> = { name: 'emptyDirectory' };
export const checkRemovable: PathCall<{ mindsWriters: boolean }, number> = {
  name: 'checkRemovable',
};
export const removeLeftover: PathCall<object, boolean> = { name: 'removeLeftover' };
export const makeSymlink: ChangeCall<Attributes & Seen & { target: string }> = {
  name: 'makeSymlink',
};
export const listDirectory: PathCall<{ most?: number | undefined }, string[]> = {
  name: 'listDirectory',
};
/** Undefined if it is missing. */
export const readFile: PathCall<
  ReadRequest,
  (NativeStatus & { contents: Buffer; isSecret?: true }) | undefined
> = { name: 'readFile' };
export const compareFiles: PathCall<Seen & { other: SeenFile }, boolean> = { name: 'compareFiles' };
export const replaceFile: ChangeCall<WriteRequest & Seen & { isNew: boolean }> = {
  name: 'replaceFile',
};
export const findWriters: PathCall<object, { pid: number; command: string }[]> = {
  name: 'findWriters',
};
export const adjustTree: ChangeCall<
  TreeRule &
    Seen & { exemptions: Exemption[]; skipped: string[]; skipHardLinks: boolean; apply: boolean },
  TreeDifference
> = { name: 'adjustTree' };
export const findAccount: NativeCall<
  { isGroup: boolean; name?: string; id?: number },
  { name: string; id: number } | undefined
> = { name: 'findAccount' };

import type { SyscallFailure } from '../base/errors.js';

/** A symlink that stopped a path walk; the addon itself never follows one. */
export interface NativeSymlink {
  path: string;
  target: string;
  owner: number;
  /** It is one of /proc, and `target` is not where it leads. */
  leadsElsewhere: boolean;
}

/** `Failure` in native/base/result.h. */
export interface NativeFailure extends SyscallFailure {
  symlink?: NativeSymlink;
}

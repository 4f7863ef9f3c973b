// native/binding/host.cc
import type { NativeCall, NativeHost } from './call.js';
import type { PathCall } from './fs.js';

/** `RootKind` in native/host/open_root.h. */
export const ROOT_KINDS = { pid: 0, namespace: 1, root: 2 } as const;

export interface OpenedRoot {
  /** For `createHost`, which takes it over. */
  root: unknown;
  /** Of its root directory. */
  fd: number;
  identity: string;
  namespace: string;
  /** Its uid_map and gid_map, if it has a user namespace of its own. */
  userMap?: string;
  groupMap?: string;
}

export const openRoot: PathCall<{ kind: number }, OpenedRoot> = { name: 'openRoot' };

/** Closes it at once, and ends when its threads and fds are gone. Made on the process's own host. */
export const closeHost: NativeCall<{ host: NativeHost }, void> = { name: 'closeHost' };

/** The first component of `paths[index]` that is a symlink, with its `target`, or that is missing. */
interface NativeWalkEnd {
  index: number;
  path: string;
  target?: string;
  owner?: number;
  /** An error says nothing of what is there. */
  hasFailed?: true;
}

export const findWalkEnds: NativeCall<{ paths: string[] }, NativeWalkEnd[]> = {
  name: 'findWalkEnds',
};

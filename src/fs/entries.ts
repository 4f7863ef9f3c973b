// Looking at and changing directory entries. Paths are absolute and clean.
import * as native from '../binding/fs.js';
import { hasCode, ignoring } from '../errors.js';
import { type CallOptions, Deadline } from '../limits.js';
import { isRemote, recentMountTable } from '../mount/table.js';
import { parentOf } from '../paths.js';
import { atPath } from './at-path.js';
import { readKernelFile } from './kernel-file.js';

export type { Attributes, TreeDifference, TreeRule, Usage } from '../binding/fs.js';

const TYPES = {
  1: 'FIFO',
  2: 'character device',
  4: 'directory',
  6: 'block device',
  8: 'file',
  10: 'symlink',
  12: 'socket',
} as const;

export interface Entry extends native.NativeStatus {
  /** Without symlinks. */
  path: string;
  type: (typeof TYPES)[keyof typeof TYPES];
  /** Permission bits only. */
  mode: number;
}

export interface Absent {
  type: 'absent';
  /** Where it would be, with the symlinks that exist resolved. */
  path: string;
  /** The first component of that which is missing. */
  missing: string;
}

export function toEntry<S extends native.NativeStatus>(path: string, status: S): S & Entry {
  const type = TYPES[(status.mode >> 12) as keyof typeof TYPES] ?? 'file';
  return { ...status, path, type, mode: status.mode & 0o7777 };
}

interface InspectMode {
  /** Report a symlink at the end itself. */
  noFollow?: boolean;
  /** Ask for `usage` on a local filesystem too. */
  usage?: boolean;
}

/** What is at `path`. A network filesystem's server is asked, so a stale mount rejects. */
export async function inspect(
  path: string,
  options?: CallOptions,
  { noFollow = false, usage = false }: InspectMode = {},
): Promise<Entry | Absent> {
  const deadline = Deadline.from(options);
  let reached = path;
  try {
    const found = await atPath(
      path,
      {
        call: native.inspect,
        doing: 'looking at',
        args(at, mount) {
          reached = at;
          return { noFollow, askFilesystem: usage || isRemote(mount?.fstype ?? '') };
        },
      },
      deadline,
    );
    return toEntry(found.path, found.value);
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) throw error;
    const missing = error.path ?? reached;
    // "Missing" may be only what the client remembers of a mount that has gone stale.
    const mount = recentMountTable().containing(missing);
    if (mount && isRemote(mount.fstype) && missing !== mount.target) {
      await inspect(parentOf(missing), deadline);
    }
    return { type: 'absent', path: reached, missing };
  }
}

/** chown and chmod of the very inode that was inspected; EAGAIN if another has its name now. */
export async function setAttributes(
  { path, identity }: Pick<Entry, 'path' | 'identity'>,
  attributes: native.Attributes,
  options?: CallOptions,
): Promise<void> {
  const args = (): native.Attributes & { identity: string } => ({ ...attributes, identity });
  await atPath(path, { call: native.setAttributes, doing: 'changing', args }, options);
}

export async function makeDirectory(
  path: string,
  attributes: native.Attributes & native.Ground,
  options?: CallOptions,
): Promise<void> {
  const request = { call: native.makeDirectory, doing: 'creating', args: () => attributes };
  await atPath(path, request, options);
}

/** Makes `path` and whatever is missing above it; gives the directories made, top first. */
export async function makeDirectories(
  path: string,
  attributes: native.Attributes & native.Ground,
  options?: CallOptions,
): Promise<string[]> {
  const deadline = Deadline.from(options);
  const make = (): Promise<string[] | undefined> =>
    makeDirectory(path, attributes, deadline).then(() => [path], ignoring('EEXIST'));
  try {
    return path === '/' ? [] : ((await make()) ?? []);
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) throw error;
    const above = await makeDirectories(parentOf(path), attributes, deadline);
    return [...above, ...((await make()) ?? [])];
  }
}

export async function makeFile(
  path: string,
  ground: native.Ground,
  options?: CallOptions,
): Promise<void> {
  await atPath(path, { call: native.makeFile, doing: 'creating', args: () => ground }, options);
}

/** unlink, or rmdir: never anything that a directory holds. */
export async function removeEntry(
  path: string,
  type: 'file' | 'directory',
  options?: CallOptions,
): Promise<void> {
  const args = (): { isDirectory: boolean } => ({ isDirectory: type === 'directory' });
  await atPath(path, { call: native.removeEntry, doing: 'removing', args }, options);
}

export async function isEmptyDirectory(path: string, options?: CallOptions): Promise<boolean> {
  const request = { call: native.isEmptyDirectory, doing: 'reading', args: () => ({}) };
  return (await atPath(path, request, options)).value;
}

/** Whether any user can give a second name to a file of root's, and so get it chowned. */
export function anyoneCanHardLink(): boolean {
  return readKernelFile('/proc/sys/fs/protected_hardlinks')?.trim() === '0';
}

/** Counts what differs from `rule` below a directory and, with `apply`, mends it. */
export async function adjustTree(
  path: string,
  rule: native.TreeRule,
  apply: boolean,
  options?: CallOptions,
): Promise<native.TreeDifference> {
  const skipHardLinks = anyoneCanHardLink();
  const { value } = await atPath(
    path,
    {
      call: native.adjustTree,
      doing: 'walking',
      args: () => ({ ...rule, skipHardLinks, apply }),
      // A long walk of a local disk must not hold up everything else on it.
      queue: (at, mount) => ({ lane: mount && isRemote(mount.fstype) ? mount.device : at }),
    },
    options,
  );
  return value;
}

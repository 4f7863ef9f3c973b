// Looking at and changing directory entries. Paths are absolute and clean.

import { hasCode, ignoring } from '../base/errors.js';
import { type CallOptions, Deadline, now } from '../base/limits.js';
import { parentOf } from '../base/paths.js';
import { call } from '../binding/call.js';
import type { NativeStatus } from '../binding/fs.js';
import * as native from '../binding/fs.js';
import { atPath } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import { readKernelFile } from '../host/kernel-file.js';
import { laneApart } from '../host/lanes.js';
import { hasLostDevice, lostDeviceError } from '../host/lost-device.js';
import type { Mount } from '../host/table.js';
import { isPlaceholder, isRemote } from '../mount/types/traits.js';
import { changeAt, type Reporting } from './change.js';
import { whenNotWritten } from './writers.js';

export type {
  Attributes,
  Exemption,
  ModeChange,
  TreeDifference,
  TreeRule,
  Usage,
} from '../binding/fs.js';

const TYPES = {
  1: 'FIFO',
  2: 'character device',
  4: 'directory',
  6: 'block device',
  8: 'file',
  10: 'symlink',
  12: 'socket',
} as const;

/** What is at a path. */
export interface Entry extends NativeStatus {
  /** Without symlinks. */
  path: string;
  type: (typeof TYPES)[keyof typeof TYPES];
  /** Permission bits only. */
  mode: number;
}

/** Equal for one inode in every process, for as long as something keeps that in use. */
export const inodeOf = ({ identity }: Entry): string => identity.split(':', 2).join(':');

/** Changes with a file's contents, and not with its mode, owner or names. */
export const contentsVersionOf = ({ identity, version }: Entry): string =>
  `${identity} ${version.slice(0, version.lastIndexOf(':'))}`;

/** The path does not exist. */
export interface Absent {
  type: 'absent';
  /** Where it would be, with the symlinks that exist resolved. */
  path: string;
  /** The first component of that which is missing. */
  missing: string;
  /** @internal */
  hasLeftover?: true;
}

/** Turns `status` itself into the entry: copying what the addon has made is slow. */
export function toEntry<S extends native.NativeStatus>(path: string, status: S): S & Entry {
  const entry = status as S & Entry;
  entry.path = path;
  entry.type = TYPES[(status.mode >> 12) as keyof typeof TYPES] ?? 'file';
  entry.mode &= 0o7777;
  return entry;
}

interface InspectMode {
  /** Report a symlink at the end itself. */
  noFollow?: boolean;
  /** Ask for `usage` on a local filesystem too. */
  usage?: boolean;
  /** Ask for `hasLeftover`. */
  askLeftover?: boolean;
  /** Ask for `holds`. */
  contents?: Uint8Array | undefined;
}

// Many looks on one disk share one question to sysfs.
const DEVICE_TRUSTED_MS = 5;

/** The table that named `mount` may have been behind. */
async function refuseLostMount(path: string, mount: Mount, limits: CallOptions): Promise<void> {
  if ((await mountsOf(limits).one(path))?.key === mount.key) throw lostDeviceError(mount, path);
}

/** What is at `path`. A stale mount rejects: a server is asked, and sysfs for a disk. */
export async function inspect(
  path: string,
  options?: CallOptions,
  { noFollow = false, usage = false, askLeftover = false, contents }: InspectMode = {},
): Promise<Entry | Absent> {
  const deadline = Deadline.from(options);
  let reached = path;
  let absent: Absent;
  let lost: Mount | undefined;
  try {
    const { path: real, value } = await atPath(
      path,
      {
        call: native.look,
        doing: 'looking at',
        args(at, mount) {
          reached = at;
          const since = usage ? undefined : now() - DEVICE_TRUSTED_MS;
          lost = mount && hasLostDevice(mount, since) ? mount : undefined;
          const askFilesystem = usage || isRemote(mount?.fstype ?? '');
          return { noFollow, askLeftover, askFilesystem, contents, mayBeMissing: true as const };
        },
      },
      deadline,
    );
    if (lost) await refuseLostMount(real, lost, deadline);
    if (value.missing === undefined) return toEntry(real, value);
    absent = { type: 'absent', path: real, ...value };
  } catch (error) {
    if (lost && hasCode(error, 'EIO')) await refuseLostMount(reached, lost, deadline);
    // On the way to a `..`, or to an automount.
    if (!hasCode(error, 'ENOENT')) throw error;
    absent = { type: 'absent', path: reached, missing: error.path ?? reached };
  }
  // "Missing" may be only what the client remembers of a mount that has gone stale.
  // Where it is /proc that is missing, asking for the table throws that again.
  const { missing } = absent;
  const mount = (await mountsOf(deadline).all({ mayLag: true })).containing(missing);
  if (mount && isRemote(mount.fstype) && missing !== mount.target) {
    await inspect(parentOf(missing), deadline);
  }
  return absent;
}

/** chown and chmod of the very inode that was inspected; raced if another has its name now. */
export async function setAttributes(
  { path, identity }: Pick<Entry, 'path' | 'identity'>,
  attributes: native.Attributes & native.Seen & Reporting,
  options?: CallOptions,
): Promise<void> {
  const args = (): native.Attributes & native.Seen => ({ ...attributes, identity });
  await changeAt(
    path,
    { call: native.setAttributes, doing: 'changing', args },
    attributes,
    options,
  );
}

export async function makeDirectory(
  path: string,
  attributes: native.Attributes & native.OnMount & Reporting,
  options?: CallOptions,
): Promise<void> {
  const request = { call: native.makeDirectory, doing: 'creating', args: () => attributes };
  await changeAt(path, request, attributes, options);
}

/** Makes `path` and whatever is missing above it; gives the directories made, top first. */
export async function makeDirectories(
  path: string,
  attributes: native.Attributes & native.OnMount & Reporting,
  options?: CallOptions,
): Promise<Entry[]> {
  const request = { call: native.makeDirectories, doing: 'creating', args: () => attributes };
  return (await changeAt(path, request, attributes, options)).map((made) =>
    toEntry(made.path, made),
  );
}

export async function makeFile(
  path: string,
  onMount: native.OnMount,
  options?: CallOptions,
): Promise<Entry> {
  const request = { call: native.makeFile, doing: 'creating', args: () => onMount };
  const made = await atPath(path, request, options);
  return toEntry(made.path, made.value);
}

type Removed = Pick<Entry, 'path' | 'type'> & native.Seen;

/** `removeEntry` without the wait: it rejects at once, as `isBeingWritten` tells. */
export function tryRemoveEntry(
  { path, type, identity, version }: Removed,
  how: native.OnMount & Reporting,
  options?: CallOptions,
): Promise<void> {
  const isDirectory = type === 'directory';
  const { mountId } = how;
  const args = { isDirectory, identity, version: isDirectory ? undefined : version, mountId };
  const request = { call: native.removeEntry, doing: 'removing', args: () => args };
  return changeAt(path, request, how, options);
}

/**
 * unlink, or rmdir: never anything that a directory holds. It is raced unless the entry is the one
 * that was seen and, for a file, is unchanged; it waits for a writer. Leave out `identity` only
 * for a file that is ours alone.
 */
export function removeEntry(
  entry: Removed,
  how: native.OnMount,
  options?: CallOptions,
): Promise<void> {
  const limits = Deadline.from(options);
  return whenNotWritten(() => tryRemoveEntry(entry, how, limits), limits);
}

/** Creates a symlink where a look found nothing, or in place of the link that it found. */
export async function makeSymlink(
  seen: Entry | Absent,
  link: native.Attributes & native.OnMount & Reporting & { target: string },
  options?: CallOptions,
): Promise<void> {
  const identity = seen.type === 'absent' ? undefined : seen.identity;
  const args = { identity, version: seen.type === 'file' ? seen.version : undefined, ...link };
  await changeAt(
    seen.path,
    { call: native.makeSymlink, doing: 'linking', args: () => args },
    link,
    options,
  );
}

export async function isEmptyDirectory(path: string, options?: CallOptions): Promise<boolean> {
  const request = { call: native.listDirectory, doing: 'reading', args: () => ({ most: 1 }) };
  return (await atPath(path, request, options)).value.length === 0;
}

/** The names in a directory; none if there is no directory, or it is not ours to read. */
export async function listNames(
  path: string,
  options?: CallOptions,
  most?: number,
): Promise<string[]> {
  const request = { call: native.listDirectory, doing: 'reading', args: () => ({ most }) };
  const found = await atPath(path, request, options).catch(ignoring('ENOENT', 'ENOTDIR', 'EACCES'));
  return found?.value ?? [];
}

/** The number of the fd of this process that `path` names, if it names one. */
export function ownFdOf(path: string): number | undefined {
  const [, pid, fd] =
    /^\/(?:dev|proc\/(?:self|thread-self|(\d+)))\/fd\/(\d{1,9})$/.exec(path) ?? [];
  return fd !== undefined && (pid === undefined || Number(pid) === process.pid)
    ? Number(fd)
    : undefined;
}

/** Whether a path without symlinks is one such as /proc/1/ns/net, which lies on no mount of the table. */
export const isNamespaceFile = (path: string): boolean => /\/\d+\/ns\/[a-z_]+$/.test(path);

/** As `inspect`, but a name of one of our fds stands for what that is open on, wherever it is now. */
export async function inspectSource(path: string, options?: CallOptions): Promise<Entry | Absent> {
  const fd = ownFdOf(path);
  if (fd === undefined) return inspect(path, options);
  const placement = { what: `looking at ${path}`, lane: path };
  const status = await call(native.inspectFd, { fd }, placement, options).catch(ignoring('ENOENT'));
  return status ? toEntry(path, status) : { type: 'absent', path, missing: path };
}

/** Whether any user can give a second name to a file of root's, and so get it chowned. */
export function anyoneCanHardLink(): boolean {
  return readKernelFile('/proc/sys/fs/protected_hardlinks')?.trim() === '0';
}

/** Counts what differs from `rule` below a directory and, with `apply`, mends it. */
export async function adjustTree(
  { path, identity }: Entry,
  rule: native.TreeRule & native.OnMount & Reporting & { exemptions: native.Exemption[] },
  apply: boolean,
  options?: CallOptions,
): Promise<native.TreeDifference> {
  const skipHardLinks = anyoneCanHardLink();
  return changeAt(
    path,
    {
      call: native.adjustTree,
      doing: 'walking',
      args(_, mount) {
        const below = mount ? mountsOf(options).table.childrenOf(mount) : [];
        const skipped = below.flatMap(({ fstype, target }) =>
          isPlaceholder(fstype) ? target : [],
        );
        return { ...rule, identity, skipHardLinks, apply, skipped };
      },
      queue: laneApart,
    },
    rule,
    options,
  );
}

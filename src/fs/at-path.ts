// Runs a native call on a path: in the lane of its mount, following only symlinks we trust.
import { attemptCall, type Placement } from '../binding/call.js';
import type { NativeFailure, NativeSymlink } from '../binding/failure.js';
import * as native from '../binding/fs.js';
import { HostStateError, hasCode, SystemError } from '../errors.js';
import { type CallOptions, Deadline } from '../limits.js';
import type { MountEntry } from '../mount/mountinfo.js';
import { isRemote, mountTable, recentMountTable } from '../mount/table.js';
import { cleanPath, isWithin, parentOf } from '../paths.js';
import { isTrustedOwner } from './trust.js';

const MAX_SYMLINKS = 40;
const DOT_DOT = /\/\.\.(?=\/|$)/;
/** What a filesystem answers once its server or daemon has lost it. */
export const STALE_CODES = ['ESTALE', 'ENOTCONN', 'ECONNABORTED'];

export interface PathRequest<Args, Value> {
  call: native.PathCall<Args, Value>;
  /** As in "reading"; the path is added. */
  doing: string;
  /** The call's arguments, given the path as far as it is resolved and the mount it lies on. */
  args(path: string, mount: MountEntry | undefined): Args;
  /** Where the call queues, if not in the lane of that mount. */
  queue?(path: string, mount: MountEntry | undefined): Omit<Placement, 'what'>;
}

function follow(path: string, link: NativeSymlink): string {
  if (!isTrustedOwner(link.owner)) {
    throw new HostStateError(
      'ERR_UNSAFE_SYMLINK',
      `refusing to follow the symlink ${link.path}, which belongs to uid ${link.owner} and not to root or the caller; ` +
        'remove it, or name the real path',
      { path: link.path },
    );
  }
  const base = link.target.startsWith('/') ? '' : `${parentOf(link.path)}/`;
  return cleanPath(`${base}${link.target}${path.slice(link.path.length)}`);
}

function failureError(failure: NativeFailure): SystemError {
  const mount = STALE_CODES.includes(failure.code) && mountTable().containing(failure.path);
  if (!mount) return new SystemError(failure);
  const message =
    `${failure.path}: ${failure.description}. The ${mount.fstype} mount at ${mount.target} has lost its ` +
    `${failure.code === 'ESTALE' ? 'export' : 'server'} and must be mounted again; onStale: 'remount' does that`;
  return new SystemError(failure, message, { mount: mount.target });
}

function blame(error: unknown, path: string, mount: MountEntry | undefined): unknown {
  if (!hasCode(error, 'ERR_TIMEOUT') || !mount || !isRemote(mount.fstype)) return error;
  const message = `${error.message}. The ${mount.fstype} mount at ${mount.target} is not answering`;
  return new HostStateError('ERR_TIMEOUT', message, { retryable: true, path, mount: mount.target });
}

/** Gives the call's value, and the path without symlinks that it was made on. */
export async function atPath<Args, Value>(
  start: string,
  request: PathRequest<Args, Value>,
  options?: CallOptions,
  budget = { symlinks: MAX_SYMLINKS },
): Promise<{ path: string; value: Value }> {
  const deadline = Deadline.from(options);
  for (let path = start; ; ) {
    const up = DOT_DOT.exec(path);
    if (up) {
      const below = await atPath(path.slice(0, up.index) || '/', RESOLVE, deadline, budget);
      path = cleanPath(`${parentOf(below.path)}${path.slice(up.index + 3)}`);
      continue;
    }

    const mount = recentMountTable().containing(path);
    const queue = request.queue?.(path, mount) ?? { lane: mount?.device ?? '/' };
    const placement = { what: `${request.doing} ${path}`, ...queue };
    const args = { ...request.args(path, mount), path };
    const outcome = await attemptCall(request.call, args, placement, deadline).catch((error) => {
      throw blame(error, path, mount);
    });
    if (!outcome.failure) return { path, value: outcome.value };

    const { failure } = outcome;
    // A symlink off this path turned up in another one that was resolved a moment ago.
    if (!failure.symlink || !isWithin(path, failure.symlink.path) || budget.symlinks-- === 0) {
      throw failureError(failure);
    }
    path = follow(path, failure.symlink);
  }
}

const RESOLVE: PathRequest<object, void> = {
  call: native.resolve,
  doing: 'looking up',
  args: () => ({}),
};

/** The path without symlinks. It asks nothing of the last filesystem, so a dead mount resolves. */
export async function realPath(path: string, options?: CallOptions): Promise<string> {
  // The kernel's own paths hold no symlinks.
  if (recentMountTable().at(path)) return path;
  return (await atPath(path, RESOLVE, options)).path;
}

// Runs a native call on a path: in the lane of its mount, following only symlinks we trust.
import { attemptCall, type Placement } from '../binding/call.js';
import type { NativeFailure, NativeSymlink } from '../binding/failure.js';
import * as native from '../binding/fs.js';
import { HostStateError, hasCode, messageOf, SystemError } from '../errors.js';
import { type CallOptions, Deadline } from '../limits.js';
import { laneOf, remoteBehind, serverOf } from '../mount/lanes.js';
import type { MountEntry } from '../mount/mountinfo.js';
import { mountTable, recentMountTable } from '../mount/table.js';
import { cleanPath, isWithin, parentOf } from '../paths.js';
import { isTrustedOwner } from './trust.js';

const MAX_SYMLINKS = 40;
const MAX_STALE_RETRIES = 2;
const DOT_DOT = /\/\.\.(?=\/|$)/;
/** What a filesystem answers once its server or daemon has lost it. */
export const STALE_CODES = ['ESTALE', 'ENOTCONN', 'ECONNABORTED'];

// NFS lets this errno, which is the kernel's own, escape from the calls that a forced unmount ends.
const ERESTARTSYS = 512;
const ABORTED_BY_FORCE = {
  errno: 5,
  code: 'EIO',
  description: 'Input/output error',
  detail: 'a forced unmount aborted the call',
};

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

function staleError(failure: NativeFailure, mount: MountEntry): SystemError {
  const lost = failure.code === 'ESTALE' ? 'export' : serverOf(mount) ? 'server' : 'daemon';
  const message =
    `${failure.path}: ${failure.description}. The ${mount.fstype} mount at ${mount.target} has lost its ` +
    `${lost} and must be mounted again; onStale: 'remount' does that`;
  return new SystemError(failure, message, { mount: mount.target });
}

// What the server deleted is stale too, on a mount that is well.
async function isRootWell(mount: MountEntry, deadline: Deadline): Promise<boolean> {
  const args = { path: mount.target, noFollow: false, askFilesystem: true };
  const placement = { what: `looking at ${mount.target}`, lane: laneOf(mount, mountTable()) };
  const { failure } = await attemptCall(native.inspect, args, placement, deadline);
  return !STALE_CODES.includes(failure?.code ?? '');
}

function blame(error: unknown, path: string, mount: MountEntry | undefined): unknown {
  const remote = mount && hasCode(error, 'ERR_TIMEOUT') && remoteBehind(mount, mountTable());
  if (!remote) return error;
  const server = serverOf(remote);
  const who = `${server ? `server ${server} of the ` : ''}${remote.fstype} mount at ${remote.target}`;
  const message = `${messageOf(error)}. The ${who} is not answering`;
  return new HostStateError('ERR_TIMEOUT', message, {
    retryable: true,
    path,
    mount: remote.target,
  });
}

const awaited = new Map<number | undefined, number>();

/** How many calls on this mount are queued or running, and have not been given up on. */
export function callsAwaitedOn({ id }: MountEntry): number {
  return awaited.get(id) ?? 0;
}

function countAwaited(id: number | undefined, change: number): void {
  const count = (awaited.get(id) ?? 0) + change;
  if (count > 0) awaited.set(id, count);
  else awaited.delete(id);
}

/** Gives the call's value, and the path without symlinks that it was made on. */
export async function atPath<Args, Value>(
  start: string,
  request: PathRequest<Args, Value>,
  options?: CallOptions,
  budget = { symlinks: MAX_SYMLINKS },
): Promise<{ path: string; value: Value }> {
  const deadline = Deadline.from(options);
  for (let path = start, staleRetries = 0; ; ) {
    const up = DOT_DOT.exec(path);
    if (up) {
      const below = await atPath(path.slice(0, up.index) || '/', RESOLVE, deadline, budget);
      path = cleanPath(`${parentOf(below.path)}${path.slice(up.index + 3)}`);
      continue;
    }

    const table = recentMountTable();
    const mount = table.containing(path);
    const queue = request.queue?.(path, mount) ?? { lane: laneOf(mount, table) };
    const placement = { what: `${request.doing} ${path}`, ...queue };
    const args = { ...request.args(path, mount), path };
    let failure: NativeFailure;
    countAwaited(mount?.id, 1);
    try {
      const outcome = await attemptCall(request.call, args, placement, deadline);
      if (!outcome.failure) return { path, value: outcome.value };
      failure = {
        ...outcome.failure,
        ...(outcome.failure.errno === ERESTARTSYS && ABORTED_BY_FORCE),
      };
      const stale = STALE_CODES.includes(failure.code) && mountTable().containing(failure.path);
      if (stale) {
        const isBelow = failure.code === 'ESTALE' && failure.path !== stale.target;
        if (!isBelow || !(await isRootWell(stale, deadline))) throw staleError(failure, stale);
        // The client has now dropped what it remembered of that name.
        if (staleRetries++ < MAX_STALE_RETRIES) continue;
      }
    } catch (error) {
      throw blame(error, path, mount);
    } finally {
      countAwaited(mount?.id, -1);
    }

    // A symlink off this path turned up in another one that was resolved a moment ago.
    if (!failure.symlink || !isWithin(path, failure.symlink.path) || budget.symlinks-- === 0) {
      throw new SystemError(failure);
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

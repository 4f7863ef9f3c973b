// Runs a native call on a path: in the lane of its mount, following only symlinks we trust.

import { hasCode, ignoring, SystemError } from '../base/errors.js';
import { BENEATH, type CallOptions, Deadline } from '../base/limits.js';
import { cleanPath, isWithin, parentOf } from '../base/paths.js';
import { attemptCall, type Placement } from '../binding/call.js';
import type { NativeFailure } from '../binding/failure.js';
import * as native from '../binding/fs.js';
import { automountUnder, idlePointOn, idlePointOver, trigger } from './automounts.js';
import { hostOf, mountsOf } from './host.js';
import { laneOf, remoteBehind, serverOf } from './lanes.js';
import { escapeError, follow } from './symlinks.js';
import type { Mount, MountTable } from './table.js';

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
  args(path: string, mount: Mount | undefined): Args;
  /** Where the call queues, if not in the lane of that mount. */
  queue?(path: string, mount: Mount | undefined, lane: string): Omit<Placement, 'what'>;
}

/** Without symlinks: the directory that these limits confine paths to, if they do and it is there. */
async function confinementOf(limits: Deadline): Promise<string | undefined> {
  const top = limits[BENEATH];
  if (top === undefined) return undefined;
  const unconfined = new Deadline(limits, { host: limits.host });
  return realPath(top, unconfined).catch(ignoring('ENOENT', 'ENOTDIR'));
}

function staleError(failure: NativeFailure, mount: Mount): SystemError {
  const lost = failure.code === 'ESTALE' ? 'export' : serverOf(mount) ? 'server' : 'daemon';
  const message =
    `${failure.path}: ${failure.description}. The ${mount.fstype} mount at ${mount.target} has lost its ` +
    `${lost} and must be mounted again; onStale: 'remount' does that`;
  return new SystemError(failure, message, { mount: mount.target });
}

// What the server deleted is stale too, on a mount that is well.
async function isRootWell(mount: Mount, deadline: Deadline): Promise<boolean> {
  const args = { path: mount.target, noFollow: false, askFilesystem: true };
  const placement = {
    what: `looking at ${mount.target}`,
    lane: laneOf(mount, mountsOf(deadline).table),
  };
  const { failure } = await attemptCall(native.inspect, args, placement, deadline);
  return !STALE_CODES.includes(failure?.code ?? '');
}

function blame(error: unknown, path: string, mount: Mount | undefined, table: MountTable): unknown {
  const remote = mount && hasCode(error, 'ERR_TIMEOUT') && remoteBehind(mount, table);
  if (!remote) return error;
  const server = serverOf(remote);
  const who = `${server ? `server ${server} of the ` : ''}${remote.fstype} mount at ${remote.target}`;
  return error.explain(`${error.message}. The ${who} is not answering`, {
    path,
    mount: remote.target,
  });
}

const awaitedCalls = (): Map<number | undefined, number> => new Map();

/** How many calls on this mount are queued or running, and have not been given up on. */
export function callsAwaitedOn({ key }: Mount, limits: CallOptions): number {
  return hostOf(limits).slot(awaitedCalls).get(key) ?? 0;
}

function countAwaited(mount: Mount | undefined, change: number, limits: CallOptions): void {
  const awaited = hostOf(limits).slot(awaitedCalls);
  const count = (awaited.get(mount?.key) ?? 0) + change;
  if (count > 0) awaited.set(mount?.key, count);
  else awaited.delete(mount?.key);
}

/** Gives the call's value, and the path without symlinks that it was made on. */
export async function atPath<Args, Value>(
  start: string,
  request: PathRequest<Args, Value>,
  options?: CallOptions,
  walk: { start: string; symlinks: number; lastLink?: string } = { start, symlinks: MAX_SYMLINKS },
): Promise<{ path: string; value: Value }> {
  const deadline = Deadline.from(options);
  const mounts = mountsOf(deadline);
  for (let path = start, staleRetries = 0, staysIdle = ''; ; ) {
    const up = DOT_DOT.exec(path);
    if (up) {
      const below = await atPath(path.slice(0, up.index) || '/', RESOLVE, deadline, walk);
      if (below.path !== '/' && below.path === (await confinementOf(deadline)))
        throw escapeError(walk.start, below.path, walk.lastLink);
      path = cleanPath(`${parentOf(below.path)}${path.slice(up.index + 3)}`);
      continue;
    }

    const table = await mounts.recent();
    const mount = table.containing(path);
    // A look is about the real root. Other calls act on what was seen, or on the point as such.
    const isLook = request.call.name === native.inspect.name;
    const point = idlePointOn(mount, path);
    if (mount && point && point !== staysIdle && (isLook || path !== mount.target)) {
      if (!(await trigger(mount, point, deadline))) staysIdle = point;
      continue;
    }
    const mayExpire = isLook && mount && automountUnder(mount, table);
    const lane = laneOf(mount, table);
    const queue = request.queue?.(path, mount, lane) ?? { lane };
    const placement = { what: `${request.doing} ${path}`, ...queue };
    const args = { ...request.args(path, mount), path };
    let failure: NativeFailure;
    countAwaited(mount, 1, deadline);
    try {
      const outcome = await attemptCall(request.call, args, placement, deadline);
      // What answered may have been the placeholder.
      if (mayExpire && !(await mounts.current()).has(mount)) continue;
      if (!outcome.failure) return { path, value: outcome.value };
      failure = {
        ...outcome.failure,
        ...(outcome.failure.errno === ERESTARTSYS && ABORTED_BY_FORCE),
      };
      const stale =
        STALE_CODES.includes(failure.code) && (await mounts.current()).containing(failure.path);
      if (stale) {
        const isBelow = failure.code === 'ESTALE' && failure.path !== stale.target;
        if (!isBelow || !(await isRootWell(stale, deadline))) throw staleError(failure, stale);
        // The client has now dropped what it remembered of that name.
        if (staleRetries++ < MAX_STALE_RETRIES) continue;
      }
    } catch (error) {
      throw blame(error, path, mount, table);
    } finally {
      countAwaited(mount, -1, deadline);
    }

    // If the table still has that mount there, a directory above it was renamed, which has no event.
    const { mountId } = args as { mountId?: number };
    if (failure.raced && mountId !== undefined) {
      if ((await mounts.current()).containing(path)?.key === mountId) await mounts.whole();
    }

    // A symlink off this path turned up in another one that was resolved a moment ago.
    if (!failure.symlink || !isWithin(path, failure.symlink.path) || walk.symlinks-- === 0) {
      throw new SystemError(failure);
    }
    walk.lastLink = failure.symlink.path;
    path = follow(path, failure.symlink, await confinementOf(deadline));
  }
}

const RESOLVE: PathRequest<object, number> = {
  call: native.resolve,
  doing: 'looking up',
  args: () => ({}),
};

/** The path without symlinks. It asks nothing of the last filesystem, so a dead mount resolves. */
export async function realPath(path: string, options?: CallOptions): Promise<string> {
  const mounts = mountsOf(options);
  // The kernel's own paths hold no symlinks.
  if ((await mounts.recent()).at(path)) return path;
  const { path: real, value: mountId } = await atPath(path, RESOLVE, options);
  // The table does not know that a mount is here if a directory above it was renamed.
  const table = await mounts.current();
  const found = table.withId(mountId);
  if (found && found !== table.containing(real)) {
    await mounts.verified(() => [found, table.containing(real)]);
  }
  return real;
}

/** A path without symlinks, or as given if it does not exist, and the visible mount at exactly that. */
export interface MountLookup {
  path: string;
  mount: Mount | undefined;
}

/** As `lookUpMount`, but a name on an idle automount is taken as it is, and not triggered. */
export function lookUpPoint(
  target: string,
  limits: CallOptions,
  absent: readonly string[],
  since?: number,
): MountLookup | Promise<MountLookup> {
  const table = mountsOf(limits).current();
  const look = (known: MountTable): MountLookup | Promise<MountLookup> =>
    !known.at(target) && idlePointOver(target, known) === target
      ? { path: target, mount: undefined }
      : lookUpMount(target, limits, absent, since);
  return table instanceof Promise ? table.then(look) : look(table);
}

/** What the kernel said of it at `since` or later. Errors with the `absent` codes mean "no mount". */
export function lookUpMount(
  target: string,
  limits: CallOptions,
  absent: readonly string[],
  since?: number,
): MountLookup | Promise<MountLookup> {
  const table = mountsOf(limits).along(target, since);
  const mount = table instanceof Promise ? undefined : table.at(target);
  if (mount) return { path: target, mount };
  return (async () => {
    const known = (await table).at(target);
    if (known) return { path: target, mount: known };
    const path = await realPath(target, limits).catch(ignoring(...absent));
    if (path === undefined) return { path: target, mount: undefined };
    return { path, mount: (await mountsOf(limits).along(path, since)).at(path) };
  })();
}

// Runs a native call on a path: in the lane of its mount, following only symlinks we trust.

import { hasCode, ignoring, SystemError } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { cleanPath, isWithin, parentOf } from '../base/paths.js';
import { attemptCall, type Placement } from '../binding/call.js';
import type { NativeFailure } from '../binding/failure.js';
import * as native from '../binding/fs.js';
import { automountUnder, idlePointOn, trigger } from './automounts.js';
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
  const top = limits.beneath;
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

function nameSilentServer(
  error: unknown,
  path: string,
  mount: Mount | undefined,
  table: MountTable,
): unknown {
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

/** What one call on a path has followed so far. */
interface Walk {
  start: string;
  symlinksLeft: number;
  lastLink?: string;
}

/** `path` with the `..` at `index` resolved, which needs the real path of what comes before it. */
async function resolveDotDot(
  path: string,
  index: number,
  walk: Walk,
  limits: Deadline,
): Promise<string> {
  const before = await atPath(path.slice(0, index) || '/', RESOLVE, limits, walk);
  if (before.path !== '/' && before.path === (await confinementOf(limits)))
    throw escapeError(walk.start, before.path, walk.lastLink);
  return cleanPath(`${parentOf(before.path)}${path.slice(index + 3)}`);
}

/** `path` past the symlink that a call stopped at. Any other failure is thrown. */
async function resolveSymlink(
  path: string,
  failure: NativeFailure,
  walk: Walk,
  limits: Deadline,
): Promise<string> {
  const { symlink } = failure;
  // A symlink off this path turned up in another one that was resolved a moment ago.
  if (!symlink || !isWithin(path, symlink.path) || walk.symlinksLeft-- === 0)
    throw new SystemError(failure);
  walk.lastLink = symlink.path;
  return follow(path, symlink, await confinementOf(limits));
}

/** Whether only a name below the mount was stale. Rejects if the mount itself is. */
async function isStaleName(failure: NativeFailure, limits: Deadline): Promise<boolean> {
  if (!STALE_CODES.includes(failure.code)) return false;
  const mount = (await mountsOf(limits).all()).containing(failure.path);
  if (!mount) return false;
  const isBelow = failure.code === 'ESTALE' && failure.path !== mount.target;
  if (isBelow && (await isRootWell(mount, limits))) return true;
  throw staleError(failure, mount);
}

type Attempt<Value> =
  { value: Value; failure?: undefined } | { failure: NativeFailure; isStale: boolean };

/** Makes the call once, in the lane of `mount`. Undefined if an automount expired meanwhile. */
async function attempt<Args, Value>(
  path: string,
  mount: Mount | undefined,
  request: PathRequest<Args, Value>,
  limits: Deadline,
): Promise<Attempt<Value> | undefined> {
  const mounts = mountsOf(limits);
  const mayExpire =
    request.call.name === native.inspect.name && automountUnder(mount, mounts.table);
  const lane = laneOf(mount, mounts.table);
  const queue = request.queue?.(path, mount, lane) ?? { lane };
  const placement = { what: `${request.doing} ${path}`, lane: queue.lane, pool: queue.pool };
  // A spread that then gains a key is several times slower.
  const args = Object.assign({}, request.args(path, mount), { path });
  countAwaited(mount, 1, limits);
  try {
    const outcome = await attemptCall(request.call, args, placement, limits);
    // What answered may have been the placeholder.
    if (mayExpire && mount && !(await mounts.all()).has(mount)) return undefined;
    if (!outcome.failure) return outcome;
    const failure = {
      ...outcome.failure,
      ...(outcome.failure.errno === ERESTARTSYS && ABORTED_BY_FORCE),
    };
    // If the table still has the expected mount there, a directory above a mount was renamed.
    const { mountId } = args as { mountId?: number };
    if (
      failure.raced &&
      mountId !== undefined &&
      (await mounts.all()).containing(path)?.key === mountId
    )
      await mounts.all({ fresh: true });
    return { failure, isStale: await isStaleName(failure, limits) };
  } catch (error) {
    throw nameSilentServer(error, path, mount, mounts.table);
  } finally {
    countAwaited(mount, -1, limits);
  }
}

/** Gives the call's value, and the path without symlinks that it was made on. */
export async function atPath<Args, Value>(
  start: string,
  request: PathRequest<Args, Value>,
  options?: CallOptions,
  walk: Walk = { start, symlinksLeft: MAX_SYMLINKS },
): Promise<{ path: string; value: Value }> {
  const limits = Deadline.from(options);
  // `inspect` is about the real root. Other calls act on what was seen, or on the point as such.
  const triggersAtPoint = request.call.name === native.inspect.name;
  for (let path = start, staleRetries = 0, staysIdle = ''; ; ) {
    for (let up = DOT_DOT.exec(path); up; up = DOT_DOT.exec(path))
      path = await resolveDotDot(path, up.index, walk, limits);

    const mount = (await mountsOf(limits).recent()).containing(path);
    const point = idlePointOn(mount, path);
    if (mount && point && point !== staysIdle && (triggersAtPoint || path !== mount.target)) {
      if (!(await trigger(mount, point, limits))) staysIdle = point;
      continue;
    }

    const outcome = await attempt(path, mount, request, limits);
    if (!outcome) continue;
    if (!outcome.failure) return { path, value: outcome.value };
    // The client has now dropped what it remembered of that name.
    if (outcome.isStale && staleRetries++ < MAX_STALE_RETRIES) continue;
    path = await resolveSymlink(path, outcome.failure, walk, limits);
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
  if (mounts.table.containing(real)?.id === mountId) return real;
  // The table does not know that a mount is here if a directory above it was renamed.
  const table = await mounts.all();
  const found = table.withId(mountId);
  if (found && found !== table.containing(real)) {
    await mounts.all({ fresh: () => [found, table.containing(real)] });
  }
  return real;
}

/** A path without symlinks, or as given if it does not exist, and the visible mount at exactly that. */
export interface MountLookup {
  path: string;
  mount: Mount | undefined;
}

/** As `lookUpMount`, but a name on an idle automount is taken as it is, and not triggered. `known` is the mount that it lies on, if that was just asked. */
export function lookUpPoint(
  target: string,
  limits: CallOptions,
  absent: readonly string[],
  since?: number,
  known?: Mount,
): Promise<MountLookup> {
  return lookUpMount(target, limits, absent, since, true, known);
}

/** What the kernel said of it at `since` or later. Errors with the `absent` codes mean "no mount". */
export async function lookUpMount(
  target: string,
  limits: CallOptions,
  absent: readonly string[],
  since?: number,
  leavesIdle = false,
  given?: Mount,
): Promise<MountLookup> {
  const mounts = mountsOf(limits);
  const known = given ?? (await mounts.one(target, since));
  if (known?.target === target) return { path: target, mount: known };
  const isIdle = leavesIdle && idlePointOn(known, target) === target;
  const path = isIdle ? undefined : await realPath(target, limits).catch(ignoring(...absent));
  if (path === undefined) return { path: target, mount: undefined };
  const isAsKnown = path === target && !mounts.table.at(path);
  const mount = isAsKnown ? undefined : await mounts.one(path, since);
  return { path, mount: mount?.target === path ? mount : undefined };
}

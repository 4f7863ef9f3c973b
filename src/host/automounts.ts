// Automount points: autofs placeholders, on which a daemon mounts a filesystem when it is first used.

import { HostStateError, hasCode } from '../base/errors.js';
import { type Deadline, now, within } from '../base/limits.js';
import { childOf } from '../base/paths.js';
import { attemptCall } from '../binding/call.js';
import type { NativeFailure } from '../binding/failure.js';
import * as native from '../binding/fs.js';
import { isPlaceholder, type PlaceholderType } from '../mount/types/traits.js';
import { hostOf, mountsOf } from './host.js';
import { findValue } from './option-words.js';
import type { Mount, MountTable } from './table.js';

// systemd fails an automount unit for good when its mount is started six times in ten seconds.
const MOST_FAILURES = 4;
const FAILURE_WINDOW_MS = 10_000;
// systemd hears of an unmount up to a second late, and then fails the requests that came meanwhile.
const UNMOUNT_LAG_MS = 2000;

type Automount = Mount & { fstype: PlaceholderType };

/** One whose daemon has gone shows `fd=-1`, and is a plain empty directory. */
export function isAutomount(mount: Mount | undefined): mount is Automount {
  return !!mount && isPlaceholder(mount.fstype) && !mount.superOptions.includes('fd=-1');
}

/** An indirect one, such as /net, mounts on the names in it and not on itself. */
export function isIndirect({ superOptions }: Mount): boolean {
  return superOptions.includes('indirect');
}

/** Where a filesystem has yet to be mounted for `path`, which lies on `mount`, to be reached. */
export function idlePointOn(mount: Mount | undefined, path: string): string | undefined {
  if (!isAutomount(mount)) return undefined;
  if (!isIndirect(mount)) return mount.target;
  const name = path.slice(mount.target.length + 1).split('/')[0];
  return name ? childOf(mount.target, name) : undefined;
}

export function idlePointOver(path: string, table: MountTable): string | undefined {
  return idlePointOn(table.containing(path), path);
}

/** The placeholder that `mount` stands on, if it does. */
export function automountUnder(mount: Mount | undefined, table: MountTable): Mount | undefined {
  const below = mount && table.parentOf(mount);
  return isAutomount(below) ? below : undefined;
}

/** The placeholder at the bottom of whatever is mounted at `path`, if there is one. */
export function automountAt(path: string, table: MountTable): Mount | undefined {
  let mount = table.containing(path);
  while (mount?.target === path && !isPlaceholder(mount.fstype)) mount = table.parentOf(mount);
  return isAutomount(mount) && (mount.target === path || idlePointOn(mount, path) === path)
    ? mount
    : undefined;
}

/** How long what is mounted on it may go unused before it is unmounted; 0 for ever. */
export function idleTimeoutMs({ superOptions }: Mount): number {
  return Number(findValue(superOptions, 'timeout') ?? 0) * 1000;
}

interface Attempts {
  running?: Promise<NativeFailure | undefined> | undefined;
  failures: { at: number; failure: NativeFailure }[];
}

const attemptsByPoint = (): Map<string, Attempts> => new Map();

/** All who need one point share a request, and one that keeps failing is not asked for a while. */
async function request(
  placeholder: Mount,
  point: string,
  limits: Deadline,
): Promise<NativeFailure | undefined> {
  const all = hostOf(limits).slot(attemptsByPoint);
  const lane = `automount ${placeholder.device} ${point}`;
  const what = `triggering the automount at ${point}`;
  for (let running = all.get(lane)?.running; running; running = all.get(lane)?.running) {
    // Whoever began it may have had less time.
    const [outcome] = await within(Promise.allSettled([running]), what, limits);
    if (outcome.status === 'fulfilled') return outcome.value;
  }
  const failures = (all.get(lane)?.failures ?? []).filter(
    ({ at }) => now() - at < FAILURE_WINDOW_MS,
  );
  if (failures.length >= MOST_FAILURES) return failures.at(-1)?.failure;
  const ask = async (): Promise<NativeFailure | undefined> => {
    const startedAt = now();
    // The kernel asks the daemon only for a walk that goes on past the point.
    const args = { path: `${point}/.` };
    const { failure } = await attemptCall(native.resolve, args, { what, lane }, limits);
    if (!failure || failure.symlink) return failure;
    const isFirst = failures.push({ at: now(), failure }) === 1;
    return isFirst && failure.code === 'ENODEV' && now() - startedAt < UNMOUNT_LAG_MS
      ? ask()
      : failure;
  };
  const running = ask().finally(() =>
    failures.length > 0 ? all.set(lane, { failures }) : all.delete(lane),
  );
  all.set(lane, { running, failures });
  return running;
}

/**
 * Has the daemon mount at `point`, in a lane of its own. False leaves a failure that is the path's
 * to the call that follows, such as a name that an indirect map does not have.
 */
export async function trigger(
  placeholder: Mount,
  point: string,
  limits: Deadline,
): Promise<boolean> {
  const advice = /^systemd-\d+$/.test(placeholder.source)
    ? `see \`systemctl status ${point}\``
    : "see its daemon's log";
  const failure = await request(placeholder, point, limits).catch((error: unknown) => {
    if (!hasCode(error, 'ERR_TIMEOUT')) throw error;
    throw error.explain(`${error.message}; ${advice}`, { path: point, mount: point });
  });
  const isStillIdle = (await mountsOf(limits).all()).containing(point)?.key === placeholder.key;
  if (!isStillIdle || isIndirect(placeholder) || failure?.code === 'EACCES') return !isStillIdle;
  const cause =
    failure?.code === 'ELOOP'
      ? 'what it mounts does not reach this mount namespace'
      : `its mount failed${failure ? ` (${failure.description})` : ''}`;
  throw new HostStateError(
    'ERR_NOT_MOUNTED',
    `nothing is mounted at the automount point ${point}: ${cause}; ${advice}`,
    { path: point, mount: point, retryable: true },
  );
}

/** Mounts what `path`, which has no symlinks, lies on, if that is an idle automount. */
export async function triggerOver(path: string, limits: Deadline): Promise<void> {
  const mount = (await mountsOf(limits).all()).containing(path);
  const point = idlePointOn(mount, path);
  if (mount && point) await trigger(mount, point, limits);
}

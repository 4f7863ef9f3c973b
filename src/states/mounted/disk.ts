// A mount of a disk that may come and go: finding the disk, waiting for it, and clearing up after it.

import { hasCode, isRaced, messageOf, predictedError, racedError } from '../../base/errors.js';
import { Deadline, repeat } from '../../base/limits.js';
import { serializeShared } from '../../base/serialize.js';
import { type Attached, findAttached, isLocked } from '../../block/attached.js';
import type { RunContext, StateContext, WatchContext } from '../../engine/state.js';
import { type Entry, inspect, isEmptyDirectory } from '../../fs/entries.js';
import { lookUpPoint } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import { hasLostDevice } from '../../host/lost-device.js';
import type { Mount } from '../../host/table.js';
import { remove, unmount } from '../guard/index.js';
import { readRecord, removeRecord, writeRecord } from '../run-records.js';
import { type Disarm, watchDevices } from '../watching/index.js';
import type { Found, Observed } from './found.js';
import { checkReplace } from './loss.js';
import { forget } from './record.js';
import { isOnDevice, sourceOf, type Wanted } from './wanted.js';

/** The record of a mount point that we made for a removable disk. */
const POINTS = 'mount-points';

/** The targets whose disk was absent at their last check. */
const withoutDisk = (context: RunContext): Set<string> =>
  context.shared('mounts without a disk', () => new Set<string>());

async function findDisk(wanted: Wanted, limits: Deadline): Promise<Attached | Error | undefined> {
  const source = sourceOf(wanted);
  try {
    const disk = await findAttached(source, wanted.removable, limits);
    if (disk !== 'absent') return disk;
    const message = `can't mount ${source}: it does not exist`;
    return predictedError('ENOENT', 'mount', source, message, { retryable: true });
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) throw error;
    return error;
  }
}

async function ownPoint(found: Found, context: StateContext): Promise<Entry | undefined> {
  if (found.is !== 'vacant' || found.point.type !== 'directory') return undefined;
  const { point } = found;
  const isOurs = (await readRecord(POINTS, point.path, context)) === point.identity;
  return isOurs && (await isEmptyDirectory(point.path, context.limits)) ? point : undefined;
}

/** Before a new mount: the device to make it from, or why it has to wait. Rejects if it may not wait. */
export async function observeDisk(
  wanted: Wanted,
  found: Found,
  context: StateContext,
): Promise<Pick<Observed, 'device' | 'waiting'>> {
  const { removable } = wanted;
  const isLost = found.is === 'stale' && hasLostDevice(found.entry);
  // A helper may make its device itself.
  const isRetried = context.isKept && !wanted.helpers;
  if (!isOnDevice(wanted) || !(removable || isLost || isRetried)) return {};
  const limits = Deadline.from(context.limits);
  const source = sourceOf(wanted);
  withoutDisk(context).delete(wanted.target);
  let disk = await findDisk(wanted, limits);
  if (disk && !(disk instanceof Error)) {
    if (await isLocked(disk, limits)) {
      const reason = `${disk.disk.path} is locked, as it is during an eject`;
      if (removable) return { waiting: { reason } };
      throw racedError(`can't mount ${source}: ${reason}`);
    }
    // An eject may have ended just before that.
    if (hasLostDevice({ device: disk.device ?? '', source, fstype: '' }))
      disk = await findDisk(wanted, limits);
  }
  if (!(disk instanceof Error)) return { device: disk };
  if (!removable) throw found.is === 'stale' ? found.error : disk;
  withoutDisk(context).add(wanted.target);
  return {
    waiting: { reason: `${source} is not attached`, point: await ownPoint(found, context) },
  };
}

/** A mount that failed is no failure if its removable disk has gone meanwhile. */
export async function refuseIfDiskWent(
  wanted: Wanted,
  error: unknown,
  context: StateContext,
): Promise<void> {
  if (!wanted.removable || !isOnDevice(wanted) || hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED'))
    return;
  const disk = await findDisk(wanted, Deadline.from(context.limits)).catch(() => undefined);
  if (disk instanceof Error)
    throw racedError(`${sourceOf(wanted)} went while it was being mounted`);
}

/** The other dead mounts of the disk whose states will be mounted anew, or wait for `wanted`. */
function declaredSiblings(wanted: Wanted, dead: Mount, context: StateContext): Mount[] {
  const follows = ({ removable, onStale, options }: Wanted): boolean =>
    removable || onStale === 'remount' || (wanted.removable && !!options?.bind);
  const isDeclared = ({ target }: Mount): boolean =>
    context
      .statesWithin(target)
      .some(
        ({ state, place }) =>
          state.kind === 'mounted' && place.path === target && follows(state.wanted as Wanted),
      );
  return mountsOf(context.limits)
    .table.onDevice(dead.device)
    .filter((one) => one.key !== dead.key && isDeclared(one))
    .sort((a, b) => b.target.length - a.target.length);
}

/** While a dead mount is left, some filesystems take the disk that has come back for a duplicate. */
export async function unmountSiblings(
  wanted: Wanted,
  dead: Mount,
  context: StateContext,
): Promise<void> {
  if (!hasLostDevice(dead) || wanted.options?.bind) return;
  for (const sibling of declaredSiblings(wanted, dead, context)) {
    try {
      if ((await mountsOf(context.limits).all()).at(sibling.target)?.key !== sibling.key) continue;
      await checkReplace(wanted, sibling, false, context);
      await unmount(sibling, { lazy: wanted.lazy || wanted.removable }, context);
    } catch (error) {
      // Its own state may have been quicker.
      if (!isRaced(error)) throw error;
    }
  }
}

/** Nothing can be saved through a dead mount, so it goes even if it is busy. */
export async function detach(wanted: Wanted, dead: Mount, context: StateContext): Promise<void> {
  await unmountSiblings(wanted, dead, context);
  await checkReplace(wanted, dead, false, context);
  await unmount(dead, { lazy: true }, context);
  await forget(dead, context);
}

/** Runs `mount` on a point that has just been made, and records that as ours. */
export async function onOwnPoint(
  path: string,
  mount: () => Promise<void>,
  context: StateContext,
): Promise<void> {
  const point = await inspect(path, context.limits);
  await mount();
  if (point.type === 'absent') return;
  await writeRecord(POINTS, path, point.identity, context).catch((error: unknown) =>
    context.warn(`${path} will stay when its disk goes: ${messageOf(error)}`),
  );
}

/** False if it has to stay. */
export async function removeOwnPoint(point: Entry, context: StateContext): Promise<boolean> {
  let isRemoved = true;
  // The states that read from the disk wait for it, and it takes the place again.
  await remove(point, context, { isReplaced: true }).catch((error: unknown) => {
    if (isRaced(error) || hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) throw error;
    context.warn(`${point.path} stays: ${messageOf(error)}`);
    isRemoved = false;
  });
  await removeRecord(POINTS, point.path, context);
  return isRemoved;
}

/** Has the state checked when its disk comes or goes. The uevents of other disks leave it alone. */
export async function watchDisk(wanted: Wanted, context: WatchContext): Promise<Disarm> {
  const { target } = wanted;
  let seen: string | undefined;
  const look = async (): Promise<void> => {
    const limits = new Deadline({ signal: context.limits.signal }, context.limits);
    const before = seen;
    seen = undefined;
    const entry =
      (await mountsOf(limits).all()).at(target) ??
      (await lookUpPoint(target, limits, ['ENOENT'])).mount;
    if (entry && !hasLostDevice(entry)) return;
    // A dead mount is news at once, and its disk matters only if it is to be mounted again.
    const needsDisk = !entry || (wanted.onStale === 'remount' && !wanted.removable);
    const disk = needsDisk ? await findDisk(wanted, limits) : undefined;
    const attachment = disk instanceof Error ? undefined : disk?.attachment;
    if (!entry && !attachment && withoutDisk(context).has(target)) return;
    seen = `${entry?.key} ${attachment}`;
    if (seen !== before) context.wake();
    else if (attachment || entry) context.hint();
  };
  const check = (): void => void serializeShared(look, look).catch(() => context.hint());
  // A state that waits has no delay to keep to, so it need not be spared a check.
  const onUevent = (): void => (withoutDisk(context).delete(target) ? context.wake() : check());
  // Without udev a new filesystem has no uevent, and a sandbox may allow no socket for any.
  const stopPolling = repeat(context.probeIntervalMs, check);
  const stopListening = await watchDevices(context, undefined, onUevent).catch(() => undefined);
  return () => {
    stopPolling();
    return stopListening?.();
  };
}

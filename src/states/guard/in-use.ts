// What is in use at or below a path, and the errors that refuse to destroy it.

import { type Holder, HostStateError, ignoring, predictedError } from '../../base/errors.js';
import { Deadline, now } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import { retry } from '../../base/retry.js';
import { findLoops } from '../../block/loop.js';
import { findSwapArea } from '../../block/swap.js';
import { clearsItself, isFileOfLoop, mountsOfVolume } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { type Entry, inspect } from '../../fs/entries.js';
import { whenNotWritten } from '../../fs/writers.js';
import { mountsOf } from '../../host/host.js';
import type { Mount, MountTable } from '../../host/table.js';
import { mountsWithin } from '../../host/tracker.js';
import { mountHolder } from '../../mount/foreign.js';
import { describeHolders } from '../../mount/holders.js';
import { placeIn } from '../../mount/identity.js';
import { isCopyOfOurs, lastUnmountAt } from './mounts.js';
import { usesOf } from './mounts-on.js';
import { findLayerWithin, foreignOverlaysOn } from './overlays.js';
import { type Loop, type Survey, survey } from './survey.js';

// A loop device that clears itself does so once its last user, who may be udev, has closed it.
const CLEARING_PAUSES_MS = [10, 50, 200];

/** `replace` is a rename over the file, and `overwrite` a write into it. */
export type Destruction = 'remove' | 'replace' | 'overwrite';

function busy(act: Destruction, { path }: Entry, why: string, holders: Holder[]): Error {
  const message = `can't ${act} ${path}: ${why}`;
  const syscall = { remove: 'unlink', replace: 'rename', overwrite: 'write' }[act];
  return predictedError('EBUSY', syscall, path, message, { holders, holdersComplete: false });
}

function mountConflict(path: string, { target }: Pick<Mount, 'target'>, what: string): Error {
  const message = `can't remove ${path}: ${target} is ${what}; unmount it first`;
  return new HostStateError('ERR_MOUNT_CONFLICT', message, { path, mount: target });
}

/** Under `keep`, a state needs what it reads for as long as it is kept. */
export function refuseKeptSource({ path }: Entry, context: StateContext): void {
  const [reader] = context.isKept ? context.readersWithin(path) : [];
  if (!reader) return;
  const message = `${path} is not removed, since "${reader.state.id}" is kept and needs ${reader.path}`;
  throw new HostStateError('ERR_INVALID_STATE', message, { path });
}

/** In a dry run, throws if a mount that an earlier state would make depends on it. */
export function refuseMountsToCome(path: string, { forecast }: StateContext): void {
  const target = forecast.mountUsing(path);
  if (target !== undefined) throw mountConflict(path, { target }, 'a new mount that uses it');
}

/** Rejects if a mount of this namespace depends on it, unless an earlier state would unmount that. */
export async function refuseOwnMounts(entry: Entry, context: StateContext): Promise<void> {
  const { path } = entry;
  refuseMountsToCome(path, context);
  const table = await mountsOf(context.limits).all({ fresh: mountsWithin(path) });
  const own = table.containing(path);
  const stays = ({ target }: Mount): boolean => !context.forecast.covers(target);
  // In a chroot a path may lie on no mount that has a line.
  const inside = (own ? [own, ...table.childrenOf(own)] : table.all()).find(
    (one) => isWithin(one.target, path) && stays(one),
  );
  if (inside) throw mountConflict(path, inside, 'a mount point');
  if (!own || own.target === path) return;
  const views = table
    .onDevice(own.device)
    .filter((mount) => mount !== own)
    .map((mount) => ({ mount, parent: table.parentOf(mount), children: table.childrenOf(mount) }));
  const uses = usesOf(views, placeIn(own, path));
  const use = uses.find(({ mount }) => stays(mount));
  if (use)
    throw mountConflict(
      path,
      use.mount,
      use.role === 'source' ? 'a bind of what is there' : 'a mount on it',
    );
}

async function foreignHolders(
  act: Destruction,
  entry: Entry,
  found: Survey,
  table: MountTable,
  context: StateContext,
): Promise<Holder[]> {
  const own = table.containing(entry.path);
  if (!own) return [];
  const { foreign, startedAt } = found;
  const holders: Holder[] = [];
  // A bind keeps the old file when that is replaced, as after any editor's save.
  const uses = usesOf(foreign, placeIn(own, entry.path)).filter(
    ({ role }) => act === 'remove' || role === 'mount point',
  );
  if (act === 'remove' && entry.type === 'directory')
    for (const mount of await foreignOverlaysOn(entry, placeIn(own, entry.path), found, context))
      uses.push({ mount, role: 'source' });
  for (const { mount, role } of uses) {
    if (table.withId(mount.id)) continue;
    if (!isCopyOfOurs(mount, table, context)) holders.push(mountHolder(mount, context.limits));
    else if (role === 'mount point') {
      // What is mounted on a copy would be detached with it.
      const views = (await survey(mount.device, startedAt, context)).foreign;
      uses.push(
        ...usesOf(
          views.filter((view) => view.mount.id === mount.id),
          mount.root,
        ).filter((use) => use.role === role),
      );
    }
  }
  return holders;
}

async function loopsWithin(
  path: string,
  { loops }: Survey,
  context: StateContext,
): Promise<Loop[]> {
  const found: Loop[] = [];
  for (const loop of loops.filter(({ file }) => isWithin(file, path))) {
    const file = await inspect(loop.file, context.limits).catch(ignoring('ENOTDIR'));
    if (!file || file.type === 'absent') continue;
    if (await isFileOfLoop(loop.device, loop.file, file, context.limits)) found.push(loop);
  }
  return found;
}

/** In a dry run, whether the unmounts of earlier states would free its file. */
async function wouldClear({ file, device }: Loop, context: StateContext): Promise<boolean> {
  if (!context.dryRun || !clearsItself(device)) return false;
  const mounts = await mountsOfVolume({ path: file, device }, context.limits);
  return mounts.length > 0 && mounts.every(({ target }) => context.forecast.covers(target));
}

interface Verdict {
  refusal?: Error;
  /** The refusal is for a loop device that may be about to clear itself. */
  mayPass?: boolean;
  /** In a dry run: a loop device that would be gone by then has a file open. */
  hasClearingLoop?: boolean;
}

async function judge(
  act: Destruction,
  entry: Entry,
  found: Survey,
  table: MountTable,
  context: StateContext,
): Promise<Verdict> {
  const mounts = act === 'overwrite' ? [] : await foreignHolders(act, entry, found, table, context);
  if (mounts.length > 0) {
    const why = `another mount namespace has a mount there, or a bind or overlay of it. ${describeHolders(mounts, true)}`;
    return { refusal: busy(act, entry, why, mounts) };
  }
  const layer = entry.type === 'directory' && (await findLayerWithin(entry, context));
  if (layer) return { refusal: mountConflict(entry.path, layer.mount, `built on ${layer.path}`) };
  const swapFile = found.swapFiles.find((file) => isWithin(file, entry.path));
  if (swapFile) return { refusal: inUseAsSwap(act, entry, swapFile) };
  // A device that only reads loses nothing by a rename, and one that writes is found as a writer.
  const loops = act === 'replace' ? [] : await loopsWithin(entry.path, found, context);
  for (const loop of loops) {
    if (await wouldClear(loop, context)) continue;
    const refusal = inUseAsImage(act, entry, loop.file, loop.node);
    return { refusal, mayPass: clearsItself(loop.device) };
  }
  return { hasClearingLoop: loops.length > 0 };
}

function inUseAsSwap(act: Destruction, entry: Entry, path: string): Error {
  const why = `${path === entry.path ? 'it' : path} is in use as swap; run swapoff on it first`;
  return busy(act, entry, why, [{ kind: 'swap', path }]);
}

function inUseAsImage(act: Destruction, entry: Entry, path: string, device: string): Error {
  const why = `${path === entry.path ? 'it' : path} is in use by the loop device ${device}; unmount or detach that first`;
  return busy(act, entry, why, [{ kind: 'loop', path, device }]);
}

/** Rejects if another namespace, a loop device or swap uses it. Call it inside `inBatch`. */
export function refuseOtherUsers(
  act: Destruction,
  entry: Entry,
  context: StateContext,
  notBefore: number = context.since,
): Promise<Pick<Verdict, 'hasClearingLoop'>> {
  const { limits } = context;
  const askedAt = now();
  const check = async (since: number): Promise<Verdict> => {
    const table = await mountsOf(limits).all();
    const found = await survey(table.containing(entry.path)?.device ?? '', since, context);
    const verdict = await judge(act, entry, found, table, context);
    // What an earlier act's reading shows may be gone.
    return verdict.refusal && found.startedAt < askedAt ? check(now()) : verdict;
  };
  let passing: Error | undefined;
  const delayMs = (error: unknown, tries: number): number | undefined =>
    error === passing ? CLEARING_PAUSES_MS[tries - 1] : undefined;
  return retry({ delayMs, signal: limits.signal }, async () => {
    // An unmount that propagates leaves what another namespace had on top of its copy in that place.
    const verdict = await check(passing ? now() : Math.max(notBefore, lastUnmountAt(context)));
    if (!verdict.refusal) return verdict;
    if (verdict.mayPass) passing = verdict.refusal;
    throw verdict.refusal;
  });
}

/**
 * Repeats `attempt` while it finds a writer. To a lease, swap and a loop device are writers too,
 * under any name, and those are not waited for.
 */
export function whenUnwritten<T>(
  act: Destruction,
  entry: Entry,
  attempt: () => Promise<T>,
  context: StateContext,
): Promise<T> {
  const limits = Deadline.from(context.limits);
  let asked: string | undefined;
  return whenNotWritten(attempt, limits, async (path) => {
    if (path === asked) return;
    asked = path;
    const file = await inspect(path, limits);
    if (file.type !== 'file') return;
    if (await findSwapArea(file, limits)) throw inUseAsSwap(act, entry, path);
    const [device] = await findLoops(path, limits);
    if (device) throw inUseAsImage(act, entry, path, device);
  });
}

// What is at the place where a mount is declared. It only reads.

import { HostStateError, hasCode, isRaced, racedError } from '../../base/errors.js';
import { type CallOptions, Deadline } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { isBeingWritten } from '../../fs/writers.js';
import { readFstab, tryReadFstab } from '../../fstab/file.js';
import { lookUpPoint } from '../../host/at-path.js';
import { automountAt, idlePointOn, isAutomount, triggerOver } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { hasLostDevice } from '../../host/lost-device.js';
import type { Mount } from '../../host/table.js';
import { holdersWithin } from '../../mount/holders.js';
import { wouldTrigger } from '../../mount/missing.js';
import { isPlaceholder } from '../../mount/types/traits.js';
import { MS } from '../../mount/words.js';
import { expectedMountId } from '../expected-mount.js';
import { absentDeviceOf } from '../fstab/bound-unit.js';
import { observePersist } from '../fstab/persist.js';
import { checkNewMount, holdSources, pathsUsedBy, refuseHidingOwnWay } from './check.js';
import { lookAtMount } from './compare.js';
import { observeDisk } from './disk.js';
import { hasDrift, mountsOnPlaceholder, needsUnmount } from './drift.js';
import type { Found, Idle, Observed, Obstruction } from './found.js';
import { measureGrowth } from './grow.js';
import { identify, runsHelper } from './identify.js';
import { withOwner } from './implied.js';
import { checkReplace } from './loss.js';
import { declaresNetdev, lacksNetdev } from './netdev.js';
import { lineOf, optionsOf, sourceOf, type Wanted } from './wanted.js';

async function lookAtVacant(target: string, context: StateContext): Promise<Found> {
  const point = await inspect(target, context.limits);
  const under = mountsOf(context.limits).table.containing(point.path);
  // The table may have changed since it was asked.
  if (under?.target === point.path) throw racedError(`${target} has just been mounted on`);
  // A declared mount that came back meanwhile may go again, and leave us on what `under` names.
  const held = (await expectedMountId(point.path, context)) ?? under?.key;
  if (held !== under?.key) throw racedError(`the mount under ${target} has just changed`);
  return { is: 'vacant', point, mountId: under?.key };
}

/** `known` is the mount that the target lies on as it is spelled, if that was just asked. */
async function lookUp(
  wanted: Wanted,
  known: Mount | undefined,
  context: StateContext,
): Promise<Found> {
  const { target } = wanted;
  const { limits, since } = context;
  const { path, mount } = await lookUpPoint(target, limits, ['ENOENT'], since, known);
  const top = mount ?? mountsOf(limits).table.containing(path);
  if (top && idlePointOn(top, path) === path && !isPlaceholder(wanted.fstype)) {
    if (context.recovering) return { is: 'unknown' };
    const { lookAtIdlePoint } = await import('../automount/idle.js');
    return lookAtIdlePoint(wanted, top, path, context);
  }
  if (!mount) return lookAtVacant(target, context);
  // A bind outlives the automount that it was made from, and can be traced only to a mounted source.
  if (optionsOf(wanted).bind && !isWithin(sourceOf(wanted), path))
    await triggerOver(sourceOf(wanted), Deadline.from(limits));
  return lookAtMount(wanted, mount, context);
}

async function lookUnderForecast(wanted: Wanted, context: StateContext): Promise<Found> {
  // Its own early pass may have forecast the recovery that this pass is about to plan.
  const recovers =
    (wanted.onStale === 'remount' || wanted.removable) &&
    (await mountsOf(context.limits).all()).at(wanted.target);
  return recovers ? lookUp(wanted, undefined, context) : { is: 'unknown' };
}

export function look(wanted: Wanted, context: StateContext): Found | Promise<Found> {
  const { target } = wanted;
  const { since } = context;
  if (context.forecast.covers(target) && !context.repairing)
    return lookUnderForecast(wanted, context);
  const mounts = mountsOf(context.limits);
  const { flags, bind } = optionsOf(wanted);
  // Only mountinfo shows this flag.
  if (flags & MS.MANDLOCK)
    return mounts.all({ fresh: true, since }).then(() => lookUp(wanted, undefined, context));
  const known = mounts.peek(target, since);
  const isThere = known?.target === target && !bind && !isAutomount(known);
  return isThere ? lookAtMount(wanted, known, context) : lookUp(wanted, known, context);
}

/** The target without symlinks. */
function pathOf(found: Found, { target }: Wanted): string {
  if ('entry' in found) return found.entry.target;
  return found.is === 'vacant' ? found.point.path : found.is === 'idle' ? found.path : target;
}

/** Where its unit does not settle it, an idle point is triggered and the real mount is judged. */
async function lookPastIdle(wanted: Wanted, idle: Idle, context: StateContext): Promise<Found> {
  const { path } = idle;
  if (idle.mounts !== 'other options' && idle.mounts !== 'unknown') return idle;
  if (idle.mounts === 'other options' && wanted.persist && wanted.onDrift === 'mend') {
    // The old line may be one that can't be mounted.
    const rewritesLine =
      !(await runsHelper(wanted, context.limits)) &&
      !!(await observePersist(lineOf(wanted), path, undefined, context)).edit;
    if (rewritesLine) return { ...idle, rewritesLine };
  }
  // A keeper would undo each idle timeout. It looks again when someone else has triggered it.
  const isForeseen = context.dryRun && (idle.mounts !== 'unknown' || context.isKept);
  if (isForeseen || context.repairing) return idle;
  await triggerOver(path, Deadline.from(context.limits));
  const found = await look(wanted, context);
  if (found.is !== 'idle') return found;
  const message = `the automounter of ${idle.placeholder.target} mounts nothing at ${path}; see its map`;
  throw new HostStateError('ERR_NOT_MOUNTED', message, { path, retryable: true });
}

async function observeObstruction(
  wanted: Wanted,
  found: Found & { entry: Mount },
  context: StateContext,
): Promise<Obstruction> {
  const { entry } = found;
  const { limits } = context;
  if (!wanted.replace && found.is !== 'stale')
    return { holders: await holdersWithin(entry.target, limits).catch(() => undefined) };
  const below = mountsOf(limits).table.parentOf(entry);
  const isStacked = found.is !== 'stale' && below?.target === entry.target && !isAutomount(below);
  const hidden = isStacked && (await identify(wanted, below, context)) ? below : undefined;
  if (!context.dryRun) return { hidden };
  const refusal = await checkReplace(wanted, entry, found.is === 'other', context).catch(
    (error: unknown) => {
      if (isRaced(error) || hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) throw error;
      return error;
    },
  );
  return { hidden, refusal };
}

/** What would keep a new mount from being made at `path`. */
async function observeNewMount(
  wanted: Wanted,
  path: string,
  found: Found,
  context: StateContext,
): Promise<Pick<Observed, 'isBoundToAbsentDisk'>> {
  const { limits } = context;
  const isOnPoint = found.is !== 'stale' && automountAt(path, mountsOf(limits).table);
  if (isOnPoint && (await runsHelper(wanted, limits))) throw wouldTrigger(path);
  if (path !== wanted.target && found.is !== 'stale' && found.is !== 'idle')
    await refuseHidingOwnWay(wanted, path, limits);
  await checkNewMount(wanted, context);
  const mayBeBound = !context.dryRun && !('entry' in found);
  return { isBoundToAbsentDisk: mayBeBound && !!(await absentDeviceOf(path, limits)) };
}

function takesNewMount(wanted: Wanted, found: Found, { recovering }: StateContext): boolean {
  if (found.is === 'stale') return wanted.onStale === 'remount' && !wanted.removable;
  if (recovering) return false;
  if (found.is === 'idle') return mountsOnPlaceholder(wanted, found);
  return 'entry' in found ? wanted.replace && needsUnmount(wanted, found) : true;
}

/** Rejects as raced once the mount that `path` lies on is another, or has other options. */
function whileMountStays(path: string, limits: CallOptions): () => Promise<void> {
  const shown = (mount?: Mount): string => `${mount?.key} ${mount?.options} ${mount?.superOptions}`;
  const seen = mountsOf(limits).table.containing(path);
  return async () => {
    if (shown(await mountsOf(limits).one(path)) !== shown(seen))
      throw racedError(`${path} changed while fstab was being written`);
  };
}

// Whoever is writing fstab may take long, so a mount that has drifted does not wait for that.
async function observeLine(
  wanted: Wanted,
  path: string,
  found: Found,
  context: StateContext,
): Promise<NonNullable<Observed['fstab']>> {
  const live = found.is === 'present' ? found.entry : undefined;
  const waits = context.dryRun || context.done.length > 0 || !hasDrift(wanted, found);
  const meanwhile = whileMountStays(path, context.limits);
  const read: typeof tryReadFstab = waits
    ? (file, since, limits) => readFstab(file, since, limits, meanwhile)
    : tryReadFstab;
  try {
    return await observePersist(lineOf(wanted), path, live, context, read);
  } catch (error) {
    if (waits || !isBeingWritten(error)) throw error;
    return 'busy';
  }
}

async function observeRest(
  wanted: Wanted,
  looking: Found | Promise<Found>,
  context: StateContext,
): Promise<Observed> {
  let found = await looking;
  if (found.is === 'idle') found = await lookPastIdle(wanted, found, context);
  const path = pathOf(found, wanted);
  const { limits, recovering } = context;
  // What was found says nothing if the source was looked for underneath its mount.
  if (!recovering && found.is !== 'idle' && pathsUsedBy(wanted).length > 0)
    await holdSources(wanted, context);
  context.resolvedTo(path);
  const observed: Observed = { found };
  const isNew = takesNewMount(wanted, found, context);
  if (isNew) Object.assign(observed, await observeDisk(wanted, found, context));
  if (observed.waiting) return observed;
  if (isNew && context.done.length === 0)
    Object.assign(observed, await observeNewMount(wanted, path, found, context));
  if (recovering) return observed;
  if (wanted.persist) observed.fstab = await observeLine(wanted, path, found, context);
  if ('entry' in found && needsUnmount(wanted, found))
    observed.obstruction = await observeObstruction(wanted, found, context);
  if (found.is !== 'present') return observed;
  if (declaresNetdev(wanted)) found.lacksNetdev = await lacksNetdev(found.entry, limits);
  if (wanted.grow) found.growth = await measureGrowth(wanted, found.entry, context);
  return observed;
}

function observeAsDeclared(wanted: Wanted, context: StateContext): Observed | Promise<Observed> {
  const found = look(wanted, context);
  const asksMore =
    wanted.persist || wanted.grow || declaresNetdev(wanted) || pathsUsedBy(wanted).length > 0;
  if (asksMore || found instanceof Promise || found.is !== 'present' || needsUnmount(wanted, found))
    return observeRest(wanted, found, context);
  context.resolvedTo(found.entry.target);
  return { found };
}

async function observeWithImplied(declared: Wanted, context: StateContext): Promise<Observed> {
  const { limits, since } = context;
  if (context.recovering && declared.removable) {
    // The early pass only detaches, so a mount that is well need not be compared twice.
    const { mount } = await lookUpPoint(declared.target, limits, ['ENOENT'], since);
    if (!mount || !hasLostDevice(mount, since)) return { found: { is: 'unknown' } };
  }
  const wanted = declared.owner ? await withOwner(declared, context) : declared;
  return { ...(await observeAsDeclared(wanted, context)), wanted };
}

export function observe(wanted: Wanted, context: StateContext): Observed | Promise<Observed> {
  return (wanted.removable || wanted.owner ? observeWithImplied : observeAsDeclared)(
    wanted,
    context,
  );
}

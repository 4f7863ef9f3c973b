// One look at the place where a mount is declared.

import { HostStateError, racedError } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import { isWithin } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { lookUpPoint } from '../../host/at-path.js';
import { automountAt, idlePointOn, triggerOver } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { wouldTrigger } from '../../mount/missing.js';
import { MS } from '../../mount/words.js';
import { expectedMountId } from '../expected-mount.js';
import { observePersist, type PersistLook } from '../fstab/persist.js';
import { checkNewMount, holdSources, pathsUsedBy } from './check.js';
import { lookAtMount } from './compare.js';
import type { Found, Idle } from './found.js';
import { lookAtHelped, runsHelper } from './helped.js';
import { mountsOnPlaceholder, planMount } from './plan.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

export interface Look {
  found: Found;
  /** `later` if someone is writing it, and the mount must not wait for that. */
  fstab: PersistLook | 'later' | undefined;
}

// A bind outlives the automount that it was made from, and can be traced only to a mounted source.
async function triggerSource(wanted: Wanted, bind: Mount, context: StateContext): Promise<void> {
  const source = sourceOf(wanted);
  if (!isWithin(source, bind.target)) await triggerOver(source, Deadline.from(context.limits));
}

async function lookAtLive(wanted: Wanted, entry: Mount, context: StateContext): Promise<Found> {
  const helped = wanted.helpers && (await lookAtHelped(wanted, entry, context));
  if (helped) return helped;
  const found = await lookAtMount(wanted, entry, mountsOf(context.limits).table, context);
  // To see that a helper's mount holds, none has to run.
  const mayBeHelped = found.is === 'other' && !wanted.helpers;
  return (mayBeHelped && (await lookAtHelped(wanted, entry, context))) || found;
}

export async function look(
  wanted: Wanted,
  context: StateContext,
): Promise<{ path: string; found: Found }> {
  const { target } = wanted;
  const { limits, forecast } = context;
  // Its own early pass may have forecast the recovery that this pass is about to plan.
  const recovers = wanted.onStale === 'remount' && (await mountsOf(limits).all()).at(target);
  if (forecast.covers(target) && !recovers && !context.repairing)
    return { path: target, found: { is: 'unknown' } };

  // Only mountinfo shows this flag.
  if (optionsOf(wanted).flags & MS.MANDLOCK)
    await mountsOf(limits).all({ fresh: true, since: context.since });
  const { path, mount: entry } = await lookUpPoint(target, limits, ['ENOENT'], context.since);
  const { table } = mountsOf(limits);
  const placeholder = table.containing(path);
  if (placeholder && idlePointOn(placeholder, path) === path && wanted.fstype !== 'autofs') {
    if (context.recovering) return { path, found: { is: 'unknown' } };
    const { lookAtIdlePoint } = await import('../automount/idle.js');
    return { path, found: await lookAtIdlePoint(wanted, placeholder, path, context) };
  }
  if (entry) {
    if (optionsOf(wanted).bind) await triggerSource(wanted, entry, context);
    return { path: entry.target, found: await lookAtLive(wanted, entry, context) };
  }
  const point = await inspect(target, limits);
  const under = table.containing(point.path);
  // The table may have changed since it was asked.
  if (under?.target === point.path) throw racedError(`${target} has just been mounted on`);
  // A declared mount that came back meanwhile may go again, and leave us on what `under` names.
  const held = (await expectedMountId(point.path, context)) ?? under?.key;
  if (held !== under?.key) throw racedError(`the mount under ${target} has just changed`);
  return { path: point.path, found: { is: 'vacant', point, mountId: under?.key } };
}

function leadsToNewMount(wanted: Wanted, found: Found, { recovering }: StateContext): boolean {
  if (found.is === 'stale') return wanted.onStale === 'remount';
  if (recovering) return false;
  if (found.is === 'idle') return mountsOnPlaceholder(wanted, found);
  if (found.is !== 'present') return found.is !== 'other' || wanted.replace;
  return wanted.replace && found.differences.some(({ remountWith }) => remountWith === undefined);
}

/** Where its unit does not settle it, an idle point is triggered and the real mount is judged. */
async function lookPastIdle(wanted: Wanted, idle: Idle, context: StateContext): Promise<Found> {
  const { path } = idle;
  if (idle.mounts === 'other options') {
    // The old line may be one that can't be mounted.
    const line = { ...wanted, source: sourceOf(wanted) };
    const mayMount =
      wanted.persist && wanted.onDrift === 'mend' && !(await runsHelper(wanted, context.limits));
    if (mayMount && (await observePersist(line, path, undefined, context)).edit)
      return { ...idle, next: 'mount' };
    if (context.dryRun) return { ...idle, next: 'foresee' };
  } else if (idle.mounts !== 'unknown' || context.dryRun) {
    return idle;
  }
  // A keeper would undo each idle timeout. It looks again when someone else has triggered it.
  if (context.repairing) return idle;
  await triggerOver(path, Deadline.from(context.limits));
  const { found } = await look(wanted, context);
  if (found.is !== 'idle') return found;
  const message = `the automounter of ${idle.placeholder.target} mounts nothing at ${path}; see its map`;
  throw new HostStateError('ERR_NOT_MOUNTED', message, { path, retryable: true });
}

export async function observeMounted(wanted: Wanted, context: StateContext): Promise<Look> {
  const { path, found: first } = await look(wanted, context);
  const found = first.is === 'idle' ? await lookPastIdle(wanted, first, context) : first;
  // What was found says nothing if the source was looked for underneath its mount.
  if (!context.recovering && found.is !== 'idle' && pathsUsedBy(wanted).length > 0)
    await holdSources(wanted, context);
  context.resolvedTo(path);
  if (context.done.length === 0 && leadsToNewMount(wanted, found, context)) {
    const isOnPoint = found.is !== 'stale' && automountAt(path, mountsOf(context.limits).table);
    if (isOnPoint && (await runsHelper(wanted, context.limits))) throw wouldTrigger(path);
    await checkNewMount(wanted, context);
  }
  if (context.recovering || !wanted.persist) return { found, fstab: undefined };
  const line = { ...wanted, source: sourceOf(wanted) };
  const live = found.is === 'present' ? found.entry : undefined;
  const needsWork = (seen: Found): boolean => {
    const { done, forecast } = context;
    const planned = planMount(wanted, seen, {
      done,
      forecast,
      recovering: false,
      changed: () => false,
    });
    return 'steps' in planned && planned.steps.length > 0;
  };
  // Whoever is writing fstab may take long, and the mount is mended meanwhile.
  let goesFirst = false;
  const whileWaiting = async (): Promise<void> => {
    if (context.dryRun || context.done.length > 0) return;
    goesFirst = needsWork(found);
    if (goesFirst || needsWork((await look(wanted, context)).found)) {
      throw racedError(`${wanted.target} changed while fstab was being written`);
    }
  };
  const fstab = await observePersist(line, path, live, context, whileWaiting).catch((error) => {
    if (!goesFirst) throw error;
    return 'later' as const;
  });
  return { found, fstab };
}

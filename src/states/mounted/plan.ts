// From what a look found to the steps that give the declared mount. It asks nothing of the host.

import { type Holder, HostStateError } from '../../base/errors.js';
import type { Change, StateContext, Step } from '../../engine/state.js';
import type { Mount } from '../../host/table.js';
import { describeHolders } from '../../mount/holders.js';
import { mkdirMode } from '../../mount/mount-point.js';
import { redactSource } from '../../mount/secrets.js';
import { MS } from '../../mount/words.js';
import { notFound } from '../entry-errors.js';
import { describeChange, type MendStep, planMending, remountAsItIs } from './drift.js';
import type { Found, Idle } from './found.js';
import type { Present } from './present.js';
import { optionsOf, remountsAnyway, sourceOf, type Wanted } from './wanted.js';

/** Why a mount is replaced: it is another one, it has other options, or it has gone stale. */
export type Reason = 'other' | 'options' | 'stale';

interface Refusal {
  conflict: string;
  entry: Mount;
}

export type MountStep =
  | MendStep
  | (Step & { action: 'mount'; path: string; mountId: number | undefined; create: boolean })
  | (Step & { action: 'replace'; entry: Mount; reason: Reason })
  /** Only in a dry run. */
  | (Step & { action: 'foresee' })
  /** What is still left after a change, and may not be mended. */
  | (Step & Refusal & { action: 'refuse' });

type MountPlan = { steps: MountStep[]; warnings?: string[]; comment?: string } | Refusal;
type PlanInput = Pick<StateContext, 'done' | 'changed' | 'recovering' | 'forecast'>;

const NEEDS_REPLACE = 'That takes an unmount, which replace would allow';

export function conflictError(
  { conflict, entry }: Refusal,
  holders?: Holder[] & { complete: boolean },
): HostStateError {
  const error = new HostStateError('ERR_MOUNT_CONFLICT', conflict, { path: entry.target });
  if (!holders?.length) return error;
  return error.explain(`${conflict}. ${describeHolders(holders, holders.complete)}`, {
    holders: [...holders],
    holdersComplete: holders.complete,
  });
}

function mountStep(path: string, mountId?: number, create = false): MountPlan {
  const changes = [{ field: 'mounted', from: false, to: true }];
  return { steps: [{ action: 'mount', path, mountId, create, changes }] };
}

function replaceStep(entry: Mount, reason: Reason, ...changes: Change[]): MountPlan {
  return { steps: [{ action: 'replace', entry, reason, changes }] };
}

export function inPlace<S extends Step>(step: S): S {
  return { ...step, effects: { mountChanged: false } };
}

function planNew(wanted: Wanted, found: Found & { is: 'vacant' }, input: PlanInput): MountPlan {
  const { point, mountId } = found;
  const create = point.type === 'absent' && !input.forecast.supplies(wanted.target);
  const mayCreate = wanted.createTarget || mkdirMode(optionsOf(wanted)) !== undefined;
  if (create && !mayCreate) {
    const cure =
      'create it first, or set createTarget (mkmnt in an SLS file, X-mount.mkdir in fstab)';
    throw notFound(point.path, `can't mount on ${wanted.target}: it does not exist; ${cure}`);
  }
  const planned = mountStep(point.path, mountId, create);
  // systemd starts no automount on a mount point.
  const isForBoot = wanted.persist && optionsOf(wanted).userspace.includes('x-systemd.automount');
  const comment = 'it is mounted at once, and becomes an automount point at the next boot';
  return isForBoot ? { ...planned, comment } : planned;
}

function describeDeclared(wanted: Wanted): string {
  return `${redactSource(sourceOf(wanted))} (${optionsOf(wanted).bind ?? wanted.fstype})`;
}

function planOther(wanted: Wanted, { entry, image }: Found & { is: 'other' }): MountPlan {
  const { source, fstype, root } = entry;
  const from = `${redactSource(image ?? source)}${root === '/' ? '' : `[${root}]`} (${fstype})`;
  const to = describeDeclared(wanted);
  if (wanted.replace) return replaceStep(entry, 'other', { field: 'mounted', from, to });
  const conflict = `${wanted.target} has ${from} mounted where ${to} is declared. ${NEEDS_REPLACE}`;
  return { conflict, entry };
}

/** Whether the declared mount is to be made on an idle point, since that would not make it. */
export function mountsOnPlaceholder({ replace }: Wanted, idle: Idle): boolean {
  if (idle.mounts === 'other options') return idle.next === 'mount';
  return idle.mounts === 'nothing' || (idle.mounts === 'other' && replace);
}

// The placeholder is never unmounted, which would fail its unit. The declared mount goes on top.
function planIdle(wanted: Wanted, idle: Idle): MountPlan {
  const { path, placeholder } = idle;
  const comment = 'it is an idle automount point, and is mounted when it is used';
  const mountOver = (change: Change): MountStep[] => [
    { action: 'mount', path, mountId: placeholder.key, create: false, changes: [change] },
  ];
  switch (idle.mounts) {
    case 'declared':
      return { steps: [], comment, warnings: idle.warnings };
    case 'nothing':
      return mountStep(path, placeholder.key);
    case 'unknown': {
      const warning = `${path} is an idle automount point, and what it mounts can't be seen until it is used`;
      return { steps: [], comment, warnings: [warning] };
    }
    case 'other options': {
      const { change, next } = idle;
      if (next === 'mount') return { steps: mountOver(change) };
      const warning =
        `the automount at ${path} has the options ${change.from ?? 'defaults'} where ${change.to ?? 'defaults'} ` +
        "is declared; whether that differs can't be seen until it is mounted";
      const steps = next ? [inPlace<MountStep>({ action: 'foresee', changes: [change] })] : [];
      return { steps, comment, warnings: [warning] };
    }
    case 'other': {
      const [from, to] = [idle.other, describeDeclared(wanted)];
      const problem = `${path} is an automount point for ${from} where ${to} is declared`;
      if (wanted.replace) {
        const warning = `${problem}, and mounts that again after the next unmount; persist would change its line`;
        const steps = mountOver({ field: 'mounted', from, to });
        return { steps, warnings: wanted.persist ? [] : [warning] };
      }
      const cure = idle.isOutdated
        ? 'systemd has not read the last change of its line or unit: run `systemctl daemon-reload`, or set replace'
        : 'replace would allow mounting over it, and persist would change its line';
      return { conflict: `${problem}. ${cure}`, entry: placeholder };
    }
  }
}

function missingSubmounts({ entry, copies }: Present): string[] {
  const missing = copies.flatMap(({ original, copy }) => (copy ? [] : original.target));
  if (missing.length === 0) return [];
  const named = `${missing.slice(0, 5).join(', ')}${missing.length > 5 ? ' and more' : ''}`;
  return [
    `the rbind at ${entry.target} does not show what is mounted at ${named}; unmount it to have it bound anew`,
  ];
}

function planPresent(wanted: Wanted, present: Present, input: PlanInput): MountPlan {
  const { options } = wanted;
  const { entry } = present;
  const isFirstLook = input.done.length === 0;
  const isForced = isFirstLook && wanted.remountOn.some((trigger) => input.changed(trigger));
  if (!options)
    return { steps: isForced && remountsAnyway(wanted) ? [inPlace(remountAsItIs(entry))] : [] };
  // A trigger's remount is meant to bring new options, so it is not drift.
  const mayMend = wanted.onDrift === 'mend' || isForced;
  const mending = planMending(present, options, isForced);
  if ('conflict' in mending) return { ...mending, entry };

  const isInPlace = Array.isArray(mending);
  const changes = isInPlace ? mending.flatMap((step) => step.changes ?? []) : [mending.change];
  const [first] = changes;
  if (isInPlace && (mayMend || !first)) {
    return { steps: mending.map(inPlace), warnings: missingSubmounts(present) };
  }
  const anew = { field: 'mounted', from: true, to: 'anew' };
  if (mayMend && wanted.replace) return replaceStep(entry, 'options', anew, ...changes);
  const cause =
    present.readOnlyBy === 'loop' && !(options.flags & MS.RDONLY)
      ? ', as its loop device is read-only'
      : '';
  const conflict =
    mayMend && !isInPlace
      ? `${describeChange(entry, mending.obstacle)}, and a remount can't change that${cause}. ${NEEDS_REPLACE}`
      : `${changes.map((change) => `${describeChange(entry, change)} (${change.field})`).join('; ')}. It is left so, as onDrift is 'fail'`;
  if (isFirstLook) return { conflict, entry };
  return { steps: [{ action: 'refuse', conflict, entry, changes: [anew, ...changes] }] };
}

/** A conflict is returned. It throws for a stale mount, a damaged one and a missing mount point. */
export function planMount(wanted: Wanted, found: Found, input: PlanInput): MountPlan {
  if (found.is === 'stale' && wanted.onStale === 'remount') {
    return replaceStep(found.entry, 'stale', { field: 'mounted', from: 'stale', to: true });
  }
  if (input.recovering) return { steps: [] };
  switch (found.is) {
    case 'stale':
      throw found.error;
    case 'present':
      return planPresent(wanted, found, input);
    case 'idle':
      return planIdle(wanted, found);
    case 'vacant':
      return planNew(wanted, found, input);
    case 'unknown':
      return mountStep(wanted.target);
    case 'other':
      return planOther(wanted, found);
  }
}

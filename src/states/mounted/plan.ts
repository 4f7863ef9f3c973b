// From what was observed to the steps that give the declared mount. It asks nothing of the host.

import { HostStateError } from '../../base/errors.js';
import type { Change, Plan, StateContext, Step } from '../../engine/state.js';
import type { Entry } from '../../fs/entries.js';
import type { Mount } from '../../host/table.js';
import { describeHolders } from '../../mount/holders.js';
import { redactSource } from '../../mount/secrets.js';
import { MS } from '../../mount/words.js';
import { notFound } from '../entry-errors.js';
import { type FstabStep, planPersist } from '../fstab/persist.js';
import { describeChange, hasDrift, type MendStep, planMending, remountAsItIs } from './drift.js';
import type { Found, Idle, Observed, Present } from './found.js';
import { forNewMount } from './implied.js';
import { createsTarget, optionsOf, sourceOf, type Wanted } from './wanted.js';

interface Refusal {
  conflict: string;
  entry: Mount;
}

export interface NewMountStep extends Step {
  action: 'mount';
  path: string;
  mountId: number | undefined;
  /** The highest directory that has to be created for the mount point, or that itself. */
  create?: string | undefined;
  /** systemd must first be made to let go of the mount point, after these edits of fstab. */
  unbinds?: FstabStep[];
}

export interface ReplaceStep extends Step {
  action: 'replace';
  entry: Mount;
  /** It is another mount, it has other options, or it has gone stale. */
  reason: 'other' | 'options' | 'stale';
  /** The declared mount, which is already there underneath and so is not made again. */
  uncovers?: Mount | undefined;
}

type Action =
  | MendStep
  | NewMountStep
  | ReplaceStep
  | FstabStep
  | (Step & { action: 'netdev'; entry: Mount })
  | (Step & { action: 'detach'; entry: Mount })
  | (Step & { action: 'remove'; point: Entry })
  | (Step & { action: 'grow'; entry: Mount });

/** With `declared`, the step follows that: the declaration with what it implies on this host. */
export type MountedStep = Action & { declared?: Wanted };

type MountPlan = Plan<MountedStep> | Refusal;
type PlanInput = Pick<StateContext, 'done' | 'changed' | 'recovering' | 'forecast' | 'dryRun'>;

const NEEDS_REPLACE = 'That takes an unmount, which replace would allow';

function conflictError(
  { conflict, entry }: Refusal,
  { found, obstruction }: Observed,
  { done }: PlanInput,
): HostStateError {
  const path = entry.target;
  // With another mount of the filesystem in sight, that is the cause, and trying again won't help.
  if (found.is === 'present' && done.length > 0 && found.siblings.length === 0) {
    const message = `${path} still differs after the change: ${conflict}`;
    return new HostStateError('ERR_NOT_CONVERGED', message, { path, retryable: true });
  }
  const error = new HostStateError('ERR_MOUNT_CONFLICT', conflict, { path });
  const holders = obstruction?.holders;
  if (!holders?.length) return error;
  return error.explain(`${conflict}. ${describeHolders(holders, holders.complete)}`, {
    holders: [...holders],
    holdersComplete: holders.complete,
  });
}

function mountStep(path: string, mountId?: number, create?: string): MountPlan {
  const changes = [{ field: 'mounted', from: false, to: true }];
  return { steps: [{ action: 'mount', path, mountId, create, changes }] };
}

function replaceStep(entry: Mount, reason: ReplaceStep['reason'], ...changes: Change[]): MountPlan {
  return { steps: [{ action: 'replace', entry, reason, changes }] };
}

function inPlace<S extends Step>(step: S): S {
  return { ...step, effects: { mountChanged: false } };
}

function planNew(wanted: Wanted, found: Found & { is: 'vacant' }, input: PlanInput): MountPlan {
  const { point, mountId } = found;
  const create = point.type === 'absent' && !input.forecast.supplies(wanted.target);
  if (create && !createsTarget(wanted)) {
    const cure =
      'create it first, or set createTarget (mkmnt in an SLS file, X-mount.mkdir in fstab)';
    throw notFound(point.path, `can't mount on ${wanted.target}: it does not exist; ${cure}`);
  }
  const planned = mountStep(point.path, mountId, create ? point.missing : undefined);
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

// The placeholder is never unmounted, which would fail its unit. The declared mount goes on top.
function planIdle(wanted: Wanted, idle: Idle, { dryRun }: PlanInput): MountPlan {
  const { path, placeholder } = idle;
  const comment = 'it is an idle automount point, and is mounted when it is used';
  const mountOver = (change: Change): MountedStep[] => [
    { action: 'mount', path, mountId: placeholder.key, changes: [change] },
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
      const { change } = idle;
      if (idle.rewritesLine) return { steps: mountOver(change) };
      const warning =
        `the automount at ${path} has the options ${change.from ?? 'defaults'} where ${change.to ?? 'defaults'} ` +
        "is declared; whether that differs can't be seen until it is mounted";
      // A real run triggers the point, and judges the mount.
      return { steps: dryRun ? mountOver(change).map(inPlace) : [], comment, warnings: [warning] };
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

function missingSubmounts({ entry, copies }: Present): string[] | undefined {
  if (copies.every(({ copy }) => copy)) return undefined;
  const missing = copies.flatMap(({ original, copy }) => (copy ? [] : original.target));
  const named = `${missing.slice(0, 5).join(', ')}${missing.length > 5 ? ' and more' : ''}`;
  return [
    `the rbind at ${entry.target} does not show what is mounted at ${named}; unmount it to have it bound anew`,
  ];
}

function planPresent(wanted: Wanted, present: Present, input: PlanInput): MountPlan {
  const { options } = wanted;
  const { entry } = present;
  const isForced =
    input.done.length === 0 && wanted.remountOn.some((trigger) => input.changed(trigger));
  if (!isForced && !hasDrift(wanted, present))
    return { steps: [], warnings: missingSubmounts(present) };
  if (!options) return { steps: wanted.remountsUnmanaged ? [inPlace(remountAsItIs(entry))] : [] };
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
  return { conflict, entry };
}

/** A conflict is returned. It throws for a stale mount, a damaged one and a missing mount point. */
export function planMount(wanted: Wanted, found: Found, input: PlanInput): MountPlan {
  if (found.is === 'stale' && wanted.removable) {
    const changes = [{ field: 'mounted', from: 'stale', to: false }];
    return { steps: [{ action: 'detach', entry: found.entry, changes }], isPartial: true };
  }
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
      return planIdle(wanted, found, input);
    case 'vacant':
      return planNew(wanted, found, input);
    case 'unknown':
      return mountStep(wanted.target);
    case 'other':
      return planOther(wanted, found);
  }
}

/** What is left to do for a mount that stays, beside mending its options. */
function planExtras(
  wanted: Wanted,
  { entry, lacksNetdev, growth }: Present,
  input: PlanInput,
): Plan<MountedStep> {
  const steps: MountedStep[] = [];
  const marks = lacksNetdev && input.done.length === 0 && wanted.onDrift === 'mend';
  if (marks)
    steps.push({
      action: 'netdev',
      entry,
      changes: [{ field: 'options', from: null, to: '_netdev' }],
    });
  if (growth) {
    const changes = [{ field: 'sizeBytes', from: growth.fromBytes, to: growth.toBytes }];
    steps.push({ action: 'grow', entry, changes });
  }
  const warning = `utab has no _netdev for ${entry.target}, so systemd may unmount it after the network is down`;
  return { steps: steps.map(inPlace), warnings: lacksNetdev && !marks ? [warning] : [] };
}

function followedBy(first: Plan<MountedStep>, then: Plan<MountedStep>): Plan<MountedStep> {
  const warnings = [...(first.warnings ?? []), ...(then.warnings ?? [])];
  return { ...first, steps: [...first.steps, ...then.steps], warnings };
}

/** Adds the edits of fstab. They follow the mount, which proves the line, unless systemd would undo that. */
function withLine(
  planned: Plan<MountedStep>,
  { fstab, isBoundToAbsentDisk }: Observed,
): Plan<MountedStep> {
  if (fstab === 'busy') planned.isPartial = true;
  const line = typeof fstab === 'object' ? planPersist(fstab) : { steps: [] };
  const [first] = planned.steps;
  if (first?.action === 'mount' && isBoundToAbsentDisk) {
    first.unbinds =
      typeof fstab === 'object' && fstab.path === '/etc/fstab' ? line.steps.splice(0) : [];
    first.changes = [first, ...first.unbinds].flatMap(({ changes }) => changes ?? []);
  }
  return followedBy(planned, { ...line, steps: line.steps.map(inPlace) });
}

function planWithDisk(wanted: Wanted, observed: Observed, input: PlanInput): Plan<MountedStep> {
  const { found, obstruction } = observed;
  let planned = planMount(wanted, found, input);
  if ('conflict' in planned) throw conflictError(planned, observed, input);
  const [first] = planned.steps;
  if (first?.action === 'replace') {
    if (obstruction?.refusal) throw obstruction.refusal;
    first.uncovers = obstruction?.hidden;
  }
  if (first?.action === 'mount' || first?.action === 'replace') {
    // Only once it is on top can a mount be measured, or one that was hidden be compared.
    planned.isPartial = input.done.length === 0 && (wanted.grow || !!obstruction?.hidden);
  } else if (found.is === 'present' && (found.lacksNetdev || found.growth)) {
    planned = followedBy(planned, planExtras(wanted, found, input));
  }
  return observed.fstab || observed.isBoundToAbsentDisk ? withLine(planned, observed) : planned;
}

export function plan(declared: Wanted, observed: Observed, input: PlanInput): Plan<MountedStep> {
  const { wanted = declared, waiting, device } = observed;
  if (waiting) {
    const { reason, point } = waiting;
    const changes = [{ field: 'exists', from: true, to: false }];
    const steps: MountedStep[] = point ? [{ action: 'remove', point, changes }] : [];
    return { steps, comment: reason, isWaiting: true };
  }
  const planned = planWithDisk(wanted, observed, input);
  for (const step of planned.steps) {
    const mounts = step.action === 'mount' || step.action === 'replace';
    step.declared = mounts ? forNewMount(wanted, device) : wanted;
  }
  return planned;
}

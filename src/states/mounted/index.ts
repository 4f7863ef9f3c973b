import { racedError } from '../../base/errors.js';
import type { Growth } from '../../block/grow.js';
import type { Plan, State, StateContext, Step, WatchContext } from '../../engine/state.js';
import { setAttributes } from '../../fs/entries.js';
import { isAutomount } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { type Holders, holdersWithin } from '../../mount/holders.js';
import { redactSource, redactWords } from '../../mount/secrets.js';
import { setMountFlags, setPropagation } from '../../mount/syscalls.js';
import { defineState } from '../define.js';
import { editUnlessDone, mountOnceUnbound, tieMountToLine } from '../fstab/bound-unit.js';
import { type FstabStep, meaningOfOptions, planPersist } from '../fstab/persist.js';
import { ownershipClaims } from '../ownership.js';
import {
  type Disarm,
  watchAll,
  watchDevices,
  watchEntry,
  watchFstab,
  watchMountsOver,
} from '../watching/index.js';
import { holdsAsAlike, rememberIfMatch } from './alike.js';
import { pathsUsedBy } from './check.js';
import { rootOwnership } from './compare.js';
import { createAndMount, mountAsWanted } from './create.js';
import { type GrowStep, grow, measureGrowth, planGrowth } from './grow.js';
import { declaresNetdev, lackOfNetdev, markNetdev, type NetdevStep } from './netdev.js';
import { type Look, look, observeMounted } from './observe.js';
import { conflictError, inPlace, type MountStep, planMount } from './plan.js';
import { remountAsWanted } from './remount.js';
import { checkReplace, replaceMount } from './replace.js';
import { type MountedFields, validateWanted, type Wanted, wantedFields } from './wanted.js';
import { warnOfWritableCopies } from './warnings.js';

type MountedStep =
  MountStep | FstabStep | NetdevStep | GrowStep | (Step & { action: 'wait for fstab' });

interface Observed extends Look {
  /** Who would keep the mount that is in the way from being unmounted. */
  holders?: Holders | undefined;
  netdev?: NetdevStep | undefined;
  growth?: Growth | undefined;
}

function plan(
  wanted: Wanted,
  observed: Observed | 'holds',
  context: StateContext,
): Plan<MountedStep> {
  if (observed === 'holds') return { steps: [] };
  const { found, fstab, holders, netdev } = observed;
  const mending = planMount(wanted, found, context);
  if ('conflict' in mending) throw conflictError(mending, holders);
  // A new mount gets its own line in utab.
  const marks = netdev && mending.steps[0]?.action !== 'replace';
  const more = [
    ...(marks ? [netdev] : []),
    ...(wanted.grow ? planGrowth(mending.steps, observed.growth) : []),
  ];
  const planned =
    more.length > 0 ? { ...mending, steps: [...mending.steps, ...more.map(inPlace)] } : mending;
  if (!fstab) return planned;
  const edits: MountedStep[] =
    fstab === 'later' ? [{ action: 'wait for fstab' }] : planPersist(fstab, context);
  const steps = [...planned.steps, ...edits.map(inPlace)];
  return { ...planned, steps: fstab === 'later' ? steps : tieMountToLine(steps, fstab) };
}

function observe(wanted: Wanted, context: StateContext): 'holds' | Promise<Observed> {
  if (declaresNetdev(wanted) || !holdsAsAlike(wanted, context))
    return observeFully(wanted, context);
  context.resolvedTo(wanted.target);
  return 'holds';
}

// A plan is pure, so what its refusals and its replacements need to know is looked up here.
async function observeFully(wanted: Wanted, context: StateContext): Promise<Observed> {
  const seen: Observed = await observeMounted(wanted, context);
  const { found } = seen;
  if (found.is === 'present') {
    if (declaresNetdev(wanted)) seen.netdev = await lackOfNetdev(wanted, found.entry, context);
    if (wanted.grow && !context.recovering)
      seen.growth = await measureGrowth(wanted, found.entry, context);
  }
  rememberIfMatch(wanted, found, context);
  const mayNeedUnmount =
    found.is === 'other' || (found.is === 'present' && found.differences.length > 0);
  if (!mayNeedUnmount || context.recovering) return seen;
  const planned = planMount(wanted, found, context);
  if ('conflict' in planned) {
    if (wanted.replace) return seen;
    const holders = await holdersWithin(found.entry.target, context.limits).catch(() => undefined);
    return { ...seen, holders };
  }
  const [step] = planned.steps;
  if (context.dryRun && step?.action === 'replace') {
    await checkReplace(wanted, step.entry, step.reason, context);
  }
  return seen;
}

async function replace(
  wanted: Wanted,
  step: MountStep & { action: 'replace' },
  context: StateContext,
): Promise<void> {
  const { entry } = step;
  const below = mountsOf(context.limits).table.parentOf(entry);
  const wasStacked = below?.target === entry.target && !isAutomount(below);
  await replaceMount(wanted, entry, step.reason, context);
  if (!wasStacked) return;
  // A declared mount that was uncovered may have other options.
  const planned = planMount(wanted, (await look(wanted, context)).found, context);
  for (const more of 'steps' in planned ? planned.steps : []) {
    if (more.effects?.mountChanged !== false) return;
    await act(wanted, more, context);
    step.changes?.push(...(more.changes ?? []));
  }
}

async function act(wanted: Wanted, step: MountedStep, context: StateContext): Promise<void> {
  const { limits } = context;
  switch (step.action) {
    case 'mount':
      return mountOnceUnbound(step, context, () =>
        (step.create ? createAndMount : mountAsWanted)(wanted, step.path, step.mountId, context),
      );
    case 'replace':
      return replace(wanted, step, context);
    case 'wait for fstab':
      throw racedError(
        `the line for ${wanted.target} was not written, as someone is writing fstab`,
      );
    case 'netdev':
      return markNetdev(step, context);
    case 'foresee':
      return;
    case 'refuse':
      throw conflictError(step);
    case 'flags':
      await setMountFlags(step.entry, step.flags, limits);
      return warnOfWritableCopies(step.entry, step.flags, context);
    case 'grow':
      return grow(wanted, step, context);
    case 'superblock':
      return remountAsWanted(wanted, step, context);
    case 'propagation':
      return setPropagation(step.entry, step.to, limits);
    case 'root':
      return setAttributes(step.root, step.attributes, limits);
    case 'fstab':
      return editUnlessDone(step, context);
  }
}

function watch(wanted: Wanted, context: WatchContext): Promise<Disarm> {
  const { target, fstype, options, persist } = wanted;
  const hasManagedRoot = fstype === 'tmpfs' && options && rootOwnership(options.data);
  return watchAll(
    watchMountsOver(target, context),
    !!hasManagedRoot && watchEntry(target, context, 'directory'),
    persist && watchFstab(wanted.fstab, context),
    wanted.grow && watchDevices(context, 'RESIZE=1'),
  );
}

function claims({ source, fstype, options }: Wanted): Record<string, string | boolean | undefined> {
  const root = fstype === 'tmpfs' && options && rootOwnership(options.data);
  return {
    exists: true,
    mounted: true,
    ...(source !== undefined && {
      [`mounted from ${redactSource(source)}`]: true,
      source: redactSource(source),
    }),
    fstype: fstype === 'auto' || options?.bind ? undefined : fstype,
    options: options && meaningOfOptions(redactWords(options.words), fstype),
    ...(root && ownershipClaims(root)),
  };
}

/** Declares a mount with this source and these options. One that matches is never touched. */
export const mounted: (fields: MountedFields) => State = defineState<
  Wanted,
  Observed | 'holds',
  MountedStep,
  MountedFields
>({
  kind: 'mounted',
  fields: wantedFields,
  validate: validateWanted,
  name: ({ target }) => target,
  place: (wanted) => ({ path: wanted.target, role: 'mount', uses: pathsUsedBy(wanted) }),
  claims,
  triggers: ({ remountOn }) => remountOn,
  recovers: ({ onStale }) => onStale === 'remount',
  observe,
  plan,
  act,
  watch,
});

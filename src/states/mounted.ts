import {
  type Change,
  defineState,
  type State,
  type StateContext,
  type Step,
  type WatchContext,
} from '../engine/state.js';
import { HostStateError, hasCode } from '../errors.js';
import { setAttributes } from '../fs/entries.js';
import { describeHolders, findHolders } from '../mount/holders.js';
import type { MountEntry } from '../mount/mountinfo.js';
import { reconfigure } from '../mount/remount.js';
import { redactSource, redactWords } from '../mount/secrets.js';
import { setMountFlags, setPropagation } from '../mount/syscalls.js';
import { loopImageOf } from '../mount/volumes.js';
import { notFound } from './entry-errors.js';
import { pathsUsedBy } from './mount/check.js';
import { createAndMount, mountAsWanted } from './mount/create.js';
import { describeChange, type MendStep, planMending } from './mount/drift.js';
import { recordMount } from './mount/history.js';
import {
  type Found,
  type Observed,
  observeMounted,
  type Present,
  rootOwnership,
} from './mount/observe.js';
import { actOnFstab, type FstabStep, meaningOfOptions, planPersist } from './mount/persist.js';
import { checkRemovable, type Reason, replaceMount } from './mount/replace.js';
import {
  type MountedFields,
  optionsOf,
  sourceOf,
  validateWanted,
  type Wanted,
  wantedFields,
} from './mount/wanted.js';
import { ownershipClaims } from './ownership.js';
import { type Disarm, watchAll, watchEntry, watchFstab, watchMountsOver } from './watching.js';

type MountedStep =
  | MendStep
  | FstabStep
  | (Step & { action: 'mount'; path: string; mountId: number | undefined; create: boolean })
  | (Step & { action: 'replace'; entry: MountEntry; reason: Reason });

const NEW_MOUNT: Change = { field: 'mounted', from: false, to: true };

function describeLive({ source, device, fstype, root }: MountEntry): string {
  return `${redactSource(loopImageOf(device)?.path ?? source)}${root === '/' ? '' : `[${root}]`} (${fstype})`;
}

function describeWanted(wanted: Wanted): string {
  return `${redactSource(sourceOf(wanted))} (${optionsOf(wanted).bind ?? wanted.fstype})`;
}

function conflict({ target }: MountEntry, problem: string): HostStateError {
  const message = `${problem}. That takes an unmount, which replace would allow`;
  return new HostStateError('ERR_MOUNT_CONFLICT', message, { path: target });
}

function planNew(
  wanted: Wanted,
  found: Found & { is: 'vacant' },
  context: StateContext,
): MountedStep {
  const { point, mountId } = found;
  const create = point.type === 'absent' && !context.forecast.supplies(wanted.target);
  const mayCreate =
    wanted.createTarget ||
    optionsOf(wanted).userspace.some((word) => /^x-mount\.mkdir/i.test(word));
  if (create && !mayCreate) {
    const cure = 'create it first, or set createTarget (mkmnt in an SLS file)';
    throw notFound(point.path, `can't mount on ${wanted.target}: it does not exist; ${cure}`);
  }
  return { action: 'mount', path: point.path, mountId, create, changes: [{ ...NEW_MOUNT }] };
}

function planPresent(wanted: Wanted, present: Present, context: StateContext): MountedStep[] {
  if (!wanted.options) return [];
  const { entry } = present;
  const isFirstLook = context.done.length === 0;
  const isForced = isFirstLook && wanted.remountOn.some((trigger) => context.changed(trigger));
  const mending = planMending(present, wanted.options, isForced);
  if (Array.isArray(mending)) return mending;
  if (!wanted.replace && isFirstLook) {
    throw conflict(
      entry,
      `${describeChange(entry, mending.obstacle)}, and a remount can't change that`,
    );
  }
  const changes = [{ field: 'mounted', from: true, to: 'anew' }, mending.change];
  return [{ action: 'replace', entry, reason: 'options', changes }];
}

function planMount(wanted: Wanted, found: Found, context: StateContext): MountedStep[] {
  if (found.is === 'stale' && wanted.onStale === 'remount') {
    const changes = [{ field: 'mounted', from: 'stale', to: true }];
    return [{ action: 'replace', entry: found.entry, reason: 'stale', changes }];
  }
  if (context.recovering) return [];
  switch (found.is) {
    case 'stale':
      throw found.error;
    case 'present':
      return planPresent(wanted, found, context);
    case 'vacant':
      return [planNew(wanted, found, context)];
    case 'unknown':
      return [
        {
          action: 'mount',
          path: wanted.target,
          mountId: undefined,
          create: false,
          changes: [{ ...NEW_MOUNT }],
        },
      ];
    case 'other': {
      const [from, to] = [describeLive(found.entry), describeWanted(wanted)];
      if (!wanted.replace)
        throw conflict(found.entry, `${wanted.target} has ${from} mounted where ${to} is declared`);
      return [
        {
          action: 'replace',
          entry: found.entry,
          reason: 'other',
          changes: [{ field: 'mounted', from, to }],
        },
      ];
    }
  }
}

function plan(wanted: Wanted, { found, fstab }: Observed, context: StateContext): MountedStep[] {
  const steps = planMount(wanted, found, context);
  return fstab
    ? [...steps, ...planPersist({ ...wanted, source: sourceOf(wanted) }, fstab, context)]
    : steps;
}

// A plan is pure, so what its refusals and its replacements need to know is looked up here.
async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const observed = await observeMounted(wanted, context);
  const { found } = observed;
  const mayNeedUnmount =
    found.is === 'other' || (found.is === 'present' && found.differences.length > 0);
  if (!mayNeedUnmount || context.recovering) return observed;
  try {
    const replaces = planMount(wanted, found, context).some(({ action }) => action === 'replace');
    if (replaces && context.dryRun) await checkRemovable(found.entry, context);
  } catch (error) {
    if (wanted.replace || !hasCode(error, 'ERR_MOUNT_CONFLICT')) throw error;
    const holders = await findHolders(found.entry.target, context.limits).catch(() => undefined);
    if (!holders?.length) throw error;
    const details = { path: error.path, holders: [...holders], holdersComplete: holders.complete };
    throw new HostStateError(
      error.code,
      `${error.message}. ${describeHolders(holders, holders.complete)}`,
      details,
    );
  }
  return observed;
}

async function act(wanted: Wanted, step: MountedStep, context: StateContext): Promise<void> {
  const { limits } = context;
  switch (step.action) {
    case 'mount':
      return (step.create ? createAndMount : mountAsWanted)(
        wanted,
        step.path,
        step.mountId,
        context,
      );
    case 'replace':
      return replaceMount(wanted, step.entry, step.reason, context);
    case 'flags':
      return setMountFlags(step.entry, step.flags, limits);
    case 'superblock':
      await reconfigure(step.entry, step, limits);
      return recordMount(step.entry.target, step.allData, context, {
        before: step.entry,
        earlier: step.history,
      });
    case 'propagation':
      return setPropagation(step.entry, step.to, limits);
    case 'root':
      return setAttributes(step.root, step.attributes, limits);
    case 'fstab':
      return actOnFstab(step, context);
  }
}

function watch(wanted: Wanted, context: WatchContext): Promise<Disarm> {
  const { target, fstype, options, persist } = wanted;
  const hasManagedRoot = fstype === 'tmpfs' && options && rootOwnership(options.data);
  return watchAll(
    hasManagedRoot ? watchEntry(target, context, 'directory') : watchMountsOver(target, context),
    persist && watchFstab(wanted.fstab, context),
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

/** A mount that is there, with these options. One that matches is never touched, however busy. */
export const mounted: (fields: MountedFields) => State = defineState<
  Wanted,
  Observed,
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

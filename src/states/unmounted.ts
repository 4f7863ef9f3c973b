import {
  type CommonFields,
  defineState,
  type Plan,
  type State,
  type StateContext,
  type Step,
} from '../engine/state.js';
import { ignoring } from '../errors.js';
import { absolutePath, boolean, invalidField, optional, text, withDefault } from '../fields.js';
import { realPath } from '../fs/at-path.js';
import { inspect, isEmptyDirectory, removeEntry } from '../fs/entries.js';
import type { CallOptions } from '../limits.js';
import { bindOrigin, comesFrom } from '../mount/identity.js';
import type { MountEntry } from '../mount/mountinfo.js';
import { NO_OPTIONS } from '../mount/options.js';
import { redactSource } from '../mount/secrets.js';
import { sharedMountTable } from '../mount/table.js';
import { refuseRoot, type UnmountMode, unmountEntry, unmountModeFields } from '../mount/unmount.js';
import { cleanPath, parentOf } from '../paths.js';
import { forgetMount } from './mount/history.js';
import {
  actOnFstab,
  type FstabLook,
  type FstabStep,
  observeFstab,
  planForget,
} from './mount/persist.js';
import { watchAll, watchEntry, watchFstab, watchMountsOver } from './watching.js';

/** The fields of `unmounted`. */
export interface UnmountedFields extends UnmountMode, CommonFields {
  target: string;
  /** Unmount only a mount of this source, and remove only its fstab line. */
  source?: string | undefined;
  /** Remove its fstab line too, once it is unmounted. */
  persist?: boolean | undefined;
  /** Remove the mount point, if it is empty. */
  removeTarget?: boolean | undefined;
  /** The file that `persist` edits, if not the run's. */
  fstab?: string | undefined;
}

interface Wanted extends UnmountMode {
  target: string;
  source: string | undefined;
  persist: boolean;
  removeTarget: boolean;
  fstab: string | undefined;
}

type Point = 'absent' | 'occupied' | 'file' | 'directory';

interface Observed {
  path: string;
  /** The visible mount, and whether it is the one to go. */
  entry?: MountEntry | undefined;
  goes?: boolean | undefined;
  point?: Point | undefined;
  fstab?: FstabLook | undefined;
}

type UnmountedStep = FstabStep | (Step & { action: 'unmount' | 'remove'; path: string });

async function isMeant(
  entry: MountEntry,
  { source }: Wanted,
  limits: CallOptions,
): Promise<boolean> {
  if (source === undefined || (await comesFrom(entry, source, NO_OPTIONS, limits))) return true;
  return (
    source.startsWith('/') && (await bindOrigin(entry, cleanPath(source), limits)) !== undefined
  );
}

async function lookAtPoint(path: string, limits: CallOptions): Promise<Point> {
  const point = await inspect(path, limits);
  if (point.type === 'absent') return 'absent';
  if (point.type === 'file' && point.size === 0) return 'file';
  return point.type === 'directory' && (await isEmptyDirectory(path, limits))
    ? 'directory'
    : 'occupied';
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { limits, forecast } = context;
  const observed: Observed = { path: wanted.target };
  if (!forecast.covers(parentOf(wanted.target))) {
    observed.path =
      (await realPath(wanted.target, limits).catch(ignoring('ENOENT', 'ENOTDIR'))) ?? wanted.target;
    context.resolvedTo(observed.path);
    observed.entry = (await sharedMountTable(context.since)).at(observed.path);
    observed.goes = observed.entry && (await isMeant(observed.entry, wanted, limits));
    if (wanted.removeTarget && !observed.entry)
      observed.point = await lookAtPoint(observed.path, limits);
  }
  if (wanted.persist) observed.fstab = await observeFstab(wanted, observed.path, context);
  return observed;
}

function plan(wanted: Wanted, { path, entry, goes, point, fstab }: Observed): Plan<UnmountedStep> {
  const steps: UnmountedStep[] = [];
  if (goes) {
    refuseRoot(path);
    steps.push({ action: 'unmount', path, changes: [{ field: 'mounted', from: true, to: false }] });
  }
  if (fstab) steps.push(...planForget(wanted.source, fstab));
  if (wanted.removeTarget && (goes || point === 'file' || point === 'directory')) {
    steps.push({ action: 'remove', path, changes: [{ field: 'exists', from: true, to: false }] });
  }
  return {
    steps,
    comment:
      entry && !goes
        ? `what is mounted there comes from ${redactSource(entry.source)}, and stays`
        : '',
    warnings: point === 'occupied' ? [`${path} is not empty, so it was not removed`] : [],
  };
}

async function act(wanted: Wanted, step: UnmountedStep, context: StateContext): Promise<void> {
  const { limits } = context;
  if (step.action === 'fstab') return actOnFstab(step, context);
  if (step.action === 'remove') {
    // What the mount was hiding shows only now.
    const point = (await sharedMountTable()).at(step.path)
      ? 'occupied'
      : await lookAtPoint(step.path, limits);
    if (point === 'file' || point === 'directory') await removeEntry(step.path, point, limits);
    else step.changes = [];
    return;
  }
  // Mounts may be stacked.
  for (;;) {
    const entry = (await sharedMountTable()).at(step.path);
    if (!entry || !(await isMeant(entry, wanted, limits))) return;
    await unmountEntry(entry, wanted, limits);
    await forgetMount(entry, context);
  }
}

/** Nothing is mounted at `target`. A busy mount fails with EBUSY and its holders, and stays. */
export const unmounted: (fields: UnmountedFields) => State = defineState<
  Wanted,
  Observed,
  UnmountedStep,
  UnmountedFields
>({
  kind: 'unmounted',
  fields: {
    target: absolutePath,
    source: optional(text),
    persist: withDefault(boolean, false),
    ...unmountModeFields,
    removeTarget: withDefault(boolean, false),
    fstab: optional(absolutePath),
  },
  validate({ target }) {
    if (target === '/') throw invalidField('target', "can't be /, which is never unmounted");
  },
  name: ({ target }) => target,
  place: ({ target }) => ({ path: target, role: 'unmount' }),
  claims: ({ source, removeTarget }) => ({
    [source === undefined ? 'mounted' : `mounted from ${redactSource(source)}`]: false,
    exists: removeTarget ? false : undefined,
  }),
  observe,
  plan,
  act,
  watch: ({ target, removeTarget, persist, fstab }, context) =>
    watchAll(
      removeTarget ? watchEntry(target, context, 'directory') : watchMountsOver(target, context),
      persist && watchFstab(fstab, context),
    ),
});

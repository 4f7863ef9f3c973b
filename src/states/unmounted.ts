import { HostStateError, ignoring, isRaced, racedError } from '../base/errors.js';
import {
  absolutePath,
  boolean,
  invalidField,
  optional,
  text,
  withDefault,
} from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { cleanPath, parentOf } from '../base/paths.js';
import type { CommonFields, Plan, State, StateContext, Step } from '../engine/state.js';
import { type Entry, inspect, isEmptyDirectory } from '../fs/entries.js';
import { lookUpPoint } from '../host/at-path.js';
import { automountAt, idlePointOver, isAutomount } from '../host/automounts.js';
import { mountsOf } from '../host/host.js';
import type { Mount } from '../host/table.js';
import { bindOrigin, comesFrom, placeIn } from '../mount/identity.js';
import { askWhereItLingers } from '../mount/lingering.js';
import { NO_OPTIONS } from '../mount/options.js';
import { redactSource } from '../mount/secrets.js';
import {
  refuseBusyTree,
  refuseRoot,
  type UnmountMode,
  unmountModeFields,
  whyNotForDevice,
} from '../mount/unmount.js';
import type { AutomountUnit } from './automount/unit.js';
import { defineState } from './define.js';
import {
  actOnFstab,
  type FstabLook,
  type FstabStep,
  observeFstab,
  planForget,
} from './fstab/persist.js';
import { checkRemoval, remove } from './guard/index.js';
import { forgetHelped, readHelped } from './mounted/helped.js';
import { forgetMount } from './mounted/history.js';
import { takeOff } from './mounted/take-off.js';
import { watchAll, watchEntry, watchFstab, watchMountsOver } from './watching/index.js';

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

/** An entry, if it is empty and so can be removed. */
type Point = 'absent' | 'occupied' | Entry;

interface Automount {
  placeholder: Mount;
  unit: AutomountUnit | undefined;
}

interface Observed {
  path: string;
  /** The visible mount, and whether it is the one to go. */
  entry?: Mount | undefined;
  goes?: boolean | undefined;
  point?: Point | undefined;
  /** The automount point there, idle or not, and its unit if it has one. */
  automount?: Automount | undefined;
  fstab?: FstabLook | undefined;
}

type UnmountStep = Step & { action: 'unmount'; entry: Mount; outcome: { error?: unknown } };

type UnmountedStep =
  | FstabStep
  | UnmountStep
  // A step that fails reports no change, so one that has got part way leaves its failure to this one.
  | (Step & { action: 'finish'; outcome: UnmountStep['outcome'] })
  | (Step & { action: 'stop automount'; placeholder: Mount; unit: AutomountUnit })
  | (Step & { action: 'remove'; path: string });

async function isMeant(entry: Mount, { source }: Wanted, context: StateContext): Promise<boolean> {
  const { limits } = context;
  if (source === undefined || (await comesFrom(entry, source, NO_OPTIONS, limits))) return true;
  if ((await readHelped(entry, context))?.source === redactSource(source)) return true;
  if (!source.startsWith('/')) return false;
  // A bind still has the name of a source that was deleted.
  const under = mountsOf(limits).table.containing(cleanPath(source));
  if (
    under?.device === entry.device &&
    entry.root === `${placeIn(under, cleanPath(source))}//deleted`
  )
    return true;
  return (await bindOrigin(entry, cleanPath(source), limits)) !== undefined;
}

async function lookAtPoint(path: string, limits: CallOptions): Promise<Point> {
  const point = await inspect(path, limits);
  if (point.type === 'absent') return 'absent';
  const isEmpty =
    point.type === 'directory'
      ? await isEmptyDirectory(path, limits).catch(ignoring('ENOENT'))
      : point.type === 'file' && point.size === 0;
  return isEmpty === undefined ? 'absent' : isEmpty ? point : 'occupied';
}

const automountUnits = (): Promise<typeof import('./automount/unit.js')> =>
  import('./automount/unit.js');

async function lookAtAutomount(placeholder: Mount, context: StateContext): Promise<Automount> {
  return {
    placeholder,
    unit: await (await automountUnits()).readAutomountUnit(placeholder, context),
  };
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { limits, forecast } = context;
  const observed: Observed = { path: wanted.target };
  const table = await mountsOf(limits).all();
  // Nothing is mounted below an idle automount point, and looking would trigger it.
  const isBelowIdle = !wanted.removeTarget && idlePointOver(parentOf(wanted.target), table);
  if (!forecast.covers(parentOf(wanted.target)) && !isBelowIdle) {
    const found = await lookUpPoint(wanted.target, limits, ['ENOENT', 'ENOTDIR'], context.since);
    observed.path = found.path;
    observed.entry = isAutomount(found.mount) ? undefined : found.mount;
    context.resolvedTo(observed.path);
    const placeholder = automountAt(found.path, table);
    if (placeholder) observed.automount = await lookAtAutomount(placeholder, context);
    const mistaken = !found.mount && (await whyNotForDevice(found.path, limits));
    if (mistaken)
      throw new HostStateError('ERR_MOUNT_CONFLICT', mistaken.message, {
        path: found.path,
        holders: mistaken.holders,
      });
    observed.goes = observed.entry && (await isMeant(observed.entry, wanted, context));
    if (wanted.removeTarget && !observed.entry && !placeholder)
      observed.point = await lookAtPoint(observed.path, limits);
    if (context.dryRun && typeof observed.point === 'object')
      await checkRemoval(observed.point, context);
  }
  if (wanted.persist) observed.fstab = await observeFstab(wanted, observed.path, context);
  return observed;
}

function staysAutomount(wanted: Wanted, path: string, unit: AutomountUnit | undefined): string {
  const stays = wanted.removeTarget ? 'was not removed, and ' : '';
  const cure = unit?.fstab
    ? '; persist would end that'
    : unit
      ? `; stopping ${unit.name} would end that`
      : '';
  return `${path} is an automount point, so it ${stays}is mounted again when it is used${cure}`;
}

function plan(wanted: Wanted, observed: Observed): Plan<UnmountedStep> {
  const { path, entry, goes, point, automount, fstab } = observed;
  const steps: UnmountedStep[] = [];
  if (entry && goes) {
    refuseRoot(path);
    const outcome = {};
    steps.push(
      { action: 'unmount', entry, outcome, changes: [{ field: 'mounted', from: true, to: false }] },
      { action: 'finish', outcome, changes: [] },
    );
  }
  const edits = fstab ? planForget(wanted.source, fstab) : [];
  const warnings = point === 'occupied' ? [`${path} is not empty, so it was not removed`] : [];
  const isEmptied = !entry || goes;
  // Without its line, the unit would fail at the next use of the point.
  const unit = automount?.unit;
  const stops =
    isEmptied && unit && (!unit.isDefined || (edits.length > 0 && unit.fstab === fstab?.path));
  if (stops) {
    const changes = [{ field: 'automount', from: true, to: false }];
    steps.push({ action: 'stop automount', placeholder: automount.placeholder, unit, changes });
  } else if (automount && isEmptied) {
    warnings.push(staysAutomount(wanted, path, unit));
  }
  steps.push(...edits);
  if (wanted.removeTarget && (automount ? stops : goes || typeof point === 'object')) {
    steps.push({ action: 'remove', path, changes: [{ field: 'exists', from: true, to: false }] });
  }
  return {
    steps: steps.map((step) => ({
      ...step,
      effects: { mountChanged: step.action === 'unmount' || step.action === 'stop automount' },
    })),
    comment:
      entry && !goes
        ? `what is mounted there comes from ${redactSource(entry.source)}${entry.root === '/' ? '' : `[${entry.root}]`}, and stays`
        : '',
    warnings,
  };
}

async function removePoint(step: Step & { path: string }, context: StateContext): Promise<void> {
  const { limits } = context;
  const { path } = step;
  const under = (await mountsOf(limits).all()).containing(path);
  // What the mount was hiding shows only now.
  const point = under?.target === path ? 'occupied' : await lookAtPoint(path, limits);
  if (typeof point !== 'object') {
    if (context.done.length === 0) throw racedError(`${path} has changed since it was looked at`);
    step.changes = [];
    return;
  }
  await remove(point, context, { mountId: under?.key });
}

// systemd detaches whatever is on a point that it stops, busy or not.
async function stopAutomount(
  { placeholder, unit }: Automount,
  context: StateContext,
): Promise<void> {
  const { target } = placeholder;
  if ((await mountsOf(context.limits).all()).childrenOf(placeholder).length > 0)
    throw racedError(`the automount at ${target} has just been triggered`, { path: target });
  if (unit) await (await automountUnits()).stopAutomount(placeholder, unit, context);
}

/** The points below a mount go with it, and their units would fail unless they are stopped. */
async function stopAutomountsBelow(
  top: Mount,
  mode: UnmountMode,
  context: StateContext,
): Promise<void> {
  const { limits } = context;
  const table = await mountsOf(limits).all();
  for (const placeholder of table.descendantsOf(top).filter(isAutomount).reverse()) {
    const automount = await lookAtAutomount(placeholder, context);
    if (!automount.unit) continue;
    for (const child of table.childrenOf(placeholder)) await takeOff(child, mode, context);
    await stopAutomount(automount, context);
  }
}

// Mounts may be stacked. One that comes on top meanwhile is left for the next look.
async function unmountStack(
  wanted: Wanted,
  step: UnmountStep,
  context: StateContext,
): Promise<void> {
  const { limits } = context;
  const top = step.entry;
  for (let entry: Mount | undefined = top; entry; ) {
    const below: Mount | undefined = mountsOf(limits).table.parentOf(entry);
    try {
      if (wanted.recursive && !wanted.lazy && !wanted.force) await refuseBusyTree(entry, limits);
      if (wanted.recursive || wanted.lazy) await stopAutomountsBelow(entry, wanted, context);
      const whereItLingers = await askWhereItLingers(entry, limits);
      await takeOff(entry, wanted, context);
      const warning = await whereItLingers().catch(() => undefined);
      if (warning) context.warn(warning);
    } catch (error) {
      if (entry === top) throw error;
      if (!isRaced(error)) {
        step.changes = [{ field: 'mounted', from: true, to: 'in part' }];
        step.outcome.error = error;
        return;
      }
    }
    const next: Mount | undefined =
      below?.target === top.target && !isAutomount(below) ? below : undefined;
    if (entry === top || !next)
      await Promise.all([forgetMount(entry, context), forgetHelped(entry, context)]);
    entry = next && (await isMeant(next, wanted, context)) ? next : undefined;
  }
}

async function act(wanted: Wanted, step: UnmountedStep, context: StateContext): Promise<void> {
  if (step.action === 'fstab') return actOnFstab(step, context);
  if (step.action === 'remove') return removePoint(step, context);
  if (step.action === 'stop automount') return stopAutomount(step, context);
  if (step.action === 'unmount') return unmountStack(wanted, step, context);
  if ('error' in step.outcome) throw step.outcome.error;
}

/** Declares that nothing is mounted at `target`. A busy mount fails with EBUSY and its holders. */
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
      watchMountsOver(target, context),
      removeTarget && watchEntry(target, context, 'directory'),
      persist && watchFstab(fstab, context),
    ),
});

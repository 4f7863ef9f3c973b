import { HostStateError, ignoring, isRaced, racedError } from '../base/errors.js';
import {
  absolutePath,
  boolean,
  invalidField,
  optional,
  text,
  withDefault,
} from '../base/fields.js';
import { now } from '../base/limits.js';
import { cleanPath, parentOf } from '../base/paths.js';
import { namesDevice } from '../block/attached.js';
import type { Change, CommonFields, Plan, State, StateContext, Step } from '../engine/state.js';
import { type Entry, inspect, isEmptyDirectory } from '../fs/entries.js';
import { lookUpPoint } from '../host/at-path.js';
import { automountAt, idlePointOver, isAutomount } from '../host/automounts.js';
import { mountsOf } from '../host/host.js';
import { hasLostDevice } from '../host/lost-device.js';
import type { Mount } from '../host/table.js';
import { mountsWithin } from '../host/tracker.js';
import { wasOn } from '../mount/device-mounts.js';
import { bindOrigin, comesFrom, placeIn } from '../mount/identity.js';
import { NO_OPTIONS } from '../mount/options.js';
import { diskOf, findRemainingMounts } from '../mount/remaining.js';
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
import { staleSecrets } from './file/secrets.js';
import { claimsOfNoLine } from './fstab/claims.js';
import type { FstabLook } from './fstab/look.js';
import {
  actOnFstab,
  type FstabStep,
  keepsLine,
  observeForget,
  planForget,
} from './fstab/persist.js';
import { resolvePath } from './fstab/probes.js';
import {
  checkRemoval,
  refuseSpreadingLoss,
  refuseUndoingPeer,
  remove,
  spareOriginal,
} from './guard/index.js';
import { forget, recall, staleMounts } from './mounted/record.js';
import { takeOff } from './mounted/take-off.js';
import { sweepAfterRun } from './stale-records.js';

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

/** An entry, if it is empty and so can be removed. `clearing`: other states remove something from it. */
type Point = 'absent' | 'occupied' | 'clearing' | Entry;

interface Automount {
  placeholder: Mount;
  unit: AutomountUnit | undefined;
}

/** A mount that is to go, and the automount points below it, deepest first. */
interface Layer {
  entry: Mount;
  automounts: Automount[];
}

interface Observed {
  path: string;
  /** The visible mount, if it is not the one that is meant. */
  stays?: Mount | undefined;
  /** The mounts that are stacked there and are to go, from the top. */
  stack: Layer[];
  point?: Point | undefined;
  isLink?: true;
  /** The automount point there, idle or not. */
  automount?: Automount | undefined;
  fstab?: FstabLook | undefined;
}

type UnmountedStep =
  | FstabStep
  | (Step & { action: 'unmount'; stack: Layer[] })
  | (Step & Automount & { action: 'stop automount' })
  /** A dry run can't see the point that a mount hides. */
  | (Step & { action: 'remove'; point: Entry | undefined });

async function isMeant(entry: Mount, { source }: Wanted, context: StateContext): Promise<boolean> {
  const { limits } = context;
  if (source !== undefined && namesDevice(source) && hasLostDevice(entry))
    return wasOn(entry, source, limits) ?? true;
  if (source === undefined || (await comesFrom(entry, source, NO_OPTIONS, limits))) return true;
  if ((await recall('helper', entry, context))?.source === redactSource(source)) return true;
  if (!source.startsWith('/')) return false;
  // A bind still has the name of a source that was deleted.
  const { table } = mountsOf(limits);
  const under = table.containing(cleanPath(source));
  if (
    under?.device === entry.device &&
    entry.root === `${placeIn(under, cleanPath(source))}//deleted`
  )
    return true;
  const origin = await bindOrigin(entry, cleanPath(source), limits);
  // For a hidden mount only the table counts, since its path leads to the one on top.
  const isVisible = table.at(entry.target)?.key === entry.key;
  return !!origin && (isVisible || placeIn(origin.mount, origin.path) === entry.root);
}

async function lookAtPoint(path: string, context: StateContext): Promise<Point> {
  const { limits } = context;
  const point = await inspect(path, limits);
  if (point.type === 'absent') return 'absent';
  const isEmpty =
    point.type === 'directory'
      ? await isEmptyDirectory(path, limits).catch(ignoring('ENOENT'))
      : point.type === 'file' && point.size === 0;
  if (isEmpty !== false) return isEmpty ? point : 'absent';
  const removes = ({ definition, wanted }: State): boolean =>
    definition.claims?.(wanted).exists === false;
  return context.statesWithin(path).some(({ state }) => removes(state)) ? 'clearing' : 'occupied';
}

const automountUnits = (): Promise<typeof import('./automount/unit.js')> =>
  import('./automount/unit.js');

async function lookAtAutomount(placeholder: Mount, context: StateContext): Promise<Automount> {
  return {
    placeholder,
    unit: await (await automountUnits()).readAutomountUnit(placeholder, context),
  };
}

/** The points below a mount go with it, and their units would fail unless they are stopped. */
async function automountsBelow(top: Mount, context: StateContext): Promise<Automount[]> {
  const { limits, since } = context;
  const table = await mountsOf(limits).all({ fresh: mountsWithin(top.target), since });
  const points = table.descendantsOf(top).filter(isAutomount).reverse();
  const found = await Promise.all(points.map((one) => lookAtAutomount(one, context)));
  return found.filter(({ unit }) => unit);
}

async function stackFrom(top: Mount, wanted: Wanted, context: StateContext): Promise<Layer[]> {
  const stack: Layer[] = [];
  let entry: Mount | undefined = top;
  while (entry?.target === top.target && !isAutomount(entry)) {
    const below: Mount | undefined = mountsOf(context.limits).table.parentOf(entry);
    if (!(await isMeant(entry, wanted, context))) break;
    const takesSubmounts = wanted.recursive || wanted.lazy;
    stack.push({ entry, automounts: takesSubmounts ? await automountsBelow(entry, context) : [] });
    entry = below;
  }
  return stack;
}

async function observeTarget(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { limits, since } = context;
  const { path, mount } = await lookUpPoint(wanted.target, limits, ['ENOENT', 'ENOTDIR'], since);
  context.resolvedTo(path);
  const placeholder = automountAt(path, mountsOf(limits).table);
  const automount = placeholder && (await lookAtAutomount(placeholder, context));
  if (mount && !isAutomount(mount)) {
    const stack = await stackFrom(mount, wanted, context);
    if (stack.length > 0) refuseUndoingPeer(mount, context);
    return { path, automount, stack, stays: stack.length === 0 ? mount : undefined };
  }
  const mistaken = !mount && (await whyNotForDevice(path, limits));
  if (mistaken) {
    const { message, holders } = mistaken;
    throw new HostStateError('ERR_MOUNT_CONFLICT', message, { path, holders });
  }
  const point = wanted.removeTarget && !automount ? await lookAtPoint(path, context) : undefined;
  if (context.dryRun && typeof point === 'object') await checkRemoval(point, context);
  return { path, automount, stack: [], point };
}

/** Where a link has taken the place of a mount, as the list declares, its target is not meant. */
async function declaredLinkAt(target: string, context: StateContext): Promise<string | undefined> {
  const links = context
    .statesWithin(target)
    .filter(({ state }) => state.definition.claims?.(state.wanted).type === 'symlink');
  if (links.length === 0) return undefined;
  const entry = await inspect(target, context.limits, { noFollow: true }).catch(
    ignoring('ENOTDIR'),
  );
  const isDeclared =
    entry?.type === 'symlink' && links.some(({ place }) => place.path === entry.path);
  return isDeclared ? entry.path : undefined;
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const above = parentOf(wanted.target);
  // Nothing is mounted below an idle automount point, and looking would trigger it.
  const isBelowIdle =
    !wanted.removeTarget && idlePointOver(above, await mountsOf(context.limits).all());
  const link = isBelowIdle ? undefined : await declaredLinkAt(wanted.target, context);
  if (link !== undefined) return { path: link, stack: [], isLink: true };
  // What covers another name of the parent need not cover the mount.
  const isCovered = [above, wanted.target].every((path) => context.forecast.covers(path));
  const observed: Observed =
    isCovered || isBelowIdle
      ? { path: wanted.target, stack: [] }
      : await observeTarget(wanted, context);
  if (!wanted.persist) return observed;
  // A mount point that is missing has a line all the same, which may spell it without the links.
  const isKnown =
    isBelowIdle ||
    observed.path !== wanted.target ||
    observed.stack.length > 0 ||
    observed.stays ||
    observed.automount;
  const path = isKnown ? observed.path : (await resolvePath(wanted.target, context.limits)).path;
  observed.fstab = await observeForget(wanted, path, context);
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

const notEmpty = (path: string): string => `${path} is not empty, so it was not removed`;

function commentOn({ path, stays, point, isLink }: Observed): string {
  if (isLink) return `${path} is a declared symlink, and is not followed`;
  // A warning would outlast the second check, which follows those states and may remove it.
  if (point === 'clearing') return notEmpty(path);
  if (!stays) return '';
  const root = stays.root === '/' ? '' : `[${stays.root}]`;
  return `what is mounted there comes from ${redactSource(stays.source)}${root}, and stays`;
}

const gone = (field: string): Change[] => [{ field, from: true, to: false }];

function planRemoval({ point }: Observed, isUncovered: boolean): UnmountedStep[] {
  if (typeof point !== 'object' && !isUncovered) return [];
  return [
    {
      action: 'remove',
      point: typeof point === 'object' ? point : undefined,
      changes: gone('exists'),
    },
  ];
}

function plan(
  wanted: Wanted,
  observed: Observed,
  { dryRun, done }: StateContext,
): Plan<UnmountedStep> {
  const { path, stays, stack, point, automount, fstab } = observed;
  const unmounts: UnmountedStep[] = [];
  if (stack.length > 0) {
    refuseRoot(path);
    unmounts.push({ action: 'unmount', stack, changes: gone('mounted') });
  }
  const edits = fstab ? planForget(wanted.source, fstab) : [];
  const warnings = point === 'occupied' ? [notEmpty(path)] : [];
  // Without its line, the unit would fail at the next use of the point.
  const unit = automount?.unit;
  const stops =
    !stays && unit && (!unit.isDefined || (edits.length > 0 && unit.fstab === fstab?.path));
  if (stops) unmounts.push({ action: 'stop automount', ...automount, changes: gone('automount') });
  else if (automount && !stays) warnings.push(staysAutomount(wanted, path, unit));
  // What the mount is hiding shows only once it is gone.
  const uncovers = wanted.removeTarget && (automount ? !!stops : stack.length > 0);
  const rest = [...edits, ...planRemoval(observed, uncovers && dryRun)];
  return {
    steps: [...unmounts, ...rest.map((step) => ({ ...step, effects: { mountChanged: false } }))],
    isPartial: uncovers && done.length === 0,
    comment: commentOn(observed),
    warnings,
  };
}

async function removePoint(point: Entry, context: StateContext): Promise<void> {
  const under = await mountsOf(context.limits).one(point.path);
  if (under?.target === point.path) throw racedError(`${point.path} has just been mounted on`);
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

async function unmountLayer(
  { entry, automounts }: Layer,
  mode: Wanted,
  context: StateContext,
): Promise<void> {
  const { limits } = context;
  if (mode.recursive && !mode.lazy && !mode.force) await refuseBusyTree(entry, limits);
  for (const automount of automounts) {
    const { placeholder } = automount;
    for (const child of (await mountsOf(limits).all()).childrenOf(placeholder))
      await takeOff(child, mode, context);
    await stopAutomount(automount, context);
    context.record(...gone(`automount of ${placeholder.target}`));
  }
  const disk = await diskOf(entry, limits);
  await spareOriginal(entry, context);
  await takeOff(entry, mode, context);
  const warning =
    disk && (await findRemainingMounts(disk, limits, mode.removeTarget).catch(() => undefined));
  if (warning) context.warn(warning);
}

async function unmountStack(stack: Layer[], mode: Wanted, context: StateContext): Promise<void> {
  const [top, ...hidden] = stack as [Layer, ...Layer[]];
  if (mountsOf(context.limits).table.childrenOf(top.entry).length > 0)
    sweepAfterRun(staleMounts, top.entry.target, context);
  await unmountLayer(top, mode, context);
  // What another namespace had on top of the last layer is now in the place of this one.
  const uncover = async (layer: Layer): Promise<void> => {
    // It has another parent if that was a copy of the last layer.
    const table = await mountsOf(context.limits).all({ fresh: () => [layer.entry] });
    await refuseSpreadingLoss(table.withId(layer.entry.id) ?? layer.entry, context, now());
    await unmountLayer(layer, mode, context);
  };
  for (const layer of hidden) {
    // One that has gone, or that another has come on top of, is left for the next look.
    await uncover(layer).catch((error: unknown) => {
      if (isRaced(error)) return;
      context.record({ field: 'mounted', from: true, to: 'in part' });
      throw error;
    });
  }
  await forget(top.entry, context);
}

async function act(wanted: Wanted, step: UnmountedStep, context: StateContext): Promise<void> {
  switch (step.action) {
    case 'unmount':
      if (wanted.removeTarget) sweepAfterRun(staleSecrets, wanted.target, context);
      return unmountStack(step.stack, wanted, context);
    case 'stop automount':
      return stopAutomount(step, context);
    case 'fstab':
      return actOnFstab(step, context);
    case 'remove':
      return step.point && removePoint(step.point, context);
  }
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
  footprint: ({ target, removeTarget, persist, fstab }, run) => ({
    unmounts: [target],
    removes: [removeTarget && target],
    edits: [persist && (fstab ?? run.fstab)],
  }),
  contradicts: keepsLine,
  claims: ({ source, removeTarget, persist, fstab }, run) => ({
    [source === undefined ? 'mounted' : `mounted from ${redactSource(source)}`]: false,
    exists: removeTarget ? false : undefined,
    ...(persist && claimsOfNoLine({ fstab, source }, run)),
  }),
  observe,
  plan,
  act,
});

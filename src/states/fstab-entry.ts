// A line of fstab, with nothing mounted or unmounted.
import {
  type CommonFields,
  defineState,
  type State,
  type StateContext,
  type StateDefinition,
  type Step,
} from '../engine/state.js';
import { absolutePath, boolean, type Field, optional, text, withDefault } from '../fields.js';
import { inspect, makeDirectories } from '../fs/entries.js';
import { type OptionWords, optionsField } from '../mount/options.js';
import { redactSource } from '../mount/secrets.js';
import { groundOf } from './ground.js';
import {
  actOnFstab,
  type FstabColumn,
  type FstabLine,
  type FstabLook,
  type FstabStep,
  fstabLineFields,
  observeFstab,
  planForget,
  planPersist,
} from './mount/persist.js';
import { watchAll, watchEntry, watchFstab } from './watching.js';

/** The fields of `fstabAbsent`. */
export interface FstabAbsentFields extends CommonFields {
  source: string;
  /** A mount point, or `swap` or `none` for swap space. */
  target: string;
  /** The file to edit, if not the run's. */
  fstab?: string | undefined;
}

/** The fields of `fstabPresent`. */
export interface FstabPresentFields extends FstabAbsentFields {
  fstype: string;
  options?: OptionWords | undefined;
  dump?: number | undefined;
  pass?: number | undefined;
  /** The columns by which the line is found: the mount point, or for swap the source. */
  matchOn?: readonly FstabColumn[] | undefined;
  /** False only adds a line, and leaves one that differs as it is. */
  update?: boolean | undefined;
  /** Also create the mount point. */
  createTarget?: boolean | undefined;
}

interface Wanted extends FstabLine {
  update: boolean;
  createTarget: boolean;
}

interface Observed {
  fstab: FstabLook;
  /** The mount point, if it has to be made. */
  toCreate: string | undefined;
}

type PresentStep = FstabStep | (Step & { action: 'create'; path: string });

function isSwap(target: unknown): target is string {
  return target === 'swap' || target === 'none';
}

const targetField: Field<string> = (value, name) =>
  isSwap(value) ? value : absolutePath(value, name);

function nameOf({ source, target }: Pick<FstabLine, 'source' | 'target'>): string {
  return isSwap(target) ? redactSource(source) : target;
}

// The mount point is looked at only when it is managed: what is mounted there may hang.
async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { target, createTarget } = wanted;
  const fstab = await observeFstab(wanted, target, context);
  if (!createTarget || context.forecast.supplies(target)) return { fstab, toCreate: undefined };
  if (context.forecast.covers(target)) return { fstab, toCreate: target };
  const point = await inspect(target, context.limits);
  return { fstab, toCreate: point.type === 'absent' ? point.path : undefined };
}

function plan(wanted: Wanted, { fstab, toCreate }: Observed, context: StateContext): PresentStep[] {
  const matchOn = wanted.matchOn ?? (isSwap(wanted.target) ? ['source' as const] : undefined);
  const edits = planPersist({ ...wanted, matchOn }, fstab, context).filter(
    ({ changes }) => wanted.update || changes?.[0]?.from === null,
  );
  if (toCreate === undefined) return edits;
  return [
    { action: 'create', path: toCreate, changes: [{ field: 'exists', from: false, to: true }] },
    ...edits,
  ];
}

const present: StateDefinition<Wanted, Observed, PresentStep> = {
  kind: 'fstabPresent',
  fields: {
    source: text,
    target: targetField,
    fstype: text,
    options: optional(optionsField),
    ...fstabLineFields,
    update: withDefault(boolean, true),
    createTarget: withDefault(boolean, false),
  },
  name: nameOf,
  observe,
  plan,
  async act(_, step, context) {
    if (step.action === 'fstab') await actOnFstab(step, context);
    else
      await makeDirectories(
        step.path,
        { mountId: await groundOf(step.path, context) },
        context.limits,
      );
  },
  watch: ({ fstab, target, createTarget }, context) =>
    watchAll(watchFstab(fstab, context), createTarget && watchEntry(target, context, 'directory')),
};

const lineOnly = defineState<Wanted, Observed, PresentStep, FstabPresentFields>(present);
const lineAndMountPoint = defineState<Wanted, Observed, PresentStep, FstabPresentFields>({
  ...present,
  fields: present.fields && { ...present.fields, target: absolutePath },
  place: ({ target }) => ({ path: target, role: 'entry' }),
});

/** fstab has this line. */
export function fstabPresent(fields: FstabPresentFields): State {
  return (fields.createTarget ? lineAndMountPoint : lineOnly)(fields);
}

/** fstab has no line that mounts this source there. */
export const fstabAbsent: (fields: FstabAbsentFields) => State = defineState<
  Pick<FstabLine, 'source' | 'target' | 'fstab'>,
  FstabLook,
  FstabStep,
  FstabAbsentFields
>({
  kind: 'fstabAbsent',
  fields: { source: text, target: targetField, fstab: fstabLineFields.fstab },
  name: nameOf,
  observe: (wanted, context) => observeFstab(wanted, wanted.target, context),
  plan: ({ source }, look) => planForget(source, look),
  act: (_, step, context) => actOnFstab(step, context),
  watch: ({ fstab }, context) => watchFstab(fstab, context),
});

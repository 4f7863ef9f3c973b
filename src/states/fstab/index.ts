// A line of fstab, with nothing mounted or unmounted.

import { ignoring, racedError } from '../../base/errors.js';
import {
  absolutePath,
  boolean,
  type Field,
  optional,
  text,
  withDefault,
} from '../../base/fields.js';
import { cleanPath, parentOf } from '../../base/paths.js';
import type {
  CommonFields,
  Plan,
  State,
  StateContext,
  StateDefinition,
  Step,
} from '../../engine/state.js';
import { inspect, makeDirectories, makeFile } from '../../fs/entries.js';
import { type OptionWords, optionsField } from '../../mount/options.js';
import { redactSource } from '../../mount/secrets.js';
import { defineState } from '../define.js';
import { expectedMountId } from '../expected-mount.js';
import { claimsOfLine, claimsOfNoLine } from './claims.js';
import {
  checkLine,
  type FstabColumn,
  type FstabLine,
  fstabLineFields,
  isSwapTarget,
} from './line.js';
import type { FstabLook } from './look.js';
import { obstaclesOnHost } from './obstacles.js';
import {
  actOnFstab,
  type FstabStep,
  filesOfLine,
  keepsLine,
  lacksLine,
  observeForget,
  observePersist,
  type PersistLook,
  planForget,
  planPersist,
} from './persist.js';
import { resolvePath } from './probes.js';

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

/** A mount point that has to be made. The bind of a file needs a file. */
interface MountPoint {
  path: string;
  isFile: boolean;
  mountId: number | undefined;
}

interface Observed {
  fstab: PersistLook;
  toCreate: MountPoint | undefined;
}

type PresentStep = FstabStep | (Step & MountPoint & { action: 'create' });

const targetField: Field<string> = (value, name) =>
  isSwapTarget(value) ? value : absolutePath(value, name);

function nameOf({ source, target }: Pick<FstabLine, 'source' | 'target'>): string {
  return isSwapTarget(target) ? redactSource(source) : target;
}

// The mount point is looked at only when it is managed: what is mounted there may hang.
async function findMissingPoint(
  { source, target, options, createTarget }: Wanted,
  context: StateContext,
): Promise<MountPoint | undefined> {
  const { forecast, limits } = context;
  if (!createTarget || forecast.supplies(target)) return undefined;
  if (forecast.covers(target)) return { path: target, isFile: false, mountId: undefined };
  const { type, path } = await inspect(target, limits);
  if (type !== 'absent') return undefined;
  const bound = options?.bind && (await inspect(cleanPath(source), limits)).type;
  const isFile = !!bound && bound !== 'directory' && bound !== 'absent';
  return { path, isFile, mountId: await expectedMountId(path, context) };
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { target, createTarget, update } = wanted;
  const matchOn = wanted.matchOn ?? (isSwapTarget(target) ? ['source' as const] : undefined);
  const { path } = await resolvePath(target, context.limits);
  const fstab = await observePersist({ ...wanted, matchOn }, path, undefined, context);
  if (fstab.edit?.old && !update) Object.assign(fstab, { edit: undefined, credentials: undefined });
  if (fstab.edit)
    fstab.obstacles.push(...(await obstaclesOnHost(fstab.line, createTarget, context)));
  return { fstab, toCreate: await findMissingPoint(wanted, context) };
}

function plan(_: Wanted, { fstab, toCreate }: Observed): Plan<PresentStep> {
  const planned: Plan<PresentStep> = planPersist(fstab);
  const changes = [{ field: 'exists', from: false, to: true }];
  if (toCreate) planned.steps.unshift({ action: 'create', ...toCreate, changes });
  return planned;
}

async function createPoint(
  { path, isFile, mountId }: MountPoint,
  { limits }: StateContext,
): Promise<void> {
  const made = await makeDirectories(isFile ? parentOf(path) : path, { mountId }, limits);
  const isOurs = isFile
    ? await makeFile(path, { mountId }, limits).then(() => true, ignoring('EEXIST'))
    : made.at(-1)?.path === path;
  if (!isOurs) throw racedError(`${path} was created meanwhile`, { path });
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
  validate: checkLine,
  name: nameOf,
  observe,
  plan,
  act: (_, step, context) =>
    step.action === 'fstab' ? actOnFstab(step, context) : createPoint(step, context),
  footprint: (wanted, run) => ({
    edits: filesOfLine(wanted, run),
    directories: [wanted.createTarget && wanted.target],
    names: [wanted.target[0] === '/' && wanted.target],
    createsParents: wanted.createTarget,
  }),
  claims: (wanted, run) => (wanted.update ? claimsOfLine(wanted, run) : {}),
  contradicts: (wanted, writer) => (wanted.update ? lacksLine(wanted, writer) : undefined),
};

const lineOnly = defineState<Wanted, Observed, PresentStep, FstabPresentFields>(present);
const lineAndMountPoint = defineState<Wanted, Observed, PresentStep, FstabPresentFields>({
  ...present,
  fields: present.fields && { ...present.fields, target: absolutePath },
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
  observe: async (wanted, context) =>
    observeForget(wanted, (await resolvePath(wanted.target, context.limits)).path, context),
  footprint: ({ fstab, target }, run) => ({
    edits: [fstab ?? run.fstab],
    names: [target[0] === '/' && target],
  }),
  claims: claimsOfNoLine,
  contradicts: keepsLine,
  plan: ({ source }, look) => planForget(source, look),
  act: (_, step, context) => actOnFstab(step, context),
});

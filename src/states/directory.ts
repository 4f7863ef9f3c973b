import {
  type CommonFields,
  defineState,
  type Plan,
  type State,
  type StateContext,
  type Step,
} from '../engine/state.js';
import { HostStateError, hasCode } from '../errors.js';
import {
  absolutePath,
  boolean,
  type Fields,
  integer,
  invalidField,
  optional,
  readFields,
  withDefault,
} from '../fields.js';
import {
  type Absent,
  type Attributes,
  adjustTree,
  type Entry,
  inspect,
  makeDirectories,
  makeDirectory,
  setAttributes,
  type TreeDifference,
  type TreeRule,
} from '../fs/entries.js';
import { parentOf } from '../paths.js';
import { missingParent, wrongType } from './entry-errors.js';
import { groundOf } from './ground.js';
import {
  modeField,
  type Ownership,
  type OwnershipFields,
  type OwnershipLook,
  observeOwnership,
  ownershipClaims,
  ownershipFields,
} from './ownership.js';
import { watchEntry } from './watching.js';

/** What a `directory` also enforces below it. Symlinks and other mounts are left alone. */
export interface RecurseFields {
  user?: boolean | undefined;
  group?: boolean | undefined;
  mode?: boolean | undefined;
  /** The mode for files. The directory's by default. */
  fileMode?: number | string | undefined;
  /** False leaves files alone. */
  files?: boolean | undefined;
  /** False leaves directories alone. */
  directories?: boolean | undefined;
  /** How many levels of subdirectories to enter; 0 is only the files directly inside. */
  maxDepth?: number | undefined;
}

/** The fields of `directory`. */
export interface DirectoryFields extends OwnershipFields, CommonFields {
  path: string;
  /** Create missing parents. */
  parents?: boolean | undefined;
  /** Give the parents that are created the same mode and owner. */
  parentsInherit?: boolean | undefined;
  recurse?: RecurseFields | undefined;
  /** With `recurse`: leave the mode and owner of an existing directory itself alone. */
  childrenOnly?: boolean | undefined;
}

type Recurse = RecurseFields & { fileMode?: number | undefined };

interface Wanted extends Ownership {
  path: string;
  parents: boolean;
  parentsInherit: boolean;
  recurse: Recurse | undefined;
  childrenOnly: boolean;
}

interface Observed {
  /** `unknown` in a dry run, where an earlier state would put another filesystem. */
  entry: Entry | Absent | { type: 'unknown' };
  ownership: OwnershipLook;
  below?: TreeDifference;
}

type DirectoryStep = Step &
  (
    | { action: 'create'; path: string; attributes: Attributes }
    | { action: 'set'; entry: Entry; attributes: Attributes }
    | { action: 'recurse'; path: string; rule: TreeRule }
    | { action: 'foresee' }
  );

const recurseFields: Fields<Recurse> = {
  user: optional(boolean),
  group: optional(boolean),
  mode: optional(boolean),
  fileMode: optional(modeField),
  files: optional(boolean),
  directories: optional(boolean),
  maxDepth: optional(integer(0)),
};

function treeRule(recurse: Recurse, { mode, uid, gid }: Attributes): TreeRule {
  const owner = { uid: recurse.user ? uid : undefined, gid: recurse.group ? gid : undefined };
  const withMode = (wanted?: number): Attributes => ({
    ...owner,
    mode: recurse.mode ? wanted : undefined,
  });
  return {
    directories: recurse.directories === false ? {} : withMode(mode),
    files: recurse.files === false ? {} : withMode(recurse.fileMode ?? mode),
    maxDepth: recurse.maxDepth,
  };
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { limits } = context;
  if (context.forecast.covers(wanted.path)) {
    return {
      entry: { type: 'unknown' },
      ownership: await observeOwnership(wanted, undefined, limits),
    };
  }
  const entry = await inspect(wanted.path, limits);
  context.resolvedTo(entry.path);
  if (entry.type !== 'directory') {
    return { entry, ownership: await observeOwnership(wanted, undefined, limits) };
  }
  const ownership = await observeOwnership(wanted, entry, limits);
  if (!wanted.recurse) return { entry, ownership };
  const rule = treeRule(wanted.recurse, ownership.attributes);
  return { entry, ownership, below: await adjustTree(entry.path, rule, false, limits) };
}

function plan(wanted: Wanted, observed: Observed, context: StateContext): Plan<DirectoryStep> {
  const { entry, below } = observed;
  const { attributes, changes } = observed.ownership;
  if (entry.type === 'unknown') {
    const comment = 'it would be checked once the mount there has changed';
    return { steps: [{ action: 'foresee', changes }], comment };
  }
  if (entry.type === 'absent') {
    const lacksParent =
      entry.missing !== entry.path && !context.forecast.supplies(parentOf(wanted.path));
    if (lacksParent && !wanted.parents) throw missingParent(wanted.path, entry);
    const created = [{ field: 'exists', from: false, to: true }, ...changes];
    return { steps: [{ action: 'create', path: entry.path, attributes, changes: created }] };
  }
  if (entry.type !== 'directory') throw wrongType(entry, 'directory');

  const steps: DirectoryStep[] = [];
  if (changes.length > 0 && !wanted.childrenOnly) {
    steps.push({ action: 'set', entry, attributes, changes });
  }
  if (!below || !wanted.recurse) return { steps };
  if (below.count > 0) {
    const from = `${below.count} differing, such as ${below.examples[0]}`;
    const rule = treeRule(wanted.recurse, attributes);
    const mended = [{ field: 'contents', from, to: 'as declared' }];
    steps.push({ action: 'recurse', path: entry.path, rule, changes: mended });
  }
  const skipped = `${below.skippedHardLinks} hard-linked files were left alone, as fs.protected_hardlinks is off`;
  return { steps, warnings: below.skippedHardLinks > 0 ? [skipped] : [] };
}

async function create(
  wanted: Wanted,
  path: string,
  attributes: Attributes,
  context: StateContext,
): Promise<void> {
  const { limits } = context;
  const mountId = await groundOf(path, context);
  if (wanted.parents) {
    await makeDirectories(
      parentOf(path),
      { ...(wanted.parentsInherit && attributes), mountId },
      limits,
    );
  }
  try {
    await makeDirectory(path, { ...attributes, mountId }, limits);
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error;
    // Someone was quicker, or the mount went stale: either way, looking tells the truth.
    const entry = await inspect(path, limits);
    if (entry.type === 'absent') {
      throw new HostStateError('EAGAIN', `${path} keeps appearing and vanishing`, {
        retryable: true,
      });
    }
    if (entry.type !== 'directory') throw wrongType(entry, 'directory');
    await groundOf(entry.path, context);
    await setAttributes(entry, attributes, limits);
  }
}

async function act(wanted: Wanted, step: DirectoryStep, context: StateContext): Promise<void> {
  if (step.action === 'create') await create(wanted, step.path, step.attributes, context);
  if (step.action === 'set') {
    await groundOf(step.entry.path, context);
    await setAttributes(step.entry, step.attributes, context.limits);
  }
  if (step.action === 'recurse') {
    const rule = { ...step.rule, mountId: await groundOf(step.path, context) };
    await adjustTree(step.path, rule, true, context.limits);
  }
}

/** A directory that exists, with this mode and owner. Nothing in its way is ever removed. */
export const directory: (fields: DirectoryFields) => State = defineState<
  Wanted,
  Observed,
  DirectoryStep,
  DirectoryFields
>({
  kind: 'directory',
  fields: {
    path: absolutePath,
    ...ownershipFields,
    parents: withDefault(boolean, false),
    parentsInherit: withDefault(boolean, false),
    recurse: optional((value, name) => readFields(value, recurseFields, name)),
    childrenOnly: withDefault(boolean, false),
  },
  validate(wanted) {
    const { recurse } = wanted;
    for (const field of ['user', 'group', 'mode'] as const) {
      const value = field === 'mode' ? (wanted.mode ?? recurse?.fileMode) : wanted[field];
      if (recurse?.[field] && value === undefined) {
        throw invalidField('recurse', `names ${field}, but no ${field} is given`);
      }
    }
  },
  place: ({ path }) => ({ path, role: 'entry' }),
  claims: (wanted) => ({
    exists: true,
    type: 'directory',
    ...(wanted.childrenOnly ? {} : ownershipClaims(wanted)),
  }),
  observe,
  plan,
  act,
  watch: ({ path }, context) => watchEntry(path, context, 'directory'),
});

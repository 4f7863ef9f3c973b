import {
  absolutePath,
  boolean,
  invalidField,
  optional,
  readFields,
  withDefault,
} from '../../base/fields.js';
import type { CommonFields, Plan, State, StateContext, Step } from '../../engine/state.js';
import { type Absent, type Attributes, adjustTree, type Entry, inspect } from '../../fs/entries.js';
import { defineState } from '../define.js';
import { createDirectory, createParents } from '../entries.js';
import { requireParent, wrongType } from '../entry-errors.js';
import { expectedMountId } from '../expected-mount.js';
import { changeTree, setAttributes } from '../guard/index.js';
import {
  idsGiven,
  type Ownership,
  type OwnershipFields,
  type OwnershipLook,
  observeOwnership,
  ownershipClaims,
  ownershipFields,
} from '../ownership.js';
import { predictRemoved } from '../predict-removed.js';
import {
  modeChangeOf,
  observeTree,
  type Recurse,
  type RecurseFields,
  recurseFields,
  type TreeLook,
} from './recurse.js';
import { changeDirectoryMode } from './symbolic-mode.js';

export type { RecurseFields };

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
  below?: TreeLook;
}

type DirectoryStep = Step &
  (
    | { action: 'create'; entry: Absent; attributes: Attributes }
    | { action: 'set'; entry: Entry; attributes: Attributes }
    | { action: 'recurse'; entry: Entry; rule: TreeLook['rule']; examples: string[] }
    | { action: 'foresee' }
  );

const NEW = { mode: 0o755 };

/** As with `chmod -R`, `addMode` and `removeMode` hold for the top too, unless it has a `mode`. */
function withMode(wanted: Wanted, entry: { mode: number }): Ownership {
  const change = modeChangeOf(wanted.recurse);
  if (!change?.ofDirectories || wanted.mode !== undefined) return wanted;
  return { ...wanted, mode: changeDirectoryMode(entry, change) };
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { limits } = context;
  if (context.forecast.covers(wanted.path)) {
    return {
      entry: { type: 'unknown' },
      ownership: await observeOwnership(wanted, undefined, limits),
    };
  }
  const entry = predictRemoved(wanted.path, context) ?? (await inspect(wanted.path, limits));
  context.resolvedTo(entry.path);
  // What lies underneath a mount that has just gone says nothing of this state.
  await expectedMountId(entry.path, context);
  if (entry.type !== 'directory') {
    return { entry, ownership: await observeOwnership(withMode(wanted, NEW), undefined, limits) };
  }
  const ownership = await observeOwnership(
    withMode(wanted, entry),
    entry,
    limits,
    idsGiven(context),
  );
  if (!wanted.recurse) return { entry, ownership };
  const below = await observeTree(
    entry,
    wanted.recurse,
    { ...ownership.attributes, mode: wanted.mode },
    context,
  );
  return { entry, ownership, below };
}

function plan(wanted: Wanted, observed: Observed, context: StateContext): Plan<DirectoryStep> {
  const { entry, below } = observed;
  const { attributes, changes } = observed.ownership;
  if (entry.type === 'unknown') {
    const comment = 'it would be checked once the mount or link there has changed';
    return { steps: [{ action: 'foresee', changes }], comment };
  }
  if (entry.type === 'absent') {
    if (!wanted.parents) requireParent(wanted.path, entry, context);
    const created = [{ field: 'exists', from: false, to: true }, ...changes];
    return { steps: [{ action: 'create', entry, attributes, changes: created }] };
  }
  if (entry.type !== 'directory') throw wrongType(entry, 'directory');

  const steps: DirectoryStep[] = [];
  if (changes.length > 0 && !wanted.childrenOnly) {
    steps.push({ action: 'set', entry, attributes, changes });
  }
  if (!below) return { steps };
  // What the walk has mended and still differs is a failure, but a volume in use always gains more.
  const walked = (context.done as DirectoryStep[]).find((step) => step.action === 'recurse');
  if (walked && below.count > 0 && !below.examples.some((path) => walked.examples.includes(path))) {
    context.warn(
      `${below.count} entries that came or changed meanwhile differ, such as ${below.examples[0]}`,
    );
  } else if (below.count > 0) {
    const from = `${below.count} differing, such as ${below.examples[0]}`;
    const mended = [{ field: 'contents', from, to: 'as declared' }];
    steps.push({
      action: 'recurse',
      entry,
      rule: below.rule,
      examples: below.examples,
      changes: mended,
    });
  }
  const skipped = `${below.skippedHardLinks} hard-linked files were left alone, as fs.protected_hardlinks is off`;
  return { steps, warnings: below.skippedHardLinks > 0 ? [skipped] : [] };
}

async function act(wanted: Wanted, step: DirectoryStep, context: StateContext): Promise<void> {
  if (step.action === 'foresee') return;
  if (step.action === 'set') return setAttributes(step.entry, step.attributes, context);
  if (step.action === 'recurse') {
    const mountId = await expectedMountId(step.entry.path, context);
    const from = step.changes?.[0]?.from;
    await changeTree(
      (reporting, limits) =>
        adjustTree(step.entry, { ...step.rule, ...reporting, mountId }, true, limits),
      (count) => ({ field: 'contents', from, to: count ? `${count} changed` : 'changed in part' }),
      context,
    );
    return;
  }
  const { entry, attributes } = step;
  if (wanted.parents) await createParents(entry, wanted.parentsInherit ? attributes : {}, context);
  await createDirectory(entry, attributes, context);
}

/** Declares a directory with this mode and owner. Anything else at its path is never removed. */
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
  footprint: ({ path, recurse, parents }) => ({
    [recurse ? 'trees' : 'directories']: [path],
    createsParents: parents,
  }),
  claims: (wanted) => ({
    exists: true,
    type: 'directory',
    ...(wanted.childrenOnly ? {} : ownershipClaims(wanted)),
  }),
  observe,
  plan,
  act,
});

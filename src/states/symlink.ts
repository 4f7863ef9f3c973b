import { HostStateError, predictedError } from '../base/errors.js';
import {
  absolutePath,
  boolean,
  invalidField,
  optional,
  text,
  withDefault,
} from '../base/fields.js';
import { childOf, cleanPath, nameOf, parentOf } from '../base/paths.js';
import type { Change, CommonFields, Plan, State, StateContext, Step } from '../engine/state.js';
import { type Absent, type Attributes, type Entry, inspect } from '../fs/entries.js';
import { defineState } from './define.js';
import { createParents } from './entries.js';
import { requireParent } from './entry-errors.js';
import { expectedMountId } from './expected-mount.js';
import * as guard from './guard/index.js';
import { leadsThroughItself } from './link-loop.js';
import {
  modeField,
  type OwnershipFields,
  type OwnershipLook,
  observeOwnership,
  ownershipClaims,
  ownershipFields,
} from './ownership.js';
import { predictRemoved } from './predict-removed.js';

type Owner = Omit<OwnershipFields, 'mode'>;

/** The fields of `symlink`. */
export interface SymlinkFields extends Omit<OwnershipFields, 'mode'>, CommonFields {
  path: string;
  /** What the link says. It may be relative, and need not exist. */
  target: string;
  /** Remove a file or an empty directory that is in the way. */
  replace?: boolean | undefined;
  /** Create missing parents. */
  parents?: boolean | undefined;
  /** The mode of the parents that are created. */
  parentsMode?: number | string | undefined;
  /** Give the parents that are created the link's user and group. */
  parentsInherit?: boolean | undefined;
}

interface Wanted extends Owner {
  path: string;
  target: string;
  replace: boolean;
  parents: boolean;
  parentsMode: number | undefined;
  parentsInherit: boolean;
}

/** Undefined in a dry run, where an earlier state would put another filesystem. */
type Observed =
  { entry: Entry | Absent; ownership: OwnershipLook; leftovers: guard.LeftoverStep[] } | undefined;

type LinkStep = Step &
  (
    | { action: 'remove'; entry: Entry }
    | { action: 'link'; entry: Entry | Absent; owner: Attributes }
    | { action: 'foresee' }
    | guard.LeftoverStep
  );

function absoluteTarget(path: string, target: string): string {
  return cleanPath(target.startsWith('/') ? target : childOf(parentOf(path), target));
}

async function requireReplaceable(
  entry: Entry,
  wanted: Wanted,
  context: StateContext,
): Promise<void> {
  const { path, type } = entry;
  const refusal = (cure: string): Error =>
    predictedError('EEXIST', 'symlink', path, `${path} is a ${type}, not a symlink; ${cure}`);
  if (!wanted.replace)
    throw refusal('move it out of the way, or set replace (force in an SLS file)');
  if (type === 'directory' && !(await guard.isEmptyByNow(path, context)))
    throw refusal('replace removes only an empty one, so move it out of the way');
  await guard.checkRemoval(entry, context, { isReplaced: true });
}

async function observe(wanted: Wanted, context: StateContext): Promise<Observed> {
  const { limits, forecast } = context;
  if (forecast.covers(wanted.path)) return undefined;
  const entry =
    predictRemoved(wanted.path, context) ??
    (await inspect(wanted.path, limits, { noFollow: true, askLeftover: true }));
  context.resolvedTo(entry.path);
  await expectedMountId(entry.path, context);
  if (entry.type !== 'absent' && entry.type !== 'symlink')
    await requireReplaceable(entry, wanted, context);
  const link = entry.type === 'symlink' ? entry : undefined;
  const isRight = link?.linkTarget === wanted.target;
  if (!isRight && (await leadsThroughItself(entry, wanted, limits))) {
    const message = `can't link ${wanted.path} to ${wanted.target}: that leads through ${entry.path} itself`;
    throw new HostStateError('ERR_INVALID_STATE', message, { path: entry.path, field: 'target' });
  }
  const leftovers = isRight ? guard.leftoverSteps(entry, context) : [];
  return { entry, ownership: await observeOwnership(wanted, link, limits), leftovers };
}

function plan(
  { path, target, parents }: Wanted,
  observed: Observed,
  context: StateContext,
): Plan<LinkStep> {
  if (!observed)
    return {
      steps: [{ action: 'foresee' }],
      comment: 'it would be checked once the mount or link there has changed',
    };
  const { entry, ownership } = observed;
  const link = entry.type === 'symlink' ? entry : undefined;
  const from = link?.linkTarget ?? null;
  const changes: Change[] = [
    ...(from === target ? [] : [{ field: 'target', from, to: target }]),
    ...ownership.changes,
  ];
  if (changes.length === 0) return { steps: observed.leftovers };
  const { uid, gid = link?.gid } = ownership.attributes;
  // The owner decides whether a link is trusted, so a new target is never signed with another's name.
  const owner = { uid: uid ?? (from === target ? link?.uid : undefined), gid };
  if (entry.type === 'absent') {
    if (!parents) requireParent(path, entry, context);
  } else if (!link) {
    const type: Change = { field: 'type', from: entry.type, to: 'symlink' };
    if (entry.type !== 'directory')
      return { steps: [{ action: 'link', entry, owner, changes: [type, ...changes] }] };
    const gone: Absent = { type: 'absent', path: entry.path, missing: entry.path };
    return {
      steps: [
        { action: 'remove', entry, changes: [type] },
        { action: 'link', entry: gone, owner, changes },
      ],
    };
  }
  return { steps: [{ action: 'link', entry, owner, changes }] };
}

async function act(
  { target, parents, parentsMode, parentsInherit }: Wanted,
  step: LinkStep,
  context: StateContext,
): Promise<void> {
  if (step.action === 'foresee') return;
  if (step.action === 'remove draft') return guard.removeDraft(step, context);
  if (step.action === 'remove') return guard.remove(step.entry, context, { isReplaced: true });
  const { entry, owner } = step;
  if (entry.type !== 'absent' && entry.type !== 'symlink')
    return guard.remove(entry, context, { isReplaced: true, link: { ...owner, target } });
  if (parents)
    await createParents(entry, { ...(parentsInherit && owner), mode: parentsMode }, context);
  await guard.link(entry, { ...owner, target }, context);
}

/** Declares a symlink with this target. A link to another target is replaced atomically. */
export const symlink: (fields: SymlinkFields) => State = defineState<
  Wanted,
  Observed,
  LinkStep,
  SymlinkFields
>({
  kind: 'symlink',
  fields: {
    path: absolutePath,
    target: text,
    user: ownershipFields.user,
    group: ownershipFields.group,
    replace: withDefault(boolean, false),
    parents: withDefault(boolean, false),
    parentsMode: optional(modeField),
    parentsInherit: withDefault(boolean, false),
  },
  validate({ path, target }) {
    if (path === '/' || path.endsWith('/..')) throw invalidField('path', 'must end in a name');
    if (Buffer.byteLength(target) > 4095)
      throw invalidField('target', 'is longer than 4,095 bytes');
    // With `replace`, that would trade a file for a link that leads nowhere.
    if (absoluteTarget(path, target) === path) throw invalidField('target', 'is the link itself');
  },
  footprint: ({ path, target, parents, replace }) => ({
    links: [{ path, target }],
    // It may come to lead through itself.
    names: [(replace || nameOf(target) === nameOf(path)) && absoluteTarget(path, target)],
    createsParents: parents,
  }),
  claims: (wanted) => ({
    exists: true,
    type: 'symlink',
    target: wanted.target,
    ...ownershipClaims(wanted),
  }),
  observe,
  plan,
  act,
});

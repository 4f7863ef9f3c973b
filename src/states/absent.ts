import { HostStateError, ignoring } from '../base/errors.js';
import { absolutePath, boolean, invalidField, withDefault } from '../base/fields.js';
import {
  type CommonFields,
  isConditional,
  type Plan,
  type State,
  type StateContext,
  type Step,
} from '../engine/state.js';
import { type Entry, inspect } from '../fs/entries.js';
import { defineState } from './define.js';
import { expectedMountId } from './expected-mount.js';
import { forgetSecret, mayNeedForgetting, staleSecrets } from './file/secrets.js';
import {
  checkRemoval,
  type LeftoverStep,
  leftoverSteps,
  refuseMountsToCome,
  remove,
  removeDraft,
} from './guard/index.js';
import { sweepAfterRun } from './stale-records.js';

/** The fields of `absent`. */
export interface AbsentFields extends CommonFields {
  path: string;
  /** Also remove a directory that holds something. */
  recursive?: boolean | undefined;
}

interface Wanted {
  path: string;
  recursive: boolean;
}

/**
 * A list if it does not exist. In a dry run, an earlier state would put another filesystem there
 * (`unknown`), or create it (`supplied`).
 */
type Observed = Entry | LeftoverStep[] | 'unknown' | 'supplied';
type RemoveStep = LeftoverStep | (Step & { action: 'remove' | 'foresee'; entry?: Entry });

const changes = (): Step['changes'] => [{ field: 'exists', from: true, to: false }];

// Once is a fresh start, but a keeper would remove and make them for ever.
function refuseStatesWithin(path: string, context: StateContext): void {
  const inner = context
    .statesWithin(path)
    .find(({ state }) => !isConditional(state) && state.definition.claims?.(state.wanted).exists);
  if (!inner) return;
  const message = `${path} is not removed, since "${inner.state.id}" keeps something in it`;
  throw new HostStateError('ERR_INVALID_STATE', message, { path });
}

async function observe({ path, recursive }: Wanted, context: StateContext): Promise<Observed> {
  const { limits, forecast } = context;
  if (forecast.covers(path)) return 'unknown';
  const isSupplied = forecast.supplies(path);
  if (isSupplied) refuseMountsToCome(path, context);
  if (forecast.removalOver(path)) return isSupplied ? 'supplied' : [];
  const entry = await inspect(path, limits, { noFollow: true, askLeftover: true }).catch(
    ignoring('ENOTDIR'),
  );
  if (!entry) return [];
  context.resolvedTo(entry.path);
  await expectedMountId(entry.path, context);
  if (entry.type === 'absent') return isSupplied ? 'supplied' : leftoverSteps(entry, context);
  if (entry.path === '/')
    throw new HostStateError('ERR_INVALID_STATE', `${path} is /, which is never removed`);
  await checkRemoval(entry, context, { recursive });
  if (context.isKept) refuseStatesWithin(path, context);
  return entry;
}

function plan(_: Wanted, entry: Observed): Plan<RemoveStep> {
  if (Array.isArray(entry)) return { steps: entry };
  const step = { action: 'remove' as const, changes: changes() };
  if (entry === 'supplied') return { steps: [step] };
  if (entry !== 'unknown') return { steps: [{ ...step, entry }] };
  return {
    steps: [{ action: 'foresee' }],
    comment: 'it would be checked once the mount or link there has changed, and removed if found',
  };
}

/** Declares that a path does not exist. Symlinks are not followed, and no mount is entered. */
export const absent: (fields: AbsentFields) => State = defineState<
  Wanted,
  Observed,
  RemoveStep,
  AbsentFields
>({
  kind: 'absent',
  fields: { path: absolutePath, recursive: withDefault(boolean, false) },
  validate({ path }) {
    if (path === '/') throw invalidField('path', "can't be /, which is never removed");
    if (path.endsWith('/..')) throw invalidField('path', "can't end in ..");
  },
  footprint: ({ path }) => ({ removes: [path] }),
  claims: () => ({ exists: false }),
  observe,
  plan,
  async act({ recursive }, step, context) {
    if (step.action === 'remove draft') return removeDraft(step, context);
    if (!step.entry) return;
    const { path, type } = step.entry;
    if (type === 'directory' && recursive) sweepAfterRun(staleSecrets, path, context);
    await remove(step.entry, context, { recursive });
    if (type === 'file' && (await mayNeedForgetting(path, context)))
      await forgetSecret(path, context);
  },
});

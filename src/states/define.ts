// A kind of state, with the fields `needsMount` and `beneath` added to it.

import { HostStateError } from '../base/errors.js';
import { absolutePath, type Field, listOf, optional } from '../base/fields.js';
import { Deadline } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import {
  type CommonFields,
  defineKind,
  footprintOf,
  type State,
  type StateContext,
  type StateDefinition,
  type Step,
} from '../engine/state.js';
import { lookUpMount } from '../host/at-path.js';
import { triggerOver } from '../host/automounts.js';
import type { Mount } from '../host/table.js';
import { isPlaceholder } from '../mount/types/traits.js';

const needsMount: Field<string[] | undefined> = (value, name) =>
  value === undefined ? value : listOf(absolutePath)(Array.isArray(value) ? value : [value], name);

async function findMountInUse(path: string, context: StateContext): Promise<Mount | undefined> {
  const { limits } = context;
  const found = await lookUpMount(path, limits, ['ENOENT', 'ENOTDIR']);
  if (!isPlaceholder(found.mount?.fstype)) return found.mount;
  await triggerOver(found.path, Deadline.from(limits));
  return (await lookUpMount(found.path, limits, [])).mount;
}

async function requireMounts(wanted: unknown, context: StateContext): Promise<void> {
  const paths = (wanted as { needsMount: string[] }).needsMount;
  for (const path of paths.filter((one) => !context.forecast.covers(one))) {
    if (await findMountInUse(path, context)) continue;
    const message = `nothing is mounted at ${path}, which "${context.id}" needs`;
    throw new HostStateError('ERR_NOT_MOUNTED', message, { path, mount: path, retryable: true });
  }
}

function needingMounts(kind: State['definition']): State['definition'] {
  const hooks: Partial<State['definition']> = {
    async observe(wanted, context) {
      // An early pass comes before the states that make those mounts.
      if (!context.recovering) await requireMounts(wanted, context);
      return kind.observe(wanted, context);
    },
    async act(wanted, step, context) {
      if (!context.recovering) await requireMounts(wanted, context);
      return kind.act(wanted, step, context);
    },
  };
  return Object.assign(Object.create(kind), hooks);
}

// A bind may be made from inside it onto a path outside.
function checkBeneath(state: State, top: string): void {
  const paths = footprintOf(state, { fstab: '/' }).paths.filter(
    ({ use }) => use !== 'edit' && use !== 'test',
  );
  if (!paths[0] || paths.some(({ path }) => isWithin(path, top))) return;
  const message = `${state.kind}: beneath is ${top}, but ${paths[0].path} does not start with that`;
  throw new HostStateError('ERR_INVALID_STATE', message, { field: 'beneath' });
}

/** Gives one changed definition for each that it is given, so that like states stay alike. */
export function withDefinition(
  change: (kind: State['definition']) => State['definition'],
): (state: State) => State {
  const changed = new WeakMap<object, State['definition']>();
  return (state) => {
    const definition = changed.get(state.definition) ?? change(state.definition);
    changed.set(state.definition, definition);
    return { ...state, definition };
  };
}

const withNeededMounts = withDefinition(needingMounts);

/**
 * Defines a kind of state, and returns the function that declares one. That function throws
 * `ERR_INVALID_STATE` for bad fields. The built-in kinds are made the same way.
 */
export function defineState<Wanted, Observed, S extends Step = Step, Input = Wanted>(
  definition: StateDefinition<Wanted, Observed, S>,
): (fields: Input & CommonFields) => State {
  const declare = defineKind<Wanted, Observed, S, Input>(definition, {
    needsMount,
    beneath: optional(absolutePath),
  });
  // A kind may have a field of such a name, and one that checks no fields may be given any.
  const { fields, footprint, place } = definition;
  const isOurs = (name: string): boolean => (fields ? !(name in fields) : !!(footprint ?? place));
  const [takesMounts, takesBeneath] = [isOurs('needsMount'), isOurs('beneath')];
  return (input) => {
    let state = declare(input);
    const wanted = state.wanted as { needsMount?: unknown; beneath?: unknown };
    const mounts = takesMounts ? needsMount(wanted.needsMount, 'needsMount') : undefined;
    if (mounts) {
      wanted.needsMount = mounts;
      state = { ...withNeededMounts(state), needsMount: mounts };
    }
    if (!takesBeneath || wanted.beneath === undefined) return state;
    const beneath = absolutePath(wanted.beneath, 'beneath');
    checkBeneath(state, beneath);
    return { ...state, beneath };
  };
}

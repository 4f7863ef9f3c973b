// A kind of state, with the fields `needsMount` and `beneath` added to it.

import { HostStateError } from '../base/errors.js';
import { absolutePath, type Field, listOf, optional } from '../base/fields.js';
import { BENEATH, Deadline } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import {
  type CommonFields,
  defineKind,
  type State,
  type StateContext,
  type StateDefinition,
  type Step,
} from '../engine/state.js';
import { lookUpMount } from '../host/at-path.js';
import { triggerOver } from '../host/automounts.js';
import type { Mount } from '../host/table.js';
import { isPlaceholder } from '../mount/types/traits.js';
import { neededMounts, requireNeededMounts } from './expected-mount.js';
import { watchAll, watchMountsOver } from './watching/index.js';

type Needing = { needsMount: string[] };
type Confined = { beneath: string };

const needsMount: Field<string[] | undefined> = (value, name) =>
  value === undefined ? value : listOf(absolutePath)(Array.isArray(value) ? value : [value], name);

async function findMountInUse(path: string, context: StateContext): Promise<Mount | undefined> {
  const { limits, since } = context;
  const found = await lookUpMount(path, limits, ['ENOENT', 'ENOTDIR'], since);
  if (!isPlaceholder(found.mount?.fstype)) return found.mount;
  await triggerOver(found.path, Deadline.from(limits));
  return (await lookUpMount(found.path, limits, [])).mount;
}

async function findNeededMounts(paths: string[], context: StateContext): Promise<void> {
  const found: Mount[] = [];
  for (const path of paths.filter((one) => !context.forecast.covers(one))) {
    const mount = await findMountInUse(path, context);
    if (mount) {
      found.push(mount);
      continue;
    }
    // One that an earlier state has just seen in place is looked at again, and so put back.
    const raced = context.mountOver(path) === path;
    const message = `nothing is mounted at ${path}, which "${context.id}" needs`;
    const details = { path, mount: path, retryable: true, ...(raced && { raced }) };
    throw new HostStateError('ERR_NOT_MOUNTED', message, details);
  }
  neededMounts.set(context, found);
}

function needingMounts(kind: State['definition']): State['definition'] {
  const pathsOf = (wanted: unknown): string[] => (wanted as Needing).needsMount;
  const hooks: Partial<State['definition']> = {
    async observe(wanted, context) {
      // An early pass comes before the states that make those mounts.
      if (!context.recovering) await findNeededMounts(pathsOf(wanted), context);
      return kind.observe(wanted, context);
    },
    async act(wanted, step, context) {
      await requireNeededMounts(context.id, context);
      return kind.act(wanted, step, context);
    },
    watch: (wanted, context) =>
      watchAll(
        !!kind.watch && Promise.resolve(kind.watch(wanted, context)),
        ...pathsOf(wanted).map((path) => watchMountsOver(path, context, 'contents')),
      ),
  };
  const placeOf = kind.place?.bind(kind);
  if (placeOf) {
    hooks.place = (wanted) => {
      const place = placeOf(wanted);
      return { ...place, uses: [...(place.uses ?? []), ...pathsOf(wanted)] };
    };
  }
  return Object.assign(Object.create(kind), hooks);
}

function confining(kind: State['definition']): State['definition'] {
  const scope = (wanted: unknown): object => ({ [BENEATH]: (wanted as Confined).beneath });
  return Object.assign(Object.create(kind), { scope });
}

// A bind may be made from inside it onto a path outside.
function checkBeneath({ kind, wanted, definition }: State, top: string): void {
  const place = definition.place?.(wanted);
  if (!place || [place.path, ...(place.uses ?? [])].some((path) => isWithin(path, top))) return;
  const message = `${kind}: beneath is ${top}, but ${place.path} does not start with that`;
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
const withConfinement = withDefinition(confining);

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
  const { fields, place } = definition;
  const isOurs = (name: string): boolean => (fields ? !(name in fields) : !!place);
  const [takesMounts, takesBeneath] = [isOurs('needsMount'), isOurs('beneath')];
  return (input) => {
    let state = declare(input);
    const wanted = state.wanted as Partial<Needing & Confined>;
    if (takesMounts && wanted.needsMount !== undefined) {
      wanted.needsMount = needsMount(wanted.needsMount, 'needsMount');
      state = withNeededMounts(state);
    }
    if (!takesBeneath || wanted.beneath === undefined) return state;
    wanted.beneath = absolutePath(wanted.beneath, 'beneath');
    checkBeneath(state, wanted.beneath);
    return withConfinement(state);
  };
}

// What a state is, and how a kind of state is defined. This is all that states know of the engine.
import { HostStateError, hasCode } from '../base/errors.js';
import {
  callback,
  expected,
  type Field,
  type Fields,
  fieldsReader,
  listOf,
  milliseconds,
  optional,
  readFields,
  record,
  text,
  withDefault,
} from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import {
  type DeclaredPath,
  type Footprint,
  type Place,
  pathsOfFootprint,
  pathsOfPlace,
} from './footprint.js';

export { type DeclaredPath, type Footprint, isAct, type Place } from './footprint.js';

/** One difference that a state mended, or would mend. */
export interface Change {
  field: string;
  from: unknown;
  to: unknown;
  /** A unified diff, for the contents of a file. */
  diff?: string;
}

/** One thing to do: plain data. A kind of state adds the fields that its `act` needs. */
export interface Step {
  action: string;
  /** What the report says once this step is done. */
  changes?: Change[];
  /**
   * `mountChanged`: it changes which mount is seen at the state's path, so the states at and below
   * that are checked again. True by default for a state that mounts or unmounts.
   * `triggers`: with `false` it is reported, but the states that react to this one are not told.
   */
  effects?: { mountChanged?: boolean; triggers?: boolean };
  /** `act` sets this if the step turned out to change nothing. It is then left out of the report. */
  changedNothing?: boolean;
}

/** A plan with words for the report. A bare list of steps will do as well. */
export interface Plan<S extends Step = Step> {
  steps: S[];
  comment?: string;
  warnings?: string[];
  /** What comes next depends on how these steps end, so the plan after them is acted on too. */
  isPartial?: boolean;
  /** It can't hold until something comes, which is no failure. It, and the states that need it, are `waiting`. */
  isWaiting?: boolean;
}

/** A state, or the id of one. */
export type StateRef = State | string;

/** The fields that every kind of state takes. */
export interface CommonFields {
  /** Unique in a run. `kind:name` by default. */
  id?: string | undefined;
  /** These run first; if one fails, this state is skipped. */
  requires?: readonly StateRef[] | undefined;
  /** The limit for looking, acting and looking again. The run's limit by default. */
  timeoutMs?: number | undefined;
  /** It fails with `ERR_NOT_MOUNTED` unless each of these is a mount point, and acts only on those mounts. */
  needsMount?: string | readonly string[] | undefined;
  /** No symlink or `..` leads out of this directory, and links that stay inside are followed whoever owns them. */
  beneath?: string | undefined;
}

/** In a dry run, what the states before this one would have done. Empty in a real run. */
export interface Forecast {
  /** Whether an earlier state would create this path. */
  supplies(path: string): boolean;
  /** Whether an earlier state would change a mount or a symlink on the way to it, so its contents are unknown. */
  covers(path: string): boolean;
  /** The path at or above this one that an earlier state would remove. */
  removalOver(path: string): string | undefined;
  /** Whether an earlier state would remove something, or else `name`, from this directory. */
  removesFrom(path: string, name?: string): boolean;
  /** The target of a mount that an earlier state would make at or below this path, or from what is there. */
  mountUsing(path: string): string | undefined;
  /** The paths of the earlier states that would change. */
  readonly paths: ReadonlySet<string>;
}

/** What the states of one `apply` or `keep` share. */
export interface RunContext {
  readonly dryRun: boolean;
  /** True under `keep`, once the state has converged for the first time. */
  readonly repairing: boolean;
  /** True under `keep`, from the first run on. */
  readonly isKept: boolean;
  readonly preflight: boolean;
  readonly fstab: string;
  readonly runDir: string;
  /** Makes a resource once for the whole `apply` or `keep`, and closes it at the end. */
  shared<T>(key: string, make: () => T, close?: (resource: T) => unknown): T;
}

/** What `observe`, `plan` and `act` are given. */
export interface StateContext extends RunContext {
  /** The id of the state at work. */
  readonly id: string;
  /** `{ signal, timeoutMs }` with the time this state has left, and the run's `host` if it has one. Pass it to every call. */
  readonly limits: CallOptions;
  /** True in the early pass of a state that `recovers`: plan only the recovery, or nothing. */
  readonly recovering: boolean;
  /** The steps done so far in this cycle: empty at the first look, full at the second. */
  readonly done: readonly Step[];
  readonly forecast: Forecast;
  /** When this look was asked for, on `process.uptime()` in ms. Nothing older may be trusted. */
  readonly since: number;
  /** The target of the nearest mount above it that an earlier state has found in place. */
  readonly mountAbove: string | undefined;
  /** The same for any path of its footprint: the mount at or above it, also one of `needsMount`. */
  mountOver(path: string): string | undefined;
  /** The other states of the run, or of the keeper, that act at or below `path`, with real paths. */
  statesWithin(path: string): { state: State; place: Place }[];
  /** The other states that read at or below `path`, each with the real path that it reads. */
  readersWithin(path: string): { state: State; path: string }[];
  /** The states of the run, or of the keeper, that manage this subject and have no condition. */
  statesOf(subject: string): State[];
  /** @internal Whether it saves a file before a later state changes that, or copies such a backup back. */
  readonly isBackupOrRestore: boolean;
  /** @internal It is a backup whose contents are not to be renewed now. */
  readonly keepsContents: boolean;
  /** What the step at work has done so far. It is reported if the step fails, in place of `changes`. */
  record(...changes: Change[]): void;
  /**
   * For a change that must not be left half done. `work` gets fresh limits, with no signal, and the
   * state waits for it and reports how it really ended, whatever timeout or abort comes meanwhile.
   */
  uninterrupted<T>(work: (limits: CallOptions) => Promise<T>): Promise<T>;
  /** Says where symlinks led, so that a mount that lands there makes the engine look again. */
  resolvedTo(path: string): void;
  /** Whether one of this state's `triggers` changed in this run, or would. */
  changed(trigger: StateRef): boolean;
  warn(warning: string): void;
  /** Runs `work` once after the last state, however often the key is given. Failing, it warns. */
  afterRun(key: string, work: (limits: CallOptions) => Promise<void>): void;
}

/** What `watch` is given. */
export interface WatchContext extends RunContext {
  readonly limits: CallOptions;
  /** How often to look at what has no events, such as a network mount. */
  readonly probeIntervalMs: number;
  /** Says that the state may have drifted. It is only a hint to look again. */
  hint(): void;
  /** As `hint`, for when what made the state fail may have ended: it does not wait for its next retry. */
  wake(): void;
  /** While `condition` holds, the full pass leaves the state out. Hints still count. */
  skipFullPassWhile(condition: () => boolean): void;
}

type MaybePromise<T> = T | Promise<T>;

/** A kind of state. `Wanted` is what it declares, and `Observed` what one look finds. */
export interface StateDefinition<Wanted, Observed, S extends Step = Step> {
  kind: string;
  /** Looks, and changes nothing. */
  observe(wanted: Wanted, context: StateContext): MaybePromise<Observed>;
  /** Pure: the steps that lead from `observed` to `wanted`. Throws if there is no safe way. */
  plan(wanted: Wanted, observed: Observed, context: StateContext): S[] | Plan<S>;
  /** Does one step. Never called in a dry run. */
  act(wanted: Wanted, step: S, context: StateContext): MaybePromise<void>;
  /** For `keep`: arms whatever calls `context.hint()`, and returns how to disarm it. */
  watch?(wanted: Wanted, context: WatchContext): MaybePromise<() => unknown>;

  /** A check for each field; others are then refused. Without it, fields pass as they are. */
  fields?: Fields<Wanted>;
  /** Throws if the fields, each valid, do not go together. */
  validate?(wanted: Wanted): void;
  /** What the report calls it. By default its `name` or `path` field, its id or its kind. */
  name?(wanted: Wanted): string;
  footprint?(wanted: Wanted, run: Pick<RunContext, 'fstab'>): Footprint;
  /** Not asked if the kind has a `footprint`. */
  place?(wanted: Wanted): Place;
  /** Why it can't hold beside `writer`, which writes the whole of a file that this state `edits`. */
  contradicts?(wanted: Wanted, writer: State): string | undefined;
  /** What it manages; its path by default. States of one subject take turns. */
  subject?(wanted: Wanted): string | undefined;
  /** What it says of its subject. Two states that give one key different values are refused. */
  claims?(
    wanted: Wanted,
    run?: Pick<RunContext, 'fstab'>,
  ): Record<string, string | number | boolean | undefined>;
  /** States that it requires, and whose changes it reacts to through `context.changed`. */
  triggers?(wanted: Wanted): readonly StateRef[];
  /**
   * Called before a trigger acts, to record what is then owed in case the process dies. What it
   * returns is called if the trigger ends without changing anything.
   */
  beforeTrigger?(
    wanted: Wanted,
    trigger: State,
    context: StateContext,
  ): Promise<(() => Promise<void>) | undefined>;
  /** Whether it also gets an early pass, before its requisites are looked at. */
  recovers?(wanted: Wanted): boolean;
}

/** How a state stands to others, beyond `requires`. Salt's requisites map onto these. */
export interface Relations {
  /** Unique in a run, and what a string reference means first. Its id by default. */
  key: string;
  requires: readonly StateRef[];
  /** Runs after these, and is skipped only if all of them failed. */
  requiresAny?: readonly StateRef[];
  /** Runs after these, however they ended. */
  after?: readonly StateRef[];
  /** Requires these, and runs only if one of them changed. */
  onChanges?: readonly StateRef[];
  /** Runs after these, and only if one of them failed. */
  onFail?: readonly StateRef[];
  /** Runs after these, and only if all of them failed. */
  onFailAll?: readonly StateRef[];
  /** Where it was declared, as `file:line`. */
  origin?: string;
  /** Found while loading it; they go into its result. */
  warnings?: readonly string[];
  /** It is not run: it is reported as skipped, for this reason, and so are its dependants. */
  skip?: string;
  /** An error with one of these codes leaves it skipped, and so does not fail the run. */
  skipOn?: readonly string[];
}

/** A declared state: inert data until `apply` or `keep` runs it. */
export interface State extends Readonly<Relations> {
  readonly id: string;
  readonly kind: string;
  readonly name: string;
  readonly timeoutMs: number | undefined;
  readonly needsMount?: readonly string[];
  readonly beneath?: string;
  readonly wanted: unknown;
  readonly definition: StateDefinition<unknown, unknown>;
}

// By shape and not by class, since a state file may import another copy of hoststate.
export function isState(value: unknown): value is State {
  const state = value as Partial<State> | null | undefined;
  return typeof state?.key === 'string' && typeof state.definition?.observe === 'function';
}

// A state that runs only on a condition may undo another on purpose.
export function isConditional({ onChanges, onFail, onFailAll, skip }: State): boolean {
  return Boolean(onChanges?.length || onFail?.length || onFailAll?.length) || skip !== undefined;
}

/** One state is a list of one. Anything else is left for the graph to refuse. */
export function listOfStates(states: State | readonly State[]): readonly State[] {
  return isState(states) ? [states] : states;
}

/** The paths of its `footprint` or `place`, as it spells them, with the main one first. */
export function footprintOf(
  { id, definition, wanted }: State,
  run: Pick<RunContext, 'fstab'>,
): { paths: DeclaredPath[]; createsParents: boolean } {
  const footprint = definition.footprint?.(wanted, run);
  if (footprint)
    return { paths: pathsOfFootprint(footprint, id), createsParents: !!footprint.createsParents };
  const place = definition.place?.(wanted);
  return { paths: place ? pathsOfPlace(place, id) : [], createsParents: false };
}

export function keyOf(ref: StateRef): string {
  return typeof ref === 'string' ? ref : ref.key;
}

const stateRef: Field<StateRef> = (value, name) => {
  if (typeof value === 'string' || isState(value)) return value;
  throw expected(name, 'a list of states or ids', value);
};

/** The check for a field that lists states, such as `restartOn`. */
export const stateRefs: Field<readonly StateRef[]> = withDefault<readonly StateRef[]>(
  listOf(stateRef),
  [],
);

const commonFields = {
  id: optional(text),
  requires: stateRefs,
  timeoutMs: optional(milliseconds),
};
type Common = { [Name in keyof typeof commonFields]: ReturnType<(typeof commonFields)[Name]> };

function readUnchecked(input: unknown): unknown {
  const { id, requires, timeoutMs, ...own } = record(input, 'its argument');
  return { ...own, ...readFields<Common>({ id, requires, timeoutMs }, commonFields) };
}

function fallbackName(wanted: unknown, kind: string): string {
  const { name, path, id } = wanted as Record<string, unknown>;
  return [name, path, id].find((value) => typeof value === 'string') ?? kind;
}

/** Gives the function that declares a state of this kind. `moreFields` are checked beside its own. */
export function defineKind<Wanted, Observed, S extends Step = Step, Input = Wanted>(
  definition: StateDefinition<Wanted, Observed, S>,
  moreFields?: object,
): (fields: Input & CommonFields) => State {
  const kind = text(record(definition, 'definition').kind, 'kind');
  for (const hook of ['observe', 'plan', 'act'] as const) callback(definition[hook], hook);
  const fields = definition.fields && { ...moreFields, ...definition.fields, ...commonFields };
  const read = fields ? fieldsReader(fields as Fields<unknown>, 'its argument') : readUnchecked;

  return (input) => {
    try {
      const wanted = read(input) as Wanted & Common;
      definition.validate?.(wanted);
      const name = definition.name?.(wanted) ?? fallbackName(wanted, kind);
      const { id = `${kind}:${name}`, requires, timeoutMs } = wanted;
      const erased = definition as unknown as State['definition'];
      return { id, key: id, kind, name, requires, timeoutMs, wanted, definition: erased };
    } catch (error) {
      if (!hasCode(error, 'ERR_INVALID_ARGUMENT')) throw error;
      throw new HostStateError('ERR_INVALID_STATE', `${kind}: ${error.message}`, {
        field: error.field,
      });
    }
  };
}

export type Disarm = () => unknown;

/** Arms all of these watches, or none. */
export async function watchAll(
  ...arming: (Promise<Disarm | undefined> | false)[]
): Promise<Disarm> {
  const outcomes = await Promise.allSettled(arming);
  const stops = outcomes.map((one) => (one.status === 'fulfilled' ? one.value : undefined));
  const disarm = (): Promise<unknown> =>
    Promise.all(stops.map((stop) => (stop ? stop() : undefined)));
  const failure = outcomes.find((one) => one.status === 'rejected');
  if (!failure) return disarm;
  await disarm();
  throw failure.reason;
}

/** A copy of `state` that stands differently to the others. */
export function relate(state: State, relations: Partial<Relations>): State {
  return { ...state, ...relations };
}

// The service states. What talks to systemd is in cycle.ts, and loads at the first check.

import { boolean, expected, type Fields, optional } from '../../base/fields.js';
import {
  type CommonFields,
  type State,
  type StateDefinition,
  type StateRef,
  stateRefs,
} from '../../engine/state.js';
import { type Scope, scopeField } from '../../systemd/unit-name.js';
import { defineState } from '../define.js';
import { type Goal, type Observed, type ServiceStep, subjectOf } from './goal.js';
import { unitField } from './unit-paths.js';

/** The fields that every service state takes. */
export interface ServiceFields extends CommonFields {
  /** `nginx` means `nginx.service`. Other types of unit, instances and aliases work too. */
  unit: string;
  /** `user` is the calling user's own systemd. `system` by default. */
  scope?: Scope | undefined;
}

/** The fields of `serviceStopped`. */
export interface ServiceStoppedFields extends ServiceFields {
  /** Whether it starts at boot. */
  enabled?: boolean | undefined;
  /** After acting, watch the unit this long, and fail if it does not stay that way. */
  settleMs?: number | undefined;
}

/** The fields of `serviceRunning`. */
export interface ServiceRunningFields extends ServiceStoppedFields {
  /** Requires these, and restarts once if any of them changed. */
  restartOn?: readonly StateRef[] | undefined;
  /** Requires these, and reloads once if any of them changed and no restart is due. */
  reloadOn?: readonly StateRef[] | undefined;
  /** For `reloadOn`: restart a unit that can't be reloaded, and do not fail. */
  forceReload?: boolean | undefined;
  /** Remove a mask first: any, or only the one of that kind. Without it a masked unit fails. */
  unmask?: boolean | 'persistent' | 'runtime' | undefined;
}

/** The fields of `serviceMasked` and `serviceUnmasked`. */
export interface ServiceMaskFields extends ServiceFields {
  /** True means the mask that lasts until the next boot, and false the one that stays. */
  runtime?: boolean | undefined;
}

type Cycle = typeof import('./cycle.js');
let cycle: Cycle | undefined;

async function load(): Promise<Cycle> {
  cycle ??= await import('./cycle.js');
  return cycle;
}

type Own<Input> = Omit<Input, keyof CommonFields | 'scope'> & { scope: Scope };

function defineService<Input extends ServiceFields>(
  kind: string,
  fields: Fields<Own<Input>>,
  goalOf: (wanted: Own<Input>) => Goal,
): (fields: Input) => State {
  const definition: StateDefinition<Own<Input>, Observed, ServiceStep> = {
    kind,
    fields,
    name: (wanted) => goalOf(wanted).unit,
    subject: (wanted) => subjectOf(wanted.scope, goalOf(wanted).unit),
    claims: (wanted) => {
      const { running, enabled, mask, unmask } = goalOf(wanted);
      return { running, enabled, masked: mask ? true : unmask === true ? false : undefined };
    },
    triggers: (wanted) => {
      const { restartOn = [], reloadOn = [] } = goalOf(wanted);
      return [...restartOn, ...reloadOn];
    },
    observe: async (wanted, context) => (cycle ?? (await load())).observe(goalOf(wanted), context),
    plan: (wanted, observed, context) => (cycle as Cycle).plan(goalOf(wanted), observed, context),
    act: async (wanted, step, context) => (await load()).act(goalOf(wanted), step, context),
    watch: async (wanted, context) => (await load()).watch(goalOf(wanted), context),
    beforeTrigger: async (wanted, trigger, context) =>
      (await load()).recordPendingRestart(goalOf(wanted), trigger, context),
  };
  return defineState<Own<Input>, Observed, ServiceStep, Input>(definition);
}

const fileFields = { unit: unitField(true), scope: scopeField };
const maskFields = { ...fileFields, runtime: optional(boolean) };
const stoppedFields = {
  unit: unitField(false),
  scope: scopeField,
  enabled: optional(boolean),
  settleMs: optional((value, name) => {
    if (typeof value === 'number' && value >= 0 && Number.isFinite(value)) return value;
    throw expected(name, 'a finite number of milliseconds', value);
  }),
};

/** Declares that a unit is active. It first waits for a start or stop that is under way. */
export const serviceRunning: (fields: ServiceRunningFields) => State =
  defineService<ServiceRunningFields>(
    'serviceRunning',
    {
      ...stoppedFields,
      restartOn: stateRefs,
      reloadOn: stateRefs,
      forceReload: optional(boolean),
      unmask: optional((value, name) => {
        if (typeof value === 'boolean' || value === 'persistent' || value === 'runtime')
          return value;
        throw expected(name, 'true, false, "persistent" or "runtime"', value);
      }),
    },
    (wanted) => ({ ...wanted, running: true }),
  );

/** Declares that a unit is not running: it is inactive or failed, or does not exist. */
export const serviceStopped: (fields: ServiceStoppedFields) => State =
  defineService<ServiceStoppedFields>('serviceStopped', stoppedFields, (wanted) => ({
    ...wanted,
    running: false,
  }));

/** Declares that a unit starts at boot. It is neither started nor stopped now. */
export const serviceEnabled: (fields: ServiceFields) => State = defineService<ServiceFields>(
  'serviceEnabled',
  fileFields,
  (wanted) => ({ ...wanted, enabled: true }),
);

/** Declares that a unit does not start at boot, or does not exist. It is not stopped now. */
export const serviceDisabled: (fields: ServiceFields) => State = defineService<ServiceFields>(
  'serviceDisabled',
  fileFields,
  (wanted) => ({ ...wanted, enabled: false }),
);

/** Declares that a unit is masked, so that it can't be started. One that runs is not stopped. */
export const serviceMasked: (fields: ServiceMaskFields) => State = defineService<ServiceMaskFields>(
  'serviceMasked',
  maskFields,
  ({ unit, scope, runtime }) => ({ unit, scope, mask: runtime ? 'runtime' : 'persistent' }),
);

/** Declares that a unit is not masked. With `runtime`, only that kind of mask counts. */
export const serviceUnmasked: (fields: ServiceMaskFields) => State =
  defineService<ServiceMaskFields>('serviceUnmasked', maskFields, ({ unit, scope, runtime }) => ({
    unit,
    scope,
    unmask: runtime === undefined || (runtime ? 'runtime' : 'persistent'),
  }));

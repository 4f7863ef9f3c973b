// Decides what a unit needs. Pure.
import type { Change, Plan, StateContext } from '../../engine/state.js';
import { loadError, SystemdError } from '../../systemd/errors.js';
import type { JobType } from '../../systemd/jobs.js';
import { isRunning, isStopped } from '../../systemd/phases.js';
import type { Boot, Goal, Observed, ServiceStep } from './goal.js';

export type PlanContext = Pick<StateContext, 'changed' | 'done' | 'repairing'>;

interface Part {
  steps: ServiceStep[];
  warning?: string;
}

const NOTHING: Part = { steps: [] };
const JOB_ACTIONS = /^(start|stop|restart|reload)$/;

// Why enabling and disabling do nothing to a unit in this state.
const NOT_SWITCHABLE: Record<string, string> = {
  static: 'it has no [Install] section, or its package has linked it for good',
  generated: 'a generator made it, from fstab for example',
  transient: 'it was made at run time',
};

const toggled = (field: string, to: boolean): Change[] => [{ field, from: !to, to }];
const isMasked = ({ unitFileState }: Observed): boolean => !!unitFileState?.startsWith('masked');

function refuse(loadState: string, verb: string, goal: Goal, { name: unit }: Observed): void {
  const error = loadError(loadState, { what: `${verb} ${unit}`, scope: goal.scope, unit });
  if (error) throw error;
}

/** Whether the goal removes the mask that the unit has. */
export function removesMask(
  { unmask }: Goal,
  { unitFileState }: Pick<Observed, 'unitFileState'>,
): boolean {
  if (unitFileState === 'masked') return unmask === true || unmask === 'persistent';
  return unitFileState === 'masked-runtime' && (unmask === true || unmask === 'runtime');
}

function planMask(goal: Goal, observed: Observed): Part {
  const { name: unit, unitFileState } = observed;
  if (goal.mask) {
    const runtime = goal.mask === 'runtime';
    if (unitFileState === 'masked' || (runtime && isMasked(observed))) return NOTHING;
    const changes = [{ field: 'masked', from: isMasked(observed) && 'runtime', to: true }];
    return { steps: [{ action: 'mask', unit, runtime, changes }] };
  }
  if (!goal.unmask || !isMasked(observed)) return NOTHING;
  const runtime = unitFileState === 'masked-runtime';
  if (!removesMask(goal, observed)) {
    return { steps: [], warning: `${unit} keeps its ${runtime ? 'runtime' : 'persistent'} mask` };
  }
  const steps: ServiceStep[] = [
    { action: 'unmask', unit, runtime, changes: toggled('masked', false) },
  ];
  // The mask that is seen may hide one of the other kind.
  if (goal.unmask === true) steps.push({ action: 'unmask', unit, runtime: !runtime });
  return { steps };
}

function refusal(unit: string, verb: string, reason: string): SystemdError {
  return new SystemdError('ERR_SYSTEMD_REFUSED', `can't ${verb} ${unit}: ${reason}`, { unit });
}

/** Whether it differs from what is declared in a way that enabling or disabling would mend. */
export function differsAtBoot(enabled: boolean, { links, unitFileState = '' }: Boot): boolean {
  if (links) return links.differing.length > 0;
  if (NOT_SWITCHABLE[unitFileState]) return false;
  return enabled
    ? !/^(enabled|indirect)$/.test(unitFileState)
    : unitFileState.startsWith('enabled');
}

function refuseUnloadable(goal: Goal, observed: Observed): void {
  if (observed.willBeLoadable || removesMask(goal, observed)) return;
  if (isMasked(observed)) refuse('masked', 'enabling', goal, observed);
  if (!observed.unitFileState) refuse('not-found', 'enabling', goal, observed);
  if (observed.unitFileState === 'bad') refuse('error', 'enabling', goal, observed);
}

function planEnabled(goal: Goal, observed: Observed): Part {
  const { name: unit, unitFileState = '', links, willBeEdited } = observed;
  refuseUnloadable(goal, observed);
  const differs = differsAtBoot(true, observed);
  const taken = links?.taken?.[0] && `its alias ${links.taken[0]} belongs to another unit`;
  if (!willBeEdited) {
    if (links?.needsInstance) {
      const example = unit.replace('@', '@NAME');
      throw refusal(
        unit,
        'enable',
        `it has no DefaultInstance=; name an instance, as in ${example}`,
      );
    }
    // systemd would make the other links, and then fail.
    const lacksMore = differs || unitFileState !== 'enabled';
    if (taken && lacksMore) throw refusal(unit, 'enable', `${taken}; disable that one first`);
  }
  const asksNothing = unitFileState !== 'enabled' && !links?.areAsked;
  if (differs || (willBeEdited && unitFileState !== 'enabled' && (asksNothing || taken))) {
    const changes = [{ field: 'enabled', from: unitFileState === 'enabled' && 'partly', to: true }];
    return { steps: [{ action: 'enable', unit, runtime: false, changes }] };
  }
  if (taken) return { steps: [], warning: `${unit} is enabled, but ${taken}` };
  // A dry run can't read the [Install] section that an earlier state would write.
  if (willBeEdited && !goal.running) return { steps: [{ action: 'enable', unit, runtime: false }] };
  if (!asksNothing) return NOTHING;
  const reason = NOT_SWITCHABLE[unitFileState] ?? 'no [Install] section asks for a link';
  return { steps: [], warning: `${unit} is ${unitFileState} and can't be enabled: ${reason}` };
}

function planDisabled(goal: Goal, observed: Observed): Part {
  const { name: unit, unitFileState = '' } = observed;
  if (differsAtBoot(false, observed) || removesMask(goal, observed)) {
    const changes = toggled('enabled', false);
    return { steps: [{ action: 'disable', unit, runtime: false, changes }] };
  }
  if (unitFileState === 'enabled' && goal.scope === 'user') {
    throw refusal(
      unit,
      'disable',
      `it is enabled for all users; run \`systemctl --global disable ${unit}\`, or mask it`,
    );
  }
  if (unitFileState.startsWith('enabled')) {
    throw refusal(
      unit,
      'disable',
      'its link is not one that systemctl makes, but a generator for example; mask it instead',
    );
  }
  const reason = NOT_SWITCHABLE[unitFileState];
  if (!reason) return NOTHING;
  return { steps: [], warning: `${unit} is ${unitFileState} and can't be disabled: ${reason}` };
}

function planBoot(goal: Goal, observed: Observed): Part {
  const { enabled } = goal;
  const { name: unit, initScript } = observed;
  if (enabled === undefined) return NOTHING;
  if (!initScript || observed.willBeLoadable) {
    return (enabled ? planEnabled : planDisabled)(goal, observed);
  }
  if (initScript.isEnabled === enabled) return NOTHING;
  const verb = enabled ? 'enable' : 'disable';
  const cure = `run \`systemctl ${verb} ${unit}\`, which calls the distribution's tool for that`;
  throw refusal(unit, verb, `it is the init script ${initScript.path}; ${cure}`);
}

export function triggeredJob(
  goal: Goal,
  { pendingRestarts, canReload, isDead }: Observed,
  context: PlanContext,
): JobType | undefined {
  const isDue = (action: string, triggers: Goal['restartOn']): boolean =>
    pendingRestarts.some((pending) => pending.action === action) ||
    !!triggers?.some((ref) => context.changed(ref));
  if (isDead || isDue('restart', goal.restartOn)) return 'restart';
  if (isDue('reload', goal.reloadOn)) return goal.forceReload && !canReload ? 'restart' : 'reload';
  return undefined;
}

function planRunning(goal: Goal, observed: Observed, context: PlanContext): Part {
  const { name: unit, isOneshot } = observed;
  const job = (action: JobType, field: string): ServiceStep[] => [
    {
      action,
      unit,
      seen: observed,
      clears: observed.pendingRestarts.map(({ token }) => token),
      changes: toggled(field, true),
    },
  ];
  // Any job has taken in the triggers, a fresh start included.
  const hasActed = context.done.some(({ action }) => JOB_ACTIONS.test(action));
  const due = hasActed ? undefined : triggeredJob(goal, observed, context);

  if (isRunning(observed)) {
    if (due) return { steps: job(due, due === 'restart' ? 'restarted' : 'reloaded') };
    const isOrphan = observed.loadState !== 'loaded' && !removesMask(goal, observed);
    if (!isOrphan || observed.outdated) return NOTHING;
    // Unlike a service, it does nothing without its file.
    if (/\.(socket|timer|path)$/.test(unit) && !observed.willBeLoadable)
      refuse(observed.loadState, 'running', goal, observed);
    return {
      steps: [],
      warning: `${unit} runs, but could not start again: it is ${observed.loadState}`,
    };
  }
  if (isOneshot) {
    const warning = `${unit} is a oneshot without RemainAfterExit=, so each apply that checks it runs it`;
    const hasRun = hasActed || (context.repairing && !due);
    return { steps: hasRun ? [] : job('start', 'ran'), warning };
  }
  const mayLoadAnew = observed.outdated || observed.willBeLoadable || removesMask(goal, observed);
  if (!mayLoadAnew) refuse(observed.loadState, 'starting', goal, observed);
  return { steps: job('start', 'running') };
}

function planStopped(observed: Observed): Part {
  const willStart = /start/.test(observed.job);
  if (isStopped(observed) && !willStart) return NOTHING;
  return {
    steps: [
      {
        action: 'stop',
        unit: observed.name,
        seen: observed,
        clears: [],
        changes: toggled('running', false),
      },
    ],
  };
}

function describe(goal: Goal, observed: Observed, steps: ServiceStep[]): string {
  const { name, loadState, activeState, subState, unitFileState } = observed;
  if (steps.length > 0) {
    const actions = [...new Set(steps.map(({ action }) => action))].join(', ');
    // `is-enabled` does not show why these need a change.
    const isPartial = unitFileState !== (goal.enabled ? 'disabled' : 'enabled');
    const links = isPartial ? observed.links?.differing.join(', ') : '';
    return `${name}: ${actions}${links ? ` (${goal.enabled ? 'missing' : 'linked as'} ${links})` : ''}`;
  }
  const isFileOnly = goal.running === undefined;
  if (isFileOnly && observed.initScript) {
    return `${name} is an init script, and ${observed.initScript.isEnabled ? 'enabled' : 'disabled'}`;
  }
  if (isFileOnly ? !unitFileState : loadState === 'not-found' && isStopped(observed)) {
    return `${name} does not exist`;
  }
  const facts = [isFileOnly ? '' : `${activeState} (${subState})`, unitFileState];
  return `${name} is ${facts.filter(Boolean).join(' and ')}`;
}

export function plan(goal: Goal, observed: Observed, context: PlanContext): Plan<ServiceStep> {
  const mask = planMask(goal, observed);
  const boot = planBoot(goal, observed);
  const fileSteps = [...mask.steps, ...boot.steps];
  let life = NOTHING;
  const changes = observed.outdated ? toggled('daemonReloaded', true) : [];
  const reload = (needed: boolean, step: Pick<ServiceStep, 'changes'> = {}): ServiceStep[] =>
    needed
      ? [
          {
            action: 'daemon-reload',
            name: observed.name,
            hasJob: life.steps.some(({ action }) => action !== 'reload'),
            effects: { triggers: false },
            ...step,
          },
        ]
      : [];

  let steps = [...fileSteps, ...reload(fileSteps.length > 0)];
  if (goal.running) {
    life = planRunning(goal, observed, context);
    const isBeforeJob = observed.mayBeOutdated && life.steps.length > 0;
    steps = [
      ...fileSteps,
      ...reload(fileSteps.length > 0 || observed.outdated || isBeforeJob, { changes }),
      ...life.steps,
    ];
  } else if (goal.running === false) {
    // Stopped first: disabling removes its aliases, and may remove the link to its file.
    life = planStopped(observed);
    steps = [
      ...reload((observed.outdated || observed.mayBeOutdated) && life.steps.length > 0, {
        changes,
      }),
      ...life.steps,
      ...steps,
    ];
  }
  const warnings = [mask, boot, life].flatMap(({ warning }) => warning ?? []);
  return { steps, warnings, comment: describe(goal, observed, steps) };
}

// Decides what a unit needs. Pure.
import type { Change, Plan, StateContext } from '../../engine/state.js';
import { loadError } from '../../systemd/errors.js';
import type { JobType } from '../../systemd/jobs.js';
import { isRunning, isStopped } from '../../systemd/phases.js';
import type { Goal, Observed, ServiceStep } from './goal.js';

export type PlanContext = Pick<StateContext, 'changed' | 'done' | 'repairing'>;

interface Part {
  steps: ServiceStep[];
  warning?: string;
}

const NOTHING: Part = { steps: [] };
const JOB_ACTIONS = /^(start|stop|restart|reload)$/;

// Why enabling and disabling do nothing to a unit in this state.
const NOT_SWITCHABLE: Record<string, string> = {
  static: 'it has no [Install] section',
  indirect: 'it is enabled only through other units',
  alias: 'it is only another name for a unit',
  generated: 'a generator made it, from fstab or an init script for example',
  transient: 'it was made at run time',
};

const turns = (field: string, to: boolean): Change[] => [{ field, from: !to, to }];
const isMasked = ({ unitFileState }: Observed): boolean => !!unitFileState?.startsWith('masked');

function refuse(loadState: string, verb: string, goal: Goal, { name: unit }: Observed): void {
  const error = loadError(loadState, { what: `${verb} ${unit}`, scope: goal.scope, unit });
  if (error) throw error;
}

/** Whether the goal removes the mask that the unit has. */
export function liftsMask(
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
  if (!liftsMask(goal, observed)) {
    return { steps: [], warning: `${unit} keeps its ${runtime ? 'runtime' : 'persistent'} mask` };
  }
  const steps: ServiceStep[] = [
    { action: 'unmask', unit, runtime, changes: turns('masked', false) },
  ];
  // The mask that is seen may hide one of the other kind.
  if (goal.unmask === true) steps.push({ action: 'unmask', unit, runtime: !runtime });
  return { steps };
}

function planBoot(goal: Goal, observed: Observed): Part {
  const { enabled } = goal;
  const { name: unit, unitFileState = '' } = observed;
  if (enabled === undefined) return NOTHING;
  const reason = NOT_SWITCHABLE[unitFileState];
  if (reason) {
    const verb = enabled ? 'enabled' : 'disabled';
    return { steps: [], warning: `${unit} is ${unitFileState} and can't be ${verb}: ${reason}` };
  }
  const changes = turns('enabled', enabled);
  const isHidden = liftsMask(goal, observed);
  if (!enabled) {
    if (!unitFileState.startsWith('enabled') && !isHidden) return NOTHING;
    return {
      steps: [{ action: 'disable', unit, runtime: unitFileState === 'enabled-runtime', changes }],
    };
  }
  if (unitFileState === 'enabled') return NOTHING;
  if (!observed.foreseen && !isHidden) {
    if (isMasked(observed)) refuse('masked', 'enabling', goal, observed);
    if (unitFileState === '') refuse('not-found', 'enabling', goal, observed);
    if (unitFileState === 'bad') refuse('error', 'enabling', goal, observed);
  }
  return { steps: [{ action: 'enable', unit, runtime: false, changes }] };
}

function reaction(
  goal: Goal,
  { debts, canReload }: Observed,
  context: PlanContext,
): JobType | undefined {
  const isDue = (action: string, triggers: Goal['restartOn']): boolean =>
    debts.some((debt) => debt.action === action) || !!triggers?.some((ref) => context.changed(ref));
  if (isDue('restart', goal.restartOn)) return 'restart';
  if (isDue('reload', goal.reloadOn)) return goal.forceReload && !canReload ? 'restart' : 'reload';
  return undefined;
}

function planRunning(goal: Goal, observed: Observed, context: PlanContext): Part {
  const { name: unit, runsToEnd } = observed;
  const job = (action: JobType, field: string): ServiceStep[] => [
    { action, unit, pays: observed.debts.map(({ token }) => token), changes: turns(field, true) },
  ];
  // Any job has taken in the triggers, a fresh start included.
  const hasActed = context.done.some(({ action }) => JOB_ACTIONS.test(action));
  const due = hasActed ? undefined : reaction(goal, observed, context);

  if (isRunning(observed)) {
    if (due) return { steps: job(due, due === 'restart' ? 'restarted' : 'reloaded') };
    const isOrphan = observed.loadState !== 'loaded' && !liftsMask(goal, observed);
    if (!isOrphan || observed.outdated) return NOTHING;
    return {
      steps: [],
      warning: `${unit} runs, but could not start again: it is ${observed.loadState}`,
    };
  }
  if (runsToEnd) {
    const warning = `${unit} is a oneshot without RemainAfterExit=, so each apply runs it`;
    const isSpent = hasActed || (context.repairing && !due);
    return { steps: isSpent ? [] : job('start', 'ran'), warning };
  }
  const mayLoadAnew = observed.outdated || observed.foreseen || liftsMask(goal, observed);
  if (!mayLoadAnew) refuse(observed.loadState, 'starting', goal, observed);
  return { steps: job('start', 'running') };
}

function planStopped(observed: Observed): Part {
  const willStart = /start/.test(observed.job);
  if (isStopped(observed) && !willStart) return NOTHING;
  return {
    steps: [{ action: 'stop', unit: observed.name, pays: [], changes: turns('running', false) }],
  };
}

function describe(goal: Goal, observed: Observed, steps: ServiceStep[]): string {
  const { name, loadState, activeState, subState, unitFileState } = observed;
  if (steps.length > 0) {
    return `${name}: ${[...new Set(steps.map(({ action }) => action))].join(', ')}`;
  }
  const isFileOnly = goal.running === undefined;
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
  const changes = observed.outdated ? turns('daemonReloaded', true) : [];
  const reload = (needed: boolean, step: Pick<ServiceStep, 'changes'> = {}): ServiceStep[] =>
    needed ? [{ action: 'daemon-reload', ...step }] : [];

  let life = NOTHING;
  let steps = [...fileSteps, ...reload(fileSteps.length > 0)];
  if (goal.running) {
    life = planRunning(goal, observed, context);
    steps = [
      ...fileSteps,
      ...reload(fileSteps.length > 0 || observed.outdated, { changes }),
      ...life.steps,
    ];
  } else if (goal.running === false) {
    // Stopped first: disabling removes its aliases, and may remove the link to its file.
    life = planStopped(observed);
    steps = [
      ...reload(observed.outdated && life.steps.length > 0, { changes }),
      ...life.steps,
      ...steps,
    ];
  }
  const warnings = [mask, boot, life].flatMap(({ warning }) => warning ?? []);
  return { steps, warnings, comment: describe(goal, observed, steps) };
}

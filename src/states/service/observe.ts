// Looks at a unit. One that is as it should be costs a share of one round trip.
import type { StateContext } from '../../engine/state.js';
import { Deadline } from '../../limits.js';
import { explainRest, runsToEnd, waitOut } from '../../systemd/jobs.js';
import { isInTransit, isRunning, isStopped, type Phase } from '../../systemd/phases.js';
import { readKnownProperties } from '../../systemd/status.js';
import type { Glance } from '../../systemd/survey.js';
import { readUnitFileState } from '../../systemd/unit-files.js';
import { isTemplate } from '../../systemd/unit-name.js';
import { readDebts } from './debts.js';
import type { Goal, Observed, ServiceStep } from './goal.js';
import { type Link, linkTo } from './link.js';
import { liftsMask } from './plan.js';
import { foreseeFiles } from './unit-paths.js';

/** Whether the unit is on a way that must end before anything can be said or done. */
function mustWait({ running }: Goal, phase: Phase, job: string): boolean {
  if (running === undefined) return false;
  if (job === 'stop' || phase.activeState === 'deactivating') return true;
  // A start may never end, so one that is not wanted is not waited for.
  if (!running) return false;
  if (isRunning(phase)) return job === 'restart';
  return isInTransit(phase) || (isStopped(phase) && job !== '');
}

async function glanceAtRest(
  { bus, survey }: Link,
  goal: Goal,
  unit: string,
  checksFiles: boolean,
  deadline: Deadline,
): Promise<Glance> {
  if (isTemplate(unit)) {
    const rest = { loadState: '', activeState: 'inactive', subState: 'dead', job: '' };
    return { name: unit, description: '', ...rest, outdated: false };
  }
  const glance = await survey.look(unit, checksFiles, deadline);
  if (!mustWait(goal, glance, glance.job)) return glance;
  const isBusy = (phase: Phase, hasJob: boolean): boolean =>
    mustWait(goal, phase, hasJob ? glance.job : '');
  await waitOut(bus, unit, isBusy, deadline);
  return survey.look(unit, checksFiles, deadline);
}

function foresee(goal: Goal, observed: Observed, context: StateContext): void {
  const { unitFile, dropIn } = foreseeFiles(
    [goal.unit, observed.name],
    goal.scope,
    context.forecast,
  );
  const unmasked = context.shared(`${goal.scope} units to be unmasked`, () => new Set<string>());
  const isMasked = observed.loadState === 'masked';
  observed.foreseen = unitFile || (isMasked && unmasked.has(observed.name));
  observed.outdated ||= !!goal.running && observed.loadState === 'loaded' && (unitFile || dropIn);
  if (liftsMask(goal, observed)) unmasked.add(observed.name);
}

export async function observe(goal: Goal, context: StateContext): Promise<Observed> {
  const deadline = Deadline.from(context.limits);
  const link = await linkTo(goal.scope, context);
  const { bus } = link;
  const done = context.done as readonly ServiceStep[];
  const isFirstLook = done.length === 0;
  // Disabling removes aliases, so the second look goes by the primary name.
  const unit = done.find((step) => 'unit' in step)?.unit ?? goal.unit;
  const checksFiles = isFirstLook && goal.running !== undefined;
  const [glance, debts] = await Promise.all([
    glanceAtRest(link, goal, unit, checksFiles, deadline),
    isFirstLook && goal.running ? readDebts(goal, context) : [],
  ]);
  // systemd does not notice a new file that overrides the one which it has read.
  const outdated = glance.outdated || debts.some(({ unitFile }) => unitFile);
  const observed: Observed = { ...glance, outdated, debts, runsToEnd: false, foreseen: false };

  const isMissing = !!goal.running && glance.loadState === 'not-found';
  if (goal.enabled !== undefined || goal.mask || goal.unmask || isMissing) {
    observed.unitFileState = await readUnitFileState(bus, glance.name, deadline);
    // Before version 246, systemd does not look again for a unit that it once missed.
    observed.outdated ||= isFirstLook && isMissing && observed.unitFileState !== '';
  }
  if (isFirstLook && goal.forceReload) {
    const { CanReload } = await readKnownProperties(bus, glance.name, ['CanReload'], deadline);
    observed.canReload = CanReload === true;
  }
  if (goal.running && !isRunning(glance) && glance.loadState === 'loaded') {
    observed.runsToEnd = await runsToEnd(bus, glance.name, deadline);
    const wasStarted = done.some((step) => 'pays' in step);
    if (wasStarted && !observed.runsToEnd) throw await explainRest(bus, glance.name, deadline);
  }
  if (context.dryRun) foresee(goal, observed, context);
  return observed;
}

// Observes a unit. Units that need no change share one round trip.

import { Deadline } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import type { Bus } from '../../systemd/bus.js';
import { isOneshot, notUpError, waitWhileBusy } from '../../systemd/jobs.js';
import { isInTransit, isRunning, isStopped, type Phase } from '../../systemd/phases.js';
import { readKnownProperties } from '../../systemd/properties.js';
import type { UnitSnapshot } from '../../systemd/snapshots.js';
import { isTemplate } from '../../systemd/unit-name.js';
import { isDead } from './activators.js';
import { observeBoot } from './boot.js';
import { warnOfComplaints } from './complaints.js';
import { type Connection, connectionTo } from './connection.js';
import type { Goal, Observed, ServiceStep } from './goal.js';
import { hasOwnFilesChanged, isOverridden } from './outdated.js';
import { readPendingRestarts } from './pending-restarts.js';
import { removesMask, triggeredJob } from './plan.js';
import { predictFiles } from './unit-paths.js';

/** Whether the unit is in a transition that must end before anything can be said or done. */
function mustWait({ running }: Goal, phase: Phase, job: string): boolean {
  if (running === undefined) return false;
  if (job === 'stop' || phase.activeState === 'deactivating') return true;
  // A start may never end, so one that is not wanted is not waited for.
  if (!running) return false;
  if (isRunning(phase)) return job === 'restart';
  return isInTransit(phase) || (isStopped(phase) && job !== '');
}

async function snapshotWhenIdle(
  { bus, snapshots }: Connection,
  goal: Goal,
  unit: string,
  checksFiles: boolean,
  deadline: Deadline,
): Promise<UnitSnapshot> {
  if (isTemplate(unit)) {
    const rest = { loadState: '', activeState: 'inactive', subState: 'dead', job: '' };
    return { name: unit, description: '', ...rest, outdated: false };
  }
  const snapshot = await snapshots.look(unit, checksFiles, deadline);
  if (!mustWait(goal, snapshot, snapshot.job)) return snapshot;
  const isBusy = (phase: Phase, hasJob: boolean): boolean =>
    mustWait(goal, phase, hasJob ? snapshot.job : '');
  await waitWhileBusy(bus, unit, isBusy, deadline);
  return snapshots.look(unit, checksFiles, deadline);
}

function applyForecast(goal: Goal, observed: Observed, context: StateContext): void {
  const { unitFile, dropIn } = predictFiles(
    [goal.unit, observed.name],
    goal.scope,
    context.forecast,
  );
  const unmasked = context.shared(`${goal.scope} units to be unmasked`, () => new Set<string>());
  const isMasked = observed.loadState === 'masked';
  observed.willBeLoadable = unitFile || (isMasked && unmasked.has(observed.name));
  observed.willBeEdited = unitFile || dropIn;
  observed.outdated ||= !!goal.running && observed.loadState === 'loaded' && observed.willBeEdited;
  if (removesMask(goal, observed)) unmasked.add(observed.name);
}

/** Adds what decides which job a unit that is to run gets, and whether a daemon-reload comes first. */
async function observeForJob(
  bus: Bus,
  goal: Goal,
  observed: Observed,
  context: StateContext,
): Promise<void> {
  const deadline = Deadline.from(context.limits);
  const { name } = observed;
  const isFirstCheck = context.done.length === 0;
  if (isFirstCheck && goal.forceReload) {
    const { CanReload } = await readKnownProperties(bus, name, ['CanReload'], deadline);
    observed.canReload = CanReload === true;
  }
  const isUp = isRunning(observed);
  const dead = isFirstCheck && isDead(bus, observed, deadline);
  if (dead) observed.isDead = await dead;
  if (!isFirstCheck) await warnOfComplaints(bus, name, context);
  if (observed.loadState !== 'loaded' || (isUp && !triggeredJob(goal, observed, context))) return;
  [observed.isOneshot, observed.outdated] = await Promise.all([
    !isUp && isOneshot(bus, name, deadline),
    observed.outdated || (isFirstCheck && isOverridden(bus, name, deadline)),
  ]);
  const wasStarted = context.done.some((step) => 'clears' in step);
  if (wasStarted && !isUp && !observed.isOneshot) throw await notUpError(bus, name, deadline);
}

export async function observe(goal: Goal, context: StateContext): Promise<Observed> {
  const deadline = Deadline.from(context.limits);
  const connection = await connectionTo(goal.scope, context);
  const { bus } = connection;
  const done = context.done as readonly ServiceStep[];
  const isFirstCheck = done.length === 0;
  // Disabling removes aliases, so the second check uses the primary name.
  const unit = done.find((step) => 'unit' in step)?.unit ?? goal.unit;
  const checksFiles = isFirstCheck && goal.running !== undefined;
  const [snapshot, pendingRestarts] = await Promise.all([
    snapshotWhenIdle(connection, goal, unit, checksFiles, deadline),
    isFirstCheck && goal.running ? readPendingRestarts(goal, context) : [],
  ]);
  const outdated =
    pendingRestarts.some(({ unitFile }) => unitFile) ||
    (snapshot.outdated && (await hasOwnFilesChanged(connection, snapshot.name, deadline)));
  const observed: Observed = {
    ...snapshot,
    outdated,
    mayBeOutdated: snapshot.outdated,
    pendingRestarts,
    isOneshot: false,
    willBeLoadable: false,
    willBeEdited: false,
  };

  const isMissing = !!goal.running && snapshot.loadState === 'not-found';
  if (goal.enabled !== undefined || goal.mask || goal.unmask || isMissing) {
    Object.assign(observed, await observeBoot(bus, goal, snapshot.name, context));
    // Before version 246, systemd does not look again for a unit that it once missed.
    observed.outdated ||= isFirstCheck && isMissing && observed.unitFileState !== '';
  }
  if (goal.running) await observeForJob(bus, goal, observed, context);
  if (context.dryRun) applyForecast(goal, observed, context);
  return observed;
}

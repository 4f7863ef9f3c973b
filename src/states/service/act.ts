import { hasCode, ignoring, messageOf, racedError } from '../../base/errors.js';
import { type CallOptions, Deadline } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';
import type { Bus } from '../../systemd/bus.js';
import type { SystemdError } from '../../systemd/errors.js';
import { type Job, type JobType, runJob } from '../../systemd/jobs.js';
import { isRunning, isStopped, type Phase } from '../../systemd/phases.js';
import { readKnownProperties } from '../../systemd/properties.js';
import {
  changeUnitFile,
  type UnitFileAction,
  type UnitFileChange,
} from '../../systemd/unit-files.js';
import { restartUnit } from './activators.js';
import { observeBoot } from './boot.js';
import { type Connection, connectionTo } from './connection.js';
import type { Goal, ServiceStep } from './goal.js';
import { linkedFilesOf } from './links.js';
import { clearPendingRestarts } from './pending-restarts.js';
import { differsAtBoot } from './plan.js';
import { reloadUnits } from './reload.js';

type JobStep = Extract<ServiceStep, { action: JobType }>;
type FileStep = Extract<ServiceStep, { action: UnitFileAction }>;

async function disable(bus: Bus, unit: string, context: StateContext): Promise<UnitFileChange[]> {
  const linked = await linkedFilesOf(bus, unit, Deadline.from(context.limits));
  const work = async (limits: CallOptions): Promise<UnitFileChange[]> => {
    const deadline = Deadline.from(limits);
    const links: UnitFileChange[] = [];
    for (const runtime of [false, true]) {
      // Of a unit whose file is gone, systemd complains wherever it finds no link.
      const removed =
        (await changeUnitFile(bus, 'disable', unit, runtime, deadline).catch(
          ignoring('ERR_UNIT_NOT_FOUND'),
        )) ?? [];
      links.push(...removed);
      // systemd also removes the link to a file outside its directories, and with it the whole unit.
      for (const { listed, real } of linked) {
        if (!removed.some(({ path }) => path === listed)) continue;
        await changeUnitFile(bus, 'link', real, runtime, deadline);
      }
    }
    return links;
  };
  // A timeout or abort between those calls would lose the link.
  return linked.length === 0 ? work(context.limits) : context.uninterrupted(work);
}

async function warnOfActivators(
  { bus, snapshots }: Connection,
  unit: string,
  context: StateContext,
): Promise<void> {
  const deadline = Deadline.from(context.limits);
  const { TriggeredBy = [] } = await readKnownProperties(bus, unit, ['TriggeredBy'], deadline);
  const looks = (TriggeredBy as string[]).map((name) => snapshots.look(name, false, deadline));
  for (const { name } of (await Promise.all(looks)).filter(isRunning)) {
    context.warn(`${name} is active, and can start ${unit} again`);
  }
}

/** What must still hold for the job to be ours to do. */
function assumptionOf({ action, seen }: JobStep): Job['assumes'] {
  if (action === 'stop') {
    return (now: Phase, hasJob: boolean) =>
      isStopped(now) ? hasJob : now.activeState !== 'deactivating';
  }
  if (action !== 'start') return isRunning;
  // A crash loop never holds still, and its start is wanted for the error that it gives.
  return isStopped(seen) ? (now, hasJob) => isStopped(now) && !hasJob : undefined;
}

async function runJobStep(
  connection: Connection,
  goal: Goal,
  step: JobStep,
  context: StateContext,
): Promise<void> {
  const deadline = Deadline.from(context.limits);
  const { action: type, unit, clears } = step;
  const job = { type, unit, settleMs: goal.settleMs, assumes: assumptionOf(step) };
  try {
    if (type === 'restart') await restartUnit(connection, job, deadline);
    else await runJob(connection.bus, job, deadline);
  } catch (error) {
    // systemd does not reload a unit that has just stopped, and the next check will start it.
    const wasTurnedDown =
      hasCode(error, 'ERR_SYSTEMD_REFUSED') || (error as SystemdError).jobResult === 'invalid';
    if (type !== 'reload' || !wasTurnedDown) throw error;
    if (isRunning(await connection.snapshots.look(unit, false, deadline))) throw error;
    throw (error as SystemdError).explain(messageOf(error), { raced: true });
  }
  if (type === 'stop') await warnOfActivators(connection, unit, context);
  if (clears.length === 0) return;
  await clearPendingRestarts(goal, clears, context).catch((error: unknown) =>
    context.warn(`the next run may ${type} ${unit} once more: ${messageOf(error)}`),
  );
}

async function isInEffect(
  bus: Bus,
  goal: Goal,
  { action, unit, runtime }: FileStep,
  context: StateContext,
): Promise<boolean> {
  const boot = await observeBoot(bus, goal, unit, context);
  if (action === 'enable' || action === 'disable') return !differsAtBoot(action === 'enable', boot);
  const { unitFileState } = boot;
  const isMasked = unitFileState === (runtime ? 'masked-runtime' : 'masked');
  return action === 'mask' ? isMasked : !isMasked;
}

async function runFileStep(
  bus: Bus,
  goal: Goal,
  step: FileStep,
  context: StateContext,
): Promise<void> {
  const { action, unit, runtime } = step;
  const deadline = Deadline.from(context.limits);
  const links =
    action === 'disable'
      ? await disable(bus, unit, context)
      : await changeUnitFile(bus, action, unit, runtime, deadline);
  if (links.length > 0) return;
  // The first step was planned because its effect was seen to be missing.
  if (context.done.length === 0 && (await isInEffect(bus, goal, step, context))) {
    throw racedError(`someone else was first to ${action} ${unit}`);
  }
  // A mask hides whether a unit is enabled, so a later step may turn out to have had nothing to do.
  step.changes = [];
}

export async function act(goal: Goal, step: ServiceStep, context: StateContext): Promise<void> {
  const connection = await connectionTo(goal.scope, context);
  if ('clears' in step) return runJobStep(connection, goal, step, context);
  if ('runtime' in step) return runFileStep(connection.bus, goal, step, context);
  return reloadUnits(connection, context, { unit: step.name, step, hasJob: step.hasJob });
}

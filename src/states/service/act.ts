import type { StateContext } from '../../engine/state.js';
import { messageOf } from '../../errors.js';
import { inspect } from '../../fs/entries.js';
import { Deadline } from '../../limits.js';
import type { Bus } from '../../systemd/bus.js';
import { runJob } from '../../systemd/jobs.js';
import { isRunning } from '../../systemd/phases.js';
import { readKnownProperties } from '../../systemd/status.js';
import {
  changeUnitFile,
  daemonReload,
  readUnitFileState,
  type UnitFileChange,
} from '../../systemd/unit-files.js';
import { isTemplate } from '../../systemd/unit-name.js';
import { clearDebts } from './debts.js';
import type { Goal, ServiceStep } from './goal.js';
import { type Link, linkTo } from './link.js';

/** Where the unit's file is listed, and where it really is. */
async function locateFile(bus: Bus, unit: string, deadline: Deadline): Promise<string[]> {
  if (isTemplate(unit)) return [];
  const { FragmentPath } = await readKnownProperties(bus, unit, ['FragmentPath'], deadline);
  if (!FragmentPath) return [];
  const found = await inspect(FragmentPath as string, deadline).catch(() => undefined);
  return found?.type === 'file' ? [FragmentPath as string, found.path] : [];
}

async function disable(
  bus: Bus,
  unit: string,
  runtime: boolean,
  deadline: Deadline,
): Promise<UnitFileChange[]> {
  const [listed, real] = await locateFile(bus, unit, deadline);
  const links = await changeUnitFile(bus, 'disable', unit, runtime, deadline);
  // Enabled for good, it may have been enabled until the next boot as well.
  if (!runtime && (await readUnitFileState(bus, unit, deadline)) === 'enabled-runtime') {
    links.push(...(await changeUnitFile(bus, 'disable', unit, true, deadline)));
  }
  // systemd also removes the link to a file outside its directories, and with it the whole unit.
  if (listed && real && links.some(({ path }) => path === listed)) {
    await changeUnitFile(bus, 'link', real, listed.startsWith('/run/'), deadline);
  }
  return links;
}

async function warnOfActivators(
  { bus, survey }: Link,
  unit: string,
  context: StateContext,
): Promise<void> {
  const deadline = Deadline.from(context.limits);
  const { TriggeredBy = [] } = await readKnownProperties(bus, unit, ['TriggeredBy'], deadline);
  const looks = (TriggeredBy as string[]).map((name) => survey.look(name, false, deadline));
  for (const { name } of (await Promise.all(looks)).filter(isRunning)) {
    context.warn(`${name} is active, and can start ${unit} again`);
  }
}

export async function act(goal: Goal, step: ServiceStep, context: StateContext): Promise<void> {
  const deadline = Deadline.from(context.limits);
  const link = await linkTo(goal.scope, context);
  const { bus } = link;
  if (step.action === 'daemon-reload') return daemonReload(bus, deadline);

  const { unit } = step;
  if ('pays' in step) {
    await runJob(bus, { type: step.action, unit, settleMs: goal.settleMs }, deadline);
    if (step.action === 'stop') await warnOfActivators(link, unit, context);
    if (step.pays.length === 0) return;
    return clearDebts(goal, step.pays, context).catch((error: unknown) =>
      context.warn(`the next run may ${step.action} ${unit} once more: ${messageOf(error)}`),
    );
  }
  const links =
    step.action === 'disable'
      ? await disable(bus, unit, step.runtime, deadline)
      : await changeUnitFile(bus, step.action, unit, step.runtime, deadline);
  // A mask hides whether a unit is enabled, so that step may turn out to have had nothing to do.
  if (links.length === 0) step.changes = [];
}

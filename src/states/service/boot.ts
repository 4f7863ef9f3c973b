// Checks whether a unit starts at boot.

import { hasCode, ignoring, messageOf } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import { nameOf } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { listMatching } from '../../fs/text-files.js';
import type { Bus } from '../../systemd/bus.js';
import { readUnitFileState } from '../../systemd/unit-files.js';
import { type Boot, type Goal, subjectOf } from './goal.js';
import { missingLinks, readMembers, surplusLinks } from './links.js';
import { UNREADABLE, UnitDirectories } from './unit-directories.js';

const HAS_NO_INSTALL = /^(|masked.*|bad|generated|transient)$/;
// Those that lead to multi-user.target or graphical.target.
const RUNLEVELS = [2, 3, 4, 5];

async function findInitScript(unit: string, deadline: Deadline): Promise<Boot['initScript']> {
  const stem = /^(.+)\.service$/.exec(unit)?.[1];
  for (const name of stem ? [stem, `${stem}.sh`] : []) {
    const path = `/etc/init.d/${name}`;
    const found = await inspect(path, deadline).catch(ignoring('ENOTDIR', ...UNREADABLE));
    if (found?.type !== 'file' || !(found.mode & 0o100)) continue;
    const starts = await Promise.all(
      RUNLEVELS.map((level) => listMatching(`/etc/rc${level}.d`, /^S\d\d/, deadline)),
    );
    return { path, isEnabled: starts.flat().some((link) => nameOf(link).slice(3) === name) };
  }
  return undefined;
}

async function observeLinks(
  bus: Bus,
  { scope, enabled }: Goal,
  seen: Required<Pick<Boot, 'name' | 'unitFileState'>>,
  context: StateContext,
): Promise<Boot | string> {
  const deadline = Deadline.from(context.limits);
  // Two states would otherwise undo each other at every run.
  const isExempt = (unit: string): boolean =>
    context
      .statesOf(subjectOf(scope, unit))
      .some(({ definition, wanted }) => definition.claims?.(wanted).enabled === !enabled);
  const directories = await UnitDirectories.open(bus, deadline);
  const members = await readMembers(directories, seen.name, isExempt, deadline);
  const name = members[0]?.name;
  if (!name || !directories.persistent) return 'its file is not where this process can see it';
  const unitFileState =
    name === seen.name ? seen.unitFileState : await readUnitFileState(bus, name, deadline);
  if (enabled) {
    const unresolved = members.flatMap((member) => member.unresolved);
    const links = await missingLinks(directories, members, deadline);
    if (unresolved.length === 0 || links.differing.length > 0)
      return { name, unitFileState, links };
    return `only systemd can expand ${unresolved[0]}`;
  }
  const isEnabled = unitFileState.startsWith('enabled');
  const mayHaveLinks = isEnabled || unitFileState === 'indirect' || members.length > 1;
  const differing = mayHaveLinks
    ? await surplusLinks(directories, members, (unit) => !isEnabled && isExempt(unit))
    : [];
  return { name, unitFileState, links: { differing } };
}

export async function observeBoot(
  bus: Bus,
  goal: Goal,
  name: string,
  context: StateContext,
): Promise<Boot> {
  const deadline = Deadline.from(context.limits);
  const seen = { name, unitFileState: await readUnitFileState(bus, name, deadline) };
  if (goal.enabled === undefined) return seen;
  if (goal.scope === 'system' && /^(|generated)$/.test(seen.unitFileState)) {
    return { ...seen, initScript: await findInitScript(name, deadline) };
  }
  if (HAS_NO_INSTALL.test(seen.unitFileState)) return seen;
  const found = await observeLinks(bus, goal, seen, context).catch((error: unknown) => {
    if (!hasCode(error, ...UNREADABLE)) throw error;
    return messageOf(error);
  });
  if (typeof found !== 'string') return found;
  context.warn(`${name} is judged by \`systemctl is-enabled\`, and not by its links: ${found}`);
  return seen;
}

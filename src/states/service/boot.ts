// Checks whether a unit starts at boot.

import { hasCode, ignoring, messageOf } from '../../base/errors.js';
import { Deadline } from '../../base/limits.js';
import { nameOf } from '../../base/paths.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { listMatching } from '../../fs/text-files.js';
import type { Bus } from '../../systemd/bus.js';
import { readUnitFileState } from '../../systemd/unit-files.js';
import { isTemplate } from '../../systemd/unit-name.js';
import { type Boot, type Goal, type Links, subjectOf } from './goal.js';
import { type Member, missingLinks, readMembers, surplusLinks } from './links.js';
import { UNREADABLE, UnitDirectories } from './unit-directories.js';

const HAS_NO_INSTALL = /^(masked.*|bad|transient)$/;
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

/** Two states would otherwise undo each other at every run. */
function exemptions({ scope, enabled }: Goal, context: StateContext): (unit: string) => boolean {
  return (unit) =>
    context
      .statesOf(subjectOf(scope, unit))
      .some(({ definition, wanted }) => definition.claims?.(wanted).enabled === !enabled);
}

/** What the disk says of a unit. `links` are those that enabling it would make. */
interface OnDisk {
  directories: UnitDirectories;
  members: Member[];
  links?: Links | undefined;
}

async function readDisk(
  bus: Bus,
  goal: Goal,
  name: string,
  context: StateContext,
): Promise<OnDisk> {
  const deadline = Deadline.from(context.limits);
  const directories = await UnitDirectories.open(bus, deadline);
  const members = await readMembers(directories, name, exemptions(goal, context), deadline);
  const needsLinks = goal.enabled && members.length > 0 && directories.persistent;
  return {
    directories,
    members,
    links: needsLinks ? await missingLinks(directories, members, deadline) : undefined,
  };
}

/** Whether `is-enabled` would say `enabled`. To ask costs systemd a walk of its directories for each unit. */
function isSurelyEnabled(name: string, { members: [own, ...others], links }: OnDisk): boolean {
  if (own?.name !== name || isTemplate(name) || /\/(generator[.\w]*|transient)\//.test(own.listed))
    return false;
  const isComplete = links?.differing.length === 0 && links.taken?.length === 0;
  return (
    isComplete &&
    own.dependencies.length > 0 &&
    [own, ...others].every(({ unresolved }) => unresolved.length === 0)
  );
}

async function judgeLinks(
  bus: Bus,
  goal: Goal,
  seen: Required<Pick<Boot, 'name' | 'unitFileState'>>,
  { directories, members, links }: OnDisk,
  context: StateContext,
): Promise<Boot | string> {
  const name = members[0]?.name;
  if (!name || !directories.persistent) return 'its file is not where this process can see it';
  const unitFileState =
    name === seen.name
      ? seen.unitFileState
      : await readUnitFileState(bus, name, Deadline.from(context.limits));
  if (links) {
    const unresolved = members.flatMap((member) => member.unresolved);
    if (unresolved.length === 0 || links.differing.length > 0)
      return { name, unitFileState, links };
    return `only systemd can expand ${unresolved[0]}`;
  }
  const isExempt = exemptions(goal, context);
  const isEnabled = unitFileState.startsWith('enabled');
  const mayHaveLinks = isEnabled || unitFileState === 'indirect' || members.length > 1;
  const differing = mayHaveLinks
    ? await surplusLinks(directories, members, (unit) => !isEnabled && isExempt(unit))
    : [];
  return { name, unitFileState, links: { differing } };
}

/** The links of a unit whose file is gone would enable it when that returns. */
async function linksLeftBehind(
  bus: Bus,
  goal: Goal,
  name: string,
  context: StateContext,
): Promise<Links | undefined> {
  const directories = await UnitDirectories.open(bus, Deadline.from(context.limits));
  if (!directories.persistent) return undefined;
  return {
    differing: await surplusLinks(directories, [{ name, listed: '' }], exemptions(goal, context)),
  };
}

function whyUnreadable(error: unknown): string {
  if (!hasCode(error, ...UNREADABLE)) throw error;
  return messageOf(error);
}

export async function observeBoot(
  bus: Bus,
  goal: Goal,
  name: string,
  context: StateContext,
): Promise<Boot> {
  const deadline = Deadline.from(context.limits);
  const read = (): Promise<OnDisk | string> =>
    readDisk(bus, goal, name, context).catch(whyUnreadable);
  const early = goal.enabled ? await read() : undefined;
  if (typeof early === 'object' && isSurelyEnabled(name, early))
    return { name, unitFileState: 'enabled', links: early.links };
  const seen = { name, unitFileState: await readUnitFileState(bus, name, deadline) };
  if (goal.enabled === undefined) return seen;
  if (/^(|generated)$/.test(seen.unitFileState)) {
    const initScript = goal.scope === 'system' ? await findInitScript(name, deadline) : undefined;
    if (initScript || goal.enabled || seen.unitFileState) return { ...seen, initScript };
    return {
      ...seen,
      links: await linksLeftBehind(bus, goal, name, context).catch(ignoring(...UNREADABLE)),
    };
  }
  if (HAS_NO_INSTALL.test(seen.unitFileState)) return seen;
  const disk = early ?? (await read());
  const found =
    typeof disk === 'string'
      ? disk
      : await judgeLinks(bus, goal, seen, disk, context).catch(whyUnreadable);
  if (typeof found !== 'string') return found;
  context.warn(`${name} is judged by \`systemctl is-enabled\`, and not by its links: ${found}`);
  return seen;
}

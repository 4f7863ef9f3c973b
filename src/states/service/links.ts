// Compares a unit's links with those that `systemctl enable` makes and `systemctl disable` removes.
// `is-enabled` can't tell: any one link makes it `enabled`.

import type { Deadline } from '../../base/limits.js';
import { childOf, nameOf, parentOf } from '../../base/paths.js';
import { decodeText } from '../../base/text.js';
import { readFile } from '../../fs/contents.js';
import { inspect } from '../../fs/entries.js';
import type { Bus } from '../../systemd/bus.js';
import { type Install, readInstall } from '../../systemd/install-section.js';
import { templateOf } from '../../systemd/unit-name.js';
import type { Links } from './goal.js';
import { type Link, linkAt, UnitDirectories, type UnitFile } from './unit-directories.js';

// `systemctl --global enable` makes its links here, for every user.
const FOR_ALL_USERS = '/etc/systemd/user';

export type Member = UnitFile & Install;

async function readText(path: string, deadline: Deadline): Promise<string> {
  const file = await readFile(path, deadline, undefined, { whileWritten: true });
  return file ? decodeText(file.contents) : '';
}

// A drop-in that is linked to /dev/null only hides others of its name.
async function readDropIn(path: string, deadline: Deadline): Promise<string> {
  return (await inspect(path, deadline)).type === 'file' ? readText(path, deadline) : '';
}

/** The unit, and then all that `Also=` leads to, but for those that are missing, masked or `isExempt`. */
export async function readMembers(
  directories: UnitDirectories,
  unit: string,
  isExempt: (unit: string) => boolean,
  deadline: Deadline,
): Promise<Member[]> {
  const members = new Map<string, Member>();
  const names = new Set([unit]);
  for (const name of names) {
    const file = await directories.fileOf(name);
    if (!file || members.has(file.name) || (name !== unit && isExempt(file.name))) continue;
    const dropIns = await directories.dropInsOf([file.name, templateOf(file.name)]);
    const texts = await Promise.all([
      readText(file.real, deadline),
      ...dropIns.map((path) => readDropIn(path, deadline)),
    ]);
    const install = readInstall(file.name, texts, directories.version);
    members.set(file.name, { ...file, ...install });
    for (const other of install.also) if (!isExempt(other)) names.add(other);
  }
  return [...members.values()];
}

/** The files that `disable` touches, and that are only linked into systemd's directories. */
export async function linkedFilesOf(
  bus: Bus,
  unit: string,
  deadline: Deadline,
): Promise<UnitFile[]> {
  const directories = await UnitDirectories.open(bus, deadline);
  const members = await readMembers(directories, unit, () => false, deadline);
  const own = [directories.persistent, directories.runtime];
  return members.filter(({ listed, real }) => listed !== real && own.includes(parentOf(listed)));
}

export async function missingLinks(
  { persistent, searchPath }: UnitDirectories,
  members: Member[],
  deadline: Deadline,
): Promise<Links> {
  const places = searchPath.includes(FOR_ALL_USERS) ? [persistent, FOR_ALL_USERS] : [persistent];
  const find = async (name: string): Promise<Link | undefined> => {
    for (const place of places) {
      const link = await linkAt(childOf(place, name), deadline);
      if (link) return link;
    }
    return undefined;
  };
  const [differing, taken]: [string[], string[]] = [[], []];
  for (const { name, real, dependencies, aliases } of members) {
    // systemd goes by the name of such a link, unless that masks the dependency.
    for (const dependency of dependencies) {
      const link = await find(dependency);
      if (!link || link.real === '/dev/null') differing.push(childOf(persistent, dependency));
    }
    for (const alias of aliases) {
      const [link, path] = [await find(alias), childOf(persistent, alias)];
      if (link && [name, nameOf(real)].includes(nameOf(link.real))) continue;
      const isTaken = (await inspect(link?.path ?? path, deadline)).type !== 'absent';
      (isTaken ? taken : differing).push(path);
    }
  }
  const areAsked = members.some((one) => one.dependencies.length + one.aliases.length > 0);
  return { differing, taken, areAsked, needsInstance: !!members[0]?.needsInstance };
}

/** Any link with the name of a member or of an instance of it, or that leads to its file. */
export async function surplusLinks(
  directories: UnitDirectories,
  members: Pick<Member, 'name' | 'listed'>[],
  isExempt: (unit: string) => boolean,
): Promise<string[]> {
  const names = new Set(members.map(({ name }) => name));
  const isSurplus = ({ path, real }: Link): boolean =>
    [nameOf(path), templateOf(nameOf(path)), nameOf(real)].some((name) => names.has(name)) &&
    real !== '/dev/null' &&
    !members.some(({ listed }) => listed === path) &&
    !isExempt(nameOf(path));
  return (await directories.links()).filter(isSurplus).map(({ path }) => path);
}

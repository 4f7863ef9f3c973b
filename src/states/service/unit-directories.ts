// Finds a unit's files and links on the disk. systemd names only the files that it has loaded, which
// may be out of date, and it can't load a template at all.
import { ignoring } from '../../base/errors.js';
import type { Deadline } from '../../base/limits.js';
import { childOf, nameOf } from '../../base/paths.js';
import { inspect, listNames } from '../../fs/entries.js';
import type { Bus } from '../../systemd/bus.js';
import { getCalls, MANAGER, MANAGER_PATH } from '../../systemd/calls.js';
import { valuesOf } from '../../systemd/errors.js';
import { instanceOf, isTemplate, templateOf, withInstance } from '../../systemd/unit-name.js';

const MOST_ALIASES = 8;
/** The codes for a unit's file that this process may not read. */
export const UNREADABLE = ['EACCES', 'ELOOP', 'EFBIG', 'ERR_UNSAFE_SYMLINK'];

export interface UnitFile {
  /** The unit's primary name. */
  name: string;
  /** Where systemd finds it, and where it really is. */
  listed: string;
  real: string;
}

export interface Link {
  path: string;
  /** Where it leads in the end, whether or not anything is there. */
  real: string;
}

const opening = new WeakMap<Bus, Map<Deadline, Promise<UnitDirectories>>>();

/** The directories at one moment: each is listed once. */
export class UnitDirectories {
  /** Where `enable` makes its links, without and with `runtime`. */
  readonly persistent: string;
  readonly runtime: string;
  readonly #listings = new Map<string, Promise<Set<string>>>();
  #links: Promise<Link[]> | undefined;

  private constructor(
    /** By falling priority. */
    readonly searchPath: readonly string[],
    readonly version: number,
    private readonly deadline: Deadline,
    scope: string,
  ) {
    // Those of a user depend on the manager's environment, and lie beside the two for `set-property`.
    const [own = '', ownRuntime = ''] = searchPath.flatMap(
      (path) => /^(.*)\.control$/s.exec(path)?.[1] ?? [],
    );
    this.persistent = scope === 'system' ? '/etc/systemd/system' : own;
    this.runtime = scope === 'system' ? '/run/systemd/system' : ownRuntime;
  }

  /** States that start together have one deadline, and share the listings that are yet to be made. */
  static open(bus: Bus, deadline: Deadline): Promise<UnitDirectories> {
    const byDeadline = opening.get(bus) ?? new Map<Deadline, Promise<UnitDirectories>>();
    const shared =
      byDeadline.get(deadline) ??
      UnitDirectories.#ask(bus, deadline).finally(() => byDeadline.delete(deadline));
    opening.set(bus, byDeadline.set(deadline, shared));
    return shared;
  }

  static async #ask(bus: Bus, deadline: Deadline): Promise<UnitDirectories> {
    const attempt = { what: 'asking systemd where its unit files are', scope: bus.scope };
    const calls = getCalls(MANAGER_PATH, MANAGER, ['UnitPath', 'Version']);
    const replies = await bus.send(calls, attempt.what, deadline);
    const [searchPath] = valuesOf<[string[]]>(replies[0], attempt);
    const version = Number(/\d+/.exec(valuesOf<[string]>(replies[1], attempt)[0])?.[0]);
    return new UnitDirectories(searchPath, version, deadline, bus.scope);
  }

  #list(directory: string): Promise<Set<string>> {
    const listing =
      this.#listings.get(directory) ??
      listNames(directory, this.deadline).then((names) => new Set(names));
    this.#listings.set(directory, listing);
    return listing;
  }

  /** The paths that have one of these names: all of the first name, and then the next. */
  async #find(names: string[]): Promise<string[]> {
    const listings = await Promise.all(this.searchPath.map((path) => this.#list(path)));
    return [...new Set(names)].flatMap((name) =>
      this.searchPath.filter((_, at) => listings[at]?.has(name)).map((path) => childOf(path, name)),
    );
  }

  /** Undefined for a unit that is missing or masked. */
  async fileOf(name: string, hops = 0): Promise<UnitFile | undefined> {
    const [listed] = await this.#find([name, templateOf(name)]);
    const found = listed ? await inspect(listed, this.deadline) : undefined;
    if (!listed || found?.type !== 'file' || found.size === 0) return undefined;
    const [other, instance] = [nameOf(found.path), instanceOf(name)];
    const primary = instance && isTemplate(other) ? withInstance(other, instance) : other;
    const isAlias = primary !== name && hops < MOST_ALIASES;
    const aliased = isAlias ? await this.fileOf(primary, hops + 1) : undefined;
    return aliased ?? { name, listed, real: found.path };
  }

  /** The drop-ins that are in force for these names, in the order in which they are read. */
  async dropInsOf(names: string[]): Promise<string[]> {
    const byName = new Map<string, string>();
    for (const folder of await this.#find(names.map((name) => `${name}.d`))) {
      for (const name of await this.#list(folder)) {
        if (/^[^.].*\.conf$/s.test(name) && !byName.has(name))
          byName.set(name, childOf(folder, name));
      }
    }
    return [...byName.keys()].sort().map((name) => byName.get(name) as string);
  }

  /** Every link that `disable` looks at. */
  links(): Promise<Link[]> {
    this.#links ??= this.#readLinks();
    return this.#links;
  }

  async #readLinks(): Promise<Link[]> {
    const below = async (directory: string): Promise<string[]> =>
      Array.from(await this.#list(directory), (name) => childOf(directory, name));
    const top = (await Promise.all([this.persistent, this.runtime].map(below))).flat();
    const folders = top.filter((path) => /\.(wants|requires|upholds)$/.test(path));
    const paths = [...top, ...(await Promise.all(folders.map(below))).flat()];
    const links = await Promise.all(paths.map((path) => linkAt(path, this.deadline)));
    return links.filter((link) => link !== undefined);
  }
}

/** Undefined unless a symlink is there. One that can't be followed leads to itself. */
export async function linkAt(path: string, deadline: Deadline): Promise<Link | undefined> {
  const [own, end] = await Promise.all([
    inspect(path, deadline, { noFollow: true }).catch(ignoring('ENOTDIR')),
    inspect(path, deadline).catch(ignoring('ENOTDIR', 'ELOOP', 'EACCES', 'ERR_UNSAFE_SYMLINK')),
  ]);
  if (own?.type !== 'symlink') return undefined;
  return { path, real: end?.path ?? path };
}

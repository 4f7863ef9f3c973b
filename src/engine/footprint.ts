// What a kind says of the paths that it touches. The engine only passes it on to its plug-in.
import { HostStateError } from '../base/errors.js';

/**
 * The paths that a state touches, as it spells them. Order, skipping, contradictions, the dry run's
 * forecast and what `keep` watches follow from where they really lead.
 */
export interface Footprint {
  /** It takes their contents, so it runs after what writes them and before what removes them. */
  reads?: Paths;
  /** Files that it creates or changes. */
  writes?: Paths;
  /** Directories that it creates, or whose own attributes it changes. */
  directories?: Paths;
  /** Directories in which it changes the attributes of all that lies below, too. */
  trees?: Paths;
  /** Symlinks that it makes. The paths of other states are resolved through them. */
  links?: readonly { path: string; target?: string | undefined }[];
  /** It removes them, with all that is below. A symlink at the end is not followed. */
  removes?: Paths;
  mounts?: Paths;
  unmounts?: Paths;
  /** Files such as fstab, in which many states change a line each, at the same time. */
  edits?: Paths;
  /** It only speaks of them, as an fstab line does of its mount point. Only what is on the way counts. */
  names?: Paths;
  /** It asks whether they exist, so it waits for the mounts and links on their way. */
  tests?: Paths;
  /** It creates the directories that are missing above what it writes or mounts. */
  createsParents?: boolean;
}

/** An item that is false or undefined is left out, so that `[persist && fstab]` will do. */
type Paths = readonly (string | false | undefined)[];

/** Where a state acts: the short form of a `Footprint`. */
export interface Place {
  path: string;
  /** `entry` is a directory or file. */
  role: 'entry' | 'mount' | 'unmount';
  /** Other paths that must be ready first, such as the source of a bind. */
  uses?: readonly string[];
}

/** `entry` comes from a `Place`, which does not say what is done there. `need` is a `needsMount`. */
export type Use = (typeof USES)[keyof typeof USES] | 'link' | 'entry' | 'need';

/** One path of a footprint. */
export interface DeclaredPath {
  readonly use: Use;
  readonly path: string;
  /** What a link will say. */
  readonly target?: string | undefined;
}

// A state's first path is its main one. `pathsOfFootprint` has the same order.
const USES = {
  mounts: 'mount',
  unmounts: 'unmount',
  removes: 'remove',
  writes: 'write',
  directories: 'directory',
  trees: 'tree',
  reads: 'read',
  edits: 'edit',
  names: 'name',
  tests: 'test',
} as const;
const LISTS = Object.keys(USES) as (keyof typeof USES)[];
const KEYS: ReadonlySet<string> = new Set([...LISTS, 'links', 'createsParents']);

/** Whether a state changes what is at a path that it uses so, as its only manager. */
export function isAct(use: Use): boolean {
  return use !== 'read' && use !== 'edit' && use !== 'need' && use !== 'name' && use !== 'test';
}

function invalid(id: string, problem: string): HostStateError {
  return new HostStateError('ERR_INVALID_STATE', `the ${problem}, in "${id}"`);
}

export function pathsOfPlace({ path, role, uses = [] }: Place, id: string): DeclaredPath[] {
  if (![path, ...uses].every((one) => typeof one === 'string'))
    throw invalid(id, 'place must have paths in path and uses');
  return [{ use: role, path }, ...uses.map((one) => ({ use: 'read' as const, path: one }))];
}

function declared(id: string, use: Use, path: unknown, target?: string): DeclaredPath {
  if (typeof path !== 'string' || path[0] !== '/')
    throw invalid(id, `footprint must have absolute paths, not ${String(path)}`);
  return { use, path, target };
}

export function pathsOfFootprint(footprint: Footprint, id: string): DeclaredPath[] {
  for (const name in footprint) {
    if (!KEYS.has(name))
      throw invalid(id, `footprint has no "${name}"; it has ${LISTS.join(', ')} and links`);
  }
  const paths: DeclaredPath[] = [];
  // Reading them by name is several times quicker than by a key that varies.
  const {
    links,
    mounts,
    unmounts,
    removes,
    writes,
    directories,
    trees,
    reads,
    edits,
    names,
    tests,
  } = footprint;
  if (links) for (const link of links) paths.push(declared(id, 'link', link?.path, link?.target));
  const lists = [mounts, unmounts, removes, writes, directories, trees, reads, edits, names, tests];
  for (let at = 0; at < lists.length; at++) {
    const list = lists[at];
    if (list === undefined) continue;
    const name = LISTS[at] as keyof typeof USES;
    if (!Array.isArray(list)) throw invalid(id, `footprint must have a list as ${name}`);
    for (const path of list) if (path) paths.push(declared(id, USES[name], path));
  }
  return paths;
}

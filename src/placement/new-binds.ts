// A bind that is yet to be made will give the files below its source a second name. The mount table
// can't say so yet.
import { childOf, cleanPath, isWithin, nameOf, nearest } from '../base/paths.js';
import type { Disk } from './disk.js';
import { NONE, type Placed, type Touch } from './footprint.js';
import type { PathTree } from './path-tree.js';

// Each of the binds of one source would be linked to each state below that.
const MAX_BINDS_OF_A_SOURCE = 64;

/** The real path that a state mounts, as a bind does and an overlay does not. */
export function sourceOf({ main, touches, node }: Placed): string | undefined {
  const read = touches[1];
  if (main?.use !== 'mount' || read?.use !== 'read') return undefined;
  const source = node.state.definition.claims?.(node.state.wanted).source;
  return typeof source === 'string' && cleanPath(source) === read.declared ? read.path : undefined;
}

/** What lies below the source of `mount`, in those entries of it that other states reach through its target. */
export function touchesInSource(
  mount: Placed,
  tree: PathTree,
  disk: Disk | undefined,
): readonly Touch[] {
  const [main, read] = mount.touches;
  const aliasesOf = (path: string): readonly string[] => disk?.aliasesOf(path) ?? NONE;
  if (!main || !read) return NONE;
  // It may propagate to the other names of its target.
  const targets = [main.path, ...(mount.hasBegun ? mount.aliases : aliasesOf(main.path))];
  const entries = targets.flatMap((target) => tree.find(target)?.children ?? []);
  const source = entries.length > 0 ? sourceOf(mount) : undefined;
  if (source === undefined) return NONE;
  if ((tree.at(source).users?.size ?? 0) > MAX_BINDS_OF_A_SOURCE) return NONE;
  return entries
    .map(({ path }) => childOf(source, nameOf(path)))
    .flatMap((path) => [path, ...aliasesOf(path)])
    .flatMap((path) => tree.touchesWithin(path))
    .filter(({ path }) => !targets.some((target) => isWithin(path, target)));
}

/** The name that `path` has in the source of the nearest mount above it, if that one `isNew`. */
export function nameInSource(
  path: string,
  tree: PathTree,
  isNew: (mount: Placed) => boolean,
): string | undefined {
  const mount = nearest(path, (at) => tree.find(at)?.acts.find(({ use }) => use === 'mount'));
  const source = mount && mount.path !== path && isNew(mount.owner) && sourceOf(mount.owner);
  return source ? cleanPath(`${source}/${path.slice(mount.path.length)}`) : undefined;
}

// The order among states that meet through a bind, or through a mount that propagates.
import { isWithin, nearest, parentOf } from '../../base/paths.js';
import type { Node } from '../../engine/node.js';
import { NONE, roleOf, type Touch } from '../footprint.js';
import { sourceOf, touchesInSource } from '../new-binds.js';
import { inTurns } from '../turns.js';
import { type Edges, isRead } from './edges.js';

// The states of one file take turns, whichever of its names they use.
export function takeTurns(edges: Edges, path: string): void {
  for (const { use, owner } of edges.actsAtAliases(path)) {
    if (use !== 'write' && use !== 'entry') continue;
    const [first, second] = inTurns([owner.node, edges.node]) as [Node, Node];
    edges.link(first, second, 'waits');
  }
}

// A parent that is missing may be made under another of its names.
export function followAliasedParents(edges: Edges, { path, missing }: Touch): void {
  if (missing === undefined || !edges.disk?.aliasesOf(missing).length) return;
  for (let at = parentOf(path); isWithin(at, missing) && at !== '/'; at = parentOf(at)) {
    for (const other of edges.actsAtAliases(at))
      if (roleOf(other) === 'entry' && other.use !== 'remove') edges.follow(other);
    for (const alias of edges.placed.createsParents ? NONE : edges.disk.aliasesOf(at)) {
      const creator = edges.tree.find(alias)?.firstCreator;
      if (creator) edges.link(creator.owner.node, edges.node, 'waits');
    }
  }
}

/** Once a bind is there, the states that meet through it can be ordered. Those in its source wait for that. */
export function precedeSource(edges: Edges): void {
  const { main } = edges.placed;
  for (const { owner, path, hops } of touchesInSource(edges.placed, edges.tree, edges.disk)) {
    const isAbove = isWithin((main as Touch).path, path);
    // A mount in the source comes before the bind, but one through a link there may be led elsewhere.
    const waits = !owner.main || roleOf(owner.main) === 'entry' || leavesSource(edges, hops, path);
    if (!isAbove && waits) edges.link(edges.node, owner.node, 'waits');
  }
}

function leavesSource(edges: Edges, hops: Touch['hops'], path: string): boolean {
  const source = hops.length > 0 ? sourceOf(edges.placed) : undefined;
  return source !== undefined && !isWithin(path, source);
}

// A mount or an unmount may propagate to the other names of its path, and a tree takes in what is made there.
export function addAliases(edges: Edges, { use, path }: Touch): void {
  for (const alias of edges.disk?.aliasesOf(path) ?? NONE) {
    for (const other of edges.tree.actsWithin(alias)) {
      const { node } = other.owner;
      if (isWithin(other.path, path)) continue;
      if (use === 'tree') edges.link(node, edges.node, 'follows');
      else if (use === 'mount' && other.use === 'directory' && isPoint(edges, alias, other))
        edges.link(node, edges.node, 'waits');
      else if (other.use !== 'unmount' && other.owner.main?.use !== 'unmount')
        edges.link(edges.node, node, mayChange(edges, use, alias, other) ? 'waits' : 'follows');
    }
  }
}

// A bind that is there may have to be replaced, which a mount that propagates into it would prevent.
export function precedeMountsAtAliases(edges: Edges, { path }: Touch): void {
  const reads = edges.placed.touches.filter(isRead);
  for (const alias of edges.disk?.aliasesOf(path) ?? NONE) {
    if (reads.some((read) => isWithin(alias, read.path))) continue;
    // Its old source is in use until then.
    edges.precedeRemovals(edges.tree.closest(alias));
    if (edges.disk?.mountAt(path) && edges.tree.actsOver(alias).some(({ use }) => use === 'remove'))
      for (const read of reads) edges.needFilesIn(read.path);
    for (const other of edges.tree.actsWithin(alias))
      if (other.use === 'mount' && other.path !== alias && other.owner.isPending)
        edges.link(edges.node, other.owner.node, 'waits');
  }
}

function isPoint(edges: Edges, alias: string, { path }: Touch): boolean {
  return path === alias && !edges.disk?.mountAt(alias);
}

// An unmount of a bind leaves its source as it is, but for the mounts there, and those to come.
function mayChange(
  edges: Edges,
  use: Touch['use'],
  alias: string,
  { path, use: theirs }: Touch,
): boolean {
  if (use !== 'unmount' || theirs === 'mount') return true;
  const mount = nearest(path, (at) => (edges.disk?.mountAt(at) ? at : undefined));
  return mount !== undefined && isWithin(mount, alias);
}

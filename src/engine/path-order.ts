// The order that paths imply: a mount before what lies below it, and the reverse for unmounts.
import { nearest, parentOf } from '../paths.js';
import { addTo, link, type Node } from './node.js';

// On one path: clear it, make the mount point, mount.
const TURN = { unmount: 0, entry: 1, mount: 2 } as const;

type ByPath = Map<string, Node[]>;

function nodesAt(byPath: ByPath, path: string): Node[] {
  return (byPath.size > 0 && nearest(path, (candidate) => byPath.get(candidate))) || [];
}

/** Sorts the states of one subject into the order they take turns in. */
export function inTurn(group: Node[]): Node[] {
  const turn = ({ place }: Node): number => (place ? TURN[place.role] : 0);
  return group.toSorted((a, b) => turn(a) - turn(b));
}

export function linkByPath(nodes: Node[]): void {
  const byRole: Record<keyof typeof TURN, ByPath> = {
    unmount: new Map(),
    entry: new Map(),
    mount: new Map(),
  };
  for (const node of nodes) if (node.place) addTo(byRole[node.place.role], node.place.path, node);

  const linkFromAbove = (node: Node, path: string): void => {
    // What is written below a mount that failed would land on the wrong filesystem.
    for (const mount of nodesAt(byRole.mount, path)) {
      if (mount !== node) link(mount, node, 'needs', true);
    }
    for (const entry of nodesAt(byRole.entry, path)) link(entry, node, 'waits', true);
  };

  for (const node of nodes) {
    if (!node.place) continue;
    const { path, role, uses = [] } = node.place;
    for (const used of uses) linkFromAbove(node, used);
    if (path === '/') continue;
    const parent = parentOf(path);
    if (role !== 'unmount') linkFromAbove(node, parent);
    for (const unmount of nodesAt(byRole.unmount, parent)) {
      if (role === 'unmount') link(node, unmount, 'waits', true);
      else link(unmount, node, 'needs', true);
    }
    if (role !== 'unmount') continue;
    for (const mount of nodesAt(byRole.mount, parent)) link(mount, node, 'waits', true);
  }
}

// A state on a mount point runs before the mount, so that it can make the point. It must not change
// the files that the mount will hide, nor another volume that is mounted there.
import { isWithin } from '../base/paths.js';
import type { Node } from '../engine/node.js';
import type { Hindrance } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import type { Layout } from './context.js';
import { creates, type Placed, roleOf, type Touch } from './footprint.js';

const changesContents = (steps: readonly Step[]): boolean =>
  steps.some(({ changes }) => changes?.some(({ field }) => field === 'contents'));

/** The states that need `node`, and those that need them. */
function dependentsOf(node: Node): { direct: Set<Node>; indirect: Set<Node> } {
  const next = ({ after }: Node): Node[] =>
    [...after].flatMap(({ to, kind }) => (kind === 'needs' ? to : []));
  const direct = new Set(next(node));
  const indirect = new Set([...direct].flatMap(next));
  for (const one of indirect) for (const other of next(one)) indirect.add(other);
  return { direct, indirect };
}

/** The mount that must be in place before `placed` takes these steps. */
export function mountAwaitedBy(
  placed: Placed,
  steps: readonly Step[],
  { tree, disk, forecast }: Layout,
): Hindrance | undefined {
  const { main } = placed;
  const acts = main && roleOf(main) === 'entry' ? tree.find(main.path)?.acts : undefined;
  if (!main || !acts || acts.length < 2 || !disk) return undefined;
  if (main.use === 'remove' || main.use === 'link' || creates(steps)) return undefined;
  const shows = ({ use, path }: Touch): boolean => use === 'read' && isWithin(path, main.path);
  const mount = acts.find(
    ({ use, owner }) =>
      use === 'mount' && !owner.isConditional && !owner.node.isUndone && !owner.touches.some(shows),
  )?.owner;
  if (!mount || mount === placed || forecast.has(mount)) return undefined;
  const isBare = !disk.mountAt(main.path);
  const { direct, indirect } = dependentsOf(placed.node);
  // A mount that requires a state has that write underneath on purpose.
  if (isBare && (direct.has(mount.node) || !changesContents(steps))) return undefined;
  if (indirect.has(mount.node)) return undefined;
  const comment = `it waits for ${mount.node.label} to be mounted there`;
  return { node: mount.node, mayHold: !isBare, comment };
}

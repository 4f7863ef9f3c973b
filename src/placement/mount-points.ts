// States that run before a mount or a link on their way, and must not touch what they were not
// meant for: the files that the mount will hide, another volume, or the mount once it is there.
import { isWithin } from '../base/paths.js';
import type { Node } from '../engine/node.js';
import type { Hindrance, Peek } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import type { Layout } from './context.js';
import { creates, linksOf, NONE, type Placed, roleOf, type Touch } from './footprint.js';

const changesContents = (steps: readonly Step[]): boolean =>
  steps.some(({ changes }) => changes?.some(({ field }) => field === 'contents'));

/** The states that are declared to need `node`, and those that need them. */
function dependentsOf(node: Node): { direct: Set<Node>; indirect: Set<Node> } {
  const next = ({ after }: Node): Node[] =>
    [...after].flatMap(({ to, kind, implied }) => (kind === 'needs' && !implied ? to : []));
  const direct = new Set(next(node));
  const indirect = new Set([...direct].flatMap(next));
  for (const one of indirect) for (const other of next(one)) indirect.add(other);
  return { direct, indirect };
}

/** The mount that is declared on its own path, unless that shows the very files that are there. */
function mountOn({ main }: Placed, { tree, forecast }: Layout): Placed | undefined {
  const acts = main && roleOf(main) === 'entry' ? tree.find(main.path)?.acts : undefined;
  if (!main || !acts || acts.length < 2 || main.use === 'remove' || main.use === 'link')
    return undefined;
  const shows = ({ use, path }: Touch): boolean => use === 'read' && isWithin(path, main.path);
  const mount = acts.find(
    ({ use, owner }) =>
      use === 'mount' && !owner.isConditional && !owner.node.isUndone && !owner.touches.some(shows),
  )?.owner;
  return mount && mount !== main.owner && !forecast.has(mount) ? mount : undefined;
}

/** Why a state on a mount point must not take these steps before the mount has been seen to. */
export function whyTooEarly(
  placed: Placed,
  steps: readonly Step[],
  layout: Layout,
  peek: Peek,
): Promise<Hindrance | undefined> | undefined {
  const mount = layout.disk && mountOn(placed, layout);
  if (!mount || creates(steps)) return undefined;
  const { node } = mount;
  const { direct, indirect } = dependentsOf(placed.node);
  const waiting = { comment: `it waits for ${node.label} to be mounted there`, waitsFor: node };
  if (!layout.disk?.mountAt(placed.main?.path as string)) {
    // A mount that requires a state has that write underneath on purpose.
    const isMeant = direct.has(node) || indirect.has(node) || !changesContents(steps);
    return isMeant ? undefined : Promise.resolve(waiting);
  }
  return peek(node).then((planned) => {
    if (planned?.length === 0) return undefined;
    // The states between the two would wait too, and the mount for them.
    const comment = `it is checked once ${node.label} is mounted there`;
    return indirect.has(node) ? { comment } : waiting;
  });
}

/** The mounts and links on its way that it only clears the way for, as they require it. */
export function successorsOf(placed: Placed, { tree }: Layout): readonly Touch[] {
  const { main, node } = placed;
  if (!main || node.after.size === 0 || roleOf(main) !== 'entry') return NONE;
  const isRemoval = main.use === 'remove';
  const isAfter = ({ use, owner }: Touch): boolean =>
    isRemoval
      ? use === 'mount' || use === 'link'
      : use === 'mount' && !!owner.node.undoing?.states.has(node);
  const ways = isRemoval ? [main.path, ...linksOf(main)] : [main.path];
  const over = ways.flatMap((path) => tree.actsOver(path)).filter(isAfter);
  if (over.length === 0) return NONE;
  const { direct, indirect } = dependentsOf(node);
  return over.filter(({ owner }) => direct.has(owner.node) || indirect.has(owner.node));
}

/** Why a state is not to run at all, now that what it was to clear the way for is there. */
export async function whyTooLate(
  successors: readonly Touch[],
  { disk }: Layout,
  peek: Peek,
): Promise<Hindrance | undefined> {
  for (const { use, path, target, owner } of successors) {
    let isThere = false;
    if (use === 'link') {
      const end = (await disk?.walk([path]))?.get(path);
      isThere = end === undefined || (end?.path === path && end.target === target);
    } else if (disk?.mountAt(path)) {
      const planned = await peek(owner.node);
      isThere = !planned?.some(({ effects }) => effects?.mountChanged !== false);
    }
    if (isThere) return { comment: `not run: it is for what was there before ${owner.node.label}` };
  }
  return undefined;
}

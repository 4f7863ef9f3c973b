// States that run before a mount or a link on their way, and must not touch what they were not
// meant for: the files that the mount will hide, another volume, or the mount once it is there.
import { HostStateError } from '../base/errors.js';
import { isWithin, parentOf } from '../base/paths.js';
import { requisitesOf } from '../engine/contradictions.js';
import type { Node } from '../engine/node.js';
import type { Hindrance, Peek } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import type { Layout } from './context.js';
import {
  changesField,
  creates,
  linksOf,
  NONE,
  type Placed,
  placedOf,
  roleOf,
  type Touch,
} from './footprint.js';

const readsWithin = ({ touches }: Placed, top: string): boolean =>
  touches.some(({ use, path }) => use === 'read' && isWithin(path, top));

const isOnWay = (touch: Touch | undefined): boolean =>
  !!touch && (touch.use === 'link' || roleOf(touch) !== 'entry');

const directDependentsOf = ({ after }: Node): Node[] =>
  [...after].flatMap(({ to, kind, implied }) => (kind === 'needs' && !implied ? to : []));

/** The states that are declared to need `node`, and those that need them. */
function dependentsOf(node: Node): { direct: Set<Node>; indirect: Set<Node> } {
  const direct = new Set(directDependentsOf(node));
  const indirect = new Set([...direct].flatMap(directDependentsOf));
  for (const one of indirect) for (const other of directDependentsOf(one)) indirect.add(other);
  return { direct, indirect };
}

/** Those of `acts` whose states are declared to need `node`, if only through others. */
export function requiringOf(node: Node, acts: readonly Touch[]): readonly Touch[] {
  if (acts.length === 0 || node.after.size === 0) return NONE;
  const direct = directDependentsOf(node);
  if (direct.length === 0) return NONE;
  return acts.filter(({ owner }) => {
    if (direct.includes(owner.node)) return true;
    owner.requisites ??= requisitesOf(owner.node);
    return owner.requisites.has(node);
  });
}

/** The mount that is declared on its own path, unless that shows the very files that are there. */
function mountOn({ main }: Placed, { tree, forecast }: Layout): Placed | undefined {
  const acts = main && roleOf(main) === 'entry' ? tree.find(main.path)?.acts : undefined;
  if (!main || !acts || acts.length < 2 || main.use === 'remove' || main.use === 'link')
    return undefined;
  const mount = acts.find(
    ({ use, owner }) =>
      use === 'mount' &&
      !owner.isConditional &&
      !owner.node.isUndone &&
      !readsWithin(owner, main.path),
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
    const isMeant = direct.has(node) || indirect.has(node) || !changesField(steps, 'contents');
    return isMeant ? undefined : Promise.resolve(waiting);
  }
  return peek(node).then((planned) => {
    if (planned?.length === 0) return undefined;
    // The states between the two would wait too, and the mount for them.
    const comment = `it is checked once ${node.label} is mounted there`;
    return indirect.has(node) ? { comment } : waiting;
  });
}

/** Rejects below a mount whose state has held without mounting, as one with `onChanges` may. */
export function refuseBelowMissingMount(
  { touches, node }: Placed,
  { tree, disk, forecast }: Layout,
): Promise<undefined> | undefined {
  if (!disk || node.before.size === 0) return undefined;
  const mayBeMissing = (mount: Placed): boolean => {
    const { onFail, onFailAll } = mount.node.state;
    // A line of fstab, or a path that exists, is enough for those that name or test one.
    const mayHoldWithout =
      mount.wasLeftOut || mount.touches.some(({ use }) => use === 'name' || use === 'test');
    const path = mount.main?.use === 'mount' && mayHoldWithout && mount.main.path;
    // A fallback is not expected to be there.
    if (!path || onFail?.length || onFailAll?.length || forecast.viewOf(mount).covers(path))
      return false;
    if (tree.at(path).acts.some(({ use }) => use === 'unmount')) return false;
    return touches.some(
      (one) => one.use !== 'name' && one.path !== path && isWithin(one.path, path),
    );
  };
  const mounts = [...node.before].flatMap(({ from, kind }) =>
    kind === 'needs' && mayBeMissing(placedOf(from)) ? placedOf(from) : [],
  );
  if (mounts.length === 0) return undefined;
  return disk.readMounts().then(() => {
    const mount = mounts.find(({ main }) => !disk.mountAt(main?.path as string));
    if (!mount) return undefined;
    const path = mount.main?.path as string;
    const message = `nothing is mounted at ${path}, since ${mount.node.label} has not had to mount it`;
    throw new HostStateError('ERR_NOT_MOUNTED', message, { path, mount: path, retryable: true });
  });
}

/** The mounts and links on its way that are declared to come after it. */
function requiring({ main, node }: Placed, { tree }: Layout): readonly Touch[] {
  if (!main || node.after.size === 0 || roleOf(main) !== 'entry') return NONE;
  // One that undoes another mount or link has had that one on the way before.
  const isFirst = ({ undoing }: Node): boolean =>
    [...(undoing?.states ?? NONE)].every((one) => !isOnWay(placedOf(one).main));
  const over = [main.path, ...linksOf(main)]
    .flatMap((path) => tree.actsOver(path))
    // Nothing lies underneath the root.
    .filter(({ use, path }) => (use === 'mount' && path !== '/') || use === 'link')
    .filter(({ owner }) => isFirst(owner.node));
  return requiringOf(node, over);
}

/** Those of them for which it only clears the way, or makes a point that gets other attributes. */
export function successorsOf(placed: Placed, layout: Layout): readonly Touch[] {
  const { main, node } = placed;
  if (!main || node.after.size === 0) return NONE;
  if (main.use === 'remove') return requiring(placed, layout);
  const acts = layout.tree.find(main.path)?.acts ?? NONE;
  if (!acts.some(({ owner }) => owner.node.undoing?.states.has(node))) return NONE;
  return requiring(placed, layout).filter(({ use }) => use === 'mount');
}

const isTooLate = ({ owner }: Touch): Hindrance => ({
  comment: `not run: it is for what was there before ${owner.node.label}`,
});

/** Why a state is not to run at all, now that a mount or a link is where it was to clear the way. */
export async function whyTooLate(
  placed: Placed,
  successors: readonly Touch[],
  { disk, forecast }: Layout,
): Promise<Hindrance | undefined> {
  const { covers, removalOver } = forecast.viewOf(placed);
  for (const successor of successors) {
    const { use, path, target } = successor;
    if (covers(path) || removalOver(path)) continue;
    if (use === 'mount' && disk?.mountAt(path)) return isTooLate(successor);
    const end = use === 'link' ? (await disk?.walk([path]))?.get(path) : null;
    // Another link in that very place is in the way.
    const isInWay = placed.main?.path === path && end?.target !== target;
    if (end === undefined || (end?.path === path && end.target !== undefined && !isInWay))
      return isTooLate(successor);
  }
  return undefined;
}

/** The unmounts above it that are to come after it, so that it is meant for their volume. */
export function unmountsAfter({ main, node }: Placed, { tree }: Layout): readonly Touch[] {
  if (!main || roleOf(main) !== 'entry' || tree.removals.size === 0) return NONE;
  const unmounts = tree.actsOver(parentOf(main.path)).filter(({ use }) => use === 'unmount');
  // In a list that mounts and then unmounts, that needs no requisite.
  const undoesMount = ({ owner }: Touch): boolean =>
    node.rank < owner.node.rank &&
    [...(owner.node.undoing?.states ?? NONE)].some(
      (one) => one.rank < node.rank && placedOf(one).main?.use === 'mount',
    );
  return [...unmounts.filter(undoesMount), ...requiringOf(node, unmounts)];
}

/** Why a state is not to run underneath the volume that it was meant for. */
export function whyVolumeGone(
  placed: Placed,
  layout: Layout,
): Promise<Hindrance | undefined> | undefined {
  const { disk, forecast } = layout;
  const unmounts = disk ? unmountsAfter(placed, layout) : NONE;
  // With `needsMount` it fails by itself.
  const isNeeded = ({ path }: Touch): boolean =>
    placed.touches.some((own) => own.use === 'need' && own.path === path);
  if (!disk || unmounts.length === 0 || unmounts.some(isNeeded)) return undefined;
  return disk.readMounts().then(() => {
    const { covers } = forecast.viewOf(placed);
    if (unmounts.some(({ path }) => disk.mountAt(path) || covers(path))) return undefined;
    const [{ path, owner }] = unmounts as [Touch];
    const problem = `nothing is mounted at ${path}, which ${owner.node.label} unmounts after it`;
    const isMissed = !placed.hasEnded && placed.main?.use !== 'remove';
    return { comment: `not run: ${problem}`, ...(isMissed && { warning: problem }) };
  });
}

/** Why a file that was to be written underneath a mount does not replace the one on it. */
export function whyNotOnTop(
  placed: Placed,
  steps: readonly Step[],
  layout: Layout,
): Hindrance | undefined {
  const { main, node } = placed;
  if (main?.use !== 'write' || node.after.size === 0) return undefined;
  if (creates(steps) || !changesField(steps, 'contents')) return undefined;
  const mount = requiring(placed, layout).find(
    ({ use, path, owner }) =>
      use === 'mount' &&
      path !== main.path &&
      layout.disk?.mountAt(path) &&
      !readsWithin(owner, path),
  );
  return mount && isTooLate(mount);
}

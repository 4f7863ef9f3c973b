// What keeps a list that copies and removes from losing a file when it meets the host half way,
// or is applied again.
import { isWithin, parentOf } from '../base/paths.js';
import { invalidStates } from '../engine/node.js';
import type { Hindrance } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import type { Layout } from './context.js';
import { changesContents, creates, isCopied, NONE, type Placed, type Touch } from './footprint.js';
import { dependentsOf } from './mount-points.js';
import { sourceOf } from './new-binds.js';
import type { PathTree } from './path-tree.js';

export const mountOver = (path: string, tree: PathTree): Touch | undefined =>
  tree.actsOver(parentOf(path)).find(({ use }) => use === 'mount');

function declaredSource({ owner: { node } }: Touch): unknown {
  const { source, fstype } = node.state.definition.claims?.(node.state.wanted) ?? {};
  return source === fstype ? undefined : source;
}

/** The declared mount that makes a copy and its source one file: the copy is a move to that volume. */
export function mountJoining({ owner, path }: Touch, tree: PathTree): Touch | undefined {
  const mount = owner.main?.use === 'write' ? mountOver(path, tree) : undefined;
  if (!mount) return undefined;
  const copy = (owner.main as Touch).path;
  const rest = path.slice(mount.path.length);
  const bound = sourceOf(mount.owner);
  if (bound !== mount.path && copy === `${bound}${rest}`) return mount;
  // The same volume may be mounted elsewhere for the move.
  const staging = mountOver(copy, tree);
  const source = declaredSource(mount);
  const isSame = staging && staging.path !== mount.path && declaredSource(staging) === source;
  return source !== undefined && isSame && copy === `${staging.path}${rest}` ? mount : undefined;
}

/** While its mount is down, a move finds what it left underneath, and the volume's file is the live one. */
export function whyNotMovedAgain(
  placed: Placed,
  steps: readonly Step[],
  { tree, disk, forecast }: Layout,
): Hindrance | undefined {
  const source = placed.node.after.size > 0 ? placed.touches.find(isCopied) : undefined;
  const mount = source && changesContents(steps) && !creates(steps) && mountJoining(source, tree);
  if (!mount || disk?.mountAt(mount.path) || forecast.has(mount.owner)) return undefined;
  const { direct, indirect } = dependentsOf(placed.node);
  const { node } = mount.owner;
  if (!direct.has(node) && !indirect.has(node)) return undefined;
  const problem = `${placed.main?.path} differs from ${source.path}, which ${node.label} is to hide`;
  const removal = tree.actsOver(source.path).find(({ use }) => use === 'remove');
  if (removal)
    throw invalidStates(
      `${problem} and ${removal.owner.node.label} to remove; remove the one that is not wanted`,
    );
  return { comment: `not run: ${problem}`, warning: `${problem}; both are kept` };
}

/** Whether an earlier state may yet put it there. */
function mayBeSupplied({ owner, path }: Touch, { tree, forecast }: Layout): boolean {
  const isToCome = (other: Placed): boolean => !other.hasEnded || forecast.has(other);
  const supplies = ({ use, owner: other }: Touch): boolean =>
    use !== 'remove' && use !== 'directory' && use !== 'tree' && isToCome(other);
  // Nothing says what a service writes.
  const needsUnknown = [...owner.node.before].some(
    ({ from, implied, kind }) => !implied && kind !== 'follows' && !(from.placed as Placed)?.main,
  );
  return needsUnknown || forecast.namesOf(path).some((name) => tree.actsOver(name).some(supplies));
}

/** A removal makes a fresh start only if the copies that it takes can be made again. */
export function refuseLastCopy(placed: Placed, layout: Layout): Promise<undefined> | undefined {
  const { main, node } = placed;
  const { tree, disk } = layout;
  if (main?.use !== 'remove' || node.after.size === 0 || !disk) return undefined;
  const sources = tree
    .actsWithin(main.path)
    .filter(({ use, owner }) => use === 'write' && !owner.isConditional && !owner.hasBegun)
    .filter(({ owner }) => owner.node.rank > node.rank)
    .flatMap(({ owner }) => owner.touches.find(isCopied) ?? NONE)
    .filter((source) => !isWithin(source.path, main.path) && !mayBeSupplied(source, layout));
  if (sources.length === 0) return undefined;
  const copyOf = ({ owner }: Touch): string => owner.main?.path as string;
  return disk.walk(sources.flatMap((source) => [source.path, copyOf(source)])).then((ends) => {
    const last = sources.find((source) => {
      const end = ends.get(source.path);
      return end && end.target === undefined && ends.get(copyOf(source)) === null;
    });
    if (!last) return undefined;
    throw invalidStates(
      `${main.path} is not removed, since ${last.owner.node.label} could not make ${copyOf(last)} again: ${last.path} does not exist`,
    );
  });
}

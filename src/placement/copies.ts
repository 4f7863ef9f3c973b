// What keeps a list that copies and removes from losing a file when it meets the host half way,
// or is applied again.
import { posix } from 'node:path';
import { cleanPath, isWithin } from '../base/paths.js';
import { invalidStates, type Node } from '../engine/node.js';
import type { Hindrance } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import { keepsBoth, savesFrom } from './backups.js';
import type { Layout } from './context.js';
import type { Disk } from './disk.js';
import {
  changesField,
  creates,
  isCopied,
  NONE,
  type Placed,
  placedOf,
  type Touch,
} from './footprint.js';
import { sourceOf } from './new-binds.js';
import type { PathTree } from './path-tree.js';
import { copiesOnce, givesContents, writesOnce } from './turns.js';

export const mountOver = (path: string, tree: PathTree): Touch | undefined =>
  tree.actsOver(path).find(({ use }) => use === 'mount');

const copyOf = ({ owner }: Touch): string => owner.main?.path as string;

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
  if (!source || !changesField(steps, 'contents') || creates(steps)) return undefined;
  if (source.keepsBoth && savesFrom(placed, tree).length === 0)
    return keepsBoth(
      `${placed.main?.path} differs from ${source.path}, where ${source.declared} leads until it is switched`,
    );
  const mount = mountJoining(source, tree);
  if (!mount || disk?.mountAt(mount.path) || forecast.has(mount.owner)) return undefined;
  const { node } = mount.owner;
  const problem = `${placed.main?.path} differs from ${source.path}, which ${node.label} is to hide`;
  const removal = tree.actsOver(source.path).find(({ use }) => use === 'remove');
  if (removal)
    throw invalidStates(
      `${problem} and ${removal.owner.node.label} to remove; remove the one that is not wanted`,
    );
  return keepsBoth(problem);
}

/** The first of `sources` of which that end is missing, while the other is there. */
async function findMissing(
  sources: Touch[],
  end: 'source' | 'copy',
  disk: Disk,
): Promise<Touch | undefined> {
  const ends = await disk.walk(sources.flatMap((source) => [source.path, copyOf(source)]));
  return sources.find((source) => {
    const both = [ends.get(source.path), ends.get(copyOf(source))];
    const [missing, there] = end === 'source' ? both : both.reverse();
    return missing && missing.target === undefined && there === null;
  });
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

/** The file without which a state can't make its own. */
function onlySourceOf({ touches, node: { state } }: Placed): Touch | undefined {
  const [source, other] = touches.filter(isCopied);
  const claims = state.definition.claims?.(state.wanted);
  const contents = claims?.contents ?? claims?.['first contents'];
  return !other && contents === source?.declared ? source : undefined;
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
    .flatMap(({ owner }) => onlySourceOf(owner) ?? NONE)
    .filter((source) => !isWithin(source.path, main.path) && !mayBeSupplied(source, layout));
  if (sources.length === 0) return undefined;
  return findMissing(sources, 'source', disk).then((last) => {
    if (!last) return undefined;
    throw invalidStates(
      `${main.path} is not removed, since ${last.owner.node.label} could not make ${copyOf(last)} again: ${last.path} does not exist`,
    );
  });
}

/** Whether it may have held without a look at its source. */
function mayNotHaveCopied(placed: Placed): boolean {
  const { hasWritten, hasEnded, isConditional, wasHindered, node } = placed;
  if (!hasEnded || hasWritten) return false;
  const claims = node.state.definition.claims?.(node.state.wanted);
  return isConditional || wasHindered || writesOnce(node) || (!!claims && !claims.exists);
}

/** Whether the copy is to be the same bytes, and the list could not write them again. */
function isOriginal({ owner, path, declared }: Touch, tree: PathTree): boolean {
  const { source } = owner.node.state.wanted as { source?: unknown };
  const isWritten = tree.at(path).acts.some((act) => givesContents(act.owner.node));
  return typeof source === 'string' && cleanPath(source) === declared && !isWritten;
}

/** A file that is copied only once is a default, unless the list turns a link or a bind to the copy. */
function isSeed(source: Touch, tree: PathTree): boolean {
  const leadsThere = ({ use, path, target, owner }: Touch): boolean => {
    const place = use === 'link' && target ? posix.resolve(path, '..', target) : sourceOf(owner);
    return place !== undefined && isWithin(copyOf(source), place);
  };
  const { node, wasHindered } = source.owner;
  return copiesOnce(node) && !wasHindered && !tree.actsWithin('/').some(leadsThere);
}

async function refuseAnyUncopied(
  fate: string,
  sources: Touch[],
  tree: PathTree,
  disk: Disk,
): Promise<undefined> {
  const refuse = (source: Touch, cure = ''): never => {
    throw invalidStates(
      `${fate}, since ${source.owner.node.label} has not copied ${source.path} to ${copyOf(source)}${cure}`,
    );
  };
  const missing = await findMissing(sources, 'copy', disk);
  if (missing) refuse(missing);
  for (const source of sources.filter((one) => isOriginal(one, tree))) {
    const difference = await disk.differenceOf(copyOf(source), source.path);
    if (difference === 'empty' || (difference && !isSeed(source, tree)))
      refuse(source, ', which has other contents; remove the one that is not wanted');
  }
  return undefined;
}

/** A condition may keep a copy from being made, as when the run that met it has failed. */
export function refuseUncopied(
  { main, node }: Placed,
  { tree, disk }: Layout,
): Promise<undefined> | undefined {
  if (!main || node.before.size === 0 || !disk) return undefined;
  const isUnmount = main.use === 'unmount' && disk.isInMemoryAt(main.path);
  if (main.use !== 'remove' && !isUnmount) return undefined;
  const sources = tree
    .touchesWithin(main.path)
    .filter((touch) => isCopied(touch) && isWithin(touch.path, main.path))
    .filter(({ owner }) => owner.main?.use === 'write' && mayNotHaveCopied(owner));
  if (sources.length === 0) return undefined;
  return refuseAnyUncopied(
    `${main.path} is not ${isUnmount ? 'unmounted' : 'removed'}`,
    sources,
    tree,
    disk,
  );
}

/** The states that copy the file which a declared link leads to, by the link's own name. */
export function copiesThrough({ main }: Placed, tree: PathTree): readonly Placed[] {
  const users = main?.use === 'link' ? tree.find(main.path)?.users : undefined;
  const isByName = (touch: Touch): boolean =>
    isCopied(touch) && touch.owner.stagesOf(touch.declared).includes(main?.path as string);
  return users ? [...users].filter(isByName).map(({ owner }) => owner) : NONE;
}

/** For a state that has found a source changed since its copy: the state that must read it again. */
export function readerOutdatedBy(node: Node, path: string, tree: PathTree): Node | undefined {
  const placed = placedOf(node);
  const { main } = placed;
  if (main?.use === 'link' && main.path === path) {
    // They may still be ordered as if the link were there. The move is the one that saves the file.
    const readers = copiesThrough(placed, tree);
    const target = posix.resolve(path, '..', main.target ?? '');
    return (readers.find((one) => one.main?.declared === target) ?? readers[0])?.node;
  }
  const reads = (touch: Touch): boolean => isCopied(touch) && touch.path === path;
  const edges = [...node.before].filter(({ kind }) => kind === 'needs');
  return edges.find(({ from }) => placedOf(from).touches.some(reads))?.from;
}

// The order for the paths that a state changes: after what lies above them.
import { posix } from 'node:path';
import { isWithin } from '../../base/paths.js';
import { clears, isCopied, mayPropagate, NONE, placedOf, type Touch } from '../footprint.js';
import type { Branch } from '../path-tree.js';
import { givesContents, givesOnlyMode, writesOnce } from '../turns.js';
import { addAliases, followAliasedParents, precedeMountsAtAliases, takeTurns } from './aliases.js';
import { type Edges, MAX_CREATORS } from './edges.js';

export function addAct(edges: Edges, touch: Touch, own: Branch): void {
  const { use, path } = touch;
  if (use === 'unmount') addUnmount(edges, own);
  else addEntry(edges, touch, own);
  if (use === 'tree' || mayPropagate(touch)) addAliases(edges, touch);
  else if (use === 'mount') precedeMountsAtAliases(edges, touch);
  if (use === 'write' || use === 'entry') takeTurns(edges, path);
  if (use === 'write' || use === 'mount') needOthersOfFile(edges, own);
  if (touch.leadsTo !== undefined) precedeRemovalOfOldTarget(edges, touch.leadsTo, touch);
  if (use === 'unmount' || (use === 'mount' && !followsUnmount(edges)))
    precedeRemovalOfFiles(edges, path);
  if (!clears(touch)) followAliasedParents(edges, touch);
  if (use !== 'unmount' && touch === edges.placed.main) followUnmounts(edges, own);
  followRecoveries(edges, own);
}

// What a link still leads to is in use, as the source of a bind is.
function precedeRemovalOfOldTarget(edges: Edges, old: string, { path, target = '' }: Touch): void {
  const wanted = posix.resolve(path, '..', target);
  for (const { use, owner, path: removed } of edges.tree.actsOver(old)) {
    if (use !== 'remove' || isWithin(path, removed) || isWithin(wanted, removed)) continue;
    edges.link(edges.node, owner.node, 'waits');
    edges.needIfEarlier(edges.node, owner.node);
    edges.needFilesIn(wanted);
  }
}

const followsUnmount = ({ node }: Edges): boolean =>
  [...(node.undoing?.states ?? NONE)].some((one) => placedOf(one).main?.use === 'unmount');

// An image or a layer is in use until its mount is replaced or unmounted.
function precedeRemovalOfFiles(edges: Edges, point: string): void {
  const { tree, disk } = edges;
  if (tree.removals.size === 0 || !disk) return;
  const files = disk.filesUnder(point).filter((name) => name[0] === '/');
  for (const file of files) edges.precedeRemovals(tree.closest(file));
  // The name of a layer does not say where its link or its bind led at the time.
  const mayHaveMoved = ({ declared, hops, path }: Touch): boolean =>
    files.includes(declared) &&
    (hops.length > 0 || tree.actsOver(path).some(({ use }) => use === 'mount'));
  if (files.length < 2 || !edges.placed.touches.some(mayHaveMoved)) return;
  for (const { use, owner } of tree.removals)
    if (use === 'remove') edges.link(edges.node, owner.node, 'follows');
}

// An entry is not meant for the volume that is to go.
function followUnmounts(edges: Edges, { acts }: Branch): void {
  const kind = edges.placed.main?.use === 'mount' ? 'waits' : 'needs';
  for (const { use, owner } of acts)
    if (use === 'unmount') edges.link(owner.node, edges.node, kind);
}

// Without the first contents it would make an empty file, and without the mode a readable one.
function needOthersOfFile(edges: Edges, { path, acts }: Branch): void {
  for (const { use, owner } of [...acts, ...edges.actsAtAliases(path)]) {
    if (use !== 'write' || owner === edges.placed) continue;
    const isNeeded = givesContents(edges.node) ? givesOnlyMode : writesOnce;
    if (isNeeded(owner.node)) edges.needIfEarlier(owner.node);
  }
}

// An early pass comes before all that lies on its mount.
function followRecoveries(edges: Edges, own: Branch): void {
  for (let at: Branch | undefined = own; at; at = at.parent) {
    for (const { owner } of at.acts) {
      if (owner.node.recovery && owner !== edges.placed)
        edges.link(owner.node.recovery, edges.node, 'waits');
    }
  }
}

function addUnmount(edges: Edges, { parent, path }: Branch): void {
  for (const { owner } of edges.nearest(parent, 'unmount'))
    edges.link(edges.node, owner.node, 'waits');
  for (const { owner } of edges.nearest(parent, 'mount'))
    edges.link(owner.node, edges.node, 'waits');
  edges.precedeRemovals(parent);
  // The source of a bind is in use until then.
  for (const source of edges.disk?.aliasesOf(path) ?? NONE)
    edges.precedeRemovals(edges.tree.closest(source));
}

function addEntry(edges: Edges, touch: Touch, own: Branch): void {
  const isRemoval = touch.use === 'remove';
  // The states of one main path take turns.
  const start = touch === edges.placed.main ? own.parent : own;
  edges.needMounts(start);
  // Only a file's order can say whether a removal clears the way for a state, or cleans up after it.
  if (isRemoval) edges.precedeRemovals(own.parent, 'follows');
  followEntries(edges, start, isRemoval);
  needUnmounts(edges, start, isRemoval && edges.placed.main?.use === 'unmount');
  if (!isRemoval) followCreator(edges, touch);
}

function followEntries(edges: Edges, start: Branch | undefined, isRemoval: boolean): void {
  const entries = edges.nearest(start, 'entry');
  for (const entry of entries) {
    if (entry.use !== 'remove') edges.follow(entry);
    // What undoes an earlier state comes after all that was meant for that.
    else if (entry.owner.node.undoing) edges.link(edges.node, entry.owner.node, 'waits');
    else if (!isRemoval) edges.link(entry.owner.node, edges.node, 'follows');
  }
  // Removals run from the inside out, so the nearest is not the last.
  const removal = !isRemoval && entries.find(({ use }) => use === 'remove');
  if (removal) followEntries(edges, edges.tree.at(removal.path).parent, false);
}

// Unmounts run from the inside out, so the nearest is not the last that changes what is here.
function needUnmounts(edges: Edges, start: Branch | undefined, isUnmounting: boolean): void {
  for (let at = start; at && !isUnmounting; at = at.parent) {
    for (const { use, owner } of at.acts) {
      if (use !== 'unmount') continue;
      if (owner.node.undoing) edges.link(edges.node, owner.node, 'waits');
      else edges.link(owner.node, edges.node, 'needs');
    }
  }
}

// Otherwise it would depend on timing whether its parent is there, and who has made it.
function followCreator(edges: Edges, touch: Touch): void {
  const isItsCopy = (other: Touch): boolean => isCopied(other) && other.path === touch.path;
  for (const { creators, firstCreator } of edges.tree.missingAbove(touch)) {
    if (!creators || !firstCreator) continue;
    const earlier = [...(creators.size > MAX_CREATORS ? [firstCreator] : creators)].filter(
      ({ path, owner }) =>
        !isWithin(path, touch.path) &&
        (!creators.has(touch) || path < touch.path) &&
        !owner.touches.some(isItsCopy),
    );
    // Among those that would each create it, a file's order may decide.
    const kind = creators.has(touch) ? 'follows' : 'waits';
    for (const { owner } of earlier) edges.link(owner.node, edges.node, kind);
    if (earlier.length > 0) return;
  }
}

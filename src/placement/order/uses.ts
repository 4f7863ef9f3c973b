// The order for what a state reads, needs or goes through: after its makers, and before its loss.
import { isWithin, parentOf } from '../../base/paths.js';
import { restoredBy } from '../backups.js';
import { mountJoining, mountOver } from '../copies.js';
import { clears, isSureLink, linksOf, NONE, roleOf, type Touch } from '../footprint.js';
import { sourceOf } from '../new-binds.js';
import type { Branch } from '../path-tree.js';
import { hopOf } from '../resolve.js';
import { copiesOnce, givesContents } from '../turns.js';
import { type Edges, MAX_CREATORS } from './edges.js';

const MAX_BINDS_IN_SOURCE = 64;

// Only once its target leads where it will can a link tell that it would replace that very file.
export function followWay(edges: Edges, touch: Touch): void {
  for (const path of [...linksOf(touch), touch.path]) {
    for (const name of [path, ...(edges.disk?.aliasesOf(path) ?? NONE)]) {
      for (const other of edges.tree.actsOver(name))
        if (other.use === 'link' || roleOf(other) !== 'entry')
          edges.link(other.owner.node, edges.node, 'waits');
    }
  }
}

// What is declared below a mount's own target is not about the files that are there now.
export function aliasesOfSource(edges: Edges, path: string): readonly string[] {
  const { main } = edges.placed;
  const aliases = edges.disk?.aliasesOf(path) ?? NONE;
  if (main?.use !== 'mount') return aliases;
  return aliases.filter((alias) => !isWithin(parentOf(alias), main.path));
}

/** Whether a declared link is yet to lead elsewhere than `touch` was taken. */
const turns = ({ acts, path }: Branch, { hops }: Touch): boolean =>
  acts.some(
    (act) =>
      isSureLink(act) &&
      hops.some(({ from, to }) => from === path && to !== hopOf(path, act.target as string).to),
  );

/** For a symlink on the way to `touch`. */
export function addLink(edges: Edges, touch: Touch, link: Branch): void {
  const { use } = touch;
  for (const other of edges.actsAtAliases(link.path)) if (other.use === 'link') edges.follow(other);
  edges.needMounts(link);
  if (!clears(touch)) {
    addUse(
      edges,
      link,
      use === 'read' || use === 'need',
      touch.precedesLinks && turns(link, touch),
    );
    return;
  }
  for (const entry of edges.nearest(link, 'entry')) if (!clears(entry)) edges.follow(entry);
  edges.precedeRemovals(link, use === 'remove' ? 'follows' : 'waits');
}

// A copy that is made only once may be meant to save what is there. Only a file's order can say.
function followWriterOrSave(edges: Edges, { owner: { node } }: Touch): void {
  edges.link(node, edges.node, 'follows');
  if (!givesContents(node)) return;
  edges.needIfEarlier(node);
  edges.needIfEarlier(edges.node, node);
}

/** Once a bind is switched, its source would be the missing copy itself, or soon be removed. */
export function precedeSwitch(edges: Edges, source: Touch): void {
  const { tree, disk } = edges;
  const { path, found } = source;
  const mount = found && found !== 'neither' && mountOver(path, tree);
  if (!mount) return;
  const isRemoved = (name: string): boolean =>
    name !== sourceOf(mount.owner) && tree.actsOver(name).some(({ use }) => use === 'remove');
  // A copy below an unmount is meant for what is underneath, unless the list has mounted there first.
  const canLead = !tree
    .actsOver(edges.placed.main?.path as string)
    .some(({ use, owner }) => use === 'unmount' && !owner.node.undoing);
  const isMounted = !!disk?.mountAt(mount.path);
  const losesFiles = disk?.filesUnder(mount.path).some(isRemoved);
  const isLost =
    (canLead && (found === 'source' || !isMounted || losesFiles) && mountJoining(source, tree)) ||
    (isMounted && disk?.aliasesOf(mount.path).some(isRemoved));
  if (isLost) edges.link(edges.node, mount.owner.node, 'needs', true);
  // An unmount may clear the way for that mount. Only the list can say which of the two is read.
  for (const { use, owner } of canLead ? tree.at(mount.path).acts : NONE) {
    const saves = losesFiles && (copiesOnce(edges.node) || edges.node.index < owner.node.index);
    if (use === 'unmount' && (isLost || saves || disk?.isInMemoryAt(mount.path)))
      edges.link(edges.node, owner.node, 'needs', true);
  }
}

/** A move or a rescue that finds its file at neither end has left it in an old place, which may be anywhere. */
export function precedeCleanUp(edges: Edges, source: Touch): void {
  const { tree, placed } = edges;
  if (source.found !== 'neither') return;
  const isLinked = source.hops.length > 0 && source.path === placed.main?.path;
  const isRetired = tree.actsOver(source.path).some(({ use }) => use === 'unmount');
  if (!isLinked && !isRetired && !mountJoining(source, tree)) return;
  for (const { owner } of tree.removals)
    if (owner.main?.use === 'remove') edges.needIfEarlier(edges.node, owner.node);
}

// What a line of fstab says depends on the lines for the mount points above its paths.
export function followLines(edges: Edges, start: Branch | undefined): void {
  for (let at = start; at; at = at.parent) {
    for (const { owner } of at.names ?? NONE) edges.link(owner.node, edges.node, 'waits');
  }
}

// A bind's source may be made as another state's parent, and what it shows depends on the mounts below it.
export function followSource(
  edges: Edges,
  { path: source, acts, creators, firstCreator }: Branch,
): void {
  const earlier = creators && creators.size > MAX_CREATORS ? [firstCreator as Touch] : creators;
  for (const { owner } of earlier ?? NONE) edges.link(owner.node, edges.node, 'waits');
  const target = (edges.placed.main as Touch).path;
  // A file that has failed could not be replaced once it is a mount point.
  if (source === target) {
    for (const { use, owner } of acts)
      if (use === 'write' || use === 'entry') edges.link(owner.node, edges.node, 'needs');
  }
  const targets = [target, ...(edges.disk?.aliasesOf(target) ?? NONE)];
  const mounts = [source, ...(edges.disk?.aliasesWithin(source).map(({ alias }) => alias) ?? NONE)]
    .flatMap((name) => edges.tree.actsWithin(name))
    .filter(({ use, path }) => use === 'mount' && !targets.some((one) => isWithin(path, one)));
  // Binds into their own source would each wait for all the others.
  if (isWithin(target, source) && mounts.length > MAX_BINDS_IN_SOURCE) return;
  for (const { owner } of mounts) edges.link(owner.node, edges.node, 'waits');
}

// An overlay on a directory may take its layer from a bind of that directory, which is about what is underneath.
export function precedeOverlay(edges: Edges, source: Branch): void {
  const target = (edges.placed.main as Touch).path;
  for (const { owner } of edges.nearest(source, 'mount')) {
    const isLayer = ({ use, path }: Touch): boolean => use === 'read' && isWithin(path, target);
    if (owner.touches.some(isLayer) && sourceOf(edges.placed) && !sourceOf(owner))
      edges.link(edges.node, owner.node, 'needs', true);
  }
}

// What is there after a failure, such as an empty file, must not spread.
function followWriter(edges: Edges, writer: Touch): void {
  edges.follow(writer);
  if (givesContents(writer.owner.node)) edges.needIfEarlier(writer.owner.node);
}

/** For a path that must be ready, and that `mustOutlast` any removal. */
export function addUse(edges: Edges, branch: Branch, mustOutlast: boolean, isCopy = false): void {
  if (isCopy) precedeLinks(edges, branch);
  for (const entry of edges.nearest(branch, 'entry')) {
    const comesLater = entry.use === 'remove' ? mustOutlast : isCopy && isSureLink(entry);
    // The states of its own file take turns.
    const isOwn = isCopy && entry.use === 'write' && entry.path === edges.placed.main?.path;
    // A restore comes after its backup.
    const isRestore = isCopy && restoredBy(entry.owner, edges.tree) === edges.placed;
    if (comesLater || isOwn || isRestore) continue;
    if (isCopy && entry.use === 'write' && copiesOnce(edges.node)) followWriterOrSave(edges, entry);
    else if (isCopy && entry.use === 'write') followWriter(edges, entry);
    else edges.follow(entry);
  }
  if (mustOutlast) precedeLoss(edges, branch);
}

// A declared link that is not on the way to a real path is yet to replace what is there.
function precedeLinks(edges: Edges, branch: Branch): void {
  for (let at: Branch | undefined = branch; at; at = at.parent) {
    // No link replaces a directory that holds the source, so there the order may give way.
    const isFirm = at === branch;
    for (const { owner } of at.acts.filter(isSureLink))
      edges.link(edges.node, owner.node, isFirm ? 'needs' : 'waits', isFirm);
  }
}

function precedeLoss(edges: Edges, branch: Branch): void {
  const { main, touches } = edges.placed;
  // A declared link is made after the unmounts above it.
  const links = touches.flatMap(linksOf).filter((at) => edges.tree.at(at).acts.some(isSureLink));
  const own = main ? [main.path, ...(edges.disk?.aliasesOf(main.path) ?? NONE)] : NONE;
  const names = [...own, ...links];
  let isRemounted = false;
  for (let at: Branch | undefined = branch; at; at = at.parent) {
    // A removal or an unmount then only clears the way for the mount that is read.
    isRemounted ||= at.acts.some(
      ({ use, owner }) => use === 'mount' && !owner.isConditional && owner !== edges.placed,
    );
    for (const { use, owner, path } of at.acts) {
      if (use !== 'remove' && use !== 'unmount') continue;
      // What a mount is made from can't go after it, so one that is made anew is waited for.
      const remakes = (other: Touch): boolean => !!other.owner.node.undoing?.states.has(owner.node);
      if (use === 'remove' && main?.use === 'mount' && at.acts.some(remakes)) continue;
      // A state that itself lies below an unmount is about what is underneath.
      const isUnderneath =
        owner.main?.use === 'unmount' && names.some((name) => isWithin(name, path));
      if (owner.node.undoing || !(isRemounted || isUnderneath))
        edges.link(edges.node, owner.node, 'needs', true);
      else if (!isRemounted) edges.link(owner.node, edges.node, 'needs');
    }
  }
}

/** Links that a mount or an unmount will show may lead a reader below it anywhere, so nothing is removed until then. */
export function addPrecautions(edges: Edges, { path }: Touch): void {
  const isReader = ({ use, owner }: Touch): boolean => use === 'read' && owner !== edges.placed;
  if (edges.placed.main?.use === 'unmount' && !edges.disk?.mountAt(path)) return;
  if (!edges.tree.touchesWithin(path).some(isReader)) return;
  for (const { owner, path: removed } of edges.tree.removals) {
    // Its own path was resolved as if that were done.
    if (!isWithin(path, removed)) edges.link(edges.node, owner.node, 'follows');
  }
}

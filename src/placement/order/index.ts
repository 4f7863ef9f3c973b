// The order that real paths imply: a mount before what lies below it, a reader before a removal.
import { parentOf } from '../../base/paths.js';
import { isAct } from '../../engine/footprint.js';
import type { Edge } from '../../engine/node.js';
import { savesFrom } from '../backups.js';
import type { Disk } from '../disk.js';
import {
  isCopied,
  isLinkTarget,
  linksOf,
  NONE,
  type Placed,
  roleOf,
  type Touch,
} from '../footprint.js';
import type { Branch, PathTree } from '../path-tree.js';
import { addAct } from './acts.js';
import { precedeSource } from './aliases.js';
import { Edges } from './edges.js';
import {
  addLink,
  addPrecautions,
  addUse,
  aliasesOfSource,
  followLines,
  followSource,
  followWay,
  precedeCleanUp,
  precedeOverlay,
  precedeSwitch,
} from './uses.js';

function isAlone({ acts, parent }: Branch): boolean {
  for (let at = parent; at; at = at.parent) if (at.acts.length > 0) return false;
  return acts.length === 1;
}

function add(edges: Edges, touch: Touch): void {
  if (isLinkTarget(touch)) {
    followWay(edges, touch);
    return;
  }
  const { use, path } = touch;
  const own = edges.tree.at(path);
  for (const link of linksOf(touch)) addLink(edges, touch, edges.tree.at(link));
  if (use === 'test') {
    edges.needMounts(own);
    return;
  }
  if (edges.edits && use !== 'edit') followLines(edges, use === 'name' ? own.parent : own);
  if (use === 'name') {
    // A mount above may hide a link on its way, or show one.
    for (const other of edges.tree.actsOver(parentOf(path)))
      if (roleOf(other) !== 'entry') edges.link(other.owner.node, edges.node, 'waits');
    return;
  }
  if (use === 'read' && edges.placed.main?.use === 'mount') {
    followSource(edges, own);
    precedeOverlay(edges, own);
  }
  if (isCopied(touch) && edges.placed.main) {
    precedeSwitch(edges, touch);
    precedeCleanUp(edges, touch);
  }
  if (!isAct(use)) {
    edges.needMounts(own);
    addUse(edges, own, use !== 'edit', isCopied(touch));
    for (const name of use === 'read' ? aliasesOfSource(edges, path) : NONE) {
      const alias = edges.tree.closest(name);
      edges.needMounts(alias, true);
      addUse(edges, alias, true, isCopied(touch));
    }
    return;
  }
  addAct(edges, touch, own);
}

export function edgesByPath(placed: Placed, tree: PathTree, disk: Disk | undefined): Edge[] {
  const { touches, main, isPending } = placed;
  const hasPrecautions = (isPending || main?.use === 'unmount') && tree.removals.size > 0;
  const isPlain =
    touches.length === 1 &&
    main?.hops.length === 0 &&
    main.missing === undefined &&
    main.leadsTo === undefined &&
    !isPending &&
    (main.use !== 'mount' || tree.removals.size === 0) &&
    main.use !== 'tree' &&
    main.use !== 'unmount';
  if (
    isPlain &&
    !hasPrecautions &&
    isAlone(tree.at(main.path)) &&
    !disk?.aliasesOf(main.path).length
  )
    return [];
  const edges = new Edges(placed, tree, disk);
  for (const touch of touches) add(edges, touch);
  if (main && hasPrecautions) addPrecautions(edges, main);
  if (isPending) precedeSource(edges);
  // They may have it run again, and must then wait for it, also if they require it through others.
  for (const { owner } of savesFrom(placed, tree)) edges.link(placed.node, owner.node, 'needs');
  return edges.list;
}

// States that can't hold together, although they have different subjects.
import { nearest } from '../base/paths.js';
import { refuseContradictions } from '../engine/contradictions.js';
import { invalidStates } from '../engine/node.js';
import type { Layout } from './context.js';
import { mountOver } from './copies.js';
import { clears, NONE, OF_A_TYPE, type Placed, type Touch } from './footprint.js';
import { successorsOf } from './mount-points.js';
import { sourceOf } from './new-binds.js';

function refuse(a: Placed, b: Placed, path: string, reason: string): never {
  throw invalidStates(
    `${a.node.label} and ${b.node.label} contradict each other about ${path}: ${reason}`,
  );
}

function checkEdit({ owner, path }: Touch, writer: Placed): void {
  if (owner === writer || owner.isConditional || writer.isConditional) return;
  const { definition, wanted } = owner.node.state;
  const reason = definition.contradicts?.(wanted, writer.node.state);
  if (reason !== undefined) refuse(writer, owner, path, reason);
}

/** The other names of a path, through the binds that no state has yet to change. */
function settledAliases(path: string, { tree, disk }: Layout): readonly string[] {
  const isSettled = (name: string): boolean =>
    tree
      .actsOver(name)
      .every(
        ({ use, owner }) =>
          (use !== 'mount' && use !== 'unmount') || (owner.hasSucceeded && !owner.wasForecast),
      );
  const aliases = disk?.aliasesOf(path) ?? NONE;
  return aliases.length > 0 && isSettled(path) ? aliases.filter(isSettled) : NONE;
}

/** Whether `copy` is the name that an overlay gives to `source`, which lies in one of its layers. */
function showsThroughLayer(source: string, copy: string, { tree, disk }: Layout): boolean {
  const mount = mountOver(copy, tree);
  const point = mount?.path ?? nearest(copy, (at) => (disk?.mountAt(at) ? at : undefined));
  if (point === undefined || (mount && sourceOf(mount.owner) !== undefined)) return false;
  const declared = mount?.owner.touches.flatMap(({ use, path }) => (use === 'read' ? path : []));
  const layers = declared ?? disk?.filesUnder(point) ?? NONE;
  return layers.some((layer) => `${layer}${copy.slice(point.length)}` === source);
}

// The copy would hold, and the removal would then take the only file.
function checkSelfCopy({ owner, path }: Touch, layout: Layout): void {
  const { main } = owner;
  if (main?.use !== 'write' || layout.tree.removals.size === 0) return;
  const names = [path, ...settledAliases(path, layout)];
  if (!names.includes(main.path) && !showsThroughLayer(path, main.path, layout)) return;
  const removal = names
    .flatMap((name) => layout.tree.actsOver(name))
    .find(({ use, owner }) => use === 'remove' && successorsOf(owner, layout).length === 0);
  if (removal)
    refuse(
      owner,
      removal.owner,
      path,
      'the copy and its source are one file, which is to be removed',
    );
}

/** Whether it says what is at its path, which may be nothing. */
function declaresEntry({ use, owner, path }: Touch): boolean {
  if (use === 'entry') return owner.node.subject === path;
  return use === 'link' || OF_A_TYPE.has(use) || (use === 'remove' && owner.main?.use === 'remove');
}

function checkAliases({ owner, path }: Touch, layout: Layout, runsOnce: boolean): void {
  for (const alias of settledAliases(path, layout)) {
    const others = layout.tree.find(alias)?.acts.filter(declaresEntry) ?? NONE;
    const group = [...others.map((other) => other.owner.node), owner.node];
    if (others.length > 0)
      refuseContradictions(`${path}, which is ${alias}`, group, runsOnce, layout.settings);
  }
}

export function refuseByPaths(placed: Placed, layout: Layout, runsOnce: boolean): void {
  for (const touch of placed.touches) {
    const { use, path } = touch;
    if (use === 'read') checkSelfCopy(touch, layout);
    else if (use === 'edit') {
      for (const other of layout.tree.at(path).acts)
        if (other.use === 'write') checkEdit(touch, other.owner);
    } else if (declaresEntry(touch)) {
      checkAliases(touch, layout, runsOnce);
      const users = use === 'write' ? layout.tree.at(path).users : undefined;
      for (const other of users ?? NONE) if (other.use === 'edit') checkEdit(other, placed);
    }
  }
}

/** It was ordered as if a link on its way were gone, so nothing at `found` has waited for it. */
export function refuseRemainingLink(touch: Touch, found: string, { tree }: Layout): void {
  // A mount goes first only where a requisite or a file's order says so.
  const isHeldUp = ({ hasEnded, node }: Placed): boolean =>
    touch.use === 'mount' && !hasEnded && [...node.before].every(({ implied }) => implied);
  const failed = tree
    .actsOver(touch.path)
    .find(
      ({ use, owner }) =>
        use === 'remove' && ((owner.hasEnded && !owner.hasSucceeded) || isHeldUp(owner)),
    );
  if (!failed || failed.owner === touch.owner || clears(touch)) return;
  throw invalidStates(
    `${touch.declared} still leads to ${found}, since ${failed.owner.node.label} could not remove the link on its way`,
  );
}

// The order among the states of one path. Who creates an entry decides all that nobody declares of
// it, so that must not depend on the order of the list.
import type { Node } from '../engine/node.js';
import { isCopied, type Placed, placedOf, roleOf } from './footprint.js';

// See to its line, clear the path, make the mount point, mount.
const BY_ROLE = { name: 0, unmount: 1, creator: 2, entry: 3, mount: 4 } as const;

function turnByRole({ main, createsParents }: Placed): number {
  const role = main ? roleOf(main) : 'name';
  return BY_ROLE[role === 'entry' && createsParents ? 'creator' : role];
}

/** Whether it gives its contents only to a new file. */
export function writesOnce({ state: { definition, wanted } }: Node): boolean {
  return definition.claims?.(wanted)['first contents'] !== undefined;
}

/** Salt's `creates` has the same effect, but claims nothing. */
export function copiesOnce(node: Node): boolean {
  return writesOnce(node) || 'creates' in (node.state.wanted as object);
}

/** Whether it says what a file holds, if only a new one. */
export function givesContents({ state: { definition, wanted } }: Node): boolean {
  const claims = definition.claims?.(wanted);
  return (claims?.contents ?? claims?.['first contents']) !== undefined;
}

export function givesOnlyMode(node: Node): boolean {
  const { definition, wanted } = node.state;
  return definition.claims?.(wanted).mode !== undefined && !givesContents(node);
}

/** Sorts the states of one subject. */
export function inTurns(group: readonly Node[]): Node[] {
  const states = group.map((node) => {
    const placed = placedOf(node);
    const { definition, wanted, kind } = node.state;
    const mayCreateFile = placed.main?.use === 'write' || placed.main?.use === 'entry';
    const claims = (mayCreateFile && definition.claims?.(wanted)) || {};
    const isFirst = writesOnce(node) || (copiesOnce(node) && placed.touches.some(isCopied));
    return { node, role: turnByRole(placed), claims, kind, isFirst };
  });
  const hasFirstContents = states.some(({ isFirst }) => isFirst);
  const turnByClaims = ({ claims, isFirst }: (typeof states)[number]): number => {
    if (claims.contents !== undefined) return 1;
    if (isFirst) return 2;
    // A mode protects the contents to come, but an empty file would keep first contents out.
    return claims.mode !== undefined && !hasFirstContents ? 0 : 3;
  };
  // Not even for the sake of its parents may another state make that empty file.
  for (const state of hasFirstContents ? states : [])
    if (state.role === BY_ROLE.creator && turnByClaims(state) === 3) state.role = BY_ROLE.entry;
  return states
    .sort((a, b) => {
      const [ofA, ofB] = [turnByClaims(a), turnByClaims(b)];
      const byKind = ofA === 1 ? +(a.kind > b.kind) - +(a.kind < b.kind) : 0;
      return a.role - b.role || ofA - ofB || byKind || a.node.index - b.node.index;
    })
    .map(({ node }) => node);
}

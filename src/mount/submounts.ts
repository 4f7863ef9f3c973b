// The mounts that the kernel makes by itself, where a walk crosses into another export of a server.

import type { Mount, MountTable } from '../host/table.js';
import { crossesExports } from './types/traits.js';

const withoutSlash = (source: string): string => source.replace(/\/+$/, '');

/**
 * Whether `mount` looks like one: it shows just what its parent would at that path. The kernel takes
 * its own along when their parent is unmounted, and makes them again when they are next entered.
 */
export function isCrossing(mount: Mount, table: MountTable): boolean {
  const parent = table.parentOf(mount);
  if (!crossesExports(mount.fstype) || parent?.fstype !== mount.fstype) return false;
  const below = mount.target.slice(parent.target.length);
  const isSamePlace = withoutSlash(mount.source) === `${withoutSlash(parent.source)}${below}`;
  const isLeaf = (): boolean => table.childrenOf(mount).every((one) => isCrossing(one, table));
  return below !== '' && isSamePlace && mount.device !== parent.device && isLeaf();
}

/** What is mounted below `top`, but for those. */
export function ownSubmountsOf(top: Mount, table: MountTable): Mount[] {
  return table.descendantsOf(top).filter((one) => !isCrossing(one, table));
}

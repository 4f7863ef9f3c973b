// Which mounts, in one namespace, depend on a path. They are compared by their place in the
// filesystem, since each bind and each namespace spells the path in its own way.

import { cleanPath, isWithin } from '../../base/paths.js';
import type { MountEntry } from '../../host/mountinfo.js';
import { placeIn } from '../../mount/identity.js';

/** A mount of the filesystem in question. */
export interface View<M extends MountEntry = MountEntry> {
  mount: M;
  parent: MountEntry | undefined;
  children: M[];
}

export interface MountUse<M extends MountEntry = MountEntry> {
  mount: M;
  /** Removing a mount point detaches the mount, and removing a bind's source empties it. */
  role: 'mount point' | 'source';
}

// systemd binds the ReadWritePaths= of a hardened unit onto themselves.
function isBoundOntoItself(mount: MountEntry, parent: MountEntry | undefined): boolean {
  return mount.device === parent?.device && mount.root === placeIn(parent, mount.target);
}

function mountedWithin<M extends MountEntry>({ mount, children }: View<M>, place: string): M[] {
  if (isWithin(mount.root, place)) return children;
  if (!isWithin(place, mount.root)) return [];
  const path = cleanPath(`${mount.target}/${place.slice(mount.root.length)}`);
  return children.filter(({ target }) => isWithin(target, path));
}

/** The mounts on or below `place` and the binds of what is there. */
export function usesOf<M extends MountEntry>(
  views: readonly View<M>[],
  place: string,
): MountUse<M>[] {
  const uses: MountUse<M>[] = [];
  for (const view of views) {
    const { mount, parent } = view;
    for (const child of mountedWithin(view, place)) {
      if (!isBoundOntoItself(child, mount)) uses.push({ mount: child, role: 'mount point' });
    }
    const isSource = isWithin(mount.root, place) && !mount.root.endsWith('//deleted');
    if (isSource && !isBoundOntoItself(mount, parent)) uses.push({ mount, role: 'source' });
  }
  return uses;
}

// Which calls may hang together, and so wait in one queue and cost one thread.

import { parentOf } from '../base/paths.js';
import { defaultPortOf, isRemote } from '../mount/types/traits.js';
import type { MountEntry } from './mountinfo.js';
import { findValue } from './option-words.js';
import type { Mount, MountTable } from './table.js';

/** The address of the server behind an NFS or CIFS mount. */
export function serverOf({ fstype, superOptions }: MountEntry): string | undefined {
  return isRemote(fstype) ? findValue(superOptions, 'addr') : undefined;
}

/** The mount that a call on `mount` may wait for: itself, or a remote one on the way to it. */
export function remoteBehind(mount: Mount, table: MountTable): Mount | undefined {
  if (isRemote(mount.fstype)) return mount;
  const below = table.containing(parentOf(mount.target));
  // If / hangs, so does this process.
  return below && below.target !== '/' ? remoteBehind(below, table) : undefined;
}

/** One lane for each superblock, but one for all that depend on one server. */
export function laneOf(mount: Mount | undefined, table: MountTable): string {
  const remote = mount && remoteBehind(mount, table);
  const server = remote && serverOf(remote);
  if (!server) return (remote ?? mount)?.device ?? '/';
  // Tunnels put many servers behind one address.
  return `${server} port ${Number(findValue(remote.superOptions, 'port')) || defaultPortOf(remote.fstype)}`;
}

/** For slow work at `path`, which must not hold up the rest of a local filesystem. */
export function laneApart(path: string, mount: Mount | undefined, lane: string): { lane: string } {
  return { lane: !mount || (lane === mount.device && !isRemote(mount.fstype)) ? path : lane };
}

// A mount can go between its own look and that of a state below it. What that state then made
// would land on the filesystem underneath, and be hidden once the mount is back.
import type { StateContext } from '../engine/state.js';
import { HostStateError } from '../errors.js';
import { sharedMountTable } from '../mount/table.js';
import { isWithin } from '../paths.js';

/**
 * The id of the mount that a change at `path` must land on, if a declared mount lies above it.
 * Rejects if that mount is gone.
 */
export async function groundOf(path: string, context: StateContext): Promise<number | undefined> {
  const { mountAbove } = context;
  if (mountAbove === undefined || !isWithin(path, mountAbove)) return undefined;
  const mount = (await sharedMountTable()).containing(path);
  if (mount && isWithin(mount.target, mountAbove)) return mount.id;
  const message = `${path} was left alone, because ${mountAbove} has just been unmounted; try again`;
  throw new HostStateError('EAGAIN', message, { retryable: true, path });
}

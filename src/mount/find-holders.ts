import { ignoring } from '../base/errors.js';
import { anyPath, readDeadline } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import { inspect } from '../fs/entries.js';
import { realPath } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import { type Holders, holdersWithin } from './holders.js';
import { holdsDeviceNodes, isRemote } from './types/traits.js';

/** `major:minor` if `path`, which has no symlinks, is a block device in /dev. No other path is touched. */
export async function deviceAt(path: string, limits: CallOptions): Promise<string | undefined> {
  const mount = (await mountsOf(limits).all({ mayLag: true })).containing(path);
  const isInDev =
    holdsDeviceNodes(mount?.fstype) || (isWithin(path, '/dev') && !isRemote(mount?.fstype ?? ''));
  if (!isInDev || mount?.target === path) return undefined;
  const found = await inspect(path, limits).catch(ignoring('ENOTDIR'));
  return found?.type === 'block device' ? found.blockDevice : undefined;
}

/**
 * Lists what keeps a mount or a block device busy, in any mount namespace. For a path inside a
 * mount, it lists the holders at or below that path. It never touches the mount, so it works on a
 * dead one.
 */
export async function findHolders(target: string, options?: CallOptions): Promise<Holders> {
  const limits = readDeadline(options);
  const path = await realPath(anyPath(target, 'target', limits), limits);
  if (!(await deviceAt(path, limits))) return holdersWithin(path, limits, { everywhere: true });
  return (await import('./device-holders.js')).holdersOfNode(path, limits);
}

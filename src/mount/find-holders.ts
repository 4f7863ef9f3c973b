import { hasCode } from '../base/errors.js';
import { anyPath, readDeadline } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import { realPath } from '../host/at-path.js';
import { holdersOfNode } from './device-holders.js';
import { deviceAt, lostMountsOf } from './device-mounts.js';
import { mountHolder } from './foreign.js';
import { type Holders, holdersWithin, toHolders } from './holders.js';

/** The mounts of a device that has gone, and their users. If there are none, `error` stands. */
async function holdersOfLost(error: unknown, path: string, limits: CallOptions): Promise<Holders> {
  const isDevice = hasCode(error, 'ENOENT') && isWithin(path, '/dev');
  const lost = isDevice ? await lostMountsOf(path, true, limits) : [];
  if (lost.length === 0) throw error;
  const users = await Promise.all(
    lost.map(({ target }) => holdersWithin(target, limits, { everywhere: true })),
  );
  const all = [...users.flat(), ...lost.map((one) => mountHolder(one, limits))];
  return toHolders(
    [...new Map(all.map((one) => [JSON.stringify(one), one])).values()],
    users.every(({ complete }) => complete),
  );
}

/**
 * Lists what keeps a mount or a block device busy, in any mount namespace. For a path inside a
 * mount, it lists the holders at or below that path. It never touches the mount, so it works on a
 * dead one.
 */
export async function findHolders(target: string, options?: CallOptions): Promise<Holders> {
  const limits = readDeadline(options);
  let path = anyPath(target, 'target', limits);
  try {
    path = await realPath(path, limits);
  } catch (error) {
    return holdersOfLost(error, path, limits);
  }
  if (!(await deviceAt(path, limits))) return holdersWithin(path, limits, { everywhere: true });
  return holdersOfNode(path, limits);
}

// `_netdev` on a mount that is there. systemd unmounts it before the network only if utab says so.

import { HostStateError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import type { Mount } from '../../host/table.js';
import { isRemote } from '../../mount/types/traits.js';
import { mergeIntoUtab, utabLineOf } from '../../mount/utab.js';
import { isBootedWithSystemd } from '../shutdown.js';
import type { Wanted } from './wanted.js';

const NETDEV = '_netdev';

export function declaresNetdev({ options }: Wanted): boolean {
  return options?.userspace.includes(NETDEV) ?? false;
}

/** A share needs no such word, and a FUSE helper leaves it out even for mount(8). */
export async function lacksNetdev(entry: Mount, limits: CallOptions): Promise<boolean> {
  if (isRemote(entry.fstype) || entry.target === '/' || !isBootedWithSystemd(limits)) return false;
  return !(await utabLineOf(entry, limits))?.words.includes(NETDEV);
}

export async function markNetdev(entry: Mount, limits: CallOptions): Promise<void> {
  let cause = 'utab is not ours to write';
  await mergeIntoUtab(
    entry,
    [NETDEV],
    (warning) => {
      cause = warning;
    },
    limits,
  );
  if ((await utabLineOf(entry, limits))?.words.includes(NETDEV)) return;
  const message = `${entry.target} still lacks ${NETDEV}: ${cause}`;
  throw new HostStateError('ERR_NOT_CONVERGED', message, { path: entry.target, retryable: true });
}

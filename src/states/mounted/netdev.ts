// `_netdev` on a mount that is there. systemd unmounts it before the network only if utab says so.

import { HostStateError } from '../../base/errors.js';
import type { StateContext, Step } from '../../engine/state.js';
import type { Mount } from '../../host/table.js';
import { isRemote } from '../../host/table.js';
import { mergeIntoUtab, utabLineOf } from '../../mount/utab.js';
import { isBootedWithSystemd } from '../shutdown.js';
import type { Wanted } from './wanted.js';

const NETDEV = '_netdev';

export type NetdevStep = Step & { action: 'netdev'; entry: Mount };

export function declaresNetdev({ options }: Wanted): boolean {
  return options?.userspace.includes(NETDEV) ?? false;
}

/** A share needs no such word, and a FUSE helper leaves it out even for mount(8). */
export async function lackOfNetdev(
  wanted: Wanted,
  entry: Mount,
  { limits, done, recovering, warn }: StateContext,
): Promise<NetdevStep | undefined> {
  if (!declaresNetdev(wanted) || recovering || isRemote(entry.fstype) || entry.target === '/')
    return undefined;
  if (!isBootedWithSystemd(limits) || (await utabLineOf(entry, limits))?.words.includes(NETDEV))
    return undefined;
  if (done.length === 0 && wanted.onDrift === 'mend')
    return { action: 'netdev', entry, changes: [{ field: 'options', from: null, to: NETDEV }] };
  warn(
    `utab has no ${NETDEV} for ${entry.target}, so systemd may unmount it after the network is down`,
  );
  return undefined;
}

export async function markNetdev({ entry }: NetdevStep, { limits }: StateContext): Promise<void> {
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

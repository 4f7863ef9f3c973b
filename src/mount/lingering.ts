// A disk's filesystem that is unmounted here, and is still mounted in another mount namespace.

import type { CallOptions } from '../base/limits.js';
import { devicesOf, hasSuperblock, kernelNameOf, sysfs } from '../block/volumes.js';
import { mountsOf } from '../host/host.js';
import type { Mount } from '../host/table.js';
import { findForeignMounts, mountHolder } from './foreign.js';
import { nameHolders, seesEveryProcess } from './holders.js';
import { hasFreeFormSource } from './types/traits.js';

/** Call it before `entry` is unmounted. What it gives, called afterwards, says where its filesystem is still mounted. */
export async function askWhereItLingers(
  entry: Mount,
  limits: CallOptions,
): Promise<() => Promise<string | undefined>> {
  const { target, source, fstype } = entry;
  const [device] = hasFreeFormSource(fstype) ? [] : await devicesOf(entry, limits);
  const name = device && kernelNameOf(device);
  // A loop device that has cleared itself may be someone else's a moment later.
  const attachment = (): string =>
    `${sysfs(device ?? '', 'diskseq')} ${sysfs(device ?? '', 'loop/backing_file')}`;
  const before = name && attachment();
  return async () => {
    if (!name || (await mountsOf(limits).all()).onDevice(entry.device).length > 0) return undefined;
    const lives = hasSuperblock(name, fstype);
    if (lives === false || attachment() !== before) return undefined;
    const found = (await findForeignMounts({ devices: [entry.device] }, limits)).filter(
      (one) => one.fstype === fstype,
    );
    const start = `${target} is unmounted, but ${source} stays busy`;
    if (found.length > 0)
      return `${start}: it is still mounted by ${nameHolders(found.map((one) => mountHolder(one, limits)))}`;
    const mayBeUnseen = lives && !(await seesEveryProcess());
    return mayBeUnseen
      ? `${start}; it may be mounted in a namespace whose processes can't be seen from here`
      : undefined;
  };
}

// A disk's filesystem that is unmounted here, and is still mounted in another mount namespace.

import type { CallOptions } from '../base/limits.js';
import { devicesOf, hasSuperblock, kernelNameOf, sysfs } from '../block/volumes.js';
import { mountsOf } from '../host/host.js';
import type { Mount } from '../host/table.js';
import { findForeignMounts, mountHolder } from './foreign.js';
import { nameHolders, seesEveryProcess } from './holders.js';
import { hasFreeFormSource } from './types/traits.js';

/** The disk of a mount, as it was before the unmount. */
export interface MountedDisk {
  entry: Mount;
  device: string;
  name: string;
  attachment: string;
}

// A loop device that has cleared itself may be someone else's a moment later.
const attachmentOf = (device: string): string =>
  `${sysfs(device, 'diskseq')} ${sysfs(device, 'loop/backing_file')}`;

export async function diskOf(entry: Mount, limits: CallOptions): Promise<MountedDisk | undefined> {
  const [device] = hasFreeFormSource(entry.fstype) ? [] : await devicesOf(entry, limits);
  const name = device && kernelNameOf(device);
  return name ? { entry, device, name, attachment: attachmentOf(device) } : undefined;
}

/**
 * After the unmount: a warning that says where its filesystem is still mounted, if it is. The copies
 * of the mount go with its mount point, if that `isRemoved`.
 */
export async function findRemainingMounts(
  { entry, device, name, attachment }: MountedDisk,
  limits: CallOptions,
  isRemoved = false,
): Promise<string | undefined> {
  const { target, source, fstype } = entry;
  if ((await mountsOf(limits).all()).onDevice(entry.device).length > 0) return undefined;
  const isMounted = hasSuperblock(name, fstype);
  if (isMounted === false || attachmentOf(device) !== attachment) return undefined;
  const holders = (await findForeignMounts({ devices: [entry.device] }, limits))
    .filter((one) => one.fstype === fstype && !(isRemoved && one.target === target))
    .map((one) => mountHolder(one, limits));
  const start = `${target} is unmounted, but ${source} stays busy`;
  if (holders.length > 0) return `${start}: it is still mounted by ${nameHolders(holders)}`;
  return isMounted && !(await seesEveryProcess())
    ? `${start}; it may be mounted in a namespace whose processes can't be seen from here`
    : undefined;
}

// A mount whose block device has gone. The kernel keeps it in the table and answers from its caches,
// so only sysfs tells. No other device gets the number or the name while the mount lasts.

import { predictedError, type SystemError } from '../base/errors.js';
import { now } from '../base/limits.js';
import { POOLED_TYPES } from '../mount/types/traits.js';
import { exists, listKernelDirectory, readKernelFile } from './kernel-file.js';
import type { MountEntry } from './mountinfo.js';

// A filesystem on raw flash shows a number of mtdblock, which need not be loaded.
const NO_BLOCK_DEVICE = /^(0|31):/;

/** `folder` is a device's in sysfs. One that is built on others, as LUKS is, goes with the last of them. */
function isGone(folder: string, mayBeStacked: boolean): boolean {
  const size = readKernelFile(`${folder}/size`);
  // Podman hides this directory.
  if (size === undefined)
    return !exists(folder) && listKernelDirectory('/sys/dev/block').length > 0;
  if (size === '0\n') return true;
  const below = mayBeStacked ? listKernelDirectory(`${folder}/slaves`) : [];
  return below.length > 0 && below.every(isNameGone);
}

const isNameGone = (name: string): boolean =>
  isGone(`/sys/class/block/${name}`, name.startsWith('dm-'));

// The folder of a pool goes on listing the devices that have gone.
function hasLostPool(source: string, fstype: string): boolean {
  const isSource = (name: string): boolean =>
    source === `/dev/${name}` ||
    (name.startsWith('dm-') &&
      `${source}\n` === `/dev/mapper/${readKernelFile(`/sys/class/block/${name}/dm/name`)}`);
  return !!listKernelDirectory(`/sys/fs/${fstype}`)
    .map((pool) => listKernelDirectory(`/sys/fs/${fstype}/${pool}/devices`))
    .find((members) => members.some(isSource))
    ?.every(isNameGone);
}

/** By `major:minor`, when each was last seen to be there. */
const seenAt = new Map<string, number>();

/** With `since`, on the clock of `now()`, it will do that the device was there then or later. */
export function hasLostDevice(
  entry: Pick<MountEntry, 'device' | 'source' | 'fstype'>,
  since = Number.POSITIVE_INFINITY,
): boolean {
  const { device, source, fstype } = entry;
  const isPooled = POOLED_TYPES.includes(fstype);
  if (!isPooled && NO_BLOCK_DEVICE.test(device)) return false;
  if ((seenAt.get(device) ?? Number.NEGATIVE_INFINITY) >= since) return false;
  const time = now();
  const isLost = isPooled
    ? hasLostPool(source, fstype)
    : isGone(`/sys/dev/block/${device}`, /^\/dev\/(mapper\/|dm-)/.test(source));
  if (isLost) seenAt.delete(device);
  else seenAt.set(device, time);
  return isLost;
}

export function lostDeviceError(
  { target, source, fstype }: MountEntry,
  path = target,
): SystemError {
  const message =
    `${path}: Stale file handle. The ${fstype} mount at ${target} has lost its device ${source} and must be ` +
    "mounted again; onStale: 'remount' does that once the device is back";
  return predictedError('ESTALE', 'statx', path, message, { mount: target });
}

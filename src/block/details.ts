// What `listDevices({ details: true })` adds: what each device holds, and where that is mounted.

import type { ErrorCode } from '../base/error-code.js';
import { HostStateError, hasCode } from '../base/errors.js';
import type { Deadline } from '../base/limits.js';
import type { Signature } from '../binding/block.js';
import { inspect, type Usage } from '../fs/entries.js';
import { hostOf, mountsOf } from '../host/host.js';
import type { Mount, MountTable } from '../host/table.js';
import { POOLED_TYPES } from '../mount/types/traits.js';
import { type Attributes, diskNameOf, type Listing } from './listing.js';
import { forgetOthers, knownSignature, type Reading, shareOf } from './signatures.js';
import { devicesOf } from './volumes.js';

/** What `details` adds to a block device. */
export interface DeviceDetails {
  rotational: boolean;
  /** It, or its medium, can be taken out while the host runs. */
  hotplug: boolean;
  vendor?: string;
  /** Its entry in the partition table. `type` is a GUID, or a number such as `0x83`. */
  partition?: { number: number; type?: string; label?: string; uuid?: string };
  /** `type` is blkid's, so also `swap` or `crypto_LUKS`. Whoever made the disk chose the label. */
  filesystem?: { type: string; label?: string; uuid?: string };
  /** Why it could not be read, such as `EACCES` or `ERR_TIMEOUT`. It may then hold anything. */
  readError?: ErrorCode;
  /** Oldest first. One that is hidden, or does not answer, has no `usage`. */
  mounts: { target: string; usage?: Usage }[];
}

const HOTPLUG_BUS = /\/(usb\d+|mmc_host|fw\d+|pcmcia\w*|css\d+)\//;

const isOnDevice = ({ device, fstype }: Mount): boolean =>
  !device.startsWith('0:') || POOLED_TYPES.includes(fstype);

async function mountsByDevice(limits: Deadline): Promise<Map<string, Mount[]>> {
  const onDevices = (table: MountTable): Mount[] => table.all().filter(isOnDevice);
  const table = await mountsOf(limits).all({ fresh: onDevices });
  const found = new Map<string, Mount[]>();
  for (const one of new Map(onDevices(table).map((mount) => [mount.device, mount])).values()) {
    const mounts = table.onDevice(one.device).sort((a, b) => a.key - b.key);
    for (const device of await devicesOf(one, limits)) found.set(device, mounts);
  }
  return found;
}

function unlessStopped(error: unknown): undefined {
  if (hasCode(error, 'ERR_ABORTED', 'ERR_CLOSED')) throw error;
}

async function withUsage(mounts: Mount[], limits: Deadline): Promise<DeviceDetails['mounts']> {
  const { table } = mountsOf(limits);
  const visible = mounts.filter((one) => table.at(one.target)?.key === one.key);
  const root =
    visible[0] &&
    (await inspect(visible[0].target, shareOf(limits), { usage: true }).catch(unlessStopped));
  const usage = root && root.type !== 'absent' ? root.usage : undefined;
  return mounts.map((one) => ({
    target: one.target,
    ...(usage && visible.includes(one) && { usage: { ...usage } }),
  }));
}

async function versionOfImage(disk: Attributes, limits: Deadline): Promise<string | undefined> {
  const path = disk.get('loop/backing_file');
  if (!path) return undefined;
  const file = await inspect(hostOf(limits).fromKernel(path), shareOf(limits)).catch(unlessStopped);
  return file?.type === 'file' ? file.version : undefined;
}

function contentsOf(
  attributes: Attributes,
  found: Signature,
): Pick<DeviceDetails, 'partition' | 'filesystem'> {
  const number = Number(attributes.get('partition'));
  const named = (label?: string, uuid?: string): { label?: string; uuid?: string } => ({
    ...(label && { label }),
    ...(uuid && { uuid }),
  });
  const partition = {
    number,
    ...(found.PART_ENTRY_TYPE && { type: found.PART_ENTRY_TYPE }),
    ...named(found.PART_ENTRY_NAME, found.PART_ENTRY_UUID),
  };
  return {
    ...(number > 0 && { partition }),
    ...(found.TYPE && { filesystem: { type: found.TYPE, ...named(found.LABEL, found.UUID) } }),
  };
}

/** By the kernel's name of each device of `listing`. */
export async function readDetails(
  listing: Listing,
  limits: Deadline,
): Promise<Map<string, DeviceDetails>> {
  forgetOthers(listing, limits);
  const mounted = mountsByDevice(limits);
  const describe = async ([name, own]: [string, Attributes]): Promise<[string, DeviceDetails]> => {
    const disk = listing.get(diskNameOf(own) ?? name) ?? own;
    const read = (image: string | undefined): Promise<Reading> =>
      knownSignature(name, listing, { writes: 'disk', image }, limits);
    const [reading, mounts] = await Promise.all([
      own.get('size') === '0' ? {} : versionOfImage(disk, limits).then(read),
      mounted.then((all) => withUsage(all.get(own.get('dev') ?? '') ?? [], limits)),
    ]);
    const vendor = own.get('device/vendor')?.trim();
    const hasFailed = reading instanceof HostStateError;
    const details = {
      rotational: disk.get('queue/rotational') === '1',
      hotplug: disk.get('removable') === '1' || HOTPLUG_BUS.test(own.get('link') ?? ''),
      ...(vendor && { vendor }),
      ...contentsOf(own, hasFailed ? {} : reading),
      ...(hasFailed && { readError: reading.code }),
      mounts,
    };
    return [name, details];
  };
  const [described] = await Promise.all([Promise.all([...listing].map(describe)), mounted]);
  return new Map(described);
}

// The kernel's block devices, from sysfs.

import { boolean, callFields, optional, readFields } from '../base/fields.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { hostOf } from '../host/host.js';
import { type DeviceDetails, readDetails } from './details.js';
import { type Attributes, diskNameOf, type Listing, readListing } from './listing.js';

/** A disk, a partition, or a device that is built on others. Names are those that lsblk shows. */
export interface BlockDevice extends Partial<DeviceDetails> {
  /** Such as `sda1`; for device-mapper its own name, such as `vg-root`. */
  name: string;
  /** Such as `sda1` or `dm-0`. */
  kernelName: string;
  path: string;
  /** `major:minor`. */
  device: string;
  /** `disk`, `part`, `loop`, `rom`, `lvm`, `crypt`, `mpath`, `dm`, `raid1` and so on. */
  type: string;
  sizeBytes: number;
  readOnly: boolean;
  removable: boolean;
  /** Of a partition: its disk. */
  parent?: string;
  /** The devices that it is built on, and those that are built on it. */
  slaves: string[];
  holders: string[];
  /** `sata`, `nvme`, `usb`, `virtio`, `iscsi`, `fc`, `sas` or `mmc`. */
  transport?: string;
  model?: string;
  serial?: string;
  /** Of a loop device: its file, as whoever attached it saw that. */
  backingFile?: string;
}

/** A block device that was listed with `details`. */
export type DetailedDevice = BlockDevice & DeviceDetails;

/** The options of `listDevices`. */
export interface ListDevicesOptions extends CallOptions {
  /** Also loop devices that are not attached, and RAM disks. */
  all?: boolean | undefined;
  /** Also what each holds, and where that is mounted. */
  details?: boolean | undefined;
}

// By the way to it in /sys/devices. The first that fits counts.
const TRANSPORTS = Object.entries({
  usb: /\/usb\d+\//,
  iscsi: /\/session\d+\//,
  fc: /\/rport-/,
  sas: /\/end_device-/,
  sata: /\/ata\d+\//,
  nvme: /\/nvme\d+[cn]/,
  mmc: /\/mmc_host\//,
  virtio: /\/virtio\d+\/block\//,
});
const SCSI_TYPES: Record<string, string> = { 4: 'worm', 5: 'rom', 7: 'mo-disk' };

function typeOf(name: string, attributes: Attributes): string {
  if (attributes.has('partition')) return 'part';
  if (name.startsWith('loop')) return 'loop';
  if (name.startsWith('dm-')) {
    const maker = /^([^-]+)-/.exec(attributes.get('dm/uuid') ?? '')?.[1] ?? 'dm';
    return maker.toLowerCase().replace(/^part\d+$/, 'part');
  }
  if (name.startsWith('md')) return attributes.get('md/level') || 'md';
  return SCSI_TYPES[attributes.get('device/type') ?? ''] ?? 'disk';
}

function toDevice(kernelName: string, all: Listing, limits: CallOptions): BlockDevice {
  const attributes = all.get(kernelName) as Attributes;
  const get = (key: string): string => attributes.get(key) ?? '';
  const nameOf = (one: string): string => all.get(one)?.get('dm/name') ?? one.replaceAll('!', '/');
  const namesIn = (key: string): string[] =>
    attributes.get(key)?.split('/').map(nameOf).sort() ?? [];
  const name = nameOf(kernelName);
  const disk = diskNameOf(attributes);
  const device: BlockDevice = {
    name,
    kernelName,
    path: attributes.has('dm/name') ? `/dev/mapper/${name}` : `/dev/${name}`,
    device: get('dev'),
    type: typeOf(kernelName, attributes),
    sizeBytes: Number(get('size')) * 512,
    readOnly: get('ro') === '1',
    removable: (disk ? all.get(disk) : attributes)?.get('removable') === '1',
    slaves: namesIn('slaves'),
    holders: namesIn('holders'),
  };
  const transport = TRANSPORTS.find(([, way]) => way.test(get('link')))?.[0];
  const usbSerial = transport === 'usb' ? get('device/../../../../serial') : '';
  const known = {
    parent: disk ? nameOf(disk) : device.type === 'part' ? device.slaves[0] : undefined,
    transport,
    model: get('device/model').trim(),
    serial: (get('device/serial') || get('serial') || get('device/vpd_pg80') || usbSerial).trim(),
    backingFile: hostOf(limits).fromKernel(get('loop/backing_file')),
  };
  for (const [key, value] of Object.entries(known))
    if (value) device[key as keyof typeof known] = value;
  return device;
}

/**
 * Lists the block devices, in the order of their numbers. It opens none of them, unless `details`
 * is set; then it reads each one that is new, or has been written since it was last read.
 */
export function listDevices(
  options: ListDevicesOptions & { details: true },
): Promise<DetailedDevice[]>;
/** Lists the block devices, in the order of their numbers. It opens none of them unless `details` is set. */
export function listDevices(options?: ListDevicesOptions): Promise<BlockDevice[]>;
export async function listDevices(options: ListDevicesOptions = {}): Promise<BlockDevice[]> {
  const { all = false, details = false } = readFields<ListDevicesOptions>(options, {
    all: optional(boolean),
    details: optional(boolean),
    ...callFields,
  });
  const limits = new Deadline(options);
  const found = await readListing({ all, details }, limits);
  const more = details ? await readDetails(found, limits) : undefined;
  const order = ({ device }: BlockDevice): number =>
    Number.parseInt(device, 10) * 2 ** 20 + Number(device.slice(device.indexOf(':') + 1));
  return Array.from(found.keys(), (name) =>
    Object.assign(toDevice(name, found, limits), more?.get(name)),
  ).sort((a, b) => order(a) - order(b));
}

// The kernel's block devices, from sysfs.

import { boolean, callFields, optional, readFields } from '../base/fields.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { describeDevices } from '../binding/block.js';
import { call } from '../binding/call.js';
import { hostOf } from '../host/host.js';

/** A disk, a partition, or a device that is built on others. Names are those that lsblk shows. */
export interface BlockDevice {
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

/** The options of `listDevices`. */
export interface ListDevicesOptions extends CallOptions {
  /** Also loop devices that are not attached, and RAM disks. */
  all?: boolean | undefined;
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

type Attributes = Map<string, string>;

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

function parse(text: string): Map<string, Attributes> {
  const devices = new Map<string, Attributes>();
  for (const record of text.split('\0\0').slice(0, -1)) {
    const [name = '', ...words] = record.split('\0');
    const attributes: Attributes = new Map();
    for (const word of words) {
      const equals = word.indexOf('=');
      attributes.set(word.slice(0, equals), word.slice(equals + 1));
    }
    devices.set(name, attributes);
  }
  return devices;
}

function toDevice(
  kernelName: string,
  all: Map<string, Attributes>,
  limits: CallOptions,
): BlockDevice {
  const attributes = all.get(kernelName) as Attributes;
  const get = (key: string): string => attributes.get(key) ?? '';
  const nameOf = (one: string): string => all.get(one)?.get('dm/name') ?? one.replaceAll('!', '/');
  const namesIn = (key: string): string[] =>
    attributes.get(key)?.split('/').map(nameOf).sort() ?? [];
  const name = nameOf(kernelName);
  const disk = attributes.has('partition') ? get('link').split('/').at(-2) : undefined;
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
  const known = {
    parent: disk ? nameOf(disk) : device.type === 'part' ? device.slaves[0] : undefined,
    transport: TRANSPORTS.find(([, way]) => way.test(get('link')))?.[0],
    model: get('device/model').trim(),
    serial: (get('device/serial') || get('serial') || get('device/vpd_pg80')).trim(),
    backingFile: hostOf(limits).fromKernel(get('loop/backing_file')),
  };
  for (const [key, value] of Object.entries(known))
    if (value) device[key as keyof typeof known] = value;
  return device;
}

/** Lists the block devices, in the order of their numbers. It opens none of them. */
export async function listDevices(options: ListDevicesOptions = {}): Promise<BlockDevice[]> {
  const { all = false } = readFields<ListDevicesOptions>(options, {
    all: optional(boolean),
    ...callFields,
  });
  const limits = new Deadline(options);
  const placement = { what: 'listing the block devices', lane: 'block devices' };
  const found = parse(await call(describeDevices, { all }, placement, limits));
  const order = ({ device }: BlockDevice): number =>
    Number.parseInt(device, 10) * 2 ** 20 + Number(device.slice(device.indexOf(':') + 1));
  return Array.from(found.keys(), (name) => toDevice(name, found, limits)).sort(
    (a, b) => order(a) - order(b),
  );
}

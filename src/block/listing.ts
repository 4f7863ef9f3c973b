// What sysfs has of every block device, read in one call.

import type { CallOptions } from '../base/limits.js';
import { describeDevices } from '../binding/block.js';
import { call } from '../binding/call.js';

/** By the name of each file, as in native/block/devices.cc. */
export type Attributes = Map<string, string>;
/** By the kernel's name of each device. */
export type Listing = Map<string, Attributes>;

export async function readListing(
  wanted: { all: boolean; details: boolean },
  limits: CallOptions,
): Promise<Listing> {
  const placement = { what: 'listing the block devices', lane: 'block devices' };
  const text = await call(describeDevices, wanted, placement, limits);
  const devices: Listing = new Map();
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

/** The kernel's name of the disk that a partition is on. */
export function diskNameOf(attributes: Attributes): string | undefined {
  return attributes.has('partition') ? attributes.get('link')?.split('/').at(-2) : undefined;
}

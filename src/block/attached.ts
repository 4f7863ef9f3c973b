// Whether a disk is there, for one who asks again and again and must let the other disks sleep.

import { HostStateError, hasCode, SystemError } from '../base/errors.js';
import type { Deadline } from '../base/limits.js';
import { requireUnlockedDisk } from '../binding/block.js';
import { atPath } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import { exists } from '../host/kernel-file.js';
import { hasLostDevice } from '../host/lost-device.js';
import { diskNameOf, type Listing, readListing } from './listing.js';
import { forgetOthers, inLaneOf, knownSignature, leaveToUdev, stampOf } from './signatures.js';
import {
  type Candidate,
  carries,
  chooseByTag,
  deviceNamed,
  findVolume,
  parseTag,
  type Tag,
  udevLink,
  type Volume,
} from './volumes.js';

/** A block device that is there. */
export interface Attached extends Volume {
  /** It differs each time that a disk is plugged. */
  attachment: string;
  /** The disk that it is, or is a partition of. */
  disk: Volume;
  /** The type of its filesystem, if the search for its tag has shown that. */
  fstype?: string | undefined;
}

const NO_LOOP = { loop: { forced: false, offset: 0, sizeLimit: 0 } };

/** Whether a source is a tag or a path in /dev, and so may come and go. */
export function namesDevice(source: string): boolean {
  return /^\/dev\/(?!shm\/|fd\/)/.test(source) || parseTag(source) !== undefined;
}

function nameOfNumber(device: string | undefined, listing: Listing): string | undefined {
  for (const [name, attributes] of listing) if (attributes.get('dev') === device) return name;
  return undefined;
}

async function findByTag(
  tag: Tag,
  listing: Listing,
  trustsUdev: boolean,
  limits: Deadline,
): Promise<Volume & Partial<Candidate>> {
  const link = await udevLink(tag, limits);
  const linked = link && nameOfNumber(link.blockDevice, listing);
  if (linked) {
    const reading = await knownSignature(linked, listing, { writes: 'disk' }, limits);
    if (reading instanceof HostStateError) return { path: link.path };
    if (tag.name === 'ID' || carries(reading, tag)) return { path: link.path, signature: reading };
  }
  if (trustsUdev) leaveToUdev(listing, limits);
  const table = await mountsOf(limits).all({ mayLag: true });
  const partitioned = new Set([...listing.values()].map(diskNameOf));
  const sources = new Set(table.all().map(({ source }) => source));
  let obstacle: SystemError | undefined;
  const found: Candidate[] = [];
  const look = async (name: string): Promise<void> => {
    const attributes = listing.get(name);
    // What has holders is a part of a RAID or multipath device, which carries the same tag.
    if (attributes?.has('holders') || attributes?.get('size') === '0') return;
    const volume = { path: `/dev/${name.replaceAll('!', '/')}`, device: attributes?.get('dev') };
    // These are written all the time, and not to give them a tag.
    const isInUse =
      partitioned.has(name) ||
      sources.has(volume.path) ||
      table.onDevice(volume.device ?? '').length > 0;
    const writes = isInUse ? 'none' : 'own';
    const signature = await knownSignature(name, listing, { writes, trustsUdev }, limits);
    if (!(signature instanceof HostStateError)) {
      if (carries(signature, tag)) found.push({ ...volume, signature });
    } else if (signature instanceof SystemError && hasCode(signature, 'EACCES', 'EPERM', 'ELIBACC'))
      obstacle = signature;
  };
  if (tag.name !== 'ID') await Promise.all([...listing.keys()].map(look));
  return chooseByTag(
    tag,
    found.sort((a, b) => a.path.localeCompare(b.path)),
    obstacle,
  );
}

/**
 * The device that a tag or a path names. It rejects with ENOENT for a tag that no device has, and
 * gives `absent` for a path. With `trustsUdev` it does not even read a disk once, if udev has.
 */
export async function findAttached(
  source: string,
  trustsUdev: boolean,
  limits: Deadline,
): Promise<Attached | 'absent' | undefined> {
  const tag = parseTag(source);
  // A host may have hundreds of unused loop devices, so `all` is asked only for its RAM disks.
  const listing = await readListing({ all: exists('/sys/block/ram0'), details: true }, limits);
  forgetOthers(listing, limits);
  const tagged = tag && (await findByTag(tag, listing, trustsUdev, limits));
  const volume = await findVolume(tagged?.path ?? source, NO_LOOP, limits);
  if (typeof volume !== 'object' || !volume.device) return volume === 'absent' ? volume : undefined;
  if (hasLostDevice({ device: volume.device, source: volume.path, fstype: '' })) return 'absent';
  const name = nameOfNumber(volume.device, listing);
  const attributes = listing.get(name ?? '');
  const disk = attributes && diskNameOf(attributes);
  return {
    ...volume,
    attachment: `${volume.device} ${name && stampOf(name, listing).identity}`,
    fstype: tagged?.signature?.TYPE,
    disk: disk ? deviceNamed(disk) : volume,
  };
}

/** Whether `eject`, or a program that partitions or formats it, has the disk's lock. */
export async function isLocked({ disk }: Attached, limits: Deadline): Promise<boolean> {
  const request = {
    call: requireUnlockedDisk,
    doing: 'opening',
    args: () => ({}),
    // Not the disk's own lane, which an eject occupies.
    ...inLaneOf(`lock ${disk.device}`),
  };
  try {
    await atPath(disk.path, request, limits);
    return false;
  } catch (error) {
    if (!(error instanceof SystemError)) throw error;
    return error.code === 'EAGAIN';
  }
}

// What libblkid finds on a device. Reading wakes a disk that sleeps, so the answers are kept until
// sysfs shows that the device is another, or has been written.

import { HostStateError, hasCode } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { serialize } from '../base/serialize.js';
import * as native from '../binding/block.js';
import { call } from '../binding/call.js';
import { resolve } from '../binding/fs.js';
import { atPath } from '../host/at-path.js';
import { hostOf } from '../host/host.js';
import { exists } from '../host/kernel-file.js';
import { type Attributes, diskNameOf, type Listing } from './listing.js';

/** A block device, or a part of a file that needs a loop device. */
export interface Volume {
  path: string;
  /** `major:minor`, for a block device that is mounted as it is. */
  device?: string | undefined;
  image?: (native.Image & { identity: string }) | undefined;
}

/** A signature, or why the device could not be read. */
export type Reading = native.Signature | HostStateError;

interface Stamp {
  identity: string;
  /** The counts of sectors written and discarded: on it, and on its whole disk. */
  own: string;
  disk: string;
}

interface Known {
  stamp?: Stamp;
  image?: string | undefined;
  /** Undefined while udev's links speak for it. */
  reading?: Reading | undefined;
  hangs?: boolean;
}

// Other machines write these too, which no counter here shows.
const SHARED = /\/(session\d+\/|rport-|(nbd|rbd|drbd)\d)/;
const HUNG_PATIENCE_MS = 100;

const knownDevices = (): { byName: Map<string, Known>; hasAskedUdev: boolean } => ({
  byName: new Map(),
  hasAskedUdev: false,
});
const lastRead = (): Map<string, native.Signature> => new Map();

/** For a path request: a dead disk must not hold up everything else in /dev. */
export function inLaneOf(device: string | undefined): { queue?(): { lane: string } } {
  return device ? { queue: () => ({ lane: `block ${device}` }) } : {};
}

export async function readSignature(
  volume: Volume,
  limits: CallOptions,
): Promise<native.Signature> {
  const { offset, sizeLimit } = volume.image ?? {};
  const { value } = await atPath(
    volume.path,
    {
      call: native.readSignature,
      doing: 'identifying',
      args: () => ({ offset, sizeLimit }),
      ...inLaneOf(volume.device),
    },
    limits,
  );
  if (volume.device && value.TYPE) hostOf(limits).slot(lastRead).set(volume.path, value);
  return value;
}

/** What this process last found on the device at `path`, which may have gone since. */
export function lastSignatureOf(path: string, limits: CallOptions): native.Signature | undefined {
  return hostOf(limits).slot(lastRead).get(path);
}

/** The limits for one of many devices or mounts, so that one which hangs does not hold up the rest. */
export function shareOf(limits: Deadline): Deadline {
  return new Deadline({ signal: limits.signal, timeoutMs: limits.totalMs / 10 }, limits);
}

function writesOf(attributes: Attributes): string {
  const counts = attributes.get('stat')?.trim().split(/ +/) ?? [];
  return `${counts[6]} ${counts[13]}`;
}

export function stampOf(name: string, listing: Listing): Stamp {
  const own = listing.get(name) as Attributes;
  const disk = listing.get(diskNameOf(own) ?? name) ?? own;
  const identity = [
    own.get('inode'),
    own.get('size'),
    disk.get('diskseq') ?? disk.get('loop/backing_file'),
  ].join(' ');
  return { identity, own: writesOf(own), disk: writesOf(disk) };
}

/** Drops what is known of devices that have gone. */
export function forgetOthers(listing: Listing, limits: CallOptions): void {
  const { byName } = hostOf(limits).slot(knownDevices);
  for (const name of byName.keys()) if (!listing.has(name)) byName.delete(name);
}

/** Notes, once, the devices that udev has read. Until one changes, a missing link says that it lacks a tag. */
export function leaveToUdev(listing: Listing, limits: CallOptions): void {
  const known = hostOf(limits).slot(knownDevices);
  if (known.hasAskedUdev) return;
  known.hasAskedUdev = true;
  if (limits.host || !exists('/run/udev/control') || !exists('/dev/disk')) return;
  for (const [name, attributes] of listing) {
    if (!known.byName.has(name) && exists(`/run/udev/data/b${attributes.get('dev')}`))
      known.byName.set(name, { stamp: stampOf(name, listing) });
  }
}

async function readPatiently(volume: Volume, known: Known, limits: Deadline): Promise<Reading> {
  try {
    if (known.hangs) {
      const placement = { what: `identifying ${volume.path}`, lane: `block ${volume.device}` };
      const briefly = new Deadline({ signal: limits.signal, timeoutMs: HUNG_PATIENCE_MS }, limits);
      await call(resolve, { path: '/' }, placement, briefly);
    }
    known.hangs = false;
    return await readSignature(volume, shareOf(limits));
  } catch (error) {
    if (!(error instanceof HostStateError) || /^ERR_(ABORTED|CLOSED)$/.test(error.code))
      throw error;
    known.hangs = error.code === 'ERR_TIMEOUT';
    return error;
  }
}

/** Which writes make a device be read again, and whether udev may speak for it. */
export interface Staleness {
  writes: 'disk' | 'own' | 'none';
  trustsUdev?: boolean;
  /** The version of a loop device's file, whose writers move no counter of the device. */
  image?: string | undefined;
}

/** The signature of a device of a listing with details. It is empty where udev speaks for it. */
export function knownSignature(
  name: string,
  listing: Listing,
  { writes, trustsUdev, image }: Staleness,
  limits: Deadline,
): Promise<Reading> {
  const attributes = listing.get(name) as Attributes;
  const { byName } = hostOf(limits).slot(knownDevices);
  const known = byName.get(name) ?? {};
  byName.set(name, known);
  const stamp = stampOf(name, listing);
  const isCurrent = (): boolean =>
    known.stamp?.identity === stamp.identity &&
    (writes === 'none' || known.stamp[writes] === stamp[writes]) &&
    (image === undefined || known.image === image) &&
    (known.reading ? !SHARED.test(attributes.get('link') ?? '') : !!trustsUdev);
  if (isCurrent()) return Promise.resolve(known.reading ?? {});
  return serialize(known, async () => {
    if (isCurrent()) return known.reading ?? {};
    const volume = { path: `/dev/${name.replaceAll('!', '/')}`, device: attributes.get('dev') };
    const mapped = attributes.get('dm/name');
    let reading = await readPatiently(volume, known, limits);
    if (mapped && hasCode(reading, 'ENOENT'))
      reading = await readPatiently({ ...volume, path: `/dev/mapper/${mapped}` }, known, limits);
    // Several signatures are an answer too. Any other failure may pass.
    if (!(reading instanceof HostStateError) || reading.code === 'EINVAL')
      Object.assign(known, { stamp, reading, image });
    return reading;
  });
}

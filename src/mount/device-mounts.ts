// The mounts of a block device or an image, also of one that has gone.

import { hasCode, ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import { lastSignatureOf } from '../block/signatures.js';
import {
  carries,
  mountsOfVolume,
  parseTag,
  partitionsOf,
  requireVolume,
  type Volume,
} from '../block/volumes.js';
import { inspect } from '../fs/entries.js';
import { mountsOf } from '../host/host.js';
import { hasLostDevice } from '../host/lost-device.js';
import type { Mount, MountTable } from '../host/table.js';
import { holdsDeviceNodes, isRemote } from './types/traits.js';

/** Those of its partitions too. */
export async function mountsOfDisk(volume: Volume, limits: CallOptions): Promise<Mount[]> {
  const volumes = [volume, ...(volume.device ? partitionsOf(volume.device) : [])];
  const found = await Promise.all(volumes.map((one) => mountsOfVolume(one, limits)));
  return [...new Map(found.flat().map((one) => [one.id, one])).values()];
}

/** Whether the device of a dead mount was `name`. Undefined if nothing says so, as it can't be read any more. */
export function wasOn({ source }: Mount, name: string, limits: CallOptions): boolean | undefined {
  const tag = parseTag(name);
  const signature = tag && tag.name !== 'ID' && lastSignatureOf(source, limits);
  if (tag) return signature ? carries(signature, tag) : undefined;
  if (name.startsWith('/dev/disk/')) return undefined;
  const partition = /\d$/.test(name) ? /^(p\d+)?$/ : /^\d*$/;
  return source.startsWith(name) && partition.test(source.slice(name.length));
}

/** The dead mounts of what was `name`. Where that can't be known, they count if it `isAbsent`. */
export async function lostMountsOf(
  name: string,
  isAbsent: boolean,
  limits: CallOptions,
): Promise<Mount[]> {
  const pick = (table: MountTable): Mount[] =>
    table
      .all()
      .filter((one) => one.source.startsWith('/dev/') && (wasOn(one, name, limits) ?? isAbsent))
      .filter((one) => hasLostDevice(one));
  return pick(await mountsOf(limits).all({ fresh: pick })).sort((a, b) => a.key - b.key);
}

/** `device` is a path, `major:minor` or a tag. */
export async function mountsOfDevice(device: string, limits: CallOptions): Promise<Mount[]> {
  if (/^\d+:\d+$/.test(device)) return mountsOfDisk({ path: '', device }, limits);
  try {
    const volume = await requireVolume(device, 'list the mounts of', limits);
    const lost = volume.device ? await lostMountsOf(device, false, limits) : [];
    const all = [...lost, ...(await mountsOfDisk(volume, limits))];
    return [...new Map(all.map((one) => [one.id, one])).values()];
  } catch (error) {
    const lost = hasCode(error, 'ENOENT') ? await lostMountsOf(device, true, limits) : [];
    if (lost.length === 0) throw error;
    return lost;
  }
}

/** `major:minor` if `path`, which has no symlinks, is a block device in /dev. No other path is touched. */
export async function deviceAt(path: string, limits: CallOptions): Promise<string | undefined> {
  const mount = (await mountsOf(limits).all({ mayLag: true })).containing(path);
  const isInDev =
    holdsDeviceNodes(mount?.fstype) || (isWithin(path, '/dev') && !isRemote(mount?.fstype ?? ''));
  if (!isInDev || mount?.target === path) return undefined;
  const found = await inspect(path, limits).catch(ignoring('ENOTDIR'));
  return found?.type === 'block device' ? found.blockDevice : undefined;
}

// Block devices and images: finding the one that a source names, and telling what it holds.

import { pathToBytes } from '../base/bytes.js';
import { HostStateError, hasCode, ignoring, predictedError, SystemError } from '../base/errors.js';
import { anyPath } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { cleanPath, nameOf } from '../base/paths.js';
import * as native from '../binding/block.js';
import { type Entry, inspect } from '../fs/entries.js';
import { atPath } from '../host/at-path.js';
import { hostOf, mountsOf } from '../host/host.js';
import { exists, listKernelDirectory, readKernelFile } from '../host/kernel-file.js';
import { hasLostDevice } from '../host/lost-device.js';
import type { MountEntry } from '../host/mountinfo.js';
import { hasSysAdmin } from '../host/privilege.js';
import type { Mount } from '../host/table.js';
import { POOLED_TYPES, superblockDirectoryOf } from '../mount/types/traits.js';
import { inLaneOf, lastSignatureOf, readSignature, type Volume } from './signatures.js';

export const TAGS = {
  UUID: 'UUID',
  LABEL: 'LABEL',
  PARTUUID: 'PART_ENTRY_UUID',
  PARTLABEL: 'PART_ENTRY_NAME',
  ID: undefined,
} as const;

export interface Tag {
  name: keyof typeof TAGS;
  value: string;
}

export function parseTag(source: string): Tag | undefined {
  const match = /^(UUID|LABEL|PARTUUID|PARTLABEL|ID)=(["']?)(.+)\2$/s.exec(source);
  return match ? { name: match[1] as Tag['name'], value: match[3] ?? '' } : undefined;
}

/** Which part of an image to show, and whether a block device gets a loop device too. */
export interface LoopOptions {
  forced: boolean;
  offset: number;
  sizeLimit: number;
}

export { inLaneOf, readSignature, type Volume };

export function sysfs(device: string, attribute: string): string | undefined {
  return readKernelFile(`/sys/dev/block/${device}/${attribute}`)?.replace(/\n$/, '');
}

/** Undefined if there is no such device any more. */
export function sizeOfDevice(device: string): number | undefined {
  const sectors = sysfs(device, 'size');
  return sectors === undefined ? undefined : Number(sectors) * 512;
}

/** The kernel's names of the devices that are built on this one. */
export function holdersOfDevice(device: string): string[] {
  return listKernelDirectory(`/sys/dev/block/${device}/holders`);
}

export function partitionsOf(device: string): Volume[] {
  const name = kernelNameOf(device);
  const names = name === undefined ? [] : listKernelDirectory(`/sys/dev/block/${device}`);
  return names.filter((one) => one.startsWith(name ?? '')).map(deviceNamed);
}

export function isWriteProtected(device: string): boolean {
  return sysfs(device, 'ro') === '1';
}

/** Whether this is a loop device that exists only for its mounts. */
export function clearsItself(device: string): boolean {
  return sysfs(device, 'loop/autoclear') === '1';
}

/** What a loop device shows. */
export function loopImageOf(device: string, limits: CallOptions): native.Image | undefined {
  const path = sysfs(device, 'loop/backing_file');
  if (path === undefined) return undefined;
  const number = (name: string): number => Number(sysfs(device, `loop/${name}`));
  return {
    path: hostOf(limits).fromKernel(path),
    offset: number('offset'),
    sizeLimit: number('sizelimit'),
  };
}

export function deviceNamed(name: string): Volume {
  const device = readKernelFile(`/sys/class/block/${name}/dev`)?.trim();
  return { path: `/dev/${name.replaceAll('!', '/')}`, device };
}

/** The devices of the mounted filesystem that `name` is part of, if its type can span several. */
export function poolMembers(
  name: string,
  fstypes: readonly string[] = POOLED_TYPES,
): string[] | undefined {
  return fstypes
    .filter((fstype) => POOLED_TYPES.includes(fstype))
    .flatMap((fstype) =>
      listKernelDirectory(`/sys/fs/${fstype}`).map((pool) => `/sys/fs/${fstype}/${pool}`),
    )
    .map((pool) => listKernelDirectory(`${pool}/devices`))
    .find((members) => members.includes(name));
}

/** The kernel's name for a block device, such as `sda1`. */
export function kernelNameOf(device: string): string | undefined {
  return /^DEVNAME=(.+)$/m.exec(sysfs(device, 'uevent') ?? '')?.[1]?.replaceAll('/', '!');
}

/** The block devices behind a mount. btrfs and FUSE show a made-up number, so their source is asked. */
export async function devicesOf(entry: MountEntry, limits: CallOptions): Promise<string[]> {
  if (!entry.device.startsWith('0:')) return [entry.device];
  if (!entry.source.startsWith('/dev/')) return [];
  const node = await inspect(cleanPath(entry.source), limits);
  const device = node.type === 'block device' ? node.blockDevice : undefined;
  if (device === undefined) return [];
  const members = poolMembers(kernelNameOf(device) ?? '', [entry.fstype]);
  return members?.flatMap((name) => deviceNamed(name).device ?? []) ?? [device];
}

export function carries(signature: native.Signature | undefined, { name, value }: Tag): boolean {
  const key = TAGS[name];
  const found = key && signature?.[key];
  return name.endsWith('UUID') ? found?.toLowerCase() === value.toLowerCase() : found === value;
}

export async function udevLink(
  { name, value }: Tag,
  limits: CallOptions,
): Promise<Entry | undefined> {
  const encoded = value.replace(/[^\w#+.:=@\u0080-\udc7f\udd00-\uffff-]/g, (character) =>
    [...pathToBytes(character)].map((byte) => `\\x${byte.toString(16).padStart(2, '0')}`).join(''),
  );
  const found = await inspect(cleanPath(`/dev/disk/by-${name.toLowerCase()}/${encoded}`), limits);
  return found.type === 'block device' ? found : undefined;
}

/** Whether this device carries the tag; undefined if we may not read it, or lack libblkid. */
async function deviceCarries(
  device: string,
  tag: Tag,
  limits: CallOptions,
  isMounted = false,
): Promise<boolean | undefined> {
  const name = kernelNameOf(device);
  if (name === undefined || tag.name === 'ID') return undefined;
  const volume = deviceNamed(name);
  const read = await readSignature(volume, limits).catch(
    ignoring('EACCES', 'EPERM', 'ELIBACC', 'ENOENT', 'EIO', 'ENXIO'),
  );
  // A disk that is being pulled fails its reads a moment before it goes.
  const signature =
    isMounted && !read?.TYPE ? (lastSignatureOf(volume.path, limits) ?? read) : read;
  return signature && carries(signature, tag);
}

export type Candidate = Volume & { signature: native.Signature };

async function scanFor(tag: Tag, limits: CallOptions): Promise<Volume> {
  let obstacle: SystemError | undefined;
  const look = async (name: string): Promise<Candidate[]> => {
    const volume = deviceNamed(name);
    // What has holders is a part of a RAID or multipath device, which carries the same tag.
    const isPart = listKernelDirectory(`/sys/class/block/${name}/holders`).length > 0;
    if (!volume.device || isPart || sysfs(volume.device, 'size') === '0') return [];
    try {
      const signature = await readSignature(volume, limits);
      return carries(signature, tag) ? [{ ...volume, signature }] : [];
    } catch (error) {
      if (!(error instanceof SystemError)) throw error;
      if (hasCode(error, 'EACCES', 'EPERM', 'ELIBACC')) obstacle = error;
      return [];
    }
  };
  const found = (await Promise.all(listKernelDirectory('/sys/class/block').map(look))).flat();
  return chooseByTag(tag, found, obstacle);
}

/** The one device among those `found` with a tag. `obstacle` is why another could not be read. */
export function chooseByTag(
  tag: Tag,
  found: Candidate[],
  obstacle: SystemError | undefined,
): Candidate {
  const [first] = found;
  const text = `${tag.name}=${tag.value}`;
  if (!first) {
    const advice =
      obstacle?.code === 'ELIBACC' ? 'install libblkid' : 'run as root, with CAP_SYS_ADMIN';
    if (obstacle && (obstacle.code === 'ELIBACC' || !hasSysAdmin())) {
      throw obstacle.explain(`can't look for ${text}: ${obstacle.message}; ${advice}`);
    }
    const unread = obstacle ? ` (not all could be read: ${obstacle.message})` : '';
    const message = `no block device has ${text}${unread}; is it attached?`;
    throw predictedError('ENOENT', 'mount', '', message, { retryable: true });
  }
  const isOnePool = found.every(
    ({ signature }) =>
      POOLED_TYPES.includes(signature.TYPE ?? '') && signature.UUID === first.signature.UUID,
  );
  if (found.length === 1 || isOnePool) return first;
  const message = `${found.map(({ path }) => path).join(' and ')} all have ${text}; name the device instead`;
  throw new HostStateError('ERR_AMBIGUOUS_SOURCE', message);
}

// The name that mount(8) would show, in a directory where nobody else can swap it.
async function canonicalDevice(entry: Entry, limits: CallOptions): Promise<Volume> {
  const device = entry.blockDevice ?? '';
  const mapped = nameOf(entry.path).startsWith('dm-') ? sysfs(device, 'dm/name') : undefined;
  const known = entry.path.startsWith('/dev/') ? undefined : kernelNameOf(device);
  const path = mapped ? `/dev/mapper/${mapped}` : known && deviceNamed(known).path;
  const twin = path ? await inspect(path, limits) : undefined;
  const isSame = twin?.type === 'block device' && twin.blockDevice === device;
  return { path: isSame && path ? path : entry.path, device };
}

/** The volume that a tag or an absolute path names; undefined if the path is something else. */
export async function findVolume(
  source: string,
  { loop }: { loop: LoopOptions },
  limits: CallOptions,
): Promise<Volume | 'absent' | undefined> {
  const tag = parseTag(source);
  if (tag) {
    const linked = await udevLink(tag, limits);
    // A link can outlive the label it stands for.
    const isCurrent =
      linked && (await deviceCarries(linked.blockDevice ?? '', tag, limits)) !== false;
    const scanned = isCurrent ? undefined : await scanFor(tag, limits);
    return findVolume(scanned?.path ?? linked?.path ?? '', { loop }, limits);
  }
  if (!source.startsWith('/')) return undefined;
  const entry = await inspect(cleanPath(source), limits);
  if (entry.type === 'absent') return 'absent';
  if (entry.type === 'block device' && !loop.forced) return canonicalDevice(entry, limits);
  if (entry.type !== 'file' && entry.type !== 'block device') return undefined;
  const { path, identity } = entry;
  return { path, image: { path, identity, offset: loop.offset, sizeLimit: loop.sizeLimit } };
}

async function showsImage(
  device: string,
  { image }: Volume,
  limits: CallOptions,
): Promise<boolean> {
  const shown = image && loopImageOf(device, limits);
  if (!shown || shown.offset !== image.offset || shown.sizeLimit !== image.sizeLimit) return false;
  return shown.path === image.path || isFileOfLoop(device, shown.path, image, limits);
}

/**
 * sysfs spells the file as whoever attached it saw it, which for a container that has gone is a path
 * of no namespace. Asking the device stats its file, which may hang, so it is asked only if the names match.
 */
export async function isFileOfLoop(
  device: string,
  shown: string,
  file: Pick<Entry, 'path' | 'identity'>,
  limits: CallOptions,
): Promise<boolean> {
  const node = nameOf(shown) === nameOf(file.path) ? kernelNameOf(device) : undefined;
  const request = {
    call: native.identifyLoopFile,
    doing: 'asking',
    args: () => ({}),
    ...inLaneOf(device),
  };
  const asked =
    node &&
    (await atPath(`/dev/${node}`, request, limits).catch(
      ignoring('ENOENT', 'EACCES', 'EPERM', 'ENXIO'),
    ));
  if (asked) return file.identity.startsWith(asked.value);
  const named = await inspect(shown, limits).catch(ignoring('ENOTDIR'));
  return named !== undefined && named.type !== 'absent' && named.identity === file.identity;
}

async function isVolume(devices: string[], volume: Volume, limits: CallOptions): Promise<boolean> {
  for (const device of devices) {
    if (device === volume.device || (await showsImage(device, volume, limits))) return true;
  }
  return false;
}

async function knownMountsOf(volume: Volume, limits: CallOptions): Promise<Mount[]> {
  const table = await mountsOf(limits).all();
  const direct = table.onDevice(volume.device ?? '');
  if (direct.length > 0) return direct;
  const mayFit = ({ device, source }: Mount): boolean =>
    device.startsWith('0:') ? source.startsWith('/dev/') : !!volume.image;
  for (const [device, one] of new Map(
    table
      .all()
      .filter(mayFit)
      .map((one) => [one.device, one]),
  )) {
    if (await isVolume(await devicesOf(one, limits), volume, limits)) return table.onDevice(device);
  }
  return [];
}

/** Every mount of the filesystem that is on this device or image, oldest first. */
export async function mountsOfVolume(volume: Volume, limits: CallOptions): Promise<Mount[]> {
  const known = await knownMountsOf(volume, limits);
  const table = await mountsOf(limits).all({ fresh: () => known });
  return known.flatMap(({ id }) => table.withId(id) ?? []).sort((a, b) => a.key - b.key);
}

/** Whether the device `name` is mounted, in any namespace or in none. Undefined if its type does not show that. */
export function hasSuperblock(name: string, fstype: string): boolean | undefined {
  if (POOLED_TYPES.includes(fstype)) return poolMembers(name, [fstype]) !== undefined;
  const directory = superblockDirectoryOf(fstype, name);
  return directory === undefined ? undefined : exists(directory);
}

/** Whether `source` names what `entry` is a mount of. */
export async function isMountOfVolume(
  entry: MountEntry,
  source: string,
  options: { loop: LoopOptions },
  limits: CallOptions,
): Promise<boolean> {
  const devices = await devicesOf(entry, limits);
  if (devices.length === 0) return false;
  const tag = parseTag(source);
  // The mounted device is asked first: no scan, and a second disk with that label is no obstacle.
  const carried =
    tag && (await Promise.all(devices.map((one) => deviceCarries(one, tag, limits, true))));
  if (carried && !carried.includes(undefined)) return carried.includes(true);
  if (hasLostDevice(entry)) return false;

  const volume = await findVolume(source, options, limits);
  return typeof volume === 'object' && isVolume(devices, volume, limits);
}

/** `findVolume` for an argument that must name one. `doing` is as in "identify". */
export async function requireVolume(
  source: string,
  doing: string,
  limits: CallOptions,
): Promise<Volume> {
  const loop = { forced: false, offset: 0, sizeLimit: 0 };
  const volume = await findVolume(
    parseTag(source) ? source : anyPath(source, 'device', limits),
    { loop },
    limits,
  );
  if (typeof volume === 'object') return volume;
  throw volume === 'absent'
    ? predictedError('ENOENT', 'open', source, `can't ${doing} ${source}: it does not exist`, {
        retryable: true,
      })
    : predictedError(
        'ENOTBLK',
        'open',
        source,
        `can't ${doing} ${source}: it is neither a block device nor a file`,
      );
}

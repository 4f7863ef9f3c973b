import { anyPath, callFields, optional, readDeadline, readFields, text } from '../base/fields.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { lookUpMount, realPath } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import type { MountEntry } from '../host/mountinfo.js';
import { copyEntry } from '../host/table.js';
import { mountsOfDevice } from './device-mounts.js';

/** The options of `listMounts`. */
export interface ListMountsOptions extends CallOptions {
  /** Only the mounts of this block device, its partitions, or this image: a path, `major:minor`, or a tag such as `UUID=…`. */
  device?: string | undefined;
}

/** Every mount of the namespace, hidden ones included, or those of `device`. It touches none of them. */
export async function listMounts(options: ListMountsOptions = {}): Promise<MountEntry[]> {
  const { device } = readFields<ListMountsOptions>(options, {
    device: optional(text),
    ...callFields,
  });
  const limits = new Deadline(options);
  if (device !== undefined) return (await mountsOfDevice(device, limits)).map(copyEntry);
  const mounts = mountsOf(limits);
  await mounts.all({ fresh: true });
  return mounts.list().map(copyEntry);
}

/** Returns the visible mount at exactly `target`, or undefined if that is not a mount point. */
export async function findMount(
  target: string,
  options?: CallOptions,
): Promise<MountEntry | undefined> {
  const limits = readDeadline(options);
  const { mount } = await lookUpMount(anyPath(target, 'target', limits), limits, [
    'ENOENT',
    'ENOTDIR',
  ]);
  return mount && copyEntry(mount);
}

/** Returns the mount that contains `path`. A missing path rejects. Only a chroot can have none. */
export async function mountOf(
  path: string,
  options?: CallOptions,
): Promise<MountEntry | undefined> {
  const limits = readDeadline(options);
  const real = await realPath(anyPath(path, 'path', limits), limits);
  const mount = await mountsOf(limits).one(real);
  return mount && copyEntry(mount);
}

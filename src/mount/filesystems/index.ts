import type { Filesystem } from './filesystem.js';
import { btrfs, ext4, fuse, generic, overlay, readOnly, tmpfs, xfs } from './local.js';

const FILESYSTEMS = new Map<string, Filesystem>([
  ['tmpfs', tmpfs],
  ['ext2', ext4],
  ['ext3', ext4],
  ['ext4', ext4],
  ['xfs', xfs],
  ['btrfs', btrfs],
  ['overlay', overlay],
  ['squashfs', readOnly],
  ['erofs', readOnly],
  ['cramfs', readOnly],
  ['iso9660', readOnly],
]);

export function filesystemFor(fstype: string): Filesystem {
  return FILESYSTEMS.get(fstype) ?? (fstype.startsWith('fuse') ? fuse : generic);
}

/** Whether a mount whose type is shown as `shown` is of the declared type, or one in its list. */
export function isOfType(shown: string, declared: string): boolean {
  if (shown === declared) return true;
  const fits = (type: string): boolean =>
    type === 'auto' || type === shown || shown.startsWith(`${type}.`);
  return declared.split(',').some(fits);
}

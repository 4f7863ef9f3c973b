import { cifs } from './cifs.js';
import type { Filesystem } from './filesystem.js';
import { fuse, isFuse } from './fuse.js';
import { btrfs, ext4, generic, overlay, readOnly, tmpfs, xfs } from './local.js';
import { nfs } from './nfs.js';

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
  ['nfs', nfs],
  ['nfs4', nfs],
  ['cifs', cifs],
  ['smb3', cifs],
]);

export function filesystemFor(fstype: string): Filesystem {
  return FILESYSTEMS.get(fstype) ?? (isFuse(fstype) ? fuse : generic);
}

/** The type to mount. As for mount(8), `auto` goes by the form of a network share's name. */
export function typeToMount(fstype: string, source: string): string {
  if (fstype !== 'auto') return fstype;
  // Not a URL, which has two slashes there.
  if (/^(\[[^\]]+\]|[^/:=]+):\/(?!\/)/.test(source)) return 'nfs';
  return /^\/\/(?!dev\/)[^/]+\/[^/]/.test(source) ? 'cifs' : fstype;
}

const SAME_TYPES = [/^nfs4?$/, /^(cifs|smb3)$/];

function fits(shown: string, type: string): boolean {
  if (type === 'auto' || type === shown || shown.startsWith(`${type}.`)) return true;
  // A daemon is shown as `fuse.NAME`, or just as `fuse` if it gives no name.
  if (isFuse(type)) return shown === `fuse.${type}` || /^fuse(blk)?$/.test(shown);
  return SAME_TYPES.some((names) => names.test(shown) && names.test(type));
}

/** Whether a mount whose type is shown as `shown` is of the declared type, or one in its list. */
export function isOfType(shown: string, declared: string): boolean {
  return shown === declared || declared.split(',').some((type) => fits(shown, type));
}

import type { MountEntry } from '../../host/mountinfo.js';
import { cifs } from './cifs/rules.js';
import { btrfs, erofs, ext4, fat, generic, readOnly, squashfs, xfs } from './disks.js';
import type { Filesystem } from './filesystem.js';
import { fuse, isFuse } from './fuse/rules.js';
import { nfs } from './nfs/rules.js';
import { POOLED_TYPES } from './traits.js';
import { devpts, inMemory, overlay, proc, single, tmpfs } from './virtual.js';

const FILESYSTEMS = new Map(
  Object.entries({
    tmpfs,
    proc,
    devpts,
    overlay,
    'ramfs hugetlbfs bpf': inMemory,
    'sysfs devtmpfs debugfs tracefs securityfs configfs cgroup2 mqueue pstore efivarfs binfmt_misc fusectl':
      single,
    'ext2 ext3 ext4': ext4,
    xfs,
    btrfs,
    'vfat msdos exfat': fat,
    squashfs,
    erofs,
    'cramfs iso9660': readOnly,
    'nfs nfs4': nfs,
    'cifs smb3': cifs,
  }).flatMap(([types, rules]) => types.split(' ').map((type) => [type, rules] as const)),
);

export function filesystemFor(fstype: string): Filesystem {
  return FILESYSTEMS.get(fstype) ?? (isFuse(fstype) ? fuse : generic);
}

/** Whether a block device holds its superblock. One that can span several shows a made-up number. */
export function isOnDisk({ device, fstype }: MountEntry): boolean {
  return !device.startsWith('0:') || POOLED_TYPES.includes(fstype);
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

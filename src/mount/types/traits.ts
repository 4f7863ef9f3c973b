// What holds for a type of filesystem, by its name alone. It imports nothing, so any layer may ask.

/** Files change there with no call to this kernel, and a call may never return. With any subtype. */
export const REMOTE_TYPES: readonly string[] = [
  ...['nfs', 'nfs4', 'cifs', 'smb3', 'ceph', '9p', 'afs', 'lustre', 'gfs2', 'ocfs2'],
  ...['virtiofs', 'vboxsf', 'fuse', 'fuseblk'],
];

/** They are built on directories that only their options name. */
export const LAYERED_TYPES: string[] = ['overlay'];

const REMOTE = new RegExp(`^(${REMOTE_TYPES.join('|')})(\\.|$)`);

const oneOf =
  (names: RegExp) =>
  (fstype: string | undefined): boolean =>
    names.test(fstype ?? '');

/** Whether a server, a cluster or a daemon stands behind it, so that it can go stale or hang. */
export const isRemote = oneOf(REMOTE);

export type PlaceholderType = 'autofs';

/** Whether it only stands in for what a daemon mounts there on first use. */
export const isPlaceholder = (fstype: string | undefined): boolean => fstype === 'autofs';

/** Whether it holds files that go when it does. */
export const holdsFilesInMemory = oneOf(/^(tmpfs|ramfs|hugetlbfs)$/);

/** Whether syncs that overlap share one commit. */
export const isJournalled = oneOf(/^(ext[34]|xfs|btrfs|f2fs|zfs)$/);

/** Whether all its files have the owner that `uid=` and `gid=` name. */
export const storesNoOwners = oneOf(
  /^(vfat|msdos|exfat|exfat-fuse|ntfs3?|(low)?ntfs-3g|hfs|iso9660|udf)$/,
);

/** Whether the kernel fills it with device nodes. */
export const holdsDeviceNodes = oneOf(/^devtmpfs$/);

/** The kinds of share that hoststate mounts without a helper, each with its newest type. */
export const SHARE_TYPES = { nfs: 'nfs4', cifs: 'cifs' } as const;

/** Whether the kernel mounts a server's other exports by itself, where a walk crosses into them. */
export const crossesExports = oneOf(/^(nfs4?|cifs|smb3)$/);

/** Whether mountinfo shows every root as /, and the directory in the source. */
export const showsRootInSource = oneOf(/^nfs4?$/);

/** Whether its helper knows the option `bg`, and goes on trying in the background. */
export const canMountInBackground = oneOf(/^nfs4?$/);

/** Whether a directory of it can be mounted directly, as a subvolume. */
export const hasSubvolumes = oneOf(/^btrfs$/);

/** Whether the source is whatever a daemon says, even where that looks like a device. */
export const hasFreeFormSource = oneOf(/^fuse\./);

/** Whether a failed mount of it leaves nothing in the kernel log. */
export const logsNothing = (fstype: string): boolean => fstype === 'tmpfs';

/** Whether the kernel lets a user namespace mount it. */
export const mountsInUserNamespace = oneOf(
  /^(tmpfs|ramfs|proc|sysfs|devpts|mqueue|cgroup2?|cpuset|overlay|fuse|binfmt_misc|binder|bpf)$/,
);

/** Whether only the system mounts it, so that nobody would declare it. */
export const isSystemType = oneOf(
  /^(autofs|nsfs|rootfs|rpc_pipefs|nfsd|fuse\.(lxcfs|portal|gvfsd-fuse|snapfuse))$/,
);

const NO_FILESYSTEMS: Record<string, string> = {
  crypto_LUKS: 'unlock it first with `cryptsetup open`, and mount the device in /dev/mapper',
  BitLocker: 'unlock it first with `cryptsetup open`, and mount the device in /dev/mapper',
  LVM2_member: 'activate its volume group, and mount a logical volume',
  linux_raid_member: 'assemble its array, and mount that',
  swap: 'declare it with the state swap',
};

/** What to do with a device of which blkid names this type, if that is not a filesystem. */
export function adviceFor(type: string): string | undefined {
  return Object.hasOwn(NO_FILESYSTEMS, type) ? NO_FILESYSTEMS[type] : undefined;
}

export function defaultPortOf(fstype: string): number {
  return fstype.startsWith('nfs') ? 2049 : 445;
}

/** They can span several devices, and list those as /sys/fs/TYPE/UUID/devices/NAME. */
export const POOLED_TYPES: readonly string[] = ['btrfs'];

/** The directory that exists while the device `name` has a superblock, if its driver makes one. */
export function superblockDirectoryOf(fstype: string, name: string): string | undefined {
  const driver = fstype.replace(/^ext[23]$/, 'ext4');
  return /^(ext4|xfs|f2fs)$/.test(driver) ? `/sys/fs/${driver}/${name}` : undefined;
}

export const GROWABLE_TYPES = 'ext3, ext4, xfs and btrfs';

/** `method` is `GrowMethod` in native/block/grow.h. Undefined if it can't grow while mounted. */
export function howToGrow(
  fstype: string,
): { method: number; needs?: 'CAP_SYS_RESOURCE' } | undefined {
  if (fstype === 'ext3' || fstype === 'ext4') return { method: 0, needs: 'CAP_SYS_RESOURCE' };
  if (fstype === 'xfs') return { method: 1 };
  return fstype === 'btrfs' ? { method: 2 } : undefined;
}

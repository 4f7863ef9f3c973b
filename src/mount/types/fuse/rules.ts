// Filesystems that a daemon serves. It takes its options at the start, and names the mount as it likes.

import { cleanPath } from '../../../base/paths.js';
import { isMountOfVolume } from '../../../block/volumes.js';
import type { MountEntry } from '../../../host/mountinfo.js';
import { findValue } from '../../../host/option-words.js';
import type { Filesystem } from '../filesystem.js';
import { byRules } from '../rules.js';

/** Types that are mounted through FUSE although their name does not say so. */
const BY_OTHER_NAMES = /^(glusterfs|sshfs|davfs|s3fs|(low)?ntfs-3g|exfat-fuse)$/;

export function isFuse(fstype: string): boolean {
  return /^fuse(blk)?(\.|$)/.test(fstype) || BY_OTHER_NAMES.test(fstype);
}

/** The kernel's driver for a type. */
export function driverOf(fstype: string): string {
  return isFuse(fstype) ? 'fuse' : fstype;
}

/** The type that starts the daemon of a mount again, if that can be told. `onDisk` is libblkid's. */
export function daemonTypeOf(fstype: string, onDisk: string | undefined): string | undefined {
  if (fstype === 'fuseblk' && onDisk === 'ntfs') return 'ntfs-3g';
  return /^fuse(blk)?$/.test(fstype) ? undefined : fstype;
}

/** Whether the daemon put its own name where the source belongs. */
export function hidesSource({ fstype, source }: MountEntry): boolean {
  return isFuse(fstype) && (source === '/dev/fuse' || source === fstype.replace(/^fuse\./, ''));
}

function plainSource(source: string): string {
  // `sshfs#host:/path` is the old way to name the program.
  const plain = source.replace(/^[\w.-]+#/, '');
  return plain.startsWith('/') ? cleanPath(plain) : plain.replace(/(?<=[^:/])\/+$/, '');
}

/** A union such as mergerfs shows its branches without their common start: `1:2` for `/mnt/d1:/mnt/d2`. */
function abbreviates(shown: string, source: string): boolean {
  const [ends, branches] = [
    shown.split(':'),
    source.split(':').map((one) => one.replace(/=.*/s, '')),
  ];
  if (/[*?[]/.test(source))
    return !shown.startsWith('/') || shown.startsWith(source.split(/[*?[]/)[0] ?? '');
  const [first = '', firstEnd = ''] = [branches[0], ends[0]];
  const start = first.slice(0, first.length - firstEnd.length);
  return ends.length > 1 && ends.map((end) => `${start}${end}`).join() === branches.join();
}

export const fuse: Filesystem = {
  ...byRules({}),
  keepsOnRemount: true,
  hidesArguments: true,
  addedWords: /^(user_id|group_id|blksize|max_read)$/,
  isMountOf(entry, source, options, limits) {
    const [wanted, shown] = [findValue(options.data, 'fsname') ?? source, entry.source].map(
      plainSource,
    );
    if (wanted === shown || hidesSource(entry)) return true;
    if (wanted?.startsWith('/') && abbreviates(entry.source, wanted)) return true;
    if (entry.fstype === 'fuse.glusterfs')
      return wanted?.replace(':/', ':') === shown?.replace(':/', ':');
    return entry.fstype.startsWith('fuseblk') && isMountOfVolume(entry, source, options, limits);
  },
  // libfuse adds these for safety, and a declaration that is silent about them must not lift them.
  implicitWords: async () => ['nosuid', 'nodev'],
};

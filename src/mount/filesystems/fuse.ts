// Filesystems that a daemon serves. It takes its options at the start, and names the mount as it likes.
import { cleanPath } from '../../paths.js';
import type { MountEntry } from '../mountinfo.js';
import { isMountOfVolume } from '../volumes.js';
import { findValue } from '../words.js';
import type { Filesystem } from './filesystem.js';
import { byRules } from './rules.js';

/** Types that are mounted through FUSE although their name does not say so. */
const BY_OTHER_NAMES = /^(glusterfs|sshfs|davfs|s3fs|(low)?ntfs-3g|exfat-fuse)$/;

export function isFuse(fstype: string): boolean {
  return /^fuse(blk)?(\.|$)/.test(fstype) || BY_OTHER_NAMES.test(fstype);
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

export const fuse: Filesystem = {
  ...byRules({ remounts: () => false }),
  isMountOf(entry, source, options, limits) {
    const [wanted, shown] = [findValue(options.data, 'fsname') ?? source, entry.source].map(
      plainSource,
    );
    if (wanted === shown || hidesSource(entry)) return true;
    if (entry.fstype === 'fuse.glusterfs')
      return wanted?.replace(':/', ':') === shown?.replace(':/', ':');
    return entry.fstype.startsWith('fuseblk') && isMountOfVolume(entry, source, options, limits);
  },
  // libfuse adds these for safety, and a declaration that is silent about them must not lift them.
  implicitWords: async () => ['nosuid', 'nodev'],
  // With fd=, the caller is the daemon.
  mounter: ({ data }) =>
    findValue(data, 'fd') === undefined ? import('../helpers/run.js') : undefined,
};

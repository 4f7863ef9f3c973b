// xfs and btrfs refuse a disk while they have a superblock with its UUID, even that of a dead mount.

import { explained, hasCode } from '../../base/errors.js';
import { exists, listKernelDirectory } from '../../host/kernel-file.js';

function lostDevices(code: string): string[] {
  const isGone = (name: string): boolean => !exists(`/sys/class/block/${name}`);
  if (code === 'EINVAL') {
    const names = listKernelDirectory('/sys/fs/xfs');
    return names.filter((name) => exists(`/sys/fs/xfs/${name}/log`) && isGone(name));
  }
  return listKernelDirectory('/sys/fs/btrfs')
    .flatMap((pool) => listKernelDirectory(`/sys/fs/btrfs/${pool}/devices`))
    .filter(isGone);
}

/** The error of a new mount of a disk, with that cause if it may be the one. */
export function withDuplicateHint(error: unknown): unknown {
  const [lost] = hasCode(error, 'EINVAL', 'EEXIST') ? lostDevices(error.code) : [];
  if (!lost) return error;
  const hint =
    `The filesystem of /dev/${lost}, which has gone, is still in use. If this is the same disk, ` +
    'its old mounts must be unmounted and their files closed first';
  return explained(error, (message) => `${message}. ${hint}`, { retryable: true });
}

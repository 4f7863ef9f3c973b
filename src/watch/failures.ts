// The watcher's errors, made from the addon's failures.

import { HostStateError, SystemError } from '../base/errors.js';
import { formatDuration } from '../base/limits.js';
import type { NativeFailure, NativeSymlink } from '../binding/failure.js';
import { readKernelFile } from '../host/kernel-file.js';
import { LEADS_ELSEWHERE } from '../host/trust.js';

// A user namespace has a limit of its own below the host's.
function describeLimit(resource: 'watches' | 'instances'): string {
  const read = (file: string): number => {
    try {
      return Number(readKernelFile(`/proc/sys/${file}`));
    } catch {
      // With no free fd the message goes without the number.
      return Number.NaN;
    }
  };
  const host = read(`fs/inotify/max_user_${resource}`);
  const own = read(`user/max_inotify_${resource}`);
  const sysctl = `fs.inotify.max_user_${resource}`;
  if (own < host) {
    return `the sysctl user.max_inotify_${resource} is ${own} in this user namespace (${sysctl} is ${host})`;
  }
  return `the sysctl ${sysctl} is ${Number.isNaN(host) ? 'too low' : host}`;
}

const TAKES_NO_MARK = 'its filesystem does not support that';
const WHY_NO_FANOTIFY: Record<string, string> = {
  EPERM: 'that needs CAP_SYS_ADMIN',
  EINVAL: 'that needs Linux 5.9',
  ENOTSUP: TAKES_NO_MARK,
  EOPNOTSUPP: TAKES_NO_MARK,
  ENODEV: TAKES_NO_MARK,
  EXDEV: 'it is in a btrfs subvolume',
};

function whyNotFollowed({ path, owner, leadsElsewhere }: NativeSymlink): string {
  if (leadsElsewhere) return `the symlink ${path} ${LEADS_ELSEWHERE}`;
  return `the symlink ${path} belongs to uid ${owner}, and only those of root or of this user are followed`;
}

export function watchError(failure: NativeFailure, watchesNeeded = 0): HostStateError {
  const { code, syscall, path, symlink, description } = failure;
  if (symlink) {
    const cure = symlink.leadsElsewhere ? '' : '. Watch its target, or change its owner';
    const message = `can't watch ${path}: ${whyNotFollowed(symlink)}${cure}`;
    return new HostStateError('ERR_UNSAFE_SYMLINK', message, { path: symlink.path });
  }
  if (code === 'ENOMEDIUM' && syscall === 'mount') {
    const mount = failure.detail;
    const message = `${path} was on the filesystem at ${mount}, which is not mounted now. Nothing is reported for it until that is back; if it has gone for good, ignore that path or start without the snapshot`;
    return new HostStateError('ERR_NOT_MOUNTED', message, { retryable: true, path, mount });
  }
  if (code === 'ETIME') {
    const message = `can't watch ${path}: earlier scans of a mount on or below it have not returned. Bring its server back, or unmount it`;
    return new HostStateError('ERR_TIMEOUT', message, { retryable: true, path });
  }
  if (syscall?.startsWith('fanotify_')) {
    const why = failure.detail || WHY_NO_FANOTIFY[code] || description;
    const message = `can't watch ${path ? `${path} ` : ''}with fanotify: ${why}. Use the back end 'auto'`;
    return new SystemError(failure, message);
  }
  if (code === 'ENOSPC') {
    const message = `can't watch ${path}: this watcher needs ${watchesNeeded} inotify watches, but ${describeLimit('watches')}, for all of this user's processes together. Raise it, or ignore some directories`;
    return new SystemError(failure, message);
  }
  if (code === 'EMFILE' && syscall === 'inotify_init1') {
    const message = `can't start a watcher: it needs 1 more inotify instance, but ${describeLimit('instances')} and this user's processes hold them all. Raise it, or give one watcher several paths`;
    return new SystemError(failure, message);
  }
  return new SystemError(
    failure,
    `can't watch ${path || 'anything'}: ${failure.detail || description}`,
  );
}

export function snapshotError(failure: NativeFailure): HostStateError {
  const { path, symlink, description, detail } = failure;
  if (!symlink)
    return new SystemError(failure, `can't use ${path} for a snapshot: ${detail || description}`);
  const message = `can't keep a snapshot in ${path}: ${whyNotFollowed(symlink)}`;
  return new HostStateError('ERR_UNSAFE_SYMLINK', message, { path: symlink.path });
}

export function stalledError(path: string, timeoutMs: number): HostStateError {
  const message = `${path} has not answered for ${formatDuration(timeoutMs)}; changes on its mount are reported once it does`;
  return new HostStateError('ERR_TIMEOUT', message, { retryable: true, path });
}

export function closedError(what: string): HostStateError {
  return new HostStateError('ERR_WATCHER_CLOSED', `the watcher was closed before ${what} finished`);
}

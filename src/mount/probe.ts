import type { ErrorCode } from '../base/error-code.js';
import { hasCode } from '../base/errors.js';
import { anyPath, readDeadline } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { sizeOfDevice } from '../block/volumes.js';
import { type Entry, inspect, type Usage } from '../fs/entries.js';
import { STALE_CODES } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';

interface Working {
  state: 'ok';
  /** Of the filesystem. A block device has only `totalBytes`. */
  usage: Usage;
  code?: undefined;
  mount?: undefined;
}

interface NotWorking {
  state: 'missing' | 'stale' | 'unresponsive' | 'denied';
  /** The errno name, or `ERR_TIMEOUT`. */
  code: ErrorCode;
  /** The mount point at fault, if it is stale or unresponsive. */
  mount?: string;
  usage?: undefined;
}

/** What `probe` found. It narrows by `state`. */
export type Probe = Working | NotWorking;

const STATE_OF_CODES: readonly [NotWorking['state'], string[]][] = [
  ['missing', ['ENOTDIR']],
  ['stale', STALE_CODES],
  // A soft mount gives up by itself, with one of these, and so does an automount.
  [
    'unresponsive',
    [
      'ERR_TIMEOUT',
      'ETIMEDOUT',
      'EIO',
      'EHOSTDOWN',
      'EHOSTUNREACH',
      'ECONNREFUSED',
      'ERR_NOT_MOUNTED',
    ],
  ],
  ['denied', ['EACCES', 'EPERM', 'ERR_UNSAFE_SYMLINK']],
];

async function judge(
  { path, links, blockDevice, usage }: Entry,
  limits: CallOptions,
): Promise<Probe> {
  const mounts = mountsOf(limits);
  const isMountPoint = !!(await mounts.all({ mayLag: true })).at(path);
  const totalBytes = blockDevice === undefined ? undefined : (sizeOfDevice(blockDevice) ?? 0);
  // A bind goes on showing a source that was removed or replaced, and a device that has gone.
  const isRemoved =
    isMountPoint && links === 0 && (await mounts.one(path))?.root.endsWith('//deleted');
  if (isRemoved || (isMountPoint && totalBytes === 0))
    return { state: 'stale', code: 'ESTALE', mount: path };
  if (totalBytes === undefined) return { state: 'ok', usage: usage as Usage };
  return {
    state: 'ok',
    usage: { totalBytes, freeBytes: 0, availableBytes: 0, totalInodes: 0, freeInodes: 0 },
  };
}

/** Checks whether the filesystem of `path` responds, bypassing any cache. */
export async function probe(path: string, options?: CallOptions): Promise<Probe> {
  const deadline = readDeadline(options);
  try {
    const entry = await inspect(anyPath(path, 'path', deadline), deadline, { usage: true });
    return entry.type === 'absent'
      ? { state: 'missing', code: 'ENOENT' }
      : await judge(entry, deadline);
  } catch (error) {
    for (const [state, codes] of STATE_OF_CODES) {
      if (!hasCode(error, ...codes)) continue;
      return { state, code: error.code, ...(error.mount !== undefined && { mount: error.mount }) };
    }
    throw error;
  }
}

// Works out what to hand to mount(2) for a source and a type, without mounting.

import { HostStateError, ignoring, predictedError } from '../base/errors.js';
import { anyPath } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { describeUnmountable } from '../block/identify.js';
import { findVolume, parseTag, readSignature, type Volume } from '../block/volumes.js';
import { realPath } from '../host/at-path.js';
import { readKernelFile } from '../host/kernel-file.js';
import { kernelData } from './kernel-data.js';
import { cannotMountError } from './missing.js';
import { redactSource } from './secrets.js';
import type { MountRequest } from './types/filesystem.js';
import { filesystemFor } from './types/index.js';

export interface Prepared {
  source: string;
  volume: Volume | undefined;
  /** To be tried in this order. */
  types: string[];
  /** Without libblkid, they are just the drivers that are loaded. */
  isGuessed: boolean;
  data: readonly string[];
}

/** The drivers that the kernel has now, and whether each needs a block device. */
export function loadedDrivers(): Map<string, { needsDevice: boolean }> {
  const lines = (readKernelFile('/proc/filesystems') ?? '').matchAll(/^(nodev)?\t(.+)$/gm);
  return new Map([...lines].map(([, nodev, name = '']) => [name, { needsDevice: !nodev }]));
}

export function unknownType(source: string, target: string): HostStateError {
  const hint = `no loaded driver takes ${source} with these options, and only libblkid can tell its type; give the fstype, or install the package libblkid (libblkid1 on Debian)`;
  return cannotMountError(target, [{ kind: 'capability', name: 'libblkid', hint }]);
}

/** Undefined without libblkid. */
async function detectTypes(
  source: string,
  volume: Volume | undefined,
  limits: CallOptions,
): Promise<string[] | undefined> {
  if (!volume) {
    if (loadedDrivers().get(source)?.needsDevice === false) return [source];
    // A state with neither a source nor a type comes here as `auto`.
    const message =
      source === 'auto'
        ? 'nothing says what to mount; give a source, an fstype or both'
        : `can't tell the type of ${redactSource(source)}; give its fstype`;
    throw new HostStateError('ERR_CANNOT_MOUNT', message);
  }
  const signature = await readSignature(volume, limits).catch(ignoring('ELIBACC'));
  if (!signature) return undefined;
  if (signature.TYPE) return [signature.TYPE];
  throw predictedError('EINVAL', 'mount', volume.path, await describeUnmountable(volume, limits));
}

export async function prepare(
  { source, fstype, options }: Pick<MountRequest, 'source' | 'fstype' | 'options'>,
  limits: CallOptions,
): Promise<Prepared> {
  const data = await kernelData(options.data, limits);
  // The kernel follows any symlink in these, so the ones we don't trust are refused first.
  for (const path of filesystemFor(fstype).pathsIn?.(data) ?? []) {
    if (path) await realPath(anyPath(path, 'options', limits), limits);
  }

  const mayBeVolume = source.startsWith('/') || parseTag(source) !== undefined;
  const isVolume = mayBeVolume && loadedDrivers().get(fstype)?.needsDevice !== false;
  const volume = isVolume ? await findVolume(source, options, limits) : undefined;
  const name = redactSource(source);
  if (volume === 'absent') {
    throw predictedError('ENOENT', 'mount', name, `can't mount ${name}: it does not exist`, {
      retryable: true,
    });
  }
  if (isVolume && !volume) {
    const message = `can't mount ${name}: it is neither a block device nor an image; to show it elsewhere, add the option bind`;
    throw predictedError('ENOTBLK', 'mount', name, message);
  }
  const known = fstype === 'auto' ? await detectTypes(source, volume, limits) : fstype.split(',');
  const types =
    known ?? [...loadedDrivers()].flatMap(([type, { needsDevice }]) => (needsDevice ? type : []));
  return { source: volume?.path ?? source, volume, types, isGuessed: !known, data };
}

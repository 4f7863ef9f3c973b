// Works out what to hand to mount(2) for a source and a type, without mounting.
import { foreseen, HostStateError, ignoring } from '../errors.js';
import { realPath } from '../fs/at-path.js';
import { readKernelFile } from '../fs/kernel-file.js';
import type { CallOptions } from '../limits.js';
import { cleanPath } from '../paths.js';
import type { MountRequest } from './filesystems/filesystem.js';
import { filesystemFor } from './filesystems/index.js';
import { kernelData } from './kernel-data.js';
import { findVolume, identify, parseTag, type Volume } from './volumes.js';

export interface Prepared {
  source: string;
  volume: Volume | undefined;
  /** To be tried in this order. */
  types: string[];
  data: readonly string[];
}

/** The drivers that the kernel has now, and whether each needs a block device. */
export function loadedDrivers(): Map<string, { needsDevice: boolean }> {
  const lines = (readKernelFile('/proc/filesystems') ?? '').matchAll(/^(nodev)?\t(.+)$/gm);
  return new Map([...lines].map(([, nodev, name = '']) => [name, { needsDevice: !nodev }]));
}

async function detectTypes(
  source: string,
  volume: Volume | undefined,
  limits: CallOptions,
): Promise<string[]> {
  if (!volume) {
    if (loadedDrivers().get(source)?.needsDevice === false) return [source];
    throw new HostStateError(
      'ERR_CANNOT_MOUNT',
      `can't tell the type of ${source}; give its fstype`,
    );
  }
  const signature = await identify(volume, limits).catch(ignoring('ELIBACC'));
  if (!signature) {
    return [...loadedDrivers()].filter(([, driver]) => driver.needsDevice).map(([name]) => name);
  }
  if (signature.TYPE) return [signature.TYPE];
  throw foreseen(
    'EINVAL',
    'mount',
    volume.path,
    `${volume.path} holds no filesystem that can be recognised`,
  );
}

export async function prepare(
  { source, fstype, options }: Pick<MountRequest, 'source' | 'fstype' | 'options'>,
  limits: CallOptions,
): Promise<Prepared> {
  const data = await kernelData(options.data, limits);
  // The kernel follows any symlink in these, so the ones we don't trust are refused first.
  for (const path of filesystemFor(fstype).pathsIn?.(data) ?? []) {
    if (path.startsWith('/')) await realPath(cleanPath(path), limits);
  }

  const mayBeVolume = source.startsWith('/') || parseTag(source) !== undefined;
  const isVolume = mayBeVolume && loadedDrivers().get(fstype)?.needsDevice !== false;
  const volume = isVolume ? await findVolume(source, options, limits) : undefined;
  if (volume === 'absent') {
    throw foreseen('ENOENT', 'mount', source, `can't mount ${source}: it does not exist`, {
      retryable: true,
    });
  }
  if (isVolume && !volume) {
    const message = `can't mount ${source}: it is neither a block device nor an image; to show it elsewhere, add the option bind`;
    throw foreseen('ENOTBLK', 'mount', source, message);
  }
  const types = fstype === 'auto' ? await detectTypes(source, volume, limits) : fstype.split(',');
  return { source: volume?.path ?? source, volume, types, data };
}

// What a helper is given as its source. As from mount(8), that is a device for a tag or an image.

import { ignoring, predictedError } from '../../../base/errors.js';
import type { Deadline } from '../../../base/limits.js';
import { findVolume, parseTag, readSignature, type Volume } from '../../../block/volumes.js';
import { holdLoopDevice } from '../../loop.js';
import { MS } from '../../words.js';
import type { MountRequest } from '../filesystem.js';
import { isFuse } from '../fuse/rules.js';

/** Undefined for a source that is the helper's own business. */
export async function volumeFor(
  { source, fstype, options }: MountRequest,
  limits: Deadline,
): Promise<Volume | undefined> {
  const mustBeVolume = parseTag(source) !== undefined || options.loop.forced;
  if (!mustBeVolume && (isFuse(fstype) || !/^\/(?!\/)/.test(source))) return undefined;
  const volume = await findVolume(source, options, limits);
  if (volume === 'absent' && (mustBeVolume || source.startsWith('/dev/'))) {
    const message = `can't mount ${source}: it does not exist`;
    throw predictedError('ENOENT', 'mount', source, message, { retryable: true });
  }
  if (typeof volume !== 'object') return undefined;
  if (mustBeVolume || !volume.image) return volume;
  // A file may as well be an archive, or the helper's configuration.
  return (await readSignature(volume, limits).catch(ignoring('ELIBACC')))?.TYPE
    ? volume
    : undefined;
}

export async function withSource<T>(
  request: MountRequest,
  work: (source: string) => Promise<T>,
  limits: Deadline,
): Promise<T> {
  const volume = await volumeFor(request, limits);
  if (!volume?.image) return work(volume?.path ?? request.source);
  const readOnly = (request.options.flags & MS.RDONLY) !== 0;
  const image = { ...volume.image, mountId: request.sourceMountId };
  const { device, release } = await holdLoopDevice(image, readOnly, limits);
  try {
    return await work(device);
  } finally {
    await release();
  }
}

// What a line needs to know of the host. A path or a disk that can't be read is no error here.

import { HostStateError, hasCode } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin, parentOf } from '../../base/paths.js';
import { isNetworkDisk } from '../../block/network.js';
import { devicesOf, findVolume, parseTag, readSignature } from '../../block/volumes.js';
import { inspect } from '../../fs/entries.js';
import type { FstabReading } from '../../fstab/file.js';
import type { FstabEntry } from '../../fstab/parse.js';
import { realPath } from '../../host/at-path.js';
import { mountsOf } from '../../host/host.js';
import { liesOnRemote, type Mount } from '../../host/table.js';
import { NO_OPTIONS } from '../../mount/options.js';
import { type FstabLine, namesVolume } from './line.js';

/** For `.catch()`: what is wrong with a path or a disk is for the mount to say. A shortage or a limit is not. */
export function unlessPassing(error: unknown): undefined {
  if (!(error instanceof HostStateError) || (error.retryable && error.code !== 'ENOENT'))
    throw error;
  return undefined;
}

/** The path without symlinks, as far as it exists. What lies on a network mount, which may hang, is not asked. */
export async function resolvePath(
  path: string,
  limits: CallOptions,
): Promise<{ path: string; isMissing?: boolean }> {
  if (path[0] !== '/' || liesOnRemote(parentOf(path), await mountsOf(limits).all({ mayLag: true })))
    return { path };
  try {
    return { path: await realPath(path, limits) };
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) return unlessPassing(error) ?? { path };
    // Unlike `realPath`, it follows a link that dangles.
    const found = await inspect(path, limits).catch(unlessPassing);
    return { path: found?.path ?? path, isMissing: true };
  }
}

/** What libblkid finds on the volume; undefined if it can't be read. */
export async function signatureOf(
  { source, options = NO_OPTIONS }: Pick<FstabLine, 'source' | 'options'>,
  limits: CallOptions,
): Promise<Awaited<ReturnType<typeof readSignature>> | 'absent' | undefined> {
  try {
    if (source[0] === '/' && liesOnRemote(source, await mountsOf(limits).all({ mayLag: true })))
      return undefined;
    const volume = await findVolume(source, options, limits);
    return typeof volume === 'object' ? await readSignature(volume, limits) : volume;
  } catch (error) {
    return hasCode(error, 'ENOENT') ? 'absent' : unlessPassing(error);
  }
}

/** The lines that are mounted at or above `path`, nearest first, but for the root's and the line's own. */
export function linesOver(path: string, ownTarget: string, reading: FstabReading): FstabEntry[] {
  const found: FstabEntry[] = [];
  for (let above = path; above[0] === '/' && above !== '/'; above = parentOf(above)) {
    const last = reading.at(above).at(-1);
    if (last && !isWithin(above, ownTarget)) found.push(last);
  }
  return found;
}

export async function liesOnNetworkDisk(
  line: FstabLine,
  live: Mount | undefined,
  limits: CallOptions,
): Promise<boolean> {
  const { source, options = NO_OPTIONS } = line;
  if (!namesVolume(line) || options.words.includes('_netdev')) return false;
  if (live) return (await devicesOf(live, limits)).some(isNetworkDisk);
  if (!source.startsWith('/dev/') && !parseTag(source)) return false;
  const volume = await findVolume(source, options, limits).catch(unlessPassing);
  return typeof volume === 'object' && !!volume.device && isNetworkDisk(volume.device);
}

// A way back to a mount that is about to be removed.
import { call } from '../binding/call.js';
import * as native from '../binding/mount.js';
import { HostStateError, ignoring } from '../errors.js';
import { atPath } from '../fs/at-path.js';
import { type CallOptions, Deadline } from '../limits.js';
import { shownData } from './filesystems/rules.js';
import { mountFlagsOf, superFlagsOf, wordsOfFlags } from './flags.js';
import { makeMount } from './mount.js';
import type { MountEntry } from './mountinfo.js';
import { parseWords } from './options.js';
import { loopImageOf } from './volumes.js';

/** Neither call takes a limit: they matter most once the caller's own time has run out. */
export interface Spare {
  restore(): Promise<void>;
  discard(): Promise<void>;
}

// From its line in mountinfo. The loop device is looked up now, while it still exists.
function describedSpare(entry: MountEntry): Spare {
  const image = loopImageOf(entry.device);
  const words = [
    ...wordsOfFlags(mountFlagsOf(entry) | superFlagsOf(entry)),
    ...shownData(entry),
    ...(image ? [`offset=${image.offset}`, `sizelimit=${image.sizeLimit}`] : []),
  ];
  return {
    async restore(): Promise<void> {
      const { target, fstype, root } = entry;
      if (root !== '/' && fstype !== 'btrfs') {
        throw new HostStateError(
          'ERR_CANNOT_MOUNT',
          'it was a bind, and this kernel keeps no copy of one',
        );
      }
      const source = image?.path ?? entry.source;
      const request = {
        source,
        target,
        fstype,
        options: parseWords(words),
        helpers: false,
        warn: () => {},
      };
      await makeMount(request, new Deadline());
    },
    async discard(): Promise<void> {},
  };
}

/**
 * With `asCopy`, a detached copy, which restores anything exactly. But it keeps the superblock
 * alive, so a new mount of the same filesystem would get the old options.
 */
export async function keepSpare(
  entry: MountEntry,
  asCopy: boolean,
  limits: CallOptions,
): Promise<Spare> {
  const { target, id, parentId } = entry;
  const request = {
    call: native.holdMount,
    doing: 'copying the mount at',
    args: () => ({ mountId: id }),
  };
  const copy = asCopy
    ? await atPath(target, request, limits).catch(ignoring('ENOSYS', 'EPERM', 'EINVAL'))
    : undefined;
  if (!copy) return describedSpare(entry);
  const held = copy.value;
  return {
    restore: () =>
      call(
        native.releaseMount,
        { held, path: target, mountId: parentId },
        { what: `restoring ${target}` },
      ),
    discard: () =>
      call(native.releaseMount, { held }, { what: `releasing the old mount of ${target}` }),
  };
}

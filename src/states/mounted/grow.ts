// `grow`: a filesystem that fills its device, and a loop device that fills its image.

import { racedError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { type Growth, growMount, roomAfterPartition } from '../../block/grow.js';
import { resizeLoop } from '../../block/loop.js';
import { devicesOf, findVolume, kernelNameOf, sizeOfDevice } from '../../block/volumes.js';
import type { StateContext, Step } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { optionsOf, sourceOf, type Wanted } from './wanted.js';

/** The bytes that the declared image has gained since its loop device was given its size. */
async function gainOfImage(wanted: Wanted, entry: Mount, limits: CallOptions): Promise<number> {
  if (!sourceOf(wanted).startsWith('/')) return 0;
  const volume = await findVolume(sourceOf(wanted), optionsOf(wanted), limits);
  const image = typeof volume === 'object' ? volume.image : undefined;
  const file = image && (await inspect(image.path, limits));
  const [device, another] = file?.type === 'file' ? await devicesOf(entry, limits) : [];
  if (!image || file?.type !== 'file' || !device || another) return 0;
  const bytes = Math.min(file.size - image.offset, image.sizeLimit || Number.POSITIVE_INFINITY);
  return Math.max(0, bytes - (bytes % 512) - (sizeOfDevice(device) ?? bytes));
}

/** Undefined if there is nothing to gain. For an image that has grown, `toBytes` is an estimate. */
export async function measureGrowth(
  wanted: Wanted,
  entry: Mount,
  { limits, warn }: StateContext,
): Promise<Growth | undefined> {
  const { fromBytes, toBytes } = await growMount(entry, false, limits);
  for (const device of await devicesOf(entry, limits)) {
    const room = roomAfterPartition(device);
    if (room > 0)
      warn(
        `the partition ${kernelNameOf(device)} is the limit for ${entry.target}, though ${Math.floor(room / 2 ** 20)} MiB of its disk are free after it; grow the partition, as with growpart`,
      );
  }
  const reachable = toBytes + (await gainOfImage(wanted, entry, limits));
  return reachable > fromBytes ? { fromBytes, toBytes: reachable } : undefined;
}

export async function grow(
  wanted: Wanted,
  step: Step & { entry: Mount },
  limits: CallOptions,
): Promise<void> {
  const { entry } = step;
  const path = entry.target;
  // Its loop device may be another mount's by now.
  if ((await mountsOf(limits).one(path))?.key !== entry.key)
    throw racedError(`the mount at ${path} changed before it was grown`, { path });
  if ((await gainOfImage(wanted, entry, limits)) > 0) await resizeLoop(entry.source, limits);
  const { fromBytes, toBytes } = await growMount(entry, true, limits);
  step.changes = [{ field: 'sizeBytes', from: fromBytes, to: toBytes }];
  step.changedNothing = toBytes === fromBytes;
}

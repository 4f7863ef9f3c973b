// What a device holds, for one who is about to format it.

import { SystemError } from '../base/errors.js';
import { readDeadline, text } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { readVolumeContents, type VolumeContents } from '../binding/block.js';
import { inspect } from '../fs/entries.js';
import { atPath } from '../host/at-path.js';
import { attachedLoops, findLoops } from './loop.js';
import { findSwapArea } from './swap.js';
import {
  holdersOfDevice,
  inLaneOf,
  partitionsOf,
  requireVolume,
  sysfs,
  type Volume,
} from './volumes.js';

/** What `identify` found. */
export interface Identification {
  /** `other` is swap, LUKS, LVM, RAID and all else that is not blank. `ambiguous` has several signatures. */
  state: 'blank' | 'filesystem' | 'partitioned' | 'other' | 'ambiguous';
  /** As blkid's `TYPE`: `ext4`, and also `swap`, `crypto_LUKS` or `LVM2_member`. */
  fstype?: string;
  uuid?: string;
  label?: string;
  /** Such as `gpt` or `dos`. */
  partitionTable?: string;
  /** Why it is not `blank` or `filesystem`, where the other fields do not say. */
  reason?:
    | 'unknown-data'
    | 'random-data'
    | 'in-use'
    | 'bad-checksum'
    | 'damaged-gpt'
    | 'internal-volume'
    | 'kernel-partitions'
    | 'several-signatures';
  sizeBytes: number;
}

type Verdict = Pick<Identification, 'state' | 'reason'>;

/** Each reason in words, for a message. */
export const REASONS: Record<NonNullable<Identification['reason']>, string> = {
  'unknown-data': 'it holds data with no known signature',
  'random-data': 'it starts with random bytes, as encrypted data does',
  'in-use': 'it has no signature, and is in use',
  'bad-checksum': 'its signature has a bad checksum',
  'damaged-gpt': 'it holds what is left of a GPT',
  'internal-volume': 'it is an inner part of another device',
  'kernel-partitions': 'the kernel has partitions for it',
  'several-signatures': 'it holds several signatures',
};

// libblkid does not read these, and says that it found nothing.
const PRIVATE_MAPPING = /^(LVM-.*-.|stratis-1-private|CRYPT-SUBDEV)/;

// A loop device does not claim the device that it shows, and nothing claims a file.
async function isInUse({ path, device }: Volume, limits: CallOptions): Promise<boolean> {
  const hasLoop = async (): Promise<boolean> => (await findLoops(path, limits)).length > 0;
  if (device !== undefined) {
    if (holdersOfDevice(device).length > 0) return true;
    return attachedLoops().some(({ file }) => file.includes('/dev/')) && hasLoop();
  }
  const entry = await inspect(path, limits);
  return (entry.type === 'file' && !!(await findSwapArea(entry, limits))) || hasLoop();
}

async function withoutSignature(
  volume: Volume,
  contents: VolumeContents,
  limits: CallOptions,
): Promise<Verdict> {
  const { device } = volume;
  if (device !== undefined && partitionsOf(device).length > 0)
    return { state: 'partitioned', reason: 'kernel-partitions' };
  if (contents.hasGptHeader) return { state: 'other', reason: 'damaged-gpt' };
  if (contents.isClaimed || (await isInUse(volume, limits)))
    return { state: 'other', reason: 'in-use' };
  if (device !== undefined && PRIVATE_MAPPING.test(sysfs(device, 'dm/uuid') ?? ''))
    return { state: 'other', reason: 'internal-volume' };
  if (contents.isErased) return { state: 'blank' };
  return { state: 'other', reason: contents.looksRandom ? 'random-data' : 'unknown-data' };
}

function bySignature({
  TYPE,
  USAGE,
  PTTYPE,
  SBBADCSUM,
  isAmbiguous,
}: VolumeContents): Verdict | undefined {
  if (isAmbiguous) return { state: 'ambiguous', reason: 'several-signatures' };
  if (!TYPE) return PTTYPE ? { state: 'partitioned' } : undefined;
  if (SBBADCSUM) return { state: 'other', reason: 'bad-checksum' };
  if (USAGE !== 'filesystem') return { state: 'other' };
  return { state: PTTYPE ? 'ambiguous' : 'filesystem' };
}

/** `asksClaim` can make another's mkfs fail, so it is only for a caller who may format the device. */
export async function identifyVolume(
  volume: Volume,
  limits: CallOptions,
  asksClaim = false,
): Promise<Identification> {
  const { path, device } = volume;
  const request = {
    call: readVolumeContents,
    doing: 'identifying',
    args: () => ({ asksClaim }),
    ...inLaneOf(device),
  };
  const { value } = await atPath(path, request, limits).catch((error: unknown) => {
    if (!(error instanceof SystemError) || error.mount !== undefined) throw error;
    const cause =
      error.code === 'ELIBACC'
        ? 'libblkid is missing; install it'
        : error.detail || error.description;
    throw error.explain(`can't tell what ${path} holds: ${cause}`);
  });
  const { TYPE, UUID, LABEL, PTTYPE, sizeBytes } = value;
  return {
    ...(bySignature(value) ?? (await withoutSignature(volume, value, limits))),
    ...(TYPE && { fstype: TYPE }),
    ...(UUID && { uuid: UUID }),
    ...(LABEL && { label: LABEL }),
    ...(PTTYPE && { partitionTable: PTTYPE }),
    sizeBytes,
  };
}

/** Why libblkid names no filesystem for it, as in "/dev/sdb is blank". */
export async function describeUnmountable(volume: Volume, limits: CallOptions): Promise<string> {
  const isWhole = !volume.image?.offset && !volume.image?.sizeLimit;
  const found = isWhole ? await identifyVolume(volume, limits).catch(() => undefined) : undefined;
  const { path } = volume;
  if (found?.state === 'blank')
    return `${path} is blank, and so holds no filesystem; make one first`;
  if (found?.state === 'partitioned')
    return `${path} has partitions, and holds no filesystem itself; name one of them`;
  return `${path} holds no filesystem that can be recognised${found?.reason ? `: ${REASONS[found.reason]}` : ''}`;
}

/**
 * Identifies the filesystem or other contents of a block device or an image. It is `blank` only if
 * all that was read is zero or all is 0xFF, and nothing uses it. It rejects if the device can't be
 * read, or libblkid is missing.
 */
export async function identify(device: string, options?: CallOptions): Promise<Identification> {
  const limits = readDeadline(options);
  return identifyVolume(
    await requireVolume(text(device, 'device'), 'identify', limits),
    limits,
    true,
  );
}

// What a device holds, for one who is about to format it.

import { SystemError } from '../base/errors.js';
import { readDeadline, text } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { readVolumeContents } from '../binding/block.js';
import { atPath } from '../host/at-path.js';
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
  /** `other` is swap, LUKS, LVM, RAID and all else that is in use. `ambiguous` has several signatures. */
  state: 'blank' | 'filesystem' | 'partitioned' | 'other' | 'ambiguous';
  /** As blkid's `TYPE`: `ext4`, and also `swap`, `crypto_LUKS` or `LVM2_member`. */
  fstype?: string;
  uuid?: string;
  label?: string;
  /** Such as `gpt` or `dos`. */
  partitionTable?: string;
  /** Why it is not `blank` or `filesystem`, where the other fields do not say. */
  reason?: string;
  sizeBytes: number;
}

type Verdict = Pick<Identification, 'state' | 'reason'>;

// libblkid does not read these, and says that it found nothing.
const PRIVATE_MAPPING = /^(LVM-.*-.|stratis-1-private|CRYPT-SUBDEV)/;

function withoutSignature(device: string | undefined, looksRandom: boolean): Verdict {
  if (device !== undefined) {
    const [holder] = holdersOfDevice(device);
    if (holder) return { state: 'other', reason: `the device ${holder} is built on it` };
    if (partitionsOf(device).length > 0)
      return { state: 'partitioned', reason: 'the kernel has partitions for it' };
    if (PRIVATE_MAPPING.test(sysfs(device, 'dm/uuid') ?? ''))
      return { state: 'other', reason: 'it is an inner part of another device' };
  }
  if (looksRandom)
    return { state: 'other', reason: 'it starts with random bytes, as encrypted data does' };
  return { state: 'blank' };
}

export async function identifyVolume(
  { path, device }: Volume,
  limits: CallOptions,
): Promise<Identification> {
  const request = {
    call: readVolumeContents,
    doing: 'identifying',
    args: () => ({}),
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
  const { TYPE, USAGE, UUID, LABEL, PTTYPE, SBBADCSUM, sizeBytes } = value;
  const judge = (): Verdict => {
    if (value.isAmbiguous) return { state: 'ambiguous', reason: 'it holds several signatures' };
    if (!TYPE && !PTTYPE && value.hasGptHeader)
      return { state: 'other', reason: 'it holds what is left of a GPT' };
    if (!TYPE)
      return PTTYPE ? { state: 'partitioned' } : withoutSignature(device, value.looksRandom);
    if (SBBADCSUM) return { state: 'other', reason: `its ${TYPE} signature has a bad checksum` };
    if (USAGE !== 'filesystem') return { state: 'other' };
    return { state: PTTYPE ? 'ambiguous' : 'filesystem' };
  };
  return {
    ...judge(),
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
  return `${path} holds no filesystem that can be recognised${found?.reason ? `: ${found.reason}` : ''}`;
}

/**
 * Identifies the filesystem or other contents of a block device or an image. It is `blank` only if
 * it could be read and nothing was found. It rejects if the device can't be read, or libblkid is
 * missing.
 */
export async function identify(device: string, options?: CallOptions): Promise<Identification> {
  const limits = readDeadline(options);
  return identifyVolume(await requireVolume(text(device, 'device'), 'identify', limits), limits);
}

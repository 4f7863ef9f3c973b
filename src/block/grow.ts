// Growing a mounted filesystem over its device.

import { predictedError, SystemError } from '../base/errors.js';
import { anyPath, readDeadline } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import type { Growth } from '../binding/block.js';
import * as native from '../binding/block.js';
import { atPath, lookUpMount } from '../host/at-path.js';
import { listKernelDirectory } from '../host/kernel-file.js';
import { laneApart } from '../host/lanes.js';
import { explainNotPermitted, lackingCapabilities } from '../host/privilege.js';
import type { Mount } from '../host/table.js';
import { GROWABLE_TYPES, howToGrow } from '../mount/types/traits.js';
import { deviceNamed, kernelNameOf, sysfs } from './volumes.js';

export type { Growth };

export function canGrow(fstype: string): boolean {
  return howToGrow(fstype) !== undefined;
}

function explainFailure(
  { code, detail, description, path }: SystemError,
  { fstype, target }: Mount,
): string {
  if (code === 'EROFS') return 'it is mounted read-only';
  if (code !== 'EPERM')
    return `${path && path !== target ? `${path}: ` : ''}${detail || description}`;
  const needs = howToGrow(fstype)?.needs;
  if (!needs) return explainNotPermitted();
  const [lacking] = lackingCapabilities([needs]);
  return lacking
    ? `this process lacks ${lacking}`
    : 'the kernel refuses, as it does for a filesystem with errors; read its log';
}

// Alignment and the backup of a GPT leave about 1 MiB each.
const USUAL_SLACK_BYTES = 4 * 2 ** 20;

/** The bytes that a partition could gain: those up to the next one, or to the end of its disk. */
export function roomAfterPartition(device: string): number {
  const start = sysfs(device, 'start');
  if (start === undefined) return 0;
  const end = Number(start) + Number(sysfs(device, 'size'));
  const starts = listKernelDirectory(`/sys/dev/block/${device}/..`)
    .map((name) => Number(sysfs(device, `../${name}/start`)))
    .filter((other) => other >= end);
  const bytes = (Math.min(Number(sysfs(device, '../size')), ...starts) - end) * 512;
  return bytes > USUAL_SLACK_BYTES ? bytes : 0;
}

/** Without `apply`, it only says what the sizes would be. */
export async function growMount(
  entry: Mount,
  apply: boolean,
  limits: CallOptions,
): Promise<Growth> {
  const { target, fstype, key } = entry;
  const cannot = `can't grow the ${fstype} filesystem at ${target}`;
  const method = howToGrow(fstype)?.method;
  if (method === undefined)
    throw predictedError(
      'EINVAL',
      'ioctl',
      target,
      `${cannot}: only ${GROWABLE_TYPES} can be grown while mounted`,
    );
  const name = kernelNameOf(entry.device);
  const device = name === undefined ? entry.source : deviceNamed(name).path;
  const args = { mountId: key, method, device, apply, fstype };
  const request = {
    call: native.growFilesystem,
    doing: apply ? 'growing' : 'measuring',
    args: () => args,
    queue: laneApart,
  };
  try {
    return (await atPath(target, request, limits)).value;
  } catch (error) {
    throw error instanceof SystemError
      ? error.explain(`${cannot}: ${explainFailure(error, entry)}`)
      : error;
  }
}

/** Grows the ext3, ext4, xfs or btrfs that is mounted at `target` until it fills its devices. */
export async function growFilesystem(target: string, options?: CallOptions): Promise<Growth> {
  const limits = readDeadline(options);
  const { path, mount } = await lookUpMount(anyPath(target, 'target', limits), limits, []);
  if (!mount) throw predictedError('EINVAL', 'ioctl', path, `${path} is not a mount point`);
  return growMount(mount, true, limits);
}

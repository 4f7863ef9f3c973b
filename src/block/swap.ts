// Swap areas.

import { ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { nameOf } from '../base/paths.js';
import * as native from '../binding/block.js';
import { type Entry, inspect } from '../fs/entries.js';
import { atPath } from '../host/at-path.js';
import { unescapeField } from '../host/escapes.js';
import { hostOf } from '../host/host.js';
import { readKernelFile } from '../host/kernel-file.js';
import { kernelNameOf } from './volumes.js';

export { monitorSwap } from '../binding/block.js';

export interface SwapArea {
  /** As whoever turned it on saw it. */
  path: string;
  isFile: boolean;
  usedBytes: number;
  /** Negative where the kernel chose it. */
  priority: number;
}

export function listSwapAreas(limits: CallOptions): SwapArea[] {
  const lines = (readKernelFile('/proc/swaps') ?? '').matchAll(
    /^(\/\S*)\s+(\w+)\s+\d+\s+(\d+)\s+(-?\d+)/gm,
  );
  return Array.from(lines, ([, path = '', type, used, priority]) => ({
    path: hostOf(limits).fromKernel(unescapeField(path)),
    isFile: type === 'file',
    usedBytes: Number(used) * 1024,
    priority: Number(priority),
  }));
}

/** The area that this file or device is, if it is in use as one. */
export async function findSwapArea(
  entry: Entry,
  limits: CallOptions,
): Promise<SwapArea | undefined> {
  const { path, identity, blockDevice } = entry;
  for (const area of listSwapAreas(limits)) {
    if (area.isFile === (blockDevice !== undefined)) continue;
    if (area.path === path) return area;
    const other = await inspect(area.path, limits).catch(ignoring('ENOTDIR', 'EACCES'));
    // One that was turned on in another namespace may have a path that means nothing here.
    const isSame =
      other === undefined || other.type === 'absent'
        ? nameOf(area.path) === (blockDevice && kernelNameOf(blockDevice))
        : blockDevice
          ? other.blockDevice === blockDevice
          : other.identity === identity;
    if (isSame) return area;
  }
  return undefined;
}

export type Discard = boolean | 'once' | 'pages';

const [PREFER, DISCARD] = [0x8000, 0x10000];
const DISCARD_POLICIES: Record<string, number> = { once: 0x20000, pages: 0x40000 };

/** swapon(2) with these settings or, without any, swapoff(2). */
export async function switchSwap(
  { path, identity }: Entry,
  on: { priority: number | undefined; discard: Discard | undefined } | undefined,
  mountId: number | undefined,
  limits: CallOptions,
): Promise<void> {
  const priority = on?.priority === undefined ? 0 : PREFER | on.priority;
  const discard = on?.discard ? DISCARD | (DISCARD_POLICIES[`${on.discard}`] ?? 0) : 0;
  const args = { identity, mountId, flags: on && priority | discard };
  const doing = on ? 'turning on swap in' : 'turning off swap in';
  await atPath(
    path,
    { call: native.switchSwap, doing, args: () => args, queue: () => ({ lane: `swap ${path}` }) },
    limits,
  );
}

export async function clearHibernationMark(
  { path, identity }: Entry,
  mountId: number | undefined,
  limits: CallOptions,
): Promise<void> {
  const request = {
    call: native.clearHibernationMark,
    doing: 'clearing the hibernation mark of',
    args: () => ({ identity, mountId }),
    queue: () => ({ lane: `swap ${path}` }),
  };
  await atPath(path, request, limits);
}

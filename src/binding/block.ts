// native/binding/block.cc
import type { NativeCall } from './call.js';
import type { OnMount, PathCall } from './fs.js';
import { addonFunction } from './load.js';
import { holdMonitor, type Started } from './monitor.js';

/** A part of a file. A `sizeLimit` of 0 reaches to its end. */
export interface Image extends OnMount {
  path: string;
  offset: number;
  sizeLimit: number;
}

/** What libblkid found. */
export type Signature = Partial<
  Record<
    | 'TYPE'
    | 'USAGE'
    | 'UUID'
    | 'LABEL'
    | 'SBBADCSUM'
    | 'PTTYPE'
    | 'PART_ENTRY_UUID'
    | 'PART_ENTRY_NAME'
    | 'PART_ENTRY_TYPE',
    string
  >
>;

/** A size before and after. They are equal if there was nothing to do. */
export interface Growth {
  fromBytes: number;
  toBytes: number;
}

/** An fd that JavaScript holds between calls, until `releaseMount`. */
export interface Held {
  readonly held: unique symbol;
}

/** As native/block/devices.h says. */
export const describeDevices: NativeCall<{ all: boolean; details: boolean }, string> = {
  name: 'describeDevices',
  staysOutside: true,
};
export const readSignature: PathCall<Partial<Image>, Signature> = { name: 'readSignature' };
/** `Contents` in native/block/blkid.h. */
export interface VolumeContents extends Signature {
  sizeBytes: number;
  isAmbiguous: boolean;
  isErased: boolean;
  isClaimed: boolean;
  looksRandom: boolean;
  hasGptHeader: boolean;
}
export const readVolumeContents: PathCall<{ asksClaim: boolean }, VolumeContents> = {
  name: 'readVolumeContents',
};

/** Unless it `lasts`, the device clears itself once `held` is released and nothing else uses it. */
export const attachLoop: PathCall<
  Omit<Image, 'path'> & { readOnly: boolean; lasts?: boolean; partitions?: boolean },
  { held: Held; device: string }
> = { name: 'attachLoop' };
export const detachLoop: PathCall<{ file: string; isBound: boolean }> = { name: 'detachLoop' };
export const resizeLoop: PathCall<object, Growth> = { name: 'resizeLoop' };
/** Gives the start that an entry's `identity` has if it is the file of this loop device. */
export const identifyLoopFile: PathCall<object, string> = { name: 'identifyLoopFile' };

/** As native/block/eject.h says. */
export const lockDisk: PathCall<object, Held> = { name: 'lockDisk' };
export const requireUnlockedDisk: PathCall<object> = { name: 'requireUnlockedDisk' };
export const removeDisk: PathCall<{ held: Held }> = { name: 'removeDisk' };

export const growFilesystem: PathCall<
  { mountId: number; method: number; device: string; apply: boolean; fstype: string },
  Growth
> = { name: 'growFilesystem' };

/** Gives its id. */
export const defaultSubvolume: PathCall<{ mountId: number }, string> = { name: 'defaultSubvolume' };

export const clearHibernationMark: PathCall<OnMount & { identity: string }> = {
  name: 'clearHibernationMark',
};

/** swapon(2) with `flags`, and else swapoff(2). */
export const switchSwap: PathCall<OnMount & { identity: string; flags: number | undefined }> = {
  name: 'switchSwap',
};

/** Calls `onChange` after a uevent of a block device that has this `KEY=value`, until it is stopped. */
export function monitorDevices(word: string, onChange: () => void): () => void {
  const start = addonFunction<(word: string, onChange: () => void) => Started>('monitorDevices');
  return holdMonitor(start(word, onChange));
}

/** Calls `onChange` after each swapon and swapoff, until it is stopped. */
export function monitorSwap(onChange: () => void): () => void {
  return holdMonitor(addonFunction<(onChange: () => void) => Started>('monitorSwap')(onChange));
}

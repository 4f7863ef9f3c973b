// Loop devices that last until they are detached.

import { predictedError, SystemError } from '../base/errors.js';
import {
  anyPath,
  boolean,
  callFields,
  type Fields,
  integer,
  optional,
  readDeadline,
  readFields,
  withDefault,
} from '../base/fields.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import { nameOf } from '../base/paths.js';
import type { Growth } from '../binding/block.js';
import * as native from '../binding/block.js';
import { inspect } from '../fs/entries.js';
import { atPath, realPath } from '../host/at-path.js';
import { hostOf } from '../host/host.js';
import { exists, listKernelDirectory, readKernelFile } from '../host/kernel-file.js';
import { laneApart } from '../host/lanes.js';
import { explainNotPermitted } from '../host/privilege.js';
import { deviceNamed, isFileOfLoop } from './volumes.js';

/** The options of `attachLoop`. */
export interface AttachLoopOptions extends CallOptions {
  readOnly?: boolean | undefined;
  /** Where in the file the device starts, in bytes. */
  offset?: number | undefined;
  /** Its size in bytes. By default it reaches to the end of the file. */
  sizeLimit?: number | undefined;
  /** Make a device for each partition in it. */
  partitions?: boolean | undefined;
}

/** The options of `detachLoop`. */
export interface DetachLoopOptions extends CallOptions {
  /** Do nothing unless the device shows this file. Numbers are used again at once. */
  file?: string | undefined;
}

const ATTACH_FIELDS: Fields<
  CallOptions & Record<'readOnly' | 'partitions', boolean> & Record<'offset' | 'sizeLimit', number>
> = {
  readOnly: withDefault(boolean, false),
  offset: withDefault(integer(0), 0),
  sizeLimit: withDefault(integer(0), 0),
  partitions: withDefault(boolean, false),
  ...callFields,
};

function failing(action: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof SystemError) || error.mount !== undefined) throw error;
    const more = error.code === 'EPERM' ? explainNotPermitted() : error.detail;
    const where = error.path && !action.endsWith(error.path) ? `${error.path}: ` : '';
    throw error.explain(`can't ${action}: ${where}${error.description}${more && `; ${more}`}`);
  };
}

/** Attaches `file` to a loop device, or reuses the one that it has, and returns its path. */
export async function attachLoop(file: string, options: AttachLoopOptions = {}): Promise<string> {
  const { readOnly, offset, sizeLimit, partitions } = readFields(options, ATTACH_FIELDS);
  const limits = new Deadline(options);
  const action = `attach a loop device to ${file}`;
  const found = await inspect(anyPath(file, 'file', limits), limits);
  if (found.type !== 'file' && found.type !== 'block device') {
    const [code, cause] =
      found.type === 'absent'
        ? (['ENOENT', 'does not exist'] as const)
        : (['ENOTBLK', `is a ${found.type}`] as const);
    throw predictedError(code, 'open', found.path, `can't ${action}: it ${cause}`);
  }
  const args = { readOnly, offset, sizeLimit, partitions, lasts: true };
  const request = {
    call: native.attachLoop,
    doing: 'attaching a loop device to',
    args: () => args,
    queue: laneApart,
  };
  return (await atPath(found.path, request, limits).catch(failing(action))).value.device;
}

interface AttachedLoop {
  name: string;
  /** As the kernel spells it. */
  file: string;
}

export function attachedLoops(): AttachedLoop[] {
  return listKernelDirectory('/sys/block').flatMap((name) => {
    const path = `/sys/block/${name}/loop/backing_file`;
    // Most are not attached, and a failed read is slow.
    const file = name.startsWith('loop') && exists(path) && readKernelFile(path);
    return file ? { name, file: file.slice(0, -1) } : [];
  });
}

/** Lists the paths of the loop devices that are backed by any part of `file`, or were before it was deleted. */
export async function findLoops(file: string, options?: CallOptions): Promise<string[]> {
  const limits = readDeadline(options);
  const found = await inspect(anyPath(file, 'file', limits), limits);
  const ask = async ({ name, file: spelled }: AttachedLoop): Promise<string[]> => {
    const shown = hostOf(limits).fromKernel(spelled);
    if (found.type === 'absent') return shown === `${found.path} (deleted)` ? [`/dev/${name}`] : [];
    if (found.links <= 1 && nameOf(shown) !== nameOf(found.path)) return [];
    const { path, device } = deviceNamed(name);
    return device && (await isFileOfLoop(device, shown, found, limits)) ? [path] : [];
  };
  return (await Promise.all(attachedLoops().map(ask))).flat();
}

/** `detachLoop`, with no search for the holders of a busy one. */
export async function detachIdleLoop(
  device: string,
  options: DetachLoopOptions,
  isBound: (path: string, limits: CallOptions) => Promise<boolean>,
): Promise<void> {
  const { file } = readFields<DetachLoopOptions>(options, {
    file: optional(anyPath),
    ...callFields,
  });
  const limits = new Deadline(options);
  const path = await realPath(anyPath(device, 'device', limits), limits);
  const found = file === undefined ? undefined : await inspect(file, limits);
  // The number would go to the next image, and the bind would show that.
  const args = { file: found?.path ?? '', isBound: await isBound(path, limits) };
  const request = {
    call: native.detachLoop,
    doing: 'detaching',
    args: () => args,
    queue: laneApart,
  };
  await atPath(path, request, limits).catch(failing(`detach ${device}`));
}

/** Gives a loop device the size that its file has now. */
export async function resizeLoop(device: string, options?: CallOptions): Promise<Growth> {
  const limits = readDeadline(options);
  const request = {
    call: native.resizeLoop,
    doing: 'resizing',
    args: () => ({}),
    queue: laneApart,
  };
  const path = anyPath(device, 'device', limits);
  return (await atPath(path, request, limits).catch(failing(`resize ${device}`))).value;
}

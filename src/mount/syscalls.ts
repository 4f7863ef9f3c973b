// One function for each use of mount(2), placed in the right lane and with its failure explained.

import { ignoring } from '../base/errors.js';
import type { CallOptions } from '../base/limits.js';
import { call } from '../binding/call.js';
import * as native from '../binding/mount.js';
import type { Volume } from '../block/volumes.js';
import { atPath, type PathRequest } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import { laneApart } from '../host/lanes.js';
import type { Propagation } from '../host/mountinfo.js';
import type { Mount } from '../host/table.js';
import { diagnose } from './diagnose.js';
import { attributesOf, wordsOfFlags } from './flags.js';
import { checkDataLength, needsFsconfig, toParameters } from './options.js';
import { redactSource, redactWords } from './secrets.js';
import type { MountPoint } from './types/filesystem.js';
import { logsNothing } from './types/traits.js';
import { MS, PROPAGATION_FLAGS } from './words.js';

export interface KernelMount extends MountPoint {
  source: string;
  fstype: string;
  flags: number;
  data: readonly string[];
  volume?: Volume | undefined;
  /** Mounts that wait for one server can name it here, and then share one stuck thread. */
  lane?: string;
}

// The mount that is to be replaced may be what makes its source busy, so that proves nothing.
async function tryMount(
  request: KernelMount,
  args: native.NewMount,
  limits: CallOptions,
): Promise<string> {
  const { target, lane = `trying ${target}` } = request;
  const words = toParameters(request.data);
  const placement = { what: `trying a new mount for ${target}`, lane };
  await call(native.tryFilesystem, { ...args, words, path: target }, placement, limits).catch(
    ignoring('EBUSY'),
  );
  return target;
}

/** Makes a new mount and gives its real path. A failure is not yet explained: see `diagnose`. */
export async function callMount(request: KernelMount, limits: CallOptions): Promise<string> {
  const { source, fstype, flags, mountId, volume, lane } = request;
  const isByWords = needsFsconfig(request.data);
  const data = isByWords ? '' : checkDataLength(request.data.join(','));
  const image = volume?.image && { ...volume.image, mountId: request.sourceMountId };
  const args = { source, fstype, flags, data, mountId, image, logsNothing: logsNothing(fstype) };
  if (request.isTrial) return tryMount(request, args, limits);
  const { target } = request;
  const [doing, queue] = ['mounting', lane ? () => ({ lane }) : laneApart];
  if (!isByWords)
    return (
      await atPath(target, { call: native.mountFilesystem, doing, queue, args: () => args }, limits)
    ).path;
  const all = { ...args, words: toParameters(request.data), attributes: attributesOf(flags) };
  return (
    await atPath(target, { call: native.mountByWords, doing, queue, args: () => all }, limits)
  ).path;
}

export function diagnoseMount(
  error: unknown,
  request: KernelMount,
  limits: CallOptions,
): Promise<unknown> {
  const action = `mount ${redactSource(request.source)} on ${request.target}`;
  return diagnose(error, { ...request, action }, limits);
}

async function alter<Args>(
  { target, key, fstype }: Mount,
  change: {
    call: PathRequest<Args & { mountId: number }, void>['call'];
    args: Args;
    action: string;
  },
  limits: CallOptions,
  data: readonly string[] = [],
): Promise<void> {
  const { action } = change;
  try {
    await atPath(
      target,
      { call: change.call, doing: 'remounting', args: () => ({ ...change.args, mountId: key }) },
      limits,
    );
  } catch (error) {
    throw await diagnose(error, { action, target, fstype, data }, limits);
  } finally {
    mountsOf(limits).forget();
  }
}

/** Replaces the per-mount flags of this one mount. */
export function setMountFlags(entry: Mount, flags: number, limits: CallOptions): Promise<void> {
  const action = `make ${entry.target} ${wordsOfFlags(flags).join(',')}`;
  const args = { flags: MS.REMOUNT | MS.BIND | flags };
  return alter(entry, { call: native.changeMount, args, action }, limits);
}

/** Changes the superblock, and so all its mounts. `flags` also replaces this mount's own. */
export function remountSuperblock(
  entry: Mount,
  flags: number,
  data: readonly string[],
  limits: CallOptions,
): Promise<void> {
  const action = `remount ${entry.target} with ${[...wordsOfFlags(flags), ...redactWords(data)].join(',')}`;
  const args = { flags, data: data.length > 0 ? checkDataLength(data.join(',')) : undefined };
  return alter(entry, { call: native.remountSuperblock, args, action }, limits, data);
}

export function setPropagation(
  entry: Mount,
  { type, recursive }: { type: Propagation; recursive: boolean },
  limits: CallOptions,
): Promise<void> {
  const args = { flags: PROPAGATION_FLAGS[type] | (recursive ? MS.REC : 0) };
  return alter(
    entry,
    { call: native.changeMount, args, action: `make ${entry.target} ${type}` },
    limits,
  );
}

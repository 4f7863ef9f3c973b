// One function for each use of mount(2), placed in the right lane and with its failure explained.
import * as native from '../binding/mount.js';
import { atPath, type PathRequest } from '../fs/at-path.js';
import type { CallOptions } from '../limits.js';
import { diagnose } from './diagnose.js';
import { wordsOfFlags } from './flags.js';
import { laneOf, remoteBehind } from './lanes.js';
import type { MountEntry, Propagation } from './mountinfo.js';
import { checkDataLength } from './options.js';
import { redactSource, redactWords } from './secrets.js';
import { forgetMountTable, recentMountTable } from './table.js';
import type { Volume } from './volumes.js';
import { MS, PROPAGATION_FLAGS } from './words.js';

/** Where a new mount goes. With `mountId`, only if the path still lies on that mount. */
export interface MountPoint {
  target: string;
  mountId?: number | undefined;
}

/** A mount that is slow to come must not hold up the filesystem it lands on. */
export const queueForNewMount: PathRequest<object, void>['queue'] = (path, mount) => {
  const table = recentMountTable();
  return { lane: mount && remoteBehind(mount, table) ? laneOf(mount, table) : path };
};

export interface KernelMount extends MountPoint {
  source: string;
  fstype: string;
  flags: number;
  data: readonly string[];
  volume?: Volume | undefined;
  /** Mounts that wait for one server can name it here, and then share one stuck thread. */
  lane?: string;
}

/** Makes a new mount and gives its real path. A failure is not yet explained: see `diagnose`. */
export async function callMount(request: KernelMount, limits: CallOptions): Promise<string> {
  const { source, fstype, flags, mountId, volume, lane } = request;
  const data = checkDataLength(request.data.join(','));
  const { path } = await atPath(
    request.target,
    {
      call: native.mountFilesystem,
      doing: 'mounting',
      args: () => ({ source, fstype, flags, data, mountId, image: volume?.image }),
      queue: lane ? () => ({ lane }) : queueForNewMount,
    },
    limits,
  );
  return path;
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
  { target, id, fstype }: MountEntry,
  change: {
    call: PathRequest<Args & { mountId: number }, void>['call'];
    args: Args;
    action: string;
  },
  limits: CallOptions,
  data: readonly string[] = [],
): Promise<void> {
  const { call, action } = change;
  try {
    await atPath(
      target,
      { call, doing: 'remounting', args: () => ({ ...change.args, mountId: id }) },
      limits,
    );
  } catch (error) {
    throw await diagnose(error, { action, target, fstype, data }, limits);
  } finally {
    forgetMountTable();
  }
}

/** Replaces the per-mount flags of this one mount. */
export function setMountFlags(
  entry: MountEntry,
  flags: number,
  limits: CallOptions,
): Promise<void> {
  const action = `make ${entry.target} ${wordsOfFlags(flags).join(',')}`;
  const args = { flags: MS.REMOUNT | MS.BIND | flags };
  return alter(entry, { call: native.changeMount, args, action }, limits);
}

/** Changes the superblock, and so all its mounts. `flags` also replaces this mount's own. */
export function remountSuperblock(
  entry: MountEntry,
  flags: number,
  data: readonly string[],
  limits: CallOptions,
): Promise<void> {
  const action = `remount ${entry.target} with ${[...wordsOfFlags(flags), ...redactWords(data)].join(',')}`;
  const args = { flags, data: data.length > 0 ? checkDataLength(data.join(',')) : undefined };
  return alter(entry, { call: native.remountSuperblock, args, action }, limits, data);
}

export function setPropagation(
  entry: MountEntry,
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

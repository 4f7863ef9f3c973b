// Who keeps a block device busy.

import { type Holder, hasCode, SystemError } from '../base/errors.js';
import { anyPath } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { type DetachLoopOptions, detachIdleLoop } from '../block/loop.js';
import { findSwapArea } from '../block/swap.js';
import {
  deviceNamed,
  hasSuperblock,
  holdersOfDevice,
  kernelNameOf,
  mountsOfVolume,
  partitionsOf,
  poolMembers,
  sysfs,
  type Volume,
} from '../block/volumes.js';
import { inspect } from '../fs/entries.js';
import { escapeField } from '../host/escapes.js';
import { mountsOf } from '../host/host.js';
import { listKernelDirectory } from '../host/kernel-file.js';
import { findForeignMounts, mountHolder } from './foreign.js';
import {
  findUsers,
  type Holders,
  kernelHolders,
  toHolders,
  whole,
  withHolders,
} from './holders.js';
import { placeIn } from './identity.js';

async function builtOn({ path, device = '' }: Volume, limits: CallOptions): Promise<Holder[]> {
  const node = await inspect(path, limits);
  const swap = node.type === 'block device' && (await findSwapArea(node, limits));
  return [
    ...holdersOfDevice(device).map(
      (name): Holder => ({ kind: 'loop', path, device: deviceNamed(name).path }),
    ),
    ...(swap ? [{ kind: 'swap', path } as const] : []),
  ];
}

/** The binds of a node, as a raw volume has. The kernel does not count them as users. */
async function bindsOfNode(path: string, limits: CallOptions): Promise<Holder[]> {
  const table = await mountsOf(limits).all();
  const dev = table.containing(path);
  const binds = dev
    ? table.onDevice(dev.device).filter(({ root }) => root === placeIn(dev, path))
    : [];
  return binds.flatMap((one) => (one.target === path ? [] : mountHolder(one, limits)));
}

/** The users of a device and its partitions, in every namespace. `path` is a node for it. */
export async function holdersOfNode(path: string, limits: CallOptions): Promise<Holders> {
  const node = await inspect(path, limits);
  const device = (node.type === 'block device' && node.blockDevice) || '';
  const volumes = [{ path: node.path, device }, ...partitionsOf(device)];
  const devices = volumes.flatMap((one) => one.device ?? []);
  // btrfs and FUSE show a made-up number, and are known by their source.
  const names = devices
    .flatMap((one) => kernelNameOf(one) ?? [])
    .flatMap((name) => poolMembers(name) ?? name);
  const sources = names.flatMap((name) => namesOfDevice(name));
  const [own, foreign] = await Promise.all([
    Promise.all(volumes.map((one) => mountsOfVolume(one, limits))).then((all) => all.flat()),
    findForeignMounts({ devices, sources }, limits),
  ]);
  const { table } = mountsOf(limits);
  const isHeld = (held: string): boolean =>
    volumes.some((one) => one.path === held) ||
    own.some(({ id }) => id === table.containing(held)?.id);
  const parts = [...own, ...foreign].map(whole);
  const { holders, used, complete } = await findUsers({ parts, isHeld, devices }, path, limits);
  const mounts = [...own, ...foreign.filter(({ id }) => !used.has(id))].map((one) =>
    mountHolder(one, limits),
  );
  const stacked = (await Promise.all(volumes.map((one) => builtOn(one, limits)))).flat();
  // A namespace that has no process, or a lazy unmount, keeps a filesystem where none can be listed.
  const drivers = mounts.length === 0 ? listKernelDirectory('/sys/fs') : [];
  const isUnlisted = drivers.some((fstype) => names.some((name) => hasSuperblock(name, fstype)));
  return toHolders(
    [
      ...holders,
      ...mounts,
      ...(await bindsOfNode(node.path, limits)),
      ...stacked,
      ...(await kernelHolders(isHeld, limits)),
    ],
    complete && !isUnlisted,
  );
}

function namesOfDevice(name: string): string[] {
  const { path, device = '' } = deviceNamed(name);
  const mapped = sysfs(device, 'dm/name');
  return (mapped ? [path, `/dev/mapper/${mapped}`] : [path]).map(escapeField);
}

/**
 * Detaches a loop device. One that is not attached is left so. One that is mounted, bound or open rejects
 * with EBUSY and its holders, and stays.
 */
export async function detachLoop(device: string, options: DetachLoopOptions = {}): Promise<void> {
  try {
    await detachIdleLoop(
      device,
      options,
      async (path, limits) => (await bindsOfNode(path, limits)).length > 0,
    );
  } catch (error) {
    if (!(error instanceof SystemError) || !hasCode(error, 'EBUSY')) throw error;
    const path = anyPath(device, 'device', options);
    throw await withHolders(
      error,
      path,
      `can't detach ${device}: it is busy`,
      options,
      holdersOfNode,
    );
  }
}

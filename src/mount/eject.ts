// Making a disk safe to pull: all of it, or nothing.

import { readlinkSync } from 'node:fs';
import {
  explained,
  type Holder,
  HostStateError,
  hasCode,
  ignoring,
  predictedError,
  SystemError,
} from '../base/errors.js';
import { readDeadline, text } from '../base/fields.js';
import { type CallOptions, Deadline, pause } from '../base/limits.js';
import { retry } from '../base/retry.js';
import * as native from '../binding/block.js';
import { call } from '../binding/call.js';
import { releaseMount } from '../binding/mount.js';
import { diskNameOf, readListing } from '../block/listing.js';
import {
  deviceNamed,
  inLaneOf,
  kernelNameOf,
  requireVolume,
  sizeOfDevice,
  sysfs,
} from '../block/volumes.js';
import { atPath } from '../host/at-path.js';
import { mountsOf } from '../host/host.js';
import { exists } from '../host/kernel-file.js';
import type { Mount } from '../host/table.js';
import { holdersOfNode } from './device-holders.js';
import { mountsOfDisk } from './device-mounts.js';
import { findCopies, mountHolder } from './foreign.js';
import { describeHolders, withHolders } from './holders.js';
import { MountRollback } from './rollback.js';
import { isFuse } from './types/fuse/rules.js';
import { refuseRoot, unmountEntry } from './unmount.js';
import { mergeIntoUtab, utabLineOf } from './utab.js';

interface Disk {
  path: string;
  device: string;
}

// udev, and whoever lists devices, opens a disk for a moment.
const BUSY_RETRIES_MS = [5, 50, 250];
const POLL_MS = 10;

async function findDisk(name: string, limits: Deadline): Promise<Disk> {
  const volume = await requireVolume(name, 'eject', limits).catch(ignoring('ENOTBLK'));
  if (!volume?.device) {
    const message = `can't eject ${name}: give a block device or a tag, such as the source of its mount`;
    throw predictedError('ENOTBLK', 'open', name, message);
  }
  const { path, device: own } = volume;
  const listing = await readListing({ all: true, details: false }, limits);
  const attributes = listing.get(kernelNameOf(own) ?? '');
  const whole = attributes && diskNameOf(attributes);
  const disk = whole ? (deviceNamed(whole) as Disk) : { path, device: own };
  const folder = `/sys/dev/block/${disk.device}`;
  if (exists(`${folder}/device/delete`) || exists(`${folder}/loop`)) return disk;
  const message = `can't eject ${disk.path}: only a USB, SATA or SCSI disk or an attached loop device can be removed; unmount it instead`;
  throw predictedError('EINVAL', 'open', disk.path, message);
}

/** What uses the disk, other than its mounts here and the copies that go with those. */
async function findObstacles(
  { path }: Disk,
  mounts: Mount[],
  limits: Deadline,
): Promise<{ holders: Holder[]; complete: boolean }> {
  const { table } = mountsOf(limits);
  const ids = new Set(mounts.map(({ id }) => id));
  const above = mounts.flatMap((one) => table.childrenOf(one)).filter(({ id }) => !ids.has(id));
  const copies = await Promise.all(mounts.map((one) => findCopies(one, limits)));
  const keyOf = ({ namespace, path }: Holder): string => `${namespace} ${path}`;
  const going = new Set(
    [...mounts, ...copies.flatMap((some) => some ?? [])].map((one) =>
      keyOf(mountHolder(one, limits)),
    ),
  );
  const found = await holdersOfNode(path, limits);
  // The daemon of a filesystem holds its device, and lets go when it is unmounted.
  const served = mounts.filter(({ fstype }) => isFuse(fstype)).map(({ source }) => source);
  // Our own lock is an open file too, and /proc may know us by another pid.
  const ownPid = Number(readlinkSync('/proc/self'));
  const stays = (holder: Holder): boolean =>
    holder.kind === 'submount'
      ? !going.has(keyOf(holder))
      : !(holder.path === path && holder.pid === ownPid) && !served.includes(holder.path);
  return {
    holders: [...found.filter(stays), ...above.map((one) => mountHolder(one, limits))],
    complete: found.complete,
  };
}

async function refuseBusy(disk: Disk, mounts: Mount[], limits: Deadline): Promise<void> {
  const { holders, complete } = await findObstacles(disk, mounts, limits);
  if (holders.length === 0) return;
  const message = `can't eject ${disk.path}: it is busy. ${describeHolders(holders, complete)}`;
  throw predictedError('EBUSY', 'umount2', disk.path, message, {
    holders,
    holdersComplete: complete,
  });
}

function whileBriefly<T>(limits: Deadline, work: () => Promise<T>): Promise<T> {
  const delayMs = (error: unknown, tries: number): number | undefined =>
    hasCode(error, 'EBUSY') ? BUSY_RETRIES_MS[tries - 1] : undefined;
  return retry({ delayMs, signal: limits.signal }, work);
}

function lock({ path, device }: Disk, limits: Deadline): Promise<{ value: native.Held }> {
  const request = {
    call: native.lockDisk,
    doing: 'locking',
    args: () => ({}),
    ...inLaneOf(device),
  };
  const delayMs = (error: unknown): number | undefined => {
    if (!(error instanceof SystemError) || error.code !== 'EAGAIN') return undefined;
    if (limits.timeoutMs > POLL_MS * 10) return POLL_MS;
    throw error.explain(`can't eject ${path}: another program keeps it locked`);
  };
  return retry({ delayMs, signal: limits.signal }, () => atPath(path, request, limits));
}

async function remove(disk: Disk, held: native.Held, limits: Deadline): Promise<void> {
  const { path, device } = disk;
  const request = {
    call: native.removeDisk,
    doing: 'removing',
    args: () => ({ held }),
    ...inLaneOf(device),
  };
  await whileBriefly(limits, () => atPath(path, request, limits)).catch(async (error: unknown) => {
    if (!(error instanceof SystemError)) throw error;
    if (error.code !== 'EBUSY') throw error.explain(`can't eject ${path}: ${error.message}`);
    throw await withHolders(error, path, `can't eject ${path}: it is busy`, limits, holdersOfNode);
  });
}

async function unmountAndRemove(disk: Disk, held: native.Held, limits: Deadline): Promise<void> {
  const mounts = await mountsOfDisk(disk, limits);
  for (const { target } of mounts) refuseRoot(target);
  await whileBriefly(limits, () => refuseBusy(disk, mounts, limits));
  const tracker = mountsOf(limits);
  const tops = mounts
    .filter(({ parentId }) => !mounts.some(({ id }) => id === parentId))
    .sort((a, b) => b.target.length - a.target.length);
  const utab = await Promise.all(mounts.map((one) => utabLineOf(one, limits)));
  const rollbacks: MountRollback[] = [];
  try {
    for (const top of tops) {
      // Propagation may have taken it along.
      if (!(await tracker.all()).has(top)) continue;
      // A copy keeps the filesystem from being written out, so it is made only where nothing else restores.
      const rollback = new MountRollback(top, top.root !== '/' || isFuse(top.fstype), limits);
      rollbacks.unshift(rollback);
      await unmountEntry(top, { recursive: true }, limits, (member) => rollback.save(member));
    }
    for (const rollback of rollbacks) await rollback.discard();
    await remove(disk, held, limits);
  } catch (error) {
    const faults: string[] = [];
    for (const rollback of rollbacks)
      faults.push(...(await rollback.restore({ overOthers: false })));
    const afresh = new Deadline({}, limits);
    for (const [at, { target }] of mounts.entries()) {
      const back = (await tracker.all()).at(target);
      if (back) await mergeIntoUtab(back, utab[at]?.words ?? [], (one) => faults.push(one), afresh);
    }
    const outcome = faults.join('; ') || 'Its mounts are as they were';
    throw explained(error, (message) => `${message}. ${outcome}`);
  }
}

/**
 * Unmounts a disk and all its partitions, writes out its caches, and removes it from the system, so
 * that it can be pulled. A partition stands for its disk. If anything uses it, it rejects with EBUSY
 * and the holders, and all stays mounted.
 */
export async function eject(device: string, options?: CallOptions): Promise<void> {
  const limits = readDeadline(options);
  const disk = await findDisk(text(device, 'device'), limits);
  const attachment = (): string =>
    `${sysfs(disk.device, 'diskseq')} ${sysfs(disk.device, 'loop/backing_file')}`;
  const before = attachment();
  // No keeper mounts a disk that is locked.
  const { value: held } = await lock(disk, limits);
  try {
    await unmountAndRemove(disk, held, limits);
  } finally {
    const placement = { what: `closing ${disk.path}`, lane: `block ${disk.device}` };
    await call(releaseMount, { held }, placement, new Deadline({}, limits)).catch(() => {});
  }
  // A loop device goes when the last program has closed it.
  while (sizeOfDevice(disk.device) && attachment() === before) {
    if (limits.timeoutMs === 0 || limits.signal?.aborted) {
      const message = `${disk.path} is unmounted and written out, and goes once no program has it open`;
      throw new HostStateError(limits.signal?.aborted ? 'ERR_ABORTED' : 'ERR_TIMEOUT', message);
    }
    await pause(POLL_MS, limits.signal);
  }
}

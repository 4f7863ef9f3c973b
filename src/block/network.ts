// Block devices that are reached over the network.
import { realpathSync } from 'node:fs';
import { throwIfUnknown } from '../base/errors.js';
import { listKernelDirectory, readKernelFile } from '../host/kernel-file.js';

// iSCSI, NVMe over Fabrics, FCoE, and the drivers that have no other kind of disk.
const BY_NETWORK = /\/((session|nbd|rbd|drbd|ctlr_)\d+|nvme-fabrics|etherd![^/]+)(\/|$)/;

function needsNetwork(link: string): boolean {
  let directory: string;
  try {
    directory = realpathSync.native(link);
  } catch (error) {
    throwIfUnknown(error);
    return false;
  }
  if (BY_NETWORK.test(directory)) return true;
  const disk = readKernelFile(`${directory}/partition`) ? `${directory}/..` : directory;
  const within = (folder: string): string[] =>
    listKernelDirectory(`${disk}/${folder}`).map((name) => `${disk}/${folder}/${name}`);
  // What device mapper and md build on, and the paths to an NVMe namespace.
  const controllers = within('device').filter((path) => /\/nvme\d+$/.test(path));
  return [...within('slaves'), ...controllers].some(needsNetwork);
}

/** Whether the device with this `major:minor`, or one that it is built on, needs the network. */
export function isNetworkDisk(device: string): boolean {
  return needsNetwork(`/sys/dev/block/${device}`);
}

// What lsblk and blkid say of a device, in hoststate's terms.
import { execFileSync, spawnSync } from 'node:child_process';

const COLUMNS = 'NAME,KNAME,PATH,MAJ:MIN,TYPE,SIZE,RO,RM';

/** These devices and all that is built on them; without any, every device. */
export function askLsblk(...paths) {
  const text = execFileSync('lsblk', ['-Jlb', '-o', COLUMNS, ...paths], { encoding: 'utf8' });
  return JSON.parse(text).blockdevices.map((one) => ({
    name: one.name,
    kernelName: one.kname,
    path: one.path,
    device: one['maj:min'],
    type: one.type,
    sizeBytes: one.size,
    readOnly: one.ro,
    removable: one.rm,
  }));
}

export function askBlkid(path) {
  const { stdout } = spawnSync('blkid', ['-p', '-o', 'export', path], { encoding: 'utf8' });
  const value = (key) => new RegExp(`^${key}=(.*)`, 'm').exec(stdout)?.[1].replace(/\\(.)/g, '$1');
  return {
    fstype: value('TYPE'),
    uuid: value('UUID'),
    label: value('LABEL'),
    partitionTable: value('PTTYPE'),
  };
}

/** A device of `listDevices({ details })`, as `askLsblkForDetails` has it. */
export function detailsOf(device) {
  const { path, rotational, hotplug, vendor, partition, filesystem, mounts } = device;
  return {
    path,
    rotational,
    hotplug,
    vendor,
    partition: [partition?.type, partition?.label, partition?.uuid],
    filesystem: [filesystem?.type, filesystem?.label, filesystem?.uuid],
    targets: mounts.map(({ target }) => target).sort(),
    totalBytes: mounts[0]?.usage.totalBytes,
  };
}

export function askLsblkForDetails(...paths) {
  const text = execFileSync('lsblk', ['-JlbO', ...paths], { encoding: 'utf8' });
  const withoutNull = (list) => list.map((value) => value ?? undefined);
  return JSON.parse(text).blockdevices.map((one) => ({
    path: one.path,
    rotational: one.rota,
    hotplug: one.hotplug,
    vendor: one.vendor?.trim(),
    partition: withoutNull([one.parttype, one.partlabel, one.partuuid]),
    filesystem: withoutNull([one.fstype, one.label, one.uuid]),
    targets: one.mountpoints.filter(Boolean).sort(),
    totalBytes: one.fssize === null ? undefined : Number(one.fssize),
  }));
}

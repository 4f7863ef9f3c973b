// A USB disk that can be pulled: the guest is the gadget too, on a controller that loops back.
import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { sh, until } from './nfs-bed.js';

const GADGET = '/sys/kernel/config/usb_gadget/disk';
export const SERIAL = 'HS0123456789';
export const top = mkdtempSync('/var/tmp/usb-');

const MKFS = {
  ext4: 'mkfs.ext4 -q -L',
  xfs: 'mkfs.xfs -q -L',
  btrfs: 'mkfs.btrfs -q -L',
  vfat: 'mkfs.vfat -n',
  exfat: 'mkfs.exfat -L',
};
export const TYPES = Object.keys(MKFS);

if (!existsSync(GADGET)) {
  sh(
    `modprobe usb-storage delay_use=0
     modprobe -a sd_mod dummy_hcd libcomposite usb_f_mass_storage
     mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
     mkdir "$1"; cd "$1"
     mkdir strings/0x409 configs/c.1 functions/mass_storage.0
     echo 0x1d6b >idVendor; echo 0x0104 >idProduct; echo "$2" >strings/0x409/serialnumber
     ln -s functions/mass_storage.0 configs/c.1/`,
    GADGET,
    SERIAL,
  );
}

/** An image with a partition for each label, or with `whole` one filesystem and no table. */
export function makeImage(fstype, labels, { whole = false } = {}) {
  const image = `${mkdtempSync(`${top}/image-`)}/disk`;
  const size = { xfs: 300, btrfs: 114 }[fstype] ?? 16;
  if (whole) {
    sh(`truncate -s ${size}M "$1"; ${MKFS[fstype]} "$2" "$1"`, image, labels[0]);
    return image;
  }
  const table = labels.map((_, at) => `size=${size}MiB,name=part${at}\n`).join('');
  sh(
    'truncate -s "$2"M "$1"; printf %s "$3" | sfdisk -q --no-tell-kernel -X gpt "$1"',
    ...[image, size * labels.length + 2, table],
  );
  for (const [at, label] of labels.entries()) {
    sh(
      `truncate -s ${size}M "$1.part"; ${MKFS[fstype]} "$2" "$1.part"
       dd if="$1.part" of="$1" bs=1M seek="$3" conv=notrunc,sparse; rm "$1.part"`,
      ...[image, label, 1 + at * size],
    );
  }
  return image;
}

export const usbDisks = () => readdirSync('/sys/block').filter((name) => name.startsWith('sd'));

/** Gives the path of the disk, once the kernel has read its partitions. */
export async function plug(image, partitions = 0) {
  writeFileSync(`${GADGET}/functions/mass_storage.0/lun.0/file`, image);
  writeFileSync(`${GADGET}/UDC`, 'dummy_udc.0');
  await until(() => existsSync(`/dev/${usbDisks()[0]}${partitions || ''}`), 'the disk');
  return `/dev/${usbDisks()[0]}`;
}

export async function pull() {
  if (readFileSync(`${GADGET}/UDC`, 'utf8').trim()) writeFileSync(`${GADGET}/UDC`, '\n');
  await until(() => !existsSync('/sys/bus/usb/devices/1-1'), 'the disk to go');
}

/** The options of each mount at `target`. */
export function mountsAt(target) {
  const lines = readFileSync('/proc/self/mounts', 'utf8').split('\n');
  return lines.map((line) => line.split(' ')).flatMap((one) => (one[1] === target ? one[3] : []));
}

/** A disk that nobody should touch. `reads()` counts its reads since udev was done with it. */
export function bystander() {
  const image = makeImage('ext4', ['bystander'], { whole: true });
  const device = sh('losetup -f --show "$1"; udevadm settle', image).trim();
  const count = () =>
    Number.parseInt(readFileSync(`/sys/block/${device.slice(5)}/stat`, 'utf8'), 10);
  const before = count();
  return { reads: () => count() - before, detach: () => sh('losetup -d "$1"', device) };
}

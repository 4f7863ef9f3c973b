import type { MountEntry } from '../host/mountinfo.js';
import { holdsFilesInMemory, isSystemType } from './types/traits.js';

const MADE_AT_BOOT =
  /^\/((proc|sys)(\/.*)?|dev(\/(pts|shm|mqueue|hugepages))?|run(\/(lock|shm))?)?$/s;

/** Whether the kernel, the initramfs or init mounts this place before fstab is read. */
export function isMountedByBoot(target: string): boolean {
  return MADE_AT_BOOT.test(target);
}

// What init, logind and the managers of containers and packages mount and unmount as they go.
const OWN_PLACES = [
  /^\/run\/(user|credentials|systemd|netns|snapd|docker|containerd|containers|crio|k3s|lxc|lxcfs|libvirt|initramfs|live|ostree|host|keys|wrappers|qemu)(\/|$)/,
  /^\/(snap|var\/snap|var\/lib\/(snapd|docker|containerd|containers|kubelet|rancher|lxd|incus))\/./s,
  /^\/dev(\/|$)/,
];

/** Whether the system makes this mount by itself, so that nobody would declare it. */
export function isSystemsOwn({ target, fstype, superOptions }: MountEntry): boolean {
  if (isMountedByBoot(target) || isSystemType(fstype)) return true;
  if (target === '/tmp' && holdsFilesInMemory(fstype)) return true;
  // A user's own FUSE mount ends with that user's session.
  const isUsers = superOptions.some((word) => /^user_id=[^0]/.test(word));
  return isUsers || OWN_PLACES.some((place) => place.test(target));
}

import { mountHostPart } from '../binding/mount-host.js';
import { readKernelFile } from './kernel-file.js';

/** In this process's own user namespace. */
export function hasSysAdmin(): boolean {
  return mountHostPart().hasSysAdmin();
}

const CAPABILITY_BITS = {
  CAP_SYS_CHROOT: 18,
  CAP_SYS_PTRACE: 19,
  CAP_SYS_ADMIN: 21,
  CAP_SYS_RESOURCE: 24,
};

export function lackingCapabilities(names: readonly (keyof typeof CAPABILITY_BITS)[]): string[] {
  const digits = /^CapEff:\s*\w*(\w{8})$/m.exec(readKernelFile('/proc/self/status') ?? '')?.[1];
  return names.filter(
    (name) => digits && !(Number.parseInt(digits, 16) & (1 << CAPABILITY_BITS[name])),
  );
}

// A process with several threads can't change its user namespace.
let isNested: boolean | undefined;

export function inUserNamespace(): boolean {
  isNested ??= !/^\s*0\s+0\s+4294967295\s*$/.test(
    readKernelFile('/proc/self/uid_map') ?? '0 0 4294967295',
  );
  return isNested;
}

/** Whether this process's user namespace has that id. chown refuses any other with EINVAL. */
export function isMapped(kind: 'uid' | 'gid', id: number): boolean {
  const map = inUserNamespace() ? readKernelFile(`/proc/self/${kind}_map`) : undefined;
  if (map === undefined) return true;
  const ranges = [...map.matchAll(/(\d+) +\d+ +(\d+)/g)];
  return ranges.some(
    ([, first, count]) => id >= Number(first) && id - Number(first) < Number(count),
  );
}

/** Why this process can mount nothing at all, and what to do, if that is so. */
export function missingPrivilege(): string | undefined {
  if (!hasSysAdmin()) return 'this process lacks CAP_SYS_ADMIN; run it as root';
  if (!inUserNamespace() || !mountHostPart().isInForeignMountNamespace()) return undefined;
  return (
    'this process has CAP_SYS_ADMIN only in a user namespace that does not own its mounts; ' +
    'give it a mount namespace too, as `unshare -Urm` does'
  );
}

/** The likely cause of an EPERM from mount(2) or umount2(2), and what to do. */
export function explainNotPermitted(): string {
  return (
    missingPrivilege() ??
    (inUserNamespace()
      ? 'CAP_SYS_ADMIN in a user namespace is not enough to mount most filesystems, or to lift a flag that was inherited'
      : 'this process has CAP_SYS_ADMIN, so a seccomp filter, a security module or a server refused it')
  );
}

import { readKernelFile } from '../fs/kernel-file.js';

const CAP_SYS_ADMIN = 21n;

/** In this process's own user namespace. */
export function hasSysAdmin(): boolean {
  const effective = /^CapEff:\s*([\da-f]+)/m.exec(readKernelFile('/proc/self/status') ?? '')?.[1];
  return ((BigInt(`0x${effective ?? 0}`) >> CAP_SYS_ADMIN) & 1n) === 1n;
}

export function inUserNamespace(): boolean {
  return !/^\s*0\s+0\s+4294967295\s*$/.test(
    readKernelFile('/proc/self/uid_map') ?? '0 0 4294967295',
  );
}

/** The likely cause of an EPERM from mount(2) or umount2(2), and the cure. */
export function explainNotPermitted(): string {
  if (!hasSysAdmin()) return 'this process lacks CAP_SYS_ADMIN; run it as root';
  return inUserNamespace()
    ? 'CAP_SYS_ADMIN in a user namespace is not enough to mount most filesystems, or to lift a flag that was inherited'
    : 'this process has CAP_SYS_ADMIN, so a seccomp filter, a security module or a server refused it';
}

import type { Missing } from '../base/errors.js';
import { mountHostPart } from '../binding/mount-host.js';
import { type IdKind, parseIdMap, translateId } from './ids.js';
import { readKernelFile } from './kernel-file.js';

/** In this process's own user namespace. */
export function hasSysAdmin(): boolean {
  return mountHostPart().hasSysAdmin();
}

const CAPABILITY_BITS = {
  CAP_CHOWN: 0,
  CAP_DAC_OVERRIDE: 1,
  CAP_FOWNER: 3,
  CAP_SETGID: 6,
  CAP_SETUID: 7,
  CAP_SYS_CHROOT: 18,
  CAP_SYS_PTRACE: 19,
  CAP_SYS_ADMIN: 21,
  CAP_SYS_RESOURCE: 24,
};

export type Capability = keyof typeof CAPABILITY_BITS;

export function lackingCapabilities(names: readonly Capability[]): string[] {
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
export function isMapped(kind: IdKind, id: number): boolean {
  const map = inUserNamespace() ? readKernelFile(`/proc/self/${kind}_map`) : undefined;
  return map === undefined || translateId(parseIdMap(map), id, 'inside') !== undefined;
}

/** Those of these syscalls that this process's seccomp filter forbids. */
export function forbiddenSyscalls(...names: string[]): Missing[] {
  const part = mountHostPart();
  if (!part.hasSeccompFilter()) return [];
  return names
    .filter((name) => ['fatal', 'refused'].includes(part.availabilityOf(name)))
    .map((name) => ({
      kind: 'capability',
      name: `the syscall ${name}`,
      hint: `this process's seccomp filter forbids ${name}; in a unit, add SystemCallFilter=${filterWordFor(name)}`,
    }));
}

/** What allows a syscall in systemd's SystemCallFilter=. */
export function filterWordFor(syscall: string): string {
  if (/^swap/.test(syscall)) return '@swap';
  return /^(u?mount|chroot|pivot_root|open_tree|move_mount|fs)/.test(syscall) ? '@mount' : syscall;
}

/** Why this process can mount nothing at all, and what to do, if that is so. */
export function missingPrivilege(): string | undefined {
  if (!hasSysAdmin()) return 'this process lacks CAP_SYS_ADMIN; run it as root';
  const [forbidden] = forbiddenSyscalls('mount');
  if (forbidden) return forbidden.hint;
  if (!inUserNamespace() || !mountHostPart().isInForeignMountNamespace()) return undefined;
  return (
    'this process has CAP_SYS_ADMIN only in a user namespace that does not own its mounts; ' +
    'give it a mount namespace too, as `unshare -Urm` does'
  );
}

/** The likely cause of an EPERM from a syscall that needs CAP_SYS_ADMIN, and what to do. */
export function explainNotPermitted(syscall = 'mount'): string {
  return (
    (hasSysAdmin() ? forbiddenSyscalls(syscall)[0]?.hint : undefined) ??
    missingPrivilege() ??
    (inUserNamespace()
      ? 'CAP_SYS_ADMIN in a user namespace is not enough to mount most filesystems, or to lift a flag that was inherited'
      : 'this process has CAP_SYS_ADMIN, so a seccomp filter, a security module or a server refused it')
  );
}

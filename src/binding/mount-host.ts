// native/binding/mount_host.cc
import type { NativeCall } from './call.js';
import { addon } from './load.js';

/** `fatal` is a syscall for which the seccomp filter would kill the process. */
export type Availability = 'allowed' | 'missing' | 'refused' | 'fatal';

interface MountHostPart {
  hasSysAdmin(): boolean;
  isInForeignMountNamespace(): boolean;
  hasSeccompFilter(): boolean;
  /** For a syscall in the table of native/base/syscalls.cc. */
  availabilityOf(syscall: string): Availability;
}

export const mountHostPart = (): MountHostPart => addon<MountHostPart>();

/** Fails with ELIBACC if that shared library can't be loaded. */
export const findLibrary: NativeCall<{ name: string }, void> = {
  name: 'findLibrary',
  staysOutside: true,
};

/** `HostLookup` in native/mount/hosts.h. */
export const lookUpHost: NativeCall<
  { name: string },
  { addresses: string[]; reason: string; isTemporary: boolean }
> = { name: 'lookUpHost', staysOutside: true };

/** `LineEdit` in native/mount/utab.h. */
export interface LineEdit {
  removed?: string;
  added?: string;
}

export const editUtab: NativeCall<{ path: string; edits: LineEdit[] }, void> = { name: 'editUtab' };

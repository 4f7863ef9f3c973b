// native/binding/mount_host.cc
import type { NativeCall } from './call.js';
import { addon } from './load.js';

interface MountHostPart {
  hasSysAdmin(): boolean;
  isInForeignMountNamespace(): boolean;
}

export const mountHostPart = (): MountHostPart => addon<MountHostPart>();

/** `HostLookup` in native/mount/hosts.h. */
export const lookUpHost: NativeCall<
  { name: string },
  { addresses: string[]; reason: string; isTemporary: boolean }
> = { name: 'lookUpHost' };

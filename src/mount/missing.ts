// Words for what a host lacks.

import { HostStateError, type Missing } from '../base/errors.js';
import type { MountOptions } from './options.js';
import { adviceFor } from './types/traits.js';

export const NO_STATD: Missing = {
  kind: 'service',
  name: 'rpc.statd',
  hint:
    'NFSv3 locks need it: run `systemctl start rpc-statd` (package nfs-common or nfs-utils), ' +
    'or add nolock to keep locks local',
};

/** No program of another host is ever run. */
export function noHelperThere(fstype: string): Missing {
  const hint = `${fstype} needs one, and hoststate runs no program with host; mount it from inside, or under a shared mount from here`;
  return { kind: 'capability', name: 'the right to run a helper', hint };
}

/** Why a device that holds `held` can't be mounted as `fstype`. */
export function describeMismatch(held: string, fstype: string): string {
  const advice = adviceFor(held);
  return `holds ${held}, not ${held === fstype ? 'a filesystem' : fstype}${advice ? `; ${advice}` : ''}`;
}

export function describeMissing({ kind, name, hint }: Missing): string {
  const what = {
    filesystem: name.startsWith('/') ? `${name} is missing` : `there is no driver for ${name}`,
    helper: `the helper ${name} is not installed`,
    capability: `${name} is missing`,
    service: `${name} is not running`,
  };
  return `${what[kind]}: ${hint}`;
}

export function cannotMountError(target: string, missing: Missing[]): HostStateError {
  const message = `can't mount ${target}: ${missing.map(describeMissing).join('. Also, ')}`;
  return new HostStateError('ERR_CANNOT_MOUNT', message, { path: target, missing });
}

/** A helper looks at its mount point, and so would have the old filesystem mounted first. */
export function wouldTrigger(target: string): HostStateError {
  const message = `can't run a helper on the automount point ${target}, which that would trigger; change its line in fstab, reload systemd, and unmount what is there`;
  return new HostStateError('ERR_MOUNT_CONFLICT', message, { path: target });
}

export function helperHint(helper: string): string {
  return `${helper} is there to mount it; set helpers: true to let it run`;
}

/** As much as is known of a mount to be made. */
export interface Intent {
  fstype: string;
  options: MountOptions;
  source?: string | undefined;
  target?: string | undefined;
  /** False if no helper may run. */
  helpers?: boolean | undefined;
}

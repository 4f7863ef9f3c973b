// Words for what a host lacks.
import { HostStateError, type Missing } from '../errors.js';

export const NO_STATD: Missing = {
  kind: 'service',
  name: 'rpc.statd',
  hint:
    'NFSv3 locks need it: run `systemctl start rpc-statd` (package nfs-common or nfs-utils), ' +
    'or add nolock to keep locks local',
};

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

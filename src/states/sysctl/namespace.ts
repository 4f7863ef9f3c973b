// A thread that has entered a host is still in our network, IPC and UTS namespaces.
import { HostStateError } from '../../base/errors.js';
import type { StateContext } from '../../engine/state.js';
import type { OtherHost, UnenteredNamespace } from '../../host/host.js';
import { pathOfName, type Setting } from './settings.js';

const NAMESPACES: [kind: UnenteredNamespace, paths: RegExp, cure: string][] = [
  ['net', /^net\//, '--network=host, or hostNetwork'],
  ['ipc', /^(fs\/mqueue|kernel\/(shm|msg|sem))/, '--ipc=host, or hostIPC'],
  ['uts', /^kernel\/(hostname|domainname)/, '--uts=host, or hostNetwork'],
];

/** Refuses a parameter that would be set for this process, and not for its `host`. */
export function checkNamespace({ name }: Setting, { limits, warn }: StateContext): void {
  const found = limits.host && NAMESPACES.find(([, paths]) => paths.test(pathOfName(name)));
  if (!found) return;
  const [kind, , cure] = found;
  const isShared = (limits.host as OtherHost).shares[kind];
  if (isShared === undefined)
    warn(`${name} is that of this process's ${kind} namespace, which may not be the host's`);
  if (isShared !== false) return;
  const message = `can't reach ${name}: the host has another ${kind} namespace than this process; share it (${cure})`;
  throw new HostStateError('ENOTSUP', message);
}

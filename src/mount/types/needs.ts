// The services, programs and devices that some types of filesystem need.
import { ignoring, type Missing } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { inspect } from '../../fs/entries.js';
import { listKernelDirectory, readKernelFile } from '../../host/kernel-file.js';
import { findValue } from '../../host/option-words.js';
import { type Intent, NO_STATD, noHelperThere } from '../missing.js';
import { isFuse } from './fuse/rules.js';
import { findHelper, findProgram, missingProgram } from './helper/programs.js';
import { loadNfsPlan } from './nfs/plan.js';
import { isStatdRunning } from './nfs/server.js';
import { locksOnServer } from './nfs/settings.js';
import { parseNfsSource } from './shares.js';

const NO_GSSD: Missing = {
  kind: 'service',
  name: 'rpc.gssd',
  hint: 'sec=krb5 needs it: install /etc/krb5.keytab, then run `systemctl start rpc-gssd`',
};

export async function lacksDevice(
  path: string,
  module: string,
  limits: CallOptions,
): Promise<Missing[]> {
  const found = await inspect(path, limits).catch(ignoring('EACCES'));
  if (found?.type !== 'absent') return [];
  const hint = `run \`modprobe ${module}\`; a container must be given the device`;
  return [{ kind: 'filesystem', name: path, hint }];
}

/** True only if the kernel's own threads can be seen, and so every process, and none is `name`. */
function isSurelyNotRunning(name: string): boolean {
  const names = listKernelDirectory('/proc')
    .filter((entry) => /^\d+$/.test(entry))
    .map((pid) => readKernelFile(`/proc/${pid}/comm`)?.trim());
  return names.includes('kthreadd') && !names.includes(name);
}

async function lacksForNfs(intent: Intent, limits: CallOptions): Promise<Missing[]> {
  const { versions, settings } = await loadNfsPlan(
    intent,
    parseNfsSource(intent.source ?? '')?.host,
    limits,
  );
  const needsStatd = versions[0] === '3' && locksOnServer(settings);
  const flavours = settings.get('sec')?.value.split(':');
  const needsGssd = flavours?.every((flavour) => flavour.startsWith('krb5'));
  return [
    ...(needsStatd && !(await isStatdRunning(limits)) ? [NO_STATD] : []),
    ...(needsGssd && isSurelyNotRunning('rpc.gssd') ? [NO_GSSD] : []),
  ];
}

export async function lacksForType(intent: Intent, limits: CallOptions): Promise<Missing[]> {
  const { fstype, source, options } = intent;
  if (/^nfs4?$/.test(fstype)) return lacksForNfs(intent, limits);
  if (/^(cifs|smb3)$/.test(fstype) && findValue(options.data, 'sec')?.startsWith('krb5')) {
    return (await findProgram(['cifs.upcall'], limits)) ? [] : [missingProgram('cifs.upcall')];
  }
  if (!isFuse(fstype) || findValue(options.data, 'fd') !== undefined) return [];
  if (limits.host) return [noHelperThere(fstype)];
  const { missing } = await findHelper(fstype, source, limits);
  return [...missing, ...(await lacksDevice('/dev/fuse', 'fuse', limits))];
}

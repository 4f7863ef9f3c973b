// What mount(8) does to a filesystem's options before the kernel sees them.

import type { CallOptions } from '../base/limits.js';
import { accountId } from '../host/accounts.js';
import { hostOf } from '../host/host.js';
import { type IdMaps, UNMAPPED, unmappedError } from '../host/ids.js';
import { readKernelFile } from '../host/kernel-file.js';

const NAMED_ACCOUNT = /^((?:backup|cr)?[ug]id)=(?!\d+$)(.+)$/s;
const SELINUX = /^(?:(?:fs|def|root)?context=|seclabel$)/;

async function resolveWord(word: string, limits: CallOptions): Promise<string[]> {
  if (SELINUX.test(word))
    return readKernelFile('/sys/fs/selinux/enforce') === undefined ? [] : [word];
  const [, key, name] = NAMED_ACCOUNT.exec(word) ?? [];
  if (name === undefined) return [word];
  if (name === 'useruid') return [`${key}=${process.getuid?.()}`];
  if (name === 'usergid') return [`${key}=${process.getgid?.()}`];
  return [`${key}=${await accountId(key?.endsWith('uid') ? 'user' : 'group', name, limits)}`];
}

function withOurId(word: string, ids: IdMaps): string {
  const [, key, digits] = /^((?:backup|cr|res)?[ug]id)=(\d+)$/.exec(word) ?? [];
  if (key === undefined) return word;
  const [kind, id] = [key.endsWith('uid') ? 'uid' : 'gid', Number(digits)] as const;
  // A word that was read from the mount table has our id already.
  const ours = id < UNMAPPED ? ids.ours(kind, id) : undefined;
  if (ours === undefined && ids.theirs(kind, id) >= UNMAPPED)
    throw unmappedError(kind, id, "that host's");
  return `${key}=${ours ?? id}`;
}

/** Turns users and groups into this process's numbers for them, and drops SELinux labels where SELinux is off. */
export async function kernelData(
  data: readonly string[],
  limits: CallOptions,
): Promise<readonly string[]> {
  const named = data.some((word) => NAMED_ACCOUNT.test(word) || SELINUX.test(word))
    ? (await Promise.all(data.map((word) => resolveWord(word, limits)))).flat()
    : data;
  const { ids } = hostOf(limits);
  return ids ? named.map((word) => withOurId(word, ids)) : named;
}

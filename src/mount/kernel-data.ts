// What mount(8) does to a filesystem's options before the kernel sees them.

import type { CallOptions } from '../base/limits.js';
import { accountId } from '../host/accounts.js';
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

/** Turns user and group names into numbers, and drops SELinux labels where SELinux is off. */
export async function kernelData(
  data: readonly string[],
  limits: CallOptions,
): Promise<readonly string[]> {
  if (!data.some((word) => NAMED_ACCOUNT.test(word) || SELINUX.test(word))) return data;
  return (await Promise.all(data.map((word) => resolveWord(word, limits)))).flat();
}

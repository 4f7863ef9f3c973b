// The types that take more than one call of mount(2). The code for each is loaded on first use.

import { type CallOptions, within } from '../../base/limits.js';
import { findValue } from '../../host/option-words.js';
import type { MountOptions } from '../options.js';
import type { Mounter } from './filesystem.js';
import { isFuse } from './fuse/rules.js';
import { mayHaveHelper } from './helper-directories.js';

export function mounterOf(
  fstype: string,
  { data }: MountOptions,
): (() => Promise<Mounter>) | undefined {
  if (fstype === 'nfs' || fstype === 'nfs4') return () => import('./nfs/mount.js');
  if (fstype === 'cifs' || fstype === 'smb3') return () => import('./cifs/mount.js');
  // With fd=, the caller is the daemon.
  const needsHelper = isFuse(fstype) && findValue(data, 'fd') === undefined;
  return needsHelper ? () => import('./helper/mount.js') : undefined;
}

/** The path of `mount.TYPE`, for a type that is otherwise left to the kernel. */
export async function optionalHelper(
  fstype: string,
  options: MountOptions,
  limits: CallOptions,
): Promise<string | undefined> {
  const isOneType = /^[\w.+-]+$/.test(fstype) && fstype !== 'auto';
  if (!isOneType || options.bind || isFuse(fstype) || mounterOf(fstype, options)) return undefined;
  if (!limits.host && !mayHaveHelper(fstype)) return undefined;
  const loading = import('./helper/programs.js');
  const { findHelper } = await within(loading, `looking for mount.${fstype}`, limits);
  return (await findHelper(fstype, undefined, limits)).helper?.path;
}

// Making a mount point that is missing.
import { hasCode, ignoring } from '../base/errors.js';
import { invalidField } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { parentOf } from '../base/paths.js';
import {
  type Entry,
  inspectSource,
  makeDirectories,
  makeFile,
  removeEntry,
} from '../fs/entries.js';
import { readKernelFile } from '../host/kernel-file.js';
import { valueIn } from '../host/option-words.js';
import type { MountOptions } from './options.js';
import type { MountRequest } from './types/filesystem.js';

/** The mode that `X-mount.mkdir` asks for; undefined without that word. */
export function mkdirMode({ userspace }: MountOptions): number | undefined {
  const word = userspace.findLast((one) => /^[xX]-mount\.mkdir(=|$)/.test(one));
  if (word === undefined) return undefined;
  const digits = valueIn(word)?.replace(/^"(.*)"$/s, '$1') || '755';
  if (/^0*[0-7]{1,4}$/.test(digits)) return Number.parseInt(digits, 8);
  throw invalidField('options', `has ${word}, which is not an octal mode`);
}

// mount(8) leaves it to mkdir(2), which applies the umask and ignores the set-id bits.
function asMkdirWould(mode: number): number {
  const umask = /^Umask:\s*(\d+)/m.exec(readKernelFile('/proc/self/status') ?? '')?.[1] ?? '22';
  return mode & 0o1777 & ~Number.parseInt(umask, 8);
}

/** Makes the mount point, with its parents, and mounts. What was made goes again if that fails. */
export async function withMountPoint<T>(
  request: Pick<MountRequest, 'source' | 'target' | 'mountId' | 'options'>,
  mount: () => Promise<T>,
  limits: CallOptions,
): Promise<T> {
  const { target, mountId, options } = request;
  const source = options.bind && (await inspectSource(request.source, limits));
  const needsFile = source && source.type !== 'directory' && source.type !== 'absent';
  const asked = mkdirMode(options);
  const attributes = { mode: asked === undefined ? undefined : asMkdirWould(asked), mountId };
  const directories = await makeDirectories(
    needsFile ? parentOf(target) : target,
    attributes,
    limits,
  );
  let madeFile: Entry | undefined;
  try {
    if (needsFile) madeFile = await makeFile(target, { mountId }, limits).catch(ignoring('EEXIST'));
    return await mount();
  } catch (error) {
    // A mount that was given up on may still land there.
    if (hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) throw error;
    if (madeFile) await removeEntry(madeFile, { mountId }, limits).catch(() => {});
    for (const made of directories.reverse())
      await removeEntry(made, { mountId }, limits).catch(() => {});
    throw error;
  }
}

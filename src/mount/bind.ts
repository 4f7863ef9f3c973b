import * as native from '../binding/mount.js';
import { hasCode, SystemError } from '../errors.js';
import { atPath, realPath } from '../fs/at-path.js';
import type { CallOptions } from '../limits.js';
import { diagnose } from './diagnose.js';
import { mentionedMountFlags, mountFlagsOf, overlayFlags, toAttributes } from './flags.js';
import type { MountOptions } from './options.js';
import { type MountPoint, queueForNewMount, setMountFlags } from './syscalls.js';
import { mountTable } from './table.js';
import { unmountEntry } from './unmount.js';

interface Bind extends MountPoint {
  /** Without symlinks. */
  source: string;
  options: MountOptions;
}

const placed = { doing: 'binding', queue: queueForNewMount };

// The copy gets its flags before it is attached, so it is never seen, or propagated, without them.
async function bindAtOnce(
  { source, target, mountId, options }: Bind,
  limits: CallOptions,
): Promise<string> {
  const from = mountTable().containing(source);
  const attributes = toAttributes(from ? mountFlagsOf(from) : 0, options);
  const args = { source, mountId, recursive: options.bind === 'rbind', ...attributes };
  return (
    await atPath(target, { ...placed, call: native.bindWithAttributes, args: () => args }, limits)
  ).path;
}

async function bindThenRestrict(
  { source, target, mountId, options }: Bind,
  limits: CallOptions,
): Promise<string> {
  const args = { source, mountId, recursive: options.bind === 'rbind' };
  const { path } = await atPath(target, { ...placed, call: native.bind, args: () => args }, limits);
  const top = mentionedMountFlags(options) ? mountTable().at(path) : undefined;
  if (!top) return path;
  const table = mountTable();
  try {
    for (const entry of [top, ...table.descendantsOf(top)]) {
      if (table.at(entry.target) !== entry) continue;
      await setMountFlags(entry, overlayFlags(mountFlagsOf(entry), options), limits);
    }
  } catch (error) {
    await unmountEntry(top, { lazy: true });
    throw error;
  }
  return path;
}

/** Binds a directory, file or device. It keeps the source's flags, but for those that `options` names. */
export async function bind(declared: Bind, limits: CallOptions): Promise<string> {
  const { target, options } = declared;
  const action = `bind ${declared.source} on ${target}`;
  try {
    const request = { ...declared, source: await realPath(declared.source, limits) };
    if (!mentionedMountFlags(options)) return await bindThenRestrict(request, limits);
    return await bindAtOnce(request, limits).catch((error: unknown) => {
      // Before Linux 5.12, or behind a seccomp filter. mount(2) also has the clearer errors.
      const isUnavailable = hasCode(error, 'ENOSYS', 'EPERM', 'EINVAL');
      if (!isUnavailable) throw error;
      return bindThenRestrict(request, limits);
    });
  } catch (error) {
    if (error instanceof SystemError && error.message.startsWith("can't ")) throw error;
    throw await diagnose(error, { action, target, fstype: 'none', data: [] }, limits);
  }
}

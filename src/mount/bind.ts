import { ignoring } from '../base/errors.js';
import { type CallOptions, Deadline } from '../base/limits.js';
import * as native from '../binding/mount.js';
import { isNamespaceFile, ownFdOf } from '../fs/entries.js';
import { atPath, realPath } from '../host/at-path.js';
import { triggerOver } from '../host/automounts.js';
import { mountsOf } from '../host/host.js';
import { laneApart } from '../host/lanes.js';
import { diagnose } from './diagnose.js';
import { mentionedMountFlags, mountFlagsOf, overlayFlags, toAttributes } from './flags.js';
import type { MountOptions } from './options.js';
import { setMountFlags } from './syscalls.js';
import type { MountPoint } from './types/filesystem.js';
import { unmountEntry } from './unmount.js';

interface Bind extends MountPoint {
  /** Without symlinks, or the name of one of our fds. */
  source: string;
  options: MountOptions;
}

const placed = { doing: 'binding', queue: laneApart };

// The copy gets its flags before it is attached, so it is never seen, or propagated, without them.
async function bindAtOnce(
  { source, target, mountId, sourceMountId, options }: Bind,
  limits: CallOptions,
): Promise<string> {
  const from = await mountsOf(limits).one(source);
  const attributes = toAttributes(from ? mountFlagsOf(from) : 0, options);
  const args = {
    source,
    mountId,
    sourceMountId,
    sourceFd: ownFdOf(source),
    recursive: options.bind === 'rbind',
    ...attributes,
  };
  return (
    await atPath(target, { ...placed, call: native.bindWithAttributes, args: () => args }, limits)
  ).path;
}

async function bindAsItIs(
  { source, target, mountId, sourceMountId, options }: Bind,
  limits: CallOptions,
): Promise<string> {
  const args = {
    source,
    mountId,
    sourceMountId,
    sourceFd: ownFdOf(source),
    recursive: options.bind === 'rbind',
  };
  return (await atPath(target, { ...placed, call: native.bind, args: () => args }, limits)).path;
}

async function restrict(path: string, options: MountOptions, limits: CallOptions): Promise<string> {
  const table = await mountsOf(limits).all();
  const top = table.at(path);
  if (!top) return path;
  try {
    for (const entry of [top, ...table.descendantsOf(top)]) {
      if (table.at(entry.target) !== entry) continue;
      await setMountFlags(entry, overlayFlags(mountFlagsOf(entry), options), limits);
    }
  } catch (error) {
    await unmountEntry(top, { lazy: true }, new Deadline({}, limits));
    throw error;
  }
  return path;
}

/** Binds a directory, file or device. It keeps the source's flags, but for those that `options` names. */
export async function bind(declared: Bind, limits: CallOptions): Promise<string> {
  const { target, options } = declared;
  const action = `bind ${declared.source} on ${target}`;
  const explain = async (error: unknown): Promise<never> => {
    throw await diagnose(error, { action, target, fstype: 'none', data: [] }, limits);
  };
  // An fd is bound as it is: whatever has its old path may be someone else's by now.
  const isFd = ownFdOf(declared.source) !== undefined;
  const source = isFd ? declared.source : await realPath(declared.source, limits).catch(explain);
  const sourceMountId = isFd || isNamespaceFile(source) ? undefined : declared.sourceMountId;
  const request = { ...declared, source, sourceMountId };
  await triggerOver(request.source, Deadline.from(limits));
  if (!mentionedMountFlags(options)) return bindAsItIs(request, limits).catch(explain);
  // ENOSYS comes before Linux 5.12, or in a sandbox. For the others, mount(2) has the clearer errors.
  const bound = await bindAtOnce(request, limits)
    .catch(ignoring('ENOSYS', 'EPERM', 'EINVAL'))
    .catch(explain);
  return bound ?? restrict(await bindAsItIs(request, limits).catch(explain), options, limits);
}

import { anyPath, readDeadline } from '../fields.js';
import { type CallOptions, now } from '../limits.js';
import { mentionedMountFlags, mountFlagsOf, overlayFlags, superFlagsOf } from './flags.js';
import { kernelData } from './kernel-data.js';
import type { MountEntry } from './mountinfo.js';
import { type OptionWords, optionsField } from './options.js';
import { remountSuperblock, setMountFlags, setPropagation } from './syscalls.js';
import { mountTable } from './table.js';
import { requireMount } from './unmount.js';
import { MS, PER_SUPERBLOCK } from './words.js';

/** Changes a superblock, and leaves this mount with exactly the per-mount flags given. */
export async function reconfigure(
  entry: MountEntry,
  {
    mountFlags,
    superFlags,
    data,
  }: { mountFlags: number; superFlags: number; data: readonly string[] },
  limits: CallOptions,
): Promise<void> {
  // One flag stands for both kinds of read-only, so where they differ it takes a second call.
  await remountSuperblock(entry, (mountFlags & ~MS.RDONLY) | superFlags, data, limits);
  if ((mountFlags ^ superFlags) & MS.RDONLY) await setMountFlags(entry, mountFlags, limits);
}

/**
 * Changes the mount at `target` as `mount -o remount` does: what `options` does not name stays.
 * With `bind` among them only this mount's flags change; without, its superblock does too.
 */
export async function remount(
  target: string,
  options: OptionWords,
  callOptions?: CallOptions,
): Promise<void> {
  const limits = readDeadline(callOptions);
  const wanted = optionsField(options, 'options');
  mountTable(now());
  const entry = await requireMount(anyPath(target, 'target'), 'mount', limits);
  const mountFlags = overlayFlags(mountFlagsOf(entry), wanted);
  const named = wanted.mentioned & (PER_SUPERBLOCK | MS.RDONLY);

  if (!wanted.bind && (named || wanted.data.length > 0)) {
    const superFlags = (superFlagsOf(entry) & ~named) | (wanted.flags & named);
    await reconfigure(
      entry,
      { mountFlags, superFlags, data: await kernelData(wanted.data, limits) },
      limits,
    );
  } else if (mentionedMountFlags(wanted)) {
    const table = mountTable();
    const below = wanted.bind === 'rbind' ? table.descendantsOf(entry) : [];
    for (const one of [entry, ...below.filter((child) => table.at(child.target) === child)]) {
      await setMountFlags(one, overlayFlags(mountFlagsOf(one), wanted), limits);
    }
  }
  for (const propagation of wanted.propagation) await setPropagation(entry, propagation, limits);
}

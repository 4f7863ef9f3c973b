import { anyPath, readDeadline } from '../base/fields.js';
import type { CallOptions } from '../base/limits.js';
import { mountsOf } from '../host/host.js';
import type { Mount, MountTable } from '../host/table.js';
import { mentionedMountFlags, mountFlagsOf, overlayFlags, superFlagsOf } from './flags.js';
import { kernelData } from './kernel-data.js';
import { type OptionWords, optionsField } from './options.js';
import { remountSuperblock, setMountFlags, setPropagation } from './syscalls.js';
import type { Difference } from './types/filesystem.js';
import { filesystemFor } from './types/index.js';
import { shownData } from './types/rules.js';
import { requireMount } from './unmount.js';
import { mergeIntoUtab, utabWords } from './utab.js';
import { MS, PER_SUPERBLOCK } from './words.js';

/** Many filesystems take a remount's words as the whole list, so mount(8) repeats the shown ones. */
export function wordsToKeep(entry: Mount): string[] {
  return filesystemFor(entry.fstype).keepsOnRemount ? [] : shownData(entry);
}

/** Resets first, and then the declared words in their order, since a later one may undo an earlier. */
export function wordsToMend(
  entry: Mount,
  data: readonly string[],
  differences: readonly Difference[],
): string[] {
  const resets = differences.flatMap(({ to, remountWith }) => (to ? [] : (remountWith ?? [])));
  const { canRemount, rules } = filesystemFor(entry.fstype);
  const declared = rules?.expand?.(data, entry) ?? data;
  return [...wordsToKeep(entry), ...resets, ...declared.filter((word) => canRemount?.(word))];
}

/** Changes a superblock, and leaves this mount with exactly the per-mount flags given. */
export async function reconfigure(
  entry: Mount,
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
  const entry = await requireMount(anyPath(target, 'target', limits), 'mount', limits);
  const mountFlags = overlayFlags(mountFlagsOf(entry), wanted);
  const named = wanted.mentioned & (PER_SUPERBLOCK | MS.RDONLY);

  if (!wanted.bind && (named || wanted.data.length > 0)) {
    const superFlags = (superFlagsOf(entry) & ~named) | (wanted.flags & named);
    await reconfigure(
      entry,
      {
        mountFlags,
        superFlags,
        data: [...wordsToKeep(entry), ...(await kernelData(wanted.data, limits))],
      },
      limits,
    );
  } else if (mentionedMountFlags(wanted)) {
    const submounts = (table: MountTable): Mount[] =>
      wanted.bind === 'rbind' ? table.descendantsOf(entry) : [];
    const table = await mountsOf(limits).all({ fresh: submounts });
    const below = submounts(table);
    for (const one of [entry, ...below.filter((child) => table.at(child.target) === child)]) {
      await setMountFlags(one, overlayFlags(mountFlagsOf(one), wanted), limits);
    }
  }
  for (const propagation of wanted.propagation) await setPropagation(entry, propagation, limits);
  await mergeIntoUtab(entry, utabWords(wanted), process.emitWarning, limits);
}

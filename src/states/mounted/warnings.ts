// What a live mount that counts as the declared one leaves open.
import { isWriteProtected } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { mountFlagsOf, superFlagsOf } from '../../mount/flags.js';
import { findCopies, mountHolder } from '../../mount/foreign.js';
import { nameHolders, seesEveryProcess } from '../../mount/holders.js';
import type { MountOptions } from '../../mount/options.js';
import { redactWords } from '../../mount/secrets.js';
import { filesystemFor } from '../../mount/types/index.js';
import { holdsDeviceNodes } from '../../mount/types/traits.js';
import { MS } from '../../mount/words.js';
import type { Present } from './found.js';

export function warnOfDoubts(
  { entry, unseen, differences }: Present,
  { warn, dryRun, limits }: StateContext,
): void {
  const { target, fstype } = entry;
  if (unseen?.length && differences.length === 0) {
    const words = redactWords(unseen).join();
    warn(`the kernel shows no sign of ${words} on ${target}, so it can't be seen to be in force`);
  }
  const doubtful =
    dryRun &&
    differences.flatMap(({ to, certainty, remountWith }) =>
      to && certainty && remountWith !== undefined ? to : [],
    );
  if (doubtful && doubtful.length > 0) {
    const way = filesystemFor(fstype).scratchWords
      ? 'the right to make a scratch mount'
      : 'a remount';
    const words = redactWords(doubtful).join();
    warn(`a dry run can't tell whether ${words} would change ${target}; that takes ${way}`);
  }
  const below = mountsOf(limits).table.parentOf(entry);
  if (below?.target === target && below.fstype === fstype && below.device !== entry.device)
    warn(`the mount at ${target} hides another ${fstype} that is mounted there`);
}

/** Where `rw` or `ro` on a bind does not do what it says. */
export async function warnOfWritableBind(
  { entry, origin }: Present,
  options: MountOptions,
  { limits, warn }: StateContext,
): Promise<void> {
  if (options.mentioned & ~options.flags & superFlagsOf(entry) & MS.RDONLY)
    warn(`${entry.target} can't be written in spite of rw, since its filesystem is read-only`);
  // A read-only mount protects the files on it, and a device is written past the filesystem.
  const mayBeNode = holdsDeviceNodes(entry.fstype) || origin?.path.startsWith('/dev/');
  if (!(options.flags & MS.RDONLY) || !mayBeNode) return;
  const node = await inspect(entry.target, limits);
  if (node.type !== 'block device' || isWriteProtected(node.blockDevice ?? '')) return;
  warn(
    `${entry.target} is a block device, which takes writes in spite of ro; bind one that attachLoop made with readOnly`,
  );
}

/** A remount reaches no copy of a mount, so those that propagation made keep their flags. */
export async function warnOfWritableCopies(
  entry: Mount,
  flags: number,
  { limits, warn }: StateContext,
): Promise<void> {
  if (!(flags & ~mountFlagsOf(entry) & MS.RDONLY)) return;
  const copies = await findCopies(entry, limits);
  const cure = 'unmount it, and have it mounted anew';
  const writable =
    copies?.filter(
      ({ options, superOptions }) => options[0] === 'rw' && superOptions[0] === 'rw',
    ) ?? [];
  if (writable.length > 0) {
    const named = nameHolders(writable.map((one) => mountHolder(one, limits)));
    warn(
      `${entry.target} is now ro, but its copies stay rw, as a remount does not propagate: ${named}; ${cure}`,
    );
  } else if (copies?.length === 0 && !(await seesEveryProcess())) {
    warn(
      `${entry.target} is now ro, but any copy in a mount namespace that can't be seen from here stays rw; ${cure}`,
    );
  }
}

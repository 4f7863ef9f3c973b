// `mount -a` goes through fstab from the top, so a line must follow those that it lies on or is made from.

import { cleanPath, isWithin, nameOf } from '../../base/paths.js';
import type { FstabEntry } from '../../fstab/parse.js';
import type { FstabText } from '../../fstab/text.js';
import { filesystemFor } from '../../mount/types/index.js';

type Fields = Pick<FstabEntry, 'source' | 'fstype'> & { options: readonly string[] };

/** The source of a bind, an image, or the layers of an overlay. */
export function pathsUsedBy({ source, fstype, options }: Fields): string[] {
  const layers = filesystemFor(fstype).pathsIn?.(options);
  if (layers) return layers.filter((path) => path[0] === '/');
  return /^\/(?!\/|dev\/(?!shm\/))/.test(source) ? [cleanPath(source)] : [];
}

/**
 * Moves `edited` below the lines that it needs, and those that need it below that. Other lines keep
 * their places. `uses` is what it is made from, without symlinks.
 */
export function putInOrder(
  text: FstabText,
  edited: FstabEntry,
  uses: readonly string[],
  isNew: boolean,
): void {
  const needs = (entry: FstabEntry, other: FstabEntry): boolean => {
    const [target, base] = [cleanPath(entry.target), cleanPath(other.target)];
    // The root is there from the start, and a mount below this one can only come after it.
    if (base === '/' || isWithin(base, target)) return false;
    const used = entry === edited ? uses : pathsUsedBy(entry);
    return isWithin(target, base) || used.some((path) => isWithin(path, base));
  };
  // The usual case, a new line at the end, must not cost a pass over the file.
  if (text.suspectsOfLast(edited)?.every((entry) => !needs(entry, edited))) return;
  const { entries } = text;
  const index = entries.indexOf(edited);
  const lastNeeded = entries.slice(index + 1).findLast((other) => needs(edited, other));
  const span = entries.slice(0, entries.indexOf(lastNeeded ?? edited, index) + 1);
  const moving = new Set([edited]);
  for (const moved of moving) {
    // Every edit goes through all the lines, so most are passed over by a quick test.
    const name = nameOf(cleanPath(moved.target));
    for (const entry of span) {
      const { source, target, fstype } = entry;
      const mayNeed =
        target.includes(name) || source.includes(name) || filesystemFor(fstype).pathsIn;
      if (mayNeed && needs(entry, moved)) moving.add(entry);
    }
  }
  // Of lines that need each other, the one that was written first is about what the other hides.
  if ([...moving].some((entry) => needs(edited, entry))) {
    if (isNew && lastNeeded) text.moveBelow(edited, lastNeeded);
    return;
  }
  if (!lastNeeded && moving.size === 1) return;
  let anchor = lastNeeded ?? edited;
  for (const entry of [edited, ...span.filter((one) => one !== edited && moving.has(one))]) {
    if (entry !== anchor) text.moveBelow(entry, anchor);
    anchor = entry;
  }
}

// The kernel does not remember that a mount is a bind. Of the mounts of one filesystem, one is
// taken for the original, and those that show a part of it for its binds.

import { cleanPath, isWithin } from '../../base/paths.js';
import { findValue } from '../../host/option-words.js';
import type { Mount, MountTable } from '../../host/table.js';
import { mountFlagsOf, overlayFlags } from '../../mount/flags.js';
import { parseWords } from '../../mount/options.js';
import { parseNfsSource } from '../../mount/types/shares.js';
import { hasSubvolumes, showsRootInSource } from '../../mount/types/traits.js';
import { ATIME_MODES, FLAG_WORDS, MS, PER_MOUNT } from '../../mount/words.js';

export interface Bind {
  source: string;
  words: string[];
  /** The submounts that come with it, if it is an rbind. */
  copies: Mount[];
}

/** The directory of its filesystem that it shows. NFS has that in the source. */
function partOf({ fstype, source, root }: Mount): string {
  return (showsRootInSource(fstype) && parseNfsSource(source)?.path) || root;
}

function moved(path: string, from: string, to: string): string {
  return cleanPath(`${to}/${path.slice(from.length)}`);
}

function flagWords(entry: Mount, origin: Mount): string[] {
  const flags = mountFlagsOf(entry);
  const differing = (flags ^ mountFlagsOf(origin)) & PER_MOUNT;
  return FLAG_WORDS.flatMap(([on, off, flag]) => {
    if (!(differing & flag)) return [];
    return flags & flag ? on : flag & ATIME_MODES ? [] : (off ?? []);
  });
}

export class Binds {
  readonly #table: MountTable;
  readonly #order: Map<Mount, number>;
  /** By device: the visible mounts, the likeliest original first. */
  readonly #ranked = new Map<string, Mount[]>();

  /** `mounts` are in the order in which they were made. */
  constructor(table: MountTable, mounts: Mount[]) {
    this.#table = table;
    this.#order = new Map(mounts.map((mount, index) => [mount, index]));
  }

  /** Undefined if no other mount shows what `entry` does. */
  of(entry: Mount): Bind | undefined {
    const part = partOf(entry);
    if (part.endsWith('//deleted')) return undefined;
    // A subvolume needs no other mount of its pool, but for an earlier one of the same.
    const isSubvolume =
      hasSubvolumes(entry.fstype) && findValue(entry.superOptions, 'subvol') === part;
    for (const origin of this.#rankedOn(entry.device)) {
      if (origin === entry) break;
      if (!isWithin(part, partOf(origin)) || isWithin(origin.target, entry.target)) continue;
      if (isSubvolume && origin.root !== part) continue;
      const source = moved(part, partOf(origin), origin.target);
      // A source at or below the target is hidden by the bind itself.
      const under = isWithin(source, entry.target)
        ? this.#table.parentOf(entry)
        : this.#table.containing(source);
      if (under !== origin) continue;
      const words = flagWords(entry, origin);
      const copies = this.#copies(entry, origin, source, words);
      return { source, words: [copies.length > 0 ? 'rbind' : 'bind', ...words], copies };
    }
    return undefined;
  }

  // A read-only original would make the filesystem read-only for its binds too.
  #rankedOn(device: string): Mount[] {
    const table = this.#table;
    const isReadOnly = (mount: Mount): number => mountFlagsOf(mount) & MS.RDONLY;
    const ranked =
      this.#ranked.get(device) ??
      table
        .onDevice(device)
        .filter((mount) => table.at(mount.target) === mount)
        .sort(
          (a, b) =>
            partOf(a).length - partOf(b).length ||
            isReadOnly(a) - isReadOnly(b) ||
            (this.#order.get(a) ?? 0) - (this.#order.get(b) ?? 0),
        );
    this.#ranked.set(device, ranked);
    return ranked;
  }

  /** None, unless an rbind with these words would give each submount of the source as it is seen. */
  #copies(entry: Mount, origin: Mount, source: string, words: string[]): Mount[] {
    const table = this.#table;
    if (isWithin(source, entry.target) || table.childrenOf(entry).length === 0) return [];
    const options = parseWords(words);
    const copies: Mount[] = [];
    for (const original of table.descendantsOf(origin)) {
      const { target, propagation } = original;
      if (!isWithin(target, source) || isWithin(target, entry.target)) continue;
      if (propagation === 'unbindable' || table.at(target) !== original) continue;
      const copy = table.at(moved(target, source, entry.target));
      if (copy?.device !== original.device || copy.root !== original.root) return [];
      if (mountFlagsOf(copy) !== overlayFlags(mountFlagsOf(original), options)) return [];
      copies.push(copy);
    }
    return copies;
  }
}

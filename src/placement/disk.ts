// What placement asks of a host. It makes no syscall itself.
import type { WalkEnd } from '../base/paths.js';
import type { DeclaredPath, Disarm, WatchContext } from '../engine/state.js';

export interface Disk {
  /** Brings `mountAt` and `aliasesOf` up to date. It never rejects. */
  readMounts(): Promise<unknown>;
  mountAt(path: string): 'local' | 'remote' | undefined;
  /** Whether the files of the mount at `path` go with it. */
  isInMemoryAt(path: string): boolean;
  /** Whether a mount of this type goes on using the paths that it is made from. */
  holdsSources(fstype: string): boolean;
  /** The image or the layers that the mount at `path` is made from, as the kernel names them. */
  filesUnder(path: string): readonly string[];
  /** Where a new mount gets the files that it shows, if it starts with any. */
  filesOf(fstype: string, source: string): 'local' | 'remote' | undefined;
  /**
   * Gives each path its end, or null if it is there. A path whose filesystem does not answer in a
   * short time is left out. It never rejects.
   */
  walk(paths: string[]): Promise<Map<string, WalkEnd | null>>;
  /** Whether a path leads to anything now. */
  exists(path: string): Promise<boolean>;
  /** How a copy differs from its source, if both are regular files. */
  differenceOf(copy: string, source: string): Promise<'empty' | 'contents' | undefined>;
  /** Notes the mount that a real path lies on, for `aliasesOf`. */
  note(path: string): void;
  /** The other names of a real path, through those of the noted mounts that show the same files. */
  aliasesOf(path: string): readonly string[];
  /** The same for a directory and, where a mount shows only a part of it, for that part. */
  aliasesWithin(directory: string): { alias: string; path: string }[];
  /** Hints when one of these real paths, or a symlink on the way to one, may have changed. */
  watch(paths: DeclaredPath[], context: WatchContext): Promise<Disarm>;
}

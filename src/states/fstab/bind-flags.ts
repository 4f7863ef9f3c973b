// A bind's line must name flags that we give it without being told, or mount(8) leaves them out.

import type { CallOptions } from '../../base/limits.js';
import { cleanPath, isWithin } from '../../base/paths.js';
import { readFile } from '../../fs/contents.js';
import { listMatching } from '../../fs/text-files.js';
import type { FstabReading } from '../../fstab/file.js';
import { mountsOf } from '../../host/host.js';
import type { MountTable } from '../../host/table.js';
import { mountFlagsOf, wordsOfFlags } from '../../mount/flags.js';
import { type MountOptions, parseWords } from '../../mount/options.js';
import { MS, meaningOf, PER_MOUNT } from '../../mount/words.js';
import type { Obstacle } from './line.js';
import { linesOver, unlessPassing } from './probes.js';

const RESTRICTIONS = MS.RDONLY | MS.NOSUID | MS.NODEV | MS.NOEXEC | MS.NOSYMFOLLOW;

/** Whether the host's libmount uses the kernel's newer mount calls, as util-linux 2.39 does. */
export async function hasNewMountApi(limits: CallOptions): Promise<boolean> {
  const multiarch = await listMatching('/usr/lib', /-linux-/, limits).catch(unlessPassing);
  for (const folder of ['/usr/lib64', ...(multiarch ?? []), '/usr/lib', '/lib64', '/lib']) {
    const library = await readFile(`${folder}/libmount.so.1`, limits).catch(unlessPassing);
    if (library) return library.contents.includes('mount_setattr');
  }
  return false;
}

/** The flags that `source` will have at boot: those of its line, if that is not mounted yet. */
function flagsAt(source: string, target: string, reading: FstabReading, table: MountTable): number {
  const top = table.containing(source);
  // A bind onto its own source hides the mount that it inherits from.
  const live = top?.target === target ? (table.parentOf(top) ?? top) : top;
  const [line] = linesOver(source, target, reading);
  if (!line || table.at(cleanPath(line.target))) return live ? mountFlagsOf(live) : 0;
  return parseWords(line.options.filter((word) => meaningOf(word).is === 'flag')).flags;
}

function hasSubmounts(
  source: string,
  target: string,
  reading: FstabReading,
  table: MountTable,
): boolean {
  const own = table.containing(source);
  // A bind of a directory on itself has its source's submounts below it, and any other only copies.
  const isBelow = (path: string): boolean =>
    path !== source && isWithin(path, source) && (source === target || !isWithin(path, target));
  return [...(own ? table.childrenOf(own) : []), ...reading.entries].some(
    (one) => one.target[0] === '/' && isBelow(cleanPath(one.target)),
  );
}

/** The words that the line needs beside the declared ones. */
export async function bindWords(
  {
    uses,
    source: declared,
    target,
    words = [],
  }: { uses: string[]; source: string; target: string; words: readonly string[] | undefined },
  options: MountOptions,
  reading: FstabReading,
  limits: CallOptions,
): Promise<{ words: string[]; obstacles: Obstacle[] }> {
  if (!(options.mentioned & PER_MOUNT)) return { words: [], obstacles: [] };
  const { table } = mountsOf(limits);
  const source = uses[0] ?? cleanPath(declared);
  const named = (flags: number): string[] => wordsOfFlags(flags).filter((word) => word !== 'rw');
  // Given any flag, mount(8) before util-linux 2.39 clears all the others.
  const ofSource = flagsAt(source, target, reading, table);
  const inherited = named(ofSource & RESTRICTIONS & ~options.mentioned & ~options.flags);
  if (!(options.flags & PER_MOUNT)) {
    if (!(ofSource & RESTRICTIONS & options.mentioned)) return { words: [], obstacles: [] };
    // Given none, it clears none either, so `rw` or `exec` needs a flag beside it.
    const atime = ofSource & MS.NOATIME ? 'noatime' : 'relatime';
    return { words: inherited.length > 0 ? inherited : [atime], obstacles: [] };
  }
  if (options.bind !== 'rbind' || !hasSubmounts(source, target, reading, table))
    return { words: inherited, obstacles: [] };
  const flags = named(options.flags & PER_MOUNT);
  const recursive = flags
    .map((word) => `${word}=recursive`)
    .filter((word) => !words.includes(word));
  const cause =
    `this host's mount(8) can't give ${flags.join()} to the submounts of ${source}, which takes util-linux 2.39; ` +
    'declare a bind for each of them instead';
  if (await hasNewMountApi(limits)) return { words: [...inherited, ...recursive], obstacles: [] };
  // Data that was to be read-only could be lost. For the other flags, a refusal would cost the mount.
  return { words: inherited, obstacles: [{ cause, isFatal: !!(options.flags & MS.RDONLY) }] };
}

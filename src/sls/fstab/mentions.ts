// Order that only the text of a line shows: a daemon's own paths, and systemd's words for it.

import { cleanPath, isWithin } from '../../base/paths.js';
import type { FstabEntry } from '../../fstab/parse.js';

type Line = Pick<FstabEntry, 'source' | 'target' | 'options'>;

const ORDERING = /^x-systemd\.(?:requires|after|(?:requires|wants)-mounts-for)=(\/.*)/s;

/** As in `bindfs#/srv/a`, or mergerfs's `/mnt/disk*:/mnt/new=RW`. */
function pathsIn({ source, options }: Line): string[] {
  const listed = /^(?:[\w.-]+#)?\/(?!\/)/.test(source) && /[#:*?[]/.test(source);
  return [
    ...(listed ? source.split(/[#:=]/).filter((part) => part[0] === '/') : []),
    ...options.flatMap((word) => ORDERING.exec(word)?.[1] ?? []),
  ];
}

/** Those of the mount points `earlier` that hold a path which the line mentions. */
export function mentionedBy(entry: Line, earlier: ReadonlyMap<string, unknown>): string[] {
  const paths = pathsIn(entry);
  if (paths.length === 0) return [];
  const isMentioned = (target: string, path: string): boolean => {
    const [start = ''] = path.split(/[*?[]/);
    return isWithin(cleanPath(start), target) || (start !== path && target.startsWith(start));
  };
  return [...earlier.keys()].filter(
    (target) => !isWithin(target, entry.target) && paths.some((path) => isMentioned(target, path)),
  );
}

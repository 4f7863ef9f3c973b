// Unpacks what native/watch/changes/output.cc packs.
import type { NativeChunk } from '../../binding/watch.js';
import type { FileChange } from './types.js';

const TYPES = ['added', 'changed', 'removed', 'moved'] as const;
const NUMBERS_PER_CHANGE = 11;

function kindOf(mode: number): FileChange['kind'] {
  const format = mode & 0o170000;
  if (format === 0o100000) return 'file';
  if (format === 0o040000) return 'directory';
  return format === 0o120000 ? 'symlink' : 'other';
}

/** Appends the changes of a chunk. */
export function decodeChunk({ numbers, paths }: NativeChunk, changes: FileChange[]): void {
  const texts = paths.split('\0');
  let next = 0;
  for (let start = 0; start < numbers.length; start += NUMBERS_PER_CHANGE) {
    const at = (index: number): number => numbers[start + index] as number;
    const type = TYPES[at(0)] as FileChange['type'];
    const path = texts[next++] as string;
    const mode = at(1);
    const kind = kindOf(mode);
    const change: FileChange =
      type === 'moved' ? { type, path, from: texts[next++] as string, kind } : { type, path, kind };
    changes.push(change);
    if (at(9) !== 0) change.pid = at(9);
    if (type === 'removed') continue;
    change.stats = {
      size: at(2),
      mtimeMs: at(6),
      ctimeMs: at(7),
      birthtimeMs: at(8),
      ino: at(3),
      mode,
      uid: at(4),
      gid: at(5),
    };
    if (at(10) === 0) change.settled = false;
  }
}

// Rotated files that we can't decompress. Each is a log that we knew, or else its lines are lost.
import { HostStateError } from '../../base/errors.js';

/** By extension, the size that an empty file has once it is compressed. */
export const EMPTY_ARCHIVE_BYTES: ReadonlyMap<string, number> = new Map(
  Object.entries({
    xz: 32,
    bz2: 14,
    zst: 13,
    lz4: 15,
    lz: 36,
    lzma: 23,
    lzo: 42,
    br: 2,
    Z: 3,
    zip: 22,
    '7z': 32,
  }),
);

const extensionOf = (path: string): string => path.slice(path.lastIndexOf('.') + 1);

export const isArchive = (path: string): boolean => EMPTY_ARCHIVE_BYTES.has(extensionOf(path));

export interface Archive {
  path: string;
  size: number;
  mtimeMs: number;
}

export function hasLines({ path, size }: Archive): boolean {
  return size > (EMPTY_ARCHIVE_BYTES.get(extensionOf(path)) ?? 0);
}

interface Known {
  isArchived: boolean;
  record: { head: string };
}

/** Takes the oldest of the new archives for the logs whose files have gone, and gives the rest. */
export function withoutKnown(archives: Archive[], gone: Known[]): Archive[] {
  const known = gone
    .filter((log) => !log.isArchived && log.record.head !== '')
    .slice(0, archives.length);
  for (const log of known) log.isArchived = true;
  return archives.slice(known.length);
}

export function lostIn(archive: Archive, path: string): HostStateError {
  const message = `${path} was rotated to ${archive.path}, which tail can't decompress, so the lines in it are skipped`;
  return new HostStateError('ERR_LINES_LOST', message, { path });
}

// The names that rotation gives a log: app.log.1, app.log-20270102.gz and app.1.log.
import { childOf, nameOf, parentOf } from '../../base/paths.js';
import { EMPTY_ARCHIVE_BYTES } from './archives.js';

const NUMBER = String.raw`\.(\d{1,4})`;
const DATE = String.raw`[-._](\d{4}[-._]?\d\d[-._]?\d\d(?:[-._T:]?\d+)*)`;
const COMPRESSED = String.raw`\.(?:gz|${[...EMPTY_ARCHIVE_BYTES.keys()].join('|')})`;
const ROTATED = new RegExp(`^(.+?)(?:${NUMBER}|${DATE})(\\.[a-zA-Z]+)??(?:${COMPRESSED})?$`, 's');

const COMPRESSED_END = new RegExp(`${COMPRESSED}$`);

/** The name that a file had before it was compressed. */
export const uncompressedName = (name: string): string => name.replace(COMPRESSED_END, '');

export interface RotatedName {
  /** The name or path of the log. */
  log: string;
  /** Whether the number or date comes after the log's whole name. */
  isSuffix: boolean;
  /** Sorts the files of one log, oldest first. */
  order: string;
}

export function parseRotatedName(name: string): RotatedName | undefined {
  const [, stem, number, date, extension = ''] = ROTATED.exec(name) ?? [];
  if (stem === undefined) return undefined;
  const order = date ? `0${date}` : `1${99_999 - Number(number)}`;
  return { log: stem + extension, isSuffix: extension === '', order };
}

/** The path of the log that `path` would be a rotated file of. */
export function rotatedFrom(path: string): { log: string; isSuffix: boolean } | undefined {
  const name = parseRotatedName(nameOf(path));
  return name && { log: childOf(parentOf(path), name.log), isSuffix: name.isSuffix };
}

/** The regular files of a directory at one moment. */
export class Listing {
  readonly #names: string[];
  readonly #inodes: Float64Array;
  #rotated: Map<string, number[]> | undefined;
  #byInode: Map<number, number> | undefined;

  constructor(joined: string, inodes: Float64Array) {
    this.#names = joined === '' ? [] : joined.split('/');
    this.#inodes = inodes;
  }

  /** The files that rotation made of the log `name`, and any others that have these inodes. */
  relatedTo(name: string, inodes: number[]): { name: string; inode: number }[] {
    const indexes = new Set(this.#rotatedByLog().get(name));
    for (const inode of inodes) {
      this.#byInode ??= new Map(Array.from(this.#inodes, (each, index) => [each, index]));
      const index = this.#byInode.get(inode);
      if (index !== undefined) indexes.add(index);
    }
    return [...indexes].map((index) => ({
      name: this.#names[index] as string,
      inode: this.#inodes[index] as number,
    }));
  }

  #rotatedByLog(): Map<string, number[]> {
    if (this.#rotated) return this.#rotated;
    this.#rotated = new Map();
    for (const [index, name] of this.#names.entries()) {
      const log = parseRotatedName(name)?.log;
      if (log !== undefined && !this.#rotated.get(log)?.push(index))
        this.#rotated.set(log, [index]);
    }
    return this.#rotated;
  }
}

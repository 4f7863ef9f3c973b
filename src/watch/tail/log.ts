// One file's worth of a log, from its first byte until it is rotated, and how far it has been read.
import type { LogFile, Read } from './files.js';
import { type Chunk, completeLength } from './lines.js';

/** How many of the bytes before a position show that a file still has the same contents. */
const ANCHOR_BYTES = 128;
const LEAST_READ_BYTES = 1024;
const MOST_READ_BYTES = 2 ** 19;
const BYTE_ORDER_MARK = Buffer.from('\ufeff');

export interface Position {
  offset: number;
  /** The bytes just before it, as Latin-1. */
  anchor: string;
}

export const START: Position = { offset: 0, anchor: '' };

/** What a checkpoint has of a file. */
export interface LogRecord extends Position {
  /** As its lines are reported. */
  path: string;
  identity: string;
  inode: number;
  birthMs: number;
  mount: string;
  /** Its first bytes, as Latin-1. */
  head: string;
  size: number;
  /** Its modification time when it was first seen. */
  firstMs: number;
}

export function positionIn(bytes: Buffer, index: number, offset: number): Position {
  return { offset, anchor: bytes.toString('latin1', Math.max(0, index - ANCHOR_BYTES), index) };
}

/** The start of the last line if that has no end yet, and otherwise the end of the file. */
export async function lastLineStart(file: LogFile, size: number, most: number): Promise<Position> {
  if (size === 0 || file.isCompressed) return { offset: size, anchor: '' };
  for (const length of [LEAST_READ_BYTES, most]) {
    const start = Math.max(0, size - length - ANCHOR_BYTES);
    const { bytes } = await file.read(start, size - start);
    const end = bytes.lastIndexOf('\n') + 1;
    if (end > 0 || start === 0) return positionIn(bytes, end, start + end);
    if (length === most) return positionIn(bytes, bytes.length, start + bytes.length);
  }
  return START;
}

export class Log {
  record: Omit<LogRecord, keyof Position>;
  /** Up to here it has been read, and up to there its lines have been handed over. */
  cursor: Position;
  delivered: Position;
  file: LogFile | undefined;
  /** Whether there may be more to read. */
  isDirty = true;
  /** Whether it was read to its end after it was rotated, in this run. */
  isRetired = false;
  /** Whether a rotated file that we can't decompress has been taken for it. */
  isArchived = false;
  /** When it last grew or was rotated, on the clock of `now()`. */
  activeAt = 0;
  /** The length of an unfinished line that filled the last read. */
  #unfinished = 0;
  /** The unfinished line at the end of the file, which a truncation would destroy. */
  #held: Buffer | undefined;
  /** As the watcher last saw it. The file may have had other contents by then. */
  #noticedSize = 0;

  constructor({ offset, anchor, ...record }: LogRecord) {
    this.record = record;
    this.cursor = { offset, anchor };
    this.delivered = this.cursor;
  }

  get readLength(): number {
    const size = Math.max(this.record.size, this.#noticedSize);
    const known = Math.min(size - this.cursor.offset + 1, MOST_READ_BYTES);
    const expected = this.file?.isCompressed ? MOST_READ_BYTES : known;
    return Math.max(expected, LEAST_READ_BYTES, this.#unfinished * 2);
  }

  noticeSize(size: number): 'shrunk' | undefined {
    const before = this.#noticedSize;
    this.#noticedSize = size;
    if (size >= Math.max(before, this.cursor.offset)) return undefined;
    // So the bytes that were noticed before have been there, and are gone.
    if (size < before && !this.file?.isCompressed)
      this.record.size = Math.max(this.record.size, before);
    return 'shrunk';
  }

  /** Moves the cursor past the unfinished line that was held back, and gives it. */
  takeHeld(): Chunk | undefined {
    const [bytes, { offset, anchor }] = [this.#held, this.cursor];
    if (!bytes) return undefined;
    this.#held = undefined;
    const passed = Buffer.concat([Buffer.from(anchor, 'latin1'), bytes]);
    this.cursor = positionIn(passed, passed.length, offset + bytes.length);
    return { path: this.record.path, bytes, offset, isCut: false };
  }

  /** Reads the anchor, and `length` bytes after it. */
  readFrom(file: LogFile, length: number, asksForWriter = false): Promise<Read> {
    const { offset, anchor } = this.cursor;
    return file.read(offset - anchor.length, anchor.length + length, asksForWriter);
  }

  /** Whether the file that `readFrom` read has the contents that this log had. */
  isIn({ head, bytes }: Read): boolean {
    const { anchor } = this.cursor;
    return (
      head.startsWith(this.record.head) && bytes.toString('latin1', 0, anchor.length) === anchor
    );
  }

  /**
   * Moves the cursor past the whole lines of a read, and gives them. With `isFinal`, the file will
   * not grow, so its end is the end of a line.
   */
  advance(read: Read, length: number, isFinal: boolean, maxLineBytes: number): Chunk {
    const { offset, anchor } = this.cursor;
    const fresh = read.bytes.subarray(anchor.length);
    const isAtEnd = fresh.length < length;
    const skipped = this.#paddingOf(fresh);
    const rest = fresh.subarray(skipped);
    const takesAll = isAtEnd && isFinal;
    const bytes = takesAll ? rest : rest.subarray(0, completeLength(rest, maxLineBytes));
    const moved = skipped + bytes.length;
    if (moved > 0) this.cursor = positionIn(read.bytes, anchor.length + moved, offset + moved);
    this.#unfinished = moved === 0 && !isAtEnd ? length : 0;
    this.#held = isAtEnd && moved < fresh.length ? Buffer.from(fresh.subarray(moved)) : undefined;
    if (isAtEnd) this.#noticedSize = 0;
    this.isDirty ||= !isAtEnd;
    this.record.head = read.head;
    // A compressed file's length is known only at its end.
    const reached = offset + fresh.length + Number(!isAtEnd);
    this.record.size = this.file?.isCompressed ? reached : Math.max(read.size, offset + moved);
    const isCut = !takesAll && bytes.at(-1) !== 10;
    return { path: this.record.path, bytes, offset: offset + skipped, isCut };
  }

  /** A byte order mark, or the hole that a writer without O_APPEND leaves after a truncation. */
  #paddingOf(bytes: Buffer): number {
    const { offset, anchor } = this.cursor;
    if (offset === 0 && BYTE_ORDER_MARK.equals(bytes.subarray(0, 3))) return 3;
    if (bytes[0] !== 0 || /[^\0]/.test(anchor)) return 0;
    let length = 1;
    while (bytes[length] === 0) length++;
    return length;
  }
}

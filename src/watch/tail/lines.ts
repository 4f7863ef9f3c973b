// From the bytes of a log to its lines.
import { isAscii } from 'node:buffer';
import { pathFromBytes } from '../../base/bytes.js';
import type { TailLine } from './types.js';

const LF = 10;
const CR = 13;

/** Whole lines of one file. The last lacks its end if `isCut`, or if the file ends that way. */
export interface Chunk {
  path: string;
  bytes: Buffer;
  offset: number;
  /** The last line goes on in the next chunk. */
  isCut: boolean;
}

/** The end of the longest piece from `start` that fits in `most` bytes and splits no character. */
function pieceEnd(bytes: Buffer, start: number, most: number): number {
  for (let end = start + most; end > start + most - 4; end--) {
    if (((bytes[end] ?? 0) & 0xc0) !== 0x80) return end;
  }
  return start + most;
}

/** How many of these bytes can be handed over while the file may still grow. */
export function completeLength(bytes: Buffer, maxLineBytes: number): number {
  let end = bytes.lastIndexOf(LF) + 1;
  // One byte more may be the CR of a line that just fits.
  while (bytes.length - end > maxLineBytes + 1) end = pieceEnd(bytes, end, maxLineBytes);
  return end;
}

/** For ASCII in which no line is too long. */
function splitText(text: string, { path, offset }: Chunk, lines: TailLine[]): number {
  let start = 0;
  for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', start)) {
    const line = text.slice(start, text.charCodeAt(end - 1) === CR ? end - 1 : end);
    lines.push({ path, line, offset: offset + start });
    start = end + 1;
  }
  return start;
}

/** The same for any text, whose offsets are then found in the bytes. */
function splitWideText(text: string, { path, bytes, offset }: Chunk, lines: TailLine[]): number {
  let [start, byte] = [0, 0];
  for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', start)) {
    const line = text.slice(start, text.charCodeAt(end - 1) === CR ? end - 1 : end);
    lines.push({ path, line, offset: offset + byte });
    // A line has at least as many bytes as characters.
    byte += end - start;
    while (bytes[byte++] !== LF);
    start = end + 1;
  }
  return byte;
}

function splitBytes(chunk: Chunk, from: number, maxLineBytes: number, lines: TailLine[]): void {
  const { path, bytes, offset, isCut } = chunk;
  for (let start = from; start < bytes.length; ) {
    const found = bytes.indexOf(LF, start);
    const isEnded = found >= 0;
    const end = isEnded ? found - Number(found > start && bytes[found - 1] === CR) : bytes.length;
    do {
      const stop = end - start > maxLineBytes ? pieceEnd(bytes, start, maxLineBytes) : end;
      const line = {
        path,
        line: pathFromBytes(bytes.subarray(start, stop)),
        offset: offset + start,
      };
      lines.push(stop < end || (isCut && !isEnded) ? { ...line, partial: true } : line);
      start = stop;
    } while (start < end);
    start = isEnded ? found + 1 : end;
  }
}

/** Where to cut a chunk so that its first part has about `most` bytes, and whole lines. */
export function cutAfterLine({ bytes }: Chunk, most: number): number {
  if (bytes.length <= most) return bytes.length;
  return bytes.lastIndexOf(LF, most) + 1 || bytes.indexOf(LF, most) + 1 || bytes.length;
}

/** Appends the lines of a chunk. */
export function decodeChunk(chunk: Chunk, maxLineBytes: number, lines: TailLine[]): void {
  const { bytes } = chunk;
  let done = 0;
  if (bytes.length <= maxLineBytes) {
    done = isAscii(bytes)
      ? splitText(bytes.toString('latin1'), chunk, lines)
      : splitWideText(pathFromBytes(bytes), chunk, lines);
  }
  splitBytes(chunk, done, maxLineBytes, lines);
}

// The one place where state files, pillars and templates are read and decoded.
import fs from 'node:fs';
import { accessDenied, HostStateError, messageOf } from '../base/errors.js';
import { invalid, type Origin } from './problems.js';

export const MAX_FILE_BYTES = 16 * 1024 * 1024;

/** Text that is ready for the YAML reader, and where each of its lines came from. */
export interface Source {
  text: string;
  /** It is `secret` or `unknown` if any line up to `lastLine` is. */
  originOf(line: number, lastLine?: number): Origin;
  /** Of a template's output: the same lines, without what came from the pillar. */
  withoutSecrets?(): string;
}

export function plainSource(file: string, text: string): Source {
  return { text, originOf: (line) => ({ file, line }) };
}

/** Why Node could not read a file, without its repeat of the syscall and the path. */
export function unreadable(file: string, cause: unknown): HostStateError {
  const denied = accessDenied(cause);
  if (denied) return denied;
  const reason = /^[A-Z]+: ([^,]+)/.exec(messageOf(cause))?.[1] ?? messageOf(cause);
  return new HostStateError('ERR_INVALID_STATE', `can't read ${file}: ${reason}`, { cause });
}

function readUpTo(path: string, limit: number): Buffer | undefined {
  const fd = fs.openSync(path, 'r');
  try {
    const { size } = fs.fstatSync(fd);
    if (size > limit) return undefined;
    // A pipe has no size, and a device may have no end.
    const chunks: Buffer[] = [];
    for (let total = 0; total <= limit; ) {
      const chunk = Buffer.allocUnsafe(total === 0 && size > 0 ? size : 4096 + total);
      const count = fs.readSync(fd, chunk);
      if (count === 0) return Buffer.concat(chunks);
      chunks.push(count < chunk.length ? Buffer.from(chunk.subarray(0, count)) : chunk);
      total += count;
    }
    return undefined;
  } finally {
    fs.closeSync(fd);
  }
}

/** `file` is what an error calls it. */
export function readBytes(path: string, file: string, maxBytes = MAX_FILE_BYTES): Buffer {
  let bytes: Buffer | undefined;
  try {
    bytes = readUpTo(path, maxBytes);
  } catch (cause) {
    throw unreadable(file, cause);
  }
  if (bytes) return bytes;
  throw invalid({ file, line: 1 }, 'the file is larger than the limit of 16 MiB');
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split('\n').length;
}

function decodeUnicode(bytes: Buffer, file: string): string {
  const [first, second] = bytes;
  // Without a byte order mark, UTF-16 shows by the zero halves of its ASCII characters.
  const little = (first === 0xff && second === 0xfe) || (first && second === 0 && bytes[3] === 0);
  const big = (first === 0xfe && second === 0xff) || (first === 0 && second && bytes[2] === 0);
  if ((little || big) && bytes.length % 2 === 0) {
    return (big ? Buffer.from(bytes).swap16() : bytes).toString('utf16le');
  }
  const text = bytes.toString();
  if (!text.includes('\ufffd')) return text;
  const again = Buffer.from(text);
  const stray = bytes.findIndex((byte, index) => byte !== again[index]);
  if (stray < 0 && again.length === bytes.length) return text;
  const line = lineAt(bytes.toString('latin1'), stray < 0 ? bytes.length : stray);
  throw invalid({ file, line }, 'this line is not UTF-8 or UTF-16; save the file as UTF-8');
}

/** UTF-8 or UTF-16, with or without a byte order mark and with any line ends, as clean text. */
export function decodeText(bytes: Buffer, file: string): string {
  const text = decodeUnicode(bytes, file)
    .replace(/^\ufeff+/, '')
    .replace(/\r\n?/g, '\n');
  const nul = text.indexOf('\0');
  if (nul >= 0) throw invalid({ file, line: lineAt(text, nul) }, 'this line has a NUL byte');
  return text;
}

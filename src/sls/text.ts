// The one place where state files, pillars and templates are read and decoded.

import fs from 'node:fs';
import { accessDenied, HostStateError, messageOf } from '../base/errors.js';
import { decodeText } from '../base/text.js';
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

/** The text of a file, with `\n` for any line end. Throws at a line that is not text. */
export function sourceText(bytes: Buffer, file: string): string {
  const text = decodeText(bytes)
    .replace(/^\ufeff+/, '')
    .replace(/\r\n?/g, '\n');
  const refuse = (offset: number, problem: string): void => {
    if (offset < 0) return;
    throw invalid({ file, line: lineAt(text, offset) }, `${problem}; save the file as UTF-8`);
  };
  refuse(text.indexOf('\0'), 'this line has a NUL byte, as UTF-16 without a byte order mark does');
  refuse(text.search(/\p{Cs}/u), 'this line is not UTF-8');
  return text;
}

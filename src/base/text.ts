import { pathFromBytes } from './bytes.js';

/** UTF-8, or the UTF-16 that a byte order mark announces. Other bytes are kept as in a path. */
export function decodeText(bytes: Buffer): string {
  const even = bytes.subarray(0, bytes.length & ~1);
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return even.toString('utf16le', 2);
  if (bytes[0] === 0xfe && bytes[1] === 0xff)
    return Buffer.from(even).swap16().toString('utf16le', 2);
  return pathFromBytes(bytes).replace(/^\ufeff/, '');
}

// A byte that is not part of valid UTF-8 stands in a string as the lone surrogate U+DC00 + byte.

const ESCAPED_BYTE = /([\udc80-\udcff])/u;
// Over Latin-1 text: a run of valid UTF-8, or else one stray byte.
const UTF8_RUN_OR_BYTE =
  /((?:[^\x80-\xff]|[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}){1,1024})|[\x80-\xff]/g;

/** Converts a path from hoststate to its bytes. Pass these to `fs` when a name may not be UTF-8. */
export function pathToBytes(path: string): Buffer {
  if (!ESCAPED_BYTE.test(path)) return Buffer.from(path);
  return Buffer.concat(
    path
      .split(ESCAPED_BYTE)
      .map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) & 0xff) : Buffer.from(part))),
  );
}

/** Converts a path's bytes, which need not be UTF-8, to a string. `pathToBytes` reverses it. */
export function pathFromBytes(bytes: Uint8Array): string {
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  const text = buffer.toString();
  if (!text.includes('\ufffd')) return text;
  return buffer
    .toString('latin1')
    .replace(UTF8_RUN_OR_BYTE, (match: string, run: string | undefined) =>
      run
        ? Buffer.from(run, 'latin1').toString()
        : String.fromCharCode(0xdc00 + match.charCodeAt(0)),
    );
}

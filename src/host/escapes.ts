// The octal escapes of mountinfo and fstab.
import { pathFromBytes, pathToBytes } from '../base/bytes.js';

export function unescapeField(field: string): string {
  if (!field.includes('\\')) return field;
  const bytes = pathToBytes(field)
    .toString('latin1')
    .replace(/\\([0-3][0-7]{2})/g, (_, octal: string) =>
      String.fromCharCode(Number.parseInt(octal, 8)),
    );
  return pathFromBytes(Buffer.from(bytes, 'latin1'));
}

/** Keeps a value one field of one line, and never a comment or a byte order mark. */
export function escapeField(value: string): string {
  return value.replace(
    // biome-ignore lint/suspicious/noControlCharactersInRegex: these are what must be escaped
    /[\x00-\x20\\\x7f]|^[#\ufeff]/g,
    (character) =>
      [...pathToBytes(character)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`).join(''),
  );
}

/** Splits at commas outside double quotes, and drops empty words. */
export function splitOptions(options: string): string[] {
  const words = options.includes('"')
    ? (options.match(/(?:"[^"]*"?|[^,"])+/g) ?? [])
    : options.split(',');
  return words.includes('') ? words.filter((word) => word !== '') : words;
}

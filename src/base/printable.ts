const NAMED_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
// Controls, stray bytes, line separators and the marks that reorder text.
const UNPRINTABLE = /[\p{Cc}\p{Cs}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Escapes whatever a terminal would act on, so that one value stays one line of plain text. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0);
    const isByte = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff);
    if (!isByte) return `\\u${code.toString(16).padStart(4, '0')}`;
    return NAMED_ESCAPES[character] ?? `\\x${(code & 0xff).toString(16).padStart(2, '0')}`;
  });
}

// Reads the values of unit settings, as systemd.syntax(7) and systemd.time(7) spell them. Pure.
import { expected } from '../base/fields.js';

export const UNLIMITED: bigint = 2n ** 64n - 1n;

const SECOND = 1e6;
const TIME_UNITS: [RegExp, microseconds: number][] = [
  [/^(|s|sec|seconds?)$/, SECOND],
  [/^(us|usec|µs|μs)$/, 1],
  [/^(ms|msec)$/, 1e3],
  [/^(m|min|minutes?)$/, 60 * SECOND],
  [/^(h|hr|hours?)$/, 3600 * SECOND],
  [/^(d|days?)$/, 86_400 * SECOND],
  [/^(w|weeks?)$/, 604_800 * SECOND],
  [/^(M|months?)$/, 2_629_800 * SECOND],
  [/^(y|years?)$/, 31_557_600 * SECOND],
];

/** The sum of terms such as `1min 30s`. */
function sum(text: string, factorOf: (unit: string) => number | undefined): bigint | undefined {
  if (text === 'infinity') return UNLIMITED;
  let [total, length] = [0n, 0];
  for (const [term, whole, fraction = '', unit] of text.matchAll(
    /(\d+)(?:\.(\d+))? *([^\d .]*) */gy,
  )) {
    const factor = factorOf(unit as string);
    if (factor === undefined) return undefined;
    total += (BigInt(`${whole}${fraction}`) * BigInt(factor)) / 10n ** BigInt(fraction.length);
    length += term.length;
  }
  return length > 0 && length === text.length && total <= UNLIMITED ? total : undefined;
}

/** In microseconds. A bare number is seconds. */
export function parseTime(text: string, name: string): bigint {
  const time = sum(text, (unit) => TIME_UNITS.find(([names]) => names.test(unit))?.[1]);
  if (time === undefined) throw expected(name, 'a time such as 30, "1min 30s" or "infinity"', text);
  return time;
}

export function parseSize(text: string, name: string, base = 1024): bigint {
  const size = sum(text, (unit) =>
    /^[BKMGTPE]?$/.test(unit) ? base ** 'BKMGTPE'.indexOf(unit) : undefined,
  );
  if (size === undefined) throw expected(name, 'a number such as 100, "64M" or "infinity"', text);
  return size;
}

/** In hundredths of a percent, or undefined if it is no percentage. */
export function parsePercent(text: string): number | undefined {
  return /^\d+(\.\d\d?)?%$/.test(text) ? Math.round(Number.parseFloat(text) * 100) : undefined;
}

export function parseBoolean(text: string, name: string): boolean {
  if (/^(1|y|yes|t|true|on)$/i.test(text)) return true;
  if (/^(0|n|no|f|false|off)$/i.test(text)) return false;
  throw expected(name, 'true or false', text);
}

export function parseInteger(text: string, name: string, radix: 8 | 10 = 10): number {
  if ((radix === 8 ? /^[0-7]+$/ : /^-?\d+$/).test(text)) return Number.parseInt(text, radix);
  throw expected(name, radix === 8 ? 'an octal mode such as "0750"' : 'a whole number', text);
}

/** `SIGTERM`, `TERM` or a number. */
export function parseSignal(given: unknown, name: string): number {
  const text = typeof given === 'string' || typeof given === 'number' ? String(given) : '';
  const signals: Record<string, number> = process.getBuiltinModule('node:os').constants.signals;
  const number = /^\d+$/.test(text) ? Number(text) : signals[`SIG${text.replace(/^SIG/, '')}`];
  if (number !== undefined && number >= 1 && number <= 64) return number;
  throw expected(name, 'a signal such as SIGTERM, or its number', given);
}

const ESCAPES: Record<string, string> = {
  a: '\x07',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  s: ' ',
  t: '\t',
  v: '\v',
  '\\': '\\',
  '"': '"',
  "'": "'",
  ' ': ' ',
  ';': ';',
};

/** Splits at white space, but not within quotes, and reads C escapes. */
export function splitWords(text: string, name: string): string[] {
  const word = /(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\.|[^\s"'\\])+/gs;
  if (text.replace(word, '').trim()) throw expected(name, 'words whose quotes are closed', text);
  const withoutEscapes = (part: string): string =>
    part.replace(/\\(x[0-7][\da-fA-F]|.)/gs, (all, code: string) =>
      code.length > 1 ? String.fromCharCode(Number(`0${code}`)) : (ESCAPES[code] ?? all),
    );
  return (text.match(word) ?? []).map((one) =>
    one.replace(/"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|\\./gs, (all, double, single) =>
      withoutEscapes(double ?? single ?? all),
    ),
  );
}

/** A number for one of these is a mode, and is written in octal. */
export function isModeSetting(name: string): boolean {
  return /^(UMask|SocketMode|\w*DirectoryMode)$/.test(name);
}

/** How a number or boolean is written for this setting; undefined for anything else but a string. */
export function settingText(name: string, value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  if (value === Number.POSITIVE_INFINITY) return 'infinity';
  if (typeof value !== 'bigint' && !Number.isFinite(value)) return undefined;
  return isModeSetting(name) ? (value as number).toString(8).padStart(4, '0') : String(value);
}

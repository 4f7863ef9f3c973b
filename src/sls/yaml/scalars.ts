// What an unquoted word means to Salt: YAML 1.1 as PyYAML reads it, with no octal and no dates.
import { float, type Scalar, whole } from '../values.js';

const WORDS = new Map<string, Scalar>([
  ['', null],
  ['~', null],
]);
for (const [value, words] of [
  [true, ['Yes', 'True', 'On']],
  [false, ['No', 'False', 'Off']],
  [null, ['Null']],
] as const) {
  for (const word of words) {
    for (const form of [word, word.toLowerCase(), word.toUpperCase()]) WORDS.set(form, value);
  }
}

const INTEGER = /^[-+]?(?:0b[01_]+|0x[\da-fA-F_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*)$/;
const FLOAT =
  /^(?:(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?|[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*)$/;
// Python's own limit. Longer runs of digits take quadratic time to convert.
const MAX_DIGITS = 4300;

function integer(text: string): Scalar {
  const digits = text.replace(/^[-+]|_/g, '');
  if (digits === '0b' || digits === '0x') return text;
  // Salt drops leading zeros, so that 0755 is 755. It overlooks those after a sign.
  const size = /^[-+]0[0-7_]/.test(text)
    ? BigInt(`0o${digits}`)
    : digits.split(':').reduce((sum, part) => sum * 60n + BigInt(part), 0n);
  return whole(text[0] === '-' ? -size : size);
}

function fraction(text: string): Scalar {
  const parts = text.replace(/^[-+]|_/g, '').split(':');
  const size = parts.reduce((sum, part) => sum * 60 + Number(part), 0);
  return float(text[0] === '-' ? -size : size);
}

export function plainScalar(text: string): Scalar {
  const word = WORDS.get(text);
  if (word !== undefined) return word;
  if (!/^[-+.\d]/.test(text) || text.length > MAX_DIGITS) return text;
  if (INTEGER.test(text)) return integer(text);
  if (FLOAT.test(text)) return fraction(text);
  if (/^[-+]?\.(?:inf|Inf|INF)$/.test(text)) return text[0] === '-' ? -Infinity : Infinity;
  return /^\.(?:nan|NaN|NAN)$/.test(text) ? Number.NaN : text;
}

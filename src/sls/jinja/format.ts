// Python's `%` and `str.format`.
import { isDict, type Value } from '../values.js';
import {
  asNumber,
  defined,
  isFloat,
  lengthOf,
  numeric,
  repr,
  toText,
  wrongType,
} from './convert.js';
import { Fault, spendText } from './run.js';
import { type Named, Tuple } from './runtime-objects.js';

interface Spec {
  fill: string;
  /** `<`, `>`, `^`, or `=` to pad after the sign. */
  align: string | undefined;
  sign: string;
  prefixed: boolean;
  width: number;
  grouping: string;
  precision: number | undefined;
  type: string;
}

const BASES: Record<string, number> = { d: 10, i: 10, u: 10, b: 2, o: 8, x: 16 };

/** `toFixed`, but an exact half goes to the even digit, as in Python. */
export function fixed(size: number, digits: number): string {
  if (size >= 1e21) return `${BigInt(size)}${digits > 0 ? '.' : ''}${'0'.repeat(digits)}`;
  const exact = size.toFixed(Math.min(100, digits + 60));
  const cut = exact.indexOf('.') + 1 + digits;
  const kept = exact.slice(0, cut).replace(/\.$/, '');
  return /^50*$/.test(exact.slice(cut)) && /[02468]$/.test(kept) ? kept : size.toFixed(digits);
}

function exponential(size: number, digits: number): string {
  return size.toExponential(digits).replace(/e([+-])(\d)$/, 'e$10$2');
}

function floatDigits(size: number, type: string, precision = 6): string {
  if (!Number.isFinite(size)) return toText(size);
  if (type === 'f') return fixed(size, precision);
  if (type === '%') return `${fixed(size * 100, precision)}%`;
  if (type === 'e') return exponential(size, precision);
  if (type !== 'g') throw new Fault(`unknown format type ${type}`);
  const digits = Math.max(1, precision);
  const scientific = exponential(size, digits - 1);
  const exponent = Number(scientific.split('e')[1]);
  const text =
    exponent < -4 || exponent >= digits ? scientific : fixed(size, digits - 1 - exponent);
  return text.replace(/(?:\.0*|(\.\d*?)0+)(?=e|$)/, '$1');
}

export function pad(text: string, width: number, fill: string, align: string): string {
  const missing = Math.max(0, width - lengthOf(text));
  spendText(missing);
  const before = align === '>' ? missing : align === '^' ? Math.floor(missing / 2) : 0;
  return fill.repeat(before) + text + fill.repeat(missing - before);
}

function formatText(text: string, { precision, width, fill, align = '<' }: Spec): string {
  const cut = precision === undefined ? text : Array.from(text).slice(0, precision).join('');
  return pad(cut, width, fill, align);
}

function formatNumber(value: Value, spec: Spec): string {
  const number = numeric(value);
  if (number === undefined) throw wrongType('a number to format', value);
  const type = spec.type.toLowerCase();
  const base = BASES[type];
  const size = number < 0 ? -number : number;
  let digits: string;
  if (base) {
    digits = BigInt(typeof size === 'number' ? Math.trunc(size) : size).toString(base);
    digits = pad(digits, spec.precision ?? 0, '0', '>');
  } else if (type === '' && spec.precision === undefined) {
    digits = toText(value).replace(/^-/, '');
  } else {
    digits = floatDigits(Number(size), type || 'g', spec.precision);
  }
  digits = digits.replace(/^\d+/, (run) => run.replace(/\B(?=(\d{3})+$)/g, spec.grouping));
  const negative = base ? number <= -1 : number < 0;
  const lead =
    (negative ? '-' : spec.sign) + (spec.prefixed && base && base !== 10 ? `0${type}` : '');
  const text =
    spec.align === '='
      ? lead + pad(digits, spec.width - lead.length, spec.fill, '>')
      : pad(lead + digits, spec.width, spec.fill, spec.align ?? '>');
  return type === spec.type ? text : text.toUpperCase();
}

function formatPercentField(
  value: Value,
  type: string,
  flags: string,
  width: string,
  precision: string | undefined,
): string {
  const isText = 'src'.includes(type);
  const zeros = flags.includes('0') && !flags.includes('-') && !isText;
  const spec: Spec = {
    fill: zeros ? '0' : ' ',
    align: zeros ? '=' : flags.includes('-') ? '<' : '>',
    sign: flags.includes('+') ? '+' : flags.includes(' ') ? ' ' : '',
    prefixed: flags.includes('#'),
    width: Number(width),
    grouping: '',
    precision: precision === undefined ? undefined : Number(precision),
    type,
  };
  if (!isText) return formatNumber(value, spec);
  const shown =
    type === 'c' && typeof value !== 'string' ? String.fromCodePoint(asNumber(value)) : value;
  return formatText((type === 'r' ? repr : toText)(shown), spec);
}

/** `'%s of %d' % values` */
export function percentFormat(template: string, values: Value): string {
  const queue = values instanceof Tuple ? [...values] : [values];
  const field = /%(?:\(([^)]*)\))?([-+ #0]*)(\d*)(?:\.(\d+))?[hlL]?(.?)/gs;
  let length = template.length;
  const result = template.replace(
    field,
    (
      _,
      key: string | undefined,
      flags: string,
      width: string,
      precision: string | undefined,
      type: string,
    ) => {
      if (type === '%') return '%';
      if (!/^[srcdiuoxXeEfFgG]$/.test(type))
        throw new Fault('a % in this format has no known type');
      const value =
        key === undefined ? queue.shift() : isDict(values) ? values.get(key) : undefined;
      if (value === undefined) throw new Fault('this format has more fields than values');
      const text = formatPercentField(value, type, flags, width, precision);
      length += text.length;
      spendText(length);
      return text;
    },
  );
  const mayBeUnused = isDict(values) || (Array.isArray(values) && !(values instanceof Tuple));
  if (queue.length > 0 && !mayBeUnused) throw new Fault('this format has fewer fields than values');
  return result;
}

function formatValue(value: Value, text: string): string {
  if (text === '') return toText(value);
  const match = /^(?:(.)?([<>=^]))?([-+ ])?(#)?(0)?(\d*)([,_])?(?:\.(\d+))?([a-zA-Z%])?$/su.exec(
    text,
  );
  if (!match) throw new Fault('a field of this format has an invalid part after its colon');
  const [, fill, align, sign = '', prefixed, zeros, width, grouping = '', precision, type = ''] =
    match;
  const isText = typeof value === 'string';
  const spec: Spec = {
    fill: fill ?? (zeros ? '0' : ' '),
    align: align ?? (zeros && !isText ? '=' : undefined),
    sign: sign.replace('-', ''),
    prefixed: prefixed !== undefined,
    width: Number(width),
    grouping,
    precision: precision === undefined ? undefined : Number(precision),
    type: type || (isText || isFloat(value) ? '' : 'd'),
  };
  if (isFloat(value) && BASES[type.toLowerCase()])
    throw new Fault(`a fraction can't be formatted as ${type}`);
  return isText && /^s?$/.test(type) ? formatText(value, spec) : formatNumber(value, spec);
}

/** `'{} of {total}'.format(...)`. `member` looks up the `.name` and `[key]` parts of a field. */
export function braceFormat(
  template: string,
  args: Value[],
  named: Named,
  member: (object: Value, key: Value) => Value,
): string {
  let next = 0;
  let length = template.length;
  const indexOrName = (word: string): Value => (/^\d+$/.test(word) ? Number(word) : word);
  const expand = (text: string): string =>
    text.replace(
      /\{\{|\}\}|\{([^{}!:]*)(?:!([rs]))?(?::((?:[^{}]|\{[^{}]*\})*))?\}|[{}]/g,
      (match, path?: string, conversion?: string, spec = '') => {
        if (path === undefined) {
          if (match.length === 1)
            throw new Fault(`this format has a lone ${match}; write it twice`);
          return match.charAt(0);
        }
        const [first = '', ...steps] = path.replaceAll(']', '').split(/[.[]/);
        const key = first === '' ? next++ : indexOrName(first);
        const start = typeof key === 'number' ? args[key] : named.get(first);
        if (start === undefined)
          throw new Fault(`this format has no value for its field {${path}}`);
        const value = defined(steps.map(indexOrName).reduce(member, start));
        const converted = conversion ? (conversion === 'r' ? repr : toText)(value) : value;
        const result = formatValue(converted, expand(spec));
        length += result.length;
        spendText(length);
        return result;
      },
    );
  return expand(template);
}

// Values as JSON and YAML, spelled as Python spells them, since the text may end up in a file.
import { isOrdered } from '../data.js';
import { type Dict, isDict, isScalar, type Scalar, scalarText, type Value } from '../values.js';
import { plainScalar } from '../yaml/scalars.js';
import { defined, hexEscape, isFloat, joined, toText, wrongType } from './convert.js';
import { order } from './operators.js';
import { spend } from './run.js';
import { Unknown } from './runtime-objects.js';

function entriesOf(dict: Dict, sort: boolean): [Value, Value][] {
  const entries = [...dict];
  const alike = entries.every(([key]) => typeof key === typeof entries[0]?.[0]);
  return sort && alike ? entries.sort(([a], [b]) => order(a, b)) : entries;
}

function leaf(value: Value): Scalar {
  spend(1);
  if (isScalar(value)) return value;
  if (defined(value) instanceof Unknown) return String(value);
  throw wrongType('data to serialize', value);
}

function jsonScalar(value: Scalar): string {
  if (typeof value !== 'string') {
    return typeof value === 'boolean' || value === null ? String(value) : scalarText(value);
  }
  return JSON.stringify(value);
}

/** `json.dumps`, without `ensure_ascii`. */
export function toJson(value: Value, sort: boolean, indent?: string, margin = '\n'): string {
  if (!Array.isArray(value) && !isDict(value)) return jsonScalar(leaf(value));
  const inner = margin + (indent ?? '');
  const keyText = (key: Value): string => (typeof key === 'string' ? key : jsonScalar(leaf(key)));
  const parts = isDict(value)
    ? entriesOf(value, sort).map(
        ([key, item]) => `${jsonScalar(keyText(key))}: ${toJson(item, sort, indent, inner)}`,
      )
    : value.map((item) => toJson(item, sort, indent, inner));
  spend(1);
  const body =
    indent === undefined || parts.length === 0
      ? joined(parts, ', ')
      : inner + joined(parts, `,${inner}`) + margin;
  return isDict(value) ? `{${body}}` : `[${body}]`;
}

const YAML_ESCAPES: Record<string, string> = {
  '\n': '\\n',
  '\t': '\\t',
  '\r': '\\r',
  '"': '\\"',
  '\\': '\\\\',
};
const UNPRINTABLE = /[\p{Cc}\p{Cs}\u2028\u2029\ufeff]/u;

export function doubleQuoted(text: string): string {
  const special = new RegExp(`["\\\\]|${UNPRINTABLE.source}`, 'gu');
  return `"${text.replace(special, (found) => YAML_ESCAPES[found] ?? hexEscape(found))}"`;
}

export function singleQuoted(text: string): string {
  // Within single quotes one line break folds into a space, and n + 1 stand for n.
  return `'${text.replaceAll("'", "''").replace(/\n+/g, '$&\n')}'`;
}

export function yamlScalar(value: Scalar, inFlow: boolean): string {
  if (typeof value !== 'string') {
    if (!isFloat(value)) return jsonScalar(value);
    return toText(value)
      .replace(/^(-?\d+)e/, '$1.0e')
      .replace(/inf|nan/, '.$&');
  }
  if (UNPRINTABLE.test(value)) return doubleQuoted(value);
  const needsQuotes =
    plainScalar(value) !== value ||
    /^(?:[ #,[\]{}&*!|>'"%@`]|[-?:](?: |$)|---|\.\.\.|(?:=|<<)$|\d{4}-\d\d?-\d\d?(?:$|[Tt ]))|:(?: |$)| #| $/.test(
      value,
    ) ||
    (inFlow && /[,?[\]{}:]/.test(value));
  return needsQuotes ? singleQuoted(value) : value;
}

/** On one line, so that it fits wherever a template prints it. */
export function toFlowYaml(value: Value, keepsOrder = false, inFlow = false): string {
  spend(1);
  if (Array.isArray(value))
    return `[${joined(
      value.map((item) => toFlowYaml(item, keepsOrder, true)),
      ', ',
    )}]`;
  if (!isDict(value)) return yamlScalar(leaf(value), inFlow);
  const pairs = entriesOf(value, !(keepsOrder && isOrdered(value))).map((pair) =>
    pair.map((part) => toFlowYaml(part, keepsOrder, true)).join(': '),
  );
  return `{${joined(pairs, ', ')}}`;
}

interface BlockStyle {
  /** As PyYAML by default: a list or dict of plain values stays on one line. */
  flatLeaves?: boolean;
  /** The keys of an ordered dict are not sorted. */
  keepsOrder?: boolean;
}

export function toBlockYaml(value: Value, style: BlockStyle = {}, margin = '\n'): string {
  const { flatLeaves, keepsOrder } = style;
  const isBlock = (one: Value): one is Dict | Value[] =>
    (Array.isArray(one) || isDict(one)) &&
    [...one.values()].some((item) => !flatLeaves || Array.isArray(item) || isDict(item));
  if (!isBlock(value)) return toFlowYaml(value, keepsOrder);
  const inner = `${margin}  `;
  if (Array.isArray(value))
    return joined(
      value.map((item) => `- ${toBlockYaml(item, style, inner)}`),
      margin,
    );
  const lines = entriesOf(value, !(keepsOrder && isOrdered(value))).map(([key, item]) => {
    const below = isDict(item) ? inner : margin;
    return `${toFlowYaml(key)}:${isBlock(item) ? below : ' '}${toBlockYaml(item, style, below)}`;
  });
  return joined(lines, margin);
}

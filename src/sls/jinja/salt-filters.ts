// The filters that Salt adds to Jinja.
import { createHash } from 'node:crypto';
import { normalize } from 'node:path';
import { pathFromBytes, pathToBytes } from '../../base/bytes.js';
import { hasCode } from '../../base/errors.js';
import { traverse } from '../data.js';
import { plainSource } from '../text.js';
import { isDict, isScalar, type Value } from '../values.js';
import { readYaml } from '../yaml/read.js';
import { sorted } from './collection-methods.js';
import {
  asInteger,
  asNumber,
  asString,
  itemsOf,
  numeric,
  repr,
  toText,
  truthy,
  wrongType,
} from './convert.js';
import { pad } from './format.js';
import { distinct, onItems } from './list-filters.js';
import { contains } from './operators.js';
import { Fault, spend, spendText } from './run.js';
import { type Callback, signature, tuple } from './runtime-objects.js';
import {
  doubleQuoted,
  singleQuoted,
  toBlockYaml,
  toFlowYaml,
  toJson,
  yamlScalar,
} from './serialize.js';
import { compilePattern } from './tests.js';
import { onText } from './text-filters.js';

function indentOf(indent: Value): string | undefined {
  if (indent === null) return undefined;
  return typeof indent === 'string' ? indent : pad('', asInteger(indent), ' ', '<');
}

const parse = signature('value', (value) => {
  const text = toText(isScalar(value) ? asString(value) : value);
  spend(text.length / 4);
  try {
    return readYaml(plainSource('line', text)).value;
  } catch (error) {
    if (!hasCode(error, 'ERR_INVALID_STATE')) throw error;
    // The text may be a secret, so nothing of it is cited.
    throw new Fault(
      `the text to load is invalid at its ${error.message.replace(/^line:(\d+).*/s, 'line $1')}`,
    );
  }
});

function searching(flags: string): Callback {
  return signature(
    'txt rgx ignorecase? multiline?',
    (text, pattern, ignoreCase = false, multiline = false) => {
      const match = compilePattern(pattern, ignoreCase, multiline, flags).exec(asString(text));
      return match && tuple(match.slice(1).map((group) => group ?? null));
    },
  );
}

function regexReplace(
  text: Value,
  pattern: Value,
  replacement: Value,
  ignoreCase: Value = false,
  multiline: Value = false,
): string {
  const controls: Record<string, string> = { n: '\n', t: '\t', r: '\r', '\\': '\\' };
  const expand = (match: RegExpExecArray): string =>
    asString(replacement).replace(/\\(?:(\d\d?)|g<(\w+)>|(.))/gs, (all, digits, name, letter) => {
      if (letter) return controls[letter] ?? all;
      const index = Number(digits ?? name);
      const known = Number.isNaN(index)
        ? match.groups && name in match.groups
        : index < match.length;
      if (!known) throw new Fault('the replacement names a group that the pattern lacks');
      return (Number.isNaN(index) ? match.groups?.[name] : match[index]) ?? '';
    });
  const subject = asString(text);
  let [result, end] = ['', 0];
  for (const match of subject.matchAll(compilePattern(pattern, ignoreCase, multiline, 'g'))) {
    result += subject.slice(end, match.index) + expand(match);
    end = match.index + match[0].length;
    spend(1);
  }
  spendText(result.length);
  return result + subject.slice(end);
}

function toBool(value: Value): boolean {
  if (typeof value === 'string') return ['yes', '1', 'true'].includes(value.toLowerCase());
  return numeric(value) === undefined ? truthy(value) : asNumber(value) > 0;
}

function digest(algorithm: string): Callback {
  return onText('', (text) => createHash(algorithm).update(pathToBytes(text)).digest('hex'));
}

function flatten(items: Value[], levels: number): Value[] {
  return itemsOf(items).flatMap((item) => {
    if (item === null) return [];
    return Array.isArray(item) && levels > 0 ? flatten(item, levels - 1) : [item];
  });
}

/** Salt's `path.join`, in which a later part's leading slash does not start over. */
export const joinPath: Callback = (parts) => {
  const path = parts.map(toText).filter(Boolean).join('/');
  return normalize(path).replace(/(?<=.)\/$/, '');
};

const without = (items: Value[], other: Value): Value[] =>
  items.filter((item) => !contains(other, item));

export const SALT_FILTERS: Record<string, Callback> = {
  json: signature('value sort_keys? indent?', (value, sort = true, indent = null) =>
    toJson(value, truthy(sort), indentOf(indent)),
  ),
  tojson: signature('value indent?', (value, indent = null) =>
    toJson(value, false, indentOf(indent)).replace(
      /[<>&'\x80-\uffff]/g,
      (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`,
    ),
  ),
  yaml: signature('value flow_style?', (value, flow = true) =>
    truthy(flow) ? toFlowYaml(value, true) : toBlockYaml(value, { keepsOrder: true }),
  ),
  yaml_encode: signature('value', (value) => {
    if (!isScalar(value)) throw wrongType('a string, number, boolean or None', value);
    return typeof value === 'string' ? doubleQuoted(value) : yamlScalar(value, false);
  }),
  yaml_dquote: onText('', doubleQuoted),
  yaml_squote: onText('', singleQuoted),
  python: signature('value', repr),
  load_yaml: parse,
  load_json: parse,
  load_text: onText('', (text) => text),

  regex_escape: onText('', (text) => text.replace(/[()[\]{}?*+\-|^$\\.&~#\s]/g, '\\$&')),
  regex_match: searching('y'),
  regex_search: searching(''),
  regex_replace: signature('txt rgx val ignorecase? multiline?', regexReplace),
  path_join: joinPath,
  quote: onText('', (text) =>
    /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`,
  ),
  base64_encode: onText('', (text) => pathToBytes(text).toString('base64')),
  base64_decode: onText('', (text) => pathFromBytes(Buffer.from(text, 'base64'))),
  md5: digest('md5'),
  sha1: digest('sha1'),
  sha256: digest('sha256'),
  sha512: digest('sha512'),

  to_bool: signature('value', toBool),
  is_list: signature('value', (value) => Array.isArray(value)),
  is_iter: signature('value', (value) => Array.isArray(value) || isDict(value)),
  sequence: signature('value', (value) =>
    Array.isArray(value) || isDict(value) ? value : [value],
  ),
  traverse: signature(
    'data key default? delimiter?',
    (data, key, fallback = null, delimiter = ':') => {
      const found = traverse(data, toText(key), asString(delimiter));
      return found === undefined ? fallback : found;
    },
  ),
  union: onItems('other', (items, other) => distinct([...items, ...itemsOf(other)])),
  intersect: onItems('other', (items, other) =>
    distinct(items.filter((item) => contains(other, item))),
  ),
  difference: onItems('other', (items, other) => distinct(without(items, other))),
  symmetric_difference: onItems('other', (items, other) =>
    distinct([...without(items, other), ...without(itemsOf(other), items)]),
  ),
  flatten: onItems('levels?', (items, levels = null) =>
    flatten(items, levels === null ? Infinity : asInteger(levels)),
  ),
  sorted_ignorecase: onItems('', (items) =>
    sorted(items, (item) => asString(item).toLowerCase(), false),
  ),
  zip: (lists) => {
    const columns = lists.map(itemsOf);
    const length = Math.min(...columns.map((column) => column.length));
    return Array.from({ length }, (_, index) =>
      tuple(columns.map((column) => column[index] ?? null)),
    );
  },
};

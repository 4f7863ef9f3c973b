// YAML as Salt reads it, with the line of every key and item.
import {
  isAlias,
  isMap,
  isScalar as isScalarNode,
  type ParsedNode,
  type Scalar,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { pathFromBytes } from '../../bytes.js';
import { alsoFrom, formatOrigin, invalid, type Origin, openly, quote } from '../problems.js';
import { plainSource, readText, type Source } from '../text.js';
import {
  type Dict,
  float,
  isDict,
  isScalar,
  MAX_DEPTH,
  scalarText,
  type Value,
} from '../values.js';
import { plainScalar } from './scalars.js';
import { parseSyntax, type Syntax, TOO_DEEP } from './syntax.js';

/** How many values all the aliases of a file may stand for together. */
const MAX_ALIASED = 1_000_000;
const CHARACTERS_PER_VALUE = 16;
const STANDARD_TAG = 'tag:yaml.org,2002:';

export interface YamlDocument {
  value: Value;
  /** Where a key of a dict or an index of a list stands; without them, the start of the file. */
  originOf(container?: Dict | Value[], key?: Value): Origin;
}

interface Anchor {
  value: Value;
  size: number;
  height: number;
  origin: Origin;
}

class Reader implements YamlDocument {
  readonly value: Value;
  readonly #source: Source;
  readonly #syntax: Syntax;
  /** For each dict and list, where its entries stand in the text. */
  readonly #spans = new Map<Dict | Value[], Map<Value, [start: number, end: number]>>();
  readonly #anchors = new Map<string, Anchor>();
  /** By the line of an alias, where its value was written. */
  readonly #borrowed = new Map<number, Origin>();
  #size = 0;
  #aliased = 0;
  #deepest = 0;

  constructor(source: Source) {
    this.#source = source;
    this.#syntax = parseSyntax(source);
    this.value = this.#read(this.#syntax.root, 0);
  }

  originOf(container?: Dict | Value[], key: Value = null): Origin {
    const first = this.#syntax.root?.range[0] ?? 0;
    const [start, end] = (container && this.#spans.get(container)?.get(key)) ?? [first, first];
    return this.#over(start, end);
  }

  #over(start: number, end: number): Origin {
    const [line, lastLine] = [
      this.#syntax.lineOf(start),
      this.#syntax.lineOf(Math.max(start, end - 1)),
    ];
    let origin = this.#source.originOf(line, lastLine);
    for (let at = line; this.#borrowed.size > 0 && at <= lastLine; at++) {
      origin = alsoFrom(origin, this.#borrowed.get(at));
    }
    return origin;
  }

  #at(node: ParsedNode): Origin {
    return this.#source.originOf(this.#syntax.lineOf(node.range[0]));
  }

  #read(node: ParsedNode | null, depth: number): Value {
    if (node === null) return null;
    if (isAlias(node)) return this.#alias(node, node.source, depth);
    const [sizeBefore, deepestBefore] = [this.#size++, this.#deepest];
    this.#deepest = depth;
    const value = isScalarNode(node) ? this.#scalar(node) : this.#collection(node, depth + 1);
    if (node.anchor) {
      const [size, height] = [this.#size - sizeBefore, this.#deepest - depth];
      this.#anchors.set(node.anchor, {
        value,
        size,
        height,
        origin: this.#over(node.range[0], node.range[1]),
      });
    }
    this.#deepest = Math.max(this.#deepest, deepestBefore);
    return value;
  }

  #alias(node: ParsedNode, name: string, depth: number): Value {
    const anchor = this.#anchors.get(name);
    if (!anchor) {
      const cause = 'this alias has no anchor before it; quote a value that starts with *';
      throw invalid(this.#at(node), cause);
    }
    this.#size += anchor.size;
    this.#aliased += anchor.size;
    this.#deepest = Math.max(this.#deepest, depth + anchor.height);
    if (this.#deepest > MAX_DEPTH) throw invalid(this.#at(node), TOO_DEEP);
    if (this.#aliased > MAX_ALIASED) {
      throw invalid(
        this.#at(node),
        `the YAML aliases expand past the limit of ${MAX_ALIASED} values`,
      );
    }
    const line = this.#syntax.lineOf(node.range[0]);
    this.#borrowed.set(line, alsoFrom(anchor.origin, this.#borrowed.get(line)));
    return anchor.value;
  }

  #unknownTag(node: ParsedNode): Error {
    // Neither a tag nor an alias is cited: it may be a password that lacks its quotes.
    const cause = 'this YAML tag is unknown or does not fit; quote a value that starts with !';
    return invalid(this.#at(node), cause);
  }

  #scalar(node: Scalar.Parsed): Value {
    const text = node.source;
    this.#size += Math.floor(text.length / CHARACTERS_PER_VALUE);
    if (!node.tag) return node.type === 'PLAIN' ? plainScalar(text) : text;
    const tag = node.tag.replace(STANDARD_TAG, '');
    const value = plainScalar(text);
    if (tag === 'str' || tag === 'python/unicode' || tag === 'timestamp') return text;
    if (tag === 'binary') return pathFromBytes(Buffer.from(text, 'base64'));
    if (tag === 'null') return null;
    if (tag === 'bool' && typeof value === 'boolean') return value;
    if (tag === 'int' && (Number.isInteger(value) || typeof value === 'bigint')) return value;
    if (tag === 'float' && !Number.isNaN(Number(text))) return float(Number(text));
    throw this.#unknownTag(node);
  }

  #collection(node: YAMLMap.Parsed | YAMLSeq.Parsed, depth: number): Value {
    if (depth > MAX_DEPTH) throw invalid(this.#at(node), TOO_DEEP);
    if (node.tag && !/^tag:yaml.org,2002:(map|seq)$/.test(node.tag)) throw this.#unknownTag(node);
    if (isMap(node)) return this.#dict(node, depth);
    const list = node.items.map((item) => this.#read(item, depth));
    this.#spans.set(
      list,
      new Map(node.items.map(({ range }, index) => [index, [range[0], range[1]]])),
    );
    return list;
  }

  #key(node: ParsedNode, depth: number): Value {
    const key = this.#read(node, depth);
    if (!isScalar(key)) {
      throw invalid(this.#at(node), 'a key must be a plain value; is a template mark unfinished?');
    }
    if (isScalarNode(node) && node.type === 'PLAIN' && /^-?[^\S ]/.test(node.source)) {
      throw invalid(
        this.#at(node),
        'the line is indented with a character that only looks like a space',
      );
    }
    return key;
  }

  #dict(node: YAMLMap.Parsed, depth: number): Dict {
    const dict: Dict = new Map();
    const spans = new Map<Value, [number, number]>();
    this.#spans.set(dict, spans);
    const own = new Set<Value>();
    for (const pair of node.items) {
      const key = this.#key(pair.key, depth);
      const value = this.#read(pair.value, depth);
      if (key === '<<' && isScalarNode(pair.key) && pair.key.type === 'PLAIN') {
        for (const base of Array.isArray(value) ? value : [value]) {
          if (!isDict(base)) throw invalid(this.#at(pair.key), '<< takes a map or a list of maps');
          for (const [name, item] of base) {
            if (dict.has(name)) continue;
            dict.set(name, item);
            spans.set(name, this.#spans.get(base)?.get(name) ?? [0, 0]);
          }
        }
        continue;
      }
      if (own.has(key)) {
        const name = quote(isScalar(key) ? scalarText(key) : '');
        const first = formatOrigin(this.originOf(dict, key));
        const what = depth === 1 ? 'ID or key' : 'key';
        throw invalid(
          openly(this.#at(pair.key)),
          `duplicate ${what} ${name}; the first is at ${first}`,
        );
      }
      own.add(key);
      dict.set(key, value);
      spans.set(key, [pair.key.range[0], (pair.value ?? pair.key).range[1]]);
    }
    return dict;
  }
}

/** Throws `ERR_INVALID_STATE` with file, line and cause. JSON is read too. */
export function readYaml(source: Source): YamlDocument {
  return new Reader(source);
}

/** Reads a file that has no template in it. */
export function readYamlFile(path: string): YamlDocument {
  return readYaml(plainSource(path, readText(path)));
}

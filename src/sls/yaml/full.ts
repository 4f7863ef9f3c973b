// All of YAML: the library's syntax tree to Salt's values.
import type { ParsedNode, Scalar, YAMLMap, YAMLSeq } from 'yaml';
import { pathFromBytes } from '../../base/bytes.js';
import { formatOrigin, invalid, type Origin, publicOrigin, quote } from '../problems.js';
import type { Source } from '../text.js';
import {
  type Dict,
  float,
  isDict,
  isScalar,
  MAX_DEPTH,
  scalarText,
  type Value,
} from '../values.js';
import { type Span, YamlDocument } from './document.js';
import { yaml } from './library.js';
import { plainScalar } from './scalars.js';
import { FALSE_SPACE, HAS_FALSE_SPACE, parseSyntax, type Syntax, TOO_DEEP } from './syntax.js';

/** How many values all the aliases of a file may stand for together. */
const MAX_ALIASED = 1_000_000;
const CHARACTERS_PER_VALUE = 16;
const STANDARD_TAG = 'tag:yaml.org,2002:';

interface Anchor {
  value: Value;
  size: number;
  height: number;
  origin: Origin;
}

class Reader {
  readonly document: YamlDocument;
  readonly #syntax: Syntax;
  readonly #anchors = new Map<string, Anchor>();
  #size = 0;
  #aliased = 0;
  #deepest = 0;

  constructor(source: Source) {
    this.#syntax = parseSyntax(source);
    this.document = new YamlDocument(source);
    this.document.firstLine = this.#syntax.lineOf(this.#syntax.root?.range[0] ?? 0);
    this.document.value = this.#read(this.#syntax.root, 0);
  }

  #span({ range: [start] }: ParsedNode, { range: [, end] }: ParsedNode): Span {
    return [this.#syntax.lineOf(start), this.#syntax.lineOf(Math.max(start, end - 1))];
  }

  #at(node: ParsedNode): Origin {
    return this.document.originOver(this.#span(node, node));
  }

  #read(node: ParsedNode | null, depth: number): Value {
    if (node === null) return null;
    if (yaml().isAlias(node)) return this.#alias(node, node.source, depth);
    const [sizeBefore, deepestBefore] = [this.#size++, this.#deepest];
    this.#deepest = depth;
    const value = yaml().isScalar(node) ? this.#scalar(node) : this.#collection(node, depth + 1);
    if (node.anchor) {
      const [size, height] = [this.#size - sizeBefore, this.#deepest - depth];
      this.#anchors.set(node.anchor, {
        value,
        size,
        height,
        origin: this.#at(node),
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
    this.document.borrow(this.#syntax.lineOf(node.range[0]), anchor.origin);
    return anchor.value;
  }

  #unknownTag(node: ParsedNode): Error {
    // Neither a tag nor an alias is cited: it may be a password that lacks its quotes.
    const cause = 'this YAML tag is unknown or does not fit; quote a value that starts with !';
    return invalid(this.#at(node), cause);
  }

  // YAML ends a block with a newline even if the file has none, and Salt does not.
  #textOf({ source, type, range }: Scalar.Parsed): string {
    const { text } = this.#syntax;
    if (!type?.startsWith('BLOCK') || range[1] !== text.length) return source;
    const last = text.slice(text.lastIndexOf('\n') + 1);
    // Spaces past the block's indentation are a line too.
    const body = text.slice(text.indexOf('\n', range[0]) + 1);
    const margin = (lines: string): number => /^ *(?=[^ \n])/m.exec(lines)?.[0].length ?? 0;
    const isLine =
      /\S/.test(last) || (/\S/.test(source) && last.length > margin(body) - margin(source));
    return isLine ? source.replace(/\n$/, '') : source;
  }

  #scalar(node: Scalar.Parsed): Value {
    const text = this.#textOf(node);
    if (node.type === 'PLAIN' && HAS_FALSE_SPACE.test(text))
      throw invalid(this.#at(node), FALSE_SPACE);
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
    if (yaml().isMap(node)) return this.#dict(node, depth);
    const list = node.items.map((item) => this.#read(item, depth));
    return this.document.place(
      list,
      node.items.flatMap((item) => this.#span(item, item)),
    );
  }

  #key(node: ParsedNode, depth: number): Value {
    const key = this.#read(node, depth);
    if (!isScalar(key)) {
      throw invalid(this.#at(node), 'a key must be a plain value; is a template mark unfinished?');
    }
    return key;
  }

  /** YAML's `<<` adds the keys that the map does not have yet. */
  #mergeInto(dict: Dict, spans: Map<Value, Span>, key: ParsedNode, bases: Value): void {
    for (const base of Array.isArray(bases) ? bases : [bases]) {
      if (!isDict(base)) throw invalid(this.#at(key), '<< takes a map or a list of maps');
      for (const [name, item] of base) {
        if (dict.has(name)) continue;
        dict.set(name, item);
        spans.set(name, this.document.spanOf(base, name));
      }
    }
  }

  #dict(node: YAMLMap.Parsed, depth: number): Dict {
    const dict: Dict = new Map();
    const spans = new Map<Value, Span>();
    const own = new Set<Value>();
    for (const pair of node.items) {
      const key = this.#key(pair.key, depth);
      const value = this.#read(pair.value, depth);
      if (key === '<<' && yaml().isScalar(pair.key) && pair.key.type === 'PLAIN') {
        this.#mergeInto(dict, spans, pair.key, value);
        continue;
      }
      if (own.has(key)) {
        const name = quote(isScalar(key) ? scalarText(key) : '');
        const first = formatOrigin(this.document.originOver(spans.get(key) as Span));
        const what = depth === 1 ? 'ID or key' : 'key';
        throw invalid(
          publicOrigin(this.#at(pair.key)),
          `duplicate ${what} ${name}; the first is at ${first}`,
        );
      }
      own.add(key);
      dict.set(key, value);
      spans.set(key, this.#span(pair.key, pair.value ?? pair.key));
    }
    return this.document.place(dict, [...spans.values()].flat());
  }
}

export function readFullYaml(source: Source): YamlDocument {
  return new Reader(source).document;
}

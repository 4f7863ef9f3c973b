// The data of a YAML file, and the lines of its keys and items.
import { mergeOrigins, type Origin } from '../problems.js';
import type { Source } from '../text.js';
import { type Dict, isDict, type Value } from '../values.js';

/** The first and the last line of an entry. */
export type Span = [line: number, lastLine: number];

export class YamlDocument {
  value: Value = null;
  firstLine = 1;
  readonly #source: Source;
  /** For each dict and list, the spans of its entries, flat and in order. */
  readonly #spans = new Map<Dict | Value[], number[]>();
  readonly #positions = new Map<Dict, Map<Value, number>>();
  /** By the line of an alias, where its value was written. */
  readonly #borrowed = new Map<number, Origin>();

  constructor(source: Source) {
    this.#source = source;
  }

  /** Where a key of a dict or an index of a list stands; without them, the start of the file. */
  originOf(container?: Dict | Value[], key: Value = null): Origin {
    return this.originOver(
      container ? this.spanOf(container, key) : [this.firstLine, this.firstLine],
    );
  }

  originOver([line, lastLine]: Span): Origin {
    let origin = this.#source.originOf(line, lastLine);
    for (let at = line; this.#borrowed.size > 0 && at <= lastLine; at++) {
      origin = mergeOrigins(origin, this.#borrowed.get(at));
    }
    return origin;
  }

  spanOf(container: Dict | Value[], key: Value): Span {
    const position = isDict(container) ? this.#positionOf(container, key) : Number(key);
    const spans = this.#spans.get(container);
    const line = spans?.[position * 2] ?? this.firstLine;
    return [line, spans?.[position * 2 + 1] ?? line];
  }

  place<T extends Dict | Value[]>(container: T, spans: number[]): T {
    this.#spans.set(container, spans);
    return container;
  }

  borrow(line: number, from: Origin): void {
    this.#borrowed.set(line, mergeOrigins(from, this.#borrowed.get(line)));
  }

  #positionOf(dict: Dict, key: Value): number {
    if (dict.size === 1) return 0;
    const positions =
      this.#positions.get(dict) ?? new Map(Array.from(dict.keys(), (own, index) => [own, index]));
    this.#positions.set(dict, positions);
    return positions.get(key) ?? -1;
  }
}

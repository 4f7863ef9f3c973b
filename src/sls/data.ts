// How Salt looks into nested data and merges it.
import { isDeepStrictEqual } from 'node:util';
import { type Dict, isDict, LackingGrain, type Value } from './values.js';
import { plainScalar } from './yaml/scalars.js';

function step(data: Value | undefined, key: string): Value | undefined {
  if (isDict(data)) return data.has(key) ? data.get(key) : data.get(plainScalar(key));
  if (!Array.isArray(data)) return data instanceof LackingGrain ? data : undefined;
  const embedded = data.find((item): item is Dict => isDict(item) && step(item, key) !== undefined);
  if (embedded) return step(embedded, key);
  return /^-?\d+$/.test(key) ? data.at(Number(key)) : undefined;
}

/** The value at `a:b:0`, or undefined. */
export function traverse(data: Value, path: string, delimiter = ':'): Value | undefined {
  return path.split(delimiter).reduce(step, data);
}

const ordered = new WeakSet<Dict | Value[]>();

/** Marks it as Python's OrderedDict, whose keys the `yaml` filter does not sort. */
export function asOrdered(dict: Dict): Dict {
  ordered.add(dict);
  return dict;
}

/** The same for each dict in `value`. */
export function keepOrder(value: Value): Value {
  if ((!isDict(value) && !Array.isArray(value)) || ordered.has(value)) return value;
  ordered.add(value);
  for (const item of value.values()) keepOrder(item);
  return value;
}

export function isOrdered(dict: Dict): boolean {
  return ordered.has(dict);
}

function extended(list: Value[], more: Value[]): Value[] {
  return [...list, ...more.filter((item) => !list.some((one) => isDeepStrictEqual(one, item)))];
}

/** Dicts are merged key by key, and anything else is replaced. Neither argument is changed. */
export function merged(base: Dict, over: Dict, mergesLists = false): Dict {
  const result = new Map(base);
  for (const [key, later] of over) {
    const earlier = result.get(key);
    if (isDict(earlier) && isDict(later)) result.set(key, merged(earlier, later, mergesLists));
    else if (mergesLists && Array.isArray(earlier) && Array.isArray(later))
      result.set(key, extended(earlier, later));
    else result.set(key, later);
  }
  return result;
}

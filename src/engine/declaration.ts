// Whether two states declare the same, as those of a file that was loaded twice do.
import { isDeepStrictEqual } from 'node:util';
import { isState, type State } from './state.js';

// Fields that refer to themselves count as different.
const DEEPEST = 32;

function isPlain(value: object): boolean {
  return Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
}

function isSameValue(a: unknown, b: unknown, depth: number): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b || depth > DEEPEST) return false;
  if (isState(a) && isState(b)) return a.key === b.key;
  if (!isPlain(a) || !isPlain(b)) return isDeepStrictEqual(a, b);
  const [first, second] = [a as Record<string, unknown>, b as Record<string, unknown>];
  const keys = Object.keys(first);
  return (
    keys.length === Object.keys(second).length &&
    keys.every((key) => key in second && isSameValue(first[key], second[key], depth + 1))
  );
}

/** Where a state stands in its file, and what the states that it refers to declare, do not count. */
export function declaresSame(a: State, b: State): boolean {
  return (
    a.definition === b.definition &&
    isSameValue([a.wanted, a.skip, a.skipOn], [b.wanted, b.skip, b.skipOn], 0)
  );
}

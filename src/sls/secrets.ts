// Which values came from the pillar, or were made from one that did.
import { isDict, isScalar, scalarText, type Value } from './values.js';

export const HIDDEN = '(hidden)';

function leafText(value: Value): string {
  return isScalar(value) && value !== null && typeof value !== 'boolean' ? scalarText(value) : '';
}

function* leaves(value: Value, seen: Set<Value> = new Set()): Generator<string> {
  if (!Array.isArray(value) && !isDict(value)) {
    const text = leafText(value);
    if (text) yield text;
  } else if (!seen.has(value)) {
    seen.add(value);
    for (const item of value.values()) yield* leaves(item, seen);
  }
}

/** It goes by value, so it errs on the side of hiding: an equal string from elsewhere counts too. */
export class Secrets {
  readonly #known = new Set<string>();

  /** Every string and number in `value`. The keys of a dict are names, and no secret. */
  add(value: Value): void {
    for (const text of leaves(value)) this.#known.add(text);
  }

  /** For settings, most of which are no secret: the values whose key says that they are one. */
  addPasswords(settings: Value): void {
    if (!isDict(settings) && !Array.isArray(settings)) return;
    for (const [key, item] of settings.entries()) {
      if (/pass|secret|token|key$/i.test(String(key))) this.add(item);
      else this.addPasswords(item);
    }
  }

  within(value: Value): boolean {
    if (this.#known.size === 0) return false;
    if (isScalar(value)) return this.#known.has(leafText(value));
    for (const text of leaves(value)) if (this.#known.has(text)) return true;
    return false;
  }

  /** Gives `result`, which is a secret from now on if it was computed from one. */
  derive<T extends Value>(result: T, inputs: Value[]): T {
    if (this.#known.size === 0 || result === null || typeof result === 'boolean') return result;
    if (isScalar(result)) {
      if (!this.within(result) && inputs.some((input) => this.within(input))) this.add(result);
    } else if (typeof inputs[0] === 'string' && this.within(inputs[0])) {
      // A secret that was split or parsed. Other lists only hand on what they were given.
      this.add(result);
    }
    return result;
  }
}

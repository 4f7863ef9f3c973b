// Where a template put an empty value after a slash. `/tenants/{{ name }}` then names /tenants,
// which the text alone does not tell from a path that was written with a trailing slash.
import type { Value } from './values.js';

export const MAX_PATH = 4096;

export function isBlankText(value: Value): boolean {
  return typeof value === 'string' && value.trim() === '';
}

/** Each start of `path` that ends in a slash and has an empty component next, unless that is the first. */
function beforeEmptyComponents(path: string): string[] {
  return Array.from(path.matchAll(/(?<=[^/]\/+)(?=\/|$)/g), ({ index }) => path.slice(0, index));
}

/** It goes by text, as `Secrets` does, so an equal path from elsewhere counts too. */
export class EmptyValues {
  /** Lines of output, up to the empty value. */
  readonly #lines = new Set<string>();
  /** Results of expressions, up to the empty value. */
  readonly #results = new Set<string>();

  /** Paths that `path_join` made, which drops an empty part and its slash. */
  readonly #joined = new Set<string>();

  addJoined(result: Value, parts: Value[]): void {
    if (typeof result === 'string' && parts.slice(1).some(isBlankText)) this.#joined.add(result);
  }

  addLine(line: string): void {
    this.#lines.add(line);
  }

  /** For any operator, filter or call, such as `'/tenants/' ~ name`. */
  addResult(result: Value, inputs: Value[]): void {
    if (typeof result !== 'string' || result.length > MAX_PATH || !/\/(\/|$)/.test(result)) return;
    // An empty first input is a prefix, as in `root ~ '/srv/'`.
    if (!inputs.flat().slice(1).some(isBlankText)) return;
    for (const start of beforeEmptyComponents(`.${result}`)) this.#results.add(start.slice(1));
  }

  /** The start of `path` that an empty value follows in place of a component, if there is one. */
  find(path: string): string | undefined {
    if (this.#joined.has(path)) return `${path}/`;
    return beforeEmptyComponents(path.slice(0, MAX_PATH)).find(
      (start) =>
        [...this.#lines].some((line) => line.endsWith(start)) ||
        [...this.#results].some((result) => start.endsWith(result)),
    );
  }
}

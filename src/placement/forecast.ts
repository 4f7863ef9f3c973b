// In a dry run, what the states so far would have done.

import { isWithin, nearest, parentOf } from '../base/paths.js';
import type { Forecast, Place } from '../engine/state.js';

export class DryRunForecast implements Forecast {
  readonly paths = new Set<string>();
  readonly #supplied = new Set<string>();
  readonly #covered = new Set<string>();
  readonly #removed = new Set<string>();

  supplies(path: string): boolean {
    return this.#supplied.has(path);
  }

  covers(path: string): boolean {
    return this.#covered.size > 0 && !!nearest(path, (at) => this.#covered.has(at) || undefined);
  }

  removalOver(path: string): string | undefined {
    if (this.#removed.size === 0) return undefined;
    return nearest(path, (at) => (this.#removed.has(at) ? at : undefined));
  }

  addRemoval({ path }: Place): void {
    this.paths.add(path);
    this.#removed.add(path);
    if (!this.#supplied.has(path)) return;
    for (const other of this.#supplied) if (isWithin(other, path)) this.#supplied.delete(other);
  }

  add({ path, role }: Place, coversPath: boolean): void {
    this.paths.add(path);
    if (coversPath) this.#covered.add(path);
    if (role === 'unmount') return;
    for (let at = path; !this.#supplied.has(at); at = parentOf(at)) this.#supplied.add(at);
  }

  /** Under `keep`, for a state that is looked at again. */
  remove({ path }: Place): void {
    for (const set of [this.paths, this.#supplied, this.#covered, this.#removed]) set.delete(path);
  }
}

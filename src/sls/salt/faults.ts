import { hasCode } from '../../base/errors.js';
import { invalidAll } from '../problems.js';

/** Gathers the faults of one stage, so that the user hears of all of them at once. */
export class Faults {
  readonly #messages: string[] = [];

  /** Keeps an `ERR_INVALID_STATE`, and throws anything else. */
  add(error: unknown): void {
    if (!hasCode(error, 'ERR_INVALID_STATE')) throw error;
    this.#messages.push(error.message);
  }

  attempt(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.add(error);
    }
  }

  /** Past this many, a fault is only counted, and not worth a search for advice. */
  get many(): boolean {
    return this.#messages.length > 20;
  }

  throwIfAny(alsoSay: string[] = []): void {
    if (this.#messages.length > 0) throw invalidAll([...this.#messages, ...alsoSay]);
  }
}

// Long work, cut so that the event loop can turn.
import { nextTurn, now } from '../base/limits.js';

/** The loop turns after this long. */
export const SLICE_MS = 10;
/** So many items are dealt with between two looks at the clock. */
export const PIECE = 1000;

/** Does `work` for each item, and yields between pieces. */
export function* each<T>(items: readonly T[], work: (item: T) => unknown): Generator<void> {
  for (let start = 0; start < items.length; start += PIECE) {
    if (start > 0) yield;
    for (const item of items.slice(start, start + PIECE)) work(item);
  }
}

/** Runs `pieces` to its end. Work that never yields is over when this returns. */
export async function inSlices(pieces: Iterable<void>): Promise<void> {
  let endsAt = now() + SLICE_MS;
  for (const _ of pieces) {
    // What the piece left to microtasks counts too.
    await undefined;
    if (now() < endsAt) continue;
    await nextTurn();
    endsAt = now() + SLICE_MS;
  }
}

// Long work, cut so that the event loop can turn.
import { nextTurn, now } from '../base/limits.js';

/** The loop turns after this long. */
export const SLICE_MS = 10;
/** So many items are dealt with between two looks at the clock. */
export const PIECE = 1000;

/** Work that yields where the event loop may turn, or a promise that it must wait for. */
export type Pieces<Result = void> = Generator<Promise<unknown> | undefined, Result, undefined>;

/** Does `work` for each item, and yields between pieces. */
export function* each<T>(items: readonly T[], work: (item: T) => unknown): Pieces {
  for (let start = 0; start < items.length; start += PIECE) {
    if (start > 0) yield;
    for (const item of items.slice(start, start + PIECE)) work(item);
  }
}

/** Runs `pieces` to its end. Work that never yields is over when this returns. */
export async function inSlices<Result>(pieces: Pieces<Result>): Promise<Result> {
  for (let endsAt = now() + SLICE_MS; ; ) {
    const piece = pieces.next();
    if (piece.done) return piece.value;
    // What the piece left to microtasks counts too.
    await piece.value;
    if (now() < endsAt) continue;
    await nextTurn();
    endsAt = now() + SLICE_MS;
  }
}

/** The same without a break, for work that waits for nothing. */
export function atOnce<Result>(pieces: Pieces<Result>): Result {
  for (;;) {
    const piece = pieces.next();
    if (piece.done) return piece.value;
  }
}

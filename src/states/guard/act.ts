// What every act does first, and how one that fails half way is reported.

import { hasCode } from '../../base/errors.js';
import { abortError, type CallOptions } from '../../base/limits.js';
import type { Change, StateContext } from '../../engine/state.js';
import type { Reporting } from '../../fs/change.js';

/** Throws if the state was paused or aborted. `what` names the act, as in "removing /a". */
export function refuseIfStopped(what: string, { limits: { signal } }: StateContext): void {
  if (signal?.aborted) throw abortError(what, signal).explain(`stopped before ${what}`);
}

/**
 * Runs a call that changes the entries of a tree. If it ends early, `describe` gets the number that
 * it has changed, which is unknown after a timeout or an abort.
 */
export function changeTree<T>(
  work: (reporting: Reporting, limits: CallOptions) => Promise<T>,
  describe: (count: number | undefined) => Change,
  context: StateContext,
): Promise<T> {
  const { limits } = context;
  const reporting: Reporting = { onPartial: ({ entries }) => context.record(describe(entries)) };
  // The call still stops at the state's own limits, but the state then waits for the record.
  return context.uninterrupted(() =>
    work(reporting, limits).catch((error: unknown) => {
      if (hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED')) context.record(describe(undefined));
      throw error;
    }),
  );
}

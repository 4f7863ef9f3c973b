import { abortError } from '../../base/limits.js';
import type { StateContext } from '../../engine/state.js';

/** Throws if the state was paused or aborted. `what` names the act, as in "removing /a". */
export function refuseIfStopped(what: string, { limits: { signal } }: StateContext): void {
  if (signal?.aborted) throw abortError(what, signal).explain(`stopped before ${what}`);
}

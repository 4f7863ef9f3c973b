import { pause } from './limits.js';

export interface RetryPolicy {
  /**
   * How long to wait after try number `tries`, from 1, has failed with `error`. Undefined gives up
   * with that error. To give up with another, throw it.
   */
  delayMs(error: unknown, tries: number): number | undefined | Promise<number | undefined>;
  /** Ends a wait early. The next try is still made, and has to report the abort. */
  signal?: AbortSignal | undefined;
  /** Lets the process exit during a wait. */
  unref?: boolean;
}

/** Calls `work` until it succeeds or the policy gives up. */
export async function retry<T>(policy: RetryPolicy, work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      const delayMs = await policy.delayMs(error, tries);
      if (delayMs === undefined) throw error;
      await (policy.unref ? pauseUnref : pause)(delayMs, policy.signal);
    }
  }
}

function pauseUnref(ms: number, signal: AbortSignal | undefined): Promise<void> {
  const { setTimeout } = process.getBuiltinModule('node:timers/promises');
  return setTimeout(ms, undefined, { signal, ref: false }).catch(() => {});
}

/** A delay that doubles with each try. */
export function exponential(tries: number, firstMs: number, longestMs = Infinity): number {
  return Math.min(firstMs * 2 ** (tries - 1), longestMs);
}

/** A short random delay after a lost race, so that the rivals do not meet again. */
export function jitter(tries: number): number {
  return Math.random() * Math.min(tries * 2, 50);
}

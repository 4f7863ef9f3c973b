// Waiting for whoever is writing a file.

import { type Holder, SystemError } from '../base/errors.js';
import { abortError, Deadline, formatDuration, now } from '../base/limits.js';
import { retry } from '../base/retry.js';
import { call } from '../binding/call.js';
import * as native from '../binding/fs.js';
import { hostOf } from '../host/host.js';

const LONGEST_PAUSE_MS = 200;
// The wait ends this early, for the search. A slow one may use the second that a state gets on top.
const RESERVED_MS = 500;
const SEARCH_MS = 1000;

/** `beingWritten` in native/fs/writers.h. */
export function isBeingWritten(error: unknown): error is SystemError & { path: string } {
  return error instanceof SystemError && error.code === 'EBUSY' && error.syscall === 'fcntl';
}

// All the states that wait for one fstab give up together, and share one search of /proc.
const searches = (): Map<string, Promise<Holder[]>> => new Map();

function findWriters(path: string, limits: Deadline): Promise<Holder[]> {
  const running = hostOf(limits).slot(searches);
  const placement = { what: `finding who writes ${path}`, lane: `writers of ${path}` };
  const search =
    running.get(path) ??
    call(native.findWriters, { path }, placement, new Deadline({ timeoutMs: SEARCH_MS }, limits))
      .then((writers) => writers.map((writer): Holder => ({ kind: 'fd', path, ...writer })))
      .catch(() => [])
      .finally(() => running.delete(path));
  running.set(path, search);
  return search;
}

/**
 * Repeats `attempt` while it finds a file being written, with no thread or lane held in between.
 * Shortly before the time is up, it rejects with EBUSY and the writers as `holders`. `meanwhile` is
 * called before each pause, and ends the wait by throwing.
 */
export async function whenNotWritten<T>(
  attempt: () => Promise<T>,
  limits: Deadline,
  meanwhile?: (path: string) => Promise<void>,
): Promise<T> {
  const start = now();
  const reservedMs = Math.min(limits.timeoutMs / 4, RESERVED_MS);
  const givesUpAt = limits.endsAt - reservedMs;
  let busy: SystemError | undefined;
  const delayMs = async (error: unknown): Promise<number | undefined> => {
    if (!isBeingWritten(error)) return undefined;
    busy = error;
    const { path } = error;
    await meanwhile?.(path);
    if (limits.signal?.aborted) throw abortError(`the writer of ${path}`, limits.signal);
    const leftMs = givesUpAt - now();
    if (leftMs > 0) return Math.min(1 + (now() - start) / 4, LONGEST_PAUSE_MS, leftMs);

    const waited = formatDuration(now() - start);
    const holders = await findWriters(path, limits);
    const who = holders.map(({ command, pid }) => `${command} (pid ${pid})`).join(', ');
    const message = `${path} was left alone: after ${waited} it is still being written by ${who || "a process that can't be seen from here"}`;
    throw error.explain(message, { holders, holdersComplete: holders.length > 0 });
  };
  // After a pause that ended late, another try would only time out, and hide the cause.
  return retry({ delayMs, signal: limits.signal }, () =>
    busy && limits.timeoutMs < reservedMs / 2 ? Promise.reject(busy) : attempt(),
  );
}

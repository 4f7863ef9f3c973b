// Runs asynchronous work one at a time for each key. Keys are compared as in a Map, so a string is
// shared by the whole process, and an object belongs to whoever has it.

const lastByKey = new Map<unknown, Promise<void>>();
const waitingByKey = new Map<unknown, Promise<unknown>>();

/** Calls `work` once all earlier work of `key` has ended, well or not, and never synchronously. */
export function serialize<T>(key: unknown, work: () => T | PromiseLike<T>): Promise<T> {
  const result = (lastByKey.get(key) ?? Promise.resolve()).then(work);
  const forget = (): void => {
    if (lastByKey.get(key) === ended) lastByKey.delete(key);
  };
  const ended = result.then(forget, forget);
  lastByKey.set(key, ended);
  return result;
}

/** As `serialize`, but all who ask before `work` has begun share that one call of it. */
export function serializeShared<T>(key: unknown, work: () => T | PromiseLike<T>): Promise<T> {
  const waiting =
    (waitingByKey.get(key) as Promise<T> | undefined) ??
    serialize(key, () => {
      waitingByKey.delete(key);
      return work();
    });
  waitingByKey.set(key, waiting);
  return waiting;
}

/** Resolves when the work that `key` has now has ended. Without any, it is undefined. */
export function pendingWork(key: unknown): Promise<void> | undefined {
  return lastByKey.get(key);
}

import { messageOf } from './errors.js';

/** What becomes of a listener's exception. Either way the other listeners are still called. */
export type ListenerFailure = 'uncaught' | 'warning';

/** Calls a user's listener, whose failure must not leave the caller's work half done. */
export function callListener<T>(
  listener: ((value: T) => unknown) | undefined,
  value: T,
  failure: ListenerFailure = 'warning',
): void {
  const report = (error: unknown): void => {
    if (failure === 'warning') {
      process.emitWarning(`a hoststate listener failed: ${messageOf(error)}`);
      return;
    }
    queueMicrotask(() => {
      throw error;
    });
  };
  try {
    const returned = listener?.(value);
    if (failure === 'warning' && returned instanceof Promise) returned.catch(report);
  } catch (error) {
    report(error);
  }
}

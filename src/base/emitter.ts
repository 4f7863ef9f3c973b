// How the keeper and the watchers hand values to listeners and to `for await` loops.
import { EventEmitter } from 'node:events';
import { messageOf } from './errors.js';
import { callback, oneOf } from './fields.js';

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

/** `emit` that never throws: each listener is called by itself, and an unheard `error` is a warning. */
export function deliver(
  emitter: EventEmitter,
  event: string,
  values: unknown[],
  failure: ListenerFailure = 'uncaught',
): void {
  const listeners = emitter.rawListeners(event);
  if (event === 'error' && listeners.length === 0) process.emitWarning(values[0] as Error);
  for (const listener of listeners) {
    callListener((all) => listener.apply(emitter, all), values, failure);
  }
}

/** Node's `EventEmitter`, for a class whose own `on` and `off` are all that it shows of one. */
export class Emitter<Events extends Record<keyof Events, unknown[]>> extends EventEmitter<Events> {
  readonly #names: readonly string[];
  readonly #failure: ListenerFailure;

  constructor(names: readonly (keyof Events & string)[], failure: ListenerFailure = 'uncaught') {
    super();
    this.#names = names;
    this.#failure = failure;
  }

  /** `on` for a user's arguments: it checks them, and adds a listener only once. */
  listen(event: unknown, listener: unknown): void {
    const self = this as EventEmitter;
    const name = oneOf(...this.#names)(event, 'event');
    const checked = callback(listener, 'listener') as () => void;
    if (self.listenerCount(name, checked) === 0) self.setMaxListeners(0).on(name, checked);
  }

  /** Undoes `listen`. */
  unlisten(event: string, listener: unknown): void {
    if (typeof listener === 'function') (this as EventEmitter).off(event, listener as () => void);
  }

  hasListeners(event: keyof Events & string): boolean {
    return (this as EventEmitter).listenerCount(event) > 0;
  }

  deliver<Name extends keyof Events & string>(event: Name, ...values: Events[Name]): void {
    deliver(this as EventEmitter, event, values, this.#failure);
  }
}

interface Taker<T> {
  loop: object;
  resolve(result: IteratorResult<T, undefined> | Promise<IteratorResult<T, undefined>>): void;
}

const DONE = { done: true, value: undefined } as const;

/**
 * Feeds `for await` loops. The owner stores what waits, in whatever form keeps it small, and `take`
 * removes the next value or gives undefined. Each value goes to one loop.
 */
export class AsyncQueue<T extends object> {
  readonly #take: () => T | undefined;
  readonly #loops = new Set<object>();
  #takers: Taker<T>[] = [];
  #end: { error?: unknown } | undefined;

  constructor(take: () => T | undefined) {
    this.#take = take;
  }

  get hasLoops(): boolean {
    return this.#loops.size > 0;
  }

  /** Call this when `take` may have something new. */
  wake(): void {
    while (this.#takers.length > 0) {
      const value = this.#take();
      const end = this.#end;
      if (!value && !end) return;
      const taker = this.#takers.shift() as Taker<T>;
      if (value) taker.resolve({ done: false, value });
      else taker.resolve(end && 'error' in end ? Promise.reject(end.error) : DONE);
    }
  }

  /** Loops get what is left, and then end, or throw `failure.error`. The first call counts. */
  end(failure: { error?: unknown } = {}): void {
    this.#end ??= failure;
    this.wake();
  }

  /** Starts a loop. `onLeave` is called once, however the loop ends. */
  iterate(onLeave?: () => unknown): AsyncIterableIterator<T> {
    const leave = async (): Promise<typeof DONE> => {
      if (!this.#loops.delete(loop)) return DONE;
      for (const taker of this.#takers) if (taker.loop === loop) taker.resolve(DONE);
      this.#takers = this.#takers.filter((taker) => taker.loop !== loop);
      await onLeave?.();
      return DONE;
    };
    const loop: AsyncIterableIterator<T> = {
      next: async () => {
        if (!this.#loops.has(loop)) return DONE;
        const taken = new Promise<IteratorResult<T, undefined>>((resolve) => {
          this.#takers.push({ loop, resolve });
          this.wake();
        });
        try {
          const result = await taken;
          return result.done ? leave() : result;
        } catch (error) {
          await leave();
          throw error;
        }
      },
      return: leave,
      [Symbol.asyncIterator]: () => loop,
    };
    this.#loops.add(loop);
    return loop;
  }
}

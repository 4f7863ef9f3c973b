// What the watchers and the keeper have in common: listeners, `for await`, `ref` and `close`.
import type { EventEmitter } from 'node:events';
import { callListener, type ListenerFailure } from './listener.js';

export interface StreamOptions<Value> {
  /** The event that carries the values which a loop gets. */
  event: string;
  /** Combines values that wait for a consumer into fewer. It must not change them. */
  merge(values: Value[]): Value[];
  /** `uncaught` by default. */
  listenerFailure?: ListenerFailure;
}

interface Reader<Value> {
  resolve(result: IteratorResult<Value, undefined>): void;
  reject(error: unknown): void;
}

const DONE = { done: true, value: undefined } as const;
const MAX_UNMERGED = 1000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

const Emitter: typeof EventEmitter = process.getBuiltinModule('node:events');

/** An `EventEmitter` that `for await` can read. It keeps the process alive until it is closed. */
export abstract class EventStream<Value, Events extends Record<keyof Events, unknown[]>>
  extends Emitter<Events>
  implements AsyncIterable<Value>, AsyncDisposable
{
  readonly #options: StreamOptions<Value>;
  /** Waits for the loop if there is one, and else for a listener. */
  #backlog: Value[] = [];
  #mergeAt = MAX_UNMERGED;
  readonly #readers: Reader<Value>[] = [];
  #isMerged = true;
  #hasLoop = false;
  #keepAlive: NodeJS.Timeout | undefined;
  #closing: Promise<void> | undefined;
  #hasEnded = false;
  #failure: { error: unknown } | undefined;

  /** @internal */
  protected constructor(options: StreamOptions<Value>) {
    super();
    this.#options = options;
    this.setMaxListeners(0);
    this.#emitter.on('newListener', this.#onNewListener);
  }

  /** Undoes `unref`. */
  ref(): this {
    if (!this.#closing) this.#keepAlive ??= setInterval(() => {}, LONGEST_TIMER_MS);
    return this;
  }

  /** Lets the process exit while this is open. */
  unref(): this {
    clearInterval(this.#keepAlive);
    this.#keepAlive = undefined;
    return this;
  }

  /** Releases all that it holds, and then emits `close`. A loop still gets what waits for it. */
  close(): Promise<void> {
    if (this.#closing) return this.#closing;
    // It is set first, since `stop` may call a listener that calls `close`.
    let begin!: (stopping: Promise<void> | void) => void;
    this.#closing = new Promise<void>((resolve) => {
      begin = resolve;
    }).finally(() => {
      this.unref();
      this.#hasEnded = true;
      this.dispatch();
      this.deliver('close');
    });
    begin(this.stop());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Leaving the loop closes it. Of several loops, each value goes to one. */
  [Symbol.asyncIterator](): AsyncIterableIterator<Value> {
    if (!this.#hasLoop && this.#hasListeners) {
      // A listener was added in this same turn, and has not had the backlog yet.
      for (const value of this.#options.merge(this.#backlog)) this.#emitCopy(value);
    }
    this.#hasLoop = true;
    let isLeft = false;
    const loop: AsyncIterableIterator<Value> = {
      next: () =>
        new Promise((resolve, reject) => {
          if (isLeft) return resolve(DONE);
          this.#readers.push({ resolve, reject });
          this.dispatch();
        }),
      return: async () => {
        isLeft = true;
        await this.close();
        return DONE;
      },
      [Symbol.asyncIterator]: () => loop,
    };
    return loop;
  }

  /** @internal */
  override removeAllListeners(...event: [unknown?]): this {
    this.#emitter.off('newListener', this.#onNewListener);
    Emitter.prototype.removeAllListeners.apply(this, event as [string?]);
    this.#emitter.on('newListener', this.#onNewListener);
    return this;
  }

  /** @internal Releases what the subclass holds. It is called once, and may still `push`. */
  protected abstract stop(): Promise<void> | void;

  /** @internal A consumer has asked for a value and is about to get this one, or there is none. */
  protected onTake(_value: Value | undefined): void {}

  /** @internal */
  protected get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  /** @internal Gives a value to the listeners and the loop, or holds it until one comes. */
  protected push(value: Value): void {
    if (this.#hasEnded) return;
    this.#isMerged = false;
    if (this.#backlog.push(value) > this.#mergeAt) this.#mergeBacklog();
    if (this.#hasLoop && this.#hasListeners) this.#emitCopy(value);
    this.dispatch();
  }

  /** @internal Drops what was held for a first consumer. */
  protected dropUnclaimed(): void {
    if (!this.#hasLoop) this.#backlog = [];
  }

  /** @internal Closes it, and has the loop throw `error` after what waits for it. */
  protected fail(error: unknown): void {
    if (this.#closing) return;
    this.#failure = { error };
    if (!this.#hasLoop || this.#emitter.listenerCount('error') > 0)
      queueMicrotask(() => this.deliver('error', error));
    void this.close();
  }

  /** @internal `emit` that never throws. An unheard `error` is a process warning. */
  protected deliver(event: string, ...values: unknown[]): void {
    const listeners = this.#emitter.rawListeners(event);
    if (event === 'error' && listeners.length === 0) process.emitWarning(values[0] as Error);
    const failure = this.#options.listenerFailure ?? 'uncaught';
    for (const listener of listeners)
      callListener((all) => listener.apply(this, all), values, failure);
  }

  get #emitter(): EventEmitter {
    return this as EventEmitter;
  }

  get #hasListeners(): boolean {
    return this.#emitter.listenerCount(this.#options.event) > 0;
  }

  // Node emits `newListener` before it adds the listener.
  readonly #onNewListener = (event: string): void => {
    if (event === this.#options.event) queueMicrotask(() => this.dispatch());
  };

  // The loop gets the same batch, which a listener may empty.
  #emitCopy(value: Value): void {
    this.deliver(this.#options.event, Array.isArray(value) ? value.slice() : value);
  }

  #mergeBacklog(): void {
    this.#backlog = this.#options.merge(this.#backlog);
    this.#mergeAt = this.#backlog.length * 2 + MAX_UNMERGED;
    this.#isMerged = true;
  }

  #take(): Value | undefined {
    if (!this.#isMerged && this.#backlog.length > 1) this.#mergeBacklog();
    const value = this.#backlog.shift();
    this.onTake(value);
    return value;
  }

  /** @internal Hands the backlog to whoever waits for it. */
  protected dispatch(): void {
    while (this.#hasLoop ? this.#readers.length > 0 : this.#hasListeners) {
      const value = this.#take();
      if (value === undefined) break;
      if (this.#hasLoop) this.#readers.shift()?.resolve({ done: false, value });
      else this.deliver(this.#options.event, value);
    }
    if (!this.#hasEnded) return;
    for (const { resolve, reject } of this.#readers.splice(0)) {
      if (this.#failure) reject(this.#failure.error);
      else resolve(DONE);
    }
  }
}

/** The `merge` of a stream of batches: all that waits is one batch. */
export function concatBatches<Item>(batches: Item[][]): Item[][] {
  return batches.length > 1 ? [batches.flat()] : batches;
}

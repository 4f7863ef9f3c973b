import type { EventEmitter } from 'node:events';
import type { HostStateError } from '../errors.js';
import { callFields, readFields } from '../fields.js';
import { type CallOptions, Deadline, onLimit } from '../limits.js';
import { Delivery } from './delivery.js';
import type { WatchEvent } from './events.js';
import { readRoots, readSettings, type WatchOptions, type WatchSettings } from './options.js';
import { Session } from './session.js';

/** What a watcher emits. */
export interface WatcherEvents {
  /** A batch, in the order in which things happened. It is never empty. */
  events: [events: WatchEvent[]];
  /** A part can't be watched, and the rest still is. Without a listener it is a process warning. */
  error: [error: HostStateError];
  close: [];
}

// Node has this module loaded already; `import` would still build an ES module around it.
const Emitter: typeof EventEmitter = process.getBuiltinModule('node:events');

function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Reports changes below its roots until it is closed. Get one from `watch`. */
export class Watcher extends Emitter<WatcherEvents> implements AsyncIterable<WatchEvent[]> {
  readonly #session: Session;
  readonly #delivery: Delivery;
  readonly #timeoutMs: number | undefined;
  /** Errors wait here until the caller of `watch` has had the chance to listen. */
  #earlyErrors: HostStateError[] | undefined = [];
  #forgetSignal: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  private constructor(settings: WatchSettings) {
    super();
    this.#timeoutMs = settings.timeoutMs;
    this.#delivery = new Delivery(
      {
        hasListeners: () => this.listenerCount('events') > 0,
        emit: (events) => this.emit('events', events),
        setPaused: (paused) => this.#session.setPaused(paused),
      },
      settings.coalesceMs,
    );
    this.#session = new Session(settings, {
      onEvents: (events) => this.#delivery.push(events),
      onError: (error) => this.#report(error),
    });
    (this as EventEmitter).on('newListener', (name) => {
      if (name === 'events') queueMicrotask(() => this.#delivery.offerUnclaimed());
    });
  }

  /** @internal */
  static async open(roots: string[], settings: WatchSettings): Promise<Watcher> {
    const watcher = new Watcher(settings);
    try {
      await watcher.#session.add(roots, new Deadline(settings));
    } catch (error) {
      await watcher.close();
      throw error;
    }
    const { signal } = settings;
    if (signal)
      watcher.#forgetSignal = onLimit({ signal, timeoutMs: Infinity }, () => watcher.close());
    setImmediate(() => {
      const errors = watcher.#earlyErrors ?? [];
      watcher.#earlyErrors = undefined;
      for (const error of errors) watcher.#report(error);
    });
    return watcher;
  }

  /** Watches more roots, and resolves when they are armed. If one fails, none is added. */
  async add(paths: string | readonly string[], options: CallOptions = {}): Promise<void> {
    await this.#session.add(readRoots(paths), this.#deadline(options));
  }

  /** Stops watching these roots, and resolves once no more of their events will come. */
  async remove(paths: string | readonly string[]): Promise<void> {
    await this.#session.remove(readRoots(paths));
    this.#delivery.flush();
  }

  /** The directories that are watched now, in no set order. */
  watched(): string[] {
    return this.#session.watched();
  }

  /**
   * Resolves once all that happened before the call has been delivered: listeners and a waiting
   * loop have had it, and a loop that is busy gets it in its next batch.
   */
  async sync(options: CallOptions = {}): Promise<void> {
    await this.#session.sync(this.#deadline(options));
    this.#delivery.flush();
    await nextTurn();
  }

  /** Resolves when every watch is released. It never waits for a dead mount. */
  close(): Promise<void> {
    if (this.#closing) return this.#closing;
    this.#forgetSignal?.();
    this.#closing = this.#session.close().then(() => {
      this.emit('close');
    });
    try {
      this.#delivery.flush();
    } finally {
      this.#delivery.end();
    }
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Gives all that has come since the last turn as one batch. Leaving the loop closes nothing. */
  [Symbol.asyncIterator](): AsyncIterableIterator<WatchEvent[]> {
    return this.#delivery.startLoop();
  }

  #deadline(options: CallOptions): Deadline {
    if (options instanceof Deadline) return options;
    const { signal, timeoutMs = this.#timeoutMs } = readFields(options, callFields);
    return new Deadline({ signal, timeoutMs });
  }

  #report(error: HostStateError): void {
    if (this.#earlyErrors) {
      this.#earlyErrors.push(error);
      return;
    }
    // On a stack of its own, so that a listener that throws holds up nothing else.
    queueMicrotask(() => {
      if (this.#closing) return;
      if (this.listenerCount('error') > 0) this.emit('error', error);
      else process.emitWarning(error);
    });
  }
}

/** Watches files and directories, and resolves when every directory is armed. */
export async function watch(
  paths: string | readonly string[],
  options: WatchOptions = {},
): Promise<Watcher> {
  return await Watcher.open(readRoots(paths), readSettings(options));
}

import type { EventEmitter } from 'node:events';
import { deliver } from '../base/emitter.js';
import type { HostStateError } from '../base/errors.js';
import { type CallOptions, nextTurn } from '../base/limits.js';
import { isBundled } from '../base/require.js';
import { Delivery } from './delivery.js';
import type { WatchEvent } from './events.js';
import {
  readRoots,
  readSettings,
  type ScopeOptions,
  scanningOption,
  type WatchOptions,
  type WatchSettings,
} from './options.js';
import { provideGlobs } from './patterns.js';
import type { Session } from './session.js';
import { type OpenSource, openInotify } from './source.js';

/** What a watcher emits. */
export interface WatcherEvents {
  /** A batch, in the order in which things happened. It is never empty. */
  events: [events: WatchEvent[]];
  /** A part can't be watched, and the rest still is. Without a listener it is a process warning. */
  error: [error: HostStateError];
  close: [];
}

// A watcher is a whole `EventEmitter` to its users.
const Emitter: typeof EventEmitter = process.getBuiltinModule('node:events');

/** Reports inotify events below the watched paths until it is closed. */
export class Watcher extends Emitter<WatcherEvents> implements AsyncIterable<WatchEvent[]> {
  readonly #session: Session;
  readonly #delivery: Delivery;
  #closing: Promise<void> | undefined;

  private constructor(settings: WatchSettings, openSource: OpenSource) {
    super();
    this.#delivery = new Delivery(
      {
        hasListeners: () => this.listenerCount('events') > 0,
        emit: (events) => deliver(this, 'events', [events]),
        setPaused: (paused) => source.setPaused(paused),
      },
      settings.coalesceMs,
    );
    const source = openSource(settings, {
      onEvents: (events) => this.#delivery.push(events),
      onError: (error) => deliver(this, 'error', [error]),
    });
    this.#session = source.session;
    (this as EventEmitter).on('newListener', (name) => {
      if (name === 'events') queueMicrotask(() => this.#delivery.offerUnclaimed());
    });
  }

  /** @internal */
  static async open(roots: string[], settings: WatchSettings): Promise<Watcher> {
    const openSource = scanningOption(settings)
      ? (await import('./changes/index.js')).openScanning
      : openInotify;
    const watcher = new Watcher(settings, openSource);
    await watcher.#session.start(roots, settings, () => watcher.close());
    return watcher;
  }

  /** Watches more roots, and resolves when they are armed. If one fails, none is added. */
  async add(paths: string | readonly string[], options: CallOptions = {}): Promise<void> {
    await this.#session.add(readRoots(paths, this.#session), this.#session.deadline(options));
  }

  /** Stops watching these roots, and resolves once no more of their events will come. */
  async remove(paths: string | readonly string[]): Promise<void> {
    await this.#session.remove(readRoots(paths, this.#session));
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
    await this.#session.sync(this.#session.deadline(options));
    this.#delivery.flush();
    await nextTurn();
  }

  /** As `sync`, but first scans the roots that hold `path`, or all, for what made no event. */
  async rescan(path?: string, options: CallOptions = {}): Promise<void> {
    await this.#session.rescan(
      path === undefined ? [] : readRoots(path, this.#session),
      this.#session.deadline(options),
    );
    this.#delivery.flush();
    await nextTurn();
  }

  /** Undoes `unref`. */
  ref(): this {
    this.#session.setHeld(true);
    return this;
  }

  /** Lets the process exit while the watcher is open. */
  unref(): this {
    this.#session.setHeld(false);
    return this;
  }

  /** Resolves when every watch is released. It never waits for a dead mount. */
  close(): Promise<void> {
    if (this.#closing) return this.#closing;
    this.#closing = this.#session.close().then(() => deliver(this, 'close', []));
    this.#delivery.flush();
    this.#delivery.end();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Gives all that has come since the last turn as one batch. Leaving the loop closes nothing. */
  [Symbol.asyncIterator](): AsyncIterableIterator<WatchEvent[]> {
    return this.#delivery.startLoop();
  }
}

/** Reports inotify events for files and directories. Resolves once every directory is watched. */
export function watch(paths: string | readonly string[], options?: WatchOptions): Promise<Watcher>;
/** The same, with functions in `ignore`. */
export function watch(
  paths: string | readonly string[],
  options: Omit<WatchOptions, 'ignore'> & ScopeOptions,
): Promise<Watcher>;
export async function watch(
  paths: string | readonly string[],
  options: Omit<WatchOptions, 'ignore'> & ScopeOptions = {},
): Promise<Watcher> {
  if (isBundled()) await provideGlobs();
  return await Watcher.open(readRoots(paths, options), readSettings(options));
}

import type { HostStateError } from '../base/errors.js';
import { concatBatches, EventStream } from '../base/event-stream.js';
import { type CallOptions, nextTurn } from '../base/limits.js';
import { isBundled } from '../base/require.js';
import { coalesce } from './coalesce.js';
import { openEvents } from './event-session.js';
import type { WatchEvent } from './events.js';
import {
  readRoots,
  readSettings,
  type ScopeOptions,
  type WatchOptions,
  type WatchSettings,
} from './options.js';
import { provideGlobs } from './patterns.js';
import type { Session } from './session.js';

/** What a watcher emits. */
export interface WatcherEvents {
  /** A batch, in the order in which things happened. It is never empty. */
  events: [events: WatchEvent[]];
  /** A part can't be watched, and the rest still is. Without a listener it is a process warning. */
  error: [error: HostStateError];
  close: [];
}

/** Past this many events that wait for a consumer, the addon is told to stop reading. */
export const MAX_HELD_EVENTS = 100_000;

/** Reports inotify events below the watched paths until it is closed. */
export class Watcher extends EventStream<WatchEvent[], WatcherEvents> {
  readonly #session: Session;
  readonly #coalesceMs: number;
  #gathered: WatchEvent[] = [];
  #gatherTimer: NodeJS.Timeout | undefined;
  #heldEvents = 0;
  #isPaused = false;

  private constructor(settings: WatchSettings) {
    super({ event: 'events', merge: concatBatches });
    this.#coalesceMs = settings.coalesceMs;
    this.#session = openEvents(settings, {
      onEvents: (events) => (this.#coalesceMs > 0 ? this.#gather(events) : this.#report(events)),
      onError: (error) => this.deliver('error', error),
    });
  }

  /** @internal */
  static async open(roots: string[], settings: WatchSettings): Promise<Watcher> {
    const watcher = new Watcher(settings);
    await watcher.#session.start(roots, settings, () => watcher.close());
    return watcher.ref();
  }

  /** Watches more roots, and resolves when they are armed. If one fails, none is added. */
  async add(paths: string | readonly string[], options: CallOptions = {}): Promise<void> {
    await this.#session.add(readRoots(paths, this.#session), this.#session.deadline(options));
  }

  /** Stops watching these roots, and resolves once no more of their events will come. */
  async remove(paths: string | readonly string[]): Promise<void> {
    await this.#session.remove(readRoots(paths, this.#session));
    this.#flushGathered();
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
    this.#flushGathered();
    await nextTurn();
  }

  /** As `sync`, but first scans the roots that hold `path`, or all, for what made no event. */
  async rescan(path?: string, options: CallOptions = {}): Promise<void> {
    await this.#session.rescan(
      path === undefined ? [] : readRoots(path, this.#session),
      this.#session.deadline(options),
    );
    this.#flushGathered();
    await nextTurn();
  }

  /** @internal It never waits for a dead mount. */
  protected stop(): Promise<void> {
    const closing = this.#session.close();
    this.#flushGathered();
    return closing;
  }

  /** @internal */
  protected override onTake(): void {
    this.#heldEvents = 0;
    this.#updateBackpressure();
  }

  #gather(events: WatchEvent[]): void {
    for (const event of events) this.#gathered.push(event);
    this.#gatherTimer ??= setTimeout(() => this.#flushGathered(), this.#coalesceMs);
    if (this.#gathered.length > MAX_HELD_EVENTS) this.#flushGathered();
  }

  #flushGathered(): void {
    clearTimeout(this.#gatherTimer);
    this.#gatherTimer = undefined;
    const gathered = this.#gathered;
    this.#gathered = [];
    this.#report(coalesce(gathered));
  }

  #report(events: WatchEvent[]): void {
    if (events.length === 0) return;
    this.#heldEvents += events.length;
    this.push(events);
    this.#updateBackpressure();
  }

  #updateBackpressure(): void {
    const isFull = this.#heldEvents >= MAX_HELD_EVENTS;
    if (isFull !== this.#isPaused) this.#session.setPaused(isFull);
    this.#isPaused = isFull;
  }
}

/** Reports inotify events for files and directories. Resolves once every directory is watched. */
export async function watch(
  paths: string | readonly string[],
  options: Omit<WatchOptions, 'ignore'> & ScopeOptions = {},
): Promise<Watcher> {
  if (isBundled()) await provideGlobs();
  return await Watcher.open(readRoots(paths, options), readSettings(options));
}

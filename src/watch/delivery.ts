// Getting events to listeners and loops, and holding them while nobody takes them.
import { AsyncQueue } from '../base/emitter.js';
import { coalesce } from './coalesce.js';
import type { WatchEvent } from './events.js';

/** Past this many events that wait for a consumer, the addon is told to stop reading. */
export const MAX_HELD_EVENTS = 100_000;

export interface DeliveryTarget {
  hasListeners(): boolean;
  emit(events: WatchEvent[]): void;
  setPaused(paused: boolean): void;
}

function append(target: WatchEvent[], events: WatchEvent[]): void {
  for (const event of events) target.push(event);
}

export class Delivery {
  readonly #target: DeliveryTarget;
  readonly #coalesceMs: number;
  #gathered: WatchEvent[] = [];
  #gatherTimer: NodeJS.Timeout | undefined;
  /** What came while there was no consumer of either kind. */
  #unclaimed: WatchEvent[] = [];
  #forLoops: WatchEvent[] = [];
  readonly #queue = new AsyncQueue(() => this.#take());
  #isPaused = false;

  constructor(target: DeliveryTarget, coalesceMs: number) {
    this.#target = target;
    this.#coalesceMs = coalesceMs;
  }

  push(events: WatchEvent[]): void {
    if (this.#coalesceMs === 0) {
      this.#dispatch(events);
      return;
    }
    append(this.#gathered, events);
    this.#gatherTimer ??= setTimeout(() => this.flush(), this.#coalesceMs);
    if (this.#gathered.length > MAX_HELD_EVENTS) this.flush();
  }

  /** Hands over all that was gathered or unclaimed, if there is anyone to take it. */
  flush(): void {
    clearTimeout(this.#gatherTimer);
    this.#gatherTimer = undefined;
    const gathered = this.#gathered;
    this.#gathered = [];
    this.#dispatch(coalesce(gathered));
  }

  /** For a consumer that has just come. */
  offerUnclaimed(): void {
    if (this.#unclaimed.length > 0) this.#dispatch([]);
  }

  /** A loop still gets what waits for it. */
  end(): void {
    this.#queue.end();
  }

  startLoop(): AsyncIterableIterator<WatchEvent[]> {
    const loop = this.#queue.iterate(() => this.#afterLoop());
    this.offerUnclaimed();
    return loop;
  }

  #afterLoop(): void {
    if (this.#queue.hasLoops) return;
    if (!this.#target.hasListeners()) this.#unclaimed = this.#forLoops;
    this.#forLoops = [];
    this.#updateBackpressure();
  }

  #take(): WatchEvent[] | undefined {
    const events = this.#forLoops;
    if (events.length === 0) return undefined;
    this.#forLoops = [];
    this.#updateBackpressure();
    return events;
  }

  #dispatch(fresh: WatchEvent[]): void {
    const hasListeners = this.#target.hasListeners();
    if (!hasListeners && !this.#queue.hasLoops) {
      append(this.#unclaimed, fresh);
      this.#updateBackpressure();
      return;
    }
    let events = fresh;
    if (this.#unclaimed.length > 0) {
      events = this.#unclaimed.concat(fresh);
      this.#unclaimed = [];
    }
    if (events.length === 0) return;
    if (this.#queue.hasLoops) {
      if (hasListeners || this.#forLoops.length > 0) append(this.#forLoops, events);
      else this.#forLoops = events;
      this.#queue.wake();
    }
    this.#updateBackpressure();
    if (hasListeners) this.#target.emit(events);
  }

  #updateBackpressure(): void {
    const isFull = this.#unclaimed.length + this.#forLoops.length >= MAX_HELD_EVENTS;
    if (isFull !== this.#isPaused) this.#target.setPaused(isFull);
    this.#isPaused = isFull;
  }
}

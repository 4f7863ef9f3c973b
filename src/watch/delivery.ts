// Getting events to listeners and loops, and holding them while nobody takes them.
import { coalesce } from './coalesce.js';
import type { WatchEvent } from './events.js';

/** Past this many events that wait for a consumer, the addon is told to stop reading. */
export const MOST_HELD_EVENTS = 100_000;

export interface Outlet {
  hasListeners(): boolean;
  emit(events: WatchEvent[]): void;
  setPaused(paused: boolean): void;
}

function append(target: WatchEvent[], events: WatchEvent[]): void {
  for (const event of events) target.push(event);
}

export class Delivery {
  readonly #outlet: Outlet;
  readonly #coalesceMs: number;
  #gathered: WatchEvent[] = [];
  #gatherTimer: NodeJS.Timeout | undefined;
  /** What came while there was no consumer of either kind. */
  #unclaimed: WatchEvent[] = [];
  #forLoops: WatchEvent[] = [];
  readonly #takers: ((events: WatchEvent[] | undefined) => void)[] = [];
  #loops = 0;
  #isPaused = false;
  #isEnded = false;

  constructor(outlet: Outlet, coalesceMs: number) {
    this.#outlet = outlet;
    this.#coalesceMs = coalesceMs;
  }

  push(events: WatchEvent[]): void {
    if (this.#coalesceMs === 0) {
      this.#dispatch(events);
      return;
    }
    append(this.#gathered, events);
    this.#gatherTimer ??= setTimeout(() => this.flush(), this.#coalesceMs);
    if (this.#gathered.length > MOST_HELD_EVENTS) this.flush();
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
    this.#isEnded = true;
    for (const taker of this.#takers.splice(0)) taker(undefined);
  }

  startLoop(): AsyncIterableIterator<WatchEvent[]> {
    let isDone = false;
    const finish = (): IteratorReturnResult<undefined> => {
      if (!isDone && --this.#loops === 0) this.#endLastLoop();
      isDone = true;
      return { done: true, value: undefined };
    };
    this.#loops++;
    this.offerUnclaimed();
    return {
      next: async () => {
        const value = isDone ? undefined : await this.#take();
        return value ? { done: false, value } : finish();
      },
      return: async () => finish(),
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  #endLastLoop(): void {
    for (const taker of this.#takers.splice(0)) taker(undefined);
    if (!this.#outlet.hasListeners()) this.#unclaimed = this.#forLoops;
    this.#forLoops = [];
    this.#regulate();
  }

  #take(): WatchEvent[] | undefined | Promise<WatchEvent[] | undefined> {
    const events = this.#forLoops;
    if (events.length === 0) {
      return this.#isEnded ? undefined : new Promise((resolve) => this.#takers.push(resolve));
    }
    this.#forLoops = [];
    this.#regulate();
    return events;
  }

  #dispatch(fresh: WatchEvent[]): void {
    const hasListeners = this.#outlet.hasListeners();
    if (!hasListeners && this.#loops === 0) {
      append(this.#unclaimed, fresh);
      this.#regulate();
      return;
    }
    let events = fresh;
    if (this.#unclaimed.length > 0) {
      events = this.#unclaimed.concat(fresh);
      this.#unclaimed = [];
    }
    if (events.length === 0) return;
    if (this.#loops > 0) {
      const taker = this.#takers.shift();
      if (taker) taker(hasListeners ? [...events] : events);
      else append(this.#forLoops, events);
    }
    this.#regulate();
    if (hasListeners) this.#outlet.emit(events);
  }

  #regulate(): void {
    const isFull = this.#unclaimed.length + this.#forLoops.length >= MOST_HELD_EVENTS;
    if (isFull !== this.#isPaused) this.#outlet.setPaused(isFull);
    this.#isPaused = isFull;
  }
}

import { monitorMounts } from '../binding/mount.js';
import { abortSignal, callback, oneOf, optional, readFields } from '../fields.js';
import { now, onLimit } from '../limits.js';
import { copyEntry } from './list.js';
import type { MountEntry } from './mountinfo.js';
import { MountTable, mountTable, sharedMountTable, tableListeners } from './table.js';

/** One difference between two readings of the mount table. */
export interface MountEvent {
  type: 'added' | 'removed' | 'changed';
  mount: MountEntry;
  /** How it was before, for `changed`. */
  previous?: MountEntry;
}

/** Each table without the entries that both start and end with, which are nearly all. */
function differingParts(a: MountTable, b: MountTable): [MountTable, MountTable] {
  const shortest = Math.min(a.entries.length, b.entries.length);
  let [head, tail] = [0, 0];
  while (head < shortest && a.entries[head] === b.entries[head]) head++;
  while (head + tail < shortest && a.entries.at(-1 - tail) === b.entries.at(-1 - tail)) tail++;
  const middleOf = ({ entries }: MountTable): MountTable =>
    new MountTable(entries.slice(head, entries.length - tail));
  return [middleOf(a), middleOf(b)];
}

function compareTables(earlier: MountTable, later: MountTable): MountEvent[] {
  const [before, after] = differingParts(earlier, later);
  // Ids are used again, so the same id is the same mount only if it shows the same thing.
  const twinIn = (table: MountTable, entry: MountEntry): MountEntry | undefined => {
    const twin = table.withId(entry.id);
    const isSame =
      twin?.device === entry.device && twin.target === entry.target && twin.source === entry.source;
    return isSame && twin.root === entry.root ? twin : undefined;
  };
  const events: MountEvent[] = [];
  for (const entry of before.entries) {
    if (!twinIn(after, entry)) events.push({ type: 'removed', mount: copyEntry(entry) });
  }
  for (const entry of after.entries) {
    const previous = twinIn(before, entry);
    if (!previous) events.push({ type: 'added', mount: copyEntry(entry) });
    else if (previous !== entry)
      events.push({ type: 'changed', mount: copyEntry(entry), previous: copyEntry(previous) });
  }
  return events;
}

interface Listeners {
  events: Set<(events: MountEvent[]) => void>;
  error: Set<(error: Error) => void>;
}

/**
 * Reports changes of the mount table as differences between readings. A slow consumer therefore
 * costs no memory, and a mount that came and went between two readings is not reported.
 */
export class MountWatcher implements AsyncIterable<MountEvent[]>, AsyncDisposable {
  readonly #listeners: Listeners = { events: new Set(), error: new Set() };
  readonly #stop: () => void;
  readonly #disarm: () => void;
  #table: MountTable;
  #iterated: MountTable;
  #waiting: (() => void)[] = [];
  #closed = false;

  /** @internal */
  constructor(signal: AbortSignal | undefined) {
    this.#stop = monitorMounts(() => void this.#read());
    this.#table = mountTable(now());
    this.#iterated = this.#table;
    tableListeners.add(this.#onTable);
    this.#disarm = onLimit(
      { signal, timeoutMs: Number.POSITIVE_INFINITY },
      () => void this.close(),
    );
  }

  /** Listens for batches of events, or for a failure to read the table. */
  on(event: 'events', listener: (events: MountEvent[]) => void): this;
  on(event: 'error', listener: (error: Error) => void): this;
  on(event: keyof Listeners, listener: (value: never) => void): this {
    this.#listeners[oneOf('events', 'error')(event, 'event')].add(callback(listener, 'listener'));
    return this;
  }

  /** Removes a listener. */
  off(event: 'events' | 'error', listener: (value: never) => void): this {
    this.#listeners[event].delete(listener as () => void);
    return this;
  }

  async *[Symbol.asyncIterator](): AsyncIterator<MountEvent[]> {
    while (!this.#closed) {
      const events = compareTables(this.#iterated, this.#table);
      this.#iterated = this.#table;
      if (events.length > 0) yield events;
      else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
  }

  /** Stops watching, and lets the process exit. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.#stop();
    tableListeners.delete(this.#onTable);
    this.#disarm();
    for (const wake of this.#waiting.splice(0)) wake();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #read(): Promise<void> {
    try {
      await sharedMountTable();
    } catch (error) {
      if (this.#listeners.error.size === 0) process.emitWarning(error as Error);
      for (const listener of this.#listeners.error) listener(error as Error);
    }
  }

  readonly #onTable = (table: MountTable): void => queueMicrotask(() => this.#advance(table));

  #advance(table: MountTable): void {
    if (this.#closed) return;
    const before = this.#table;
    this.#table = table;
    for (const wake of this.#waiting.splice(0)) wake();
    const events = this.#listeners.events.size > 0 ? compareTables(before, table) : [];
    if (events.length > 0) for (const listener of this.#listeners.events) listener(events);
  }
}

/** Watches this process's mount table, with no polling. It keeps the process alive until closed. */
export async function watchMounts(
  options: { signal?: AbortSignal | undefined } = {},
): Promise<MountWatcher> {
  return new MountWatcher(readFields(options, { signal: optional(abortSignal) }).signal);
}

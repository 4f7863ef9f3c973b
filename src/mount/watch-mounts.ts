import { AsyncQueue, Emitter } from '../base/emitter.js';
import { abortSignal, hostField, optional, readFields } from '../base/fields.js';
import { type CallOptions, onLimit } from '../base/limits.js';
import { onHostClose } from '../binding/call.js';
import { mountsOf } from '../host/host.js';
import type { MountEntry } from '../host/mountinfo.js';
import { copyEntry } from '../host/table.js';
import { isSameMount, type MountChange, type MountTracker } from '../host/tracker.js';

/** One difference between two readings of the mount table. */
export interface MountEvent {
  type: 'added' | 'removed' | 'changed';
  mount: MountEntry;
  /** How it was before, for `changed`. */
  previous?: MountEntry;
}

/** The net change of each mount, since they were last taken. */
class NetChanges {
  readonly #byKey = new Map<number | undefined, MountChange>();

  add(changes: MountChange[]): void {
    for (const { before, after } of changes) {
      const key = (before ?? after)?.key;
      const net = { before, ...this.#byKey.get(key), after };
      if (net.before || net.after) this.#byKey.set(key, net);
      else this.#byKey.delete(key);
    }
  }

  /** Removals come first. */
  take(): MountEvent[] | undefined {
    const [removed, others]: [MountEvent[], MountEvent[]] = [[], []];
    for (const { before, after } of this.#byKey.values()) {
      if (before && after && isSameMount(before, after)) {
        if (JSON.stringify(before) === JSON.stringify(after)) continue;
        others.push({ type: 'changed', mount: copyEntry(after), previous: copyEntry(before) });
        continue;
      }
      if (before) removed.push({ type: 'removed', mount: copyEntry(before) });
      if (after) others.push({ type: 'added', mount: copyEntry(after) });
    }
    this.#byKey.clear();
    return removed.length + others.length > 0 ? removed.concat(others) : undefined;
  }
}

/**
 * Reports changes of the mount table as differences between readings. A slow consumer therefore
 * costs no memory, and a mount that came and went between two readings is not reported.
 */
export class MountWatcher implements AsyncIterable<MountEvent[]>, AsyncDisposable {
  readonly #emitter = new Emitter<{ events: [MountEvent[]]; error: [Error] }>(['events', 'error']);
  readonly #forListeners = new NetChanges();
  readonly #forLoops = new NetChanges();
  readonly #queue = new AsyncQueue(() => (this.#closed ? undefined : this.#forLoops.take()));
  readonly #mounts: MountTracker;
  readonly #stop: () => void;
  readonly #disarm: () => void;
  readonly #leaveHost: () => void;
  #closed = false;

  /** @internal */
  constructor(options: CallOptions) {
    const [mounts, { signal }] = [mountsOf(options), options];
    this.#mounts = mounts;
    this.#stop = mounts.monitor(() => void this.#read());
    mounts.listeners.add(this.#onChanges);
    this.#disarm = onLimit(
      { signal, timeoutMs: Number.POSITIVE_INFINITY },
      () => void this.close(),
    );
    this.#leaveHost = onHostClose(options, () => this.close());
  }

  /** Listens for batches of events, or for a failure to read the table. */
  on(event: 'events', listener: (events: MountEvent[]) => void): this;
  on(event: 'error', listener: (error: Error) => void): this;
  on(event: string, listener: (value: never) => void): this {
    this.#emitter.listen(event, listener);
    return this;
  }

  /** Removes a listener. */
  off(event: 'events' | 'error', listener: (value: never) => void): this {
    this.#emitter.unlisten(event, listener);
    return this;
  }

  [Symbol.asyncIterator](): AsyncIterator<MountEvent[]> {
    return this.#queue.iterate();
  }

  /** Stops watching, and lets the process exit. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    this.#stop();
    this.#mounts.listeners.delete(this.#onChanges);
    this.#disarm();
    this.#leaveHost();
    this.#queue.end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  // Mounts and unmounts are reported at once. Only a reading of all shows which one was remounted.
  async #read(): Promise<void> {
    try {
      await this.#mounts.all();
      await this.#mounts.all({ fresh: true, since: 0 });
    } catch (error) {
      if (!this.#closed) this.#emitter.deliver('error', error as Error);
    }
  }

  readonly #onChanges = (changes: MountChange[]): void => {
    this.#forListeners.add(changes);
    this.#forLoops.add(changes);
    queueMicrotask(() => {
      const events = this.#forListeners.take();
      if (events && !this.#closed) this.#emitter.deliver('events', events);
      this.#queue.wake();
    });
  };
}

/** Watches the mount table of this process, or of `host`, until the watcher is closed. */
export async function watchMounts(
  options: Pick<CallOptions, 'signal' | 'host'> = {},
): Promise<MountWatcher> {
  const checked = readFields(options, { signal: optional(abortSignal), host: hostField });
  await mountsOf(checked).all({ fresh: true });
  return new MountWatcher(checked);
}

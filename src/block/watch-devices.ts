// Block devices that come, go and change.

import { AsyncQueue, Emitter } from '../base/emitter.js';
import { hasCode } from '../base/errors.js';
import { callFields, readFields } from '../base/fields.js';
import { type CallOptions, nextTurn, onLimit, repeat } from '../base/limits.js';
import { monitorDevices } from '../binding/block.js';
import { onHostClose } from '../binding/call.js';
import { inUserNamespace } from '../host/privilege.js';
import { type BlockDevice, listDevices } from './devices.js';

/** One difference between two listings of the block devices. */
export interface DeviceEvent {
  type: 'added' | 'removed' | 'changed';
  device: BlockDevice;
  /** How it was before, for `changed`. */
  previous?: BlockDevice;
}

type Listing = Map<string, BlockDevice>;

const POLL_MS = 1000;

/** Calls `onChange` when a block device may have changed, or with `RESIZE=1` only its size. */
export function onDeviceChange(onChange: () => void, word = 'SUBSYSTEM=block'): () => void {
  // The kernel sends no uevents to a network namespace of another user namespace.
  return inUserNamespace() ? repeat(POLL_MS, onChange) : monitorDevices(word, onChange);
}

/** Removals come first. */
function difference(before: Listing, after: Listing): DeviceEvent[] | undefined {
  const events: DeviceEvent[] = [];
  if (before === after) return undefined;
  for (const [key, device] of before) if (!after.has(key)) events.push({ type: 'removed', device });
  for (const [key, device] of after) {
    const previous = before.get(key);
    if (!previous) events.push({ type: 'added', device });
    else if (JSON.stringify(previous) !== JSON.stringify(device))
      events.push({ type: 'changed', device, previous });
  }
  return events.length > 0 ? structuredClone(events) : undefined;
}

/**
 * Reports changes of the block devices as differences between listings. A slow consumer therefore
 * costs no memory, and a device that came and went between two listings is not reported.
 */
export class DeviceWatcher implements AsyncIterable<DeviceEvent[]>, AsyncDisposable {
  readonly #emitter = new Emitter<{ events: [DeviceEvent[]]; error: [Error] }>(['events', 'error']);
  readonly #queue = new AsyncQueue(() => this.#takeForLoop());
  readonly #stops: (() => void)[] = [];
  readonly #ended = new AbortController();
  #limits: CallOptions = {};
  #latest: Listing = new Map();
  #toldLoops: Listing = this.#latest;
  #reading: Promise<void> = Promise.resolve();
  #isDue = false;

  /** @internal */
  static async open({ signal, timeoutMs, host }: CallOptions): Promise<DeviceWatcher> {
    const watcher = new DeviceWatcher();
    const close = (): Promise<void> => watcher.close();
    watcher.#limits = { signal: watcher.#ended.signal, timeoutMs, host };
    // Armed first, so that nothing falls between the listing and the events.
    watcher.#stops.push(
      onDeviceChange(() => watcher.#readSoon()),
      onHostClose({ host }, close),
    );
    const first = watcher.#list({ signal, timeoutMs, host }).then((listing) => {
      watcher.#latest = watcher.#toldLoops = listing;
    });
    // Whoever opens it gets a turn to listen.
    watcher.#reading = first.then(nextTurn, close);
    await first;
    watcher.#stops.push(onLimit({ signal, timeoutMs: Number.POSITIVE_INFINITY }, close));
    return watcher;
  }

  /** The devices as they were last listed. */
  current(): BlockDevice[] {
    return structuredClone([...this.#latest.values()]);
  }

  /** Listens for batches of events, or for a failure to list the devices. */
  on(event: 'events', listener: (events: DeviceEvent[]) => void): this;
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

  /** Leaving the loop closes the watcher. */
  [Symbol.asyncIterator](): AsyncIterator<DeviceEvent[]> {
    return this.#queue.iterate(() => this.close());
  }

  /** Stops watching, and lets the process exit. */
  async close(): Promise<void> {
    this.#ended.abort();
    for (const stop of this.#stops.splice(0)) stop();
    this.#queue.end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #takeForLoop(): DeviceEvent[] | undefined {
    if (this.#ended.signal.aborted) return undefined;
    const events = difference(this.#toldLoops, this.#latest);
    this.#toldLoops = this.#latest;
    return events;
  }

  // A number that has gone to another name or disk is another device.
  async #list(limits: CallOptions): Promise<Listing> {
    const devices = await listDevices(limits);
    return new Map(devices.map((one) => [`${one.device} ${one.kernelName} ${one.serial}`, one]));
  }

  #readSoon(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    this.#reading = this.#reading.then(() => this.#read());
  }

  async #read(): Promise<void> {
    this.#isDue = false;
    try {
      const before = this.#latest;
      this.#latest = await this.#list(this.#limits);
      const events = difference(before, this.#latest);
      if (events && !this.#ended.signal.aborted) this.#emitter.deliver('events', events);
      this.#queue.wake();
    } catch (error) {
      if (hasCode(error, 'ERR_ABORTED')) return;
      this.#emitter.deliver('error', error as Error);
      // The event that asked for this listing will not come again.
      setTimeout(() => this.#readSoon(), POLL_MS).unref();
    }
  }
}

/** Watches the block devices, through the kernel's uevents. It keeps the process alive until closed. */
export async function watchDevices(options: CallOptions = {}): Promise<DeviceWatcher> {
  return DeviceWatcher.open(readFields(options, callFields));
}

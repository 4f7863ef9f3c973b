// Block devices that come, go and change.

import { EventStream } from '../base/event-stream.js';
import { boolean, callFields, optional, readFields } from '../base/fields.js';
import { type CallOptions, onLimit, repeat } from '../base/limits.js';
import { netEvents } from '../base/net-events.js';
import { serialize, serializeShared } from '../base/serialize.js';
import { monitorDevices } from '../binding/block.js';
import { onHostClose } from '../binding/call.js';
import { mountsOf } from '../host/host.js';
import { monitorMounts } from '../host/monitor.js';
import { inUserNamespace } from '../host/privilege.js';
import { type BlockDevice, listDevices } from './devices.js';

/** One difference between two listings of the block devices. */
export interface DeviceEvent {
  type: 'added' | 'removed' | 'changed';
  device: BlockDevice;
  /** How it was before, for `changed`. */
  previous?: BlockDevice;
}

/** What a watcher of devices emits. */
export interface DeviceWatcherEvents {
  events: [events: DeviceEvent[]];
  /** The devices could not be listed. Without a listener it is a process warning. */
  error: [error: Error];
  close: [];
}

/** The options of `watchDevices`. */
export interface WatchDevicesOptions extends CallOptions {
  /** As for `listDevices`. A new filesystem or mount is then a change, and other `usage` is not. */
  details?: boolean | undefined;
}

type Listing = Map<string, BlockDevice>;

const POLL_MS = 1000;

/** Calls `onChange` when a block device may have changed, or with `RESIZE=1` only its size. */
export function onDeviceChange(onChange: () => void, word = 'SUBSYSTEM=block'): () => void {
  // The kernel sends no uevents to a network namespace of another user namespace.
  return inUserNamespace() ? repeat(POLL_MS, onChange) : monitorDevices(word, onChange);
}

// A number that has gone to another name or disk is another device.
function keyOf({ device, kernelName, serial }: BlockDevice): string {
  return `${device} ${kernelName} ${serial}`;
}

async function list(limits: WatchDevicesOptions): Promise<Listing> {
  return new Map((await listDevices(limits)).map((device) => [keyOf(device), device]));
}

function withoutUsage(device: BlockDevice): string {
  return JSON.stringify(device, (key, value: unknown) => (key === 'usage' ? undefined : value));
}

/** Removals come first. */
function difference(before: Listing, after: Listing): DeviceEvent[] | undefined {
  const events: DeviceEvent[] = [];
  for (const [key, device] of before) if (!after.has(key)) events.push({ type: 'removed', device });
  for (const [key, device] of after) {
    const previous = before.get(key);
    if (!previous) events.push({ type: 'added', device });
    else if (withoutUsage(previous) !== withoutUsage(device))
      events.push({ type: 'changed', device, previous });
  }
  return events.length > 0 ? structuredClone(events) : undefined;
}

/**
 * Reports changes of the block devices as differences between listings. A slow consumer therefore
 * costs no memory, and a device that came and went between two listings is not reported.
 */
export class DeviceWatcher extends EventStream<DeviceEvent[], DeviceWatcherEvents> {
  readonly #stops: (() => void)[] = [];
  readonly #ended = new AbortController();
  readonly #limits: WatchDevicesOptions;
  #latest: Listing = new Map();

  private constructor({ timeoutMs, host, details }: WatchDevicesOptions) {
    super({
      event: 'events',
      merge: (batches) => netEvents<'device', BlockDevice>(batches, 'device', keyOf),
    });
    this.#limits = { signal: this.#ended.signal, timeoutMs, host, details };
  }

  /** @internal */
  static async open(options: WatchDevicesOptions): Promise<DeviceWatcher> {
    const watcher = new DeviceWatcher(options);
    const close = (): Promise<void> => watcher.close();
    // Armed first, so that nothing falls between the listing and the events.
    watcher.#stops.push(
      onDeviceChange(() => watcher.#readSoon()),
      onHostClose(options, close),
    );
    try {
      if (options.details) watcher.#watchContents();
      await serialize(watcher, async () => {
        watcher.#latest = await list(options);
      });
    } catch (error) {
      await close();
      throw error;
    }
    watcher.#stops.push(onLimit({ signal: options.signal, timeoutMs: Infinity }, close));
    return watcher.ref();
  }

  /** The devices as they were last listed. */
  current(): BlockDevice[] {
    return structuredClone([...this.#latest.values()]);
  }

  /** @internal */
  protected stop(): void {
    this.#ended.abort();
    for (const stop of this.#stops.splice(0)) stop();
  }

  #watchContents(): void {
    const read = (): void => this.#readSoon();
    // Without udev a new filesystem has no uevent. Only a disk that was written is read again.
    this.#stops.push(repeat(POLL_MS, read));
    this.#stops.push(
      monitorMounts(mountsOf(this.#limits), {
        onChanges: read,
        onError: read,
        watched: () => () => [],
      }),
    );
  }

  #readSoon(): void {
    void serializeShared(this, () => this.#read());
  }

  async #read(): Promise<void> {
    try {
      const before = this.#latest;
      this.#latest = await list(this.#limits);
      const events = difference(before, this.#latest);
      if (events && !this.isClosed) this.push(events);
    } catch (error) {
      if (this.isClosed) return;
      this.deliver('error', error);
      // The event that asked for this listing will not come again.
      setTimeout(() => this.#readSoon(), POLL_MS).unref();
    }
  }
}

/** Watches the block devices, through the kernel's uevents. It keeps the process alive until closed. */
export async function watchDevices(options: WatchDevicesOptions = {}): Promise<DeviceWatcher> {
  return DeviceWatcher.open(
    readFields<WatchDevicesOptions>(options, { details: optional(boolean), ...callFields }),
  );
}

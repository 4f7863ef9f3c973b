import { EventStream } from '../base/event-stream.js';
import { abortSignal, hostField, optional, readFields } from '../base/fields.js';
import { type CallOptions, onLimit } from '../base/limits.js';
import { netEvents } from '../base/net-events.js';
import { onHostClose } from '../binding/call.js';
import { mountsOf } from '../host/host.js';
import { monitorMounts } from '../host/monitor.js';
import type { MountEntry } from '../host/mountinfo.js';
import { copyEntry } from '../host/table.js';
import { isSameMount, type MountChange } from '../host/tracker.js';

/** One difference between two readings of the mount table. */
export interface MountEvent {
  type: 'added' | 'removed' | 'changed';
  mount: MountEntry;
  /** How it was before, for `changed`. */
  previous?: MountEntry;
}

/** What a watcher of mounts emits. */
export interface MountWatcherEvents {
  events: [events: MountEvent[]];
  /** The table could not be read. Without a listener it is a process warning. */
  error: [error: Error];
  close: [];
}

function eventsOf({ before, after }: MountChange): MountEvent[] {
  const events: MountEvent[] = [];
  if (before && after && isSameMount(before, after)) {
    if (JSON.stringify(before) !== JSON.stringify(after))
      events.push({ type: 'changed', mount: copyEntry(after), previous: copyEntry(before) });
    return events;
  }
  if (before) events.push({ type: 'removed', mount: copyEntry(before) });
  if (after) events.push({ type: 'added', mount: copyEntry(after) });
  return events;
}

function merge(batches: MountEvent[][]): MountEvent[][] {
  return netEvents<'mount', MountEntry>(batches, 'mount', ({ id }) => id);
}

/**
 * Reports changes of the mount table as differences between readings. A slow consumer therefore
 * costs no memory, and a mount that came and went between two readings is not reported.
 */
export class MountWatcher extends EventStream<MountEvent[], MountWatcherEvents> {
  readonly #stopMonitor: () => void;
  readonly #disarm: () => void;
  readonly #leaveHost: () => void;

  /** @internal */
  constructor(options: CallOptions) {
    super({ event: 'events', merge });
    this.#stopMonitor = monitorMounts(mountsOf(options), {
      onChanges: this.#onChanges,
      onError: (error) => this.isClosed || this.deliver('error', error),
      watched: () => true,
    });
    this.#disarm = onLimit(
      { signal: options.signal, timeoutMs: Number.POSITIVE_INFINITY },
      () => void this.close(),
    );
    this.#leaveHost = onHostClose(options, () => this.close());
  }

  /** @internal */
  protected stop(): void {
    this.#stopMonitor();
    this.#disarm();
    this.#leaveHost();
  }

  readonly #onChanges = (changes: MountChange[]): void => {
    const events = changes.flatMap(eventsOf);
    // Removals come first. No listener runs while the tracker is halfway through an update.
    events.sort((a, b) => Number(b.type === 'removed') - Number(a.type === 'removed'));
    if (events.length > 0) queueMicrotask(() => this.isClosed || this.push(events));
  };
}

/** Watches the mount table of this process, or of `host`, until the watcher is closed. */
export async function watchMounts(
  options: Pick<CallOptions, 'signal' | 'host'> = {},
): Promise<MountWatcher> {
  const checked = readFields(options, { signal: optional(abortSignal), host: hostField });
  await mountsOf(checked).all({ fresh: true });
  return new MountWatcher(checked).ref();
}

// One D-Bus connection and its calls. `connectBus` and the manager both stand on it.
import { SystemError } from '../../base/errors.js';
import {
  abortError,
  type CallOptions,
  type Deadline,
  onLimit,
  timeoutError,
} from '../../base/limits.js';
import { channels, trace } from '../../base/trace.js';
import { holdEventLoop, nativeHostOf } from '../../binding/call.js';
import { type BusAddress, type NativeBus, systemdAddon } from '../../binding/systemd.js';
import { type Calls, isFault, methodsOf, type Reply } from '../calls.js';

export const BROKER = [
  'org.freedesktop.DBus',
  '/org/freedesktop/DBus',
  'org.freedesktop.DBus',
] as const;

/** The interface and sender are there only on an `exact` connection. */
export type RawSignal = [
  path: string,
  member: string,
  body: unknown[],
  iface: string,
  from: string,
];

type BusEvent = [id: number, replies: Reply[]] | RawSignal;

export interface ConnectionListener {
  replies(id: number, replies: Reply[]): void;
  signal(signal: RawSignal): void;
  /** It could not be made, or has ended. It must still be closed. */
  lost(error: SystemError): void;
}

export class Connection {
  readonly #native: NativeBus;
  #isClosed = false;

  /** See `Bus::Options` in native/systemd/bus.h. Calls may be sent at once. */
  constructor(
    options: BusAddress & { exact?: boolean },
    listener: ConnectionListener,
    limits: CallOptions,
  ) {
    const native = systemdAddon().openBus(
      options,
      (mail) => {
        if (typeof mail !== 'string') return listener.lost(new SystemError(mail));
        for (const event of JSON.parse(mail) as BusEvent[]) {
          if (this.#isClosed) return;
          if (event.length === 2) listener.replies(event[0], event[1]);
          else listener.signal(event);
        }
      },
      nativeHostOf(limits),
    );
    if ('errno' in native) throw new SystemError(native);
    this.#native = native;
  }

  /** It takes over `fds`, and closes them. */
  send(id: number, calls: Calls, fds?: number[]): void {
    this.#native.send(id, calls, fds);
  }

  /** What has not been sent yet never is, and no reply is reported. */
  cancel(id: number): void {
    this.#native.send(id, '');
  }

  follow(signal: string, followed: boolean): void {
    this.#native.follow(signal, followed);
  }

  close(): void {
    this.#isClosed = true;
    this.#native.close();
  }
}

/** The replies, or a word for why there are none, such as `timeout` or `abort`. */
export type Outcome = Reply[] | string;

/** Has `start` send the calls, and keeps the process alive until it settles or the limit comes. */
export async function awaitReplies(
  calls: Calls,
  what: string,
  deadline: Deadline,
  start: (settle: (outcome: Outcome) => void) => void,
): Promise<Outcome> {
  if (deadline.signal?.aborted) throw abortError(what, deadline.signal);
  if (deadline.timeoutMs === 0) throw timeoutError(what, deadline);
  const ended = channels.bus.hasSubscribers
    ? trace(channels.bus, methodsOf(calls), what)
    : undefined;
  const release = holdEventLoop();
  let disarm: (() => void) | undefined;
  try {
    const outcome = await new Promise<Outcome>((settle) => {
      start(settle);
      disarm = onLimit(deadline, settle);
    });
    ended?.(typeof outcome === 'string' ? outcome : (outcome.find(isFault)?.name ?? 'ok'));
    return outcome;
  } finally {
    disarm?.();
    release();
  }
}

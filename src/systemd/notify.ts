// The service's side of systemd: sd_notify(3), the watchdog and socket activation.

import { HostStateError, SystemError } from '../base/errors.js';
import { callback, optional, readDeadline, readFields } from '../base/fields.js';
import { type CallOptions, timeoutError } from '../base/limits.js';
import { attemptCall } from '../binding/call.js';
import type { NativeFailure } from '../binding/failure.js';
import { notifyBarrierCall, systemdAddon } from '../binding/systemd.js';
import { composeNotification, type Notification } from './notification.js';

/** `unsupervised` means that `NOTIFY_SOCKET` is not set, so there was nobody to tell. */
export type NotifyOutcome = 'sent' | 'unsupervised';

// A lost READY=1 gets the service killed, so a full queue is worth a wait, though not for ever.
const FULL_QUEUE_WAIT_MS = 2000;
const INT_MAX = 2 ** 31 - 1;
const FIRST_LISTEN_FD = 3;

function environmentError(name: string, problem: string): HostStateError {
  const message = `${name} is ${JSON.stringify(process.env[name])}, but ${problem}`;
  return new HostStateError('ERR_INVALID_ENVIRONMENT', message, { field: name });
}

function wholeNumber(name: string, max: number): number | undefined {
  const value = process.env[name];
  if (!value) return undefined;
  if (/^\d+$/.test(value) && Number(value) <= max) return Number(value);
  throw environmentError(name, `must be a whole number of at most ${max}`);
}

function notifySocket(): string | undefined {
  const socket = process.env.NOTIFY_SOCKET;
  if (!socket) return undefined;
  if (socket.length > 1 && (socket[0] === '/' || socket[0] === '@')) return socket;
  throw environmentError('NOTIFY_SOCKET', 'only a /path or an @abstract name is supported');
}

function sendError(failure: NativeFailure): SystemError {
  const reason = failure.code === 'EAGAIN' ? 'it is not reading its messages' : failure.description;
  return new SystemError(
    failure,
    `can't notify systemd at ${process.env.NOTIFY_SOCKET}: ${reason}`,
  );
}

/** Sends systemd a notification, such as readiness. Synchronous; throws if it can't be sent. */
export function notify(notification: Notification): NotifyOutcome {
  const { text, fds } = composeNotification(notification);
  const socket = notifySocket();
  if (!socket) return 'unsupervised';
  const failure = systemdAddon().notify(socket, text, fds, FULL_QUEUE_WAIT_MS);
  if (failure) throw sendError(failure);
  return 'sent';
}

/**
 * Resolves once systemd has handled every message sent so far. Await it before an exit: systemd
 * can't tell whose message it is once the sender is gone.
 */
export async function notifyBarrier(options?: CallOptions): Promise<NotifyOutcome> {
  const deadline = readDeadline(options);
  const socket = notifySocket();
  if (!socket) return 'unsupervised';
  const what = 'the notification barrier';
  const waitMs = Math.min(Math.ceil(deadline.timeoutMs), INT_MAX);
  const { failure } = await attemptCall(notifyBarrierCall, { socket, waitMs }, { what }, deadline);
  if (!failure) return 'sent';
  const ranOut = failure.code === 'ETIMEDOUT' || failure.code === 'EAGAIN';
  throw ranOut ? timeoutError(what, deadline) : sendError(failure);
}

/** The options of `watchdog`. */
export interface WatchdogOptions {
  /** Called when a ping can't be sent. By default the first such error becomes a process warning. */
  onError?: ((error: unknown) => void) | undefined;
}

/** A running watchdog feeder. */
export interface Watchdog extends Disposable {
  /** False when the unit has no `WatchdogSec=`, or it is meant for another process. */
  readonly enabled: boolean;
  /** The time between pings: half of `WatchdogSec=`, or 0 when it is not enabled. */
  readonly intervalMs: number;
  /** Stops the pings. systemd goes on expecting them until the service stops. */
  stop(): void;
}

/**
 * Pings systemd's watchdog from a timer, so that a blocked event loop triggers the watchdog. Does
 * nothing where there is no watchdog, and does not keep the process alive.
 */
export function watchdog(options: WatchdogOptions = {}): Watchdog {
  const { onError } = readFields<WatchdogOptions>(options, {
    onError: optional(callback<(error: unknown) => void>),
  });
  const isOurs = (wholeNumber('WATCHDOG_PID', INT_MAX) ?? process.pid) === process.pid;
  const limitUsec = isOurs ? wholeNumber('WATCHDOG_USEC', Number.MAX_SAFE_INTEGER) : 0;
  // The first ping is not guarded, so that a watchdog which can't work fails at the start.
  const enabled = Boolean(limitUsec) && notify({ watchdog: true }) === 'sent';
  const intervalMs = enabled ? Math.min(Math.max(1, Number(limitUsec) / 2000), INT_MAX) : 0;

  let hasWarned = false;
  const ping = (): void => {
    try {
      notify({ watchdog: true });
    } catch (error) {
      if (onError) onError(error);
      else if (!hasWarned) process.emitWarning(error as Error);
      hasWarned = true;
    }
  };
  const timer = enabled ? setInterval(ping, intervalMs).unref() : undefined;
  const stop = (): void => clearInterval(timer);
  return { enabled, intervalMs, stop, [Symbol.dispose]: stop };
}

/** A file descriptor that systemd passed in. `server.listen({ fd })` takes a socket among them. */
export interface ListenFd {
  fd: number;
  /** `FileDescriptorName=`, which is the socket unit's name by default, or the name in the store. */
  name: string;
}

/** Lists the sockets and stored fds that systemd passed to this process, and not to another. */
export function listenFds(): ListenFd[] {
  if (wholeNumber('LISTEN_PID', INT_MAX) !== process.pid) return [];
  const count = wholeNumber('LISTEN_FDS', 1024 * 1024) ?? 0;
  const names = process.env.LISTEN_FDNAMES?.split(':');
  if (count > 0 && names && names.length !== count) {
    throw environmentError(
      'LISTEN_FDNAMES',
      `must hold as many names as LISTEN_FDS says: ${count}`,
    );
  }
  // Node marked them close-on-exec when it started.
  return Array.from({ length: count }, (_, index) => ({
    fd: FIRST_LISTEN_FD + index,
    name: names?.[index] ?? 'unknown',
  }));
}

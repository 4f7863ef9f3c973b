import { HostStateError } from './errors.js';

/** Another mount namespace, or another root directory. Get one from `openHost`. */
export interface Host extends AsyncDisposable {
  /** Its mount namespace as /proc names it, such as `mnt:[4026531841]`. */
  readonly namespace: string;
  /** Waits for its runs, closes its keepers, watchers and connections, and lets go of it. */
  close(): Promise<void>;
}

/** How long to wait for a call that may never return, and where to make it. */
export interface CallOptions {
  /** Aborting means "stop waiting": the call may still take effect. */
  signal?: AbortSignal | undefined;
  /** 30 seconds by default. `Infinity` waits for ever. */
  timeoutMs?: number | undefined;
  /** Where its paths, mounts and systemd are. This process's own by default. */
  host?: Host | undefined;
  /** In a state's `context.limits`: its field `beneath`, which confines the paths of its calls. */
  beneath?: string | undefined;
}

export const DEFAULT_TIMEOUT_MS = 30_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const SLOW_REPLY_MS = 50;

const TIME_LEFT: PropertyDescriptor = {
  enumerable: true,
  get(this: Deadline): number {
    return Math.max(0, this.endsAt - now());
  },
};

/** Shared by the limits of one run. It tells a host that is slow from one that does not answer. */
export interface Backlog {
  /** When a call that had taken long last returned. */
  movedAt: number;
}

/**
 * One time limit for a run of calls, and the host that they are made on. Its only keys are `signal`,
 * `timeoutMs`, which is the time left, and any `host` and `beneath`, so it can be passed or spread as any call's options.
 */
export class Deadline implements CallOptions {
  readonly signal: AbortSignal | undefined;
  declare readonly timeoutMs: number;
  declare readonly host?: Host;
  declare readonly beneath?: string;
  #totalMs: number;
  #endsAt: number;
  readonly #backlog: Backlog | undefined;

  /** `on` names the host, where `options` do not come from other limits. */
  constructor(options: CallOptions = {}, on: CallOptions = options, backlog?: Backlog) {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
    this.signal = signal;
    const { host, beneath } = on;
    if (host) this.host = host;
    if (beneath) this.beneath = beneath;
    this.#totalMs = timeoutMs;
    this.#endsAt = now() + timeoutMs;
    this.#backlog = backlog ?? (#backlog in on ? on.#backlog : undefined);
    Object.defineProperty(this, 'timeoutMs', TIME_LEFT);
  }

  static from(options?: CallOptions): Deadline {
    return options instanceof Deadline ? options : new Deadline(options);
  }

  /** The same time limit, which only `signal` cuts short. */
  withSignal(signal: AbortSignal): Deadline {
    const copy = new Deadline({ signal }, this);
    copy.#totalMs = this.#totalMs;
    copy.#endsAt = this.#endsAt;
    return copy;
  }

  /** A call that was made at `sentAt` under these limits has returned. */
  noteReply(sentAt: number): void {
    if (!this.#backlog) return;
    const time = now();
    if (time - sentAt > SLOW_REPLY_MS) this.#backlog.movedAt = time;
  }

  get totalMs(): number {
    return this.#totalMs;
  }

  /** On the clock of `now()`. */
  get endsAt(): number {
    return this.#endsAt;
  }
}

/** Monotonic milliseconds, on the clock that a state's `context.since` is documented to use. */
export function now(): number {
  return process.uptime() * 1000;
}

export function formatDuration(ms: number): string {
  return ms >= 1000 ? `${Number((ms / 1000).toFixed(1))} s` : `${Math.round(ms)} ms`;
}

/** `what` names the work, as in "mounting /srv/data". */
export function timeoutError(what: string, { totalMs }: Deadline): HostStateError {
  const message = `${what} did not finish within ${formatDuration(totalMs)}; its outcome is unknown`;
  return new HostStateError('ERR_TIMEOUT', message, { retryable: true });
}

export function abortError(what: string, signal: AbortSignal | undefined): HostStateError {
  const message = `stopped waiting for ${what}; its outcome is unknown`;
  return new HostStateError('ERR_ABORTED', message, { retryable: true, cause: signal?.reason });
}

// One listener a signal, however many calls wait on it: Node warns past ten, and scans them all.
const abortListeners = new WeakMap<AbortSignal, Set<() => void>>();

function listenersOf(signal: AbortSignal): Set<() => void> {
  const known = abortListeners.get(signal);
  if (known) return known;
  const listeners = new Set<() => void>();
  abortListeners.set(signal, listeners);
  signal.addEventListener('abort', () => {
    for (const listener of listeners) listener();
  });
  return listeners;
}

/** Calls `giveUp` at the timeout or abort, unless the returned function is called first. */
export function onLimit(
  { signal, timeoutMs = DEFAULT_TIMEOUT_MS }: CallOptions,
  giveUp: (reason: 'timeout' | 'abort') => void,
): () => void {
  const end = (reason: 'timeout' | 'abort'): void => {
    disarm();
    giveUp(reason);
  };
  const onAbort = (): void => end('abort');
  const delay = signal?.aborted ? 0 : Math.ceil(timeoutMs);
  const timer =
    delay > LONGEST_TIMER_MS
      ? undefined
      : setTimeout(end, delay, signal?.aborted ? 'abort' : 'timeout');
  const listeners = signal && listenersOf(signal).add(onAbort);
  const disarm = (): void => {
    clearTimeout(timer);
    listeners?.delete(onAbort);
  };
  return disarm;
}

/** Waits for `work`, but rejects with `ERR_TIMEOUT` or `ERR_ABORTED` at the limit. */
export function within<T>(work: PromiseLike<T>, what: string, options?: CallOptions): Promise<T> {
  const deadline = Deadline.from(options);
  return new Promise<T>((resolve, reject) => {
    const disarm = onLimit(deadline, (reason) =>
      reject(reason === 'abort' ? abortError(what, deadline.signal) : timeoutError(what, deadline)),
    );
    work.then(resolve, reject).then(disarm);
  });
}

/** Resolves after `ms`, or at once when `signal` aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => onLimit({ signal, timeoutMs: ms }, () => resolve()));
}

/** Resolves once the event loop has turned. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

/** Calls `work` at this interval until the returned function is called. The process may exit first. */
export function repeat(intervalMs: number, work: () => void): () => void {
  const timer = intervalMs > LONGEST_TIMER_MS ? undefined : setInterval(work, intervalMs).unref();
  return () => clearInterval(timer);
}

// Calls that run on the addon's abandonable threads.
import { HostStateError, SystemError } from '../base/errors.js';
import { oneOf } from '../base/fields.js';
import {
  abortError,
  type CallOptions,
  Deadline,
  formatDuration,
  type Host,
  now,
  onLimit,
  timeoutError,
} from '../base/limits.js';
import { channels, trace } from '../base/trace.js';
import { REMOTE_TYPES } from '../mount/types/traits.js';
import type { NativeFailure } from './failure.js';
import { addon, addonFunction } from './load.js';

interface RuntimePart {
  onSettled(handler: (id: number, failure?: NativeFailure, value?: unknown) => void): void;
  hold(held: boolean): void;
  wakeThreads(): void;
  cancel(id: number, lane: string, pool: number, host: NativeHost): boolean;
}

/** `Host` in native/host/host.h. */
export interface NativeHost {
  readonly host: unique symbol;
}

/** What the layers below `src/host` need of a host. */
export interface CallTarget extends Host {
  /** Throws `ERR_CLOSED` once it is closed. */
  readonly native: NativeHost;
  /** Each is called once it is closed. */
  readonly pendingCalls: Set<() => void>;
  /** Translates the ids of users and groups, if it has its own. */
  readonly ids: { toKernel<T>(args: T): T; fromKernel<T>(outcome: T): T } | undefined;
  /** Closing calls `close` and waits for it, unless the returned function was called first. */
  onClose(close: () => unknown): () => void;
}

/** Its pools of threads. `reserved` is for forced and lazy unmounts. */
const POOLS = { ordinary: 0, reserved: 1, table: 2, outside: 3 } as const;
/** `TableSettings::Source` in native/host/mount_table.h. */
const TABLE_SOURCES = ['mountinfo', 'statmount', 'events'] as const;

type StartCall = (id: number, lane: string, pool: number, args: unknown, host: NativeHost) => void;

/** A function that `exportCall` exported, with its types. */
export interface NativeCall<Args, Value> {
  readonly name: string;
  /** It runs in this process's own root whatever the host, as what may load a library must. */
  readonly staysOutside?: true;
  readonly types?: (args: Args) => Value;
}

/** Where a call queues, and what to call it in an error. */
export interface Placement {
  /** As in "mounting /srv/data". */
  what: string;
  /** Calls of one lane run one at a time. Without one, a call waits for no other. */
  lane?: string | undefined;
  pool?: keyof typeof POOLS | undefined;
}

export type Outcome<Value> = { failure: NativeFailure } | { failure?: undefined; value: Value };

type Ending = Outcome<unknown> | 'timeout' | 'abort' | 'closed';

const waiting = new Map<number, { end(ending: Ending): void; endsAt: number }>();
let lastId = 0;
let replies = 0;
let holds = 0;
let connected: RuntimePart | undefined;

function runtime(): RuntimePart {
  if (!connected) {
    connected = addon<RuntimePart>();
    connected.onSettled((id, failure, value) => {
      replies++;
      waiting.get(id)?.end(failure ? { failure } : { value });
    });
  }
  return connected;
}

/** How many calls have returned. What was read before the latest may not show what that did. */
export function replyCount(): number {
  return replies;
}

// A test framework may replace it later, and calls must still start.
const { nextTick } = process;
let callsInBatch = 0;

function endBatch(): void {
  if (callsInBatch > 1) runtime().wakeThreads();
  callsInBatch = 0;
}

/** The first call starts at once. The rest cross together, once all microtasks have had their turn. */
function joinBatch(part: RuntimePart): void {
  if (callsInBatch++ > 0) return;
  part.wakeThreads();
  nextTick(endBatch);
}

/** One timer serves all calls. It is set for the earliest limit. */
let timer: { at: number; disarm(): void } | undefined;

function timeOutAt(at: number): void {
  if (at >= (timer?.at ?? Number.POSITIVE_INFINITY)) return;
  timer?.disarm();
  const expire = (): void => {
    timer = undefined;
    const time = Math.max(at, now());
    let next = Number.POSITIVE_INFINITY;
    for (const { end, endsAt } of waiting.values()) {
      if (endsAt <= time) end('timeout');
      else next = Math.min(next, endsAt);
    }
    timeOutAt(next);
  };
  timer = { at, disarm: onLimit({ timeoutMs: Math.max(0, at - now()) }, expire) };
}

function stopWaiting(id: number): void {
  waiting.delete(id);
  if (waiting.size > 0) return;
  timer?.disarm();
  timer = undefined;
}

let local: NativeHost | undefined;

/** Without `root`, it is this process's own. */
export function createHost(root?: unknown): NativeHost {
  const name = 'HOSTSTATE_MOUNT_TABLE';
  const source = oneOf(...TABLE_SOURCES)(process.env[name] || 'events', name);
  const create = addonFunction<(settings: object, root: unknown) => NativeHost>('createHost');
  return create({ source: TABLE_SOURCES.indexOf(source), remoteTypes: REMOTE_TYPES }, root);
}

export function nativeHostOf({ host }: CallOptions): NativeHost {
  if (host) return (host as CallTarget).native;
  local ??= createHost();
  return local;
}

/** `CallTarget.onClose`, for limits that may have no host. */
export function onHostClose({ host }: CallOptions, close: () => unknown): () => void {
  return (host as CallTarget | undefined)?.onClose(close) ?? (() => {});
}

/** Keeps the process alive for the addon's replies and events, until the returned function is called. */
export function holdEventLoop(): () => void {
  const part = runtime();
  if (holds++ === 0) part.hold(true);
  let released = false;
  return () => {
    if (!released && --holds === 0) part.hold(false);
    released = true;
  };
}

function neverStarted(what: string, { totalMs }: Deadline): HostStateError {
  const message = `${what} did not start within ${formatDuration(totalMs)}: an earlier call on the same mount has not returned`;
  return new HostStateError('ERR_TIMEOUT', message, { retryable: true });
}

/** Runs a call, and gives a failed syscall as a value. Rejects only at the timeout or abort. */
export async function attemptCall<Args, Value>(
  { name, staysOutside }: NativeCall<Args, Value>,
  args: Args,
  { what, lane = '', pool = staysOutside ? 'outside' : 'ordinary' }: Placement,
  options?: CallOptions,
): Promise<Outcome<Value>> {
  const deadline = Deadline.from(options);
  if (deadline.signal?.aborted) throw abortError(what, deadline.signal);
  const sentAt = now();
  if (deadline.endsAt <= sentAt) throw timeoutError(what, deadline);
  const id = ++lastId;
  const part = runtime();
  const host = nativeHostOf(deadline);
  const ids = (deadline.host as CallTarget | undefined)?.ids;
  const given = ids ? ids.toKernel(args) : args;
  const ended = channels.syscall.hasSubscribers ? trace(channels.syscall, name, what) : undefined;
  addonFunction<StartCall>(name)(id, lane, POOLS[pool], given, host);
  joinBatch(part);

  const release = holdEventLoop();
  let disarm: (() => void) | undefined;
  const pending = (deadline.host as CallTarget | undefined)?.pendingCalls;
  let onClosed: (() => void) | undefined;
  const outcome = await new Promise<Ending>((end) => {
    const { signal, endsAt } = deadline;
    waiting.set(id, { end, endsAt });
    timeOutAt(endsAt);
    onClosed = pending && (() => end('closed'));
    if (onClosed) pending?.add(onClosed);
    disarm =
      signal &&
      onLimit({ signal, timeoutMs: Number.POSITIVE_INFINITY }, () => {
        // At once: whoever aborts may go on to do what the call has been waiting for.
        part.cancel(id, lane, POOLS[pool], host);
        end('abort');
      });
  });
  stopWaiting(id);
  if (onClosed) pending?.delete(onClosed);
  disarm?.();
  release();
  ended?.(
    typeof outcome === 'string'
      ? outcome
      : outcome.failure
        ? `${outcome.failure.code} from ${outcome.failure.syscall}`
        : 'ok',
  );

  // Errors are made after the await, so that their stack shows the callers.
  if (typeof outcome === 'object') {
    deadline.noteReply(sentAt);
    return (ids?.fromKernel(outcome) ?? outcome) as Outcome<Value>;
  }
  if (outcome === 'closed') {
    const message = `the host was closed before ${what} ended; its outcome is unknown`;
    throw new HostStateError('ERR_CLOSED', message);
  }
  if (outcome === 'abort') throw abortError(what, deadline.signal);
  const wasQueued = part.cancel(id, lane, POOLS[pool], host);
  throw wasQueued ? neverStarted(what, deadline) : timeoutError(what, deadline);
}

/** Runs a call; a failed syscall rejects with a `SystemError`. */
export async function call<Args, Value>(
  native: NativeCall<Args, Value>,
  args: Args,
  placement: Placement,
  options?: CallOptions,
): Promise<Value> {
  const outcome = await attemptCall(native, args, placement, options);
  if (outcome.failure) throw new SystemError(outcome.failure);
  return outcome.value;
}

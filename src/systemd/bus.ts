// A client of one systemd that reconnects by itself: calls are sent again, and listeners
// are told that they may have missed something.

import { HostStateError, hasCode } from '../base/errors.js';
import { requireSameHost } from '../base/fields.js';
import { abortError, Deadline, formatDuration, type Host, timeoutError } from '../base/limits.js';
import { exponential, retry } from '../base/retry.js';
import { onHostClose } from '../binding/call.js';
import type { BusAddress } from '../binding/systemd.js';
import { addressesOf, type Refusal, type Transport, unreachableError } from './addresses.js';
import { type Calls, MANAGER_PATH, type Reply } from './calls.js';
import { openConnection } from './connection.js';
import { awaitReplies, type Connection } from './dbus/connection.js';
import { type Attempt, closedError, valuesOf } from './errors.js';
import type { Scope } from './unit-name.js';

export const JOB_REMOVED = `JobRemoved ${MANAGER_PATH}`;
export const RELOADING = `Reloading ${MANAGER_PATH}`;
export const UNIT_FILES_CHANGED = `UnitFilesChanged ${MANAGER_PATH}`;
/** Not from systemd: there is a new connection, and signals may have been missed. */
export const RECONNECTED = 'reconnected';
/** Not from systemd: `close` was called. */
export const CLOSED = 'closed';

/** Of every unit. */
export const PROPERTIES_CHANGED = 'PropertiesChanged';
export const UNIT_REMOVED = `UnitRemoved ${MANAGER_PATH}`;

type SignalListener = (body: unknown[], path?: string) => void;

interface Pending {
  calls: Calls;
  sendsLeft: number;
  settle(outcome: Reply[] | 'closed' | 'dropped'): void;
}

// So that a call which itself makes systemd hang up is not sent for ever.
const MAX_SENDS = 5;
const FIRST_RETRY_MS = 10;
const LONGEST_RETRY_MS = 2000;
// A socket that refuses is most likely that of a systemd which is re-executing.
const REFUSAL_RETRY_MS = 3000;
const NOT_ABOUT_THE_ADDRESS = [
  'ERR_TIMEOUT',
  'ERR_ABORTED',
  'EMFILE',
  'ENFILE',
  'ENOMEM',
  'EAGAIN',
  'ERR_CLOSED',
];
const NO_ADDON = ['ERR_UNSUPPORTED_PLATFORM', 'ERR_ADDON_LOAD'];

function isFinal(error: unknown): boolean {
  return hasCode(error, ...NOT_ABOUT_THE_ADDRESS, ...NO_ADDON);
}

function mayReturn({ brokered, error }: Refusal): boolean {
  return !brokered && hasCode(error, 'ECONNREFUSED', 'ECONNRESET');
}

export class Bus {
  readonly scope: Scope;
  readonly host: Host | undefined;
  #leaveHost: (() => void) | undefined;
  readonly #pending = new Map<number, Pending>();
  readonly #listeners = new Map<string, Set<SignalListener>>();
  #address: BusAddress | undefined;
  #connection: Connection | undefined;
  #reconnecting: AbortController | undefined;
  #closed = false;
  #lastId = 0;

  private constructor(scope: Scope, host: Host | undefined) {
    this.host = host;
    this.scope = scope;
  }

  static async open(scope: Scope, transport: Transport, deadline: Deadline): Promise<Bus> {
    const bus = new Bus(scope, deadline.host);
    const retrying = new Deadline({ timeoutMs: REFUSAL_RETRY_MS });
    let refusals: Refusal[] = [];
    const delayMs = (error: unknown, tries: number): number | undefined => {
      const waitMs = exponential(tries, FIRST_RETRY_MS);
      const hasTime = waitMs <= Math.min(retrying.timeoutMs, deadline.timeoutMs / 2);
      return hasTime && !isFinal(error) && refusals.some(mayReturn) ? waitMs : undefined;
    };
    return retry({ delayMs, signal: deadline.signal }, async () => {
      refusals = [];
      for (const address of addressesOf(scope, transport, bus.host)) {
        try {
          if (deadline.signal?.aborted) throw abortError('connecting to systemd', deadline.signal);
          await bus.#connect(address, deadline);
          bus.#leaveHost = onHostClose(bus, () => bus.close());
          return bus;
        } catch (error) {
          if (isFinal(error)) throw error;
          refusals.push({ ...address, error });
        }
      }
      throw unreachableError(scope, refusals);
    });
  }

  get closed(): boolean {
    return this.#closed;
  }

  /**
   * Sends calls, and gives a reply for each. `what` names the work for an error. With `once`, they
   * are not sent again after a lost connection.
   */
  async send(calls: Calls, what: string, deadline: Deadline, once = false): Promise<Reply[]> {
    requireSameHost(deadline, this.host);
    if (this.#closed) throw closedError(what);
    const id = ++this.#lastId;
    const outcome = await awaitReplies(calls, what, deadline, (settle) => {
      const pending = { calls, sendsLeft: once ? 1 : MAX_SENDS, settle };
      this.#pending.set(id, pending);
      this.#transmit(id, pending);
    });
    this.#pending.delete(id);
    this.#stopReconnectingIfIdle();
    if (typeof outcome !== 'string') return outcome;
    if (outcome !== 'dropped' || !once) throw this.#giveUp(outcome, what, deadline);
    const message = `systemd hung up during ${what}; its outcome is unknown`;
    throw new HostStateError('ERR_NO_SYSTEMD', message);
  }

  /** Sends one call, and gives what it returned or throws its error. */
  async call<Values extends unknown[]>(
    call: Calls,
    attempt: Omit<Attempt, 'scope'> & { once?: boolean | undefined },
    deadline: Deadline,
  ): Promise<Values> {
    const [reply] = await this.send(call, attempt.what, deadline, attempt.once);
    return valuesOf<Values>(reply, { ...attempt, scope: this.scope });
  }

  /** Listens until the returned function is called. That does not keep the process alive. */
  on(signal: string, listener: SignalListener): () => void {
    if (this.#closed) return () => {};
    const listeners = this.#listeners.get(signal) ?? new Set();
    this.#listeners.set(signal, listeners.add(listener));
    if (!this.#connection) void this.#reconnect();
    else if (listeners.size === 1) this.#connection.follow(signal, true);
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      this.#listeners.delete(signal);
      this.#connection?.follow(signal, false);
      this.#stopReconnectingIfIdle();
    };
  }

  /** Whoever listens to anything must listen to `CLOSED` as well, and stop. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#leaveHost?.();
    this.#reconnecting?.abort();
    this.#connection?.close();
    this.#connection = undefined;
    for (const pending of this.#pending.values()) pending.settle('closed');
    this.#emit(CLOSED, []);
  }

  #giveUp(reason: string, what: string, deadline: Deadline): HostStateError {
    if (reason === 'closed') return closedError(what);
    if (reason === 'abort') return abortError(what, deadline.signal);
    if (reason === 'dropped') {
      const message = `${what} failed: systemd hung up ${MAX_SENDS} times without an answer`;
      return new HostStateError('ERR_NO_SYSTEMD', message, { retryable: true });
    }
    if (this.#connection) return timeoutError(what, deadline);
    const message = `${what} did not finish within ${formatDuration(deadline.totalMs)}: the connection to the ${this.scope} systemd is lost, and it has not come back`;
    return new HostStateError('ERR_TIMEOUT', message, { retryable: true });
  }

  #transmit(id: number, pending: Pending): void {
    if (!this.#connection) void this.#reconnect();
    else if (pending.sendsLeft-- <= 0) pending.settle('dropped');
    else this.#connection.send(id, pending.calls);
  }

  #emit(signal: string, body: unknown[], path?: string): void {
    for (const listener of this.#listeners.get(signal) ?? []) listener(body, path);
  }

  #connect(address: BusAddress, deadline: Deadline): Promise<void> {
    const opened = (connection: Connection): void => {
      this.#address = address;
      this.#connection = connection;
      this.#reconnecting = undefined;
      for (const signal of this.#listeners.keys()) connection.follow(signal, true);
      for (const [id, pending] of this.#pending) this.#transmit(id, pending);
      this.#emit(RECONNECTED, []);
    };
    const replies = (id: number, answers: Reply[]): void => {
      this.#pending.get(id)?.settle(answers);
      // Now, and not when its caller resumes: the connection may be lost in between.
      this.#pending.delete(id);
    };
    const lost = (): void => {
      this.#connection = undefined;
      if (this.#isNeeded) void this.#reconnect();
    };
    const signal = (member: string, path: string, body: unknown[]): void => {
      this.#emit(`${member} ${path}`, body);
      this.#emit(member, body, path);
    };
    return openConnection(address, { opened, replies, signal, lost }, deadline);
  }

  get #isNeeded(): boolean {
    return this.#pending.size > 0 || this.#listeners.size > 0;
  }

  #stopReconnectingIfIdle(): void {
    if (!this.#reconnecting || this.#isNeeded) return;
    this.#reconnecting.abort();
    this.#reconnecting = undefined;
  }

  async #reconnect(): Promise<void> {
    const address = this.#address;
    if (this.#reconnecting || this.#closed || !address) return;
    this.#reconnecting = new AbortController();
    const { signal } = this.#reconnecting;
    const forever = new Deadline({ signal, timeoutMs: Number.POSITIVE_INFINITY, host: this.host });
    // systemd has no way to say that it is back, so this is the one place that tries by the clock.
    const delayMs = (_: unknown, tries: number): number =>
      Math.min(FIRST_RETRY_MS * 1.5 ** (tries - 1), LONGEST_RETRY_MS);
    await retry({ delayMs, signal, unref: true }, async () => {
      if (!signal.aborted) await this.#connect(address, forever);
    });
  }
}

// Commands to one native watcher of either kind, and its replies and notices.

import type { HostStateError } from '../base/errors.js';
import { callFields, readFields, requireSameHost } from '../base/fields.js';
import {
  abortError,
  type CallOptions,
  DEFAULT_TIMEOUT_MS,
  Deadline,
  type Host,
  onLimit,
  timeoutError,
} from '../base/limits.js';
import {
  holdEventLoop,
  type NativeHost,
  nativeHostOf,
  type Outcome,
  onHostClose,
} from '../binding/call.js';
import {
  type NativeNotice,
  type NativeSharedSettings,
  type OnBatch,
  WATCH_COMMANDS,
  type WatchHandle,
  type WatchPart,
  watchPart,
} from '../binding/watch.js';
import { hostOf } from '../host/host.js';
import { trustedOwners } from '../host/trust.js';
import { closedError, snapshotError, stalledError, watchError } from './failures.js';
import type { IgnoreRules } from './ignore.js';
import type { PollSettings, ScopeSettings } from './options.js';

/** What differs between the two kinds of watcher. */
export interface SessionKind {
  open(
    native: WatchPart,
    shared: NativeSharedSettings,
    onBatch: OnBatch,
    host: NativeHost,
  ): Outcome<WatchHandle>;
  rules: IgnoreRules | undefined;
  /** Whether the addon should leave out a path that it asks about. */
  skips(path: string, isDirectory: boolean): boolean;
  onEvents?(batch: Buffer): void;
  /** Takes the notices that a session does not know. Later ones wait for a promise. */
  onNotice(notice: NativeNotice): Promise<void> | undefined;
  onError(error: HostStateError): void;
}

interface SharedSettings extends ScopeSettings, PollSettings, CallOptions {
  initial: boolean;
  allowMissing: boolean;
}

type Answer = NativeNotice | 'timeout' | 'abort' | 'closed';
type Command = keyof typeof WATCH_COMMANDS;

const LONGEST_TIMEOUT_MS = 2 ** 40;

export class Session {
  readonly host: Host | undefined;
  readonly #native: WatchPart = watchPart();
  readonly #handle: WatchHandle;
  readonly #kind: SessionKind;
  readonly #timeoutMs: number;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  readonly #ended: Promise<void>;
  #markEnded: (() => void) | undefined;
  #release: (() => void) | undefined;
  #forgetSignal: (() => void) | undefined;
  #leaveHost: (() => void) | undefined;
  /** Notices behind one that is still being taken. */
  #queued: NativeNotice[] | undefined;
  /** Errors wait here until whoever opened the watcher has had the chance to listen. */
  #earlyErrors: HostStateError[] | undefined = [];
  #lastId = 0;
  #isClosed = false;

  constructor(kind: SessionKind, settings: SharedSettings) {
    const {
      timeoutMs = DEFAULT_TIMEOUT_MS,
      host,
      followSymlinks,
      gitignore,
      initial,
      allowMissing,
    } = settings;
    this.host = host;
    this.#kind = kind;
    this.#timeoutMs = timeoutMs;
    const opened = kind.open(
      this.#native,
      {
        trustedLinkOwners: [...trustedOwners(), hostOf(settings).ids?.ours('uid', 0) ?? 0],
        trustsAnyLink: followSymlinks === 'any',
        followSymlinks: followSymlinks !== false,
        filtered: kind.rules !== undefined,
        ...(kind.rules?.requiredParts ?? { nameParts: [], pathParts: [] }),
        pollMs: Math.ceil(settings.pollMs),
        timeoutMs: Math.min(timeoutMs, LONGEST_TIMEOUT_MS),
        gitignore,
        initial,
        allowMissing,
      },
      (batch, notices) => this.#receive(batch, notices),
      nativeHostOf({ host }),
    );
    if (opened.failure) throw watchError(opened.failure);
    this.#handle = opened.value;
    if (kind.rules) kind.rules.onFailure = (error) => this.report(error);
    this.#ended = new Promise<void>((resolve) => {
      this.#markEnded = resolve;
    }).then(() => this.#release?.());
  }

  /** The limits of a call on the watcher, from what its user passed. */
  deadline(options: CallOptions): Deadline {
    if (options instanceof Deadline) return options;
    const { signal, timeoutMs = this.#timeoutMs } = readFields(options, callFields);
    requireSameHost(options, this.host);
    return new Deadline({ signal, timeoutMs });
  }

  /** Arms a watcher's first roots. `close` is called if that fails, or when `signal` aborts later. */
  async start(roots: string[], limits: CallOptions, close: () => Promise<void>): Promise<void> {
    try {
      await this.add(roots, new Deadline(limits));
    } catch (error) {
      await close();
      throw error;
    }
    const { signal } = limits;
    if (signal) this.#forgetSignal = onLimit({ signal, timeoutMs: Infinity }, close);
    this.#leaveHost = onHostClose(this, close);
    setImmediate(() => this.startReporting());
  }

  async add(roots: string[], deadline: Deadline): Promise<void> {
    const others = roots.length > 1 ? ` and ${roots.length - 1} more` : '';
    this.#kind.rules?.countRoots(roots, 1);
    try {
      await this.request('add', `arming ${roots[0] ?? 'a watcher'}${others}`, deadline, roots);
    } catch (error) {
      this.#kind.rules?.countRoots(roots, -1);
      throw error;
    }
    this.#kind.rules?.warnOfUselessPatterns();
  }

  async remove(roots: string[]): Promise<void> {
    this.#kind.rules?.countRoots(roots, -Infinity);
    if (this.#isClosed) return;
    await this.#ask('remove', { timeoutMs: Infinity }, roots, 0);
  }

  sync(deadline: Deadline): Promise<void> {
    return this.request('sync', 'catching up with the disk', deadline);
  }

  rescan(paths: string[], deadline: Deadline): Promise<void> {
    this.#kind.rules?.forgetAnswers();
    return this.request('rescan', 'scanning again', deadline, paths);
  }

  watched(): string[] {
    return this.#isClosed ? [] : this.#native.watchList(this.#handle);
  }

  setPaused(paused: boolean): void {
    this.#native.watchPause(this.#handle, paused);
  }

  close(): Promise<void> {
    this.#forgetSignal?.();
    this.#leaveHost?.();
    if (!this.#isClosed) this.#release = holdEventLoop();
    this.#isClosed = true;
    this.#native.watchClose(this.#handle);
    for (const settle of this.#waiting.values()) settle('closed');
    return this.#ended;
  }

  report(error: HostStateError): void {
    if (this.#earlyErrors) this.#earlyErrors.push(error);
    else if (!this.#isClosed) this.#kind.onError(error);
  }

  /** Reports the errors so far, and from then on each as it comes. */
  startReporting(): void {
    const errors = this.#earlyErrors ?? [];
    this.#earlyErrors = undefined;
    for (const error of errors) this.report(error);
  }

  send(command: Command, paths: string[], batch: number, id = 0): void {
    this.#native.watchSend(this.#handle, { kind: WATCH_COMMANDS[command], id, paths, batch });
  }

  async request(
    command: Command,
    what: string,
    deadline: Deadline,
    paths: string[] = [],
    batch = 0,
  ): Promise<void> {
    if (this.#isClosed) throw closedError(what);
    if (deadline.signal?.aborted) throw abortError(what, deadline.signal);
    const answer = await this.#ask(command, deadline, paths, batch);
    if (answer === 'closed') throw closedError(what);
    if (answer === 'abort') throw abortError(what, deadline.signal);
    if (answer === 'timeout') throw timeoutError(what, deadline);
    if (!answer.failure) return;
    throw answer.kind === 'snapshot'
      ? snapshotError(answer.failure)
      : watchError(answer.failure, answer.watchesNeeded);
  }

  async #ask(
    command: Command,
    limits: CallOptions,
    paths: string[],
    batch: number,
  ): Promise<Answer> {
    const id = ++this.#lastId;
    this.send(command, paths, batch, id);
    const release = holdEventLoop();
    let disarm: (() => void) | undefined;
    const answer = await new Promise<Answer>((resolve) => {
      this.#waiting.set(id, resolve);
      disarm = onLimit(limits, resolve);
    });
    this.#waiting.delete(id);
    disarm?.();
    release();
    if (answer === 'abort' || answer === 'timeout') this.send('cancel', [], 0, id);
    return answer;
  }

  #receive(batch: Buffer | undefined, notices: NativeNotice[] | undefined): void {
    try {
      if (batch && !this.#isClosed) this.#kind.onEvents?.(batch);
    } finally {
      // Whatever became of the batch, the addon must not be left waiting for an answer.
      if (notices) for (const notice of notices) this.#note(notice);
    }
  }

  #note(notice: NativeNotice): void {
    const { kind, id, failure, paths } = notice;
    if (kind === 'question') {
      const skips = Uint8Array.from(paths, (path) => {
        const isDirectory = path.endsWith('/');
        return this.#kind.skips(isDirectory ? path.slice(0, -1) : path, isDirectory) ? 1 : 0;
      });
      this.#native.watchAnswer(this.#handle, id, skips);
    } else if (this.#queued) {
      this.#queued.push(notice);
    } else if (kind === 'reply' || (kind === 'snapshot' && id !== 0)) {
      this.#waiting.get(id)?.(notice);
    } else if (kind === 'closed') {
      this.#markEnded?.();
    } else if (failure?.code === 'ETIME') {
      this.report(stalledError(failure.path, this.#timeoutMs));
    } else if (failure) {
      this.report(
        kind === 'snapshot' ? snapshotError(failure) : watchError(failure, notice.watchesNeeded),
      );
    } else if (!this.#isClosed) {
      const taking = this.#kind.onNotice(notice);
      if (!taking) return;
      const queued: NativeNotice[] = [];
      this.#queued = queued;
      taking.finally(() => {
        this.#queued = undefined;
        for (const later of queued) this.#note(later);
      });
    }
  }
}

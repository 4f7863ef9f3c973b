// The conversation with one native watcher.
import { holdEventLoop } from '../binding/call.js';
import {
  type NativeNotice,
  WATCH_COMMANDS,
  type WatchHandle,
  type WatchPart,
  watchPart,
} from '../binding/watch.js';
import type { HostStateError } from '../errors.js';
import { trustedOwners } from '../fs/trust.js';
import { abortError, DEFAULT_TIMEOUT_MS, type Deadline, onLimit, timeoutError } from '../limits.js';
import { decodeBatch } from './decode.js';
import { maskOf, type WatchEvent } from './events.js';
import { closedError, stalledError, watchError } from './failures.js';
import { IgnoreRules } from './ignore.js';
import type { WatchSettings } from './options.js';

export interface SessionHandlers {
  onEvents(events: WatchEvent[]): void;
  onError(error: HostStateError): void;
}

type Answer = NativeNotice | 'timeout' | 'abort' | 'closed';

const LONGEST_TIMEOUT_MS = 2 ** 40;

export class Session {
  readonly #native: WatchPart = watchPart();
  readonly #handle: WatchHandle;
  readonly #handlers: SessionHandlers;
  readonly #rules: IgnoreRules | undefined;
  readonly #timeoutMs: number;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  readonly #ended: Promise<void>;
  #markEnded: (() => void) | undefined;
  #lastId = 0;
  #isClosed = false;

  constructor(settings: WatchSettings, handlers: SessionHandlers) {
    const { events, ignore, recursive, autoAdd, initial, allowMissing } = settings;
    this.#handlers = handlers;
    this.#rules = ignore.length > 0 ? new IgnoreRules(ignore, events) : undefined;
    this.#timeoutMs = Math.min(settings.timeoutMs ?? DEFAULT_TIMEOUT_MS, LONGEST_TIMEOUT_MS);
    const opened = this.#native.watchOpen(
      {
        // A move out of an ignored path brings a file that is owed its `close_write`.
        wanted: maskOf(this.#rules ? [...events, 'moved_to'] : events),
        filtered: recursive && this.#rules !== undefined,
        trustedLinkOwners: trustedOwners(),
        timeoutMs: this.#timeoutMs,
        recursive,
        autoAdd,
        initial,
        allowMissing,
      },
      (batch, notices) => this.#receive(batch, notices),
    );
    if (opened.failure) throw watchError(opened.failure);
    this.#handle = opened.value;
    this.#ended = new Promise<void>((resolve) => {
      this.#markEnded = resolve;
    }).then(holdEventLoop());
  }

  async add(roots: string[], deadline: Deadline): Promise<void> {
    const others = roots.length > 1 ? ` and ${roots.length - 1} more` : '';
    this.#rules?.countRoots(roots, 1);
    try {
      await this.#request('add', roots, `arming ${roots[0] ?? 'a watcher'}${others}`, deadline);
    } catch (error) {
      this.#rules?.countRoots(roots, -1);
      throw error;
    }
  }

  async remove(roots: string[]): Promise<void> {
    this.#rules?.countRoots(roots, -Infinity);
    if (this.#isClosed) return;
    const id = ++this.#lastId;
    this.#send('remove', id, roots);
    await new Promise((resolve) => this.#waiting.set(id, resolve));
    this.#waiting.delete(id);
  }

  sync(deadline: Deadline): Promise<void> {
    return this.#request('sync', [], 'catching up with the disk', deadline);
  }

  watched(): string[] {
    return this.#isClosed ? [] : this.#native.watchList(this.#handle);
  }

  setPaused(paused: boolean): void {
    this.#native.watchPause(this.#handle, paused);
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#native.watchClose(this.#handle);
    for (const settle of this.#waiting.values()) settle('closed');
    return this.#ended;
  }

  #send(command: keyof typeof WATCH_COMMANDS, id: number, paths: string[]): void {
    this.#native.watchSend(this.#handle, { kind: WATCH_COMMANDS[command], id, paths });
  }

  async #request(
    command: 'add' | 'sync',
    paths: string[],
    what: string,
    deadline: Deadline,
  ): Promise<void> {
    if (this.#isClosed) throw closedError(what);
    if (deadline.signal?.aborted) throw abortError(what, deadline.signal);
    const id = ++this.#lastId;
    this.#send(command, id, paths);
    let disarm: (() => void) | undefined;
    const answer = await new Promise<Answer>((resolve) => {
      this.#waiting.set(id, resolve);
      disarm = onLimit(deadline, resolve);
    });
    this.#waiting.delete(id);
    disarm?.();

    if (typeof answer === 'object') {
      if (answer.failure) throw watchError(answer.failure, answer.watchesNeeded);
      return;
    }
    if (answer === 'closed') throw closedError(what);
    this.#send('cancel', id, []);
    throw answer === 'abort' ? abortError(what, deadline.signal) : timeoutError(what, deadline);
  }

  #receive(batch: Buffer | undefined, notices: NativeNotice[] | undefined): void {
    try {
      if (!batch || this.#isClosed) return;
      const raw = decodeBatch(batch, this.#rules !== undefined);
      const events = this.#rules ? this.#rules.apply(raw) : (raw as WatchEvent[]);
      if (events.length > 0) this.#handlers.onEvents(events);
    } finally {
      // A listener that throws must not leave the addon waiting for an answer.
      if (notices) for (const notice of notices) this.#note(notice);
    }
  }

  #note(notice: NativeNotice): void {
    const { kind, id, failure, paths } = notice;
    if (kind === 'reply') {
      this.#waiting.get(id)?.(notice);
    } else if (kind === 'closed') {
      this.#markEnded?.();
    } else if (kind === 'question') {
      const verdicts = Uint8Array.from(paths, (path) => (this.#rules?.isIgnored(path) ? 1 : 0));
      this.#native.watchAnswer(this.#handle, id, verdicts);
    } else if (failure?.code === 'ETIME') {
      this.#handlers.onError(stalledError(failure.path, this.#timeoutMs));
    } else if (failure) {
      this.#handlers.onError(watchError(failure, notice.watchesNeeded));
    }
  }
}

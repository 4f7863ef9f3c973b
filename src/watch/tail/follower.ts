// Decides which log is surveyed or read, and when. A mount that does not answer holds up only the
// logs on it, and no more is read than the consumer has room for.
import type { HostStateError } from '../../base/errors.js';
import { type CallOptions, pause } from '../../base/limits.js';
import { mountsOf } from '../../host/host.js';
import type { FileChange } from '../changes/types.js';
import type { Checkpoint, SeriesRecord } from './checkpoint.js';
import type { Files } from './files.js';
import type { Globs } from './globs.js';
import type { Log } from './log.js';
import { rotatedFrom } from './names.js';
import type { TailSettings } from './options.js';
import { type Context, type Progress, Series } from './series.js';

/** How much may wait for the consumer, and how much more may be on its way from one mount. */
const MOST_WAITING_BYTES = 2 ** 20;
const MOST_READING_BYTES = 2 ** 19;
const POLL_MS = 250;
const RETRY_MS = 1000;
const RESURVEY_MS = 5;

export interface Consumer {
  /** How many bytes have been read and not handed over. */
  waitingBytes(): number;
  onProgress(progress: Progress): void;
  onError(error: HostStateError): void;
}

/** A series does one thing at a time: a survey or a read. */
interface Entry {
  series: Series;
  isBusy: boolean;
  /** `files` if the path is sure to lead to the same file as before. */
  survey: 'path' | 'files' | undefined;
  /** The code of the error that was last reported, which is not reported again. */
  failure: string | undefined;
}

interface Lane {
  queue: Set<Entry>;
  readingBytes: number;
}

export class Follower {
  readonly #entries = new Map<string, Entry>();
  readonly #lanes = new Map<string, Lane>();
  /** Those to look at with the next tick, and whether that needs a survey. */
  readonly #polled = new Map<Entry, boolean>();
  /** The entries whose file is read under another path. */
  readonly #aliases = new Set<Entry>();
  readonly #context: Context;
  readonly #globs: Globs;
  readonly #consumer: Consumer;
  readonly #limits: CallOptions;
  readonly #startedMs: number;
  /** The checkpoint's logs that these paths do not name. A later run may name them again. */
  readonly #others: SeriesRecord[] = [];
  /** Until the first surveys have ended, a missing log may still turn up under another path. */
  #missing: [Log, HostStateError][] | undefined = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(
    globs: Globs,
    files: Files,
    settings: TailSettings,
    checkpoint: Checkpoint,
    consumer: Consumer,
  ) {
    this.#globs = globs;
    this.#consumer = consumer;
    this.#limits = settings;
    this.#startedMs = checkpoint.startedMs;
    this.#context = {
      files,
      olddir: settings.olddir,
      maxLineBytes: settings.maxLineBytes,
      owners: new Map(),
      isWanted: (path) => globs.matches(path),
      isFollowed: (path) => this.#entries.has(path),
      isMounted: (target) => target === '/' || mountsOf(settings).table.at(target) !== undefined,
      // Its series still lists the log when it tells us.
      onMissing: (log, error) =>
        this.#missing?.push([log, error]) ?? queueMicrotask(() => this.#lose(log, error)),
      onProgress: (progress) => consumer.onProgress(progress),
      onError: (error) => consumer.onError(error),
    };
    for (const record of checkpoint.logs) {
      if (globs.matches(record.path)) this.#add(record.path, record);
      else this.#others.push(record);
    }
    for (const path of globs.plain) if (!this.#entries.has(path)) this.#add(path);
  }

  /** Surveys every log. It rejects if one that was named without a wildcard can't be read. */
  async start(existing: FileChange[], from: 'start' | 'end' | undefined): Promise<void> {
    this.#discover(existing);
    const entries = [...this.#entries.values()];
    for (const entry of entries) entry.isBusy = true;
    await Promise.all(
      entries.map(async (entry) => {
        const refusal = await this.#survey(entry, from);
        if (refusal && this.#globs.plain.has(entry.series.path)) throw refusal;
        this.#report(entry, refusal);
      }),
    );
    for (const [log, error] of this.#missing ?? []) this.#lose(log, error);
    this.#missing = undefined;
    for (const entry of entries) this.#finish(entry);
  }

  toCheckpoint(): Checkpoint {
    const own = [...this.#entries.values()].map(({ series }) => series.toRecord());
    return { startedMs: this.#startedMs, logs: [...own, ...this.#others] };
  }

  follows(identity: string): boolean {
    return this.#context.owners.has(identity);
  }

  /** A change is only a hint at where to look. */
  notice(changes: FileChange[]): void {
    this.#discover(changes);
    for (const change of changes) this.#noticeChange(change);
    this.read();
  }

  /** Starts as many reads as there is room for. */
  read(): void {
    if (this.#isClosed || this.#consumer.waitingBytes() >= MOST_WAITING_BYTES) return;
    for (const lane of this.#lanes.values()) {
      for (const entry of lane.queue) {
        if (lane.readingBytes >= MOST_READING_BYTES) break;
        lane.queue.delete(entry);
        const log = entry.series.nextToRead;
        if (log && !entry.isBusy) void this.#read(entry, log, lane);
      }
    }
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  get #isClosed(): boolean {
    return this.#limits.signal?.aborted === true;
  }

  #add(path: string, record?: SeriesRecord): void {
    const fresh = { path, realPath: path, sinceMs: this.#startedMs, archivedMs: 0, files: [] };
    const series = new Series(this.#context, record ?? fresh);
    this.#entries.set(path, { series, isBusy: false, survey: 'path', failure: undefined });
  }

  #discover(changes: FileChange[]): void {
    const paths = changes
      .filter(
        ({ type, kind, path }) => type !== 'removed' && kind === 'file' && !this.#entries.has(path),
      )
      .map(({ path }) => path)
      .filter((path) => this.#globs.matches(path));
    // A log comes before its rotated files, which are read as part of it.
    for (const path of paths.sort((a, b) => a.length - b.length)) {
      const origin = rotatedFrom(path);
      if (!this.#entries.has(path) && !(origin?.isSuffix && this.#entries.has(origin.log)))
        this.#add(path);
    }
  }

  #noticeChange({ type, path, stats }: FileChange): void {
    const own = this.#entries.get(path);
    const entry = own ?? this.#entries.get(rotatedFrom(path)?.log ?? '');
    if (!entry) return;
    const reader = (own?.series.readBy && this.#entries.get(own.series.readBy.path)) ?? entry;
    const { current, logs } = reader.series;
    const log = (own ? [current] : logs).find(
      (each) =>
        each?.file &&
        each.record.inode === stats?.ino &&
        Math.abs(each.record.birthMs - stats.birthtimeMs) < 1,
    );
    if (log && stats && type === 'changed') {
      if (log.noticeSize(stats.size) === 'shrunk') reader.survey ??= 'files';
      reader.series.markDirty();
      this.#advance(reader);
    } else if (own) {
      own.survey = 'path';
      this.#advance(own);
    } else {
      // A copy that is being made changes all the time.
      this.#poll(entry, true);
    }
  }

  /** Starts a survey that is due, which needs no room, or else queues a read. */
  #advance(entry: Entry): void {
    if (entry.isBusy || this.#isClosed) return;
    if (entry.survey) {
      void this.#resurvey(entry);
      return;
    }
    const name = entry.series.nextToRead?.file?.info.lane;
    if (name === undefined) return;
    const lane = this.#lanes.get(name) ?? { queue: new Set(), readingBytes: 0 };
    this.#lanes.set(name, lane);
    lane.queue.add(entry);
  }

  #finish(entry: Entry): void {
    const { series } = entry;
    entry.isBusy = false;
    if (series.readBy) this.#aliases.add(entry);
    else this.#aliases.delete(entry);
    if (series.needsPolling) this.#poll(entry, false);
    const isGone = series.isEmpty && !entry.survey && !entry.failure;
    if (isGone && !this.#globs.plain.has(series.path)) {
      this.#entries.delete(series.path);
      this.#polled.delete(entry);
    }
    this.#advance(entry);
    this.read();
  }

  async #survey(entry: Entry, from?: 'start' | 'end'): Promise<HostStateError | undefined> {
    for (let mayHaveMoved = entry.survey === 'path'; ; mayHaveMoved = true) {
      entry.survey = undefined;
      const outcome = await entry.series.survey(mayHaveMoved, from);
      if (outcome !== 'moving') return outcome;
      await pause(RESURVEY_MS, this.#limits.signal);
    }
  }

  async #resurvey(entry: Entry): Promise<void> {
    entry.isBusy = true;
    const before = entry.series.current;
    try {
      this.#report(entry, await this.#survey(entry));
    } catch (error) {
      entry.survey = 'path';
      await this.#backOff(entry, error);
    }
    if (entry.series.current !== before) {
      for (const alias of this.#aliases) {
        if (alias.series.readBy !== entry.series) continue;
        alias.survey = 'path';
        this.#advance(alias);
      }
    }
    this.#finish(entry);
  }

  async #read(entry: Entry, log: Log, lane: Lane): Promise<void> {
    const { readLength: length, cursor } = log;
    entry.isBusy = true;
    lane.readingBytes += length;
    let failure: unknown;
    try {
      const outcome = await entry.series.read(log, length);
      if (outcome === 'rotated') entry.survey ??= 'files';
      else if (outcome.position !== cursor) this.#consumer.onProgress(outcome);
      // With its last file closed, the series may have nothing left to remember.
      if (!log.file && !entry.series.current) this.#poll(entry, true);
      entry.failure = undefined;
    } catch (error) {
      failure = error;
    }
    lane.readingBytes -= length;
    if (failure) await this.#backOff(entry, failure);
    this.#finish(entry);
  }

  async #backOff(entry: Entry, error: unknown): Promise<void> {
    if (this.#isClosed) return;
    this.#report(entry, error as HostStateError);
    this.read();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS).unref());
  }

  #report(entry: Entry, error: HostStateError | undefined): void {
    if (error && error.code !== entry.failure) this.#consumer.onError(error);
    entry.failure = error?.code;
  }

  #lose(log: Log, error: HostStateError): void {
    const { owners } = this.#context;
    const owner = owners.get(log.record.identity);
    if (owner?.log === log) {
      if (owner.series.logs.includes(log)) return;
      owners.delete(log.record.identity);
    }
    this.#consumer.onError(error);
  }

  #poll(entry: Entry, needsSurvey: boolean): void {
    this.#polled.set(entry, needsSurvey || this.#polled.get(entry) === true);
    if (!this.#isClosed) this.#timer ??= setTimeout(() => this.#tick(), POLL_MS).unref();
  }

  #tick(): void {
    const polled = [...this.#polled];
    this.#polled.clear();
    this.#timer = undefined;
    for (const [entry, needsSurvey] of polled) {
      if (needsSurvey) entry.survey = 'path';
      entry.series.markDirty();
      this.#advance(entry);
    }
    this.read();
  }
}

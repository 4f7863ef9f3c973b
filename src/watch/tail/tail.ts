import { type HostStateError, ignoring } from '../../base/errors.js';
import { concatBatches, EventStream } from '../../base/event-stream.js';
import { callFields, invalidField, readFields, requireSameHost } from '../../base/fields.js';
import { abortError, type CallOptions, Deadline, onLimit, within } from '../../base/limits.js';
import { pendingWork, serializeShared } from '../../base/serialize.js';
import { onHostClose } from '../../binding/call.js';
import type { FileChange } from '../changes/types.js';
import { ChangeWatcher } from '../changes/watcher.js';
import { closedError } from '../failures.js';
import { type Checkpoint, readCheckpoint, writeCheckpoint } from './checkpoint.js';
import { Files } from './files.js';
import { Follower } from './follower.js';
import { Globs } from './globs.js';
import { cutAfterLine, decodeChunk } from './lines.js';
import { positionIn } from './log.js';
import { rotatedFrom } from './names.js';
import { readTailSettings, type TailSettings } from './options.js';
import type { Progress } from './series.js';
import type { TailLine, TailOptions } from './types.js';

/** How much is decoded at once. V8 maps fresh memory for a string of 128 KiB or more. */
const PART_BYTES = 96 * 1024;
/** Small batches are cheaper to collect, but with a checkpoint each may cost an fsync. */
const BATCH_BYTES = { plain: 2 ** 16, committed: 2 ** 20 };
/** What a chunk costs to keep, beside its bytes. */
const CHUNK_BYTES = 1024;

const checkpointIsLog = (path: string): Error =>
  invalidField('checkpoint', `must be a file of its own, but ${path} is one of the logs`);

/** What `tail` emits. */
export interface TailEvents {
  /** A batch. It is never empty, and the lines of one file are in order. */
  lines: [lines: TailLine[]];
  /** One log can't be read, and the rest still are. Without a listener it is a process warning. */
  error: [error: HostStateError];
  close: [];
}

/** Reports the lines that are added to logs until it is closed. Get one from `tail`. */
export class Tail extends EventStream<TailLine[], TailEvents> {
  readonly #settings: TailSettings;
  readonly #aborter = new AbortController();
  /** For the calls that closing gives up on. */
  readonly #limits: TailSettings;
  readonly #files: Files;
  #watcher: ChangeWatcher | undefined;
  #follower: Follower | undefined;
  /** Read, and not yet made into a batch. */
  readonly #waiting: Progress[] = [];
  #waitingBytes = 0;
  /** What the batch that is on offer was made of. */
  readonly #offered: Pick<Progress, 'log' | 'position'>[] = [];
  #isWanted = false;
  #isOfferDue = false;
  #isCommitted = true;
  /** The last commit, until it is on the disk. */
  #unsaved: Checkpoint | undefined;
  /** Errors wait here until whoever opened it has had the chance to listen. */
  #earlyErrors: HostStateError[] | undefined = [];
  #cleanups: (() => void)[] = [];

  private constructor(settings: TailSettings) {
    super({ event: 'lines', merge: concatBatches });
    this.#settings = settings;
    this.#limits = { ...settings, signal: this.#aborter.signal };
    this.#files = new Files(this.#limits);
  }

  /** @internal */
  static async open(paths: unknown, options: TailOptions): Promise<Tail> {
    const settings = readTailSettings(options);
    const globs = new Globs(paths, options);
    const { signal } = settings;
    if (signal?.aborted) throw abortError('opening logs', signal);
    const tail = new Tail(settings);
    try {
      await within(tail.#start(globs), `opening ${[paths].flat()[0]}`, settings);
    } catch (error) {
      await tail.close();
      throw error;
    }
    const close = (): Promise<void> => tail.close();
    tail.#cleanups = [
      onLimit({ signal, timeoutMs: Infinity }, close),
      onHostClose(settings, close),
    ];
    setImmediate(() => {
      const errors = tail.#earlyErrors ?? [];
      tail.#earlyErrors = undefined;
      for (const error of errors) tail.#report(error);
    });
    return tail.ref();
  }

  /** Marks all delivered lines as handled, and resolves once that is on the disk. */
  async commit(options: CallOptions = {}): Promise<void> {
    const { signal, timeoutMs = this.#settings.timeoutMs } = readFields(options, callFields);
    requireSameHost(options, this.#settings.host);
    if (this.isClosed) throw closedError('committing');
    if (this.#settings.checkpoint === undefined) return;
    await within(this.#save(), 'committing', new Deadline({ signal, timeoutMs }));
  }

  /** @internal Lets a commit that is under way finish, and commits nothing else. */
  protected async stop(): Promise<void> {
    this.#aborter.abort();
    this.#follower?.stop();
    for (const cleanup of this.#cleanups) cleanup();
    await Promise.all([this.#watcher?.close(), pendingWork(this)]);
    await this.#files.close();
  }

  /** @internal Each batch is made when its consumer comes for it. */
  protected override onTake(lines: TailLine[] | undefined): void {
    this.#isWanted = !lines;
    if (lines) this.#markDelivered();
    else this.#offerSoon();
  }

  async #start(globs: Globs): Promise<void> {
    const { checkpoint: path, from, pollMs, signal, timeoutMs, host } = this.#limits;
    const saved = path === undefined ? undefined : await this.#openCheckpoint(path, globs);
    const checkpoint = saved ?? { startedMs: Date.now(), logs: [] };
    const follower = new Follower(globs, this.#files, this.#limits, checkpoint, {
      waitingBytes: () => this.#waitingBytes,
      onProgress: (progress) => this.#hold(progress),
      onError: (error) => this.#report(error),
    });
    this.#follower = follower;

    const isRelevant = (each: string): boolean =>
      globs.matches(each) ||
      globs.leadsToMatch(each) ||
      globs.matches(rotatedFrom(each)?.log ?? '');
    const watcher = await ChangeWatcher.open([...globs.roots], {
      ignore: (each) => each === path || each === `${path}.lock` || !isRelevant(each),
      initial: true,
      allowMissing: true,
      followSymlinks: true,
      moves: false,
      coalesceMs: 10,
      ...{ pollMs, signal, timeoutMs, host },
    });
    this.#watcher = watcher.unref().on('error', (error) => this.#report(error));
    let early: FileChange[] | undefined = [];
    watcher.on('changes', (changes) => {
      if (early) early = early.concat(changes);
      else follower.notice(changes);
    });
    await watcher.sync();
    await follower.start(early.splice(0), saved ? undefined : from);
    if (path !== undefined && !saved) await this.#refuseEmptyLog(path, globs, follower);
    follower.notice(early);
    early = undefined;
    // Without this, a restart before the first commit would skip to the end again.
    this.#isCommitted = saved !== undefined;
    if (path !== undefined) await this.#save();
  }

  async #openCheckpoint(path: string, globs: Globs): Promise<Checkpoint | undefined> {
    if (globs.plain.has(path)) throw checkpointIsLog(path);
    await this.#files.lock(`${path}.lock`);
    return readCheckpoint(path, this.#limits);
  }

  /** An empty file passes for a missing checkpoint, and would be replaced. */
  async #refuseEmptyLog(path: string, globs: Globs, follower: Follower): Promise<void> {
    const file = await this.#files.open(path).catch(ignoring('ENOENT'));
    file?.close();
    if (file && (globs.matches(path) || follower.follows(file.info.identity)))
      throw checkpointIsLog(path);
  }

  #save(): Promise<void> {
    const { checkpoint: path, timeoutMs, host } = this.#settings;
    const checkpoint = this.#isCommitted ? undefined : this.#follower?.toCheckpoint();
    if (checkpoint) this.#unsaved = checkpoint;
    this.#isCommitted = true;
    return serializeShared(this, async () => {
      const latest = this.#unsaved;
      if (latest) await writeCheckpoint(path as string, latest, { timeoutMs, host });
      if (this.#unsaved === latest) this.#unsaved = undefined;
    });
  }

  #report(error: HostStateError): void {
    if (this.#earlyErrors) this.#earlyErrors.push(error);
    else if (!this.isClosed) this.deliver('error', error);
  }

  #hold(progress: Progress): void {
    this.#waiting.push(progress);
    this.#waitingBytes += progress.chunk.bytes.length + CHUNK_BYTES;
    this.#offerSoon();
  }

  // After the reads that ended together have all come, and the next ones have been started.
  #offerSoon(): void {
    if (!this.#isWanted || this.#isOfferDue || this.#waiting.length === 0) return;
    this.#isOfferDue = true;
    setImmediate(() => {
      this.#isOfferDue = false;
      this.#offer();
    });
  }

  /** Hands over batches for as long as they are taken at once. */
  #offer(): void {
    while (this.#isWanted && this.#waiting.length > 0 && !this.isClosed) {
      const lines = this.#nextBatch();
      this.#follower?.read();
      if (lines.length === 0) this.#markDelivered();
      else {
        this.#isWanted = false;
        this.push(lines);
      }
    }
  }

  #nextBatch(): TailLine[] {
    const lines: TailLine[] = [];
    let room = BATCH_BYTES[this.#settings.checkpoint === undefined ? 'plain' : 'committed'];
    while (room > 0 && this.#waiting.length > 0) {
      const { chunk, log, position, release } = this.#waiting[0] as Progress;
      const { bytes, offset } = chunk;
      const end = cutAfterLine(chunk, PART_BYTES);
      const isWhole = end === bytes.length;
      const part = isWhole ? chunk : { ...chunk, bytes: bytes.subarray(0, end), isCut: false };
      decodeChunk(part, this.#settings.maxLineBytes, lines);
      this.#offered.push({
        log,
        position: isWhole ? position : positionIn(bytes, end, offset + end),
      });
      const cost = end + (isWhole ? CHUNK_BYTES : 0);
      this.#waitingBytes -= cost;
      room -= end;
      if (!isWhole) {
        Object.assign(chunk, { bytes: bytes.subarray(end), offset: offset + end });
        continue;
      }
      this.#waiting.shift();
      release?.();
    }
    return lines;
  }

  #markDelivered(): void {
    for (const { log, position } of this.#offered.splice(0)) log.delivered = position;
    this.#isCommitted = false;
  }
}

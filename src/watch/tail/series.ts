// The files that have been at one path, oldest first: what is left of those that were rotated,
// and the current one.
import { HostStateError, hasCode } from '../../base/errors.js';
import { now } from '../../base/limits.js';
import { lostIn, withoutKnown } from './archives.js';
import type { SeriesRecord } from './checkpoint.js';
import { HEAD_BYTES, type LogFile, type Read } from './files.js';
import type { Chunk } from './lines.js';
import { Log, lastLineStart, type Position, START } from './log.js';
import { type Found, isFinishedCopy, isSameFile, type Pair } from './matching.js';
import { type Surroundings, Survey } from './survey.js';

/** How long a rotated file stays open once it is quiet and has no writer. */
const LINGER_MS = 1000;
/** The same where we can't tell whether it has a writer. */
const BLIND_LINGER_MS = 30_000;

/** Lines, and the position that their log has once they are handed over. */
export interface Progress {
  chunk: Chunk;
  log: Log;
  position: Position;
  /** For when the chunk has been decoded. */
  release?(): void;
}

export interface Context extends Surroundings {
  maxLineBytes: number;
  /** By identity. A file with several names is read under one. */
  owners: Map<string, { series: Series; log: Log }>;
  isMounted(target: string): boolean;
  /** No file has the rest of this log. */
  onMissing(log: Log, error: HostStateError): void;
  onProgress(progress: Progress): void;
  onError(error: HostStateError): void;
}

export class Series {
  readonly path: string;
  logs: Log[];
  current: Log | undefined;
  /** The series that reads the file at this path, if that is another. */
  readBy: Series | undefined;
  readonly #context: Context;
  #realPath: string;
  #sinceMs: number;
  #archivedMs: number;
  #hasArchives = false;
  /** The log that was current when the checkpoint was written, until the first survey. */
  #resumed: Log | undefined;
  /** Counts the logs that other series have taken over. */
  #losses = 0;

  constructor(context: Context, { path, realPath, sinceMs, archivedMs, files }: SeriesRecord) {
    this.#context = context;
    this.path = path;
    this.#realPath = realPath;
    this.#sinceMs = sinceMs;
    this.#archivedMs = archivedMs;
    this.logs = files.map((record) => new Log(record));
    this.#resumed = this.logs.at(-1);
    for (const log of this.logs) this.#register(log);
  }

  toRecord(): SeriesRecord {
    const files = this.logs.map(({ record, delivered }) => ({ ...record, ...delivered }));
    return {
      path: this.path,
      realPath: this.#realPath,
      sinceMs: this.#sinceMs,
      archivedMs: this.#archivedMs,
      files,
    };
  }

  /** Whether it has nothing to read and nothing to remember. */
  get isEmpty(): boolean {
    return this.logs.length === 0 && !this.readBy && !this.#hasArchives;
  }

  /** Whether it holds rotated files, of whose growth no event may tell. */
  get needsPolling(): boolean {
    return this.logs.some((log) => log.file && log !== this.current);
  }

  get nextToRead(): Log | undefined {
    return this.logs.find((log) => log.file && log.isDirty);
  }

  markDirty(): void {
    for (const log of this.logs) log.isDirty = true;
  }

  /**
   * Finds out which file is which now. `from` is given at the very first start. Resolves to
   * `moving` if files moved meanwhile, and to the reason if the path can't be read.
   */
  async survey(
    mayHaveMoved: boolean,
    from?: 'start' | 'end',
  ): Promise<'moving' | HostStateError | undefined> {
    const losses = this.#losses;
    const survey = new Survey(this.#context, {
      path: this.path,
      realPath: this.#realPath,
      sinceMs: from ? Infinity : this.#sinceMs,
      logs: [...this.logs],
      unmoved: mayHaveMoved ? undefined : this.current,
    });
    try {
      if (!(await survey.run())) return 'moving';
      const starts = from === 'end' ? await this.#findEnds(survey) : new Map<Found, Position>();
      if ((await this.#settleOwner(survey)) || losses !== this.#losses) return 'moving';
      if (from) this.#skipOlderFiles(survey);
      return this.#apply(survey, starts) ? survey.refusal : 'moving';
    } finally {
      survey.release(this.logs);
    }
  }

  /** Reads on. It resolves to `rotated` where the file is no longer what it was. */
  async read(log: Log, length: number): Promise<Progress | 'rotated'> {
    const file = log.file as LogFile;
    const isCurrent = log === this.current;
    log.isDirty = false;
    let read: Read;
    try {
      read = await log.readFrom(file, length, !isCurrent);
    } catch (error) {
      if (hasCode(error, 'ERR_LINES_LOST')) return this.#giveUp(log, file, error);
      log.isDirty = true;
      if (hasCode(error, 'ESTALE')) return 'rotated';
      throw error;
    }
    // A compressed file can't be truncated and filled again, so no survey would change anything.
    if (file.isCompressed && !log.isIn(read)) return this.#giveUp(log, file);
    // An empty file shows no sign of having been filled and truncated.
    const { head, firstMs, size } = log.record;
    const wasFilled = isCurrent && head === '' && (read.head !== '' || read.mtimeMs !== firstMs);
    if (wasFilled || !log.isIn(read)) return 'rotated';

    if (read.size !== size) log.activeAt = now();
    const quietMs = now() - log.activeAt;
    const isLeft = !isCurrent && !(read.hasWriter ?? quietMs < BLIND_LINGER_MS);
    // A file that the user named may be a log of its own, whose writer comes back.
    const isFinal =
      file.isCompressed || (isLeft && (log.record.path === this.path || read.isDeleted));
    const chunk = log.advance(read, length, isFinal, this.#context.maxLineBytes);
    if (isLeft && !log.isDirty && (file.isCompressed || quietMs >= LINGER_MS)) this.#retire(log);
    return { chunk, log, position: log.cursor, release: read.release };
  }

  /** Skips the rest of a compressed file that is damaged, or ends before the position. */
  async #giveUp(log: Log, file: LogFile, error?: HostStateError): Promise<Progress> {
    if (error) this.#context.onError(error);
    log.record.size = (await file.read(0, 0)).size;
    log.cursor = { offset: Math.max(log.cursor.offset, log.record.size), anchor: '' };
    this.#retire(log);
    const chunk = { path: this.path, bytes: Buffer.alloc(0), offset: 0, isCut: false };
    return { chunk, log, position: log.cursor };
  }

  #retire(log: Log): void {
    log.file?.close();
    log.file = undefined;
    log.isRetired = true;
  }

  #register(log: Log): void {
    this.#context.owners.set(log.record.identity, { series: this, log });
  }

  async #findEnds({ current, unseen }: Survey): Promise<Map<Found, Position>> {
    const ends = new Map<Found, Position>();
    for (const found of current ? [...unseen, current] : unseen)
      ends.set(found, await lastLineStart(found.file, found.size, this.#context.maxLineBytes));
    return ends;
  }

  #skipOlderFiles({ current, rotated, archives }: Survey): void {
    const times = [...rotated, ...archives, ...(current ? [current] : [])].map(
      ({ mtimeMs }) => mtimeMs,
    );
    if (times.length > 0) this.#sinceMs = Math.max(...times);
  }

  /**
   * The file at the path may be known under another path. If it is still there, it is read there.
   * If it was renamed, its log is taken over, and this resolves to true.
   */
  async #settleOwner({ current, pairs }: Survey): Promise<boolean> {
    this.readBy = undefined;
    const owner = current && this.#context.owners.get(current.file.info.identity);
    if (!owner || [...pairs.values()].some(({ found }) => found === current)) return false;
    const { series, log } = owner;
    if (series === this && this.logs.includes(log)) return false;
    const other = series === this ? undefined : await series.#identityAtPath();
    if (other === log.record.identity) {
      this.readBy = series;
      return false;
    }
    series.logs = series.logs.filter((each) => each !== log);
    if (series.current === log) series.current = undefined;
    series.#losses++;
    log.record.path = this.path;
    this.logs.push(log);
    this.#register(log);
    return true;
  }

  async #identityAtPath(): Promise<string | undefined> {
    const file = await this.#context.files.open(this.path).catch((error: HostStateError) => {
      if (error.retryable) throw error;
    });
    file?.close();
    return file?.info.identity;
  }

  #isHeldElsewhere({ file }: Found): boolean {
    const owner = this.#context.owners.get(file.info.identity);
    return owner !== undefined && owner.series !== this && owner.log.file !== undefined;
  }

  /** False if another series has just claimed the file at the path. */
  #apply(survey: Survey, starts: Map<Found, Position>): boolean {
    const current = this.readBy ? undefined : survey.current;
    if (current && this.#isHeldElsewhere(current)) return false;
    this.#accountForArchives(survey);
    const byFile = new Map<Found, Log>();
    const unpaired: Log[] = [];
    for (const log of this.logs) {
      const pair = survey.pairs.get(log);
      if (log.file && !survey.intact.has(log)) {
        log.file.close();
        log.file = undefined;
        if (!pair || pair.isShorter) this.#deliverHeld(log);
      }
      if (pair) byFile.set(pair.found, this.#attach(log, pair, pair.found === current));
      else if (this.#keeps(log, survey)) unpaired.push(log);
    }
    for (const found of survey.unseen.filter((one) => !this.#isHeldElsewhere(one)))
      byFile.set(found, this.#create(found, found.wantedAs ?? this.path, starts.get(found)));
    if (current && !byFile.has(current))
      byFile.set(current, this.#create(current, this.path, starts.get(current)));

    const files = [...survey.rotated, ...(survey.current ? [survey.current] : [])];
    this.logs = [...unpaired, ...files.flatMap((found) => byFile.get(found) ?? [])];
    if (this.current) this.current.activeAt = now();
    this.current = current && byFile.get(current);
    if (this.current && current?.head === '') this.current.record.firstMs = current.mtimeMs;
    this.#realPath = survey.realPath;
    this.#resumed = undefined;
    this.markDirty();
    return true;
  }

  #deliverHeld(log: Log): void {
    const chunk = log.takeHeld();
    if (chunk) this.#context.onProgress({ chunk, log, position: log.cursor });
  }

  #accountForArchives({ archives, pairs, current, refusal }: Survey): void {
    this.#hasArchives = archives.some(({ mtimeMs }) => mtimeMs > this.#sinceMs);
    const seenMs = Math.max(this.#sinceMs, this.#archivedMs);
    const fresh = archives.filter(({ mtimeMs }) => mtimeMs > seenMs);
    if (refusal || fresh.length === 0) return;
    this.#archivedMs = Math.max(...fresh.map(({ mtimeMs }) => mtimeMs));
    const gone = this.logs.filter((log) => !pairs.has(log));
    const unknown = withoutKnown(fresh, gone);
    // After a restart, a few first bytes that are the same may be a fixed header.
    const isUnrotated = [...pairs].some(
      ([{ file, cursor }, { found }]) =>
        found === current && cursor.offset > (file ? 0 : HEAD_BYTES),
    );
    if (isUnrotated || this.readBy) return;
    for (const archive of unknown) this.#context.onError(lostIn(archive, this.path));
  }

  #create({ file, head, size, mtimeMs }: Found, path: string, start = START): Log {
    const { identity, inode, birthMs, mount } = file.info;
    const record = { path, identity, inode, birthMs, mount, head, size, firstMs: mtimeMs };
    const log = new Log({ ...record, ...start });
    log.file = file;
    log.activeAt = now();
    this.#register(log);
    return log;
  }

  /** Has `log` go on in the file that was found for it, unless it still has its own. */
  #attach(log: Log, { found, isShorter }: Pair, isCurrent: boolean): Log {
    const { file, head, size } = found;
    if (log.file) {
      if (isCurrent) log.record.size = size;
      return log;
    }
    const hasMore = file.isCompressed ? !isFinishedCopy(log, found) : size > log.cursor.offset;
    const mayGrow = !file.isCompressed && (isCurrent || (!log.isRetired && isSameFile(log, found)));
    const isRead = !isShorter && (hasMore || mayGrow);
    const { identity, inode, birthMs, mount } = file.info;
    this.#unregister(log);
    Object.assign(log.record, { identity, inode, birthMs, mount, head });
    if (!file.isCompressed || isShorter) log.record.size = size;
    else if (isRead) log.record.size = Math.max(size, log.cursor.offset + 1);
    this.#register(log);
    log.file = isRead ? file : undefined;
    log.activeAt = now();
    return log;
  }

  #unregister(log: Log): void {
    const { owners } = this.#context;
    if (owners.get(log.record.identity)?.log === log) owners.delete(log.record.identity);
  }

  /** Whether a log is still needed though no file that we could find is it. */
  #keeps(log: Log, { refusal, current }: Survey): boolean {
    const { record, cursor } = log;
    if (log.file || refusal || !this.#context.isMounted(record.mount)) return true;
    const isCutShort = !log.isRetired && record.size > cursor.offset;
    if (isCutShort || (log === this.#resumed && current && cursor.offset > 0)) {
      const message =
        `${record.path} was truncated, replaced or removed, and no rotated file has its old ` +
        `contents, so any lines after byte ${cursor.offset} are lost`;
      const error = new HostStateError('ERR_LINES_LOST', message, { path: record.path });
      this.#context.onMissing(log, error);
    } else this.#unregister(log);
    return false;
  }
}

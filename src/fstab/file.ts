// Reading and editing an fstab on disk.

import { pathFromBytes } from '../base/bytes.js';
import { HostStateError, isRaced, SystemError } from '../base/errors.js';
import { type CallOptions, Deadline, now, onLimit, pause, within } from '../base/limits.js';
import { cleanPath } from '../base/paths.js';
import { jitter, retry } from '../base/retry.js';
import { serializeShared } from '../base/serialize.js';
import { type FileEntry, replaceFile, tryReadFile } from '../fs/contents.js';
import { isBeingWritten, whenNotWritten } from '../fs/writers.js';
import { hostOf } from '../host/host.js';
import {
  BARE_RETURNS,
  type FstabEntry,
  type FstabProblem,
  HIDDEN_LINES,
  parseLines,
} from './parse.js';
import { FstabText } from './text.js';

const MAX_FSTAB_BYTES = 16 * 2 ** 20;
// How long parsing, or a batch of edits, may keep the event loop from other work.
const SLICE_MS = 10;
const LARGE_FSTAB_BYTES = 16 * 2 ** 10;
const GATHER_MS = 50;

function read(path: string, limits: CallOptions): Promise<FileEntry | undefined> {
  return tryReadFile(path, { maxBytes: MAX_FSTAB_BYTES }, limits);
}

function textOf(file: FileEntry | undefined, path: string): string {
  if (file?.contents.includes(0)) {
    const message = `${path} holds NUL bytes, so it is not an fstab that mount(8) can read; if it is UTF-16, save it as UTF-8`;
    throw new HostStateError('ERR_BAD_FSTAB', message, { path });
  }
  const text = file ? pathFromBytes(file.contents) : '';
  if (!text.trimEnd().includes('\n') && HIDDEN_LINES.test(text)) {
    throw new HostStateError('ERR_BAD_FSTAB', `${path} is one line to mount(8): ${BARE_RETURNS}`, {
      path,
    });
  }
  return text;
}

async function inSlices<T>(items: Iterable<T>, work: (item: T) => void): Promise<void> {
  let sliceEndsAt = now() + SLICE_MS;
  for (const item of items) {
    work(item);
    if (now() < sliceEndsAt) continue;
    await pause(0);
    sliceEndsAt = now() + SLICE_MS;
  }
}

/** The entries of one reading, also by mount point. */
export class FstabReading {
  readonly entries: FstabEntry[];
  readonly problems: FstabProblem[];
  /** The same for readings of which one only adds lines to the other. */
  readonly lineage: object;
  readonly #byTarget: Map<string, readonly FstabEntry[]>;
  #nextLine: number;

  private constructor(start?: FstabReading) {
    this.entries = start?.entries.slice() ?? [];
    this.problems = start?.problems.slice() ?? [];
    this.lineage = start?.lineage ?? {};
    this.#byTarget = new Map(start ? start.#byTarget : []);
    this.#nextLine = start ? start.#nextLine : 1;
  }

  /** With `start`, which must end in a newline, `text` is what follows that. */
  static async of(text: string, start?: FstabReading): Promise<FstabReading> {
    const reading = new FstabReading(start);
    const owned = new Map<string, FstabEntry[]>();
    await inSlices(parseLines(text, reading.#nextLine), (parsed) => {
      if ('message' in parsed) return void reading.problems.push(parsed);
      reading.entries.push(parsed);
      const target = cleanPath(parsed.target);
      if (!owned.get(target)?.push(parsed)) owned.set(target, [...reading.at(target), parsed]);
    });
    for (const [target, entries] of owned) reading.#byTarget.set(target, entries);
    reading.#nextLine += text.split('\n').length - 1;
    return reading;
  }

  at(target: string): readonly FstabEntry[] {
    return this.#byTarget.get(target) ?? [];
  }
}

const lastParsed = (): Map<string, { text: string; reading: Promise<FstabReading> }> => new Map();

/** The file is mostly as it was last parsed, or has only gained lines at its end. */
function parse(path: string, text: string, limits: CallOptions): Promise<FstabReading> {
  const known = hostOf(limits).slot(lastParsed);
  const last = known.get(path);
  if (last?.text === text) return last.reading;
  const hasGrown = last?.text.endsWith('\n') && text.slice(0, last.text.length) === last.text;
  const reading =
    last && hasGrown
      ? last.reading.then((start) => FstabReading.of(text.slice(last.text.length), start))
      : FstabReading.of(text);
  known.set(path, { text, reading });
  return reading;
}

const lastWritten = (): Map<string, { contents: string; text: FstabText }> => new Map();

/** A batch of edits mostly finds what the one before it wrote, and goes on from there. */
async function textToEdit(path: string, contents: string, limits: CallOptions): Promise<FstabText> {
  const known = hostOf(limits).slot(lastWritten);
  const last = known.get(path);
  known.delete(path);
  if (last?.contents === contents) return last.text;
  return new FstabText(contents, (await parse(path, contents, limits)).entries);
}

interface QueuedEdit {
  edit(text: FstabText): void;
  limits: Deadline;
  resolve(): void;
  reject(error: unknown): void;
}

// A thousand states that persist share one reading, and one write.
const readings = (): Map<string, { startedAt: number; reading: Promise<FstabReading> }> =>
  new Map();
const queues = (): Map<string, QueuedEdit[]> => new Map();

/** The file as it was no earlier than `since`. A missing one is empty. It rejects at once if someone writes it. */
export function tryReadFstab(
  path: string,
  since: number,
  limits: CallOptions,
): Promise<FstabReading> {
  const shared = hostOf(limits).slot(readings);
  let known = shared.get(path);
  if (!known || known.startedAt < since) {
    const startedAt = now();
    const reading = read(path, new Deadline({}, limits)).then((file) =>
      parse(path, textOf(file, path), limits),
    );
    known = { startedAt, reading };
    shared.set(path, known);
  }
  return within(known.reading, `reading ${path}`, limits);
}

/** The same, once nobody writes it. `whileWaiting` can end the wait by rejecting. */
export function readFstab(
  path: string,
  since: number,
  options?: CallOptions,
  whileWaiting?: () => Promise<void>,
): Promise<FstabReading> {
  const limits = Deadline.from(options);
  let notBefore = since;
  const attempt = (): Promise<FstabReading> => {
    const reading = tryReadFstab(path, notBefore, limits);
    // Another try needs a later reading than this one, which others who wait may have started.
    notBefore = now();
    return reading;
  };
  return whenNotWritten(attempt, limits, whileWaiting);
}

function explain(error: unknown, path: string, existed: boolean): unknown {
  if (!(error instanceof SystemError) || isBeingWritten(error)) return error;
  // A file that went is a race, but nobody saw the directory of one that was missing.
  if (error.code === 'EAGAIN' || (error.raced && existed)) return error;
  const isMountPoint = error.code === 'EBUSY' && error.syscall === 'rename';
  const why = isMountPoint
    ? "it is a mount point itself, so it can't be replaced"
    : error.description;
  return error.explain(`could not write ${path}: ${why}. The file is as it was`, { raced: false });
}

async function write(path: string, edits: QueuedEdit[], limits: Deadline): Promise<void> {
  const old = await read(path, limits);
  const before = textOf(old, path);
  const text = await textToEdit(path, before, limits);
  await inSlices(edits, ({ edit }) => edit(text));
  const contents = text.toString();
  if (contents === before) return;
  const replacement = old
    ? { contents, seen: old, expected: old.contents }
    : { contents, seen: { type: 'absent' } as const, mode: 0o644 };
  let isInPlace = false;
  const onPartial = (): void => {
    isInPlace = true;
  };
  await replaceFile(path, { ...replacement, onPartial }, limits).catch((error: unknown) => {
    // Only the old file's removal failed. That is tried again, as for any draft.
    if (!isInPlace) throw explain(error, path, old !== undefined);
  });
  if (text.isOnlyExtended) hostOf(limits).slot(lastWritten).set(path, { contents, text });
}

function isAwaited({ limits }: QueuedEdit): boolean {
  return limits.timeoutMs > 0 && !limits.signal?.aborted;
}

/** Settles the edits, or rejects if they must be tried again. */
async function tryBatch(path: string, edits: QueuedEdit[], on: Deadline): Promise<void> {
  // An edit that nobody waits for any more must not land later, so the first limit ends the write.
  const ended = new AbortController();
  const timeoutMs = edits.reduce((ms, { limits }) => Math.min(ms, limits.timeoutMs), Infinity);
  const disarms = [...new Set(edits.map(({ limits }) => limits.signal))].map((signal) =>
    onLimit({ signal, timeoutMs }, () => ended.abort()),
  );
  try {
    await write(path, edits, new Deadline({ signal: ended.signal, timeoutMs: Infinity }, on));
    for (const { resolve } of edits) resolve();
  } catch (error) {
    if (isRaced(error) || ended.signal.aborted) throw error;
    for (const { reject } of edits) reject(error);
  } finally {
    for (const disarm of disarms) disarm();
    hostOf(on).slot(readings).delete(path);
  }
}

/** Each write is of the whole file, so that of a large one waits while edits keep arriving. */
async function gather(path: string, queue: QueuedEdit[], on: Deadline): Promise<void> {
  const size = hostOf(on).slot(lastWritten).get(path)?.contents.length ?? 0;
  if (size < LARGE_FSTAB_BYTES) return;
  const latest = now() + GATHER_MS;
  for (let seen = 1; queue.length > seen && now() < latest; await pause(2)) seen = queue.length;
}

async function drain(path: string, queue: QueuedEdit[], on: Deadline): Promise<void> {
  await gather(path, queue, on);
  let edits: QueuedEdit[] = [];
  await retry({ delayMs: (_, tries) => jitter(tries) }, async () => {
    edits = edits.concat(queue.splice(0)).filter(isAwaited);
    if (edits.length > 0) await tryBatch(path, edits, on);
  });
}

/** Edits the file once nobody writes it. `edit` runs again if another writer came first. */
export function editFstab(
  path: string,
  edit: QueuedEdit['edit'],
  options?: CallOptions,
): Promise<void> {
  const limits = Deadline.from(options);
  const shared = hostOf(limits).slot(queues);
  return whenNotWritten(() => {
    const written = new Promise<void>((resolve, reject) => {
      const queue = shared.get(path) ?? [];
      shared.set(path, queue);
      queue.push({ edit, limits, resolve, reject });
      void serializeShared(queue, () => drain(path, queue, limits));
    });
    return within(written, `editing ${path}`, limits);
  }, limits);
}

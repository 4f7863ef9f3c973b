// Reading and editing an fstab on disk.
import { pathFromBytes } from '../bytes.js';
import { HostStateError, hasCode, SystemError } from '../errors.js';
import { readFile, replaceFile } from '../fs/contents.js';
import { type CallOptions, Deadline, now, pause, within } from '../limits.js';
import { cleanPath } from '../paths.js';
import {
  BARE_RETURNS,
  type FstabEntry,
  type FstabProblem,
  HIDDEN_LINES,
  parseFstab,
} from './fstab.js';
import { FstabText } from './fstab-text.js';

const MAX_FSTAB_BYTES = 16 * 2 ** 20;

async function readText(path: string, limits: CallOptions): Promise<string | undefined> {
  const file = await readFile(path, limits, MAX_FSTAB_BYTES);
  if (file?.contents.includes(0)) {
    const message = `${path} holds NUL bytes, so it is not an fstab that mount(8) can read; if it is UTF-16, save it as UTF-8`;
    throw new HostStateError('ERR_BAD_FSTAB', message, { path });
  }
  const text = file && pathFromBytes(file.contents);
  if (text && !text.trimEnd().includes('\n') && HIDDEN_LINES.test(text)) {
    throw new HostStateError('ERR_BAD_FSTAB', `${path} is one line to mount(8): ${BARE_RETURNS}`, {
      path,
    });
  }
  return text;
}

/** The entries of one reading, also by mount point. */
export class FstabReading {
  readonly entries: readonly FstabEntry[];
  readonly problems: readonly FstabProblem[];
  readonly #byTarget = new Map<string, FstabEntry[]>();

  constructor(text: string) {
    ({ entries: this.entries, problems: this.problems } = parseFstab(text));
    for (const entry of this.entries) {
      const target = cleanPath(entry.target);
      this.#byTarget.set(target, [...this.at(target), entry]);
    }
  }

  at(target: string): readonly FstabEntry[] {
    return this.#byTarget.get(target) ?? [];
  }
}

// A thousand states that persist share one reading, and one write.
const readings = new Map<string, { startedAt: number; reading: Promise<FstabReading> }>();
const queues = new Map<string, QueuedEdit[]>();

/** The file as it was no earlier than `since`. A missing one is empty. */
export function readFstab(
  path: string,
  since: number,
  options?: CallOptions,
): Promise<FstabReading> {
  let known = readings.get(path);
  if (!known || known.startedAt < since) {
    const reading = readText(path, new Deadline()).then((text = '') => new FstabReading(text));
    known = { startedAt: now(), reading };
    readings.set(path, known);
  }
  return within(known.reading, `reading ${path}`, options);
}

interface QueuedEdit {
  edit(text: FstabText): void;
  deadline: Deadline;
  resolve(): void;
  reject(error: unknown): void;
}

function explain(error: unknown, path: string): unknown {
  if (!(error instanceof SystemError)) return error;
  const isMountPoint = error.code === 'EBUSY' && error.syscall === 'rename';
  const why = isMountPoint
    ? "it is a mount point itself, so it can't be replaced"
    : error.description;
  return error.explain(`could not write ${path}: ${why}. The file is as it was`);
}

async function writeBatch(path: string, batch: QueuedEdit[]): Promise<void> {
  for (let tries = 1; ; tries++) {
    // An edit that nobody waits for any more must not land later.
    const edits = batch.filter(
      ({ deadline }) => deadline.timeoutMs > 0 && !deadline.signal?.aborted,
    );
    if (edits.length === 0) return;
    const limits = new Deadline({ timeoutMs: Math.max(...edits.map((e) => e.deadline.timeoutMs)) });
    const before = await readText(path, limits);
    const text = new FstabText(before ?? '');
    for (const { edit } of edits) edit(text);
    const contents = text.toString();
    try {
      if (contents !== (before ?? '')) {
        const mode = before === undefined ? 0o644 : undefined;
        await replaceFile(path, { contents, expected: before ?? '', mode }, limits);
      }
      for (const { resolve } of edits) resolve();
      return;
    } catch (error) {
      if (!hasCode(error, 'EAGAIN')) throw explain(error, path);
      await pause(Math.random() * Math.min(tries * 2, 50));
    } finally {
      readings.delete(path);
    }
  }
}

async function drain(path: string, queue: QueuedEdit[]): Promise<void> {
  while (queue.length > 0) {
    const batch = queue.splice(0);
    await writeBatch(path, batch).catch((error: unknown) => {
      for (const { reject } of batch) reject(error);
    });
  }
  queues.delete(path);
}

/** Edits the file under its lock. `edit` runs again if another writer came first. */
export function editFstab(
  path: string,
  edit: QueuedEdit['edit'],
  options?: CallOptions,
): Promise<void> {
  const deadline = Deadline.from(options);
  const written = new Promise<void>((resolve, reject) => {
    const queued = { edit, deadline, resolve, reject };
    if (queues.get(path)?.push(queued)) return;
    const queue = [queued];
    queues.set(path, queue);
    void drain(path, queue);
  });
  return within(written, `editing ${path}`, deadline);
}

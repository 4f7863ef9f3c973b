// Open log files. Calls that are made together on one mount become one call of the addon.
import { hasCode, SystemError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { serializeShared } from '../../base/serialize.js';
import { call } from '../../binding/call.js';
import type { PathCall } from '../../binding/fs.js';
import * as native from '../../binding/tail.js';
import { atPath } from '../../host/at-path.js';
import { idlePointOn } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { laneOf } from '../../host/lanes.js';
import { Listing } from './names.js';

/** How much of its start tells one file from another. */
export const HEAD_BYTES = 256;
/** Closing waits no longer for a mount that does not answer. */
const CLOSE_TIMEOUT_MS = 2000;
const SPARE_BYTES = 2 ** 20;
const MOST_SPARE = 4;

const STATUS = native.READ_STATUS;

export interface Read {
  /** Fewer than were asked for only at the end of the file. */
  bytes: Buffer;
  /** The first bytes of the file, as Latin-1. */
  head: string;
  size: number;
  mtimeMs: number;
  isDeleted: boolean;
  /** Undefined if that was not asked, or can't be told. */
  hasWriter: boolean | undefined;
  /** Lets the memory of `bytes` be used again. Call it at most once. */
  release(): void;
}

/** Which file it is, and where it was found. */
export interface FileInfo extends Omit<native.OpenedLog, 'file'> {
  /** Without symlinks. */
  path: string;
  /** The mount point of its filesystem. */
  mount: string;
  lane: string;
}

export interface LogFile {
  readonly info: FileInfo;
  /** Its `size` is then right only modulo 4 GiB. */
  readonly isCompressed: boolean;
  read(offset: number, length: number, asksForWriter?: boolean): Promise<Read>;
  close(): void;
}

interface Held<Value> extends Pick<FileInfo, 'path' | 'mount' | 'lane'> {
  value: Value;
}

interface Opening {
  path: string;
  resolve(opened: native.OpenedLog | undefined): void;
  reject(error: unknown): void;
}

interface Request {
  file: native.HeldFile;
  path: string;
  range: number[];
  resolve(read: Read): void;
  reject(error: unknown): void;
}

/** Touching fresh memory costs more than the read itself, so large buffers are used again. */
class Buffers {
  readonly #spare: Buffer[] = [];

  take(length: number): Buffer {
    if (length < SPARE_BYTES / 8 || length > SPARE_BYTES) return Buffer.allocUnsafe(length);
    return this.#spare.pop() ?? Buffer.allocUnsafeSlow(SPARE_BYTES);
  }

  give(buffer: Buffer): void {
    if (buffer.length === SPARE_BYTES && this.#spare.length < MOST_SPARE) this.#spare.push(buffer);
  }
}

function answer(requests: Request[], reads: native.Reads, buffers: Buffers): void {
  const { statuses, failures } = reads;
  const bytes = buffers.take(reads.length);
  native.moveBytes(reads, bytes);
  let users = requests.length;
  const release = (): void => {
    if (--users === 0) buffers.give(bytes);
  };
  let start = 0;
  for (const [index, { path, resolve, reject }] of requests.entries()) {
    const at = index * STATUS.count;
    const failure = failures[index];
    if (failure) {
      reject(new SystemError({ ...failure, path }));
      continue;
    }
    const end = start + (statuses[at + STATUS.length] as number);
    const next = end + (statuses[at + STATUS.headLength] as number);
    resolve({
      bytes: bytes.subarray(start, end),
      head: bytes.toString('latin1', end, next),
      size: statuses[at + STATUS.size] as number,
      mtimeMs: statuses[at + STATUS.mtimeMs] as number,
      isDeleted: (statuses[at + STATUS.links] as number) === 0,
      hasWriter:
        (statuses[at + STATUS.hasWriter] as number) < 0
          ? undefined
          : (statuses[at + STATUS.hasWriter] as number) === 1,
      release,
    });
    start = next;
  }
}

/** Gives the list that collects for `key`. `send` gets it once the pending promises have run. */
function collect<T>(lists: Map<string, T[]>, key: string, send: (list: T[]) => unknown): T[] {
  const known = lists.get(key);
  if (known) return known;
  const list: T[] = [];
  lists.set(key, list);
  process.nextTick(() => {
    lists.delete(key);
    send(list);
  });
  return list;
}

function describe(files: { path: string }[]): string {
  return `${files[0]?.path}${files.length > 1 ? ` and ${files.length - 1} more` : ''}`;
}

let lastId = 0;

export class Files {
  readonly #limits: CallOptions;
  /** With their lanes. */
  readonly #held = new Map<native.HeldFile, string>();
  readonly #openings = new Map<string, Opening[]>();
  readonly #reads = new Map<string, Request[]>();
  readonly #closes = new Map<string, native.HeldFile[]>();
  readonly #closing = new Set<Promise<unknown>>();
  readonly #buffers = new Buffers();
  readonly #id = ++lastId;
  #isClosed = false;

  constructor(limits: CallOptions) {
    this.#limits = limits;
  }

  async open(path: string): Promise<LogFile> {
    const { value, ...place } =
      (await this.#openWithOthers(path)) ?? (await this.#hold(path, native.openLog, 'opening'));
    const { file, ...opened } = value;
    this.#keep(file, place.lane);
    const info = { ...opened, ...place };
    return {
      info,
      isCompressed: false,
      read: (offset, length, asksForWriter = false) =>
        new Promise((resolve, reject) => {
          const range = [offset, length, Number(asksForWriter)];
          const send = (requests: Request[]): unknown => this.#read(requests, info.lane);
          collect(this.#reads, info.lane, send).push({ file, path, range, resolve, reject });
        }),
      close: () => this.#close(file),
    };
  }

  /** Holds a lock on the file until `close`. */
  async lock(path: string): Promise<void> {
    const { value, lane } = await this.#hold(path, native.lockFile, 'locking');
    this.#keep(value, lane);
  }

  /** A listing that starts after this call. Those who ask at about the same time share one. */
  list(directory: string): Promise<Listing> {
    return serializeShared(`tail ${this.#id} ${directory}`, () => this.#list(directory));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const file of this.#held.keys()) this.#close(file);
    await new Promise(process.nextTick);
    await Promise.all(this.#closing);
  }

  /** Undefined if the path needs more than an open: a symlink, an automount, or an error message. */
  async #openWithOthers(path: string): Promise<Held<native.OpenedLog> | undefined> {
    const table = await mountsOf(this.#limits).all({ mayLag: true });
    const mount = table.containing(path);
    if (path.includes('/..') || idlePointOn(mount, path)) return undefined;
    const lane = laneOf(mount, table);
    const value = await new Promise<native.OpenedLog | undefined>((resolve, reject) => {
      const send = (openings: Opening[]): unknown => this.#openAll(openings, lane);
      collect(this.#openings, lane, send).push({ path, resolve, reject });
    });
    return value && { value, path, mount: mount?.target ?? '/', lane };
  }

  async #openAll(openings: Opening[], lane: string): Promise<void> {
    const paths = openings.map(({ path }) => path);
    const placement = { what: `opening ${describe(openings)}`, lane };
    try {
      const opened = await call(native.openLogs, { paths }, placement, this.#limits);
      for (const [index, { resolve }] of openings.entries()) resolve(opened[index]);
    } catch (error) {
      for (const { reject } of openings) reject(error);
    }
  }

  async #hold<Value>(
    start: string,
    opening: PathCall<object, Value>,
    doing: string,
  ): Promise<Held<Value>> {
    const place = { mount: '/', lane: '' };
    const found = await atPath(
      start,
      {
        call: opening,
        doing,
        args: () => ({}),
        queue(_, mount, lane) {
          Object.assign(place, { mount: mount?.target ?? '/', lane });
          return { lane };
        },
      },
      this.#limits,
    );
    return { ...found, ...place };
  }

  #keep(file: native.HeldFile, lane: string): void {
    this.#held.set(file, lane);
    if (this.#isClosed) this.#close(file);
  }

  async #list(directory: string): Promise<Listing> {
    const request = { call: native.listWithInodes, doing: 'listing', args: () => ({}) };
    try {
      const { value } = await atPath(directory, request, this.#limits);
      return new Listing(value.names, value.inodes);
    } catch (error) {
      if (!hasCode(error, 'ENOENT', 'ENOTDIR', 'EACCES')) throw error;
      return new Listing('', new Float64Array());
    }
  }

  async #read(requests: Request[], lane: string): Promise<void> {
    const ranges = new Float64Array(requests.length * 3);
    for (const [index, { range }] of requests.entries()) ranges.set(range, index * 3);
    const args = {
      files: requests.map(({ file }) => file),
      ranges,
      headLength: HEAD_BYTES,
    };
    const what = `reading ${describe(requests)}`;
    try {
      const reads = await call(native.readLogs, args, { what, lane }, this.#limits);
      answer(requests, reads, this.#buffers);
    } catch (error) {
      for (const { reject } of requests) reject(error);
    }
  }

  #close(file: native.HeldFile): void {
    const lane = this.#held.get(file);
    if (lane === undefined) return;
    this.#held.delete(file);
    collect(this.#closes, lane, (files) => {
      const limits = { host: this.#limits.host, timeoutMs: CLOSE_TIMEOUT_MS };
      // If this call never runs, the files are closed when their handles are collected.
      const closing: Promise<unknown> = call(
        native.closeFiles,
        { files },
        { what: 'closing logs', lane },
        limits,
      )
        .catch(() => {})
        .then(() => this.#closing.delete(closing));
      this.#closing.add(closing);
    }).push(file);
  }
}

// The file that remembers how far each log has been handled. docs/internals/formats.md describes it.
import { HostStateError, messageOf } from '../../base/errors.js';
import {
  absolutePath,
  expected,
  type Field,
  type Fields,
  integer,
  listOf,
  readFields,
  withDefault,
} from '../../base/fields.js';
import type { CallOptions } from '../../base/limits.js';
import { readFile, replaceFile } from '../../fs/contents.js';
import type { LogRecord } from './log.js';

const FORMAT = 'hoststate-tail';
const VERSION = 1;
const MAX_BYTES = 2 ** 28;

/** What a checkpoint has of one path. */
export interface SeriesRecord {
  path: string;
  /** Without symlinks. */
  realPath: string;
  /** A rotated file that is no newer than this was there before us. */
  sinceMs: number;
  /** The same for those that we can't decompress: up to here they have been accounted for. */
  archivedMs: number;
  /** Oldest first. */
  files: LogRecord[];
}

export interface Checkpoint {
  /** When the first run began. */
  startedMs: number;
  logs: SeriesRecord[];
}

const number: Field<number> = (value, name) => {
  if (typeof value !== 'number') throw expected(name, 'a number', value);
  return value;
};

const string: Field<string> = (value, name) => {
  if (typeof value !== 'string') throw expected(name, 'a string', value);
  return value;
};

function objects<T>(fields: Fields<T>): Field<T[]> {
  return listOf((value, name) => readFields(value, fields, name));
}

const FIELDS: Fields<Checkpoint> = {
  startedMs: number,
  logs: objects<SeriesRecord>({
    path: absolutePath,
    realPath: absolutePath,
    sinceMs: number,
    archivedMs: withDefault(number, 0),
    files: objects<LogRecord>({
      path: absolutePath,
      identity: string,
      inode: number,
      birthMs: number,
      mount: absolutePath,
      head: string,
      size: integer(0),
      firstMs: number,
      offset: integer(0),
      anchor: string,
    }),
  }),
};

function parse(text: string): Checkpoint {
  const { format, version, ...rest } = Object(JSON.parse(text)) as Record<string, unknown>;
  if (format !== FORMAT) throw new Error('it is some other file');
  if (version !== VERSION)
    throw new Error(
      `it has version ${JSON.stringify(version)}, and this release reads version ${VERSION}`,
    );
  const checkpoint = readFields(rest, FIELDS, 'checkpoint');
  if (checkpoint.logs.some(({ files }) => files.some((file) => file.anchor.length > file.offset)))
    throw new Error('an offset is less than the length of its anchor');
  return checkpoint;
}

/** Undefined if it is missing or empty. Anything else that is no checkpoint is left as it is. */
export async function readCheckpoint(
  path: string,
  limits: CallOptions,
): Promise<Checkpoint | undefined> {
  const file = await readFile(path, limits, MAX_BYTES, { whileWritten: true });
  if (!file?.contents.length) return undefined;
  try {
    return parse(new TextDecoder().decode(file.contents));
  } catch (cause) {
    const message = `${path} can't be used as a checkpoint: ${messageOf(cause)}. To start afresh, remove it`;
    throw new HostStateError('ERR_BAD_CHECKPOINT', message, { path, cause });
  }
}

export function writeCheckpoint(
  path: string,
  checkpoint: Checkpoint,
  limits: CallOptions,
): Promise<void> {
  const text = `${JSON.stringify({ format: FORMAT, version: VERSION, ...checkpoint })}\n`;
  // It holds a few bytes of each log.
  return replaceFile(path, { contents: Buffer.from(text), mode: 0o600 }, limits);
}

import {
  anyPath,
  boolean,
  callFields,
  expected,
  type Field,
  type Fields,
  invalidField,
  listOf,
  milliseconds,
  oneOf,
  readFields,
  text,
  withDefault,
} from '../fields.js';
import type { CallOptions } from '../limits.js';
import { DEFAULT_EVENTS, EVENT_TYPES, type WatchEventType } from './events.js';

/** A glob or a regular expression. */
export type IgnorePattern = string | RegExp;

/** What to watch for, and how. */
export interface WatchOptions {
  /** Watch all directories below each root. True by default. */
  recursive?: boolean | undefined;
  /** Also watch directories that appear later. True by default. */
  autoAdd?: boolean | undefined;
  /** The types to report; `overflow` always is. By default all that change a name or a file. */
  events?: readonly WatchEventType[] | undefined;
  /** Paths to leave out, with all below them. An ignored directory is never entered. */
  ignore?: IgnorePattern | readonly IgnorePattern[] | undefined;
  /** First report what is already there. */
  initial?: boolean | undefined;
  /** Wait for a root that does not exist, where the default is to reject with `ENOENT`. */
  allowMissing?: boolean | undefined;
  /** Gather events for this long, and keep of each type and path only the last. */
  coalesceMs?: number | undefined;
  /** Aborting gives up on arming, or closes the watcher. */
  signal?: AbortSignal | undefined;
  /** How long `watch`, `add` and `sync` wait. 30 seconds by default. */
  timeoutMs?: number | undefined;
}

export interface WatchSettings extends CallOptions {
  recursive: boolean;
  autoAdd: boolean;
  events: WatchEventType[];
  ignore: IgnorePattern[];
  initial: boolean;
  allowMissing: boolean;
  coalesceMs: number;
}

function oneOrMany<T>(item: Field<T>): Field<T[]> {
  return (value, name) => listOf(item)(Array.isArray(value) ? value : [value], name);
}

const pattern: Field<IgnorePattern> = (value, name) => {
  if (value instanceof RegExp) return value;
  if (typeof value !== 'string') throw expected(name, 'a glob or a regular expression', value);
  return text(value, name);
};

const eventTypes: Field<WatchEventType[]> = (value, name) => {
  const types = listOf(oneOf(...EVENT_TYPES))(value, name);
  if (types.length === 0) throw invalidField(name, 'must name at least one type');
  return types;
};

const window: Field<number> = (value, name) => {
  if (milliseconds(value, name) >= 2 ** 31) throw expected(name, 'less than 24 days', value);
  return value as number;
};

const FIELDS: Fields<WatchSettings> = {
  recursive: withDefault(boolean, true),
  autoAdd: withDefault(boolean, true),
  events: withDefault(eventTypes, DEFAULT_EVENTS),
  ignore: withDefault(oneOrMany(pattern), []),
  initial: withDefault(boolean, false),
  allowMissing: withDefault(boolean, false),
  coalesceMs: withDefault(window, 0),
  ...callFields,
};

export function readSettings(options: WatchOptions): WatchSettings {
  return readFields(options, FIELDS);
}

export function readRoots(paths: unknown): string[] {
  return [...new Set(oneOrMany(anyPath)(paths, 'paths'))];
}

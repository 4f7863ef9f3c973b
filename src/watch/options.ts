import {
  anyPath,
  boolean,
  callFields,
  expected,
  type Field,
  type Fields,
  integer,
  invalidField,
  listOf,
  milliseconds,
  oneOf,
  optional,
  readFields,
  text,
  withDefault,
} from '../base/fields.js';
import type { CallOptions, Host } from '../base/limits.js';
import { cleanPath } from '../base/paths.js';
import { DEFAULT_EVENTS, EVENT_TYPES, type WatchEventType } from './events.js';

/** A glob or a regular expression. */
export type IgnorePattern = string | RegExp;

/** Returns true to ignore a path, which is absolute. */
export type IgnoreFunction = (path: string, isDirectory: boolean) => boolean;

/** Which paths below the roots count. */
export interface ScopeOptions {
  /** Paths to leave out, with all below them. An ignored directory is never entered. */
  ignore?: IgnorePattern | IgnoreFunction | readonly (IgnorePattern | IgnoreFunction)[] | undefined;
  /** As `ignore`, but plain paths: absolute, or below a root. */
  ignorePaths?: string | readonly string[] | undefined;
  /** Leave out `.git`, and what git ignores. */
  gitignore?: boolean | undefined;
  /** How many levels of directories to enter below a root. With 0, only its children count. */
  depth?: number | undefined;
  /** Report a symlink as what it leads to. `true` follows those of root and the caller. */
  followSymlinks?: boolean | 'any' | undefined;
}

/** When to scan for what inotify can't see. */
export interface PollOptions {
  /** `auto` scans network and FUSE mounts, and directories past the watch limit. */
  poll?: 'auto' | 'always' | 'never' | undefined;
  /** The pause between two scans. 1000 by default. */
  pollMs?: number | undefined;
}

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
  /** As `ignore`, but plain paths: absolute, or below a root. */
  ignorePaths?: ScopeOptions['ignorePaths'];
  /** Leave out `.git`, and what git ignores. */
  gitignore?: ScopeOptions['gitignore'];
  /** How many levels of directories to enter below a root. */
  depth?: ScopeOptions['depth'];
  /** Report a symlink as what it leads to. */
  followSymlinks?: ScopeOptions['followSymlinks'];
  /** Left out, it is `auto` with `gitignore` or `followSymlinks`; otherwise a remote mount gives a warning. */
  poll?: PollOptions['poll'];
  /** The pause between two scans. 1000 by default. */
  pollMs?: PollOptions['pollMs'];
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
  /** Where the paths are. This process's own by default. */
  host?: Host | undefined;
}

export interface ScopeSettings {
  ignore: (IgnorePattern | IgnoreFunction)[];
  ignorePaths: string[];
  gitignore: boolean;
  depth: number | undefined;
  followSymlinks: boolean | 'any';
}

export interface PollSettings {
  poll: PollOptions['poll'];
  pollMs: number;
}

export interface WatchSettings extends ScopeSettings, PollSettings, CallOptions {
  recursive: boolean;
  autoAdd: boolean;
  events: WatchEventType[];
  initial: boolean;
  allowMissing: boolean;
  coalesceMs: number;
  /** @internal Finding a root triggers no automount. */
  passive?: boolean;
  /** @internal For one whose events are only hints. */
  trustsAnyLink?: boolean;
}

export function oneOrMany<T>(item: Field<T>): Field<T[]> {
  return (value, name) => listOf(item)(Array.isArray(value) ? value : [value], name);
}

const pattern: Field<IgnorePattern | IgnoreFunction> = (value, name) => {
  if (value instanceof RegExp) return value;
  if (typeof value === 'function') return value as IgnoreFunction;
  if (typeof value !== 'string') throw expected(name, 'a glob or a regular expression', value);
  return text(value, name);
};

const eventTypes: Field<WatchEventType[]> = (value, name) => {
  const types = listOf(oneOf(...EVENT_TYPES))(value, name);
  if (types.length === 0) throw invalidField(name, 'must name at least one type');
  return types;
};

export const window: Field<number> = (value, name) => {
  if (milliseconds(value, name) >= 2 ** 31) throw expected(name, 'less than 24 days', value);
  return value as number;
};

const plainPath: Field<string> = (value, name) => {
  const path = text(value, name);
  return path[0] === '/' ? cleanPath(path) : cleanPath(`/${path}`).slice(1);
};

const links: Field<boolean | 'any'> = (value, name) => {
  if (typeof value !== 'boolean' && value !== 'any')
    throw expected(name, "true, false or 'any'", value);
  return value;
};

const interval: Field<number> = (value, name) => {
  if (window(value, name) < 1) throw expected(name, 'at least 1', value);
  return value as number;
};

export const SCOPE_FIELDS: Fields<ScopeSettings> = {
  ignore: withDefault(oneOrMany(pattern), []),
  ignorePaths: withDefault(oneOrMany(plainPath), []),
  gitignore: withDefault(boolean, false),
  depth: optional((value, name) => (value === Infinity ? undefined : integer(0)(value, name))),
  followSymlinks: withDefault(links, false),
};

export const POLL_FIELDS: Fields<PollSettings> = {
  poll: optional(oneOf('auto', 'always', 'never')),
  pollMs: withDefault(interval, 1000),
};

const FIELDS: Fields<Omit<WatchSettings, 'passive' | 'trustsAnyLink'>> = {
  recursive: withDefault(boolean, true),
  autoAdd: withDefault(boolean, true),
  events: withDefault(eventTypes, DEFAULT_EVENTS),
  ...SCOPE_FIELDS,
  ...POLL_FIELDS,
  initial: withDefault(boolean, false),
  allowMissing: withDefault(boolean, false),
  coalesceMs: withDefault(window, 0),
  ...callFields,
};

export function readSettings(options: Omit<WatchOptions, 'ignore'> & ScopeOptions): WatchSettings {
  const settings = readFields(options, FIELDS);
  const unseen = settings.events.find(
    (type) => type !== 'overflow' && !DEFAULT_EVENTS.includes(type),
  );
  if (settings.poll === 'always' && unseen)
    throw invalidField('events', `can't have ${unseen} with poll 'always', since no scan finds it`);
  if (settings.gitignore || settings.followSymlinks) settings.poll ??= 'auto';
  return settings;
}

export function readRoots(paths: unknown, on?: CallOptions): string[] {
  return [...new Set(oneOrMany((path, name) => anyPath(path, name, on))(paths, 'paths'))];
}

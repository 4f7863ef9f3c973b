// The addon reports all that happens in the directories it entered. This leaves of those events
// the ones that replay to the same tree without its ignored paths.
import type picomatch from 'picomatch';
import { messageOf } from '../errors.js';
import { invalidField } from '../fields.js';
import { parentOf } from '../paths.js';
import { requireLazily } from '../require.js';
import type { RawEvent, WatchEvent, WatchEventType } from './events.js';
import type { IgnorePattern } from './options.js';

type Matcher = (path: string, relative: string) => boolean;

/** The root that a directory is under, or null if it is ignored. */
type Standing = string | null;

const MOST_REMEMBERED = 10_000;

function compileGlob(given: string): Matcher {
  if (/^!(?!\()/.test(given)) {
    throw invalidField('ignore', `can't take a pattern back with "!": ${JSON.stringify(given)}`);
  }
  const glob = given.replace(/(?<=.)\/+$/, '');
  try {
    const { source } = requireLazily<typeof picomatch>('picomatch').makeRe(
      glob.includes('/') ? glob : `**/${glob}`,
      { dot: true, debug: true } as picomatch.PicomatchOptions,
    );
    // A name may hold a newline.
    const expression = new RegExp(source, 's');
    if (glob[0] === '/') return (path) => expression.test(path);
    return (_, relative) => expression.test(relative);
  } catch (error) {
    throw invalidField('ignore', `has a bad glob ${JSON.stringify(given)}: ${messageOf(error)}`);
  }
}

function compile(pattern: IgnorePattern): Matcher {
  if (typeof pattern === 'string') return compileGlob(pattern);
  // These two flags make `test` depend on the call before.
  const expression = new RegExp(pattern.source, pattern.flags.replace(/[gy]/g, ''));
  return (path) => expression.test(path);
}

export class IgnoreRules {
  readonly #matchers: Matcher[];
  readonly #wanted: Set<WatchEventType>;
  /** With the number of `add` calls that stand for each. */
  readonly #roots = new Map<string, number>();
  readonly #directories = new Map<string, Standing>();

  constructor(patterns: IgnorePattern[], wanted: WatchEventType[]) {
    this.#matchers = patterns.map(compile);
    this.#wanted = new Set([...wanted, 'overflow']);
  }

  /** A root is never ignored, and relative globs start at the nearest one. */
  countRoots(roots: string[], change: number): void {
    for (const root of roots) {
      const count = (this.#roots.get(root) ?? 0) + change;
      if (count > 0) this.#roots.set(root, count);
      else this.#roots.delete(root);
    }
    this.#directories.clear();
  }

  isIgnored(path: string): boolean {
    return this.#standingBelow(this.#standingOfDirectory(parentOf(path)), path) === null;
  }

  apply(raw: RawEvent[]): WatchEvent[] {
    const events: WatchEvent[] = [];
    const keep = (event: WatchEvent): void => {
      if (this.#wanted.has(event.type)) events.push(event);
    };
    let lastPath = '';
    let isIgnored = false;
    for (const { special, ...event } of raw) {
      const { type, path, isDirectory, from, to } = event;
      if (path !== lastPath) isIgnored = this.isIgnored(path);
      lastPath = path;
      const other = from ?? to;
      const crosses = other !== undefined && this.isIgnored(other) !== isIgnored;
      if (!crosses) {
        if (!isIgnored && type !== 'carried') keep(event as WatchEvent);
      } else if (isIgnored) {
        // What went along into an ignored directory is already gone with it.
        if (type === 'carried' && !this.isIgnored(parentOf(path))) {
          keep({ type: 'delete', path, isDirectory, synthetic: true });
        }
      } else {
        if (type === 'carried') keep({ type: 'create', path, isDirectory, synthetic: true });
        else keep({ type, path, isDirectory });
        if (from !== undefined && !isDirectory && !special) {
          keep({ type: 'close_write', path, isDirectory, synthetic: true });
        }
      }
    }
    return events;
  }

  #standingBelow(parent: Standing, path: string): Standing {
    if (this.#roots.has(path)) return path;
    if (parent === null) return null;
    const relative = path.slice(parent === '/' ? 1 : parent.length + 1);
    return this.#matchers.some((matches) => matches(path, relative)) ? null : parent;
  }

  #standingOfDirectory(directory: string): Standing {
    let standing = this.#directories.get(directory);
    if (standing !== undefined) return standing;
    if (this.#directories.size > MOST_REMEMBERED) this.#directories.clear();
    const unknown: string[] = [];
    for (let path = directory; standing === undefined; path = parentOf(path)) {
      unknown.push(path);
      standing = path === '/' ? null : this.#directories.get(parentOf(path));
    }
    for (const path of unknown.reverse()) {
      standing = this.#standingBelow(standing, path);
      this.#directories.set(path, standing);
    }
    return standing;
  }
}

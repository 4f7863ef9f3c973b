// The addon reports all that happens in the directories it entered. This leaves of those events
// the ones that replay to the same tree without its ignored paths.
import { HostStateError, messageOf } from '../base/errors.js';
import { childOf, parentOf } from '../base/paths.js';
import type { RawEvent, WatchEvent, WatchEventType } from './events.js';
import type { ScopeSettings } from './options.js';
import { compile, type Matcher, type RequiredParts, reaches, requiredParts } from './patterns.js';

type Limits = Pick<ScopeSettings, 'ignorePaths' | 'depth'>;

/** The root that a directory is under, or null if it is ignored. */
type OwningRoot = string | null;

const MOST_REMEMBERED = 10_000;

function below(root: string, path: string): string {
  return path.slice(root === '/' ? 1 : root.length + 1);
}

export class IgnoreRules {
  readonly requiredParts: RequiredParts | undefined;
  readonly #matchers: Matcher[];
  readonly #wanted: Set<WatchEventType>;
  /** With the number of `add` calls that stand for each. */
  readonly #roots = new Map<string, number>();
  readonly #directories = new Map<string, OwningRoot>();
  readonly #depth: number;
  /** Globs that start with a slash, until it is known whether each can match. */
  #absolute: string[];
  /** Hears of a function in `ignore` that threw. */
  onFailure: ((error: HostStateError) => void) | undefined;

  constructor(
    patterns: ScopeSettings['ignore'],
    wanted: WatchEventType[],
    { ignorePaths, depth }: Limits = { ignorePaths: [], depth: undefined },
  ) {
    this.#matchers = patterns.map(compile);
    this.requiredParts = depth === undefined ? requiredParts(patterns, ignorePaths) : undefined;
    this.#wanted = new Set([...wanted, 'overflow']);
    this.#depth = depth ?? Infinity;
    this.#absolute = patterns
      .filter((each) => typeof each === 'string')
      .filter((glob) => glob[0] === '/');
    const paths = new Set(ignorePaths);
    if (paths.size > 0)
      this.#matchers.unshift((path, relative) => paths.has(path) || paths.has(relative));
  }

  /** Undefined where there is nothing to leave out. */
  static of(
    scope: Limits & Pick<ScopeSettings, 'ignore'>,
    wanted: WatchEventType[],
  ): IgnoreRules | undefined {
    const isEmpty =
      scope.ignore.length + scope.ignorePaths.length === 0 && scope.depth === undefined;
    return isEmpty ? undefined : new IgnoreRules(scope.ignore, wanted, scope);
  }

  warnOfUselessPatterns(): void {
    if (this.#absolute.length === 0 || this.#roots.size === 0) return;
    const roots = [...this.#roots.keys()];
    for (const glob of this.#absolute) {
      if (roots.some((root) => reaches(glob, root))) continue;
      process.emitWarning(
        `ignore has ${JSON.stringify(glob)}, which is an absolute path and below no root, so it matches nothing. For ${childOf(roots[0] as string, glob.slice(1))}, write ${JSON.stringify(`.${glob}`)}`,
        { code: 'HOSTSTATE_USELESS_PATTERN' },
      );
    }
    this.#absolute = [];
  }

  /** A function may answer otherwise the next time. */
  forgetAnswers(): void {
    this.#directories.clear();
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

  isIgnored(path: string, isDirectory = true): boolean {
    return this.#rootBelow(this.#rootOfDirectory(parentOf(path)), path, isDirectory) === null;
  }

  /** Whether anything in this directory can be reported. */
  isEntered(path: string): boolean {
    const root = this.#rootBelow(this.#rootOfDirectory(parentOf(path)), path, true);
    return root !== null && (root === path || !this.#isTooDeep(`${below(root, path)}/`));
  }

  apply(raw: RawEvent[]): WatchEvent[] {
    const events: WatchEvent[] = [];
    const keep = (event: WatchEvent): void => {
      if (this.#wanted.has(event.type)) events.push(event);
    };
    let lastPath = '';
    let wasDirectory = false;
    let isIgnored = false;
    for (const { special, ...event } of raw) {
      const { type, path, isDirectory, from, to } = event;
      if (path !== lastPath || isDirectory !== wasDirectory)
        isIgnored = this.isIgnored(path, isDirectory);
      lastPath = path;
      wasDirectory = isDirectory;
      const other = from ?? to;
      const crosses = other !== undefined && this.isIgnored(other, isDirectory) !== isIgnored;
      if (!crosses) {
        if (!isIgnored && type !== 'carried') keep(event as WatchEvent);
      } else {
        this.#crossing(event, isIgnored, special).forEach(keep);
      }
    }
    return events;
  }

  /** What stands for half a move, or for a carried path, of which one end is ignored. */
  #crossing(
    { type, path, isDirectory, from }: RawEvent,
    isIgnored: boolean,
    special?: true,
  ): WatchEvent[] {
    const synthetic = (made: WatchEventType): WatchEvent => ({
      type: made,
      path,
      isDirectory,
      synthetic: true,
    });
    // What went along into an ignored directory is already gone with it.
    if (isIgnored)
      return type === 'carried' && !this.isIgnored(parentOf(path), true)
        ? [synthetic('delete')]
        : [];
    const first = type === 'carried' ? synthetic('create') : { type, path, isDirectory };
    return from !== undefined && !isDirectory && !special
      ? [first, synthetic('close_write')]
      : [first];
  }

  #isTooDeep(relative: string): boolean {
    return this.#depth !== Infinity && relative.split('/').length - 1 > this.#depth;
  }

  #rootBelow(parent: OwningRoot, path: string, isDirectory: boolean): OwningRoot {
    if (this.#roots.has(path)) return path;
    if (parent === null) return null;
    const relative = below(parent, path);
    if (this.#isTooDeep(relative)) return null;
    try {
      return this.#matchers.some((matches) => matches(path, relative, isDirectory)) ? null : parent;
    } catch (cause) {
      const message = `ignore threw for ${path}, which is therefore not ignored: ${messageOf(cause)}`;
      this.onFailure?.(
        new HostStateError('ERR_INVALID_ARGUMENT', message, { field: 'ignore', path, cause }),
      );
      return parent;
    }
  }

  #rootOfDirectory(directory: string): OwningRoot {
    let root = this.#directories.get(directory);
    if (root !== undefined) return root;
    if (this.#directories.size > MOST_REMEMBERED) this.#directories.clear();
    const unknown: string[] = [];
    for (let path = directory; root === undefined; path = parentOf(path)) {
      unknown.push(path);
      root = path === '/' ? null : this.#directories.get(parentOf(path));
    }
    for (const path of unknown.reverse()) {
      root = this.#rootBelow(root, path, true);
      this.#directories.set(path, root);
    }
    return root;
  }
}

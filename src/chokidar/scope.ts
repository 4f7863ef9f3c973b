// Which paths a watcher reports, and how it spells them.
import { isAbsolute, join, normalize, relative, resolve } from 'node:path';
import picomatch from 'picomatch';
import { isWithin, nearest, parentOf } from '../base/paths.js';
import type { FSWInstanceOptions, Matcher, MatchFunction } from './options.js';
import { statOf } from './stats.js';

const EDITOR_FILES = /\.[^/]*\.sw[px]$|~$|\.subl[^/]*\.tmp$/;

/** One of the paths that were given to `watch` or `add`. */
export interface Target {
  /** Absolute. For a glob, the directory before its first wildcard. */
  root: string;
  /** The same as it was given. */
  spelled: string;
  /** Where not all below the root counts: what does, and how many levels down that can be. */
  filter?: { matches(path: string): boolean; depth: number };
}

function globMatcher(glob: string, dot: boolean): (path: string) => boolean {
  const matches = picomatch(glob, { dot, nonegate: true });
  return (path) => path === glob || (path !== '' && matches(path));
}

export class Scope {
  readonly #options: FSWInstanceOptions;
  /** By the absolute form of what was given. */
  readonly #targets = new Map<string, Target>();
  readonly #byRoot = new Map<string, Target[]>();
  readonly #unwatched = new Map<string, (path: string) => boolean>();
  readonly #ignored: ((spelled: string, path: string) => boolean)[];

  constructor(options: FSWInstanceOptions) {
    this.#options = options;
    this.#ignored = options.ignored.filter(Boolean).map((rule) => this.#compile(rule));
  }

  get targets(): Iterable<Target> {
    return this.#targets.values();
  }

  /** Gives the target, unless it is there already or there is nothing to watch for it. */
  add(given: string): Target | undefined {
    if (given[0] === '!' && given[1] !== '(' && this.#isGlobbing(given)) {
      this.#ignored.push(this.#compile(given.slice(1)));
      return undefined;
    }
    const key = this.#absolute(given);
    this.#unwatched.delete(key);
    if (this.#targets.has(key) || this.#matchesIgnored(this.#spell(given), key)) return undefined;
    const target = this.#targetOf(given, key);
    this.#targets.set(key, target);
    this.#byRoot.set(target.root, [...(this.#byRoot.get(target.root) ?? []), target]);
    return target;
  }

  /** Gives the root that is no longer needed, if there is one. */
  remove(given: string): string | undefined {
    const key = this.#absolute(given);
    const target = this.#targets.get(key);
    this.#targets.delete(key);
    const rest = this.#byRoot.get(target?.root ?? '')?.filter((each) => each !== target) ?? [];
    if (target && rest.length > 0) this.#byRoot.set(target.root, rest);
    else if (target) this.#byRoot.delete(target.root);
    // A glob that was watched just ends. Anything else is left out of the other targets too.
    if (!this.#isGlob(given)) this.#unwatched.set(key, (path) => isWithin(path, key));
    else if (!target) this.#unwatched.set(key, globMatcher(key, true));
    return target && rest.length === 0 ? target.root : undefined;
  }

  /** Whether the watcher need not look at this path, nor below it. */
  isPruned(path: string, isDirectory: boolean): boolean {
    const target = this.#find(
      path,
      (each) => this.#covers(each, path) || (isDirectory && this.#leadsOn(each, path)),
    );
    return !target || this.#matchesIgnored(this.#spellBelow(target, path), path);
  }

  /** The path as events have it, or undefined if it is not reported. */
  shown(path: string): string | undefined {
    const target = this.#find(path, (each) => this.#covers(each, path));
    if (!target) return undefined;
    for (const [key, matches] of this.#unwatched) {
      if (matches(path) && !(isWithin(target.root, key) && !target.filter)) return undefined;
    }
    return this.#options.cwd ? relative(this.#options.cwd, path) : this.#spellBelow(target, path);
  }

  /** Whether one of `targets` reports this path. */
  isCoveredBy(targets: Set<Target>, path: string): boolean {
    return this.#find(path, (each) => targets.has(each) && this.#covers(each, path)) !== undefined;
  }

  #find(path: string, test: (target: Target) => boolean): Target | undefined {
    return nearest(path, (root) => this.#byRoot.get(root)?.find(test));
  }

  #covers({ filter }: Target, path: string): boolean {
    return !filter || filter.matches(path);
  }

  #leadsOn({ root, filter }: Target, path: string): boolean {
    return relative(root, path).split('/').length < (filter?.depth ?? Infinity);
  }

  #targetOf(given: string, key: string): Target {
    if (this.#isGlob(given)) {
      const { base, glob } = picomatch.scan(normalize(given), { unescape: true });
      const root = this.#absolute(base);
      const matchesBelow = globMatcher(glob, false);
      const matches = (path: string): boolean => matchesBelow(relative(root, path));
      const depth = glob.includes('**') ? Infinity : glob.split('/').length;
      return { root, spelled: this.#spell(base), filter: { matches, depth } };
    }
    if (this.#options.followSymlinks || !statOf(key, false)?.isSymbolicLink())
      return { root: key, spelled: this.#spell(given) };
    // A root is always followed, so a link that must not be is watched as a name in its directory.
    const filter = { matches: (path: string): boolean => path === key, depth: 1 };
    return { root: parentOf(key), spelled: join(this.#spell(given), '..'), filter };
  }

  /** Version 3 has globs and later ones do not, so a path that exists is taken as it is. */
  #isGlobbing(given: string): boolean {
    return !this.#options.disableGlobbing && !statOf(this.#absolute(given), false);
  }

  #isGlob(given: string): boolean {
    if (!/[*?[{]|[+@!]\(/.test(given) || !this.#isGlobbing(given)) return false;
    const key = this.#absolute(given);
    const existing = nearest(key, (path) => (statOf(path, false) ? path : undefined)) ?? '/';
    return picomatch.scan(key.slice(existing.length)).isGlob && !/[*?[{]/.test(existing);
  }

  #absolute(given: string): string {
    return resolve(this.#options.cwd ?? '', given);
  }

  /** As `ignored` sees it. */
  #spell(given: string): string {
    return isAbsolute(given) ? normalize(given) : join(this.#options.cwd ?? '', given);
  }

  #spellBelow({ root, spelled }: Target, path: string): string {
    return spelled === root
      ? path
      : join(spelled, `.${root === '/' ? path : path.slice(root.length)}`);
  }

  #matchesIgnored(spelled: string, path: string): boolean {
    if (this.#options.atomic && EDITOR_FILES.test(path)) return true;
    return this.#ignored.some((matches) => matches(spelled, path));
  }

  #compile(rule: Matcher): (spelled: string, path: string) => boolean {
    if (typeof rule === 'function') return (spelled, path) => this.#ask(rule, spelled, path);
    if (rule instanceof RegExp) return (spelled) => spelled.search(rule) >= 0;
    const whole = this.#absolute(typeof rule === 'string' ? rule : rule.path);
    if (typeof rule !== 'string')
      return (_, path) => (rule.recursive ? isWithin(path, whole) : path === whole);
    if (rule === '' || !picomatch.scan(rule).isGlob) return (_, path) => isWithin(path, whole);
    const matches = globMatcher(this.#spell(rule), true);
    // `**` matches no `..`.
    const isAnywhere = rule.startsWith('**') || isAbsolute(rule);
    return (spelled, path) =>
      path === whole ||
      matches(spelled) ||
      (isAnywhere && /^\.\.\//.test(spelled) && matches(path));
  }

  #ask(rule: MatchFunction, spelled: string, path: string): boolean {
    if (rule(spelled)) return true;
    const stats = rule.length === 1 ? undefined : statOf(path, this.#options.followSymlinks);
    return stats !== undefined && Boolean(rule(spelled, stats));
  }
}

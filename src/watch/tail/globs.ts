// The paths and globs that `tail` was given. As in a shell, a wildcard matches no leading dot.
import type picomatch from 'picomatch';
import { messageOf } from '../../base/errors.js';
import { anyPath, invalidField, text } from '../../base/fields.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin, parentOf } from '../../base/paths.js';
import { requireLazily } from '../../base/require.js';
import { oneOrMany } from '../options.js';
import { isArchive } from './archives.js';
import { rotatedFrom } from './names.js';

const WILDCARD = /[*?[{]|[+@!]\(/;
/** `!(a|b)` is a wildcard. */
const EXCLUSION = /^!(?!\()/;

/** Tests one name. `**` stands for any number of directories. */
type Part = ((name: string) => boolean) | '**';

function compilePart(part: string, dot: boolean): Part {
  if (part === '**') return part;
  if (!WILDCARD.test(part)) return (name) => name === part;
  // Parentheses that offer no choice are part of a name, as in "old (1)".
  const escaped = part.replace(/(?<![\\?*+@!])\(([^()|\\]*)\)/g, '\\($1\\)');
  const options = { nonegate: true, debug: true, dot } as picomatch.PicomatchOptions;
  const { source } = requireLazily<typeof picomatch>('picomatch').makeRe(escaped, options);
  const expression = new RegExp(source, 's');
  return (name) => name === part || expression.test(name);
}

function matches(glob: Glob, names: string[], isPrefix: boolean, p = 0, n = 0): boolean {
  const [part, name] = [glob.parts[p], names[n]];
  if (name === undefined) return isPrefix === (part !== undefined);
  if (part === undefined) return false;
  if (part !== '**') return part(name) && matches(glob, names, isPrefix, p + 1, n + 1);
  if (matches(glob, names, isPrefix, p + 1, n)) return true;
  return (glob.dot || name[0] !== '.') && matches(glob, names, isPrefix, p, n + 1);
}

function test(glob: Glob, path: string, isPrefix: boolean): boolean {
  const { base } = glob;
  return (
    path !== base &&
    isWithin(path, base) &&
    matches(glob, path.slice(base === '/' ? 1 : base.length + 1).split('/'), isPrefix)
  );
}

interface Glob {
  /** The directory before the first wildcard. */
  base: string;
  parts: Part[];
  /** Whether a wildcard matches a leading dot. */
  dot: boolean;
}

function compileGlob(path: string, dot = false): Glob {
  if (/\{[^}]*\/[^{]*\}/.test(path))
    throw invalidField('paths', `can't have a slash inside braces; give each path of ${path}`);
  const names = path.replace(/\/\*\*$/, '/**/*').split('/');
  const first = names.findIndex((name) => WILDCARD.test(name));
  try {
    return {
      base: names.slice(0, first).join('/') || '/',
      parts: names.slice(first).map((name) => compilePart(name, dot)),
      dot,
    };
  } catch (error) {
    throw invalidField('paths', `has a bad glob ${JSON.stringify(path)}: ${messageOf(error)}`);
  }
}

/** A name is excluded in every directory, and a path with all that is below it. */
function compileExclusion(pattern: string, on: CallOptions): Glob[] {
  if (!text(pattern, 'paths').includes('/')) return [compileGlob(`/**/${pattern}`, true)];
  const path = anyPath(pattern.startsWith('**/') ? `/${pattern}` : pattern, 'paths', on);
  return [compileGlob(path, true), compileGlob(`${path}/**`, true)];
}

export class Globs {
  /** The paths that have no wildcard. */
  readonly plain: ReadonlySet<string>;
  /** The directories that hold all that can match. */
  readonly roots: ReadonlySet<string>;
  readonly #globs: Glob[];
  readonly #exclusions: Glob[];

  constructor(given: unknown, on: CallOptions) {
    const all = oneOrMany(text)(given, 'paths');
    this.#exclusions = all
      .filter((path) => EXCLUSION.test(path))
      .flatMap((path) => compileExclusion(path.slice(1), on));
    const paths = all
      .filter((path) => !EXCLUSION.test(path))
      .map((path) => anyPath(path, 'paths', on))
      .filter((path) => WILDCARD.test(path) || !this.#isExcluded(path));
    const archive = paths.find(isArchive);
    if (archive) throw invalidField('paths', `has ${archive}, but only gzip can be decompressed`);
    if (paths.length === 0) throw invalidField('paths', 'must name at least one file');
    this.plain = new Set(paths.filter((path) => !WILDCARD.test(path)));
    this.#globs = paths.filter((path) => !this.plain.has(path)).map((path) => compileGlob(path));
    this.roots = new Set([
      ...[...this.plain].map(parentOf),
      ...this.#globs.map(({ base }) => base),
    ]);
  }

  matches(path: string): boolean {
    if (this.plain.has(path)) return true;
    return this.#test(path, false) && !isArchive(path) && !this.#isExcluded(path);
  }

  /** Whether something below `path` could match. */
  leadsToMatch(path: string): boolean {
    return this.roots.has(path) || this.#test(path, true);
  }

  #test(path: string, isPrefix: boolean): boolean {
    return this.#globs.some((glob) => test(glob, path, isPrefix));
  }

  /** The rotated files of an excluded log are excluded too. */
  #isExcluded(path: string): boolean {
    return this.#exclusions.some(
      (glob) => test(glob, path, false) || test(glob, rotatedFrom(path)?.log ?? path, false),
    );
  }
}

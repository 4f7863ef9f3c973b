// The paths and globs that `tail` was given. As in a shell, a wildcard matches no leading dot.
import type picomatch from 'picomatch';
import { messageOf } from '../../base/errors.js';
import { invalidField } from '../../base/fields.js';
import { isWithin, parentOf } from '../../base/paths.js';
import { requireLazily } from '../../base/require.js';

const WILDCARD = /[*?[{]|[+@!]\(/;

/** Tests one name. `**` stands for any number of directories. */
type Part = ((name: string) => boolean) | '**';

function compilePart(part: string): Part {
  if (part === '**') return part;
  if (!WILDCARD.test(part)) return (name) => name === part;
  // Parentheses that offer no choice are part of a name, as in "old (1)".
  const escaped = part.replace(/(?<![\\?*+@!])\(([^()|\\]*)\)/g, '\\($1\\)');
  const options = { nonegate: true, debug: true } as picomatch.PicomatchOptions;
  const { source } = requireLazily<typeof picomatch>('picomatch').makeRe(escaped, options);
  const expression = new RegExp(source, 's');
  return (name) => name === part || expression.test(name);
}

function matches(parts: Part[], names: string[], isPrefix: boolean, p = 0, n = 0): boolean {
  const [part, name] = [parts[p], names[n]];
  if (name === undefined) return isPrefix === (part !== undefined);
  if (part === undefined) return false;
  if (part !== '**') return part(name) && matches(parts, names, isPrefix, p + 1, n + 1);
  if (matches(parts, names, isPrefix, p + 1, n)) return true;
  return name[0] !== '.' && matches(parts, names, isPrefix, p, n + 1);
}

interface Glob {
  /** The directory before the first wildcard. */
  base: string;
  parts: Part[];
}

function compileGlob(path: string): Glob {
  if (/\{[^}]*\/[^{]*\}/.test(path))
    throw invalidField('paths', `can't have a slash inside braces; give each path of ${path}`);
  const names = path.replace(/\/\*\*$/, '/**/*').split('/');
  const first = names.findIndex((name) => WILDCARD.test(name));
  try {
    return {
      base: names.slice(0, first).join('/') || '/',
      parts: names.slice(first).map(compilePart),
    };
  } catch (error) {
    throw invalidField('paths', `has a bad glob ${JSON.stringify(path)}: ${messageOf(error)}`);
  }
}

export class Globs {
  /** The paths that have no wildcard. */
  readonly plain: ReadonlySet<string>;
  /** The directories that hold all that can match. */
  readonly roots: ReadonlySet<string>;
  readonly #globs: Glob[];

  constructor(paths: string[]) {
    if (paths.length === 0) throw invalidField('paths', 'must name at least one file');
    this.plain = new Set(paths.filter((path) => !WILDCARD.test(path)));
    this.#globs = paths.filter((path) => !this.plain.has(path)).map(compileGlob);
    this.roots = new Set([
      ...[...this.plain].map(parentOf),
      ...this.#globs.map(({ base }) => base),
    ]);
  }

  matches(path: string): boolean {
    return this.plain.has(path) || this.#test(path, false);
  }

  /** Whether something below `path` could match. */
  leadsToMatch(path: string): boolean {
    return this.roots.has(path) || this.#test(path, true);
  }

  #test(path: string, isPrefix: boolean): boolean {
    return this.#globs.some(
      ({ base, parts }) =>
        path !== base &&
        isWithin(path, base) &&
        matches(parts, path.slice(base === '/' ? 1 : base.length + 1).split('/'), isPrefix),
    );
  }
}

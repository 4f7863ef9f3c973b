// What one entry of `ignore` matches.
import type picomatch from 'picomatch';
import { messageOf } from '../base/errors.js';
import { invalidField } from '../base/fields.js';
import { isWithin, nameOf } from '../base/paths.js';
import { provide, requireLazily } from '../base/require.js';
import type { IgnoreFunction, IgnorePattern } from './options.js';

/** `relative` is the path below the nearest root. */
export type Matcher = (path: string, relative: string, isDirectory: boolean) => boolean;

/** A bundle needs this before it can compile a glob. */
export async function provideGlobs(): Promise<void> {
  provide('picomatch', (await import('picomatch')).default);
}

function toExpression(glob: string): RegExp {
  const { source } = requireLazily<typeof picomatch>('picomatch').makeRe(
    glob.includes('/') ? glob : `**/${glob}`,
    {
      dot: true,
      debug: true,
    } as picomatch.PicomatchOptions,
  );
  // A name may hold a newline.
  return new RegExp(source, 's');
}

function compileGlob(given: string): Matcher {
  if (/^!(?!\()/.test(given)) {
    throw invalidField('ignore', `can't take a pattern back with "!": ${JSON.stringify(given)}`);
  }
  const glob = given.replace(/(?<=.)\/+$/, '');
  // Parentheses that offer no choice are part of a name, as in "old (1)".
  const escaped = glob.replace(/(?<![\\?*+@!])\(([^()|\\]*)\)/g, '\\($1\\)');
  let expressions: RegExp[];
  try {
    expressions = [...new Set([glob, escaped])].map(toExpression);
  } catch (error) {
    throw invalidField('ignore', `has a bad glob ${JSON.stringify(given)}: ${messageOf(error)}`);
  }
  const isName = !glob.includes('/');
  return (path, relative, isDirectory) => {
    if (glob !== given && !isDirectory) return false;
    const text = glob[0] === '/' ? path : relative;
    return (isName ? nameOf(path) : text) === glob || expressions.some((each) => each.test(text));
  };
}

export function compile(pattern: IgnorePattern | IgnoreFunction): Matcher {
  if (typeof pattern === 'string') return compileGlob(pattern);
  if (pattern.constructor?.name === 'AsyncFunction')
    throw invalidField('ignore', "can't have an async function; it must answer at once");
  if (typeof pattern === 'function') return (path, _, isDirectory) => pattern(path, isDirectory);
  // These two flags make `test` depend on the call before.
  const expression = new RegExp(pattern.source, pattern.flags.replace(/[gy]/g, ''));
  return (path) => expression.test(path);
}

/** Texts of which an ignored path must have one, so that the addon need ask about no other. */
export interface RequiredParts {
  nameParts: string[];
  pathParts: string[];
}

const MOST_PARTS = 128;

function expandBraces(glob: string): string[] {
  let globs = [glob];
  for (;;) {
    const next = globs.flatMap((each) => {
      const [, before, choices, after] = /^([^{}]*)\{([^{}]*,[^{}]*)\}(.*)$/s.exec(each) ?? [];
      if (choices === undefined || choices.includes('..')) return each;
      return choices.split(',').map((choice) => `${before}${choice}${after}`);
    });
    if (next.length === globs.length || next.length > MOST_PARTS) return globs;
    globs = next;
  }
}

function longestPlainText(names: string[]): string {
  return names
    .filter((name) => name !== '.' && name !== '..')
    .flatMap((name) => name.split(/[*?+@]/))
    .reduce((longest, text) => (text.length > longest.length ? text : longest), '');
}

/** Undefined if any path may match, for all that can be told from the patterns' text. */
export function requiredParts(
  patterns: (IgnorePattern | IgnoreFunction)[],
  paths: string[],
): RequiredParts | undefined {
  const nameParts = paths.map(nameOf);
  const pathParts: string[] = [];
  for (const pattern of patterns) {
    if (typeof pattern !== 'string') return undefined;
    const glob = pattern.replace(/(?<=.)\/+$/, '');
    const choices = expandBraces(glob);
    // A glob also matches its own text.
    if (choices.length > 1) nameParts.push(nameOf(glob));
    for (const choice of choices) {
      const simple = choice.replace(/\[(\w(-\w)?)+\]/g, '?');
      if (/[{}()[\]\\"|!]|\*{3}/.test(simple)) return undefined;
      const names = simple.split('/');
      // Two stars may match a slash.
      const inName = nameOf(simple).includes('**') ? '' : longestPlainText(names.slice(-1));
      if (inName) nameParts.push(inName);
      else pathParts.push(longestPlainText(names));
    }
  }
  return nameParts.length + pathParts.length > MOST_PARTS ? undefined : { nameParts, pathParts };
}

/** Whether a glob that starts with a slash could match anything below `root`. */
export function reaches(glob: string, root: string): boolean {
  const plain = glob.replace(/\/[^/]*[*?[{(\\].*$|\/+$/s, '') || '/';
  return isWithin(plain, root) || (isWithin(root, plain) && /[*?[{(\\]/.test(glob));
}

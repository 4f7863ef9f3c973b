// From the name in an `include` or a top file to SLS files.
import { globMatcher, isGlob } from '../patterns.js';
import { invalid, publicOrigin, quote } from '../problems.js';
import type { TreeFile } from '../tree.js';
import type { Reference } from './top.js';

export const MAX_INCLUDE_DEPTH = 100;

/** One leading dot is the directory of `from`, and each further one goes up. */
export function absoluteName({ name, origin }: Reference, from: TreeFile): string {
  const dots = /^\.*/.exec(name)?.[0].length ?? 0;
  if (dots === 0) return name;
  const parts = from.name.split('/');
  if (dots > parts.length)
    throw invalid(origin, `${quote(name)} lies outside the root; name the root with --root`);
  return [...parts.slice(0, -dots), name.slice(dots)].filter(Boolean).join('.');
}

export function findIncluded(reference: Reference, from: TreeFile): TreeFile[] {
  const { tree } = from;
  const name = absoluteName(reference, from);
  const all = (): string[] =>
    tree
      .list()
      .filter((file) => file.endsWith('.sls'))
      .map((file) => file.replace(/(\/init)?\.sls$/, '').replaceAll('/', '.'));
  const names = isGlob(name) ? all().filter(globMatcher(name)) : [];
  return (names.length > 0 ? names : [name]).map((one) => {
    const found = tree.findSls(one);
    if ('missing' in found) throw invalid(publicOrigin(reference.origin), found.missing);
    return found;
  });
}

export function tooDeep({ origin }: Reference): Error {
  return invalid(origin, `includes nest deeper than the limit of ${MAX_INCLUDE_DEPTH}`);
}

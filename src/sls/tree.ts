// The directories that state files, templates and `salt://` sources may come from.
import fs from 'node:fs';
import paths from 'node:path';
import { childOf, isWithin } from '../base/paths.js';
import { quote } from './problems.js';
import type { Sources } from './sources.js';
import { unreadable } from './text.js';

/** A file, and the tree in which the names that it uses are looked up. */
export interface TreeFile {
  tree: Tree;
  /** Relative to its root. */
  name: string;
  /** As messages call it. */
  file: string;
  /** Absolute and without symlinks. */
  path: string;
}

/** Why a name leads to no file. */
export interface NotFound {
  missing: string;
}

export function typeAt(path: string): 'file' | 'directory' | 'other' | undefined {
  try {
    const status = fs.statSync(path, { throwIfNoEntry: false });
    return status && (status.isFile() ? 'file' : status.isDirectory() ? 'directory' : 'other');
  } catch (cause) {
    const { code = '' } = cause as NodeJS.ErrnoException;
    if (['ENOTDIR', 'ENAMETOOLONG', 'ERR_INVALID_ARG_VALUE'].includes(code)) return undefined;
    throw unreadable(path, cause);
  }
}

function realPathOf(path: string): string {
  try {
    return fs.realpathSync.native(path);
  } catch (cause) {
    throw unreadable(path, cause);
  }
}

/** The path without symlinks. A pipe, such as /dev/stdin, has none. */
export function pathToRead(file: string): string {
  return typeAt(file) === 'other' ? paths.resolve(file) : realPathOf(file);
}

/** `a/b/init.sls` and `a/b.sls` are both `a.b`. */
export function slsNameOf({ name }: TreeFile): string {
  return name.replace(/(\/init)?\.\w+$/, '').replaceAll('/', '.');
}

export class Tree {
  readonly #roots: { given: string; real: string }[];
  readonly #sources: Sources;
  readonly #advice: string;

  /** The first root that has a file wins. */
  constructor(roots: string[], sources: Sources, advice = '') {
    this.#roots = roots.map((given) => ({ given, real: realPathOf(given) }));
    this.#sources = sources;
    this.#advice = advice;
  }

  /** A file that the user named. It may lie anywhere, and be a pipe. */
  open(file: string): TreeFile {
    const path = pathToRead(file);
    const placed = childOf(realPathOf(paths.dirname(file)), paths.basename(file));
    const root = this.#roots.find(({ real }) => isWithin(placed, real))?.real;
    return { tree: this, name: paths.relative(root ?? paths.dirname(placed), placed), file, path };
  }

  /** `name` is relative to a root. Nothing outside the roots is found, not even by a symlink. */
  find(name: string): TreeFile | NotFound {
    const clean = paths.normalize(name.replace(/^\/+/, ''));
    const where = this.#roots.map(({ given }) => given).join(' or ');
    if (isWithin(clean, '..'))
      return { missing: `${quote(name)} lies outside the root ${where}${this.#advice}` };
    for (const { given } of this.#roots) {
      const file = paths.join(given, clean);
      if (typeAt(file) !== 'file') continue;
      const path = realPathOf(file);
      if (this.#roots.some(({ real }) => isWithin(path, real)))
        return { tree: this, name: clean, file, path };
      return {
        missing: `${quote(name)} is a symlink out of the root ${where}; add its place with another --root`,
      };
    }
    return { missing: `there is no ${quote(name)} in the root ${where}${this.#advice}` };
  }

  /** `a.b` is `a/b.sls` or `a/b/init.sls`. */
  findSls(dotted: string): TreeFile | NotFound {
    const base = dotted.replaceAll('.', '/');
    const single = this.find(`${base}.sls`);
    if (!('missing' in single) || !single.missing.startsWith('there is no')) return single;
    const init = this.find(`${base}/init.sls`);
    if (!('missing' in init)) return init;
    return {
      missing: init.missing.replace('there is no', () => `there is no ${quote(`${base}.sls`)} or`),
    };
  }

  /** The name of every file, sorted. */
  list(): string[] {
    const below = (root: string, name: string): string[] => {
      const directory = paths.join(root, name);
      this.#sources.searched.add(directory);
      return fs.readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
        const child = paths.join(name, entry.name);
        if (entry.name === '.git' || entry.name === 'node_modules') return [];
        return entry.isDirectory() ? below(root, child) : [child];
      });
    };
    return [...new Set(this.#roots.flatMap(({ real }) => below(real, '')))].sort();
  }

  read({ file, path }: TreeFile): Buffer {
    return this.#sources.read(path, file);
  }
}

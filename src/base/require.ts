// Lazy loading. Node remembers a failed import() for good, and takes a package.json that it could
// not open for an absent one, so a moment with no free fd would break the process for life.
import { closeSync, openSync } from 'node:fs';
import { throwIfShortage } from './errors.js';
import { ownFile, packageRoot, requireFrom } from './location.js';

const loaded = new Map<string, unknown>();

/** Throws EMFILE or ENFILE now, ahead of a call in which Node would abort or cache the failure. */
export function checkFreeFds(count: number): void {
  const fds: number[] = [];
  try {
    while (fds.length < count) fds.push(openSync('/', 'r'));
  } catch (error) {
    throwIfShortage(error);
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}

/** Loads a dependency or file on first use. A load that failed is tried afresh by the next call. */
export function requireLazily<T>(id: string): T {
  if (!loaded.has(id)) {
    checkFreeFds(1);
    loaded.set(id, requireFrom(ownFile())(id));
  }
  return loaded.get(id) as T;
}

export function isBundled(): boolean {
  return packageRoot() === undefined;
}

/** A bundle holds only what an import() names. There, this must come before `requireLazily`. */
export function provide(id: string, module: unknown): void {
  loaded.set(id, module);
}

/**
 * What each `import('literal')` of src/ becomes in lib/chunks, by scripts/lower-imports.js. So the source
 * says plain `import()`, and no failure of one is lasting. `load` is that import, for bundlers.
 */
export async function importLazily(id: string, load: () => Promise<unknown>): Promise<unknown> {
  if (isBundled()) return load();
  try {
    return requireLazily(id);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).syscall) throw error;
    // require() refuses an ES module before Node 22.12, and one that is being imported just now.
    loaded.set(id, await load());
    return loaded.get(id);
  }
}

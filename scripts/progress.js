// Shows on a terminal how far a build by node-gyp has come, since make is told to be silent.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { importSource } from './import-source.js';

function count(folder, ending) {
  try {
    return readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(ending)).length;
  } catch {
    // It is not there yet, or make has just renamed something in it.
    return 0;
  }
}

/** Waits for `building`, which compiles `cwd`/native into `cwd`/build. */
export async function showingProgress(name, cwd, building) {
  const total = count(join(cwd, 'native'), '.cc');
  const describe = () => `${name}: ${count(join(cwd, 'build'), '.o')}/${total} files compiled`;
  const shown = importSource('cli/progress.ts').then(({ withProgress }) =>
    withProgress(describe, () => building),
  );
  await Promise.all([building, shown]);
}

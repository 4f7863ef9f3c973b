const DIRECTORY = '/run/hoststate-code';

/**
 * Has Node, from 22.8 on, keep the code that it compiles for the next run. Root runs that code, and it
 * includes the state modules with their secrets, so nobody else may write or read it.
 */
export function useCodeCache(): void {
  const { enableCompileCache } = process.getBuiltinModule('node:module') as {
    enableCompileCache?(directory: string): unknown;
  };
  if (!enableCompileCache || process.geteuid?.() !== 0) return;
  const { lstatSync, mkdirSync } = process.getBuiltinModule('node:fs');
  const isRootsAlone = (path: string, forbidden: number): boolean => {
    const status = lstatSync(path);
    return status.isDirectory() && status.uid === 0 && (status.mode & forbidden) === 0;
  };
  try {
    if (!isRootsAlone('/run', 0o022)) return;
    mkdirSync(DIRECTORY, { mode: 0o700, recursive: true });
    if (isRootsAlone(DIRECTORY, 0o077)) enableCompileCache(DIRECTORY);
  } catch {
    // As with a read-only /run. The run is only slower.
  }
}

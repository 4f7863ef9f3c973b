// Where this code runs from: its own package, or a user's bundle.
import { fileURLToPath } from 'node:url';

declare const __webpack_require__: unknown;

let file: string | undefined;

/** Not by an import, which bundlers would follow and rewrite. */
export function requireFrom(path: string): NodeJS.Require {
  return process.getBuiltinModule('node:module').createRequire(path);
}

function mainScript(): string {
  return requireFrom(process.execPath).resolve(process.argv[1] ?? process.execPath);
}

// Bundlers may write in the URL that a file had on the machine that built the bundle.
function findOwnFile(): string {
  if (typeof __webpack_require__ === 'function') return mainScript();
  const read = (): string | undefined => import.meta.url;
  const url = read();
  // esbuild's CommonJS has no import.meta.
  if (!url) return __filename;
  // Bun's has the URL as text.
  return `${read}`.includes('file://') ? mainScript() : fileURLToPath(url);
}

export function ownFile(): string {
  file ??= findOwnFile();
  return file;
}

/** Undefined in a bundle. */
export function packageRoot(): string | undefined {
  return /^(.*)\/(?:lib\/chunks\/core\.js|src\/base\/location\.ts)$/s.exec(ownFile())?.[1];
}

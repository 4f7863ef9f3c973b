// /proc and /sys. These wait for no disk or server, so they are read on the calling thread.
import { pathFromBytes } from '../bytes.js';

/** The text of a file, or undefined if it is not there or not ours to read. */
export function readKernelFile(path: string): string | undefined {
  try {
    return pathFromBytes(process.getBuiltinModule('node:fs').readFileSync(path));
  } catch {
    return undefined;
  }
}

/** The names in a directory; none if it is not there. */
export function listKernelDirectory(path: string): string[] {
  try {
    return process.getBuiltinModule('node:fs').readdirSync(path);
  } catch {
    return [];
  }
}

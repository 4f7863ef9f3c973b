// /proc and /sys. These wait for no disk or server, so they are read on the calling thread.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { pathFromBytes } from '../base/bytes.js';
import { throwIfUnknown } from '../base/errors.js';

/** The text of a file, or undefined if it is not there or not ours to read. */
export function readKernelFile(path: string): string | undefined {
  try {
    return pathFromBytes(readFileSync(path));
  } catch (error) {
    throwIfUnknown(error);
    return undefined;
  }
}

/** As `existsSync`, but a refusal by the runtime's permissions names the grant. */
export function exists(path: string): boolean {
  try {
    return existsSync(path);
  } catch (error) {
    throwIfUnknown(error);
    return false;
  }
}

/** The names in a directory; none if it is not there. */
export function listKernelDirectory(path: string): string[] {
  try {
    return readdirSync(path);
  } catch (error) {
    throwIfUnknown(error);
    return [];
  }
}

import { hasCode } from '../errors.js';
import { anyPath, readDeadline } from '../fields.js';
import { STALE_CODES } from '../fs/at-path.js';
import { inspect, type Usage } from '../fs/entries.js';
import type { CallOptions } from '../limits.js';

/** What `probe` found. */
export interface Probe {
  state: 'ok' | 'missing' | 'stale' | 'unresponsive' | 'denied';
  /** The errno name, or `ERR_TIMEOUT`, unless it is `ok`. */
  code?: string;
  /** The mount point at fault, if it is stale or unresponsive. */
  mount?: string;
  /** Of the filesystem, if it is `ok`. */
  usage?: Usage;
}

const STATE_OF_CODES: readonly [Probe['state'], string[]][] = [
  ['missing', ['ENOTDIR']],
  ['stale', STALE_CODES],
  // A soft mount gives up by itself, with one of these.
  [
    'unresponsive',
    ['ERR_TIMEOUT', 'ETIMEDOUT', 'EIO', 'EHOSTDOWN', 'EHOSTUNREACH', 'ECONNREFUSED'],
  ],
  ['denied', ['EACCES', 'EPERM', 'ERR_UNSAFE_SYMLINK']],
];

/** Asks the filesystem behind `path`, past any cache, whether it is there and working. */
export async function probe(path: string, options?: CallOptions): Promise<Probe> {
  const deadline = readDeadline(options);
  try {
    const entry = await inspect(anyPath(path, 'path'), deadline, { usage: true });
    return entry.type === 'absent'
      ? { state: 'missing', code: 'ENOENT' }
      : { state: 'ok', usage: entry.usage };
  } catch (error) {
    for (const [state, codes] of STATE_OF_CODES) {
      if (!hasCode(error, ...codes)) continue;
      return { state, code: error.code, ...(error.mount !== undefined && { mount: error.mount }) };
    }
    throw error;
  }
}

// The files that one load reads. A template reads synchronously, so a load first takes each file as
// it finds it. Then it waits for whoever is writing one, and starts over if that has changed it.

import fs from 'node:fs';
import paths from 'node:path';
import { HostStateError, hasCode } from '../base/errors.js';
import { type CallOptions, Deadline, type Host } from '../base/limits.js';
import { isBundled } from '../base/require.js';
import { decodeText } from '../base/text.js';
import { readFile } from '../fs/contents.js';
import { invalid } from './problems.js';
import { MAX_FILE_BYTES, readBytes } from './text.js';
import { provideYaml } from './yaml/library.js';

const MAX_ROUNDS = 10;

function isBlank(contents: Buffer): boolean {
  return [contents.subarray(0, 64), contents].every((bytes) => decodeText(bytes).trim() === '');
}

export class Sources {
  /** The absolute path of every file that was read, as it was named and without symlinks. */
  readonly paths = new Set<string>();
  /** The directories that were searched for SLS files that match a glob. */
  readonly searched = new Set<string>();
  /** What the load has to say that belongs to no state. */
  readonly warnings = new Set<string>();
  /** Whether this pillar or grains file, by its absolute name, is accepted with nothing in it. */
  mayBeEmpty: (file: string) => boolean = () => false;
  /** The last load failed, and no file is known to have changed since. */
  isRetry = false;
  /** By path. A pipe can be read only once, so a second round takes its contents from here. */
  readonly #contents = new Map<string, Buffer>();
  /** For each path as it was named, where it led. */
  readonly #named = new Map<string, string>();

  /** `options` limit each wait for a writer. The files are our own, and the states are for `host`. */
  constructor(
    readonly options: CallOptions = {},
    readonly host?: Host,
  ) {}

  /** The limits for a path that a state file names. */
  get onHost(): CallOptions {
    return { ...this.options, host: this.host };
  }

  /** `path` is absolute. `file` is the name that led to it, and what an error calls it. */
  read(path: string, file: string, maxBytes?: number): Buffer {
    this.paths.add(paths.resolve(file)).add(path);
    return this.add(path, file, this.#contents.get(path) ?? readBytes(path, file, maxBytes));
  }

  /** For a file that was read in another way. */
  add(path: string, file: string, contents: Buffer): Buffer {
    this.paths.add(paths.resolve(file)).add(path);
    this.#named.set(paths.resolve(file), path);
    this.#contents.set(path, contents);
    return contents;
  }

  warnIfEmpty(path: string, file: string): void {
    if (isBlank(this.read(path, file))) this.warnings.add(`${file} is empty, so it has no states`);
  }

  /** A failed `generate > pillar.sls` leaves an empty file, and every value would take its default. */
  refuseIfEmpty(path: string, file: string, what: string): void {
    if (!isBlank(this.read(path, file)) || this.mayBeEmpty(paths.resolve(file))) return;
    throw invalid({ file, line: 1 }, `the ${what} file is empty; if that is meant, write {} in it`);
  }

  /** The files, as they were named, that hold nothing but white space, and the others. */
  byContents(): { blank: string[]; filled: string[] } {
    const found = { blank: [] as string[], filled: [] as string[] };
    for (const [file, path] of this.#named) {
      const contents = this.#contents.get(path);
      if (contents) found[isBlank(contents) ? 'blank' : 'filled'].push(file);
    }
    return found;
  }

  /** Ends as `load` does on files that nobody is writing. It may call `load` more than once. */
  async whenClosed<T>(load: () => T | Promise<T>): Promise<T> {
    if (isBundled()) await provideYaml();
    for (let round = 1; ; round++) {
      const [outcome] = await Promise.allSettled([(async () => load())()]);
      const limits = new Deadline(this.options);
      const read = [...this.#contents];
      const areSame = await Promise.all(read.map((one) => this.#isStill(...one, limits)));
      const [path] = read[areSame.indexOf(false)] ?? [];
      if (path === undefined) {
        if (outcome.status === 'rejected') throw outcome.reason;
        return outcome.value;
      }
      if (round === MAX_ROUNDS) {
        const message = `${path} keeps changing while it is loaded`;
        throw new HostStateError('EAGAIN', message, { path, retryable: true });
      }
    }
  }

  async #isStill(path: string, contents: Buffer, limits: CallOptions): Promise<boolean> {
    try {
      const status = fs.statSync(path);
      // A pipe has been read to its end, and a file of /proc has no writer and may never be the same.
      if (!status.isFile() || /^\/(proc|sys)\//.test(path)) return true;
    } catch {
      // It has gone, as `readFile` is about to find.
    }
    try {
      const now = await readFile(path, limits, Math.max(MAX_FILE_BYTES, contents.length));
      if (now?.contents.equals(contents)) return true;
    } catch (error) {
      // Files can be checked where the addon does not load. No state can run there.
      if (hasCode(error, 'ERR_UNSUPPORTED_PLATFORM', 'ERR_ADDON_LOAD')) return true;
      if (!hasCode(error, 'EFBIG')) throw error;
    }
    this.#contents.delete(path);
    return false;
  }
}

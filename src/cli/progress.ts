// One line on a terminal that says how far long work has come. Quick work shows none.
import fs from 'node:fs';
import { now } from '../base/limits.js';
import { isTerminal, printable, stdout } from './output.js';

const QUIET_MS = 1000;
const TICK_MS = 250;
const DEV_NULL = 0x103;

function errorTerminal(): NodeJS.WriteStream | undefined {
  // Opening process.stderr is slow, so it is left alone where it can't be a terminal.
  const status = fs.fstatSync(2);
  const mayBe =
    status.isCharacterDevice() && status.rdev !== DEV_NULL && process.env.TERM !== 'dumb';
  return mayBe && process.stderr.isTTY ? process.stderr : undefined;
}

export class Progress {
  readonly #startedAt = now();
  readonly #terminal = isTerminal() ? stdout() : errorTerminal();
  readonly #ticker = this.#terminal && setInterval(() => this.#show(), TICK_MS).unref();
  #isShown = false;

  /** `describe` is asked at each tick. */
  constructor(public describe: () => string) {}

  get isOn(): boolean {
    return this.#terminal !== undefined;
  }

  /** Call it before anything else is printed. */
  clear(): void {
    if (this.#isShown) this.#terminal?.write('\r\x1b[K');
    this.#isShown = false;
  }

  stop(): void {
    clearInterval(this.#ticker);
    this.clear();
  }

  #show(): void {
    const tookMs = now() - this.#startedAt;
    if (tookMs < QUIET_MS) return;
    const line = `${`${Math.floor(tookMs / 1000)} s…`.padEnd(12)} ${printable(this.describe())}`;
    // A line that wraps could not be cleared.
    this.#terminal?.write(`\r\x1b[K${line.slice(0, (this.#terminal.columns || 80) - 1)}`);
    this.#isShown = true;
  }
}

export async function withProgress<T>(
  describe: () => string,
  work: (progress: Progress) => Promise<T>,
): Promise<T> {
  const progress = new Progress(describe);
  try {
    return await work(progress);
  } finally {
    progress.stop();
  }
}

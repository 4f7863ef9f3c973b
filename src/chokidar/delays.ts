// The two options that hold an event back: `atomic` and `awaitWriteFinish`.
import type { Stats } from 'node:fs';
import type { FSWInstanceOptions } from './options.js';

/** The events that are about a path. `all` has each of them too. */
export type EventName = 'add' | 'addDir' | 'change' | 'unlink' | 'unlinkDir';
type Emit = (event: EventName, path: string, stats?: Stats) => void;

const ATOMIC_MS = 100;
/** A file that has just been emptied is most often about to be written. */
const TRUNCATED_MS = 50;
/** For this long, a change that leaves the same stats is the close after a write that was reported. */
const REPEAT_MS = 50;

export class Delays {
  readonly #options: FSWInstanceOptions;
  readonly #emit: Emit;
  readonly #held = new Map<string, { event: EventName; timer: NodeJS.Timeout }>();
  /** The stats of the files that were added or changed lately. */
  readonly #recent = new Map<string, { stats: Stats; timer: NodeJS.Timeout }>();

  constructor(options: FSWInstanceOptions, emit: Emit) {
    this.#options = options;
    this.#emit = emit;
  }

  /** Merges an event with the one that is held for its path, and emits it when that is due. */
  push(event: EventName, path: string, stats?: Stats): void {
    if (event === 'unlinkDir') this.#emitUnlinks();
    if (this.#isRepeat(event, path, stats)) return;
    const earlier = this.#take(path);
    if (earlier === 'add' && event === 'unlink') return;
    if (earlier === 'unlink' && event === 'addDir') this.#emit('unlink', path);
    const isReplaced = earlier === 'unlink' && event === 'add';
    const merged = isReplaced ? 'change' : earlier === 'add' ? 'add' : event;
    const delayMs =
      this.#delayOf(merged) || (merged === 'change' && stats?.size === 0 ? TRUNCATED_MS : 0);
    const emit = (): void => {
      this.#held.delete(path);
      this.#emit(merged, path, stats);
    };
    if (delayMs > 0) this.#held.set(path, { event: merged, timer: setTimeout(emit, delayMs) });
    else emit();
  }

  clear(): void {
    for (const path of this.#held.keys()) this.#take(path);
  }

  #isRepeat(event: EventName, path: string, stats: Stats | undefined): boolean {
    const last = this.#recent.get(path);
    const isSame = (key: 'size' | 'mtimeMs' | 'ino'): boolean => last?.stats[key] === stats?.[key];
    if (event === 'change' && isSame('size') && isSame('mtimeMs') && isSame('ino')) return true;
    clearTimeout(last?.timer);
    const forget = (): boolean => this.#recent.delete(path);
    if (stats) this.#recent.set(path, { stats, timer: setTimeout(forget, REPEAT_MS).unref() });
    else forget();
    return false;
  }

  #delayOf(event: EventName): number {
    const { atomic, awaitWriteFinish } = this.#options;
    if (event === 'unlink') return atomic === true ? ATOMIC_MS : Number(atomic);
    return awaitWriteFinish && !event.endsWith('Dir') ? awaitWriteFinish.stabilityThreshold : 0;
  }

  #take(path: string): EventName | undefined {
    const held = this.#held.get(path);
    clearTimeout(held?.timer);
    this.#held.delete(path);
    return held?.event;
  }

  /** A directory goes after what it held. */
  #emitUnlinks(): void {
    for (const [path, { event }] of this.#held) {
      if (event === 'unlink') this.#emit(this.#take(path) as EventName, path);
    }
  }
}

// The limits of one render. A render is synchronous, so there is only ever one.
import vm from 'node:vm';
import { checkFreeFds } from '../../base/require.js';
import type { Origin } from '../problems.js';
import { MAX_FILE_BYTES } from '../text.js';
import { type Dict, isDict, type Value } from '../values.js';

export const MAX_STEPS = 10_000_000;
export const MAX_ITEMS = 1_000_000;
const MAX_SECONDS = 10;
const CHARACTERS_PER_STEP = 32;

/** A template's mistake. Without an origin, it is at the position of the render. */
export class Fault extends Error {
  constructor(
    message: string,
    readonly origin?: Origin,
  ) {
    super(message);
  }
}

let steps = 0;
let originals = new Map<Value[] | Dict, Value[] | Dict>();

export function spend(count: number): void {
  steps += count;
  if (steps > MAX_STEPS) {
    throw new Fault(`the template was stopped at the limit of ${MAX_STEPS} steps`);
  }
}

/** Pays for a string of this length, before it is made. */
export function spendText(length: number): void {
  if (length > MAX_FILE_BYTES) throw new Fault('this text grows past the limit of 16 MiB');
  spend(length / CHARACTERS_PER_STEP);
}

/** Pays for a list of this length, before it is made. */
export function spendItems(length: number): void {
  if (length > MAX_ITEMS) throw new Fault(`this list grows past the limit of ${MAX_ITEMS} items`);
  spend(length / 8);
}

/** Call before changing a list or dict, so that `undoLastRender` can put it back. */
export function changing<T extends Value[] | Dict>(container: T): T {
  if (!originals.has(container)) {
    originals.set(container, isDict(container) ? new Map(container) : [...container]);
  }
  return container;
}

/** How to take back what the last render changed, such as the pillar, before it is done again. */
export function undoLastRender(): () => void {
  const saved = originals;
  return () => {
    for (const [container, original] of saved) {
      if (isDict(container)) container.clear();
      else container.length = 0;
      for (const [key, item] of original.entries()) {
        if (isDict(container)) container.set(key, item);
        else container.push(item);
      }
    }
  };
}

let watchdog: ((work: () => unknown) => unknown) | undefined;

// Steps can't count what a regular expression does. Only V8 can interrupt one, through `vm`.
function withTimeLimit<T>(work: () => T): T {
  if (!watchdog) {
    const [script, context] = [new vm.Script('work()'), vm.createContext({})];
    watchdog = (next) => {
      context.work = next;
      return script.runInContext(context, { timeout: MAX_SECONDS * 1000, displayErrors: false });
    };
  }
  // The timeout has an event loop of its own, and Node aborts if that gets no fds.
  checkFreeFds(16);
  return watchdog(work) as T;
}

/** Runs `work` within the limits. Passing one is a `Fault`. */
export function limited<T>(work: () => T): T {
  steps = 0;
  originals = new Map();
  try {
    return withTimeLimit(work);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') {
      throw new Fault(`the template was stopped at the limit of ${MAX_SECONDS} seconds`);
    }
    if (error instanceof RangeError)
      throw new Fault('a value here is too large or contains itself');
    throw error;
  }
}

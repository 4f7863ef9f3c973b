// native/binding/monitor.cc
import { SystemError } from '../base/errors.js';
import { holdEventLoop } from './call.js';
import type { NativeFailure } from './failure.js';

/** What starting a monitor gives: the function that stops it, or a failure. */
export type Started = (() => void) | NativeFailure;

/** Keeps the process alive until the returned function stops the monitor. */
export function holdMonitor(stop: Started): () => void {
  if (typeof stop === 'object') throw new SystemError(stop);
  const release = holdEventLoop();
  let isStopped = false;
  return () => {
    if (!isStopped) stop();
    isStopped = true;
    release();
  };
}

// native/binding/monitor.cc
import { SystemError } from '../base/errors.js';
import type { NativeFailure } from './failure.js';

/** What starting a monitor gives: the function that stops it, or a failure. */
export type Started = (() => void) | NativeFailure;

/** Throws if it failed to start. A monitor does not keep the process alive: its stream does. */
export function holdMonitor(stop: Started): () => void {
  if (typeof stop === 'object') throw new SystemError(stop);
  let isStopped = false;
  return () => {
    if (!isStopped) stop();
    isStopped = true;
  };
}

// native/binding/pipe.cc
import { addonFunction } from './load.js';

export type PipeState = 'drained' | 'unread' | 'broken';

/** Whether the reader has taken all that was written to `fd`. A file or a terminal is `drained`. */
export function pipeState(fd: number): PipeState {
  return addonFunction<(fd: number) => PipeState>('pipeState')(fd);
}

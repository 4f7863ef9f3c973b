import type { CallOptions } from '../../base/limits.js';

/** One line of a log. */
export interface TailLine {
  /** Absolute. A line from a rotated file has the path of the log that the file was. */
  path: string;
  /** Without its `\n` or `\r\n`. `pathToBytes` gives back any bytes that are not UTF-8. */
  line: string;
  /** Where the line starts in its file, in bytes. */
  offset: number;
  /** The line is longer than `maxLineBytes`, and goes on in the next one of this path. */
  partial?: true;
}

/** Where to start reading logs, and where to look for their rotated files. */
export interface TailOptions extends CallOptions {
  /** A file that remembers what was committed. Reading goes on from there. */
  checkpoint?: string | undefined;
  /** For the files that are there at first, `'end'` by default. Later files are read whole. */
  from?: 'start' | 'end' | undefined;
  /** A longer line is split. 1 MiB by default. */
  maxLineBytes?: number | undefined;
  /** As in logrotate: where rotated files go. Absolute, or relative to each log's directory. */
  olddir?: string | undefined;
  /** The pause between two looks at a network or FUSE mount. 1000 by default. */
  pollMs?: number | undefined;
}

import type { Stats } from 'node:fs';

/** Returns true to ignore a path. It is asked without `stats` first, and then with them. */
export type MatchFunction = (path: string, stats?: Stats) => boolean;

/** One path, and with `recursive` all that is below it. */
export interface MatcherObject {
  path: string;
  recursive?: boolean | undefined;
}

/** An entry of `ignored`. A string is a path or a glob. */
export type Matcher = string | RegExp | MatchFunction | MatcherObject;

/** When a file counts as written. */
export interface AWF {
  /** How many milliseconds it must stay unchanged. 2000 by default. */
  stabilityThreshold: number;
  /** Has no effect, since the kernel reports each write. */
  pollInterval: number;
}

/** The options of chokidar, with its defaults. */
export interface ChokidarOptions {
  persistent?: boolean | undefined;
  ignored?: Matcher | readonly Matcher[] | undefined;
  ignoreInitial?: boolean | undefined;
  followSymlinks?: boolean | undefined;
  cwd?: string | undefined;
  disableGlobbing?: boolean | undefined;
  usePolling?: boolean | undefined;
  interval?: number | undefined;
  /** Has no effect: all files are polled at `interval`. */
  binaryInterval?: number | undefined;
  /** Has no effect: stats always come. */
  alwaysStat?: boolean | undefined;
  depth?: number | undefined;
  awaitWriteFinish?: boolean | Partial<AWF> | undefined;
  ignorePermissionErrors?: boolean | undefined;
  atomic?: boolean | number | undefined;
}

/** The options with their defaults filled in. */
export interface FSWInstanceOptions extends ChokidarOptions {
  persistent: boolean;
  ignored: Matcher[];
  ignoreInitial: boolean;
  followSymlinks: boolean;
  usePolling: boolean;
  interval: number;
  awaitWriteFinish: false | AWF;
  atomic: boolean | number;
}

export function withDefaults(given: ChokidarOptions): FSWInstanceOptions {
  const { CHOKIDAR_USEPOLLING: polling, CHOKIDAR_INTERVAL: interval } = process.env;
  const usePolling =
    polling === undefined ? (given.usePolling ?? false) : !/^(false|0|)$/i.test(polling);
  const wait = given.awaitWriteFinish === true ? {} : given.awaitWriteFinish;
  return {
    binaryInterval: 300,
    ignorePermissionErrors: false,
    ...given,
    persistent: given.persistent ?? true,
    ignored: [given.ignored ?? []].flat(),
    ignoreInitial: given.ignoreInitial ?? false,
    followSymlinks: given.followSymlinks ?? true,
    usePolling,
    interval: interval ? Number.parseInt(interval, 10) : (given.interval ?? 100),
    awaitWriteFinish: wait ? { stabilityThreshold: 2000, pollInterval: 100, ...wait } : false,
    atomic: given.atomic ?? !usePolling,
  };
}

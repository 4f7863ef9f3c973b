import fs from 'node:fs';
import { pathToBytes } from '../base/bytes.js';
import type { ChangeStats } from '../watch/changes/types.js';

const PATH = Symbol('path');

/** Undefined if it can't be looked at. */
export function statOf(path: string, follows: boolean): fs.Stats | undefined {
  try {
    return (follows ? fs.statSync : fs.lstatSync)(pathToBytes(path), { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

type Lazy = fs.Stats & { [PATH]: string };

function lazily(prototype: object, name: string, find: (stats: Lazy) => unknown): void {
  Object.defineProperty(prototype, name, {
    enumerable: true,
    get() {
      return find(this);
    },
    set(value) {
      Object.defineProperty(this, name, { value, enumerable: true, writable: true });
    },
  });
}

const prototype: object = Object.create(fs.Stats.prototype);
for (const time of ['atime', 'mtime', 'ctime', 'birthtime'] as const)
  lazily(prototype, time, (stats) => new Date(Math.round(stats[`${time}Ms`])));
// A change does not carry these, so the disk is asked when they are read.
for (const name of ['dev', 'nlink', 'rdev', 'blksize', 'blocks', 'atimeMs'] as const)
  lazily(prototype, name, (stats) => statOf(stats[PATH], !stats.isSymbolicLink())?.[name]);

/** With the dates and the methods of `fs.Stats`. */
export function toStats(path: string, stats: ChangeStats): fs.Stats {
  return Object.assign(Object.create(prototype, { [PATH]: { value: path } }), stats);
}

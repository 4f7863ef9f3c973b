// native/binding/mount.cc
import { SystemError } from '../errors.js';
import type { NativeFailure } from './failure.js';
import { addon } from './load.js';

interface MountPart {
  readMountinfo(onlyIfChanged: boolean): string | NativeFailure | undefined;
}

/** The text of mountinfo; with `onlyIfChanged`, nothing unless the kernel announced a change. */
export function readMountinfo(onlyIfChanged: boolean): string | undefined {
  const text = addon<MountPart>().readMountinfo(onlyIfChanged);
  if (typeof text === 'object') throw new SystemError(text);
  return text;
}

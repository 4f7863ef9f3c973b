// What the kernel and the disk say. Child processes use this too, so it leaves vitest out.
import { closeSync, openSync, readdirSync, readFileSync, utimesSync } from 'node:fs';
import { pathFromBytes, pathToBytes } from 'hoststate/watch';

export const queueLimit = Number(readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8'));

/** The number of watches that the kernel holds for a process. */
export function kernelWatches(pid = 'self') {
  let count = 0;
  for (const fd of readdirSync(`/proc/${pid}/fdinfo`)) {
    try {
      count += readFileSync(`/proc/${pid}/fdinfo/${fd}`, 'utf8').split('inotify wd:').length - 1;
    } catch (error) {
      if (error.code !== 'ENOENT') throw error;
    }
  }
  return count;
}

/** Every path below `directory`, with a slash after each directory. */
export function listTree(directory, isIgnored = () => false) {
  const options = { withFileTypes: true, encoding: 'buffer' };
  return readdirSync(pathToBytes(directory), options)
    .flatMap((entry) => {
      const path = `${directory}/${pathFromBytes(entry.name)}`;
      if (isIgnored(path)) return [];
      return entry.isDirectory() ? [`${path}/`, ...listTree(path, isIgnored)] : [path];
    })
    .sort();
}

/** Makes more events in `directory` than the kernel's queue holds, on the files noise0 and noise1. */
export function flood(directory) {
  for (const name of ['noise0', 'noise1']) closeSync(openSync(`${directory}/${name}`, 'a'));
  for (let i = 0; i <= queueLimit; i++) utimesSync(`${directory}/noise${i % 2}`, i, i);
}

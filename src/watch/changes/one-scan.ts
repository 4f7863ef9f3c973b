// Snapshots with no watcher.
import { Deadline } from '../../base/limits.js';
import { readRoots } from '../options.js';
import { readSnapshotSettings } from './options.js';
import { openChanges } from './session.js';
import type { ChangeList, FileChange, SnapshotOptions, SnapshotState } from './types.js';

export async function scanOnce(
  use: 'write' | 'compare',
  paths: unknown,
  file: unknown,
  options: SnapshotOptions,
): Promise<ChangeList> {
  const roots = readRoots(paths, options);
  const settings = readSnapshotSettings(file, options);
  let changes: FileChange[] = [];
  let value: SnapshotState = 'missing';
  const session = openChanges(settings, use, {
    onChanges(batch) {
      changes = batch;
    },
    onSnapshot(state) {
      value = state;
    },
    onError: (error) => process.emitWarning(error),
  });
  try {
    await session.add(roots, new Deadline(settings));
  } catch (error) {
    await session.close();
    throw error;
  }
  session.startReporting();
  // All that is left to do is to free the tree.
  session.close();
  return Object.defineProperty(changes, 'snapshotState', { value }) as ChangeList;
}

// Unmounting, and editing fstab.

import type { StateContext } from '../../engine/state.js';
import { editFstab as editFile } from '../../fstab/file.js';
import type { Mount } from '../../host/table.js';
import { unmountEntry } from '../../mount/unmount.js';
import { refuseIfStopped } from './stopped.js';

/**
 * Unmounts `entry`. `beforeEach` is called for each mount that is about to go, and is for a caller
 * that puts them back after a failure.
 */
export async function unmount(
  entry: Mount,
  mode: Parameters<typeof unmountEntry>[1],
  context: StateContext,
  beforeEach?: (member: Mount) => Promise<void>,
): Promise<void> {
  refuseIfStopped(`unmounting ${entry.target}`, context);
  await unmountEntry(entry, { warn: context.warn, ...mode }, context.limits, beforeEach);
}

/** Edits an fstab once nobody writes it. `edit` runs again if another writer came first. */
export async function editFstab(
  path: string,
  edit: Parameters<typeof editFile>[1],
  context: StateContext,
): Promise<void> {
  refuseIfStopped(`editing ${path}`, context);
  await editFile(path, edit, context.limits);
}

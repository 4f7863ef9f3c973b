// Follows a mount table as it changes, remounts included.

import { now } from '../base/limits.js';
import type { MountChange, MountPicker, MountTracker } from './tracker.js';

// The mount event comes a moment after the announcement that it explains.
const LEAST_DELAY_MS = 2;
// The search for remounts takes at most a tenth of the time.
const GAP_FACTOR = 10;
const LONGEST_GAP_MS = 1000;
const FEW_MOUNTS = 128;
// A reading takes some 2 µs a mount, so that is 0.2% of the time.
const DELAY_A_MOUNT_MS = 1;

export interface MountListener {
  onChanges(changes: MountChange[]): void;
  /** The table could not be read. */
  onError(error: Error): void;
  /** The mounts whose remounts matter. */
  watched(): true | MountPicker;
}

/**
 * Mounts and unmounts are reported at once. An announcement does not say which mount was
 * remounted, so the watched ones are read again. Where that is all of a large table and a mount
 * event explains the announcement, the reading is put off: it finds only a remount that came in the
 * same moment. Gives the function that stops it.
 */
export function monitorMounts(mounts: MountTracker, listener: MountListener): () => void {
  const { onChanges, onError, watched } = listener;
  let soon: NodeJS.Timeout | undefined;
  let later: NodeJS.Timeout | undefined;
  let notBefore = 0;

  const findRemounts = async (): Promise<void> => {
    clearTimeout(later);
    later = undefined;
    const startedAt = now();
    await mounts.all({ fresh: watched(), since: 0 }).catch(onError);
    notBefore = now() + Math.min((now() - startedAt) * GAP_FACTOR, LONGEST_GAP_MS);
  };
  const afterAnnouncement = (): void => {
    soon = undefined;
    const { size } = mounts.table;
    if (size <= FEW_MOUNTS || !mounts.isExplained || watched() !== true) void findRemounts();
    else later ??= setTimeout(findRemounts, size * DELAY_A_MOUNT_MS).unref();
  };
  const stop = mounts.onAnnouncement(() => {
    mounts.all().catch(onError);
    soon ??= setTimeout(afterAnnouncement, Math.max(LEAST_DELAY_MS, notBefore - now())).unref();
  });
  mounts.listeners.add(onChanges);
  return () => {
    stop();
    mounts.listeners.delete(onChanges);
    clearTimeout(soon);
    clearTimeout(later);
  };
}

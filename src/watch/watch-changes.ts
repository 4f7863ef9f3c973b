// The calls for net changes. Their code loads at the first use.
import { isBundled } from '../base/require.js';
import type { ChangeList, SnapshotOptions, WatchChangesOptions } from './changes/types.js';
import type { ChangeWatcher } from './changes/watcher.js';
import { provideGlobs } from './patterns.js';

async function loadChanges(): Promise<typeof import('./changes/index.js')> {
  if (isBundled()) await provideGlobs();
  return import('./changes/index.js');
}

/** Reports what is added, changed, removed and moved. Resolves when the roots have been scanned. */
export async function watchChanges(
  paths: string | readonly string[],
  options: WatchChangesOptions = {},
): Promise<ChangeWatcher> {
  const { ChangeWatcher } = await loadChanges();
  return await ChangeWatcher.open(paths, options);
}

/** Records in `file` what is at and below `paths` now, for `changesSince` or `watchChanges`. */
export async function writeSnapshot(
  paths: string | readonly string[],
  file: string,
  options: SnapshotOptions = {},
): Promise<void> {
  const { scanOnce } = await loadChanges();
  await scanOnce('write', paths, file, options);
}

/** Lists what has changed since the snapshot in `file`, without updating the snapshot. */
export async function changesSince(
  paths: string | readonly string[],
  file: string,
  options: SnapshotOptions = {},
): Promise<ChangeList> {
  const { scanOnce } = await loadChanges();
  return await scanOnce('compare', paths, file, options);
}

import { ignoring } from '../errors.js';
import { anyPath, readDeadline } from '../fields.js';
import { realPath } from '../fs/at-path.js';
import { type CallOptions, now } from '../limits.js';
import type { MountEntry } from './mountinfo.js';
import { mountTable } from './table.js';

/** The table's own entries are shared, so callers get copies. */
export function copyEntry(entry: MountEntry): MountEntry {
  return { ...entry, options: [...entry.options], superOptions: [...entry.superOptions] };
}

/** Every mount of this process's namespace, hidden ones included. It touches none of them. */
export async function listMounts(options?: CallOptions): Promise<MountEntry[]> {
  readDeadline(options);
  return mountTable(now()).entries.map(copyEntry);
}

/** The visible mount at exactly `target`, or undefined if that is not a mount point. */
export async function findMount(
  target: string,
  options?: CallOptions,
): Promise<MountEntry | undefined> {
  const deadline = readDeadline(options);
  const declared = anyPath(target, 'target');
  mountTable(now());
  const path = await realPath(declared, deadline).catch(ignoring('ENOENT', 'ENOTDIR'));
  const entry = path === undefined ? undefined : mountTable().at(path);
  return entry && copyEntry(entry);
}

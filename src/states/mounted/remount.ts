// Giving a live filesystem its declared options.
import type { StateContext } from '../../engine/state.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { reconfigure } from '../../mount/remount.js';
import { filesystemFor } from '../../mount/types/index.js';
import type { MendStep } from './drift.js';
import { recordRemount } from './history.js';
import type { Wanted } from './wanted.js';

function allShown(entry: Mount): string {
  const more = filesystemFor(entry.fstype).rules?.allOptions?.(entry);
  return [entry.options, entry.superOptions, more].join(' ');
}

export async function remountAsWanted(
  wanted: Wanted,
  step: MendStep & { action: 'superblock' },
  context: StateContext,
): Promise<void> {
  const { entry } = step;
  const before = step.isQuestion ? allShown(entry) : undefined;
  await reconfigure(entry, step, context.limits);
  if (!wanted.options) return;
  const after = await mountsOf(context.limits).one(entry.target);
  if (after?.key !== entry.key) return;
  await recordRemount(after, step, context);
  step.changedNothing = before === allShown(after);
}

import type { StateContext } from '../../engine/state.js';
import { automountUnder } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import { refuseSpreadingLoss, unmount } from '../guard/index.js';

/** Unmounts `entry`, and leaves an automount point that it stands on working. */
export async function takeOff(
  entry: Mount,
  mode: Parameters<typeof unmount>[1],
  context: StateContext,
  beforeEach?: (member: Mount) => Promise<void>,
): Promise<void> {
  await refuseSpreadingLoss(entry, context);
  const take = (): Promise<void> => unmount(entry, mode, context, beforeEach);
  const placeholder = automountUnder(entry, mountsOf(context.limits).table);
  if (!placeholder) return take();
  const { unmountInStep } = await import('../automount/unmount.js');
  return unmountInStep(entry, placeholder, take, context);
}

// Unmounting from one of systemd's automount points, which may hear of it up to a second later.
// If a loop device has cleared itself by then, systemd unmounts "its" mount: the placeholder.

import { Deadline, pause } from '../../base/limits.js';
import { clearsItself, devicesOf, loopImageOf } from '../../block/volumes.js';
import type { StateContext } from '../../engine/state.js';
import type { Mount } from '../../host/table.js';
import { holdLoopDevice } from '../../mount/loop.js';
import { readAutomountUnit } from './unit.js';

const PATIENCE_MS = 5000;
const POLL_MS = 20;

/** Part of the state's time, so that the rest of its work gets its turn. */
function briefly({ limits }: StateContext): Deadline {
  const { signal, timeoutMs } = Deadline.from(limits);
  return new Deadline({ signal, timeoutMs: Math.min(PATIENCE_MS, timeoutMs / 2) }, limits);
}

async function untilSeen(placeholder: Mount, context: StateContext): Promise<void> {
  const patience = briefly(context);
  const { signal } = patience;
  while (patience.timeoutMs > 0 && !signal?.aborted) {
    // The unmount has worked, whatever systemd says.
    const unit = await readAutomountUnit(placeholder, context, patience).catch(() => undefined);
    if (unit?.mountState !== 'active') return;
    await pause(POLL_MS, signal);
  }
}

/** Runs `unmount`, which takes `entry` off `placeholder`, and keeps its device until systemd knows. */
export async function unmountInStep(
  entry: Mount,
  placeholder: Mount,
  unmount: () => Promise<void>,
  context: StateContext,
): Promise<void> {
  const limits = briefly(context);
  const [device] = entry.source.startsWith('/dev/loop') ? await devicesOf(entry, limits) : [];
  const image = device && clearsItself(device) ? loopImageOf(device, limits) : undefined;
  // An image that was deleted, or lies on a dead server, must still be unmountable.
  const loop = image && (await holdLoopDevice(image, true, limits).catch(() => undefined));
  if (!loop) return unmount();
  try {
    await unmount();
    await untilSeen(placeholder, context);
  } finally {
    await loop.release();
  }
}

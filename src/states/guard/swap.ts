// Turning swap on and off.

import { hasCode, isRaced, SystemError } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { clearHibernationMark, findSwapArea, type SwapArea, switchSwap } from '../../block/swap.js';
import type { StateContext } from '../../engine/state.js';
import type { Entry } from '../../fs/entries.js';
import { explainNotPermitted } from '../../host/privilege.js';
import { expectedMountId } from '../expected-mount.js';
import { refuseIfStopped } from './act.js';

type Settings = NonNullable<Parameters<typeof switchSwap>[1]>;

async function turn(
  entry: Entry,
  on: Settings | undefined,
  context: StateContext,
  limits: CallOptions,
): Promise<void> {
  const { path } = entry;
  try {
    await switchSwap(entry, on, await expectedMountId(path, context), limits);
  } catch (error) {
    if (!(error instanceof SystemError) || error.raced) throw error;
    const cannot = `can't turn ${on ? 'on' : 'off'} the swap in ${path}`;
    const isDone =
      hasCode(error, 'EBUSY', 'EINVAL') && !!on === !!(await findSwapArea(entry, limits));
    if (isDone) throw error.explain(`${cannot}: someone else just has`, { raced: true });
    const causes: Record<string, string> = {
      EPERM: explainNotPermitted(error.syscall),
      EBUSY: 'it is in use as something else',
      EINVAL:
        error.detail ||
        `${entry.type === 'file' ? 'a swap file must have no holes, and lie on a filesystem that supports one; ' : ''}read the kernel's log`,
    };
    throw error.explain(
      `${cannot}: ${error.description}${causes[error.code] ? `; ${causes[error.code]}` : ''}`,
    );
  }
}

export function startSwap(entry: Entry, on: Settings, context: StateContext): Promise<void> {
  return turn(entry, on, context, context.limits);
}

/** As swapon(8) does. The host has booted without it, so to resume from it later would corrupt its disks. */
export async function dropHibernationImage(entry: Entry, context: StateContext): Promise<void> {
  refuseIfStopped(`clearing the hibernation mark of ${entry.path}`, context);
  await clearHibernationMark(entry, await expectedMountId(entry.path, context), context.limits);
}

/** Turns `area` off, and on again with other settings. If the kernel refuses those, it gets its old priority. */
export async function restartSwap(
  entry: Entry,
  area: SwapArea,
  on: Settings,
  context: StateContext,
): Promise<void> {
  refuseIfStopped(`turning off swap in ${entry.path}`, context);
  // However long swapoff takes, the area must come back.
  await context.uninterrupted(async (limits) => {
    await turn(entry, undefined, context, { ...limits, timeoutMs: Number.POSITIVE_INFINITY });
    const turnOn = (settings: Settings): Promise<void> =>
      turn(entry, settings, context, { ...limits, timeoutMs: undefined });
    try {
      await turnOn(on);
    } catch (error) {
      const priority = area.priority < 0 ? undefined : area.priority;
      await turnOn({ ...on, priority }).catch(() => {});
      const left = await findSwapArea(entry, limits).catch(() => undefined);
      if (!left) context.record({ field: 'active', from: true, to: false });
      else if (left.priority !== area.priority && !isRaced(error))
        context.record({ field: 'priority', from: area.priority, to: left.priority });
      throw error;
    }
  });
}

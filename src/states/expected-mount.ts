// A mount can go between its own look and the act of a state that lies on it. What that state then
// made would land on the filesystem underneath, and what it read would come from there.

import { ignoring, racedError } from '../base/errors.js';
import { Deadline } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import type { StateContext } from '../engine/state.js';
import { realPath } from '../host/at-path.js';
import { triggerOver } from '../host/automounts.js';
import { mountsOf } from '../host/host.js';
import type { Mount } from '../host/table.js';

/** The mounts that the last look found for the state's `needsMount`. */
export const neededMounts = new WeakMap<StateContext, Mount[]>();

function gone(path: string, mount: string): Error {
  const message = `${path} was left alone, because ${mount} has just been unmounted; try again`;
  return racedError(message, { path, mount });
}

export async function requireNeededMounts(path: string, context: StateContext): Promise<void> {
  const table = await mountsOf(context.limits).all();
  const lost = neededMounts.get(context)?.find((one) => table.at(one.target)?.key !== one.key);
  if (lost) throw gone(path, lost.target);
}

async function holdTo(
  path: string,
  declared: string | undefined,
  context: StateContext,
): Promise<number | undefined> {
  const table = await mountsOf(context.limits).all();
  if (declared !== undefined && !table.at(declared)) throw gone(path, declared);
  // Read before the check, so that it is never the mount underneath.
  const key = table.containing(path)?.key;
  await requireNeededMounts(path, context);
  const held = [declared, ...(neededMounts.get(context) ?? []).map(({ target }) => target)];
  return held.some((target) => target !== undefined && isWithin(path, target)) ? key : undefined;
}

/**
 * The mount that a call on `path`, which has no symlinks, must be held to: if it lies on a declared
 * mount, or on one of `needsMount`. Rejects as raced if that mount is gone.
 */
export async function expectedMountId(
  path: string,
  context: StateContext,
): Promise<number | undefined> {
  const declared = context.mountOver(path);
  if (declared === undefined && !neededMounts.has(context)) return undefined;
  return holdTo(path, declared, context);
}

/** The same for a path as it was declared, such as a source. */
export async function expectedSourceMountId(
  source: string,
  context: StateContext,
): Promise<number | undefined> {
  const declared = context.mountOver(source);
  if (declared === undefined && !neededMounts.has(context)) return undefined;
  const path = await realPath(source, context.limits).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (path) await triggerOver(path, Deadline.from(context.limits));
  return holdTo(path ?? source, declared, context);
}

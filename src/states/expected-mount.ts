// A mount can go between its own look and the act of a state that lies on it. What that state then
// made would land on the filesystem underneath, and what it read would come from there.

import { ignoring, racedError } from '../base/errors.js';
import { Deadline } from '../base/limits.js';
import { isWithin } from '../base/paths.js';
import type { StateContext } from '../engine/state.js';
import { realPath } from '../host/at-path.js';
import { triggerOver } from '../host/automounts.js';
import { mountsOf } from '../host/host.js';

async function holdTo(
  path: string,
  target: string,
  { limits }: StateContext,
): Promise<number | undefined> {
  const table = await mountsOf(limits).all();
  if (table.at(target)) return isWithin(path, target) ? table.containing(path)?.key : undefined;
  const message = `${path} was left alone, because ${target} has just been unmounted; try again`;
  throw racedError(message, { path, mount: target });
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
  if (declared === undefined) return undefined;
  return holdTo(path, declared, context);
}

/** The same for a path as it was declared, such as a source. */
export async function expectedSourceMountId(
  source: string,
  context: StateContext,
): Promise<number | undefined> {
  const declared = context.mountOver(source);
  if (declared === undefined) return undefined;
  const path = await realPath(source, context.limits).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (path) await triggerOver(path, Deadline.from(context.limits));
  return holdTo(path ?? source, declared, context);
}

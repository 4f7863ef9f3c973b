// Who can read a file, given the directories that lead to it.

import { ignoring } from '../../base/errors.js';
import type { CallOptions } from '../../base/limits.js';
import { isWithin, parentOf } from '../../base/paths.js';
import type { State, StateContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';

/**
 * The mode of `source`, without the rights of those who can't reach it. A directory that `copy` lies
 * in too keeps them from both, and does not count.
 */
export async function reachableMode(
  { path, mode, gid }: { path: string; mode: number; gid: number },
  copy: string,
  limits: CallOptions,
): Promise<number> {
  let rights = mode;
  for (let at = parentOf(path); rights & 0o077 && !isWithin(copy, at); at = parentOf(at)) {
    const directory = await inspect(at, limits);
    if (directory.type !== 'directory' || directory.mode & 0o001) continue;
    const letsGroupIn = directory.gid === gid && directory.mode & 0o010;
    rights &= letsGroupIn ? ~0o007 : ~0o077;
  }
  return rights;
}

export const letsOthersIn = (mode: unknown): boolean =>
  mode === undefined ||
  !!((typeof mode === 'string' ? Number.parseInt(mode, 8) : Number(mode)) & 0o001);

function parentsModeOf({ kind, wanted }: State): unknown {
  const { parentsMode, parentsInherit, mode } = (wanted ?? {}) as Record<string, unknown>;
  return kind === 'directory' && parentsInherit ? mode : parentsMode;
}

async function isOpen(path: string, context: StateContext): Promise<boolean> {
  // In a dry run, the declared mode is not there yet.
  const declared = context
    .statesOf(path)
    .map(({ definition, wanted }) => definition.claims?.(wanted).mode);
  if (!declared.every(letsOthersIn)) return false;
  const found = await inspect(path, context.limits).catch(ignoring('ENOTDIR'));
  if (found?.type === 'directory') return letsOthersIn(found.mode);
  if (!context.dryRun) return true;
  // Any state below it may be the one that would create it.
  return context.statesWithin(path).every(({ state }) => letsOthersIn(parentsModeOf(state)));
}

/** Whether every user may enter the directories above `path`. The states of a pass share the answers. */
export async function isReachable(path: string, context: StateContext): Promise<boolean> {
  const known = context.shared('open directories', () => ({
    since: 0,
    byPath: new Map<string, Promise<boolean>>(),
  }));
  if (known.since < context.since)
    Object.assign(known, { since: context.since, byPath: new Map() });
  const { byPath } = known;
  for (let at = parentOf(path); at !== '/'; at = parentOf(at)) {
    // Another state's timeout is not ours, and not knowing hides the diff.
    const answer = byPath.get(at) ?? isOpen(at, context).catch(() => false);
    byPath.set(at, answer);
    if (!(await answer)) return false;
  }
  return true;
}

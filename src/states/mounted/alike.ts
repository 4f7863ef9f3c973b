// Where the kernel shows everything, mounts that look alike compare alike. So of many that are
// declared alike, one is compared in a run, and the rest only have to look like it.

import type { StateContext } from '../../engine/state.js';
import { hostOf } from '../../host/host.js';
import type { Mount } from '../../host/table.js';
import type { MountOptions } from '../../mount/options.js';
import type { Found } from './found.js';
import { keepsHistory } from './history.js';
import { planMount } from './plan.js';
import { optionsOf, type Wanted } from './wanted.js';

interface Match {
  wanted: Wanted;
  entry: Mount;
  since: number;
}

const matches = (): WeakMap<MountOptions, Match> => new WeakMap();

function isPlain({ persist, grow, remountOn, sourcePatterns, source }: Wanted): boolean {
  return !persist && !grow && remountOn.length === 0 && !sourcePatterns && !source?.startsWith('/');
}

function areEqual(a: string[], b: string[]): boolean {
  return a.length === b.length && a.every((word, index) => word === b[index]);
}

function looksLike(a: Mount, b: Mount): boolean {
  const isSameView = a.source === b.source && a.fstype === b.fstype && a.root === b.root;
  return isSameView && areEqual(a.options, b.options) && areEqual(a.superOptions, b.superOptions);
}

export function rememberIfMatch(wanted: Wanted, found: Found, context: StateContext): void {
  if (found.is !== 'present' || context.recovering || !isPlain(wanted)) return;
  const options = optionsOf(wanted);
  const needsMore =
    found.root || found.unseen?.length || options.bind || options.propagation.length > 0;
  if (needsMore || keepsHistory(found.entry) || options.words.includes('mand')) return;
  const planned = planMount(wanted, found, context);
  if ('conflict' in planned || planned.steps.length > 0) return;
  hostOf(context.limits)
    .slot(matches)
    .set(options, { wanted, entry: found.entry, since: context.since });
}

/** Whether the mount is known to hold without waiting for anything. False says nothing. */
export function holdsAsAlike(wanted: Wanted, context: StateContext): boolean {
  const host = hostOf(context.limits);
  const match = host.slot(matches).get(optionsOf(wanted));
  if (match?.since !== context.since || context.dryRun || !isPlain(wanted)) return false;
  if (match.wanted.source !== wanted.source || match.wanted.fstype !== wanted.fstype) return false;
  const entry = host.mounts.peek(wanted.target, context.since);
  return !!entry && looksLike(entry, match.entry);
}

// A state's footprint, with where each of its paths really leads.
import { posix } from 'node:path';
import { cleanPath, isWithin } from '../base/paths.js';
import { isAct, type Use } from '../engine/footprint.js';
import type { Node } from '../engine/node.js';
import {
  footprintOf,
  isConditional,
  type Place,
  type RunContext,
  type Step,
} from '../engine/state.js';

/** On the way down a path, `from` led to `to`: it is a symlink, or ends in `..`. */
export interface Hop {
  from: string;
  to: string;
}

/** One path of one state. It is replaced, not changed, when the path leads elsewhere. */
export interface Touch {
  readonly owner: Placed;
  readonly use: Use;
  readonly declared: string;
  /** What a link will say. */
  readonly target: string | undefined;
  /** Without symlinks, as far as that is known. */
  readonly path: string;
  readonly hops: readonly Hop[];
  /** The highest directory above it that was missing, or that may be missing on a mount to come. */
  readonly missing: string | undefined;
  /** A source that is read before the declared links turn, as nothing would be left to copy. */
  readonly precedesLinks?: boolean;
  /** A source below a declared mount or unmount, or linked to its copy: which of the two are there now. */
  readonly found?: 'source' | 'both' | 'neither' | undefined;
  /** A source that is read before the links only to say whether it differs from the copy. */
  readonly keepsBoth?: boolean;
  /** Where a declared link leads now, if the list removes anything. */
  readonly leadsTo?: string | undefined;
}

export const NONE: readonly never[] = [];

/** These declare a file or a directory. */
export const OF_A_TYPE: ReadonlySet<Use> = new Set(['write', 'directory', 'tree']);

/** Whether it takes the contents as they are at its turn, as a bind does not. */
export function isCopied({ use, owner }: Touch): boolean {
  return use === 'read' && owner.main?.use !== 'mount';
}

/** Whether it is where a link is to lead that may replace something. It counts for order alone. */
export function isLinkTarget({ use, owner }: Touch): boolean {
  return use === 'name' && owner.main?.use === 'link';
}

/** Whether it takes something away. It then goes before the removals on its way. */
export function clears({ use }: Touch): boolean {
  return use === 'remove' || use === 'unmount';
}

/** Whether it may mount or unmount under the other names of its path too. */
export function mayPropagate({ use, owner }: Touch): boolean {
  return use === 'unmount' || (use === 'mount' && owner.isPending);
}

/** Whether paths are resolved through it before it is made. */
export function isSureLink({ use, path, target, owner }: Touch): boolean {
  if (use !== 'link' || target === undefined || owner.isConditional) return false;
  // One that leads through itself will be refused.
  return !isWithin(posix.resolve(path, '..', target), path);
}

export function creates(steps: readonly Step[]): boolean {
  return steps.some(({ changes }) => changes?.some(({ field, to }) => field === 'exists' && to));
}

export function changesField(steps: readonly Step[], name: string): boolean {
  return steps.some(({ changes }) => changes?.some(({ field }) => field === name));
}

/** In a dry run, whether the state could not see its path. */
export function isBlind(steps: readonly Step[]): boolean {
  return steps.some(({ action, changes }) => action === 'foresee' || !changes?.length);
}

function isUp({ from }: Hop): boolean {
  return from.endsWith('/..');
}

export function take(path: string, { from, to }: Hop): string {
  return cleanPath(`${to}${path.slice(from.length)}`);
}

/** The symlinks on its way. */
export function linksOf({ hops }: Touch): readonly string[] {
  return hops.length === 0 ? NONE : hops.flatMap((hop) => (isUp(hop) ? [] : hop.from));
}

/** What placement knows of one state. */
export class Placed {
  touches: readonly Touch[];
  readonly createsParents: boolean;
  /** It may not run, so nothing is resolved as if it had. */
  readonly isConditional: boolean;
  /** Its paths were resolved for its next check. */
  isFresh = false;
  /** The resolution that is under way for it. */
  resolving: Promise<void> | undefined;
  /** It mounts, and what will then be below the mount point can't be seen yet. */
  isPending = false;
  /** A mount was made over one of its paths, or of what is there, since it was resolved. */
  isBelowNewMount = false;
  /** It is in the graph. */
  isMember = false;
  /** Where a check last found its path, if that was not as resolved. */
  strayedTo: string | undefined;
  /** For a mount or an unmount: the other names that its path had as its last check began. */
  aliases: readonly string[] = NONE;
  /** The trees that have met it under another name. */
  aliasedIn: Set<Placed> | undefined;
  /** It has been checked, or is being checked. */
  hasBegun = false;
  hasEnded = false;
  /** At its last turn its requisites or conditions kept it from being checked. */
  wasLeftOut = false;
  /** It has created its file or given it contents, or in a dry run may. */
  hasWritten = false;
  /** In a dry run, its last check said that it would change. */
  wasForecast = false;
  hasSucceeded = false;
  /** How many of its checks in a row have changed a mount. */
  mountChanges = 0;
  /** In a dry run: how often in quick succession it has had others checked again, and when last. */
  dryRevisits: { count: number; at: number } | undefined;
  /** Its last check took no step, because of a mount or a link on its way. */
  wasHindered = false;
  /** All that it is declared to need, once that has been asked. */
  requisites: ReadonlySet<Node> | undefined;
  /** A look at what it would do is under way, which all its backups share. */
  peeking: Promise<readonly Step[] | undefined> | undefined;
  /** For a backup that differs from its source: it is left until a later state asks for it, or has been asked. */
  backup: 'deferred' | 'due' | undefined;
  /** For a backup: a later state has displaced the file that it has saved. */
  awaitsRestore = false;
  /** Where symlinks led at its last check, if it said. */
  foundAt: string | undefined;
  /** For a tree: whether a state below has changed since its check, and those that have yet to end. */
  below: { hasChanged: boolean; waiting: Placed[] } | undefined;

  constructor(
    readonly node: Node,
    run: Pick<RunContext, 'fstab'>,
  ) {
    const { state } = node;
    const { paths, createsParents } = footprintOf(state, run);
    for (const path of state.needsMount ?? NONE) paths.push({ use: 'need', path });
    this.createsParents = createsParents;
    this.isConditional = isConditional(state);
    this.touches = paths.map(({ use, path: given, target }) => {
      const path = cleanPath(given);
      return { owner: this, use, declared: path, target, path, hops: NONE, missing: undefined };
    });
  }

  /** The path that it acts on, or the first of them. */
  get main(): Touch | undefined {
    const first = this.touches[0];
    return first && isAct(first.use) ? first : undefined;
  }

  /** The paths that `path` goes through, if it is spelled as one of its own. The last is the real one. */
  stagesOf(path: string): string[] {
    let stages = [path];
    for (const { declared, hops } of this.touches) {
      if (hops.length === 0 || !(isWithin(path, declared) || isWithin(declared, path))) continue;
      const own = [path];
      for (const hop of hops) {
        const at = own.at(-1) as string;
        if (isWithin(at, hop.from)) own.push(take(at, hop));
      }
      if (declared === path) return own;
      if (own.length > stages.length) stages = own;
    }
    return stages;
  }

  realPathOf(path: string): string {
    return this.stagesOf(path).at(-1) as string;
  }
}

export function placedOf(node: Node): Placed {
  return (node.main ?? node).placed as Placed;
}

export function roleOf({ use }: Touch): Place['role'] {
  return use === 'mount' || use === 'unmount' ? use : 'entry';
}

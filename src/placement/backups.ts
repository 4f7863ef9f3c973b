// A backup is a copy that is required by a state which changes its source. It saves what was there
// before, so it is renewed only for such a change. A restore copies it back.
import { HostStateError, racedError } from '../base/errors.js';
import { isWithin } from '../base/paths.js';
import type { Node } from '../engine/node.js';
import type { Hindrance, Peek } from '../engine/plugin.js';
import type { Step } from '../engine/state.js';
import type { Layout } from './context.js';
import {
  changesField,
  clears,
  creates,
  isCopied,
  linksOf,
  NONE,
  type Placed,
  placedOf,
  type Touch,
} from './footprint.js';
import { requiringOf } from './mount-points.js';
import type { PathTree } from './path-tree.js';
import { copiesOnce, givesContents, writesOnce } from './turns.js';

// The changes after which a path has other contents.
const SWITCHES = ['contents', 'exists', 'target', 'type', 'mounted'];

const switches = (steps: readonly Step[]): boolean =>
  SWITCHES.some((field) => changesField(steps, field));

const displaces = (steps: readonly Step[]): boolean =>
  steps.some(({ changes }) => changes?.some(({ field, from }) => from && SWITCHES.includes(field)));

const overwrites = (steps: readonly Step[]): boolean =>
  changesField(steps, 'contents') && !creates(steps);

const copiesFrom = ({ touches }: Placed, { path, declared }: Touch): boolean =>
  touches.some((one) => isCopied(one) && (one.path === path || one.declared === declared));

/** The states that require it, and that overwrite its source or switch the way there. */
export function savesFrom({ main, node, touches }: Placed, tree: PathTree): readonly Touch[] {
  if (main?.use !== 'write' || touches.length < 2 || node.after.size === 0) return NONE;
  const changes = ({ use, path, owner }: Touch): boolean => {
    if (use !== 'write')
      return use === 'link' || use === 'unmount' || (use === 'mount' && path !== '/');
    const mayReplace = givesContents(owner.node) || copiesOnce(owner.node);
    return mayReplace && !writesOnce(owner.node) && !copiesFrom(owner, main);
  };
  const ways = touches.filter(isCopied).flatMap((source) => [source.path, ...linksOf(source)]);
  return requiringOf(node, ways.flatMap((path) => tree.actsOver(path)).filter(changes));
}

/** The backup that it copies back. */
export function restoredBy({ main, touches }: Placed, tree: PathTree): Placed | undefined {
  if (main?.use !== 'write') return undefined;
  for (const touch of touches) {
    for (const { owner } of isCopied(touch) ? tree.at(touch.path).acts : NONE)
      if (copiesFrom(owner, main) && savesFrom(owner, tree).length > 0) return owner;
  }
  return undefined;
}

/** A source that is missing must not hold up the state that brings it back. */
export function whyNothingToSave(
  placed: Placed,
  { tree, disk, forecast }: Layout,
): Promise<Hindrance | undefined> | undefined {
  const later = savesFrom(placed, tree);
  const [source, other] = later.length > 0 ? placed.touches.filter(isCopied) : NONE;
  if (!disk || !source || other) return undefined;
  const { covers, supplies } = forecast.viewOf(placed);
  if (covers(source.declared) || supplies(source.declared)) return undefined;
  // Behind a switch the name may be wrong, or its old place be out of reach and about to go.
  const isSafe = async (): Promise<boolean> =>
    later.some(({ use }) => use === 'write') ||
    (![...tree.removals].some(({ use }) => use === 'remove') &&
      disk.exists((placed.main as Touch).declared));
  // As it is spelled, since the links on its way have yet to turn.
  return disk.exists(source.declared).then(async (isThere) => {
    if (isThere || !(await isSafe())) return undefined;
    placed.backup ??= 'deferred';
    return { comment: `not run: there is no ${source.declared} to save` };
  });
}

/** Whether a look says that the state is about to change the source. If not, it can still ask. */
async function isAboutToSwitch(
  { use, owner }: Touch,
  backup: Placed,
  tree: PathTree,
  peek: Peek,
): Promise<boolean> {
  const isTriggered = [...owner.node.before].some(
    ({ from, triggers }) => triggers && from === backup.node,
  );
  if ((owner.isConditional && !isTriggered) || savesFrom(owner, tree).length > 0) return false;
  owner.peeking ??= peek(owner.node).finally(() => {
    owner.peeking = undefined;
  });
  const steps = await owner.peeking;
  // A link or a mount fails for what is in its way, and a file for a source that is yet to come.
  return steps ? switches(steps) : use !== 'write';
}

/** Why a backup is not renewed. */
export function whyBackupStays(
  placed: Placed,
  steps: readonly Step[],
  { tree }: Layout,
  peek: Peek,
): Promise<Hindrance | undefined> | undefined {
  const mayWait =
    changesField(steps, 'contents') && placed.backup !== 'due' && !placed.isConditional;
  const later = mayWait ? savesFrom(placed, tree) : NONE;
  // Contents that the list declares need no backup, but a move needs its first copy.
  if (later.length === 0 || (creates(steps) && later.some(({ use }) => use !== 'write')))
    return undefined;
  return Promise.all(later.map((one) => isAboutToSwitch(one, placed, tree, peek))).then(
    (answers) => {
      if (answers.includes(true)) return undefined;
      placed.backup = 'deferred';
      return {
        comment: `not run: it is renewed only before a change by ${later[0]?.owner.node.label}`,
      };
    },
  );
}

/** For a state that has no volume to write to. A backup fails once it is needed. */
export function deferBackup(placed: Placed, { comment }: Hindrance, tree: PathTree): void {
  if (savesFrom(placed, tree).length === 0) return;
  if (placed.backup === 'due')
    throw new HostStateError('ERR_NOT_MOUNTED', comment, { retryable: true });
  placed.backup = 'deferred';
}

/** The states before it whose source it changes or takes away. */
function backupsBefore({ main, node }: Placed, tree: PathTree, only?: Placed['backup']): Placed[] {
  const isTaken = (touch: Touch): boolean =>
    !!main && clears(main) && isCopied(touch) && isWithin(touch.path, main.path);
  return [...node.before]
    .map(({ from }) => placedOf(from))
    .filter((one) => only === undefined || one.backup === only)
    .filter((one) => savesFrom(one, tree).includes(main as Touch) || one.touches.some(isTaken));
}

/** Throws as raced if a backup must be renewed before these steps. */
export function askForBackup(placed: Placed, steps: readonly Step[], tree: PathTree): void {
  const [backup] =
    placed.node.before.size > 0 && displaces(steps)
      ? backupsBefore(placed, tree, 'deferred')
      : NONE;
  if (!backup) return;
  backup.backup = 'due';
  throw racedError(`${backup.node.label} has yet to save what ${placed.node.label} changes`);
}

export function dueBackupOf({ before }: Node): Node | undefined {
  return [...before].find(({ from }) => placedOf(from).backup === 'due')?.from;
}

/** As a state ends. Gives the backups that a dry run, which could not see the change, must look at again. */
export function noteSwitch(
  placed: Placed,
  steps: readonly Step[],
  tree: PathTree,
): readonly Node[] {
  const restored = placed.hasSucceeded && !placed.wasHindered && restoredBy(placed, tree);
  if (restored) restored.awaitsRestore = false;
  if (steps.length === 0 || placed.node.before.size === 0) return NONE;
  if (displaces(steps)) for (const one of backupsBefore(placed, tree)) one.awaitsRestore = true;
  const isGuess = steps.some(({ action }) => action === 'foresee');
  const due = isGuess ? backupsBefore(placed, tree, 'deferred') : NONE;
  for (const one of due) one.backup = 'due';
  return due.map(({ node }) => node);
}

/** Unless a switch has just displaced the file that was saved, the one in its place may be newer. */
export function whyNotRestored(
  placed: Placed,
  steps: readonly Step[],
  { tree }: Layout,
): Hindrance | undefined {
  const backup = overwrites(steps) && restoredBy(placed, tree);
  if (!backup || backup.awaitsRestore) return undefined;
  const { onFail, onFailAll } = placed.node.state;
  if ((onFail?.length || onFailAll?.length) && backup.backup !== 'deferred') return undefined;
  return keepsBoth(
    `${placed.main?.path} differs from its backup ${backup.main?.path}, and may be newer`,
  );
}

export function keepsBoth(problem: string): Hindrance {
  return { comment: `not run: ${problem}`, warning: `${problem}; both are kept` };
}

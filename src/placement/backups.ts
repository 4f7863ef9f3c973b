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

// The changes after which a path has other contents, and those of a file that is edited.
const SWITCHES = ['contents', 'exists', 'target', 'type', 'mounted'];
const EDITS = ['fstab', 'config', 'override'];
const ATTRIBUTES = ['mode', 'user', 'group'];

const switches = ({ use }: Touch, steps: readonly Step[]): boolean =>
  (use === 'edit' ? EDITS : SWITCHES).some((field) => changesField(steps, field));

/** Whether the steps take away what was at that path. */
const displaces = (touch: Touch, steps: readonly Step[]): boolean =>
  touch.use === 'edit'
    ? switches(touch, steps)
    : steps.some(({ changes }) =>
        changes?.some(({ field, from }) => from && SWITCHES.includes(field)),
      );

const writes = ({ use }: Touch): boolean => use === 'write' || use === 'edit';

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
  const sources = touches.filter(isCopied);
  const ways = sources.flatMap((source) => [source.path, ...linksOf(source)]);
  const edits = sources.flatMap(({ path }) =>
    [...(tree.at(path).users ?? NONE)].filter(({ use }) => use === 'edit'),
  );
  return requiringOf(node, [
    ...ways.flatMap((path) => tree.actsOver(path)).filter(changes),
    ...edits,
  ]);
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
  const isSafe = async (): Promise<boolean> => {
    if (later.some(writes)) return true;
    await disk.readMounts();
    if (later.some(({ use, path }) => use === 'unmount' && disk.mountAt(path))) return false;
    const removed = [...tree.removals].flatMap(({ use, path }) => (use === 'remove' ? path : []));
    const ends = await disk.walk(removed);
    const isGone = (path: string): boolean =>
      !!ends.get(path) && ends.get(path)?.target === undefined;
    return removed.every(isGone) && disk.exists((placed.main as Touch).declared);
  };
  // As it is spelled, since the links on its way have yet to turn.
  return disk.exists(source.declared).then(async (isThere) => {
    if (isThere || !(await isSafe())) return undefined;
    placed.backup ??= 'deferred';
    return { comment: `not run: there is no ${source.declared} to save` };
  });
}

/** Whether a look says that the state is about to change the source. If not, it can still ask. */
async function isAboutToSwitch(
  later: Touch,
  backup: Placed,
  tree: PathTree,
  peek: Peek,
): Promise<boolean> {
  const { owner } = later;
  const isTriggered = [...owner.node.before].some(
    ({ from, triggers }) => triggers && from === backup.node,
  );
  if ((owner.isConditional && !isTriggered) || savesFrom(owner, tree).length > 0) return false;
  owner.peeking ??= peek(owner.node).finally(() => {
    owner.peeking = undefined;
  });
  const steps = await owner.peeking;
  // A link or a mount fails for what is in its way, and a file for a source that is yet to come.
  return steps ? switches(later, steps) : !writes(later);
}

/** Why a backup is not renewed. */
export function whyBackupStays(
  placed: Placed,
  steps: readonly Step[],
  { tree }: Layout,
  peek: Peek,
): Promise<Hindrance | undefined> | undefined {
  const mayWait = overwrites(steps) && !placed.backup && !placed.isConditional;
  const later = mayWait ? savesFrom(placed, tree) : NONE;
  const [first] = later;
  if (!first) return undefined;
  const { path } = placed.main as Touch;
  const isRestored = [...(tree.at(path).users ?? NONE)].some(
    ({ owner }) => restoredBy(owner, tree) === placed,
  );
  return Promise.all(later.map((one) => isAboutToSwitch(one, placed, tree, peek))).then(
    (answers) => {
      const isDue = answers.includes(true);
      if (isDue && !placed.hasEnded) return undefined;
      placed.backup = isDue ? 'due' : 'deferred';
      // Under `keep` the source may have changed since it was read. And a mode is not held back.
      if (isDue || ATTRIBUTES.some((field) => changesField(steps, field)))
        throw racedError(`${path} is to be checked again`);
      const rule = `is renewed only before a change by ${first.owner.node.label}`;
      // Behind a link or a mount the source lives on, and the copy may be meant to follow it.
      const warns = !isRestored && !later.some(writes) && first.use !== 'unmount';
      const warning = `${path} differs from its source, and ${rule}, which requires it`;
      return { comment: `not run: it ${rule}`, ...(warns && { warning }) };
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

/** The states before it that have read a path which it changes or takes away, as far as that `counts`. */
function backupsBefore(
  placed: Placed,
  tree: PathTree,
  counts: (touch: Touch) => boolean,
  only?: Placed['backup'],
): Placed[] {
  const { main, node, touches } = placed;
  if (node.before.size === 0 || !touches.some(counts)) return [];
  const isTaken = (touch: Touch): boolean =>
    !!main && clears(main) && counts(main) && isCopied(touch) && isWithin(touch.path, main.path);
  const isOwn = (touch: Touch): boolean => touch.owner === placed && counts(touch);
  return [...node.before]
    .map(({ from }) => placedOf(from))
    .filter((one) => only === undefined || one.backup === only)
    .filter((one) => savesFrom(one, tree).some(isOwn) || one.touches.some(isTaken));
}

/** Throws as raced if a backup must be renewed before these steps. */
export function askForBackup(placed: Placed, steps: readonly Step[], tree: PathTree): void {
  const [backup] = backupsBefore(placed, tree, (touch) => displaces(touch, steps), 'deferred');
  if (!backup) return;
  backup.backup = 'due';
  throw racedError(`${backup.node.label} has yet to save what ${placed.node.label} changes`);
}

export function dueBackupOf({ before }: Node): Node | undefined {
  return [...before].find(({ from }) => placedOf(from).backup === 'due')?.from;
}

/** As a state ends. Gives the backups to look at again: their source is new, or a dry run could not see the change. */
export function noteSwitch(
  placed: Placed,
  steps: readonly Step[],
  tree: PathTree,
): readonly Node[] {
  const restored = placed.hasSucceeded && !placed.wasHindered && restoredBy(placed, tree);
  if (restored) restored.awaitsRestore = false;
  if (steps.length === 0 || placed.node.before.size === 0) return NONE;
  for (const one of backupsBefore(placed, tree, (touch) => displaces(touch, steps)))
    one.awaitsRestore = true;
  const isGuess = steps.some(({ action }) => action === 'foresee');
  const due = backupsBefore(
    placed,
    tree,
    ({ use }) => isGuess || (use === 'write' && creates(steps)),
    'deferred',
  );
  for (const one of isGuess ? due : NONE) one.backup = 'due';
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

// A restart is pending from the moment that a trigger starts to act. It is written to `runDir`
// before then, so that neither a failed run nor a killed process can lose it.

import { hasCode } from '../../base/errors.js';
import { childOf } from '../../base/paths.js';
import { serialize } from '../../base/serialize.js';
import {
  footprintOf,
  isAct,
  type State,
  type StateContext,
  type StateRef,
} from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { hostOf } from '../../host/host.js';
import { readRecord, updateRecord } from '../run-records.js';
import type { Goal, PendingRestart } from './goal.js';
import { isInUnitDirectory } from './unit-paths.js';

// The folder's name is part of the stored format.
const KIND = 'owed-restarts';

interface RunState {
  /** Tells this `apply` or `keep` from earlier ones. */
  run: string;
  written: number;
  hadRecords?: Promise<boolean>;
}

const keyOf = ({ scope, unit }: Goal): string => `${scope} ${unit}`;

function runStateOf(context: StateContext): RunState {
  return context.shared('pending restarts', () => ({
    run: `${process.pid}-${Math.random().toString(36).slice(2)}.`,
    written: 0,
  }));
}

function isPendingRestart(value: unknown): value is PendingRestart {
  const pending = value as Partial<PendingRestart> | null;
  return (
    typeof pending?.token === 'string' &&
    (pending.action === 'restart' || pending.action === 'reload')
  );
}

function listIn(stored: unknown): PendingRestart[] {
  return Array.isArray(stored) ? stored.filter(isPendingRestart) : [];
}

function update(
  goal: Goal,
  context: StateContext,
  change: (list: PendingRestart[]) => PendingRestart[],
): Promise<void> {
  const key = keyOf(goal);
  const changeStored = (stored: unknown): PendingRestart[] | undefined => {
    const list = change(listIn(stored));
    return list.length > 0 ? list : undefined;
  };
  // Each update reads and then writes, so those of one run are made one at a time.
  const { run } = runStateOf(context);
  return serialize(`${KIND} ${run} ${key}`, () => updateRecord(KIND, key, changeStored, context));
}

/** This state's own pending restarts, and any that an earlier run left for the unit. */
export async function readPendingRestarts(
  goal: Goal,
  context: StateContext,
): Promise<PendingRestart[]> {
  const runState = runStateOf(context);
  if (!goal.restartOn?.length && !goal.reloadOn?.length) {
    // Only an earlier run can have left one for it, and mostly one look shows that none has.
    runState.hadRecords ??= inspect(
      childOf(context.runDir, hostOf(context.limits).recordFolder + KIND),
      context.limits,
    ).then(
      ({ type }) => type === 'directory',
      (error: unknown) =>
        hasCode(error, 'ERR_TIMEOUT', 'ERR_ABORTED', 'EMFILE', 'ENFILE', 'ENOMEM'),
    );
    if (!(await runState.hadRecords)) return [];
  }
  const list = listIn(await readRecord(KIND, keyOf(goal), context));
  return list.filter(({ state, token }) => state === context.id || !token.startsWith(runState.run));
}

export function clearPendingRestarts(
  goal: Goal,
  tokens: string[],
  context: StateContext,
): Promise<void> {
  return update(goal, context, (list) => list.filter(({ token }) => !tokens.includes(token)));
}

/** Returns how to remove it again, unless the same was pending already. */
export async function recordPendingRestart(
  goal: Goal,
  trigger: State,
  context: StateContext,
): Promise<(() => Promise<void>) | undefined> {
  const isTrigger = (ref: StateRef): boolean =>
    typeof ref === 'string' ? ref === trigger.key || ref === trigger.id : ref.key === trigger.key;
  const action = goal.restartOn?.some(isTrigger)
    ? 'restart'
    : goal.reloadOn?.some(isTrigger) && 'reload';
  if (!action) return undefined;

  const runState = runStateOf(context);
  const { paths } = footprintOf(trigger, context);
  const pending: PendingRestart = {
    token: `${runState.run}${++runState.written}`,
    state: context.id,
    trigger: trigger.key,
    action,
    // A `unitFile` has systemd reload by itself.
    unitFile:
      trigger.kind !== 'unitFile' &&
      paths.some(({ use, path }) => isAct(use) && isInUnitDirectory(path, goal.scope)),
  };
  let wasPending = false;
  await update(goal, context, (list) => {
    const others = list.filter(
      (old) =>
        old.state !== pending.state || old.trigger !== pending.trigger || old.action !== action,
    );
    wasPending = others.length < list.length;
    return [...others, pending];
  });
  return wasPending ? undefined : () => clearPendingRestarts(goal, [pending.token], context);
}

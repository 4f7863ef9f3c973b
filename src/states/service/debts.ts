// A restart is owed from the moment that a trigger starts to act. It is written to `runDir` before
// then, so that neither a failed run nor a killed process can lose it.
import type { State, StateContext, StateRef } from '../../engine/state.js';
import { hasCode } from '../../errors.js';
import { inspect } from '../../fs/entries.js';
import { childOf } from '../../paths.js';
import { readRecord, removeRecord, writeRecord } from '../run-records.js';
import type { Debt, Goal } from './goal.js';
import { isInUnitDirectory } from './unit-paths.js';

const KIND = 'owed-restarts';

interface Ledger {
  /** Tells this `apply` or `keep` from earlier ones. */
  run: string;
  written: number;
  /** By record, the last update. Each reads and then writes, so they take turns. */
  updates: Map<string, Promise<unknown>>;
  hadRecords?: Promise<boolean>;
}

const keyOf = ({ scope, unit }: Goal): string => `${scope} ${unit}`;

function ledgerOf(context: StateContext): Ledger {
  return context.shared('service debts', () => ({
    run: `${process.pid}-${Math.random().toString(36).slice(2)}.`,
    written: 0,
    updates: new Map(),
  }));
}

function isDebt(value: unknown): value is Debt {
  const debt = value as Partial<Debt> | null;
  return typeof debt?.token === 'string' && (debt.action === 'restart' || debt.action === 'reload');
}

async function readAll(goal: Goal, context: StateContext): Promise<Debt[]> {
  const stored = await readRecord(KIND, keyOf(goal), context);
  return Array.isArray(stored) ? stored.filter(isDebt) : [];
}

function update(
  goal: Goal,
  context: StateContext,
  change: (debts: Debt[]) => Debt[],
): Promise<void> {
  const key = keyOf(goal);
  const write = async (): Promise<void> => {
    const debts = change(await readAll(goal, context));
    if (debts.length > 0) await writeRecord(KIND, key, debts, context);
    else await removeRecord(KIND, key, context);
  };
  const { updates } = ledgerOf(context);
  const updated = (updates.get(key) ?? Promise.resolve()).then(write, write);
  updates.set(key, updated);
  return updated;
}

/** What this state owes: its own debts, and any that an earlier run left for the unit. */
export async function readDebts(goal: Goal, context: StateContext): Promise<Debt[]> {
  const ledger = ledgerOf(context);
  if (!goal.restartOn?.length && !goal.reloadOn?.length) {
    // Only an earlier run can have left it a debt, and mostly one look shows that none has.
    ledger.hadRecords ??= inspect(childOf(context.runDir, KIND), context.limits).then(
      ({ type }) => type === 'directory',
      (error: unknown) => hasCode(error, 'ERR_TIMEOUT'),
    );
    if (!(await ledger.hadRecords)) return [];
  }
  const debts = await readAll(goal, context);
  return debts.filter(({ state, token }) => state === context.id || !token.startsWith(ledger.run));
}

export function clearDebts(goal: Goal, tokens: string[], context: StateContext): Promise<void> {
  return update(goal, context, (debts) => debts.filter(({ token }) => !tokens.includes(token)));
}

/** Returns how to take the debt back, unless the same was owed already. */
export async function recordDebt(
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

  const ledger = ledgerOf(context);
  const place = trigger.definition.place?.(trigger.wanted);
  const debt: Debt = {
    token: `${ledger.run}${++ledger.written}`,
    state: context.id,
    trigger: trigger.key,
    action,
    unitFile: !!place && isInUnitDirectory(place.path, goal.scope),
  };
  let wasOwed = false;
  await update(goal, context, (debts) => {
    const others = debts.filter(
      (old) => old.state !== debt.state || old.trigger !== debt.trigger || old.action !== action,
    );
    wasOwed = others.length < debts.length;
    return [...others, debt];
  });
  return wasOwed ? undefined : () => clearDebts(goal, [debt.token], context);
}

// Keeps a list of states that may change: turns hints into looks, as each state's back-off allows.
import { formatDuration, now, repeat, within } from '../base/limits.js';
import type { BackoffSettings } from './backoff.js';
import { declaresSame } from './declaration.js';
import { type Graph, GraphChange } from './graph.js';
import { invalidStates, type Node } from './node.js';
import type { Pauses } from './pauses.js';
import { type Pass, StateRecord, type Watch } from './record.js';
import { mergeResults, mustRetry, type Report, reportOf, type StateResult } from './report.js';
import { skipped } from './requisites.js';
import { Runner } from './runner.js';
import type { Session } from './session.js';
import { inSlices } from './slices.js';
import type { State, StateContext } from './state.js';
import type { Task } from './task.js';
import { disarm, Watches } from './watches.js';

// A look changes nothing, so one that hangs need not hold up whoever wants to undo its state.
const DROPPED_LOOK_MS = 1000;
const STALL_CHECK_MS = 250;

export interface ReconcilerOwner {
  pauses: Pauses;
  onDropped(): void;
  onNews(result: StateResult): void;
  onFlapping(result: StateResult): void;
  /** The status of some state may be about to change. */
  onUpdate(): void;
}

// Without the disk that they wait for, they would write underneath its mount point.
function refuseWaitingDependents(node: Node, leaving: ReadonlySet<Node>): void {
  const edge = [...node.after].find(({ to, kind }) => kind === 'needs' && !leaving.has(to));
  if (edge)
    throw invalidStates(`${edge.to.label} waits for ${node.label}; remove both, or neither`);
}

export class Reconciler {
  readonly #runner: Runner<StateRecord>;
  readonly #watches: Watches;
  readonly #passes = new Set<Pass>();
  /** What was dropped and has not ended yet. */
  readonly #leaving = new Set<Promise<unknown>>();
  /** Marked along with their requisites, since the last microtask. */
  readonly #justMarked = new Set<StateRecord>();
  #stopped = false;

  /** `graph` is empty. */
  constructor(
    graph: Graph,
    private readonly session: Session,
    settings: BackoffSettings & { probeIntervalMs: number },
    private readonly owner: ReconcilerOwner,
  ) {
    this.#runner = new Runner(graph, session, {
      newTask: (node) => new StateRecord(node, settings),
      admits: (record, isEarly) => this.#admits(record, isEarly),
      onResult: (record, result) => this.#onResult(record, result),
      onLateResult: (task, result) => {
        if (task.isDropped) task.reported = mergeResults(task.reported, result);
        owner.onNews(result);
      },
      onHasRun: (task: Task & { pass?: Pass | undefined }) => {
        if (task.pass && --task.pass.pending === 0) task.pass.end();
      },
      onRevisit: extendPass,
      onIdle: () => void session.runDeferred(),
    });
    this.#watches = new Watches(session, settings.probeIntervalMs, (record) => this.hint(record));
  }

  /** In the order that the states were given. */
  get records(): StateRecord[] {
    return Array.from(this.#runner.graph.nodes, (node) => this.#runner.mainTask(node));
  }

  find(key: string): StateRecord | undefined {
    return this.#runner.find(key);
  }

  arm({ key }: State, context: StateContext): Promise<unknown> | undefined {
    const record = this.find(key);
    return record && this.#watches.arm(record, this.#runner.graph.plugin, context);
  }

  /** Keeps the states of `graph` in place of all others, and cuts the passes under way short. */
  async replace(graph: Graph): Promise<Report> {
    const runner = this.#runner;
    for (const pass of this.#passes) pass.end();
    const oldWatches: (Watch | undefined)[] = [];
    for (const record of this.records) {
      const { state } = record.node;
      const successor = graph.find(state)?.state;
      record.isNew = !successor || !declaresSame(state, successor);
      if (!record.isNew) continue;
      oldWatches.push(this.#watches.take(record));
      if (!successor) {
        this.#track(this.#drop(record));
        continue;
      }
      void cancel(record);
      record.retry = undefined;
      record.hasConverged = false;
      record.isEdited = true;
      if (record.carried?.result.status === 'failed') record.carried = undefined;
      record.resetBackoff();
    }
    const earlier = runner.graph;
    runner.graph = graph;
    const nodes = [...graph.nodes];
    const records = nodes.map((node) => runner.adopt(node, runner.find(node.state, earlier)));
    this.applyPauses();
    const since = now();
    for (const record of records) runner.mark(record, since);
    const pass = this.#beginPass(records);
    runner.reorder(nodes);
    // A list that is merely loaded again during its first pass keeps the order of that pass.
    const mayPassOver = records.some(({ isNew }) => isNew) || records.every(({ last }) => last);
    if (mayPassOver && records.some(({ isNew }) => !isNew)) {
      runner.passOverStalled(records);
      void pass.then(repeat(STALL_CHECK_MS, () => runner.passOverStalled(records)));
    }
    // The old watches stay until the new ones are armed, so that no shared watcher is torn down.
    this.#track(pass.then(() => disarm(oldWatches)));
    await Promise.all(this.#leaving);
    return pass;
  }

  /** For `add`, with no other change of the list in between. */
  prepare(states: readonly State[]): Promise<Node[]> {
    return inSlices(this.#runner.graph.prepare(states));
  }

  add(nodes: readonly Node[]): Promise<Report> {
    const change = new GraphChange();
    this.#runner.graph.insert(nodes, change);
    const records = nodes.map((node) => this.#runner.adopt(node));
    if (!this.owner.pauses.isEmpty) this.applyPauses();
    for (const record of records) this.#markWithRequisites(record);
    this.#follow(change);
    return this.#beginPass(records);
  }

  remove(records: ReadonlySet<StateRecord>): Promise<unknown> {
    const change = new GraphChange();
    const nodes = new Set(Array.from(records, ({ node }) => node));
    for (const { node, last } of records)
      if (last?.result.status === 'waiting') refuseWaitingDependents(node, nodes);
    this.#runner.graph.remove(nodes, change);
    const watches = Array.from(records, (record) => this.#watches.take(record));
    const ending = Array.from(records, (record) => this.#drop(record));
    this.#follow(change);
    return this.#track(Promise.all([...ending, disarm(watches)]));
  }

  /** Brings each state in line with the pauses: it stops if one has begun, and is checked if one has ended. */
  applyPauses(): void {
    this.owner.onUpdate();
    const { records } = this;
    const { pauses } = this.owner;
    const paused = pauses.assign(records.map(({ node }) => node));
    for (const record of records) {
      const wasPaused = record.pausedAs !== undefined;
      record.pausedAs = paused.get(record.node);
      if (!wasPaused || record.pausedAs !== undefined) continue;
      record.resetBackoff();
      this.hint(record);
    }
    const stopping = new Set(pauses.isAllPaused ? records.map(({ node }) => node) : paused.keys());
    for (const node of stopping) {
      for (const { to, kind } of node.after) if (kind === 'needs') stopping.add(to);
      this.#interrupt(this.#runner.mainTask(node));
    }
    if (pauses.isAllPaused) this.#runner.interruptDropped();
  }

  // The marks are refused, and so wait for the pause to end.
  #interrupt(record: StateRecord): void {
    const { cycle, early, dirty } = record;
    if (!cycle && !early?.cycle && !dirty) return;
    this.#markWithRequisites(record);
    early?.cycle?.interrupt();
    cycle?.interrupt();
  }

  #isPaused({ pausedAs }: StateRecord): boolean {
    return pausedAs !== undefined || this.owner.pauses.isAllPaused;
  }

  /** Has the state looked at again, as soon as its back-off allows. */
  hint(record: StateRecord): void {
    if (this.#stopped || record.isDropped) return;
    const time = now();
    record.backoff.notice(time);
    if (record.cycle && !record.cycle.isCancelled) record.isCheckPending = true;
    else if (record.timer) return;
    else if (time < record.backoff.quietUntil) this.#lookAt(record.backoff.quietUntil, record);
    else this.#markWithRequisites(record);
  }

  /** Starts nothing more. Resolves once the cycles that had begun their steps have ended. */
  stop(): Promise<unknown> {
    this.#stopped = true;
    this.#runner.stop();
    this.#watches.stopPolling();
    for (const pass of this.#passes) pass.end();
    const ending: Promise<unknown>[] = [];
    for (const record of this.records) {
      record.cancelTimer();
      if (record.cycle || record.early?.cycle) ending.push(cancel(record));
    }
    return Promise.all(ending);
  }

  /** After `stop`: disarms every watch. */
  async close(): Promise<void> {
    const watches = this.records.map((record) => this.#watches.take(record));
    await Promise.all([disarm(watches), ...this.#leaving]);
  }

  #track(leaving: Promise<unknown> | undefined): Promise<unknown> {
    if (!leaving) return Promise.resolve();
    this.#leaving.add(leaving);
    return leaving.then(() => this.#leaving.delete(leaving));
  }

  /** Gives a promise if something of the state is still under way. */
  #drop(record: StateRecord): Promise<unknown> | undefined {
    const { key } = record.node.state;
    record.cancelTimer();
    this.owner.onDropped();
    const steps = this.#runner.drop(record);
    const abandoned = this.session.abandoned.get(key);
    if (!abandoned) return steps;
    const look = within(abandoned, 'a look', { timeoutMs: DROPPED_LOOK_MS }).catch(() => {});
    return Promise.all([steps, look]);
  }

  #follow({ reordered, withOtherNeeds }: GraphChange): void {
    this.owner.onUpdate();
    this.#runner.reorder(reordered);
    for (const node of withOtherNeeds) this.#markWithRequisites(this.#runner.mainTask(node));
    this.#runner.pumpSoon();
  }

  /** The records are marked, and have not run since. */
  #beginPass(records: StateRecord[]): Promise<Report> {
    const start = now();
    this.#runner.pumpSoon();
    return new Promise((resolve) => {
      const end = (): void => {
        this.#passes.delete(pass);
        const results = records.map((record) => record.reported ?? this.#notRun(record));
        for (const record of records) record.pass = record.reported = undefined;
        resolve(reportOf(results, now() - start));
        // A state that hangs keeps the runner from ever being idle.
        void this.session.runDeferred();
      };
      const pass: Pass = { pending: records.length, end };
      this.#passes.add(pass);
      for (const record of records) record.pass = pass;
      if (records.length === 0) end();
    });
  }

  #notRun(record: StateRecord): StateResult {
    const { node, last, backoff } = record;
    if (!record.hasRun || record.isDropped)
      return skipped(node, 'ERR_ABORTED', 'the run was cut short').result;
    if (backoff.notBefore <= record.since || !last || this.#isPaused(record))
      return skipped(node, 'ERR_PAUSED', 'it, or a state it needs, is paused or flapping').result;
    if (mustRetry(last.result)) return { ...last.result, changes: [], durationMs: 0 };
    return skipped(node, 'ERR_PAUSED', 'it is flapping, so its next check has to wait').result;
  }

  // Its hint may have come before theirs, and be only a consequence of their drift.
  #markWithRequisites(start: StateRecord): void {
    const runner = this.#runner;
    const justMarked = this.#justMarked;
    if (justMarked.size === 0) queueMicrotask(() => justMarked.clear());
    const since = now();
    const stack = [start];
    for (let record = stack.pop(); record; record = stack.pop()) {
      const isDone = record.dirty && justMarked.has(record);
      runner.mark(record, since);
      if (isDone) continue;
      justMarked.add(record);
      for (const { from, kind } of record.node.before) {
        if (kind !== 'needs' && !from.main) continue;
        const requisite = runner.mainTask(from);
        // One that has failed will be tried again in its own time, and until then blocks this one.
        if (from.main || !requisite.hasFailed) stack.push(requisite);
      }
    }
    runner.pumpSoon();
  }

  #lookAt(time: number, record: StateRecord): void {
    record.cancelTimer();
    record.timer = setTimeout(
      () => {
        record.timer = undefined;
        // A timer may fire a little early.
        record.backoff.quietUntil = 0;
        if (record.backoff.notBefore <= time) record.backoff.notBefore = 0;
        this.hint(record);
      },
      Math.min(Math.max(0, time - now()), 2 ** 31 - 1),
    ).unref();
  }

  // A requisite whose check is pending may have drifted, so nothing is built on it.
  #unsureRequisite({ before }: Node): StateRecord | undefined {
    for (const { from, kind } of before) {
      const requisite = kind === 'needs' ? this.#runner.mainTask(from) : undefined;
      if (requisite?.isCheckPending && !requisite.hasFailed) return requisite;
    }
    return undefined;
  }

  #admits(record: StateRecord, isEarlyPass: boolean): boolean {
    const { notBefore } = record.backoff;
    const isTooSoon = now() < notBefore;
    const isFree = !isTooSoon && !this.#isPaused(record);
    if (isEarlyPass) return isFree;
    if (isTooSoon) this.#lookAt(notBefore, record);
    const unsure = this.#unsureRequisite(record.node);
    if (unsure) unsure.heldBack = (unsure.heldBack ?? new Set<StateRecord>()).add(record);
    record.isCheckPending = !isFree || unsure !== undefined;
    return !record.isCheckPending;
  }

  /** What a new declaration makes other states do, such as a restart, is no repair either. */
  #passOnChange({ node }: StateRecord): void {
    for (const { to, kind } of node.after) {
      if (kind !== 'follows') this.#runner.mainTask(to).followsChange = true;
    }
  }

  #onResult(record: StateRecord, result: StateResult): void {
    const { backoff, reported, heldBack } = record;
    const time = now();
    const wasFlapping = backoff.isFlapping(time);
    const hasWaited = record.last?.result.status === 'waiting';
    const isDeclared = !record.hasConverged || record.followsChange || hasWaited;
    const isRepair = !isDeclared && !reported;
    record.followsChange = false;
    record.isEdited = false;
    if (isDeclared && result.status === 'changed') this.#passOnChange(record);
    backoff.record(result, isRepair, time);
    if (isRepair && result.status === 'changed') {
      result.isRepair = true;
      record.lastRepair = { at: Date.now(), changes: result.changes };
    }

    if (result.status === 'changed' && backoff.isFlapping(time)) {
      const wait = formatDuration(backoff.notBefore - time);
      result.warnings.push(
        `it is flapping: something keeps undoing it, so the next repair waits ${wait}`,
      );
      if (!wasFlapping) this.owner.onFlapping(result);
    }
    this.owner.onUpdate();
    if (record.pass) record.reported = mergeResults(reported, result);
    if (record.isNews(result)) {
      record.news = result;
      this.owner.onNews(result);
    }

    if (mustRetry(result)) this.#lookAt(backoff.notBefore, record);
    // Once the runner has let the states after this one go ahead.
    else if (record.isCheckPending) queueMicrotask(() => this.hint(record));
    record.isCheckPending = false;
    record.heldBack = undefined;
    for (const other of heldBack ?? []) {
      if (other.isCheckPending && !other.cycle && !other.isDropped) this.#runner.mark(other);
    }
  }
}

/** One pass is enough, as one `apply` is: it waits for a revisit, which an earlier failure does not delay. */
function extendPass(record: StateRecord): void {
  if (!record.pass) return;
  if (record.reported?.status === 'failed') record.resetBackoff();
  if (record.hasRun) record.pass.pending++;
  record.hasRun = false;
}

function cancel({ cycle, early }: StateRecord): Promise<unknown> {
  return Promise.all([early?.cycle?.cancel(), cycle?.cancel()]);
}

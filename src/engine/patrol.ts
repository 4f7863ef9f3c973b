// Keeps one list of states: turns hints into looks, at the pace that each state has earned.
import { formatDuration, now } from '../limits.js';
import { skipped } from './gate.js';
import type { Graph } from './graph.js';
import { Kept } from './kept.js';
import type { Node } from './node.js';
import type { PaceSettings } from './pace.js';
import {
  hasChanged,
  hasSucceeded,
  mergeResults,
  type Report,
  reportOf,
  type StateResult,
} from './report.js';
import { Runner } from './runner.js';
import type { Session } from './session.js';

export interface PatrolOwner {
  isPaused(): boolean;
  onNews(result: StateResult): void;
  onFlapping(result: StateResult): void;
}

export class Patrol {
  /** Settles once every state has had its first turn, or the patrol is stopped. */
  readonly firstPass: Promise<Report>;
  readonly #kept = new Map<Node, Kept>();
  readonly #runner: Runner;
  #firstResults: Map<Node, StateResult> | undefined = new Map();
  #endFirstPass = (): void => {};
  #isPumpDue = false;
  #stopped = false;

  constructor(
    readonly graph: Graph,
    session: Session,
    settings: PaceSettings,
    private readonly owner: PatrolOwner,
    earlier?: Patrol,
  ) {
    const start = now();
    this.firstPass = new Promise((resolve) => {
      this.#endFirstPass = () => {
        const results = this.#firstResults;
        this.#firstResults = undefined;
        const resultOf = (node: Node): StateResult => results?.get(node) ?? this.#notRun(node);
        if (results) resolve(reportOf(graph.states.map(resultOf), now() - start));
      };
    });
    this.#runner = new Runner(graph, session, {
      admits: (node) => this.#admits(node),
      onResult: (node, result) => this.#onResult(node, result),
      onFirstPass: () => this.#endFirstPass(),
      onIdle: () => void session.runDeferred(),
    });
    for (const node of graph.states) {
      const twin = earlier?.graph.find(node.state);
      const kept = (twin && earlier?.keptOf(twin)) ?? new Kept(settings);
      kept.pace.forgive();
      Object.assign(kept, { isLooking: false, isOwed: false });
      this.#kept.set(node, kept);
    }
    if (earlier) this.#runner.inherit(earlier.#runner);
    this.#pumpSoon();
  }

  keptOf(node: Node): Kept {
    return this.#kept.get(node) as Kept;
  }

  /** Has the state looked at again, as soon as its pace allows. */
  hint(node: Node): void {
    const kept = this.keptOf(node);
    if (this.#stopped) return;
    kept.pace.notice(now());
    if (kept.isLooking) kept.isOwed = true;
    else if (!kept.timer) this.#markWithRequisites(node);
  }

  stop(): void {
    this.#stopped = true;
    this.#runner.stop();
    for (const kept of this.#kept.values()) kept.cancelTimer();
    this.#endFirstPass();
  }

  #notRun(node: Node): StateResult {
    const [code, why] = this.#stopped
      ? ['ERR_ABORTED', 'the run was cut short']
      : ['ERR_PAUSED', 'it, or a state it needs, is paused'];
    return skipped(node, code, why).result;
  }

  // Its hint may have come before theirs: a directory vanishes because the mount below it did,
  // and must not be made on the filesystem underneath.
  #markWithRequisites(start: Node): void {
    const nodes = new Set([start]);
    for (const node of nodes) {
      this.#runner.mark(node);
      for (const { from, bond } of node.before) {
        if (bond !== 'needs' && !from.main) continue;
        const requisite = from.main ?? from;
        // One that has failed will be tried again at its own pace, and until then blocks this one.
        if (from.main || this.keptOf(requisite).last?.status !== 'failed') nodes.add(requisite);
      }
    }
    this.#pumpSoon();
  }

  #pumpSoon(): void {
    if (this.#isPumpDue) return;
    this.#isPumpDue = true;
    queueMicrotask(() => {
      this.#isPumpDue = false;
      this.#runner.pump();
    });
  }

  #lookLater(node: Node, kept: Kept): void {
    const waitMs = Math.max(0, kept.pace.notBefore - now());
    kept.timer ??= setTimeout(
      () => {
        kept.timer = undefined;
        kept.pace.notBefore = 0;
        this.hint(node);
      },
      Math.min(waitMs, 2 ** 31 - 1),
    );
  }

  #admits(node: Node): boolean {
    const kept = this.keptOf(node.main ?? node);
    const isEarly = now() < kept.pace.notBefore;
    // A requisite that is owed a look may have drifted, so nothing is built on it.
    const isUnsure = ({ from, bond }: Node['before'][number]): boolean => {
      const requisite = bond === 'needs' ? this.keptOf(from) : undefined;
      return !!requisite?.isOwed && requisite.last?.status !== 'failed';
    };
    const isAdmitted =
      !isEarly && !kept.paused && !this.owner.isPaused() && !node.before.some(isUnsure);
    if (node.main) return isAdmitted;
    if (isEarly) this.#lookLater(node, kept);
    kept.isLooking = isAdmitted;
    kept.isOwed = !isAdmitted;
    return isAdmitted;
  }

  #onResult(node: Node, result: StateResult): void {
    if (this.#stopped) {
      if (hasChanged(result)) this.owner.onNews(result);
      return;
    }
    const kept = this.keptOf(node);
    const { pace } = kept;
    const wasFlapping = pace.isFlapping(now());
    const first = this.#firstResults?.get(node);
    this.#firstResults?.set(node, first ? mergeResults(first, result) : result);
    pace.record(result, kept.hasConverged && !first, now());
    kept.hasConverged ||= hasSucceeded(result);
    kept.isLooking = false;

    if (result.status === 'changed' && pace.isFlapping(now())) {
      const wait = formatDuration(pace.notBefore - now());
      result.warnings.push(
        `it is flapping: something keeps undoing it, so the next repair waits ${wait}`,
      );
      if (!wasFlapping) this.owner.onFlapping(result);
    }
    if (kept.isNews(result)) {
      kept.news = result;
      this.owner.onNews(result);
    }
    kept.last = result;

    if (result.status === 'failed' || result.error?.code === 'ERR_SHUTTING_DOWN') {
      this.#lookLater(node, kept);
    } else if (kept.isOwed) {
      // Once the runner has let the states after this one go ahead.
      queueMicrotask(() => this.hint(node));
    }
    kept.isOwed = false;
    for (const { to, bond } of node.after) {
      if (bond === 'needs' && this.keptOf(to).isOwed && !this.keptOf(to).isLooking)
        this.#runner.mark(to);
    }
  }
}

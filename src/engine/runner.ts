// Runs the states that are marked, each once those before it are done. `apply` marks all once;
// `keep` goes on marking.
import { now } from '../limits.js';
import { isWithin } from '../paths.js';
import { type CycleOutcome, runCycle } from './cycle.js';
import { gate, mountAbove, skipped, type Verdict } from './gate.js';
import type { Graph } from './graph.js';
import type { Node } from './node.js';
import { hasChanged, hasSucceeded, mergeResults, type StateResult } from './report.js';
import { callListener, type Session } from './session.js';

const DEFAULT_CONCURRENCY = 32;
// When no state has ended for this long, those at work are taken to be stuck and more are let in.
const STALL_MS = 100;

class Task {
  marked = true;
  running = false;
  /** Marked, running or waiting for a revisit: what comes after it has to wait. */
  active = true;
  hasRun = false;
  hasConverged = false;
  blockers: number;
  /** How many revisits it waits for, and the mounts that wait for its own. */
  revisits = 0;
  revisitFor: Task[] = [];
  fired: Set<string> | undefined;
  /** What its early pass did, until that is reported. */
  recovered: StateResult | undefined;
  last: Verdict | undefined;

  constructor(
    readonly node: Node,
    public since: number,
  ) {
    this.blockers = node.before.length;
  }
}

export interface RunnerHooks {
  /** Whether the state may run now. If not, its mark is dropped. */
  admits?(node: Node): boolean;
  onResult(node: Node, result: StateResult): void;
  /** Every state has had its first turn, revisits included. */
  onFirstPass?(): void;
  onIdle(): void;
}

export class Runner {
  readonly #tasks: Task[] = [];
  readonly #realPaths = new Map<Node, string>();
  #ready: Task[] = [];
  #nextReady = 0;
  #running = 0;
  #active: number;
  #limit: number;
  #stallTimer: NodeJS.Timeout | undefined;
  #stopped = false;
  #yetToRun: number;
  readonly #isKeeping: boolean;

  constructor(
    private readonly graph: Graph,
    private readonly session: Session,
    private readonly hooks: RunnerHooks,
  ) {
    const since = now();
    this.#tasks.length = graph.nodes.length;
    for (const node of graph.nodes) {
      const task = new Task(node, since);
      this.#tasks[node.rank] = task;
      if (task.blockers === 0) this.#ready.push(task);
    }
    this.#active = graph.nodes.length;
    this.#yetToRun = graph.nodes.length;
    this.#isKeeping = session.supervisor !== undefined;
    this.#limit = session.settings.concurrency ?? DEFAULT_CONCURRENCY;
  }

  /** Asks for another look at a state. Call `pump` after the last mark. */
  mark(node: Node): void {
    if (node.recovery) this.mark(node.recovery);
    const task = this.#task(node);
    task.marked = true;
    task.since = now();
    this.#update(task);
  }

  /** Starts no more states. */
  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#stallTimer);
  }

  /** Takes over what the runner of an earlier list knew of the states that stay. */
  inherit(earlier: Runner): void {
    for (const node of this.graph.states) {
      const twin = earlier.graph.find(node.state);
      if (!twin) continue;
      const { fired, hasConverged } = earlier.#task(twin);
      Object.assign(this.#task(node), { fired, hasConverged });
    }
  }

  /** Starts whatever can start. */
  pump(): void {
    while (!this.#stopped && this.#running < this.#limit && this.#nextReady < this.#ready.length) {
      const task = this.#ready[this.#nextReady++] as Task;
      if (task.marked && !task.running && task.blockers === 0) this.#start(task);
    }
    if (this.#nextReady === this.#ready.length) {
      this.#ready = [];
      this.#nextReady = 0;
      clearTimeout(this.#stallTimer);
      this.#stallTimer = undefined;
    } else if (this.session.settings.concurrency === undefined && !this.#stopped) {
      this.#stallTimer ??= setTimeout(() => this.#widen(), STALL_MS);
      this.#stallTimer.refresh();
    }
    if (this.#yetToRun === 0) {
      this.#yetToRun = -1;
      this.hooks.onFirstPass?.();
    }
    if (this.#active > 0) return;
    this.#limit = this.session.settings.concurrency ?? DEFAULT_CONCURRENCY;
    this.hooks.onIdle();
  }

  #widen(): void {
    this.#limit += DEFAULT_CONCURRENCY;
    this.pump();
  }

  #task(node: Node): Task {
    return this.#tasks[node.rank] as Task;
  }

  readonly #lastOf = (node: Node): Verdict | undefined => this.#task(node).last;

  #start(task: Task): void {
    const { node, fired, recovered } = task;
    const { settings } = this.session;
    task.marked = false;
    if (this.hooks.admits && !this.hooks.admits(node)) {
      this.#release(task);
      return;
    }
    let verdict: Verdict | undefined;
    if (recovered?.status === 'failed') verdict = { result: recovered };
    else if (settings.signal?.aborted)
      verdict = skipped(node, 'ERR_ABORTED', 'the run was aborted');
    else if (!node.main) verdict = gate(node, this.graph, this.#lastOf, fired);
    if (verdict) {
      this.#settle(task, verdict);
      return;
    }

    if (task.last?.result.status === 'would-change' && node.place)
      this.session.forecast.remove(node.place);
    task.running = true;
    task.fired = undefined;
    this.#running++;
    if (settings.onStart && !node.main) {
      const { id, kind, name } = node.state;
      callListener(settings.onStart, { id, kind, name });
    }
    const repairing = this.#isKeeping && task.hasConverged;
    const occasion = {
      since: task.since,
      repairing,
      recovering: !!node.main,
      mountAbove: settings.dryRun ? undefined : mountAbove(node, this.#lastOf),
      fired,
    };
    runCycle(node, this.session, occasion, ({ result, realPath }: CycleOutcome) => {
      task.running = false;
      this.#running--;
      if (realPath !== undefined && realPath !== node.place?.path)
        this.#realPaths.set(node, realPath);
      // A reaction that failed is still owed.
      if (fired && !hasSucceeded(result)) task.fired = new Set([...fired, ...(task.fired ?? [])]);
      this.#settle(task, { result, realPath });
      this.pump();
    });
  }

  #settle(task: Task, verdict: Verdict): void {
    const { node, recovered } = task;
    const { dryRun } = this.session.settings;
    const changed = hasChanged(verdict.result);
    if (changed) this.#spread(task, verdict.result);
    else if (task.last?.result.status === 'would-change' && node.place) {
      // They were judged by a forecast that no longer holds.
      for (const below of this.graph.within(node.place.path)) if (below !== node) this.mark(below);
    }

    if (node.main) {
      // In a dry run the state's own pass plans the same again.
      const matters = verdict.result.status === 'failed' || (changed && !dryRun);
      if (matters) this.#task(node.main).recovered = verdict.result;
    } else {
      if (recovered && recovered !== verdict.result) {
        verdict.result = mergeResults(recovered, verdict.result);
      }
      const succeeded = hasSucceeded(verdict.result);
      const turned = task.last && hasSucceeded(task.last.result) !== succeeded;
      if (this.#isKeeping ? turned || changed : turned && succeeded) {
        for (const { to, bond } of node.after) if (bond !== 'follows') this.mark(to);
      }
      task.recovered = undefined;
      task.last = verdict;
      task.hasConverged ||= succeeded;
      this.hooks.onResult(node, verdict.result);
    }
    this.#release(task);
  }

  /** Tells the states that a change concerns. */
  #spread(task: Task, result: StateResult): void {
    const { node } = task;
    for (const subscriber of (node.main ?? node).subscribers) {
      const other = this.#task(subscriber);
      other.fired = (other.fired ?? new Set<string>()).add(node.state.key);
      if (!other.marked) this.mark(subscriber);
    }
    if (!node.place) return;
    const swapsMount =
      node.place.role !== 'entry' && result.changes.some(({ field }) => field === 'mounted');
    if (this.session.settings.dryRun) this.session.forecast.add(node.place, swapsMount);
    else if (swapsMount) this.#revisitBelow(task, node.place.path);
  }

  // A mount hides what earlier states did at and below its path, so they are looked at again.
  #revisitBelow(mount: Task, declared: string): void {
    const path = this.#realPaths.get(mount.node) ?? declared;
    const hidden = new Set([...this.graph.within(declared), ...this.graph.within(path)]);
    for (const [node, realPath] of this.#realPaths) if (isWithin(realPath, path)) hidden.add(node);
    for (const node of hidden) {
      const task = this.#task(node.main ?? node);
      const at = this.#realPaths.get(node) ?? node.place?.path;
      if (task.marked || (node.place?.role !== 'entry' && (at === path || at === declared)))
        continue;
      this.mark(task.node);
      // What comes after the mount waits for them, unless they may come after it themselves.
      if (task.node.rank > mount.node.rank) continue;
      mount.revisits++;
      task.revisitFor.push(mount);
    }
  }

  #release(task: Task): void {
    if (!task.marked) {
      for (const mount of task.revisitFor.splice(0)) {
        mount.revisits--;
        this.#update(mount);
      }
    }
    this.#update(task);
  }

  #update(task: Task): void {
    if (task.marked && !task.running && task.blockers === 0) this.#ready.push(task);
    const active = task.marked || task.running || task.revisits > 0;
    if (active === task.active) return;
    task.active = active;
    this.#active += active ? 1 : -1;
    for (const { to, bond } of task.node.after) {
      if (bond === 'follows' && task.hasRun) continue;
      const next = this.#task(to);
      next.blockers += active ? 1 : -1;
      if (next.blockers === 0 && next.marked) this.#ready.push(next);
    }
    if (!task.hasRun) this.#yetToRun--;
    task.hasRun = true;
  }
}

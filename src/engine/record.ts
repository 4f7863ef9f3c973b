// All that a keeper knows of one state. It outlives `update` if the state's id does.
import { now } from '../base/limits.js';
import { Backoff, type BackoffSettings } from './backoff.js';
import type { Node } from './node.js';
import { mustRetry, type StateResult } from './report.js';
import type { Change } from './state.js';
import { Task } from './task.js';

/** How one kept state is doing. */
export interface KeptStatus {
  id: string;
  kind: string;
  name: string;
  /** How its last look ended; `pending` before the first, or if it was edited and can't be looked at yet. */
  status: StateResult['status'] | 'pending';
  /** It is `skipped` as unsupported, or needs a state that is. That leaves `converged` true. */
  unsupported?: true;
  paused: boolean;
  /** The id that was paused, if the state has been renamed since. */
  pausedAs?: string;
  /** Something keeps undoing it, so its repairs are slowed. */
  flapping: boolean;
  repairs: number;
  failures: number;
  /** From noticing the drift to the end of the repair: the last one, and all together. */
  lastRepairMs?: number;
  totalRepairMs: number;
  /** When the last repair ended, in milliseconds since the epoch, and what it mended. */
  lastRepair?: { at: number; changes: Change[] };
  /** The time until a state that failed is tried again. */
  retryInMs?: number;
  /** The last result that was news. */
  result?: StateResult;
}

/** Whether a state leaves nothing to be done. */
export function isConverged({ status, unsupported }: KeptStatus): boolean {
  return ['unchanged', 'changed', 'waiting'].includes(status) || unsupported === true;
}

/** A watch that is armed or being armed. It gives the function that disarms it. */
export type Watch = Promise<(() => unknown) | undefined>;

/** One turn for each of some states, which a caller waits for. */
export interface Pass {
  /** How many have not had theirs yet. */
  pending: number;
  end(): void;
}

export class StateRecord extends Task {
  readonly backoff: Backoff;
  /** The id under which it is paused. */
  pausedAs: string | undefined;
  /** A hint came during a check, or a check was refused for now. */
  isCheckPending = false;
  /** The states that need it, and whose look was refused until it has had its own. */
  heldBack: Set<StateRecord> | undefined;
  /** A state before it has changed because it was declared anew, and this one is checked for that. */
  followsChange = false;
  /** It was declared anew after its last check. */
  isEdited = false;
  news: StateResult | undefined;
  lastRepair: KeptStatus['lastRepair'];
  timer: NodeJS.Timeout | undefined;
  watch: Watch | undefined;
  watchKey: string | undefined;
  /** What its watch gave to `skipFullPassWhile`. */
  fullPassSkips: (() => boolean)[] | undefined;
  pass: Pass | undefined;

  constructor(node: Node, settings: BackoffSettings) {
    super(node);
    this.backoff = new Backoff(settings);
  }

  get hasFailed(): boolean {
    return !!this.last && mustRetry(this.last.result);
  }

  /** Ends any wait for its next look. */
  resetBackoff(): void {
    this.backoff.reset();
    this.cancelTimer();
  }

  cancelTimer(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  /** A change and a failure always are news; anything else only if it is not as before. */
  isNews({ status, comment, changes, warnings }: StateResult): boolean {
    const last = this.last?.result;
    if (!last || status === 'changed' || status === 'failed') return true;
    if (warnings.some((warning) => !this.news?.warnings.includes(warning))) return true;
    if (status === 'waiting')
      return changes.length > 0 || last.status !== status || last.comment !== comment;
    if (status === 'unchanged') return last.status !== 'unchanged' && last.status !== 'changed';
    const told = JSON.stringify([last.status, last.comment, last.changes]);
    return told !== JSON.stringify([status, comment, changes]);
  }

  describe(isAllPaused: boolean): KeptStatus {
    const { id, kind, name } = this.node.state;
    const { backoff, news, lastRepair, pausedAs } = this;
    // What held of the old declaration says nothing of one that a pause keeps from being checked.
    const outcome = this.isEdited && this.isCheckPending ? undefined : this.last;
    const last = outcome?.result;
    const cause = outcome?.cause ?? last;
    const { repairs, failures, lastRepairMs, totalRepairMs } = backoff;
    return {
      id,
      kind,
      name,
      status: last?.status ?? 'pending',
      ...(cause?.error?.code === 'ERR_UNSUPPORTED_STATE' &&
        cause.status === 'skipped' && { unsupported: true }),
      paused: pausedAs !== undefined || isAllPaused,
      ...(pausedAs !== undefined && pausedAs !== id && { pausedAs }),
      flapping: backoff.isFlapping(now()),
      repairs,
      failures,
      ...(lastRepairMs !== undefined && { lastRepairMs }),
      totalRepairMs,
      ...(lastRepair && { lastRepair }),
      ...(last?.status === 'failed' && { retryInMs: Math.max(0, backoff.notBefore - now()) }),
      ...(news && { result: news }),
    };
  }
}

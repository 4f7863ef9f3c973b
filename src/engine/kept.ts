// What a keeper knows of one state. It outlives `update` if the state's id does.
import { now } from '../limits.js';
import { Pace, type PaceSettings } from './pace.js';
import type { StateResult } from './report.js';
import type { State } from './state.js';

/** How one kept state is doing. */
export interface KeptStatus {
  id: string;
  kind: string;
  name: string;
  /** How its last look ended; `pending` before the first. */
  status: StateResult['status'] | 'pending';
  paused: boolean;
  /** Something keeps undoing it, so its repairs are slowed. */
  flapping: boolean;
  repairs: number;
  failures: number;
  /** From noticing the drift to the end of the repair: the last one, and all together. */
  lastRepairMs?: number;
  totalRepairMs: number;
  /** The time until a state that failed is tried again. */
  retryInMs?: number;
  /** The last result that was news. */
  result?: StateResult;
}

export class Kept {
  readonly pace: Pace;
  paused = false;
  hasConverged = false;
  isLooking = false;
  /** A look is owed: a hint came during one, or one was refused for now. */
  isOwed = false;
  last: StateResult | undefined;
  news: StateResult | undefined;
  timer: NodeJS.Timeout | undefined;

  constructor(settings: PaceSettings) {
    this.pace = new Pace(settings);
  }

  cancelTimer(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  /** A change and a failure always are news; anything else only if it is not as before. */
  isNews({ status, comment, changes, warnings }: StateResult): boolean {
    const { last } = this;
    if (!last || status === 'changed' || status === 'failed') return true;
    if (warnings.some((warning) => !this.news?.warnings.includes(warning))) return true;
    if (status === 'unchanged') return last.status !== 'unchanged' && last.status !== 'changed';
    const told = JSON.stringify([last.status, last.comment, last.changes]);
    return told !== JSON.stringify([status, comment, changes]);
  }

  describe({ id, kind, name }: State, isAllPaused: boolean): KeptStatus {
    const { pace, last, news } = this;
    const { repairs, failures, lastRepairMs, totalRepairMs } = pace;
    return {
      id,
      kind,
      name,
      status: last?.status ?? 'pending',
      paused: this.paused || isAllPaused,
      flapping: pace.isFlapping(now()),
      repairs,
      failures,
      ...(lastRepairMs !== undefined && { lastRepairMs }),
      totalRepairMs,
      ...(last?.status === 'failed' && { retryInMs: Math.max(0, pace.notBefore - now()) }),
      ...(news && { result: news }),
    };
  }
}

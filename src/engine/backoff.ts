// When a kept state may be looked at next, and what it has been through.
import { mustRetry, type StateResult } from './report.js';

export interface BackoffSettings {
  retryMs: number;
  maxRetryMs: number;
  flapLimit: number;
}

const CALM_MS = 10_000;
// Hints that keep finding nothing, as from a busy directory, are taken at this rate.
const IDLE_LOOKS = 10;
const IDLE_LOOK_GAP_MS = 100;

export class Backoff {
  repairs = 0;
  failures = 0;
  /** From noticing the drift to the end of the repair: the last, and all together. */
  lastRepairMs: number | undefined;
  totalRepairMs = 0;
  /** No look starts before this time. */
  notBefore = 0;
  /** No look starts before this time for a hint of its own. */
  quietUntil = 0;
  #failuresInRow = 0;
  #repairsInRow = 0;
  #idleLooks = 0;
  #lookedAt = Number.NEGATIVE_INFINITY;
  #calmAt = 0;
  #noticedAt: number | undefined;

  constructor(private readonly settings: BackoffSettings) {}

  isFlapping(time: number): boolean {
    return this.#repairsInRow >= this.settings.flapLimit && time < this.#calmAt;
  }

  notice(time: number): void {
    this.#noticedAt ??= time;
  }

  /** For a state whose declaration is new, or that was resumed. */
  reset(): void {
    this.quietUntil = 0;
    this.notBefore = 0;
    this.#failuresInRow = 0;
    this.#repairsInRow = 0;
  }

  /** `isRepair` is false until the state has converged once. */
  record(result: StateResult, isRepair: boolean, time: number): void {
    const { status, durationMs } = result;
    const isRapid = time - this.#lookedAt < IDLE_LOOK_GAP_MS * 2;
    this.#lookedAt = time;
    if (mustRetry(result)) {
      if (status === 'failed') this.failures++;
      this.notBefore = time + this.#delay(this.#failuresInRow++);
      return;
    }
    if (status === 'skipped') return;
    this.#failuresInRow = 0;
    if (status === 'waiting') this.#repairsInRow = 0;
    this.#idleLooks = status !== 'changed' && isRapid ? this.#idleLooks + 1 : 0;
    if (this.#idleLooks >= IDLE_LOOKS) this.quietUntil = time + IDLE_LOOK_GAP_MS;
    if (status === 'changed' && isRepair)
      this.#countRepair(time - (this.#noticedAt ?? time - durationMs), time);
    this.#noticedAt = undefined;
  }

  #countRepair(tookMs: number, time: number): void {
    this.repairs++;
    this.lastRepairMs = tookMs;
    this.totalRepairMs += tookMs;
    this.#repairsInRow = time < this.#calmAt ? this.#repairsInRow + 1 : 1;
    const beyond = this.#repairsInRow - this.settings.flapLimit;
    if (beyond >= 0) this.notBefore = time + this.#delay(beyond);
    this.#calmAt = Math.max(time, this.notBefore) + CALM_MS;
  }

  // With jitter, so that hosts which lost one server together do not return to it together.
  #delay(doublings: number): number {
    const { retryMs, maxRetryMs } = this.settings;
    return Math.min(retryMs * 2 ** Math.min(doublings, 60), maxRetryMs) * (0.5 + Math.random() / 2);
  }
}

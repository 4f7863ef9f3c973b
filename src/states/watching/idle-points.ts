// Any look at a path on an automount counts as a use of it. This spaces the routine ones, so that
// a keeper neither mounts it again after its idle timeout nor keeps that from running out.

import { now } from '../../base/limits.js';
import { automountUnder, idlePointOver, idleTimeoutMs } from '../../host/automounts.js';
import type { Mount, MountTable } from '../../host/table.js';

// A daemon looks for idle mounts only now and then: systemd each third of the timeout, or second.
const TIMEOUTS_BETWEEN_LOOKS = 2;
const MARGIN_MS = 3000;
// The looks that one timer asks for go together.
const SAME_ROUND_MS = 200;

export class IdlePoints {
  /** By the mount on each point: when the last round of routine looks began. */
  readonly #rounds = new Map<string, { key: number; at: number }>();

  constructor(private readonly table: MountTable) {}

  isIdle(path: string): boolean {
    return idlePointOver(path, this.table) !== undefined;
  }

  /** Whether a look that no event asked for should leave the mount that `path` lies on alone. */
  isResting(path: string): boolean {
    const mount = this.table.containing(path);
    const point = automountUnder(mount, this.table);
    const timeoutMs = point ? idleTimeoutMs(point) : 0;
    return !!mount && timeoutMs > 0 && !this.#isDue(mount, timeoutMs);
  }

  // One that is still mounted after so long is used by someone else.
  #isDue({ target, key }: Mount, timeoutMs: number): boolean {
    const last = this.#rounds.get(target);
    if (last?.key !== key) {
      this.#rounds.set(target, { key, at: now() - SAME_ROUND_MS });
      return false;
    }
    if (now() - last.at > timeoutMs * TIMEOUTS_BETWEEN_LOOKS + MARGIN_MS) last.at = now();
    return now() - last.at < SAME_ROUND_MS;
  }
}

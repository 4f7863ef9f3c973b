// The watches of a keeper. Each is armed just before its state's first look.
import { messageOf } from '../base/errors.js';
import { formatDuration, repeat, within } from '../base/limits.js';
import { SessionContext } from './context.js';
import type { Plugin } from './plugin.js';
import type { StateRecord, Watch } from './record.js';
import type { Session } from './session.js';
import { each, inSlices } from './slices.js';
import { type Disarm, type StateContext, type WatchContext, watchAll } from './state.js';

export class Watches {
  /** States whose watch could not be armed. They are polled until it can. */
  readonly #unwatched = new Set<StateRecord>();
  readonly stopPolling: () => void;

  constructor(
    private readonly session: Session,
    private readonly probeIntervalMs: number,
    private readonly hint: (record: StateRecord) => void,
  ) {
    this.stopPolling = repeat(probeIntervalMs, () => {
      for (const record of this.#unwatched) hint(record);
    });
  }

  arm(record: StateRecord, plugin: Plugin, { warn }: StateContext): Watch | undefined {
    const { state } = record.node;
    const derived = plugin.watchOf(record.node);
    if (record.watch && record.watchKey === derived?.key) return undefined;
    const outdated = this.take(record);
    record.watchKey = derived?.key;
    if (!state.definition.watch && !derived) return void disarm([outdated]);
    const context = this.#contextFor(record, plugin);
    record.fullPassSkips = undefined;
    const own = async (): Promise<Disarm | undefined> =>
      state.definition.watch?.(state.wanted, context);
    const arming = !derived
      ? own()
      : state.definition.watch
        ? watchAll(own(), derived.arm(context))
        : derived.arm(context);
    // The old one stays until then, so that no shared watcher is torn down.
    if (outdated) void Promise.allSettled([arming]).then(() => disarm([outdated]));
    const watch: Watch = arming.catch((error: unknown) => {
      if (record.watch !== watch) return undefined;
      record.watch = undefined;
      this.#unwatched.add(record);
      const interval = formatDuration(this.probeIntervalMs);
      warn(`it can't be watched, so it is looked at every ${interval}: ${messageOf(error)}`);
      return undefined;
    });
    record.watch = watch;
    return watch;
  }

  // Apart from `arm`, since these functions last as long as the watch, and keep their scope alive.
  #contextFor(record: StateRecord, { settings }: Plugin): WatchContext {
    const { session, probeIntervalMs } = this;
    const limits = session.limitsFor(record.node.state);
    return Object.assign(new SessionContext(session, limits, false), settings, {
      probeIntervalMs,
      hint: () => this.hint(record),
      wake: () => {
        record.resetBackoff();
        this.hint(record);
      },
      skipFullPassWhile(condition: () => boolean) {
        record.fullPassSkips = (record.fullPassSkips ?? []).concat(condition);
      },
    });
  }

  /** Takes a state's watch from it, for `disarm`. Its next look arms a new one. */
  take(record: StateRecord): Watch | undefined {
    const { watch } = record;
    record.watch = undefined;
    this.#unwatched.delete(record);
    return watch;
  }
}

export async function disarm(watches: readonly (Watch | undefined)[]): Promise<void> {
  const disarming: Promise<unknown>[] = [];
  const begin = (watch: Watch | undefined): unknown =>
    watch && disarming.push(watch.then((stop) => stop?.()).catch(() => {}));
  await inSlices(each(watches, begin));
  // One that is stuck is disarmed whenever it returns.
  await within(Promise.all(disarming), 'disarming', { timeoutMs: 1000 }).catch(() => {});
}

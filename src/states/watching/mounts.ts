// One monitor of the mount table, and one timer, for all the states of a keeper.

import { now, repeat, within } from '../../base/limits.js';
import { nearest, parentOf, type WalkEnd } from '../../base/paths.js';
import type { WatchContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { automountUnder } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { hasLostDevice } from '../../host/lost-device.js';
import { monitorMounts } from '../../host/monitor.js';
import { liesOnRemote } from '../../host/table.js';
import type { MountChange, MountPicker, MountTracker } from '../../host/tracker.js';
import { walkAll } from '../../host/walks.js';
import { isRemote } from '../../mount/types/traits.js';
import { Batches } from './batches.js';
import { ByPath } from './by-path.js';
import { IdlePoints } from './idle-points.js';

const MANY_PATHS = 100;

/**
 * A look at `contents` triggers an idle automount, so it waits until someone else has. `submounts`
 * takes in the mounts below the path too.
 */
export type Interest = 'mount' | 'contents' | 'submounts';

interface Subscription {
  /** As declared and, where symlinks lead elsewhere, as resolved. */
  paths: string[];
  interest: Interest;
  hint(): void;
}

function eachDownTo(paths: string[], visit: (path: string) => void): void {
  for (const path of paths) for (let at = path; at !== '/'; at = parentOf(at)) visit(at);
}

export class MountHub {
  readonly #all = new Set<Subscription>();
  /** Each under its paths and all that lie above them, but for `/`. */
  readonly #byAncestor = new ByPath<Subscription>();
  readonly #ofSubmounts = new ByPath<Subscription>();
  readonly #walks: Batches<Map<string, WalkEnd | null>>;
  readonly #mounts: MountTracker;
  readonly #points: IdlePoints;
  readonly #stopMonitor: () => void;
  readonly #stopProbing: () => void;

  constructor({ probeIntervalMs, limits }: WatchContext) {
    this.#mounts = mountsOf(limits);
    this.#walks = new Batches((paths) => walkAll(paths, { host: limits.host }));
    this.#points = new IdlePoints(this.#mounts.table);
    this.#stopMonitor = monitorMounts(this.#mounts, {
      onChanges: this.#dispatch,
      onError: this.#hintAll,
      watched: () => this.#watched(),
    });
    this.#stopProbing = repeat(probeIntervalMs, () => this.#probe().catch(this.#hintAll));
  }

  async add(path: string, context: WatchContext, interest: Interest): Promise<() => void> {
    const { hint, limits, skipFullPassWhile } = context;
    const table = await this.#mounts.recent();
    const subscription = { paths: [path], interest, hint };
    skipFullPassWhile(() => this.#waits(subscription) || this.#isResting(subscription));
    if (!table.at(path) && !liesOnRemote(path, table) && !this.#points.isIdle(path)) {
      // Whatever is wrong with the path, the look that follows will say.
      try {
        const walk = this.#walks.join(path, table.containing(path));
        const end = (await within(walk, `looking up ${path}`, limits)).get(path);
        const isReal = end !== undefined && end?.target === undefined && !path.includes('/..');
        const real = isReal ? path : (await inspect(path, limits)).path;
        if (real !== path) subscription.paths.push(real);
      } catch {}
    }
    this.#all.add(subscription);
    eachDownTo(subscription.paths, (at) => this.#byAncestor.add(at, subscription));
    const tops = interest === 'submounts' ? subscription.paths : [];
    for (const top of tops) this.#ofSubmounts.add(top, subscription);
    return () => {
      this.#all.delete(subscription);
      for (const top of tops) this.#ofSubmounts.delete(top, subscription);
      eachDownTo(subscription.paths, (at) => this.#byAncestor.delete(at, subscription));
    };
  }

  /** For an event at `path`, which may say only that its automount has expired. */
  async unlessIdle(path: string, hint: () => void): Promise<void> {
    await this.#mounts.all().catch(this.#hintAll);
    for (const { paths } of this.#within(path)) {
      if (paths[0] === path && paths.some((one) => this.#points.isIdle(one))) return;
    }
    hint();
  }

  #within(path: string): Iterable<Subscription> {
    return path === '/' ? this.#all : this.#byAncestor.at(path);
  }

  #waits({ paths, interest }: Subscription): boolean {
    return interest === 'contents' && paths.some((path) => this.#points.isIdle(path));
  }

  #hint(subscriptions: Iterable<Subscription>): void {
    for (const one of subscriptions) if (!this.#waits(one)) one.hint();
  }

  #isResting({ paths }: Subscription): boolean {
    return paths.some((path) => this.#points.isResting(path));
  }

  close(): void {
    this.#stopProbing();
    this.#stopMonitor();
  }

  readonly #dispatch = (changes: MountChange[]): void => {
    const targets = new Set(
      changes
        .flatMap(({ before, after }) => [before?.target, after?.target])
        .filter((target) => target !== undefined),
    );
    const concerned = [...targets].flatMap((at) => [...this.#within(at)]);
    for (const target of targets)
      nearest(target, (at) => void concerned.push(...this.#ofSubmounts.at(at)));
    if (concerned.length > 0) queueMicrotask(() => this.#hint(concerned));
  };

  // Where the table can't be read, the states are looked at, and so fail with the cause.
  readonly #hintAll = (): void => this.#hint(this.#all);

  /** The mounts whose options matter. */
  #watched(): true | MountPicker {
    if (this.#all.size > MANY_PATHS) return true;
    return (table) =>
      [...this.#all]
        .flatMap(({ paths }) => paths)
        .flatMap((path) => table.containing(path) ?? [])
        // An idle timeout is set after the placeholder was announced.
        .flatMap((mount) => [mount, automountUnder(mount, table)]);
  }

  async #probe(): Promise<void> {
    // This shows what the kernel does not announce, such as a disk turned read-only.
    await this.#mounts.all({ fresh: this.#watched() });
    const { table } = this.#mounts;
    const since = now();
    for (const mount of table.all()) {
      const [first] = this.#within(mount.target);
      if (first && hasLostDevice(mount, since)) this.#hint(this.#within(mount.target));
    }
    const isFew = this.#all.size <= MANY_PATHS;
    if (!isFew && !table.all().some(({ fstype }) => isRemote(fstype))) return;
    for (const subscription of this.#all) {
      const isProbed = subscription.paths.some((path) => liesOnRemote(path, table));
      if (isProbed && !this.#isResting(subscription)) this.#hint([subscription]);
    }
  }
}

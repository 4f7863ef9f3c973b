// One monitor of the mount table, and one timer, for all the states of a keeper.

import { now, repeat } from '../../base/limits.js';
import { parentOf } from '../../base/paths.js';
import type { WatchContext } from '../../engine/state.js';
import { inspect } from '../../fs/entries.js';
import { automountUnder } from '../../host/automounts.js';
import { mountsOf } from '../../host/host.js';
import { hasLostDevice } from '../../host/lost-device.js';
import { monitorMounts } from '../../host/monitor.js';
import { liesOnRemote } from '../../host/table.js';
import type { MountChange, MountPicker, MountTracker } from '../../host/tracker.js';
import { isRemote } from '../../mount/types/traits.js';
import { IdlePoints } from './idle-points.js';

const MANY_PATHS = 100;

/** A look at `contents` triggers an idle automount, so it waits until someone else has. */
export type Interest = 'mount' | 'contents';

interface Subscription {
  /** As declared and, where symlinks lead elsewhere, as resolved. */
  paths: string[];
  hint(): void;
}

function* pathsDownTo(path: string): Generator<string> {
  for (let at = path; at !== '/'; at = parentOf(at)) yield at;
  yield '/';
}

export class MountHub {
  /** Each under its paths and all that lie above them. */
  readonly #byAncestor = new Map<string, Set<Subscription>>();
  readonly #mounts: MountTracker;
  readonly #points: IdlePoints;
  readonly #stopMonitor: () => void;
  readonly #stopProbing: () => void;

  constructor({ probeIntervalMs, limits }: WatchContext) {
    this.#mounts = mountsOf(limits);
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
    const table = await this.#mounts.all({ mayLag: true });
    const paths = [path];
    const waits = (): boolean =>
      interest === 'contents' && paths.some((one) => this.#points.isIdle(one));
    const subscription = { paths, hint: () => void (waits() || hint()) };
    skipFullPassWhile(() => waits() || this.#isResting(subscription));
    if (!table.at(path) && !liesOnRemote(path, table) && !this.#points.isIdle(path)) {
      // Whatever is wrong with the path, the look that follows will say.
      const found = await inspect(path, limits).catch(() => undefined);
      if (found && found.path !== path) paths.push(found.path);
    }
    const ancestors = subscription.paths.flatMap((one) => [...pathsDownTo(one)]);
    for (const at of ancestors) {
      this.#byAncestor.set(at, (this.#byAncestor.get(at) ?? new Set()).add(subscription));
    }
    return () => {
      for (const at of ancestors) {
        const group = this.#byAncestor.get(at);
        if (group?.delete(subscription) && group.size === 0) this.#byAncestor.delete(at);
      }
    };
  }

  /** For an event at `path`, which may say only that its automount has expired. */
  async unlessIdle(path: string, hint: () => void): Promise<void> {
    await this.#mounts.all().catch(this.#hintAll);
    for (const { paths } of this.#byAncestor.get(path) ?? []) {
      if (paths[0] === path && paths.some((one) => this.#points.isIdle(one))) return;
    }
    hint();
  }

  #isResting({ paths }: Subscription): boolean {
    return paths.some((path) => this.#points.isResting(path));
  }

  close(): void {
    this.#stopProbing();
    this.#stopMonitor();
  }

  get #all(): ReadonlySet<Subscription> {
    return this.#byAncestor.get('/') ?? new Set();
  }

  readonly #dispatch = (changes: MountChange[]): void => {
    const targets = new Set(
      changes.flatMap(({ before, after }) => [before?.target, after?.target]),
    );
    const concerned = [...targets].flatMap((at) => [...(this.#byAncestor.get(at ?? '') ?? [])]);
    if (concerned.length === 0) return;
    queueMicrotask(() => {
      for (const { hint } of concerned) hint();
    });
  };

  // Where the table can't be read, the states are looked at, and so fail with the cause.
  readonly #hintAll = (): void => {
    for (const { hint } of this.#all) hint();
  };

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
      const below = this.#byAncestor.get(mount.target);
      if (below && hasLostDevice(mount, since)) for (const { hint } of below) hint();
    }
    const isFew = this.#all.size <= MANY_PATHS;
    if (!isFew && !table.all().some(({ fstype }) => isRemote(fstype))) return;
    for (const subscription of this.#all) {
      const { paths, hint } = subscription;
      if (paths.some((path) => liesOnRemote(path, table)) && !this.#isResting(subscription)) hint();
    }
  }
}
